"""Propagating a covariance through a linear fill, for the limits of rows with gaps.

A fill is a linear map L of the row, so a filled row has the covariance LΣLᵀ. T² and SPE are
quadratic forms zᵀMz of it, so the traces of (M LΣLᵀ)^q give their distributions for any pattern.
Patterns of gaps come as a mask of shape (patterns, columns), and traces as (patterns, 2, 3).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.linalg import block_diag

from gapfit.numerics import gap_blocks
from gapfit.numerics.arrays import Floats, Mask
from gapfit.numerics.gaussian.fitting import MOST_DENSE_COLUMNS, Gaussian
from gapfit.numerics.gaussian.lowrank import LowRankGaussian
from gapfit.numerics.lanes import matrices
from gapfit.numerics.latent.plane import Plane


@dataclass(frozen=True, eq=False)
class _Setting:
    """Rows drawn from `unshrunk`, and filled by `filler` or, if that is None, by projection.

    T² is the squared length of z @ `whitener`.
    """

    plane: Plane
    whitener: Floats
    unshrunk: Gaussian
    filler: Gaussian | None

    @cached_property
    def ratio(self) -> Floats:
        """From the Gaussians' standardised units to the plane's."""
        return self.unshrunk.scaling.scale * self.plane.scaling.per_scale

    @cached_property
    def offset(self) -> Floats:
        """How far rows lie from the centre of a plane that was made elsewhere."""
        return self.plane.scaling.standardise(self.unshrunk.scaling.mean)


class DensePropagation(_Setting):
    """With p×p tables made once, a pattern of k gaps costs a few k×k products."""

    def error_variances(self, patterns: Mask) -> Floats:
        """For projection, the variance of each gap's error, in the plane's units."""
        r, _, rsr = self._matrices
        return gap_blocks.sandwich_variances(patterns, r, rsr)

    def traces(self, patterns: Mask) -> Floats:
        """For each pattern, for T² and for SPE, the traces of the first three powers."""
        (r, _, rsr), (complete, grams) = self._matrices, self._tables
        return np.asarray(complete + gap_blocks.trace_changes(patterns, r, rsr, grams))

    @cached_property
    def _matrices(self) -> tuple[Floats, Floats, Floats]:
        """R, Σ and RΣR, in the units that the fill works in."""
        sigma, p = self.unshrunk.as_dense().covariance, len(self.ratio)
        if self.filler is None:
            r = np.eye(p) - self.plane.loadings @ self.plane.loadings.T
            sigma = sigma * np.outer(self.ratio, self.ratio) + np.outer(self.offset, self.offset)
        else:
            r = self.filler.as_dense().precision
        return r, sigma, r @ sigma @ r

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        r, sigma, _ = self._matrices
        identity, units = np.eye(len(r)), 1.0 if self.filler is None else self.ratio[:, None]
        residual = identity - self.plane.weights @ self.plane.loadings.T
        ends, complete, grams = (
            np.hstack([identity, sigma @ r]),
            [],
            matrices(2 * len(r), 2 * len(r)),
        )
        grams[:] = 0.0
        for s, half in enumerate((self.whitener * units, residual * units)):
            form = half @ half.T
            powers = [form, form @ sigma @ form, form @ sigma @ form @ sigma @ form]
            complete.append([np.sum(power * sigma) for power in powers])
            for q, power in enumerate(powers):
                grams[:, :, 3 * s + q] = ends.T @ power @ ends
        return np.array(complete), grams


class WidePropagation(_Setting):
    """With Σ = WWᵀ + Ψ and a fill of the form U_b Vᵀ z, every matrix is a diagonal plus Z J Zᵀ."""

    def error_variances(self, patterns: Mask) -> Floats:
        """For projection, the variance of each gap's error, in the plane's units."""
        (w, noise), out = self._factors, np.zeros(patterns.shape)
        for lost, variances in zip(patterns, out, strict=True):
            u, v = self._fill_map(lost)
            common = np.sum((w - u @ (v.T @ w)) ** 2, axis=1)
            passed_on = np.sum(u @ (v.T * noise @ v) * u, axis=1)
            is_singular = np.sum(u @ (v.T @ v) * u, axis=1) > 1e8
            is_singular |= np.linalg.norm(u - u @ (v.T @ self.plane.loadings), axis=1) > 1e-4
            variances[lost] = np.where(is_singular, np.inf, common + noise + passed_on)[lost]
        return out

    def traces(self, patterns: Mask) -> Floats:
        """For each pattern, for T² and for SPE, the traces of the first three powers."""
        return np.array([self._traces(lost) for lost in patterns]).reshape(-1, 2, 3)

    def _traces(self, lost: Mask) -> list[list[float]]:
        (w, noise), (u, v) = self._factors, self._fill_map(lost)
        diagonal = np.where(lost, 0.0, noise)
        z = np.hstack([np.where(lost[:, None], u @ (v.T @ w), w), u, v * noise[:, None]])
        j = block_diag(np.eye(w.shape[1]), _coupling(v.T * noise @ v, 1.0))

        whitened = self.whitener.T @ z
        scores = self.whitener.T * diagonal @ self.whitener + whitened @ j @ whitened.T
        loadings, weights = self.plane.loadings, self.plane.weights
        z = np.hstack([z - loadings @ (weights.T @ z), loadings, weights * diagonal[:, None]])
        j = block_diag(j, _coupling(weights.T * diagonal @ weights, -1.0))
        first, second, third = (j @ (z.T * diagonal**q @ z) for q in range(3))
        return [
            [np.trace(np.linalg.matrix_power(scores, q)) for q in (1, 2, 3)],
            [
                diagonal.sum() + np.trace(first),
                np.sum(diagonal**2) + np.trace(2 * second + first @ first),
                np.sum(diagonal**3) + np.trace(3 * third + first @ (3 * second + first @ first)),
            ],
        ]

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """W and Ψ in the plane's units."""
        assert isinstance(self.unshrunk, LowRankGaussian)
        loadings = np.column_stack([self.unshrunk.loadings * self.ratio[:, None], self.offset])
        return loadings, self.unshrunk.noise * self.ratio**2

    def _fill_map(self, lost: Mask) -> tuple[Floats, Floats]:
        """U, which is zero in the observed columns, and V, which is zero in the lost ones."""
        if self.filler is None:
            u, weight, prior = self.plane.loadings, ~lost * 1.0, 1e-13
        else:
            w, noise = self._factors
            u, prior = w[:, :-1], 1.0
            weight = np.divide(~lost, noise, out=np.zeros(len(noise)), where=noise > 0)
        weighted = u.T * weight
        v = np.linalg.solve(weighted @ u + prior * np.eye(u.shape[1]), weighted).T
        return u * lost[:, None], np.asarray(v)


Propagation: TypeAlias = DensePropagation | WidePropagation


def propagation(
    plane: Plane, whitener: Floats, unshrunk: Gaussian, filler: Gaussian | None
) -> Propagation:
    is_wide = len(plane.loadings) > MOST_DENSE_COLUMNS
    return (WidePropagation if is_wide else DensePropagation)(plane, whitener, unshrunk, filler)


def _coupling(corner: Floats, sign: float) -> Floats:
    side = sign * np.eye(len(corner))
    return np.block([[corner, side], [side, 0 * side]])
