"""The sweep operator, in plain NumPy: what `gap_blocks` gives, for tables too small to compile for.

Sweeping a symmetric R on a row's gaps b leaves −R_bb⁻¹ in their block, and R_gg − R_gb R_bb⁻¹ R_bg
in that of the observed cells. Gaps come as a mask of shape (rows, columns).
"""

import numpy as np

from gapfit.numerics.arrays import Floats, Mask
from gapfit.numerics.lane_cholesky import LEAST_PIVOT

MOST_ROWS, MOST_COLUMNS = 200, 32
"""So large a table is swept in milliseconds, where compiling would take two seconds."""


def suits(gaps: Mask) -> bool:
    return len(gaps) <= MOST_ROWS and gaps.shape[1] <= MOST_COLUMNS


def inverse_blocks(gaps: Mask, r: Floats) -> Floats:
    """Each row's R_bb⁻¹, and zeros around it, in the shape (rows, columns, columns)."""
    return np.where(gaps[:, :, None] & gaps[:, None, :], -_swept(gaps, r), 0.0)


def leave_one_out(z: Floats, r: Floats) -> tuple[Floats, Floats]:
    """Each standardised cell's residual and variance, given the row's other observed cells."""
    gaps = np.isnan(z)
    swept = _swept(gaps, r)
    diagonal = np.diagonal(swept, axis1=1, axis2=2)
    variances = np.where(gaps, -diagonal, 1 / np.maximum(diagonal, LEAST_PIVOT))
    pulls = np.sum(swept * np.where(gaps, 0.0, z)[:, None, :], axis=2)
    return np.where(gaps, np.nan, pulls * variances), variances


def _swept(gaps: Mask, r: Floats) -> Floats:
    swept = np.tile(r, (len(gaps), 1, 1))
    for j in np.flatnonzero(gaps.any(axis=0)):
        rows = np.flatnonzero(gaps[:, j])
        column = swept[rows, j]
        pivot = np.maximum(column[:, j], LEAST_PIVOT)
        scaled = column / pivot[:, None]
        swept[rows] -= scaled[:, :, None] * column[:, None, :]
        swept[rows, j] = swept[rows, :, j] = scaled
        swept[rows, j, j] = -1 / pivot
    return swept
