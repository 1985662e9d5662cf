"""The table within a file's grid, and what stands around it."""

import re
from dataclasses import dataclass
from itertools import takewhile
from math import isclose
from pathlib import Path

import numpy as np
import polars as pl

from gapfit.errors import GapfitError, counted, listed
from gapfit.tables.files.findings import Findings
from gapfit.tables.files.formats import Grid
from gapfit.tables.files.layout import Row, filled, is_note
from gapfit.tables.names import distinct_names

_MOST_FOOTERS = 10
_TOTAL = re.compile(r"(?i:(grand )?(total[es]?|sum|summe|gesamt|somme|totaal))\W*")
_SUMMARY = re.compile(
    rf"{_TOTAL.pattern}|(?i:average|mean|median|count|min|max|sd|st\.? ?dev|std)\W*"
)


@dataclass(frozen=True, eq=False)
class Placement:
    """The table is the `columns` of the grid's first `end` rows, less those marked `empty`."""

    grid: Grid
    header: Row | None
    columns: list[int]
    end: int
    empty: pl.Series

    @classmethod
    def of(cls, grid: Grid, goes_on: bool = False) -> "Placement":
        """If the table `goes_on` below the grid, no row is a footer."""
        body, top = grid.body, grid.top
        header = None if top.header is None else _padded(grid.above[top.header], body)
        named = [bool(cell.strip()) for cell in header or [""] * top.width]
        columns = [j for j, cells in enumerate(body) if named[j] or not _is_blank(cells).all()]
        empty = pl.repeat(True, len(body), eager=True)
        for cells in body:
            if not (empty := empty & _is_blank(cells)).any():
                break
        end = len(body) if goes_on else _end(body[:, columns], empty) if columns else 0
        # With one column, an empty line is a gap.
        return cls(grid, header, columns, end, empty[:end] & (len(columns) > 1))

    @property
    def names(self) -> list[str]:
        if self.header is None:
            return [f"column_{number}" for number in range(1, len(self.columns) + 1)]
        return distinct_names(self.header, self.columns)

    def table_in(self, body: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        table = body[: self.end, self.columns]
        table = table.filter(~self.empty) if self.empty.any() else table
        return table.rename(dict(zip(table.columns, names, strict=True)))

    def announce(self, path: Path, findings: Findings, was_told: bool) -> None:
        """Note all that is not taken as data, unless the user said where the names are."""
        grid, notes = self.grid, findings.notes
        above = [row for i, row in enumerate(grid.above) if i != grid.top.header and filled(row)]
        below = [row for row in (*_rows(grid.body[self.end :][:1000]), *grid.below) if filled(row)]
        if self.header is None and not was_told:
            notes.append(
                f"{path} has no row of names, so its columns are column_1, column_2 and so on. If "
                "it has one, say which with --header."
            )
        for rows, place in ((above, "above"), (below, "below")):
            if rows:
                shown = listed((" ".join(filled(row)[:4]) for row in rows), 3)
                notes.append(
                    f"Skipped {counted(len(rows), 'row')} {place} the data in {path}: {shown}."
                )
        if count := int(self.empty.sum()):
            notes.append(f"Skipped {counted(count, 'empty row')} within the data in {path}.")
        if self.header is not None and self.header[1:] == grid.above[grid.top.header or 0]:
            notes.append(
                f"{path} has one name too few, so its first column is taken for row names."
            )
        if self.header is not None:
            written = {" ".join(cell.split()) for cell in self.header}
            if renamed := [
                n for n in self.names if n.endswith(")") and " ".join(n.split()) not in written
            ]:
                notes.append(f"{path} repeats a name, so the later columns are {listed(renamed)}.")


def _is_blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return (column.str.strip_chars() == "").fill_null(True)


def _padded(header: Row, body: pl.DataFrame) -> Row:
    """A name, or an empty one, for each column."""
    if header[0] == "#" and len(header) > body.width:  # As NumPy writes names.
        header = header[1:]
    if len(header) < body.width and 2 * _is_blank(body[:, -1]).sum() < len(body):
        labels = body[:, 0].cast(pl.String)
        if (
            len(header) < body.width - 1
            or labels.is_duplicated().any()
            or labels.str.contains(r"^-?\d*[.,]\d+$").all()
        ):
            raise GapfitError(
                f"The row of names has {len(header)} cells, but the rows below it have "
                f"{body.width}: give each column a name."
            )
        header = ["", *header]  # R gives its column of row names no name.
    return (header + [""] * body.width)[: body.width]


def _end(body: pl.DataFrame, empty: pl.Series) -> int:
    """Where the data stops: before any empty rows, notes and totals at the end."""
    places = np.flatnonzero(~empty.to_numpy())[-_MOST_FOOTERS - 1 :].tolist()
    if len(places) < 2 or body.width == 1:
        return places[-1] + 1 if places else 0
    rows = dict(zip(places, _rows(body[places]), strict=True))
    # A text id can look like a footer, which must then be unlike the rows above it in other ways.
    starts = body[: places[-1], 0].cast(pl.String).head(50).drop_nulls()
    starts_with_digits = 5 * starts.str.contains(r"^\W*\d").sum() > 4 * len(starts)
    while len(places) > 1 and is_note(rows[places[-1]]):
        if not (starts_with_digits or places[-1] - places[-2] > 1):
            break
        places.pop()
    labels = [*takewhile(_SUMMARY.fullmatch, (filled(rows[i])[0] for i in places[:0:-1]))]
    if labels and (starts_with_digits or any(map(_TOTAL.fullmatch, labels)) or len({*labels}) > 1):
        earlier = body[: places[-len(labels)], :2].select(
            pl.all().cast(pl.String).is_in(labels).any()
        )
        is_level = any(earlier.row(0)) and not any(map(_TOTAL.fullmatch, labels))
        places = places if is_level else places[: -len(labels)]
    elif len(places) > 5 and _holds_sums(rows[places[-1]], body[: places[-1]]):
        places.pop()
    return int(places[-1]) + 1


def _holds_sums(row: Row, earlier: pl.DataFrame) -> bool:
    """Whether a row with no label holds its columns' sums."""
    if row[0].strip():
        return False
    own = pl.Series(row).cast(pl.Float64, strict=False)
    sums = [column.cast(pl.Float64, strict=False).sum() for column in earlier]
    pairs = [(a, b) for a, b in zip(own, sums, strict=True) if a]
    return len(pairs) > 1 and all(isclose(a, b, rel_tol=1e-4) for a, b in pairs)


def _rows(cells: pl.DataFrame) -> list[Row]:
    return [["" if cell is None else str(cell) for cell in row] for row in cells.iter_rows()]
