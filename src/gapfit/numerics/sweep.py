"""The sweep operator, in plain NumPy: what `gap_blocks` gives, for tables too small to compile for.

Sweeping a symmetric R on a row's gaps b leaves −R_bb⁻¹ in their block, and R_gg − R_gb R_bb⁻¹ R_bg
in that of the observed cells. Gaps come as a mask of shape (rows, columns).
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from gapfit.numerics.arrays import Floats, Mask
from gapfit.numerics.lane_cholesky import LEAST_PIVOT

# So large a table is swept in milliseconds, where compiling would take two seconds.
_MOST_ROWS, _MOST_COLUMNS = 200, 32
_is_chosen = ContextVar("is_chosen", default=False)


@contextmanager
def if_small(rows: float) -> Iterator[None]:
    """Sweep throughout a job on so many rows, if they are few.

    The last digits differ from the compiled loops'. So a whole job chooses, and not each call: a
    model's answer for a row must not depend on how many come with it.
    """
    token = _is_chosen.set(rows <= _MOST_ROWS)
    try:
        yield
    finally:
        _is_chosen.reset(token)


def suits(gaps: Mask) -> bool:
    return _is_chosen.get() and gaps.shape[1] <= _MOST_COLUMNS and len(gaps) <= _MOST_ROWS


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
