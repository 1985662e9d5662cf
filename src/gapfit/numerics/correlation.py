"""Correlations between columns that have gaps."""

import numpy as np

from gapfit.numerics.arrays import Floats
from gapfit.numerics.scaling import Scaling


def pairwise_correlations(x: Floats) -> tuple[Floats, Floats]:
    """Each pair's correlation over the rows that have both, and the number of those rows.

    >>> pairwise_correlations(np.array([[1, 6], [2, 4], [3, 2], [90, np.nan]]))[0].round(9)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    seen, z = 1.0 * ~np.isnan(x), np.nan_to_num(Scaling.of(x).standardise(x))
    shared, sums = np.maximum(seen.T @ seen, 1), z.T @ seen
    spread = np.maximum((z**2).T @ seen - sums**2 / shared, 1e-9)
    return np.clip((z.T @ z - sums * sums.T / shared) / np.sqrt(spread * spread.T), -1, 1), shared
