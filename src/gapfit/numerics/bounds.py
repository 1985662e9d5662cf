"""Bounds on columns: fences against outliers, and the domains that fills must keep to.

Tables have the shape (rows, columns), with NaN for a gap, and a bound has the shape (columns,).
`GuardedFill` puts both around a model: it hides outliers from it, and confines its fills.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from gapfit.numerics import kernels
from gapfit.numerics.arrays import LARGEST, Floats, Indices, Mask
from gapfit.numerics.gaussian.dense import DenseGaussian
from gapfit.numerics.patterns import hide
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.shapes import BY_COLUMN
from gapfit.numerics.threads import one_blas_thread, over_rows, run_kernel

_SKEWNESS_ROWS = 5000  # They measure a skewness to about 0.035, which is √(6/n).
_LEAST_SKEWNESS = 0.5  # The usual rule of thumb for a moderate skew.
_CELLS_AT_ONCE = 1 << 20  # 8 MB of floats, so that a block's copies stay small.


@dataclass(frozen=True, eq=False)
class Bounds:
    """A range for each column."""

    lower: Annotated[Floats, BY_COLUMN]
    upper: Annotated[Floats, BY_COLUMN]

    @classmethod
    def fences_of(cls, x: Floats, among: Mask | bool = True) -> "Bounds":
        """The range beyond which a reading is an outlier: 1.5 times the largest |z| in x, plus 1.

        A fixed number of standard deviations would throw away the honest tails of skewed columns.
        A constant column has no bounds, as no fill depends on it.
        """
        scaling = Scaling.of(x)
        furthest = np.fmax(np.fmax.reduce(x) - scaling.mean, scaling.mean - np.fmin.reduce(x))
        deviations = fence_beyond(furthest * scaling.per_scale)
        half_width = np.where(among & (scaling.scale > 0), deviations * scaling.scale, np.inf)
        return cls(scaling.mean - half_width, scaling.mean + half_width)

    @classmethod
    def unbounded(cls, columns: int) -> "Bounds":
        return cls(np.full(columns, -np.inf), np.full(columns, np.inf))

    @classmethod
    def range_of(cls, x: Floats) -> "Bounds":
        """From each column's least value to its largest. An empty column has no bounds."""
        least, most = np.fmin.reduce(x), np.fmax.reduce(x)
        return cls(np.fmax(least, -np.inf), np.fmin(most, np.inf))

    @classmethod
    def of_skewed(cls, x: Floats, among: Mask) -> "Bounds":
        """The range of the skewed columns, in which a linear fill is apt to overshoot."""
        sample = x[:: 1 + len(x) // _SKEWNESS_ROWS]
        z = Scaling.of(sample).standardise(sample)
        counts = np.maximum(np.sum(~np.isnan(z), axis=0), 1)
        # Chance gives a normal column a skewness of about √(6/n).
        skewness = np.abs(np.nansum(z * z * z, axis=0)) / counts
        skewed = among & (skewness > _LEAST_SKEWNESS + 3 * np.sqrt(6 / counts))
        lower, upper = np.full((2, x.shape[1]), [[-np.inf], [np.inf]])
        lower[skewed], upper[skewed] = np.fmin.reduce(x[:, skewed]), np.fmax.reduce(x[:, skewed])
        return cls(lower, upper)

    def clip_fills(self, x: Floats, filled: Floats) -> Floats:
        return np.where(np.isnan(x), np.clip(filled, self.lower, self.upper), x)

    def exceeded(self, x: Floats) -> tuple[Indices, Mask]:
        """The rows with a value out of bounds and, for those rows, the cells."""
        lower, upper = (kernels.operand(bound, x.shape[1]) for bound in (self.lower, self.upper))
        flags = np.empty(len(x), dtype=bool)
        run_kernel(kernels.flag_rows_outside, x, (lower, upper), flags)
        rows = np.flatnonzero(flags)
        return rows, (x[rows] < lower) | (x[rows] > upper)

    def unusable(self, x: Floats) -> Mask:
        """The gaps and the values out of bounds."""
        marks = np.isnan(x)
        rows, cells = self.exceeded(x)
        marks[rows] |= cells
        return marks

    def without_outliers(self, x: Floats) -> Floats:
        """A copy of x with gaps for the values out of bounds."""
        return hide(x, (x < self.lower) | (x > self.upper))


@dataclass(frozen=True, eq=False)
class Domains:
    """For each column, the bounds of a fill, and whether it must be a whole number."""

    lower: Annotated[Floats, BY_COLUMN]
    upper: Annotated[Floats, BY_COLUMN]
    whole: Annotated[Mask, BY_COLUMN]

    @classmethod
    def of(cls, x: Floats) -> "Domains":
        """A column that was never negative stays so, as does one of whole numbers or of 0 and 1."""
        least, most = np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)
        whole = (least == np.rint(least)) & (most == np.rint(most))
        whole[whole] = ~(x[:, whole] % 1 > 0).any(axis=0)
        is_flag = whole & (least == 0) & (most == 1)
        return cls(np.where(least >= 0, 0.0, -np.inf), np.where(is_flag, 1.0, np.inf), whole)

    @classmethod
    def unbounded(cls, columns: int) -> "Domains":
        return cls(np.full(columns, -np.inf), np.full(columns, np.inf), np.zeros(columns, bool))

    def within(self, bounds: Bounds, rounded: bool) -> "Domains":
        lower, upper = np.fmax(self.lower, bounds.lower), np.fmin(self.upper, bounds.upper)
        return Domains(lower, upper, self.whole & rounded)

    @property
    def flags(self) -> Mask:
        """The columns of 0 and 1."""
        return np.asarray(self.whole & (self.lower == 0) & (self.upper == 1))

    def narrowed(self, lower: Floats, upper: Floats, columns: Indices) -> tuple[Floats, Floats]:
        """Cells' intervals, less what their columns cannot take. They cover as often as before."""
        lower = np.maximum(lower, self.lower[columns])
        upper = np.minimum(upper, self.upper[columns])
        whole = np.flatnonzero(self.whole[columns])
        lower[whole], upper[whole] = np.ceil(lower[whole]), np.floor(upper[whole])
        return lower, upper

    def confine(self, x: Floats, filled: Floats) -> None:
        """Bring the fills of x's gaps into their domains, in place."""
        if not (self.whole.any() or np.isfinite([self.lower, self.upper]).any()):
            return
        limits = self.lower, self.upper, self.whole.astype(float)
        operands = [kernels.operand(limit, x.shape[1]) for limit in limits]
        run_kernel(kernels.confine_fills, x, operands, filled)


