"""Compiled copies between a frame's layout, a column after another, and that of the row loops.

NumPy's own take about twice as long, or several passes.
"""

import numpy as np
from numpy.typing import NDArray

from gapfit.numerics.arrays import Floats
from gapfit.numerics.compiling import compiled
from gapfit.numerics.kernels import operand

LEAST_ROWS = 10_000
"""With fewer, the copies would save less time than it takes to load them."""

_STRIP = 8  # Columns at a time: a cache line of each row, and few enough for the prefetcher.


def is_by_column(x: Floats) -> bool:
    """Whether this is a large table of float64 that lies a column after another."""
    is_large = len(x) >= LEAST_ROWS and x.shape[1] >= _STRIP
    return is_large and x.dtype == np.float64 and x.flags.f_contiguous


def row_block(x: Floats, rows: slice) -> Floats:
    """A row-major copy of some consecutive rows of a table that `is_by_column`."""
    block = np.empty(x[rows].shape)
    read_rows(operand(x.T), rows.start, block)
    return block


@compiled(allocates=False)
def read_rows(columns: Floats, start: int, block: Floats) -> None:
    """Copy the rows from `start` on to the block, from the shape (columns, rows)."""
    for strip in range(0, len(columns), _STRIP):
        first = min(strip, len(columns) - _STRIP)  # The last strip overlaps its neighbour.
        for i in range(len(block)):
            for j in range(_STRIP):
                column = np.uint64(first + j)
                block[i, column] = columns[column, np.uint64(start + i)]


@compiled(allocates=False)
def write_rows(block: Floats, start: int, columns: Floats) -> None:
    """The reverse of `read_rows`."""
    for strip in range(0, len(columns), _STRIP):
        first = min(strip, len(columns) - _STRIP)
        for i in range(len(block)):
            for j in range(_STRIP):
                column = np.uint64(first + j)
                columns[column, np.uint64(start + i)] = block[i, column]


@compiled(allocates=False)
def copy_with_nulls(values: Floats, validity: NDArray[np.uint8], out: Floats) -> None:
    """Copy values, with NaN where `validity` has a zero."""
    for i in range(len(out)):
        value = values[i]
        out[i] = value if validity[i] else np.nan
