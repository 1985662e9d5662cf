"""Compiling the kernels that a few small arrays can reach: all but those for rows in time."""

import numpy as np

from gapfit.numerics import gap_blocks, kernels, layout
from gapfit.numerics.bounds import Bounds, Domains
from gapfit.numerics.gaussian.dense import DenseGaussian
from gapfit.numerics.gaussian.mixture import Mixture
from gapfit.numerics.latent.distances import squared_distances
from gapfit.numerics.latent.plane import Plane
from gapfit.numerics.latent.propagation import DensePropagation
from gapfit.numerics.scaling import Scaling, observed_counts


def warm_up() -> None:
    """Call each one as its callers do, since numba compiles for the arrays' types and layouts."""
    x = np.array([[0.0, 1.0], [1.0, 0.0], [np.nan, 2.0]])
    scaling, axes = Scaling.of(x), np.array([[0.6], [0.8]])
    dense, plane = DenseGaussian(scaling, np.eye(2)), Plane(scaling, axes, axes)
    p = kernels.MOST_GAPS_QUEUED + 1
    wide = DenseGaussian(Scaling.centring(np.zeros(p)), np.eye(p))
    for dtype in (np.float32, np.float64):
        wide.fill(np.full((1, p), np.nan, dtype))
    dense.fill_variances(np.isnan(x))
    dense.fill_covariance(x, np.arange(2))
    dense.leave_one_out(x)
    gap_blocks.largest_tests(x, scaling, np.eye(2), np.zeros((3, 2)))
    Mixture.around(x[:2], np.eye(2)).improved(x, np.eye(2), 1).conditional(x, np.ones(2, bool))
    Domains.of(x).confine(x, dense.fill(x))
    Bounds.range_of(x).exceeded(x)
    plane.project(x)
    plane.as_gaussian.fill(x)
    propagation = DensePropagation(plane, axes, dense, None)
    propagation.error_variances(np.isnan(x))
    propagation.traces(np.isnan(x))
    observed_counts(x, np.ones(2, bool))
    squared_distances(x, plane, axes)
    columns, column = np.zeros((p, 3)), kernels.operand(x[0])
    layout.write_rows(layout.row_block(columns.T, slice(0, 2)), 0, columns)
    layout.copy_with_nulls(column, np.ones(2, np.uint8), np.empty(2))
