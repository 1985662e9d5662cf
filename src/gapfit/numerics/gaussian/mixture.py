"""A mixture of K Gaussians with full covariances, and EM to fit it to rows with gaps.

A table z has the shape (rows, columns), is standardised, and has NaN for a gap. A gap is filled
with the components' conditional means, weighted by how likely each makes the row's observed cells
(Gaussian mixture regression). Many small components follow curves as well as clusters.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from gapfit.numerics.arrays import Floats, Mask
from gapfit.numerics.gaussian import mixture_kernels
from gapfit.numerics.kernels import Places, operand
from gapfit.numerics.lanes import LANES, matrices
from gapfit.numerics.shapes import FINITE, Range, Shape
from gapfit.numerics.threads import over_rows

FEWEST_ROWS = 5
"""A component of fewer rows is dropped, since it would all but store them."""

DEGREES_OF_FREEDOM = 5
"""Components are weighed by Student's t, as a few rows give too narrow a normal. From 2 to 15, the
error of fills hardly changes."""

# These three were chosen on hidden cells of real tables. More shrinkage blurs curves.
_PRIOR_ROWS_PER_COLUMN = 0.1  # Of the pooled covariance, in each component's.
_OVERALL_SHARE = 0.005  # Of the table's covariance, in the pooled one, lest clusters collapse.
_FIRST_SHARE = 0.15  # Of the table's covariance, in those that EM starts from.
_NEARLY_NORMAL = 1024  # Degrees of freedom in EM. So many give the normal's weights, but faster.
_LEAST_VARIANCE = 1e-7  # Keeps a covariance invertible where a column is constant.


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each component has a share of the rows, a mean and a covariance."""

    shares: Annotated[Floats, Shape("components"), Range(0)]
    means: Annotated[Floats, Shape("components", "columns"), FINITE]
    covariances: Annotated[Floats, Shape("components", "columns", "columns"), FINITE]

    @classmethod
    def around(cls, centres: Floats, covariance: Floats) -> "Mixture":
        """A start for EM: equal components at these points, each narrower than the table."""
        count, p = centres.shape
        narrow = _FIRST_SHARE * (covariance + np.eye(p))
        return cls(np.full(count, 1 / count), centres, np.broadcast_to(narrow, (count, p, p)))

    def improved(self, z: Floats, covariance: Floats, steps: int) -> "Mixture":
        """After so many steps of EM. `covariance` is the whole table's.

        Each component is shrunk towards the pooled covariance, as if by an inverse Wishart prior.
        """
        mixture, p = self, z.shape[1]
        prior_rows = _PRIOR_ROWS_PER_COLUMN * (p + 2)
        for _ in range(steps):
            counts, sums, squares = mixture.expected_moments(z)
            # The largest stays in any case, and takes all the rows if it is left alone.
            kept = counts >= min(FEWEST_ROWS, counts.max())
            counts, sums, shifts = counts[kept], sums[kept], sums[kept] / counts[kept, None]
            scatters = squares[kept] - sums[:, :, None] * shifts[:, None, :]
            pooled = scatters.sum(axis=0) / counts.sum() + _OVERALL_SHARE * covariance
            shrunk = (scatters + prior_rows * pooled) / (counts + prior_rows)[:, None, None]
            shrunk += _LEAST_VARIANCE * np.eye(p)
            mixture = Mixture(counts / counts.sum(), mixture.means[kept] + shifts, shrunk)
        return mixture

    def expected_moments(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The E-step: for each component, the expected sums of 1, d and ddᵀ, where d = z − mean."""
        count, p = self.means.shape
        moments = np.zeros(count), np.zeros((count, p)), np.zeros((count, p, p))
        operands = *self._components, *self._room(), np.empty(p)
        mixture_kernels.mixture_moments(operand(z, p), _NEARLY_NORMAL, *operands, *moments)
        return moments

    def conditional(self, z: Floats, left_out: Mask) -> tuple[Floats, Floats]:
        """Each gap's mean and variance, given the row's observed cells.

        In the `left_out` columns, an observed cell gets them too, given the others. Any other
        cell gets zeros.
        """
        p = self.means.shape[1]
        means, variances = np.zeros(z.shape), np.zeros(z.shape)
        left_out = np.array(left_out, bool).reshape(p)

        def run(rows: slice) -> None:
            inputs = operand(z[rows], p), DEGREES_OF_FREEDOM, *self._components, *self._room()
            asked: tuple[Any, ...] = left_out, bool(left_out.any()), means[rows], variances[rows]
            mixture_kernels.mixture_rows(*inputs, *asked)

        over_rows(run, z.shape)
        return means, variances

    @cached_property
    def _components(self) -> tuple[Floats, Floats, Floats]:
        """The means, precisions and heights in lanes. Spare lanes repeat the last component."""
        count, p = self.means.shape
        groups = -(-count // LANES)
        places = np.arange(groups * LANES).reshape(groups, LANES)
        members, is_real = np.minimum(places, count - 1), places < count
        means = matrices(groups, p)
        factors, precisions = matrices(groups, p, p), matrices(groups, p, p)
        means[:] = self.means[members].swapaxes(1, 2)
        factors[:] = np.moveaxis(operand(self.covariances, count, p, p)[members], 1, -1)
        mixture_kernels.invert_each(factors, precisions)
        log_roots = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=-1)
        heights = self.shares[members] * np.exp(log_roots - log_roots.max())
        return operand(means), operand(precisions), operand(np.array([heights, is_real]))

    def _room(self) -> tuple[Places, Floats, Floats, Floats, Floats]:
        groups, p, _ = self._components[0].shape
        factors, work = matrices(groups, p, p), matrices(p + 1, p)
        terms = matrices(mixture_kernels.TERMS, groups)
        return np.empty(p, np.uint32), factors, matrices(groups, p), work, terms
