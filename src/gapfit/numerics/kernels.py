"""Compiled loops over rows: fills from a conditional Gaussian, and latent scores.

A table x has the shape (rows, columns), with NaN for a gap. Most loops write to an argument.

Centre a row and split it into missing (b) and observed (g) parts. For a symmetric R, the values
that minimise xᵀRx are x_b = −R_bb⁻¹ R_bg x_g. With R = Σ⁻¹ that is the conditional mean, and R_bb⁻¹
is its covariance. For Σ = WWᵀ + Ψ the same answer comes from a system the size of the rank.
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.compiling import compiled, inlined
from gapfit.numerics.lane_cholesky import LEAST_PIVOT, factorise, invert, substitute
from gapfit.numerics.lanes import LANES, Matrix, gather, store

# Unsigned, so that the compiled code need not allow for indexing from the end.
Places: TypeAlias = NDArray[np.uint32]

Words: TypeAlias = NDArray[np.uint64]

MOST_GAPS_QUEUED = 24
"""The memory of `fill_rows`' queues grows with its cube, and is about 1 MB here."""

_REMEMBERED_PATTERNS = 16  # A judgement: each costs a matrix, and an outage has few patterns.


def operand(array: NDArray[Any], *shape: int, dtype: Any = np.float64) -> NDArray[Any]:
    """A read-only, row-major view or copy: numba compiles anew for any other layout.

    The loops check no bounds, so the array's last dimensions are checked against `shape` here.
    """
    if array.shape[array.ndim - len(shape) :] != shape:
        raise ValueError(f"Expected an array that ends in the shape {shape}, got {array.shape}.")
    view = np.ascontiguousarray(array, dtype=dtype).view()
    view.flags.writeable = False
    return view


@inlined("reassoc", "contract")
def _row_times(matrix: Floats, row: np.uint32, vector: Floats) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += matrix[row, j] * vector[j]
    return total


@inlined("contract")
def _factorise(a: Floats, k: int) -> None:
    """Overwrite the lower triangle of a[:k, :k] with its Cholesky factor L.

    As in `lane_cholesky`, the diagonal holds 1 / L_ii.
    """
    for i in range(k):
        for j in range(i + 1):
            rest = a[i, j]
            for m in range(j):
                rest -= a[i, m] * a[j, m]
            a[i, j] = 1.0 / np.sqrt(max(rest, LEAST_PIVOT)) if i == j else rest * a[j, j]


@inlined("contract")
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


@inlined("contract")
def _invert(factor: Floats, k: int, inverse: Floats) -> None:
    """Write (LLᵀ)⁻¹ to inverse[:k, :k], from the last row up (Takahashi's recurrence)."""
    for last in range(k - 1, -1, -1):
        i, later = np.uint32(last), range(np.uint32(last + 1), np.uint32(k))
        diagonal = factor[i, i]
        for j in later:
            total = 0.0
            for m in later:
                total += factor[m, i] * inverse[j, m]
            inverse[i, j] = inverse[j, i] = -total * factor[i, i]
            diagonal -= factor[j, i] * inverse[i, j]
        inverse[i, i] = diagonal * factor[i, i]


@inlined()
def _find_gaps(x: Floats, row: int, gaps: Places) -> int:
    """List the row's missing columns in `gaps`, and count them."""
    k = 0
    for j in range(x.shape[1]):
        gaps[k] = j  # Written always and kept only for a gap: a branch here is unpredictable.
        k += np.isnan(x[row, j])
    return k


@inlined()
def _standardise(x: Floats, row: int, mean: Floats, per_scale: Floats, z: Floats) -> None:
    """Write the standardised row to z, with zeros in its gaps."""
    for j in range(len(z)):
        value = (x[row, j] - mean[j]) * per_scale[j]
        z[j] = 0.0 if np.isnan(value) else value


@inlined()
def _factorise_block(r: Floats, gaps: Places, k: int, factor: Floats) -> None:
    """Gather R_bb and factorise it."""
    for a in range(k):
        for b in range(a + 1):
            factor[a, b] = r[gaps[a], gaps[b]]
    _factorise(factor, k)


@intrinsic
def _lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return word(word), generate


