"""Options that several commands share."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from gapfit.errors import GapfitError, listed, nearest

if TYPE_CHECKING:
    from gapfit.stream.source import Source
    from gapfit.tables.estimator import TableEstimator
    from gapfit.tables.files.findings import Findings
    from gapfit.tables.files.markers import GapMarkers, Rule
    from gapfit.tables.files.reading import Reader, TableFile

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Json = Annotated[bool, Parameter(help="Print the summary as JSON, for programs.")]
Report = Annotated[
    Path | None, Parameter(metavar="FILE.html", help="Also write a page with plots.")
]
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
        A workbook's sheet. The default is the first with a table.
    header
        The row of names, counting from 1, or 0 if there is none. By default it is found.
    separator
        The character between the cells of a text file, or tab. By default it is found.
    decimal
        The decimal mark, where the file does not show whether 1,234 is about one or a thousand.
    dates
        The order of day and month, where the file does not show it.
    """

    missing: _Tokens = ()
    not_missing: _Tokens = ()
    sheet: str | None = None
    header: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None

    @property
    def markers(self) -> "GapMarkers":
        from gapfit.tables.files.markers import GapMarkers

        missing, kept = (tuple(map(_rule, tokens)) for tokens in (self.missing, self.not_missing))
        return GapMarkers(missing, kept, self.decimal, self.dates)

    def reader(self, needs: "Needs") -> "Reader":
        """For a model, it uses the training file's markers and its kinds of column."""
        from gapfit.tables.files.reading import Reader

        model = needs.model
        markers = model.gap_markers_.then(self.markers) if model else self.markers
        known, fitted = (model.schema_.text_levels, model.schema_.names) if model else ({}, [])
        layout = self.sheet, self.header, self.separator
        return Reader(markers, *layout, known, [*fitted, *needs.wanted], needs.labels)

    def read(self, path: Path, needs: "Needs") -> "TableFile":
        """The whole table, with its findings reported."""
        source = self.reader(needs).read(path)
        self.report(path, source.table.columns, source.findings, needs)
        return source

    def report(self, path: Path, columns: list[str], findings: "Findings", needs: "Needs") -> None:
        self.markers.check_columns(columns)
        used = set(needs.model.schema_.used_names if needs.model else columns) - set(needs.unused)
        findings.report(path, used, needs.strict)
        check_columns(needs.wanted, columns, path)


@dataclass(frozen=True)
class Needs:
    """What a command asks of a table. The user's `names` must be in it, in any letter case.

    If `strict`, a column that can be read in two ways is an error, unless it is `unused` or the
    `model` has no need of it. `labels` stay text.
    """

    model: "TableEstimator | None" = None
    names: Sequence[str | None] = ()
    unused: Collection[str | None] = ()
    strict: bool = True
    labels: Collection[str] = ()

    @property
    def wanted(self) -> list[str]:
        return [name for name in self.names if name]


def check_columns(wanted: list[str], present: list[str], path: Path) -> None:
    """Refuse names that the table lacks, suggesting the nearest."""
    for name in wanted:
        if name not in present:
            raise GapfitError(f"{path} has no column {name!r}: {nearest(name, present)}")


def check_report(report: Path | None, others: Iterable[Path | None]) -> None:
    from gapfit.tables.files.outputs import check_destination

    if report is not None:
        check_destination(report, filter(None, others))
        if report.suffix.lower() not in (".html", ".htm"):
            raise GapfitError(f"A report is a web page: end {report} in .html.")


def check_no_clash(kept: list[str], results: list[str]) -> None:
    if clashes := sorted(set(kept) & set(results)):
        raise GapfitError(f"The output has its own {listed(clashes)}: rename that input column.")


def pick_inputs(
    source: "Source", taken: Sequence[str], use: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The columns to learn from: all but those `taken` and row numbers, which are reported."""
    from gapfit.tables.columns import counts_rows
    from gapfit.tables.frames import as_table

    table, rows = as_table(source.first.table, least_rows=1), sum(source.lengths)
    left = {name: j for j, name in enumerate(table.names) if name not in taken}
    counters = [
        name
        for name, j in left.items()
        if name not in use and counts_rows(table.cells(j), rows, source.survey.digests.get(name))
    ]
    if len(counters) == len(left):
        raise GapfitError(f"{source.path} has no column left to learn from.")
    inputs = [name for name in left if name not in counters]
    return inputs, dict.fromkeys(counters, "row numbers; --use keeps one")


def _rule(option: str) -> "Rule":
    if re.fullmatch(r"--[a-z-]+|-o", option):
        raise GapfitError(f"--missing and --not-missing need a value, but {option} follows one.")
    column, equals, token = option.rpartition("=")
    return (
        (column.strip(), token.strip()) if equals and column.strip("<>") else (None, option.strip())
    )
