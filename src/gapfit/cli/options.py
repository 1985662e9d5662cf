"""Options that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from gapfit.errors import GapfitError, listed, nearest

if TYPE_CHECKING:
    import polars as pl

    from gapfit.tables.estimator import TableEstimator
    from gapfit.tables.markers import GapMarkers, Rule
    from gapfit.tables.reading import TableFile

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Json = Annotated[bool, Parameter(help="Print the summary as JSON, for programs.")]
Column = Annotated[str | None, Parameter(metavar="COL")]
Columns = Annotated[tuple[str, ...], Parameter(metavar="COL", show_default=False, json_list=False)]
Use = Annotated[
    Columns, Parameter(help="A column to use, though it looks like a row number. May be repeated.")
]
_Tokens = Annotated[
    tuple[str, ...],
    Parameter(
        metavar="[COL=]TOKEN", allow_leading_hyphen=True, show_default=False, json_list=False
    ),
]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table.

    Parameters
    ----------
    missing
        A value that stands for a gap, in every column or in one. May be repeated.
    not_missing
        A value to keep, though it looks like a gap. May be repeated.
    sheet
        A workbook's sheet. The default is the first.
    """

    missing: _Tokens = ()
    not_missing: _Tokens = ()
    sheet: str | None = None

    @property
    def markers(self) -> "GapMarkers":
        from gapfit.tables.markers import GapMarkers

        return GapMarkers(tuple(map(_rule, self.missing)), tuple(map(_rule, self.not_missing)))

    def read(self, path: Path, model: "TableEstimator | None" = None) -> "TableFile":
        """Read a table. For a model, use its training file's markers and its kinds of column."""
        from gapfit.tables.reading import read_file

        if model is None:
            source = read_file(path, self.markers, self.sheet)
        else:
            markers = model.gap_markers_.then(self.markers)
            source = read_file(path, markers, self.sheet, model.schema_.text_levels)
        self.markers.check_columns(source.table.columns)
        return source


def check_columns(wanted: list[str], present: list[str], path: Path) -> None:
    """Refuse names that the table lacks, suggesting the nearest."""
    for name in wanted:
        if name not in present:
            raise GapfitError(f"{path} has no column {name!r}: {nearest(name, present)}")


def check_no_clash(kept: list[str], results: list[str]) -> None:
    if clashes := sorted(set(kept) & set(results)):
        raise GapfitError(f"The output has its own {listed(clashes)}: rename that input column.")


def pick_inputs(
    frame: "pl.DataFrame", path: Path, taken: Sequence[str], use: Sequence[str]
) -> tuple["pl.DataFrame", dict[str, str]]:
    """The columns to learn from: all but those `taken` and row numbers, which are reported."""
    from gapfit.tables.columns import counts_rows
    from gapfit.tables.frames import as_table

    check_columns([*taken, *use], frame.columns, path)
    table = as_table(frame, least_rows=1)
    left = {name: j for j, name in enumerate(table.names) if name not in taken}
    counters = [name for name, j in left.items() if name not in use and counts_rows(table.cells(j))]
    if len(counters) == len(left):
        raise GapfitError(f"{path} has no column left to learn from.")
    inputs = frame[:, [j for name, j in left.items() if name not in counters]]
    return inputs, dict.fromkeys(counters, "row numbers; --use keeps one")


def _rule(option: str) -> "Rule":
    column, equals, token = option.rpartition("=")
    return (column.strip(), token.strip()) if equals and column else (None, option.strip())
