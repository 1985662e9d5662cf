"""What one pass shows of each column, in a form that adds up over a table's parts."""

from dataclasses import dataclass

import numpy as np

from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Extent:
    """The rows of `extremes` are the least value, the largest, and one not whole, or NaN."""

    rows: int
    observed: Indices
    scaling: Scaling
    extremes: Floats

    @classmethod
    def of(cls, x: Floats) -> "Extent":
        fractions = np.where(x != np.rint(x), x, np.nan)
        sides = (np.fmin, x), (np.fmax, x), (np.fmax, fractions)
        extremes = np.array([side.reduce(values, initial=np.nan) for side, values in sides])
        return cls(len(x), np.sum(~np.isnan(x), axis=0), Scaling.of(x), extremes)

    def __add__(self, other: "Extent") -> "Extent":
        """Means and variances merge as in Chan, Golub and LeVeque.

        >>> (Extent.of(np.array([[1.0]])) + Extent.of(np.array([[np.nan], [3.0]]))).scaling
        Scaling(mean=array([2.]), scale=array([1.]))
        """
        observed, (own, theirs) = self.observed + other.observed, (self.scaling, other.scaling)
        share, shift = other.observed / np.maximum(observed, 1), theirs.mean - own.mean
        variance = (1 - share) * (own.scale**2 + share * shift**2) + share * theirs.scale**2
        extremes = np.fmax(self.extremes, other.extremes)
        extremes[0] = np.fmin(self.extremes[0], other.extremes[0])
        scaling = Scaling(own.mean + share * shift, np.sqrt(variance))
        return Extent(self.rows + other.rows, observed, scaling, extremes)