@inlined()
def _mark_unusable(x: Floats, row: int, columns: Floats, z: Floats, words: Words) -> None:
    """Standardise a row into z. A gap or an outlier gets a zero there, and a bit in `words`."""
    mean, per_scale, lower, upper = columns[0], columns[2], columns[3], columns[4]
    for word in range(len(words)):
        first, bits = np.uint64(64 * word), np.uint64(0)
        for bit in range(np.uint64(64 if word + 1 < len(words) else len(z) - 64 * word)):
            j = first + np.uint64(bit)
            is_usable = (x[row, j] >= lower[j]) & (x[row, j] <= upper[j])
            value = (x[row, j] - mean[j]) * per_scale[j]
            z[j] = value if is_usable else 0.0
            bits |= np.uint64(not is_usable) << np.uint64(bit)
        words[word] = bits


@inlined()
def _list_bits(words: Words, places: Places) -> int:
    """List the bits that are set, and count them."""
    k = 0
    for word in range(len(words)):
        bits = words[word]
        while bits:
            places[k] = 64 * word + np.int64(_lowest_bit(bits))  # type: ignore[call-arg]
            bits &= bits - np.uint64(1)
            k += 1
    return k


@inlined()
def _list_others(gaps: Places, k: int, others: Places) -> int:
    """List the columns that are not among the first k `gaps`, and count them."""
    passed = 0
    for j in range(len(others)):
        others[j - passed] = j
        passed += (passed < k) & (gaps[passed] == j)
    return len(others) - k


@inlined()
def _count_outliers(x: Floats, row: int, unusable: Places, k: int, counts: Indices) -> float:
    """Count a row's outliers, if it has a gap too, and return the largest one's magnitude."""
    outliers, largest = 0, 0.0
    for a in range(k):
        outliers += not np.isnan(x[row, unusable[a]])
    has_gap, a = outliers < k, 0
    while outliers:
        size = abs(x[row, unusable[a]])
        if not np.isnan(size):
            largest = size if size > largest else largest
            counts[unusable[a]] += has_gap
            outliers -= 1
        a += 1
    return largest


@inlined()
def _cache_slot(words: Words, keys: Words) -> tuple[int, bool]:
    """A pattern's slot among the `keys`, which it takes, and whether it had it already."""
    mixed, was_there = np.uint64(0), True
    for word in range(len(words)):
        mixed = (mixed ^ words[word]) * np.uint64(0x9E3779B97F4A7C15)
    slot = np.int64(mixed >> np.uint64(40)) % _REMEMBERED_PATTERNS
    for word in range(len(words)):
        was_there &= keys[slot, word] == words[word]
        keys[slot, word] = words[word]
    return int(slot), was_there


@inlined("contract")
def _confine(fill: float, lower: float, upper: float, whole: float) -> float:
    fill = lower if fill < lower else fill
    fill = upper if fill > upper else fill
    return np.rint(fill) + 0.0 if whole else fill  # Adding 0 clears the sign of −0.


@inlined("contract")
def _write_fill(out: Floats, row: np.uint64, j: int, standardised: float, columns: Floats) -> None:
    """Write a fill, unless the cell has a reading."""
    if np.isnan(out[row, j]):
        fill = columns[0, j] + columns[1, j] * standardised
        out[row, j] = _confine(fill, columns[5, j], columns[6, j], columns[7, j])


@inlined("contract")
def _solve_queue(
    r: Floats, k: int, gaps: Places, factor: Matrix, has_changed: bool, sides: Matrix
) -> None:
    """Solve for the rows that wait with k gaps. The factor stands unless a pattern has changed."""
    if has_changed:
        for a in range(k):
            for b in range(a + 1):
                store(factor, a, b, gather(r, gaps[a], gaps[b]))
        factorise(factor, k)
    substitute(factor, k, sides, k)