@dataclass(frozen=True, eq=False)
class GuardedFill:
    """A `model` or function that fills float64 rows. It sees no reading beyond the `fences`."""

    model: DenseGaussian | Callable[[Floats], Floats]
    fences: Bounds
    domains: Domains

    def __call__(self, x: Floats) -> tuple[Floats, Indices]:
        """The filled copy, and each column's count of outliers in rows with gaps.

        x may be float32, in any layout, and unchecked: an infinity raises OverflowError.
        """
        lower = np.maximum(self.fences.lower, -LARGEST)
        upper = np.minimum(self.fences.upper, LARGEST)
        if isinstance(self.model, DenseGaussian):
            limits = lower, upper, self.domains.lower, self.domains.upper, self.domains.whole
            out, outliers, largest = self.model.fill_within(x, np.array(limits))
            if largest > LARGEST:
                raise OverflowError
            return out, outliers
        out, outliers = np.empty(x.shape, x.dtype), np.zeros(x.shape[1], np.intp)
        step = _CELLS_AT_ONCE // x.shape[1] + 1
        for start in range(0, len(x), step):
            block = np.ascontiguousarray(x[start : start + step], np.float64)
            rows, cells = Bounds(lower, upper).exceeded(block)
            if (np.abs(block[rows]) > LARGEST).any():
                raise OverflowError
            filled = self.model(self.fences.without_outliers(block) if len(rows) else block)
            filled[rows] = np.where(cells, block[rows], filled[rows])
            self.domains.confine(block, filled)
            out[start : start + step] = filled
            outliers += cells[np.isnan(block[rows]).any(axis=1)].sum(axis=0)
        return out, outliers


def bounds_on_gaps(x: Floats, of_rows: Callable[[slice], tuple[Floats, Floats]]) -> list[Floats]:
    """Two copies of x, with a lower and an upper bound in its gaps, found a block at a time."""
    sides = [x.copy(), x.copy()]

    def write(rows: slice) -> None:
        for side, bounds in zip(sides, of_rows(rows), strict=True):
            np.copyto(side[rows], bounds, where=np.isnan(x[rows]))

    with one_blas_thread:
        over_rows(write, x.shape)
    return sides


def fence_beyond(largest: Floats) -> Floats:
    """The |z| of a fence. Rounded up to a quarter, it gives no training value away."""
    return np.asarray(1.5 * np.ceil(4 * largest) / 4 + 1)


def find_spikes(x: Floats) -> Mask:
    """The readings that lie three times as far out as all but a very few of their column's."""
    spikes, scaling = np.zeros(x.shape, bool), Scaling.of(x)
    five_sigma = Bounds(scaling.mean - 5 * scaling.scale, scaling.mean + 5 * scaling.scale)
    _, far_out = five_sigma.exceeded(x)
    for j in np.flatnonzero(far_out.any(axis=0)):
        distances = np.abs(x[:, j] - np.nanmedian(x[:, j]))
        known = np.sort(distances[~np.isnan(distances)])
        usual = known[-2 - len(known) // 200]
        spikes[:, j] = (distances > 3 * usual) & (usual > 0)
    return spikes
