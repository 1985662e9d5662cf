"""Drawing from rows of chances."""

import numpy as np

from gapfit.numerics.arrays import Floats, Indices


def pick(chances: Floats, lots: Floats | float) -> Indices:
    """For each row of chances, the place that a uniform number falls on.

    >>> pick(np.array([[1, 3], [3, 1]]), 0.5)
    array([1, 0])
    """
    totals = np.cumsum(chances, axis=1)
    return np.asarray(np.sum(totals[:, :-1] < lots * totals[:, -1:], axis=1))
