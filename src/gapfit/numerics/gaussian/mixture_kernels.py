"""Compiled loops for a mixture of Gaussians: the usual solve, for a group of components at once.

A table z has the shape (rows, columns), with NaN for a gap. The components lie in the `lanes` of
several groups. `means` is a Matrix (groups, columns), and `r` has a Matrix (columns, columns) of
precisions for each group. The rows of `heights` are share × √det R, and 1 or, in a spare lane, 0.

The loops take room to work in: `order` for a row's columns, `factors` like `r`, `d` like `means`,
`work` as a Matrix (columns + 1, columns), and `terms` as a Matrix (TERMS, groups).
"""

import numpy as np

from gapfit.numerics.arrays import Floats, Mask
from gapfit.numerics.compiling import compiled, inlined
from gapfit.numerics.kernels import Places
from gapfit.numerics.lane_cholesky import LEAST_PIVOT, factorise, invert, substitute
from gapfit.numerics.lanes import (
    LANES,
    Matrix,
    at_least,
    at_most,
    least_lane,
    load,
    splat,
    sqrt,
    store,
    sum_of_lanes,
)

TERMS = 8
"""For each component: a distance, a height and a weight, first of the row and then of the row
without one cell, and a cell's mean and variance."""
_DISTANCE, _HEIGHT, _WEIGHT, _LEFT_OUT, _MEAN, _VARIANCE = 0, 1, 2, 3, 6, 7

_LEAST_RESPONSIBILITY = 0.01  # A judgement: EM's sums barely move for less, and cost as much.
_LEAST_DENSITY = 1e-300  # Keeps a row's weights from all underflowing.


@compiled(allocates=False)
def invert_each(covariances: Floats, precisions: Floats) -> None:
    """Write each Matrix's inverse, and leave its Cholesky factor in its place."""
    for group in range(len(covariances)):
        factorise(covariances[group], covariances.shape[1])
        invert(covariances[group], covariances.shape[1], precisions[group])


@inlined()
def _gaps_first(z: Floats, row: int, order: Places) -> int:
    """List the row's missing columns and then, backwards, its others. Count the first."""
    k, last = 0, len(order) - 1
    for j in range(len(order)):
        order[k] = order[last - j + k] = j  # One is kept, so that no branch is needed.
        k += np.isnan(z[row, j])
    return k


@inlined("contract")
def _solve_components(
    z: Floats,
    means: Matrix,
    r: Floats,
    heights: Matrix,
    order: Places,
    k: int,
    factors: Floats,
    d: Matrix,
    work: Matrix,
    terms: Matrix,
) -> None:
    """For the one row z, write the Cholesky factors of R_bb, and to d the filled row less the mean.

    The distance is the observed cells', squared. The height is the factor of their density, which
    is share × √(det R / det R_bb).
    """
    p = len(order)
    for g in range(len(r)):
        precision, factor = r[g], factors[g]
        distance, height = splat(0.0), load(heights, 0, g)
        for a in range(k, p):
            i = order[a]
            deviation = splat(z[i]) - load(means, g, i)
            store(d, g, i, deviation)
            rest = splat(0.5) * load(precision, i, i) * deviation
            for b in range(k, a):
                rest += load(precision, i, order[b]) * load(d, g, order[b])
            distance += splat(2.0) * rest * deviation
        for a in range(k):
            i, side = order[a], splat(0.0)
            for b in range(k, p):
                side -= load(precision, i, order[b]) * load(d, g, order[b])
            store(d, g, i, side)
            store(work, p, a, side)
            for b in range(a + 1):
                store(factor, a, b, load(precision, i, order[b]))
        factorise(factor, k)
        substitute(factor, k, work, p)
        for a in range(k):
            distance -= load(d, g, order[a]) * load(work, p, a)
            store(d, g, order[a], load(work, p, a))
            height *= load(factor, a, a)
        store(terms, _DISTANCE, g, distance)
        store(terms, _HEIGHT, g, height)


@inlined("contract")
def _student_weights(terms: Matrix, heights: Matrix, df: int, cells: int) -> float:
    """Write weights in proportion to height × (df + distance)^(−(df + cells) / 2), and sum them.

    The power is taken by repeated squaring, which unlike `exp` runs in vector registers.
    """
    nearest, total = splat(np.inf), splat(0.0)
    for g in range(terms.shape[1]):
        nearest = at_most(nearest, load(terms, _DISTANCE, g))
    least = splat(df) + at_least(splat(least_lane(nearest)), splat(0.0))
    for g in range(terms.shape[1]):
        power = sqrt(least / at_least(splat(df) + load(terms, _DISTANCE, g), least))
        weight = (load(terms, _HEIGHT, g) + splat(_LEAST_DENSITY)) * load(heights, 1, g)
        exponent = df + cells
        while exponent:
            if exponent & 1:
                weight *= power
            power *= power
            exponent >>= 1
        store(terms, _WEIGHT, g, weight)
        total += weight
    summed: float = sum_of_lanes(total)
    return summed