@compiled("contract", allocates=False)
def fill_rows(
    x: Floats,
    columns: Floats,
    r: Floats,
    out: Floats,
    counts: Indices,
    total: Floats,
    deferred: Indices,
    z: Floats,
    words: Words,
    gaps: Places,
    queues: Indices,
    queued: Places,
    room: Floats,
) -> tuple[float, int]:
    """Copy x to `out` with x_b = −R_bb⁻¹ R_bg x_g in its gaps, in one pass over the memory.

    The rows of `columns` are the mean, the scale, 1 / scale, the two bounds of a usable reading,
    those of a fill, and whether a fill is rounded. Outliers go unused and are added to `counts`.
    Unless `total` is empty, each row's R_bb⁻¹ is added to its missing block there.

    One small solve leaves the processor waiting on each step, so rows with k gaps queue up for the
    lanes of a vector. queues[k] holds their numbers and then their count, and queued[k] their gaps:
    both start as zeros. room[k] keeps their factors, and bit k of `changed` says that a pattern is
    new. A row with too many gaps for that is `deferred` to `fill_sparse_rows`. This returns the
    largest outlier's magnitude, and the count of deferred rows.
    """
    n, longest, largest, left = len(x), len(queues) - 1, 0.0, 0
    sides, inverse, changed = room[0], room[longest + 1], -1
    copied = 0 if x.ctypes.data == out.ctypes.data else len(z)  # `out` may be x itself.
    for i in range(n + longest):  # The last turns empty the queues.
        k = i - n + 1
        if i < n:
            for j in range(copied):
                out[i, j] = x[i, j]
            _mark_unusable(x, i, columns, z, words)
            k = _list_bits(words, gaps)
            if k == 0:
                continue
            size = _count_outliers(x, i, gaps, k, counts)
            largest = size if size > largest else largest
            if k > longest:
                deferred[left] = i
                left += 1
                continue
            lane, differs = queues[k, LANES], False
            for a in range(k):
                differs |= queued[k, a, lane] != gaps[a]
                queued[k, a, lane], sides[k, a, lane] = gaps[a], -_row_times(r, gaps[a], z)
            queues[k, lane], queues[k, LANES] = i, lane + 1
            changed |= differs << k
        waiting = queues[k, LANES]
        if waiting < (LANES if i < n else 1):
            continue
        _solve_queue(r, k, queued[k], room[k], changed >> k & 1 == 1, sides)
        queues[k, LANES], changed = 0, changed & ~(1 << k)
        if total.size:
            invert(room[k], k, inverse)
        for lane in range(waiting):
            row = np.uint64(queues[k, lane])
            for a in range(k):
                _write_fill(out, row, queued[k, a, lane], sides[k, a, lane], columns)
                for b in range(k if total.size else 0):
                    total[queued[k, a, lane], queued[k, b, lane]] += inverse[a, b, lane]
    return largest, left


