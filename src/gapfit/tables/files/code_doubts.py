"""The values in a table that look like codes for a gap, and that the user has not settled."""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from gapfit.errors import counted, listed
from gapfit.numerics.codes import codes_in, could_be_code
from gapfit.tables.cells import spelling
from gapfit.tables.files.findings import Doubt
from gapfit.tables.files.markers import GapMarkers, as_numbers


def code_doubts(
    table: Iterable[pl.Series], markers: GapMarkers, is_whole: bool = True
) -> list[Doubt]:
    """A code that one column shows, or that was declared for one, is suspected in the others."""
    columns = [column for column in table if column.dtype.is_numeric() and _has_odd_end(column)]

    def found(suspects: set[float]) -> dict[float, list[pl.Series]]:
        holders = defaultdict(list)
        for column in columns:
            for code in codes_in(column.cast(pl.Float64).to_numpy(), suspects):
                if not markers.has_settled(column.name, str(code)):
                    holders[code].append(column)
        return holders

    suspects = {*as_numbers(token for _, token in markers.missing), *found(set())}
    return (
        [_doubt(code, own, is_whole) for code, own in found(suspects).items()] if suspects else []
    )


def _has_odd_end(column: pl.Series) -> bool:
    ends = pl.Series([column.min(), column.max()]).cast(pl.Float64).drop_nulls()
    return any(map(could_be_code, ends))


def _doubt(code: float, columns: list[pl.Series], is_whole: bool) -> Doubt:
    value, names = spelling(code), tuple(column.name for column in columns)
    cells = counted(sum(int((column == code).sum()) for column in columns), "cell")
    cells = cells if is_whole else f"at least {cells}"
    return Doubt(
        names,
        f"{value} looks like a code for a gap, in {cells} of {listed(names, 4)}: say --missing "
        f"{value} if it is, or --not-missing {value} if it is a real value, with COL= before it "
        "for one column.",
    )
