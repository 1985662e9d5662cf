"""Means, standard deviations, ranges and correlations of columns, over their observed cells.

Tables have the shape (rows, columns), with NaN for a gap. Standard deviations divide by n.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from gapfit.numerics import kernels
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.shapes import BY_COLUMN


@dataclass(frozen=True, eq=False)
class Scaling:
    """Each column's mean and standard deviation. A constant or empty column has scale zero."""

    mean: Annotated[Floats, BY_COLUMN]
    scale: Annotated[Floats, BY_COLUMN]

    @classmethod
    def of(cls, x: Floats, weight: Floats | None = None) -> "Scaling":
        """Measure the observed cells of x.

        >>> Scaling.of(np.array([[1.0, 7.0], [3.0, 7.0], [np.nan, 7.0]]))
        Scaling(mean=array([2., 7.]), scale=array([1., 0.]))
        """
        weight = np.ones(len(x)) if weight is None else weight
        # Measuring from one of a column's values keeps 1e9 ± 0.001, and constants, exact.
        x, weight = kernels.operand(x), kernels.operand(weight, len(x))
        origin = np.zeros(x.shape[1])
        kernels.first_values(x, origin)
        mean = origin + _average_deviations(x, weight, origin)[0]
        return cls(mean, np.sqrt(_average_deviations(x, weight, mean)[1]))

    @cached_property
    def per_scale(self) -> Floats:
        """1 / scale, and zero where there is no scale, so that such a column says nothing."""
        return np.divide(1.0, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)

    def standardise(self, x: Floats) -> Floats:
        z = x - self.mean
        z *= self.per_scale
        return z

    def of_columns(self, columns: slice) -> "Scaling":
        return Scaling(self.mean[columns], self.scale[columns])

    def after(self, inner: "Scaling") -> "Scaling":
        """The one scaling that standardises as `inner` does, and then as this one."""
        return Scaling(inner.mean + inner.scale * self.mean, inner.scale * self.scale)

    @classmethod
    def centring(cls, mean: Floats) -> "Scaling":
        return cls(mean, np.ones_like(mean))


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """Each column's count, mean, scale and range, in a form that adds up over a table's chunks.

    The three rows of `extremes` are the least value, the largest, and one that is not a whole
    number, or NaN if there is none.
    """

    rows: int
    observed: Indices
    scaling: Scaling
    extremes: Floats

    @classmethod
    def of(cls, x: Floats) -> "ColumnSummary":
        fractions = np.where(x != np.rint(x), x, np.nan)
        sides = (np.fmin, x), (np.fmax, x), (np.fmax, fractions)
        extremes = np.array([side.reduce(values, initial=np.nan) for side, values in sides])
        return cls(len(x), np.sum(~np.isnan(x), axis=0), Scaling.of(x), extremes)

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        """Means and variances merge as in Chan, Golub and LeVeque.

        >>> first, second = np.array([[1.0]]), np.array([[np.nan], [3.0]])
        >>> (ColumnSummary.of(first) + ColumnSummary.of(second)).scaling
        Scaling(mean=array([2.]), scale=array([1.]))
        """
        observed, ours, theirs = self.observed + other.observed, self.scaling, other.scaling
        share, shift = other.observed / np.maximum(observed, 1), theirs.mean - ours.mean
        variance = (1 - share) * (ours.scale**2 + share * shift**2) + share * theirs.scale**2
        extremes = np.fmax(self.extremes, other.extremes)
        extremes[0] = np.fmin(self.extremes[0], other.extremes[0])
        scaling = Scaling(ours.mean + share * shift, np.sqrt(variance))
        return ColumnSummary(self.rows + other.rows, observed, scaling, extremes)


def _average_deviations(x: Floats, weight: Floats, centre: Floats) -> Floats:
    """The weighted means of x − centre and of its square, over each column's observed cells."""
    sums = np.zeros((3, x.shape[1]))
    kernels.sum_deviations(x, weight, centre, sums)
    return sums[1:] / np.where(sums[0] > 0, sums[0], 1)


def observed_counts(x: Floats, among: Mask) -> Indices:
    """How many cells each row has, among some columns.

    >>> observed_counts(np.array([[1, np.nan, 3]]), np.array([True, True, False]))
    array([1])
    """
    counts, columns = np.empty(len(x), np.intp), kernels.operand(among, x.shape[1], dtype=bool)
    kernels.count_observed(kernels.operand(x), columns, counts)
    return counts


def pairwise_correlations(x: Floats) -> tuple[Floats, Floats]:
    """Each pair's correlation over the rows that have both, and the number of those rows.

    >>> pairwise_correlations(np.array([[1, 6], [2, 4], [3, 2], [90, np.nan]]))[0].round(9)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    seen, z = 1.0 * ~np.isnan(x), np.nan_to_num(Scaling.of(x).standardise(x))
    shared, sums = np.maximum(seen.T @ seen, 1), z.T @ seen
    squares = np.maximum((z**2).T @ seen - sums**2 / shared, 1e-9)
    products = z.T @ z - sums * sums.T / shared
    return np.clip(products / np.sqrt(squares * squares.T), -1, 1), shared
