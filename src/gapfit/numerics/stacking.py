"""Weights that blend several estimates into a better one."""

import numpy as np
from scipy.optimize import nnls

from gapfit.numerics.arrays import Floats


def best_blend(moments: Floats) -> Floats:
    """The weights, none negative and summing to one, that minimise wᵀMw.

    M holds the mean products of the estimates' errors.

    >>> best_blend(np.diag([1.0, 3.0])).round(2)
    array([0.75, 0.25])
    """
    sizes = np.diag(moments)
    ridge = np.diag(1e-4 * sizes + 1e-12 * (sizes.max() or 1))
    root = np.linalg.cholesky((moments + ridge) / (sizes.min() + ridge.max())).T
    # Without the constraint on their sum, minimising wᵀMw − 2Σw gives the same weights, scaled.
    weights: Floats = nnls(root, np.linalg.solve(root.T, np.ones(len(root))), maxiter=1000)[0]
    return weights / float(weights.sum())


def hats(values: Floats, knots: Floats) -> Floats:
    """For each positive value, the weights that interpolate between the knots on a log scale."""
    places = np.interp(np.log(values), np.log(knots), np.arange(len(knots)))
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(len(knots))), 0))
