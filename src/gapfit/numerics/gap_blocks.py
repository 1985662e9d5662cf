"""What follows from each row's R_bb⁻¹: variances, leave-one-out residuals, and traces for limits.

R is a symmetric (columns, columns) matrix, and b a row's gaps, as in `kernels`. With R = Σ⁻¹,
R_bb⁻¹ is the covariance of the fill's error. Gaps come as a mask of shape (rows, columns).

Rows with equally many gaps are put in batches, and a batch is solved in the `lanes` of a vector.
The loops take the same first arguments: the mask, each batch's rows (batches, LANES) and count of
gaps, room for a batch's gaps, and room for its matrices.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gapfit.numerics import sweep
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.compiling import compiled, inlined
from gapfit.numerics.kernels import Places, operand
from gapfit.numerics.lane_cholesky import LEAST_PIVOT, factorise, invert
from gapfit.numerics.lanes import (
    LANES,
    Lanes,
    Matrix,
    at_least,
    gather,
    gather_across,
    load,
    matrices,
    nan_to_zero,
    scatter,
    splat,
    store,
)
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.threads import over_rows

_SINGULAR = 1e8  # An entry of R_bb⁻¹ beyond this has lost half of its digits.
_MOST_GAPS_IN_LANES = 40  # Beyond this a batch's traces outgrow the cache, and BLAS is faster.
_GRAMS = 6  # Three powers each of T² and SPE.
_Z, _PULL, _VARIANCE, _W = 0, 1, 2, 3  # The rows of leave-one-out's `vectors`. W takes several.


def variances(gaps: Mask, r: Floats) -> Floats:
    """The diagonal of R_bb⁻¹ in each row's gaps, and zero elsewhere."""
    if sweep.suits(gaps):
        return np.diagonal(sweep.inverse_blocks(gaps, r), axis1=1, axis2=2).copy()
    out, p = np.zeros(gaps.shape), gaps.shape[1]
    _in_batches(variance_rows, gaps, lambda k: (2, k, k), [operand(r, p, p)], out)
    return out


def covariances(gaps: Mask, r: Floats, columns: Indices) -> Floats:
    """Each row's R_bb⁻¹ among these columns, and zero where they are observed."""
    if sweep.suits(gaps):
        return sweep.inverse_blocks(gaps, r)[:, columns[:, None], columns]
    n, p = gaps.shape
    places = np.full(p, -1, np.intp)
    places[columns] = np.arange(len(columns))
    out = np.zeros((n, len(columns), len(columns)))
    _in_batches(covariance_rows, gaps, lambda k: (2, k, k), [operand(r, p, p), places], out)
    return out


def leave_one_out(x: Floats, scaling: Scaling, r: Floats) -> tuple[Floats, Floats]:
    """Each standardised cell's residual and variance, given the row's other observed cells.

    An observed cell's variance is 1 / (R_jj − R_jb R_bb⁻¹ R_bj), and its residual is that times
    (Rx)_j, with x the filled row. A gap has no residual.
    """
    if sweep.suits(gaps := np.isnan(x)):
        return sweep.leave_one_out(scaling.standardise(x), r)
    p, outputs = x.shape[1], (np.empty(x.shape), np.empty(x.shape))
    shared = [operand(np.array([scaling.mean, scaling.per_scale]), p), operand(r, p, p)]
    _in_batches(leave_one_out_rows, gaps, lambda k: (3, _W + k, p), shared, *outputs, x=x)
    return outputs


def largest_tests(x: Floats, scaling: Scaling, r: Floats, terms: Floats) -> tuple[Floats, Mask]:
    """A summary of `leave_one_out`, which spares writing it out.

    The rows of `terms` are an offset, a weight and a bound for each column. This gives each row's
    largest weight × residual² / (variance − offset), and the gaps whose variance passes the bound.
    """
    (n, p), units = x.shape, np.vstack([scaling.mean, scaling.per_scale, terms])
    outputs = np.empty((n, 1)), np.zeros((n, p), bool)
    shared = [operand(units, 5, p), operand(r, p, p)]
    _in_batches(largest_test_rows, np.isnan(x), lambda k: (3, _W + k, p), shared, *outputs, x=x)
    return outputs[0][:, 0], outputs[1]


def sandwich_variances(gaps: Mask, r: Floats, rsr: Floats) -> Floats:
    """The variance of each gap's error, for rows of covariance Σ: infinite if R_bb is singular.

    That is the diagonal of R_bb⁻¹ (RΣR)_bb R_bb⁻¹, and `rsr` is RΣR.
    """
    out, p = np.zeros(gaps.shape), gaps.shape[1]
    shared = [operand(r, p, p), operand(rsr, p, p)]
    _in_batches(sandwich_rows, gaps, lambda k: (3, k, k), shared, out)
    return out