@compiled("contract")
def fill_sparse_rows(
    x: Floats, rows: Indices, columns: Floats, r: Floats, sigma: Floats, out: Floats, total: Floats
) -> None:
    """Finish the rows that `fill_rows` deferred, one by one. Recent patterns keep their factors.

    Where most of a row is missing, the fill comes from the smaller system, as Σ_bg Σ_gg⁻¹ x_g.
    """
    p = x.shape[1]
    gaps, seen = np.empty(p, np.uint32), np.empty(p, np.uint32)
    z, solution, weights = np.empty(p), np.empty(p), np.empty(p)
    most = p if total.size else p // 2
    factors, inverse = np.empty((_REMEMBERED_PATTERNS, most, most)), np.empty(total.shape)
    words = np.empty((p + 63) // 64, np.uint64)
    keys = np.zeros((_REMEMBERED_PATTERNS, len(words)), np.uint64)
    for i in rows:
        _mark_unusable(x, i, columns, z, words)
        k = _list_bits(words, gaps)
        slot, is_known = _cache_slot(words, keys)
        factor = factors[slot]
        if k <= most:
            for a in range(k):
                solution[a] = -_row_times(r, gaps[a], z)
            if not is_known:
                _factorise_block(r, gaps, k, factor)
            _substitute(factor, k, solution)
        else:
            g = _list_others(gaps, k, seen)
            for a in range(g):
                weights[a] = z[seen[a]]
            if not is_known:
                _factorise_block(sigma, seen, g, factor)
            _substitute(factor, g, weights)
            for a in range(g):
                z[seen[a]] = weights[a]
            for a in range(k):
                solution[a] = _row_times(sigma, gaps[a], z)
        for a in range(k):
            _write_fill(out, np.uint64(i), gaps[a], solution[a], columns)
        if total.size:
            _invert(factor, k, inverse)
            for a in range(k):
                for b in range(k):
                    total[gaps[a], gaps[b]] += inverse[a, b]


@inlined("contract")
def _add_outer(total: Floats, rows: Floats, row: np.uint32, weight: float) -> None:
    for a in range(len(total)):
        scaled = weight * rows[row, a]
        for b in range(len(total)):
            total[a, b] += scaled * rows[row, b]


@compiled()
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
    gaps, z, factor = np.empty(p, np.uint32), np.empty(p), np.empty((rank, rank))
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
                    _add_outer(factor, loadings, np.uint32(j), per_noise[j])
        _standardise(x, i, mean, per_scale, z)
        for j in range(p):
            weighted = z[j] * per_noise[j]
            for a in range(rank):
                scores[i, a] += weighted * loadings[j, a]
        _factorise(factor, rank)
        _substitute(factor, rank, scores[i])
        if covariances.size:
            _invert(factor, rank, covariances[i])


@compiled(allocates=False)
def fill_from_scores(
    x: Floats, mean: Floats, scale: Floats, loadings: Floats, scores: Floats, out: Floats
) -> None:
    """Copy x to `out` with x_b = W_b t in its gaps."""
    for i in range(len(x)):
        row_scores = scores[i]
        for j in range(x.shape[1]):
            out[i, j] = x[i, j]
            if np.isnan(x[i, j]):
                out[i, j] = mean[j] + scale[j] * _row_times(loadings, np.uint32(j), row_scores)


@compiled(allocates=False)
def confine_fills(x: Floats, lower: Floats, upper: Floats, whole: Floats, out: Floats) -> None:
    """Where x has a gap, bring `out` within the column's bounds, rounded if `whole` is not zero."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            value = out[i, j]
            confined = _confine(value, lower[j], upper[j], whole[j])
            out[i, j] = confined if np.isnan(x[i, j]) else value


@compiled(allocates=False)
def first_values(x: Floats, out: Floats) -> None:
    """Write each column's first observed value, if it has one."""
    for j in range(x.shape[1]):
        for i in range(len(x)):
            if not np.isnan(x[i, j]):
                out[j] = x[i, j]
                break


@compiled(allocates=False)
def sum_deviations(x: Floats, weight: Floats, centre: Floats, sums: Floats) -> None:
    """Add the weighted sums of 1, x − centre and its square, over each column's observed cells."""
    count, first, second = sums[0], sums[1], sums[2]
    for i in range(len(x)):
        row_weight = weight[i]
        for j in range(x.shape[1]):
            is_gap = np.isnan(x[i, j])
            deviation = 0.0 if is_gap else x[i, j] - centre[j]
            count[j] += 0.0 if is_gap else row_weight
            first[j] += row_weight * deviation
            second[j] += row_weight * deviation * deviation


@compiled(allocates=False)
def count_observed(x: Floats, among: Mask, out: Indices) -> None:
    """Write each row's count of observed cells, among some columns."""
    for i in range(len(x)):
        count = 0
        for j in range(x.shape[1]):
            count += among[j] & (not np.isnan(x[i, j]))
        out[i] = count


@compiled(allocates=False)
def flag_rows_outside(x: Floats, lower: Floats, upper: Floats, out: Mask) -> None:
    """Mark the rows that have a value beyond its column's bounds."""
    for i in range(len(x)):
        count = 0
        for j in range(x.shape[1]):
            count += (x[i, j] < lower[j]) | (x[i, j] > upper[j])
        out[i] = count > 0


@compiled("contract")
def project_rows(
    x: Floats,
    mean: Floats,
    per_scale: Floats,
    axes: Floats,
    loadings: Floats,
    scores: Floats,
    pivots: Floats,
) -> None:
    """Write the scores that fit each row's observed cells best. P = `loadings` = `axes`ᵀ.

    P is orthonormal. With R = I − PPᵀ, solving for x_b by R_bb equals solving for t by P_gᵀP_g, so
    the smaller system is used. Its least pivot, which is zero if it is singular, goes to `pivots`.
    """
    (n, p), rank = x.shape, len(axes)
    gaps, z, solution = np.empty(p, np.uint32), np.empty(p), np.empty(rank)
    factor = np.empty((rank, rank))
    for i in range(n):
        k, t = _find_gaps(x, i, gaps), scores[i]
        _standardise(x, i, mean, per_scale, z)
        for c in range(rank):
            t[c] = _row_times(axes, np.uint32(c), z)
        size = min(k, rank)
        for a in range(size):
            for b in range(size):
                factor[a, b] = a == b
        if k <= rank:
            for a in range(k):
                solution[a] = _row_times(loadings, gaps[a], t)
                for b in range(a + 1):
                    for c in range(rank):
                        factor[a, b] -= loadings[gaps[a], c] * loadings[gaps[b], c]
            _factorise(factor, k)
            _substitute(factor, k, solution)
            for a in range(k):
                for c in range(rank):
                    t[c] += solution[a] * loadings[gaps[a], c]
        else:
            for a in range(k):
                _add_outer(factor, loadings, gaps[a], -1.0)
            _factorise(factor, rank)
            _substitute(factor, rank, t)
        largest = 1.0
        for a in range(size):
            largest = max(largest, factor[a, a])
        pivots[i] = 1.0 / (largest * largest)
