"""A user's table as an array, and the way back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from gapfit.notices import Code, warn
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.bounds import GuardedFill
from gapfit.tables.columns import Column, warn_of_set_aside
from gapfit.tables.frames import ArrayTable, FrameTable, Patch, Table
from gapfit.tables.polars_floats import can_serve, long_floats
from gapfit.tables.results import result_library, table_of_columns
from gapfit.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class Encoded:
    """`x` holds the schema's used columns. `positions` are those of all its columns in `table`."""

    schema: Schema
    table: Table
    positions: list[int | None]
    x: Floats

    @property
    def library(self) -> str:
        return result_library(self.table)

    def placed_columns(self) -> list[tuple[Column, int | None]]:
        return list(zip(self.schema.columns, self.positions, strict=True))

    def with_fills(self, filled: Floats) -> Any:
        """The user's table, with the values that `filled`, a completed `x`, has in its gaps.

        The two may share memory.
        """
        schema, table = self.schema, self.table
        if isinstance(table, ArrayTable) and schema.is_plain(table):
            is_float = table.array.dtype.kind == "f"
            return filled.astype(table.array.dtype, copy=False) if is_float else table.array.copy()
        patches, whole = {}, []
        for column, position, given, fills in zip(
            schema.used, schema.of_used(self.positions), self.x.T, filled.T, strict=True
        ):
            series = long_floats(column, table, position)
            if series is not None and can_serve(fills):
                whole.append(pl.Series(series.name, fills))
                continue
            rows = np.flatnonzero(np.isnan(given))
            is_filled = ~np.isnan(values := fills[rows])
            if position is not None and is_filled.any():
                patches[position] = Patch(rows[is_filled], column.decode(values[is_filled]))
        if whole and isinstance(table, FrameTable):
            table = table.with_series(whole)
        return table.patched(patches)

    def filled_by(self, fill: GuardedFill, x: Floats | None = None) -> Floats:
        """The rows, or `x` in their place, filled. A warning names any unused readings."""
        try:
            filled, outliers = fill(self.x if x is None else x)
        except OverflowError:
            self.schema.refuse_infinities(self.x)
            raise
        self.warn_of_outliers(outliers)
        return filled

    def row_results(self, columns: Mapping[str, NDArray[Any]]) -> Any:
        """A result table with a row for each of the user's, under their pandas index."""
        is_frame = isinstance(self.table, FrameTable)
        index = nw.maybe_get_index(self.table.frame) if is_frame else None  # type: ignore[union-attr]
        return table_of_columns(columns, self.library, index)

    def sensor_results(self, values: Floats) -> Any:
        """A value for each cell of `x`: as a frame for a frame, and else as it is."""
        if not isinstance(self.table, FrameTable):
            return values
        return self.row_results(dict(zip(self.schema.used_names, values.T, strict=True)))

    def warn_of_unused_gaps(self) -> None:
        if len(self.schema.used) < len(self.positions):
            unused = [(c, j) for c, j in self.placed_columns() if c.set_aside and j is not None]
            warn_of_set_aside((c for c, j in unused if self.table.gaps(j).any()), Code.GAPS_LEFT)

    def warn_of_outliers(self, counts: Indices) -> None:
        """Report, from a count for each column, the readings that fills did not use."""
        if counts.any():
            warn(Code.OUTLIERS_UNUSED, self.schema.commonest(counts), counts.sum())