def trace_changes(gaps: Mask, r: Floats, rsr: Floats, grams: Floats) -> Floats:
    """How each row's gaps change tr((M_s Σ)^q), for q = 1, 2, 3, in the shape (rows, 2, 3).

    A filled row's covariance is Σ + Z J Zᵀ. Z holds the gaps' columns of I and of ΣR, and J is
    [[the error's covariance, −R_bb⁻¹], [−R_bb⁻¹, 0]].
    Lane 3s + q − 1 of `grams` is [I ΣR]ᵀ M_s (ΣM_s)^(q−1) [I ΣR], for the two forms s.
    """
    (n, p), out = gaps.shape, np.full((len(gaps), _GRAMS), np.nan)
    shared = [operand(r, p, p), operand(rsr, p, p), operand(grams, 2 * p, 2 * p, LANES)]

    def room_for(k: int) -> tuple[int, int, int]:
        return 3 + _GRAMS, 2 * k, 2 * k

    _in_batches(trace_rows, gaps, room_for, shared, out, most_gaps=_MOST_GAPS_IN_LANES)
    for row in np.flatnonzero(np.isnan(out[:, 0])):  # Those with too many gaps for the lanes.
        out[row] = _trace_changes_of_row(np.flatnonzero(gaps[row]), r, rsr, grams)
    return out.reshape(n, 2, 3)


def _trace_changes_of_row(lost: Indices, r: Floats, rsr: Floats, grams: Floats) -> list[float]:
    block, places = np.ix_(lost, lost), np.concatenate([lost, len(r) + lost])
    inverse = np.linalg.inv(r[block])
    j = np.block([[inverse @ rsr[block] @ inverse, -inverse], [-inverse, 0 * inverse]])
    chosen = np.ascontiguousarray(np.moveaxis(grams[np.ix_(places, places)][..., :_GRAMS], -1, 0))
    changes = []
    for first, second, third in chosen.reshape(-1, 3, *j.shape):
        jg = j @ first
        jgj = jg @ j
        changes += [
            np.vdot(j, first),
            2 * np.vdot(j, second) + np.vdot(jgj, first),
            3 * (np.vdot(j, third) + np.vdot(jgj, second)) + np.vdot(jgj, first @ jg),
        ]
    return changes


