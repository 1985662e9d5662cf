"""Control limits: quantiles of Hotelling's T², of SPE, and of a row's largest sensor test.

T² and SPE (the squared prediction error, or Q) are quadratic forms of a normal row, so each is
distributed as Σ λ_i χ²₁. `traces` holds the sums of λ, λ² and λ³ on a last axis of length 3.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from gapfit.numerics.arrays import Floats, Indices

# A grid for interpolation, from a very skewed χ² to one that is all but normal.
_LOG_FREEDOMS = np.linspace(np.log(0.05), np.log(1e6), 400)


def quadratic_form_limit(traces: Floats, level: float) -> Floats:
    """A quantile of Σ λ_i χ²₁, from the sums of λ, λ² and λ³ on the last axis.

    It is that of the shifted and scaled χ² with the same three moments (Pearson, Imhof).

    >>> round(float(quadratic_form_limit(np.array([3.0, 3.0, 3.0]), 0.99)), 2)
    11.34
    """
    first, second, third = np.moveaxis(traces, -1, 0)
    log_freedom = 3 * np.log(second) - 2 * np.log(third)
    # The grid is even, so unlike `np.interp` this needs no search.
    quantiles, (least, most) = _standard_quantiles(level), _LOG_FREEDOMS[[0, -1]]
    place = (np.clip(log_freedom, least, most) - least) * ((len(quantiles) - 1) / (most - least))
    below = np.fmin(place, len(quantiles) - 2).astype(np.intp)
    excess = quantiles[below] + np.diff(quantiles)[below] * (place - below)
    return np.asarray(first + excess * np.sqrt(second))


def rescaled(traces: Floats, mean: Floats | float, variance: Floats) -> Floats:
    """Traces with so many times the mean and the variance. The third grows as a scaled χ²'s."""
    factors = np.broadcast_arrays(mean, variance, variance**2 / mean)
    return np.asarray(traces * np.stack(factors, axis=-1))


def consistent(traces: Floats, least: Floats) -> Floats:
    """Traces that positive eigenvalues could have, where rounding has left next to nothing."""
    first = np.maximum(traces[..., 0], least)
    second = np.clip(traces[..., 1], 1e-6 * first**2, first**2)
    return np.stack([first, second, np.clip(traces[..., 2], second**2 / first, second**1.5)], -1)


def small_sample_factor(components: int, rows: int, level: float) -> float:
    """Hotelling's limit for a new row, over the χ² limit that holds if the covariance is known."""
    freedom = max(rows - components, 1)
    factor = components * (rows**2 - 1) / (rows * freedom)
    hotelling = factor * special.fdtri(components, freedom, level)
    return float(hotelling / special.chdtri(components, 1 - level))


def largest_of_limit(counts: Indices, freedom: int, level: float) -> Floats:
    """A quantile of the largest of so many squared t values: too high if they correlate (Šidák)."""
    quantiles = np.zeros(counts.max(initial=0) + 1)
    distinct = np.flatnonzero(np.bincount(counts))
    tail = -np.expm1(np.log(level) / np.maximum(distinct, 1))
    quantiles[distinct] = special.stdtrit(freedom, tail / 2) ** 2
    return quantiles[counts]


@lru_cache(maxsize=16)
def _standard_quantiles(level: float) -> Floats:
    freedoms = np.exp(_LOG_FREEDOMS)
    return np.asarray((special.chdtri(freedoms, 1 - level) - freedoms) / np.sqrt(freedoms))
