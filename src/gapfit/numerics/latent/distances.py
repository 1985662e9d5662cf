"""Hotelling's T² and the squared prediction error (SPE) of complete rows, in one compiled pass."""

import numpy as np

from gapfit.numerics.arrays import Floats
from gapfit.numerics.compiling import compiled, inlined
from gapfit.numerics.kernels import Places, operand
from gapfit.numerics.lanes import (
    LANES,
    Lanes,
    Matrix,
    gather,
    load,
    matrices,
    scatter,
    splat,
    store,
)
from gapfit.numerics.latent.plane import Plane


def squared_distances(complete: Floats, plane: Plane, whitener: Floats) -> Floats:
    """For each scaled row z, |z @ whitener|² and |z − z W Pᵀ|², in the shape (rows, 2)."""
    (n, p), scaling = complete.shape, plane.scaling
    units, out = operand(np.array([scaling.mean, scaling.per_scale]), p), np.empty((n, 2))
    axes = (
        operand(whitener.T, p),
        operand(plane.weights.T, p),
        operand(plane.loadings, p, plane.rank),
    )
    room = np.empty(LANES, np.uint32), matrices(2, max(p, plane.rank))
    distance_rows(operand(complete), units, *axes, *room, out)
    return out


@inlined("contract")
def _row_times(matrix: Floats, row: int, vectors: Matrix, which: np.int64) -> Lanes:
    total = splat(0.0)
    for j in range(matrix.shape[1]):
        total += splat(matrix[row, j]) * load(vectors, which, j)
    return total


@compiled("contract", allocates=False)
def distance_rows(
    x: Floats,
    units: Floats,
    whitener: Floats,
    weights: Floats,
    loadings: Floats,
    rows: Places,
    vectors: Matrix,
    out: Floats,
) -> None:
    """The `whitener` and the `weights` are transposed. The `vectors` are z and its scores."""
    of_row, of_scores = np.int64(0), np.int64(1)
    for first in range(0, len(x), LANES):
        for lane in range(LANES):
            rows[lane] = min(first + lane, len(x) - 1)
        for j in range(x.shape[1]):
            store(vectors, 0, j, (gather(x, rows, j) - splat(units[0, j])) * splat(units[1, j]))
        t2 = spe = splat(0.0)
        for c in range(len(whitener)):
            whitened = _row_times(whitener, c, vectors, of_row)
            t2 += whitened * whitened
        for c in range(len(weights)):
            store(vectors, 1, c, _row_times(weights, c, vectors, of_row))
        for j in range(x.shape[1]):
            residual = load(vectors, 0, j) - _row_times(loadings, j, vectors, of_scores)
            spe += residual * residual
        scatter(out, rows, 0, t2)
        scatter(out, rows, 1, spe)