def _in_batches(
    kernel: Callable[..., None],
    gaps: Mask,
    room_for: Callable[[int], tuple[int, int, int]],
    shared: Sequence[Any],
    *outputs: Floats | Mask,
    x: Floats | None = None,
    most_gaps: float = np.inf,
) -> None:
    """Call a loop on each block of rows. `room_for` k gaps is its matrices' count and shape.

    Rows with more than `most_gaps` are passed over.
    """

    def run(block: slice) -> None:
        mask = operand(gaps[block], dtype=np.bool_)
        n, p = mask.shape
        rows, sizes = np.empty((n // LANES + p + 1, LANES), np.uint32), np.empty(n, np.intp)
        sizes = sizes[: batch_rows(mask, np.zeros((2, p + 1), np.intp), rows, sizes)]
        # In order of size, the short loops' lengths become predictable.
        order = np.argsort(sizes.astype(np.uint16), kind="stable")
        order = order[sizes[order] <= most_gaps]
        rows, sizes = rows[order], sizes[order]
        places = np.empty((2 * p + 1, LANES), np.uint32)
        room = matrices(*room_for(int(sizes.max(initial=0))))
        readings = [] if x is None else [operand(x[block])]
        kernel(mask, rows, sizes, places, room, *readings, *shared, *(a[block] for a in outputs))

    over_rows(run, gaps.shape)


@compiled(allocates=False)
def batch_rows(gaps: Mask, queues: Indices, rows: Places, sizes: Indices) -> int:
    """Batch the rows by their count of gaps, and count the batches. Spare lanes repeat a row."""
    batches = 0
    for i in range(len(gaps)):
        k = 0
        for j in range(gaps.shape[1]):
            k += gaps[i, j]
        lane = queues[1, k]
        if lane == 0:
            queues[0, k], sizes[batches] = batches, k
            for spare in range(LANES):
                rows[batches, spare] = i
            batches += 1
        rows[queues[0, k], lane], queues[1, k] = i, (lane + 1) % LANES
    return batches


@inlined()
def _list_gaps(gaps: Mask, rows: Places, places: Places) -> None:
    """List each row's missing columns in its lane of `places`."""
    for lane in range(len(rows)):  # Given a constant, the compiler would make eight copies.
        row, k = rows[lane], np.uint64(0)
        for j in range(gaps.shape[1]):
            places[k, lane] = j  # Written always and kept only for a gap, which needs no branch.
            k += np.uint64(gaps[row, j])


@inlined()
def _is_repeat(places: Places, sizes: Indices, batch: int) -> bool:
    """Whether the last batch had the same gaps. Their copy is kept in the second half."""
    k, half = sizes[batch], len(places) // 2 + 1
    is_same = batch > 0 and sizes[batch - 1] == k
    for a in range(k):
        for lane in range(LANES):
            is_same &= places[half + a, lane] == places[a, lane]
            places[half + a, lane] = places[a, lane]
    return is_same


@inlined("contract")
def _invert_block(r: Floats, places: Places, k: int, factor: Matrix, inverse: Matrix) -> None:
    """Write R_bb's Cholesky factor L, and R_bb⁻¹."""
    for a in range(k):
        for b in range(a + 1):
            store(factor, a, b, gather(r, places[a], places[b]))
    factorise(factor, k)
    invert(factor, k, inverse)


@compiled("contract", allocates=False)
def variance_rows(
    gaps: Mask, rows: Places, sizes: Indices, places: Places, room: Floats, r: Floats, out: Floats
) -> None:
    for batch in range(len(sizes)):
        _list_gaps(gaps, rows[batch], places)
        if not _is_repeat(places, sizes, batch):
            _invert_block(r, places, sizes[batch], room[0], room[1])
        for a in range(sizes[batch]):
            scatter(out, rows[batch], places[a], load(room[1], a, a))


@compiled("contract", allocates=False)
def covariance_rows(
    gaps: Mask,
    rows: Places,
    sizes: Indices,
    places: Places,
    room: Floats,
    r: Floats,
    targets: Indices,
    out: Floats,
) -> None:
    """Column j goes to targets[j], or nowhere if that is −1."""
    for batch in range(len(sizes)):
        _list_gaps(gaps, rows[batch], places)
        if not _is_repeat(places, sizes, batch):
            _invert_block(r, places, sizes[batch], room[0], room[1])
        for lane in range(rows.shape[1]):
            for a in range(sizes[batch]):
                first = targets[places[a, lane]]
                for b in range(sizes[batch] if first >= 0 else 0):
                    second = targets[places[b, lane]]
                    if second >= 0:
                        out[rows[batch, lane], first, second] = room[1, a, b, lane]


@inlined("contract")
def _precision_times(r: Floats, vectors: Matrix) -> None:
    """Write Rz, four independent sums at a time."""
    p = len(r)
    for quad in range((p + 3) // 4):
        a = np.uint64(4 * quad)
        b = np.uint64(4 * quad + (4 * quad + 1 < p))
        c, d = np.uint64(b + (4 * quad + 2 < p)), np.uint64(b + 2 * (4 * quad + 3 < p))
        first = second = third = fourth = splat(0.0)
        for j in range(p):
            value = load(vectors, _Z, j)
            first += splat(r[a, j]) * value
            second += splat(r[b, j]) * value
            third += splat(r[c, j]) * value
            fourth += splat(r[d, j]) * value
        store(vectors, _PULL, a, first)
        store(vectors, _PULL, b, second)
        store(vectors, _PULL, c, third)
        store(vectors, _PULL, d, fourth)


@inlined("contract")
def _condition(r: Floats, places: Places, k: int, room: Floats) -> None:
    """What depends on the patterns alone: R_bb⁻¹, W = L⁻¹ R_b and the observed cells' variances."""
    p, factor, vectors, w = len(r), room[0], room[2], room[2, _W:]
    _invert_block(r, places, k, factor, room[1])
    for j in range(p):
        store(vectors, _VARIANCE, j, splat(r[j, j]))
    for a in range(k):
        for j in range(p):
            store(w, a, j, gather(r, places[a], j))
        for b in range(a):
            weight = load(factor, a, b)
            for j in range(p):
                store(w, a, j, load(w, a, j) - weight * load(w, b, j))
        pivot = load(factor, a, a)
        for j in range(p):
            entry = pivot * load(w, a, j)
            store(w, a, j, entry)
            store(vectors, _VARIANCE, j, load(vectors, _VARIANCE, j) - entry * entry)
    for j in range(p):
        rest = at_least(load(vectors, _VARIANCE, j), splat(LEAST_PIVOT))
        store(vectors, _VARIANCE, j, splat(1.0) / rest)


@inlined("contract")
def _pull(x: Floats, rows: Places, units: Floats, r: Floats, k: int, vectors: Matrix) -> None:
    """With z a row with zeros in its gaps, write the filled row's Rx, which is Rz − WᵀWz."""
    p, w = len(r), vectors[_W:]
    for j in range(p):
        centred = gather(x, rows, j) - splat(units[0, j])
        store(vectors, _Z, j, nan_to_zero(centred * splat(units[1, j])))
    _precision_times(r, vectors)
    for a in range(k):
        total = splat(0.0)
        for j in range(p):
            total += load(w, a, j) * load(vectors, _Z, j)
        for j in range(p):
            store(vectors, _PULL, j, load(vectors, _PULL, j) - total * load(w, a, j))


@compiled("contract", allocates=False)
def leave_one_out_rows(
    gaps: Mask,
    rows: Places,
    sizes: Indices,
    places: Places,
    room: Floats,
    x: Floats,
    units: Floats,
    r: Floats,
    residuals: Floats,
    variances: Floats,
) -> None:
    """The rows of `units` are the mean and 1 / scale."""
    inverse, vectors = room[1], room[2]
    for batch in range(len(sizes)):
        k, members = sizes[batch], rows[batch]
        _list_gaps(gaps, members, places)
        if not _is_repeat(places, sizes, batch):
            _condition(r, places, k, room)
        _pull(x, members, units, r, k, vectors)
        for j in range(len(r)):
            variance = load(vectors, _VARIANCE, j)
            scatter(variances, members, j, variance)
            scatter(residuals, members, j, load(vectors, _PULL, j) * variance)
        for a in range(k):
            scatter(variances, members, places[a], load(inverse, a, a))
            scatter(residuals, members, places[a], splat(np.nan))


@compiled("contract", allocates=False)
def largest_test_rows(
    gaps: Mask,
    rows: Places,
    sizes: Indices,
    places: Places,
    room: Floats,
    x: Floats,
    units: Floats,
    r: Floats,
    largest: Floats,
    is_vague: Mask,
) -> None:
    """The rows of `units` are the mean, 1 / scale, and the three of `largest_tests`' `terms`."""
    inverse, vectors = room[1], room[2]
    for batch in range(len(sizes)):
        k, members, most = sizes[batch], rows[batch], splat(0.0)
        _list_gaps(gaps, members, places)
        if not _is_repeat(places, sizes, batch):
            _condition(r, places, k, room)
        _pull(x, members, units, r, k, vectors)
        for a in range(k):
            for lane in range(len(members)):
                j = places[a, lane]
                vectors[_PULL, j, lane] = 0.0
                is_vague[members[lane], j] = inverse[a, a, lane] > units[4, j]
        for j in range(len(r)):
            variance = load(vectors, _VARIANCE, j)
            residual = load(vectors, _PULL, j) * variance
            test = residual * residual * splat(units[3, j]) / (variance - splat(units[2, j]))
            most = at_least(most, test)
        scatter(largest, members, 0, most)


@inlined("contract")
def _rows_times(left: Matrix, a: int, right: Matrix, b: int, length: int) -> Lanes:
    total = splat(0.0)
    for m in range(length):
        total += load(left, a, m) * load(right, b, m)
    return total


@inlined("contract")
def _sandwich(r: Floats, rsr: Floats, places: Places, k: int, room: Floats) -> None:
    """Write the covariance of the fill's error to room[0], and R_bb⁻¹ to room[1]."""
    error, inverse, half = room[0], room[1], room[2]
    _invert_block(r, places, k, error, inverse)
    for a in range(k):
        for b in range(a + 1):
            entry = gather(rsr, places[a], places[b])
            store(error, a, b, entry)
            store(error, b, a, entry)
    for a in range(k):
        for b in range(k):
            store(half, a, b, _rows_times(inverse, a, error, b, k))
    for a in range(k):
        for b in range(a + 1):
            entry = _rows_times(half, a, inverse, b, k)
            store(error, a, b, entry)
            store(error, b, a, entry)


@compiled("contract", allocates=False)
def sandwich_rows(
    gaps: Mask,
    rows: Places,
    sizes: Indices,
    places: Places,
    room: Floats,
    r: Floats,
    rsr: Floats,
    out: Floats,
) -> None:
    for batch in range(len(sizes)):
        _list_gaps(gaps, rows[batch], places)
        if not _is_repeat(places, sizes, batch):
            _sandwich(r, rsr, places, sizes[batch], room)
        for lane in range(rows.shape[1]):
            for a in range(sizes[batch]):
                variance, is_sound = max(room[0, a, a, lane], 0.0), room[1, a, a, lane] < _SINGULAR
                out[rows[batch, lane], places[a, lane]] = variance if is_sound else np.inf


@inlined("contract")
def _with_blocks(entries: tuple[Lanes, ...], g: Matrix, a: int, b: int, k: int) -> Lanes:
    """The sum of four entries times those at (a, b) in the blocks of a symmetric g, for b ≤ a."""
    nw, ne, sw, se = entries
    north = nw * load(g, a, b) + ne * load(g, k + b, a)
    return north + sw * load(g, k + a, b) + se * load(g, k + a, k + b)


@inlined("contract")
def _traces(e: Matrix, c: Matrix, grams: Floats, k: int, jg: Matrix) -> tuple[Lanes, Lanes, Lanes]:
    """tr(JG₁), 2 tr(JG₂) + tr((JG₁)²), and 3 tr(JG₃) + 3 tr(JG₁JG₂) + tr((JG₁)³).

    J is [[E, −C], [−C, 0]]. Each turn of a loop takes an entry of all four blocks, named by the
    compass. A trace is a sum over the entries of two symmetric matrices, such as JG₁J and G₁JG₁,
    so half of them will do. Of G₂ and G₃ only the lower triangles are given.
    """
    g, zero = grams[0], splat(0.0)
    for a in range(k):
        for b in range(k):
            nw = ne = sw = se = zero
            for m in range(k):
                of_e, of_c = load(e, a, m), load(c, a, m)
                west, east = load(g, b, m), load(g, k + b, m)
                nw += of_e * west - of_c * load(g, b, k + m)
                ne += of_e * east - of_c * load(g, k + b, k + m)
                sw -= of_c * west
                se -= of_c * east
            store(jg, a, b, nw)
            store(jg, a, k + b, ne)
            store(jg, k + a, b, sw)
            store(jg, k + a, k + b, se)
    first = second = third = zero
    for a in range(k):
        for b in range(a + 1):
            nw = ne = sw = se = cube = zero
            for m in range(k):  # JG₁J
                of_e, of_c = load(e, b, m), load(c, b, m)
                north, south = load(jg, a, m), load(jg, k + a, m)
                nw += north * of_e - load(jg, a, k + m) * of_c
                sw += south * of_e - load(jg, k + a, k + m) * of_c
                ne -= north * of_c
                se -= south * of_c
            for m in range(2 * k):  # Its product with G₁JG₁.
                north, south = load(g, a, m), load(g, k + a, m)
                west, east = nw * north + sw * south, ne * north + se * south
                cube += west * load(jg, m, b) + east * load(jg, m, k + b)
            j = load(e, a, b), zero - load(c, a, b), zero - load(c, a, b), zero
            jgj, times = (nw, ne, sw, se), splat(1.0 + (a != b))
            first += times * _with_blocks(j, g, a, b, k)
            second += times * splat(2.0) * _with_blocks(j, grams[1], a, b, k)
            second += times * _with_blocks(jgj, g, a, b, k)
            mixed = _with_blocks(j, grams[2], a, b, k) + _with_blocks(jgj, grams[1], a, b, k)
            third += times * (splat(3.0) * mixed + cube)
    return first, second, third


@compiled("contract", allocates=False)
def trace_rows(
    gaps: Mask,
    rows: Places,
    sizes: Indices,
    places: Places,
    room: Floats,
    r: Floats,
    rsr: Floats,
    table: Matrix,
    out: Floats,
) -> None:
    """Each of the `table`'s Gram matrices gives a `Matrix` of its entries at the rows' gaps."""
    p, grams = len(r), room[3:]
    for batch in range(len(sizes)):
        k = sizes[batch]
        _list_gaps(gaps, rows[batch], places)
        _sandwich(r, rsr, places, k, room)
        for a in range(k):
            for lane in range(LANES):
                places[k + a, lane] = p + places[a, lane]
        for a in range(2 * k):
            for b in range(a + 1):
                entries = gather_across(table, places[a], places[b])
                for q in range(_GRAMS):
                    store(grams[q], a, b, entries[q])
                store(grams[0], b, a, entries[0])
                store(grams[3], b, a, entries[3])
        for s in range(len(grams) // 3):
            first, second, third = _traces(room[0], room[1], grams[3 * s :], k, room[2])
            scatter(out, rows[batch], 3 * s, first)
            scatter(out, rows[batch], 3 * s + 1, second)
            scatter(out, rows[batch], 3 * s + 2, third)
