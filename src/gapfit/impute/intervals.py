"""The bounds of an imputer's fills, worked out for the gaps alone.

Tables have the shape (rows, columns). A block's gaps are listed by their flat positions in it.
"""

from collections.abc import Callable

import numpy as np

from gapfit.impute.calibration import ResidualCalibration
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.bounds import Domains
from gapfit.numerics.threads import one_blas_thread, over_rows


def fill_bounds(
    x: Floats,
    filled: Floats,
    scales_at: Callable[[slice, Indices], Floats],
    calibration: ResidualCalibration,
    domains: Domains,
    level: float,
) -> list[Floats]:
    """Two copies of x, with a lower and an upper bound in its gaps.

    `scales_at` gives the error scales of some cells of a block of rows.
    """
    sides = [np.empty(x.shape, x.dtype), np.empty(x.shape, x.dtype)]

    def write(rows: slice) -> None:
        cells = np.flatnonzero(np.isnan(x[rows]))
        columns, fills = cells % x.shape[1], np.asarray(filled[rows].take(cells), np.float64)
        bounds = calibration.interval(fills, scales_at(rows, cells), columns, level)
        for side, values in zip(sides, domains.narrowed(*bounds, columns), strict=True):
            side[rows] = x[rows]
            side[rows].reshape(-1)[cells] = values

    with one_blas_thread:
        over_rows(write, x.shape)
    return sides