@compiled("contract", allocates=False)
def mixture_moments(
    z: Floats,
    df: int,
    means: Matrix,
    r: Floats,
    heights: Matrix,
    order: Places,
    factors: Floats,
    d: Matrix,
    work: Matrix,
    terms: Matrix,
    deviation: Floats,
    counts: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """The E-step: add each row's expected 1, d and ddᵀ to its components, where d = z − mean."""
    p = len(order)
    for i in range(len(z)):
        k, inverted = _gaps_first(z, i, order), -1
        _solve_components(z[i], means, r, heights, order, k, factors, d, work, terms)
        total = _student_weights(terms, heights, df, p - k)
        for c in range(len(counts)):
            g, lane = c // LANES, c % LANES
            if terms[_WEIGHT, g, lane] < _LEAST_RESPONSIBILITY * total:
                continue
            weight = terms[_WEIGHT, g, lane] / total
            counts[c] += weight
            for a in range(p):
                deviation[a] = d[g, a, lane]
            for a in range(p):
                scaled = weight * deviation[a]
                sums[c, a] += scaled
                for b in range(p):
                    squares[c, a, b] += scaled * deviation[b]
            if g != inverted:
                invert(factors[g], k, work)
                inverted = g
            for a in range(k):
                for b in range(k):
                    squares[c, order[a], order[b]] += weight * work[a, b, lane]


@inlined("contract")
def _pooled(terms: Matrix, weights: int, total: float) -> tuple[float, float]:
    """The mean and the variance of a mixture, whose row of `weights` sums to the `total`."""
    first = second = splat(0.0)
    for g in range(terms.shape[1]):
        first += load(terms, weights, g) * load(terms, _MEAN, g)
    mean = sum_of_lanes(first) / total
    for g in range(terms.shape[1]):
        shift = load(terms, _MEAN, g) - splat(mean)
        second += load(terms, weights, g) * (load(terms, _VARIANCE, g) + shift * shift)
    return mean, sum_of_lanes(second) / total


@compiled("contract", allocates=False)
def mixture_rows(
    z: Floats,
    df: int,
    means: Matrix,
    r: Floats,
    heights: Matrix,
    order: Places,
    factors: Floats,
    d: Matrix,
    work: Matrix,
    terms: Matrix,
    left_out: Mask,
    leaves_out: bool,
    estimates: Floats,
    variances: Floats,
) -> None:
    """Write each gap's conditional mean and variance, with the components weighted by Student's t.

    An observed cell of the `left_out` columns gets those that it would have as a gap. They follow
    from the row's one solve, and so does the density of the rest.
    """
    p = len(order)
    for i in range(len(z)):
        k = _gaps_first(z, i, order)
        if not (k or leaves_out):
            continue
        _solve_components(z[i], means, r, heights, order, k, factors, d, work, terms)
        of_row = _student_weights(terms, heights, df, p - k)
        for place in range(p):
            j, is_gap = order[place], place < k
            if not (is_gap or left_out[j]):
                continue
            first = place if is_gap else 0
            for g in range(len(r)):
                precision, factor, variance = r[g], factors[g], splat(0.0)
                # The squared norm of L⁻¹ times a gap's unit vector, or an observed cell's R_bj.
                for a in range(first, k):
                    rest = splat(a == place) if is_gap else load(precision, order[a], j)
                    for b in range(first, a):
                        rest -= load(factor, a, b) * load(work, p, b)
                    rest *= load(factor, a, a)
                    store(work, p, a, rest)
                    variance += rest * rest
                estimate = load(means, g, j) + load(d, g, j)
                if not is_gap:
                    rest = at_least(load(precision, j, j) - variance, splat(LEAST_PIVOT))
                    variance, pull = splat(1.0) / rest, splat(0.0)
                    for b in range(p):
                        pull += load(precision, j, b) * load(d, g, b)
                    estimate = splat(z[i, j]) - pull * variance
                    distance = load(terms, _DISTANCE, g) - pull * pull * variance
                    store(terms, _LEFT_OUT + _DISTANCE, g, distance)
                    store(terms, _LEFT_OUT + _HEIGHT, g, load(terms, _HEIGHT, g) * sqrt(variance))
                store(terms, _MEAN, g, estimate)
                store(terms, _VARIANCE, g, variance)
            weights, total = _WEIGHT, of_row
            if not is_gap:
                weights += _LEFT_OUT
                total = _student_weights(terms[_LEFT_OUT:], heights, df, p - k - 1)
            estimates[i, j], variances[i, j] = _pooled(terms, weights, total)
