"""The model plane of PCA or PLS: finding it, and projecting rows with gaps onto it.

Loadings and weights have the shape (columns, components), tables (rows, columns) and scores
(rows, components). Gaps are filled by Wise and Ricker's projection to the model plane.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from gapfit.numerics import kernels
from gapfit.numerics.arrays import Floats, Mask
from gapfit.numerics.gaussian.lowrank import LowRankGaussian
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.shapes import FINITE, Shape
from gapfit.numerics.threads import run_kernel


@dataclass(frozen=True, eq=False)
class Plane:
    """A scaled row z has the scores t = z @ weights, and the model t @ loadings.T.

    For PCA, weights and loadings are one orthonormal matrix, and only then can rows be projected.
    """

    scaling: Scaling
    loadings: Annotated[Floats, Shape("columns", "components"), FINITE]
    weights: Annotated[Floats, Shape("columns", "components"), FINITE]

    @property
    def rank(self) -> int:
        return int(self.loadings.shape[1])

    def scores(self, complete: Floats) -> Floats:
        return self.scaling.standardise(complete) @ self.weights

    def rebuild(self, scores: Floats) -> Floats:
        return self.scaling.mean + scores @ self.loadings.T * self.scaling.scale

    def project(self, x: Floats) -> tuple[Floats, Floats]:
        """The scores that fit each row's observed cells best, and how well they are determined.

        The second is the solve's least pivot: 1 with no gaps, and 0 where there is no answer.
        """
        scores, pivots, p = np.empty((len(x), self.rank)), np.empty(len(x)), x.shape[1]
        inputs = self.scaling.mean, self.scaling.per_scale, self.loadings.T
        operands = [*(kernels.operand(a, p) for a in inputs), kernels.operand(self.loadings)]
        run_kernel(kernels.project_rows, x, operands, scores, pivots)
        return scores, pivots

    def fill(self, x: Floats) -> Floats:
        """A copy of x with Wise and Ricker's replacement in its gaps."""
        return np.where(np.isnan(x), self.rebuild(self.project(x)[0]), x)

    @cached_property
    def as_gaussian(self) -> LowRankGaussian:
        """Projection is the conditional mean when the scores' prior is flat."""
        return LowRankGaussian(self.scaling, 1e5 * self.loadings, np.ones(len(self.loadings)))


def principal_axes(root: Floats, count: int) -> Floats:
    """The leading eigenvectors of rootᵀroot, each with its largest entry positive."""
    if root.shape[1] > 10 * len(root):  # The SVD would spend its time on axes that nobody wants.
        axes = np.linalg.qr(root.T @ np.linalg.eigh(root @ root.T)[1][:, ::-1][:, :count]).Q
    else:
        axes = np.linalg.svd(root, full_matrices=False).Vh[:count].T
    return np.ascontiguousarray(axes * _signs(axes))


def projection_errors(z: Floats, observed: Mask, axes: Floats) -> Floats:
    """The squared error of projecting each reading from the rest, on one axis, two, and so on.

    A column counts no more than its variance, since projection then gives up on it.
    """
    at_most, scores, z = np.einsum("ij,ij,ij->j", z, z, observed), z @ axes, z.copy()
    leverage, errors = np.zeros(z.shape[1]), []
    for score, axis in zip(scores.T, axes.T, strict=True):
        z -= np.outer(score, axis)
        leverage += axis**2
        squares = np.einsum("ij,ij,ij->j", z, z, observed) / np.maximum(1 - leverage, 1e-12) ** 2
        errors.append(np.where(leverage < 1 - 1e-9, np.minimum(squares, at_most), at_most).sum())
    return np.array(errors)


def orthonormal(loadings: Floats) -> Floats:
    """A basis of the same plane. Columns that are orthogonal already keep their direction."""
    q, r = np.linalg.qr(loadings)
    return np.asarray(q * np.sign(np.diag(r)))


def partial_least_squares(x: Floats, y: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """The weights, X loadings and Y loadings of NIPALS, for centred x and y.

    They depend on xᵀx and xᵀy alone, so any matrices with those products will do. Once nothing is
    left to explain, the remaining components are zero.
    """
    weights, loadings = np.zeros((2, x.shape[1], count))
    y_loadings = np.zeros((y.shape[1], count))
    cross, least = x.T @ y, 1e-12 * np.linalg.norm(x) * np.linalg.norm(y)
    for a in range(count):
        if np.linalg.norm(cross) <= least:
            break
        # NIPALS's inner loop converges to this vector. Dayal and MacGregor's form of the rest
        # deflates xᵀy alone.
        direction = principal_axes(cross.T, 1)[:, 0]
        weights[:, a] = direction - weights @ (direction @ loadings)
        scores = x @ weights[:, a]
        squares = scores @ scores
        loadings[:, a], y_loadings[:, a] = scores @ x / squares, weights[:, a] @ cross / squares
        cross = cross - squares * np.outer(loadings[:, a], y_loadings[:, a])
    return weights, loadings, y_loadings


def _signs(axes: Floats) -> Floats:
    return np.asarray(np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]))
