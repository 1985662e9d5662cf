"""A multivariate normal with a full covariance matrix, and EM to fit it to rows with gaps.

A table x has the shape (rows, columns), with NaN for a gap, and z is such a table standardised. A
gap is filled with its conditional mean given the row's observed cells. The covariance, of shape
(columns, columns), is shrunk towards the identity as if by an inverse Wishart prior.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from gapfit.numerics import gap_blocks, kernels, layout
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.lanes import LANES, matrices
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.shapes import FINITE, Shape
from gapfit.numerics.threads import over_rows

_MOST_STEPS = 300  # A safeguard on time. The tolerance is what should end EM.
_NO_TOTAL = np.empty((0, 0))
_FASTEST_RATE = 0.01  # A judgement: a quick direction must not hide a slow one for long.


@dataclass(frozen=True, eq=False)
class DenseGaussian:
    """Rows whose standardised values have this covariance. `prior_rows` shrank each column."""

    scaling: Scaling
    covariance: Annotated[Floats, Shape("columns", "columns"), FINITE]
    prior_rows: Annotated[Floats, Shape("priors?")] = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def precision(self) -> Floats:
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariance))
        return np.ascontiguousarray(whiten.T @ whiten)

    def fill(self, x: Floats) -> Floats:
        """A copy of x with each gap's conditional mean.

        >>> unit = Scaling.centring(np.zeros(2))
        >>> DenseGaussian(unit, np.array([[1, 0.5], [0.5, 1]])).fill(np.array([[2, np.nan]]))
        array([[2., 1.]])
        """
        return self._fill(x, self._unguarded, by_column=False)[0]

    def fill_within(self, x: Floats, limits: Floats) -> tuple[Floats, Indices, float]:
        """`fill` without outliers, each column's count of those, and the largest one's magnitude.

        The rows of `limits` are the bounds of readings, those of fills, and whether to round. A
        long frame's fills keep its layout, so that they can be its new columns.
        """
        return self._fill(x, self._columns(limits), layout.is_by_column(x))

    def fill_covariance(self, x: Floats, columns: Indices) -> Floats:
        """For each row, the covariance of the fill's error in these columns: zero if observed."""
        out = gap_blocks.covariances(np.isnan(x), self.precision, columns)
        scale = self.scaling.scale[columns]
        return out * np.outer(scale, scale)

    def leave_one_out(self, x: Floats) -> tuple[Floats, Floats]:
        """Estimate each cell from its row's other observed cells, in standardised units.

        This gives the residuals, NaN for gaps, and the estimates' error variances.
        """
        return gap_blocks.leave_one_out(x, self.scaling, self.precision)

    def fill_variances(self, gaps: Mask) -> Floats:
        """Those variances for the gaps alone, which is less work. Other cells get zero."""
        return gap_blocks.variances(gaps, self.precision)

    def slopes(self, lost: Indices) -> Floats:
        """For each lost column, its fill's weight on every other, in standardised units."""
        rows = self.precision[lost]
        slopes = np.asarray(-np.linalg.solve(rows[:, lost], rows), dtype=np.float64)
        slopes[:, lost] = 0.0
        return slopes

    def added_variance(self, sample_covariance: Floats) -> Floats:
        """How far shrinkage overstates each column's variance given all the others."""
        claimed = 1 / np.diag(self.precision)
        found = np.sum(self.precision @ sample_covariance * self.precision, axis=1) * claimed**2
        return np.asarray(np.clip(claimed - found, 0, 0.9 * claimed))

    def marginal(self, columns: slice) -> "DenseGaussian":
        scaling = self.scaling.of_columns(columns)
        return DenseGaussian(scaling, self.covariance[columns, columns], self.prior_rows[columns])

    def as_dense(self) -> "DenseGaussian":
        return self

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Random rows, less the mean."""
        noise = rng.standard_normal((count, len(self.covariance)))
        return noise @ np.linalg.cholesky(self.covariance).T * self.scaling.scale

    def expected_moments(self, z: Floats) -> tuple[Floats, Floats]:
        """The E-step: the expected sums of z and of zzᵀ over rows that are standardised already."""
        p = z.shape[1]

        def sums(rows: slice) -> tuple[Floats, Floats]:
            filled, uncertainty = np.empty(z[rows].shape), np.zeros((p, p))
            self._fill_into(z[rows], self._unguarded, filled, uncertainty)
            return np.ones(len(filled)) @ filled, filled.T @ filled + uncertainty

        firsts, seconds = zip(*over_rows(sums, z.shape), strict=True)
        return np.sum(firsts, axis=0), np.sum(seconds, axis=0)

    def _fill(self, x: Floats, columns: Floats, by_column: bool) -> tuple[Floats, Indices, float]:
        dtype = np.float32 if x.dtype == np.float32 else float
        out = np.empty(x.shape, dtype, order="F" if by_column else "C")

        def fill_block(rows: slice) -> tuple[Indices, float]:
            if not by_column:
                return self._fill_into(x[rows], columns, out[rows])
            block = layout.row_block(x, rows)
            found = self._fill_into(block, columns, block)
            layout.write_rows(block, rows.start, out.T)
            return found

        found = over_rows(fill_block, x.shape)
        outliers, largest = zip(*found, strict=True)
        return out, np.add.reduce(outliers), max(largest)

    def _columns(self, limits: Floats) -> Floats:
        return np.vstack([self.scaling.mean, self.scaling.scale, self.scaling.per_scale, limits])

    def _fill_into(
        self, x: Floats, columns: Floats, out: Floats, total: Floats = _NO_TOTAL
    ) -> tuple[Indices, float]:
        p, outliers = len(self.covariance), np.zeros(x.shape[1], np.intp)
        x, columns = kernels.operand(x, p, dtype=out.dtype), kernels.operand(columns, 8, p)
        (r, sigma), deferred = self._matrices, np.empty(len(x), np.intp)
        room = _room_to_fill(p)
        largest, left = kernels.fill_rows(x, columns, r, out, outliers, total, deferred, *room)
        if left:
            kernels.fill_sparse_rows(x, deferred[:left], columns, r, sigma, out, total)
        return outliers, largest

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats]:
        p = len(self.covariance)
        return kernels.operand(self.precision, p, p), kernels.operand(self.covariance, p, p)

    @cached_property
    def _unguarded(self) -> Floats:
        limits = np.array([-np.inf, np.inf, -np.inf, np.inf, 0])
        return self._columns(np.outer(limits, np.ones(len(self.covariance))))


def _room_to_fill(p: int) -> tuple[Any, Any, Any, Any, Any, Any]:
    """The last arguments of `fill_rows`. Made here, they cost less to compile."""
    longest = min(p, kernels.MOST_GAPS_QUEUED)
    row = np.empty(p), np.empty((p + 63) // 64, np.uint64), np.empty(p, np.uint32)
    queues = np.zeros((longest + 1, LANES + 1), np.intp)
    queued = np.zeros((longest + 1, longest, LANES), np.uint32)
    room = matrices(longest + 2, longest + 1, longest)
    room[0] = 0.0  # Stray numbers in unused lanes might be subnormal, which is slow.
    return *row, queues, queued, room


def fit_dense(
    z: Floats, prior_rows: float, start: DenseGaussian | None = None, tolerance: float = 1e-4
) -> DenseGaussian:
    """EM for the mean and covariance of standardised rows.

    The covariance is shrunk as if `prior_rows` rows of uncorrelated columns had been seen as well.
    """
    n, p = z.shape
    start = start or DenseGaussian(Scaling.centring(np.zeros(p)), np.eye(p))
    start = replace(start, prior_rows=np.full(p, prior_rows))
    return iterate(lambda model: model.expected_moments(z), n, start, tolerance)


def iterate(
    e_step: Callable[[DenseGaussian], tuple[Floats, Floats]],
    n: int,
    model: DenseGaussian,
    tolerance: float,
    most_steps: int = _MOST_STEPS,
) -> DenseGaussian:
    """EM from a model, with its shrinkage, given the `expected_moments` of n rows kept anywhere.

    It stops when the next step, going by the last two, would be `tolerance` times the estimate's
    sampling error. Both are Kullback-Leibler divergences. Unlike a change in Σ's entries, that
    notices a small residual variance that is still falling.
    """
    p, prior_rows = len(model.covariance), model.prior_rows
    sampling_error, last_step, totals = p * (p + 3) / (4 * n), 0.0, np.sqrt(n + prior_rows)
    for _ in range(most_steps):
        first, second = e_step(model)
        mean = first / n
        scatter = second - n * np.outer(mean, mean)
        covariance = (scatter + np.diag(prior_rows)) / np.outer(totals, totals)
        previous, model = model, DenseGaussian(Scaling.centring(mean), covariance, prior_rows)
        step = _divergence(previous, model)
        rate = max(step / last_step, _FASTEST_RATE) if step < last_step else 1.0
        if step * rate <= tolerance * sampling_error:
            break
        last_step = step
    return model


def _divergence(old: DenseGaussian, new: DenseGaussian) -> float:
    """The Kullback-Leibler divergence between two close Gaussians, to second order."""
    shift = new.scaling.mean - old.scaling.mean
    stretch = new.precision @ (new.covariance - old.covariance)
    return float(shift @ new.precision @ shift / 2 + np.sum(stretch * stretch.T) / 4)
