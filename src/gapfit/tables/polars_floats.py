"""Long polars columns of float64, read from their Arrow buffers and replaced without a copy."""

import numpy as np
import polars as pl

from gapfit.numerics import layout
from gapfit.numerics.arrays import Floats
from gapfit.numerics.kernels import operand
from gapfit.tables.columns import Column
from gapfit.tables.frames import FrameTable, Table


def long_floats(column: Column, table: Table, position: int | None) -> pl.Series | None:
    """The column's series, if it is such a one and its numbers are their own encoding."""
    if position is None or column.levels or column.angle or not isinstance(table, FrameTable):
        return None
    frame = table.frame.to_native()
    if not isinstance(frame, pl.DataFrame) or len(frame) < layout.LEAST_ROWS:
        return None
    series = frame.to_series(position)
    return series if series.dtype == pl.Float64 else None


def read_into(series: pl.Series, out: Floats) -> None:
    """Copy the numbers, with NaN for each null."""
    array = series.to_arrow()
    bitmap, buffer = array.buffers()
    cells = slice(array.offset, array.offset + len(out))
    values = np.frombuffer(buffer, np.float64, cells.stop)[cells]
    if bitmap is None:
        out[:] = values
    else:
        bits = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=cells.stop, bitorder="little")
        layout.copy_with_nulls(operand(values), bits[cells], out)


def can_serve(filled: Floats) -> bool:
    """Whether a filled column can be a series as it is: it has no gap left, and needs no copy."""
    return filled.dtype == np.float64 and filled.flags.c_contiguous and not np.isnan(filled.max())
