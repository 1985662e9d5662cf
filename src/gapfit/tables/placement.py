"""The table within a file's grid, and what stands around it."""

from dataclasses import dataclass
from itertools import pairwise
from math import isclose
from pathlib import Path

import numpy as np
import polars as pl

from gapfit.errors import counted, listed
from gapfit.tables.findings import Findings
from gapfit.tables.formats import Grid
from gapfit.tables.layout import Row, filled, is_note, is_total
from gapfit.tables.names import distinct_names

_MOST_FOOTERS = 6


@dataclass(frozen=True, eq=False)
class Placement:
    """The table is the `columns` of the grid's first `end` rows, less those marked `empty`."""

    grid: Grid
    header: Row | None
    columns: list[int]
    end: int
    empty: pl.Series

    @classmethod
    def of(cls, grid: Grid) -> "Placement":
        body, top = grid.body, grid.top
        header = None
        if top.header is not None:
            header = grid.above[top.header]
            if len(header) == top.width - 1 and not _is_blank(body[:, -1]).all():
                header = ["", *header]  # R gives its column of row names no name.
            header = (header + [""] * top.width)[: top.width]
        named = [bool(cell.strip()) for cell in header or [""] * top.width]
        columns = [j for j, cells in enumerate(body) if named[j] or not _is_blank(cells).all()]
        empty = pl.repeat(True, len(body), eager=True)
        for cells in body:
            if not (empty := empty & _is_blank(cells)).any():
                break
        end = _end(body[:, columns], empty) if columns else 0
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


def _end(body: pl.DataFrame, empty: pl.Series) -> int:
    """Where the data stops: before any empty rows, notes and totals at the end."""
    last_rows = np.flatnonzero(~empty.to_numpy())[-_MOST_FOOTERS - 1 :].tolist()
    end = last_rows[-1] + 1 if last_rows else 0
    for before, last in list(pairwise(last_rows))[::-1]:
        row, earlier = _rows(body[[last]])[0], body[:last]
        # A text id can look like either, so the row must also be unlike those above it.
        starts_oddly = earlier[:, 0].cast(pl.String).tail(50).str.contains(r"^\W*\d").mean()
        is_apart = last - before > 1 or (starts_oddly or 0) > 0.8  # type: ignore[operator]
        if body.width > 1 and ((is_note(row) and is_apart) or _sums_up(row, earlier)):
            end = before + 1
        else:
            break
    return end


def _sums_up(row: Row, earlier: pl.DataFrame) -> bool:
    """Whether a row is called a total and is the only one, or holds its columns' sums."""
    if is_total(row):
        label = next(j for j, cell in enumerate(row) if cell.strip())
        return not (earlier[:, label].cast(pl.String) == row[label]).any()
    if len(earlier) < 5 or len(filled(row)) < 2 or all(map(str.strip, row[:1])):
        return False
    own = pl.Series(row).cast(pl.Float64, strict=False)
    sums = [column.cast(pl.Float64, strict=False).sum() for column in earlier]
    pairs = [(a, b) for a, b in zip(own, sums, strict=True) if a]
    return len(pairs) > 1 and all(isclose(a, b, rel_tol=1e-4) for a, b in pairs)


def _rows(cells: pl.DataFrame) -> list[Row]:
    return [["" if cell is None else str(cell) for cell in row] for row in cells.iter_rows()]
