"""The compiled row loops.

Centre a row and split it into missing (b) and observed (g) parts. For a symmetric R, the values
that minimise xᵀRx are x_b = −R_bb⁻¹ R_bg x_g. With R = Σ⁻¹ that is the conditional mean, and R_bb⁻¹
is its covariance. For Σ = WWᵀ + Ψ the same answer comes from a system the size of the rank.

They share a file because numba's cache does not notice edits to a function in another one.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from gapfit.numerics.arrays import Floats, Indices

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(*fastmath: str) -> Callable[[Function], Function]:
    """Compile on first use. Name fast-math flags one by one: the full set removes NaN tests."""

    def compile_lazily(function: Function) -> Function:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}
        # Inlining the private helpers into the row loops doubles their speed.
        options["forceinline"] = function.__name__.startswith("_")
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the install nor the user's cache folder is writable.
            return cast(Function, numba.njit(**options)(function))

    return compile_lazily


def operand(array: Floats, *shape: int) -> Floats:
    """A read-only, row-major float64 view or copy: numba compiles anew for any other layout.

    The loops check no bounds, so the array's last dimensions are checked against `shape` here.
    """
    if array.shape[array.ndim - len(shape) :] != shape:
        raise ValueError(f"Expected an array that ends in the shape {shape}, got {array.shape}.")
    view = np.ascontiguousarray(array, dtype=np.float64).view()
    view.flags.writeable = False
    return view


@_compiled("reassoc", "contract")
def _row_times(matrix: Floats, row: int, vector: Floats) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += matrix[row, j] * vector[j]
    return total


@_compiled("contract")
def _factorise(a: Floats, k: int) -> None:
    """Overwrite the lower triangle of a[:k, :k] with its Cholesky factor L.

    The diagonal holds 1 / L_ii, which spares the substitutions their divisions.
    """
    for i in range(k):
        for j in range(i + 1):
            rest = a[i, j]
            for m in range(j):
                rest -= a[i, m] * a[j, m]
            a[i, j] = 1.0 / np.sqrt(rest) if i == j else rest * a[j, j]


@_compiled("contract")
def _substitute(factor: Floats, k: int, b: Floats) -> None:
    """Overwrite b[:k] with (LLᵀ)⁻¹ b."""
    for i in range(k):
        rest = b[i]
        for m in range(i):
            rest -= factor[i, m] * b[m]
        b[i] = rest * factor[i, i]
    for i in range(k - 1, -1, -1):
        solved = b[i] = b[i] * factor[i, i]
        for m in range(i):
            b[m] -= factor[i, m] * solved


@_compiled("reassoc", "contract")
def _invert(factor: Floats, k: int, inverse: Floats) -> None:
    """Write (LLᵀ)⁻¹ to inverse[:k, :k], from the last row up (Takahashi's recurrence)."""
    for i in range(k - 1, -1, -1):
        for j in range(i + 1, k):
            inverse[i, j] = 0.0
        for m in range(i + 1, k):
            weight = factor[m, i] * factor[i, i]
            for j in range(i + 1, k):
                inverse[i, j] -= weight * inverse[m, j]
        diagonal = factor[i, i]
        for j in range(i + 1, k):
            inverse[j, i] = inverse[i, j]
            diagonal -= factor[j, i] * inverse[i, j]
        inverse[i, i] = diagonal * factor[i, i]


@_compiled()
def _find_gaps(x: Floats, row: int, gaps: Indices) -> int:
    """List the row's missing columns in `gaps`, and count them."""
    k = 0
    for j in range(x.shape[1]):
        gaps[k] = j  # Written always and kept only for a gap: a branch here is unpredictable.
        k += np.isnan(x[row, j])
    return k


@_compiled()
def _standardise(x: Floats, row: int, mean: Floats, per_scale: Floats, z: Floats) -> None:
    """Write the standardised row to z, with zeros in its gaps."""
    for j in range(len(z)):
        value = (x[row, j] - mean[j]) * per_scale[j]
        z[j] = 0.0 if np.isnan(value) else value


@_compiled()
def _factorise_block(r: Floats, gaps: Indices, k: int, factor: Floats) -> None:
    """Gather R_bb and factorise it."""
    for a in range(k):
        for b in range(a + 1):
            factor[a, b] = r[gaps[a], gaps[b]]
    _factorise(factor, k)


@_compiled()
def fill_rows(
    x: Floats, mean: Floats, scale: Floats, per_scale: Floats, r: Floats, out: Floats, total: Floats
) -> None:
    """Copy x to `out` with x_b = −R_bb⁻¹ R_bg x_g in its gaps, R being in standardised units.

    Unless `total` is empty, each row's R_bb⁻¹ is added to its missing block there.
    """
    n, p = x.shape
    gaps, z, solution = np.empty(p, np.intp), np.empty(p), np.empty(p)
    factor, inverse = np.empty((p, p)), np.empty((p, p))
    for i in range(n):
        for j in range(p):
            out[i, j] = x[i, j]
        k = _find_gaps(x, i, gaps)
        if k == 0:
            continue
        _standardise(x, i, mean, per_scale, z)
        for a in range(k):
            solution[a] = -_row_times(r, gaps[a], z)
        _factorise_block(r, gaps, k, factor)
        _substitute(factor, k, solution)
        for a in range(k):
            out[i, gaps[a]] = mean[gaps[a]] + scale[gaps[a]] * solution[a]
        if total.size:
            _invert(factor, k, inverse)
            for a in range(k):
                for b in range(k):
                    total[gaps[a], gaps[b]] += inverse[a, b]


@_compiled()
def cover_rows(x: Floats, r: Floats, places: Indices, out: Floats) -> None:
    """Write each row's R_bb⁻¹ to out[row]. Column j goes to places[j], or nowhere if that is −1."""
    n, p = x.shape
    gaps, factor, inverse = np.empty(p, np.intp), np.empty((p, p)), np.empty((p, p))
    for i in range(n):
        k = _find_gaps(x, i, gaps)
        _factorise_block(r, gaps, k, factor)
        _invert(factor, k, inverse)
        for a in range(k):
            for b in range(k):
                if places[gaps[a]] >= 0 and places[gaps[b]] >= 0:
                    out[i, places[gaps[a]], places[gaps[b]]] = inverse[a, b]


@_compiled("contract")
def _add_outer(total: Floats, rows: Floats, row: int, weight: float) -> None:
    for a in range(len(total)):
        scaled = weight * rows[row, a]
        for b in range(len(total)):
            total[a, b] += scaled * rows[row, b]


@_compiled()
def score_rows(
    x: Floats,
    mean: Floats,
    per_scale: Floats,
    loadings: Floats,
    per_noise: Floats,
    information: Floats,
    scores: Floats,
    covariances: Floats,
) -> None:
    """Write each row's t = M⁻¹ W_gᵀ Ψ_g⁻¹ x_g, where M = I + W_gᵀ Ψ_g⁻¹ W_g.

    `information` is M for a complete row. Unless `covariances` is empty, M⁻¹ is written there.
    """
    n, p = x.shape
    rank = loadings.shape[1]
    gaps, z, factor = np.empty(p, np.intp), np.empty(p), np.empty((rank, rank))
    for i in range(n):
        k = _find_gaps(x, i, gaps)
        mostly_observed = 2 * k <= p
        for a in range(rank):
            scores[i, a] = 0.0
            for b in range(rank):
                factor[a, b] = information[a, b] if mostly_observed else 1.0 * (a == b)
        if mostly_observed:
            for a in range(k):
                _add_outer(factor, loadings, gaps[a], -per_noise[gaps[a]])
        else:
            for j in range(p):
                if not np.isnan(x[i, j]):
                    _add_outer(factor, loadings, j, per_noise[j])
        _standardise(x, i, mean, per_scale, z)
        for j in range(p):
            weighted = z[j] * per_noise[j]
            for a in range(rank):
                scores[i, a] += weighted * loadings[j, a]
        _factorise(factor, rank)
        _substitute(factor, rank, scores[i])
        if covariances.size:
            _invert(factor, rank, covariances[i])


@_compiled()
def fill_from_scores(
    x: Floats, mean: Floats, scale: Floats, loadings: Floats, scores: Floats, out: Floats
) -> None:
    """Copy x to `out` with x_b = W_b t in its gaps."""
    for i in range(len(x)):
        row_scores = scores[i]
        for j in range(x.shape[1]):
            out[i, j] = x[i, j]
            if np.isnan(x[i, j]):
                out[i, j] = mean[j] + scale[j] * _row_times(loadings, j, row_scores)


@_compiled()
def confine_fills(x: Floats, lower: Floats, upper: Floats, whole: Floats, out: Floats) -> None:
    """Where x has a gap, bring `out` within the column's bounds, rounded if `whole` is not zero."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            fill = min(max(out[i, j], lower[j]), upper[j])
            fill = np.rint(fill) + 0.0 if whole[j] else fill  # Adding zero clears the sign of −0.
            out[i, j] = fill if np.isnan(x[i, j]) else out[i, j]
