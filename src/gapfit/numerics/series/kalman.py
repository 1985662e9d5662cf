"""A compiled Kalman filter for a vector autoregression whose readings have any gaps.

The state is only the unknown cells of the window (z_t, z_(t−1), …, d_t), in information form. A
row's log density is −½ wᵀRw, so its unknown cells b solve (R_bb + Λ) δ = −(R w)_b, where Λ is the
precision that the earlier rows gave them. The same factor gives each reading's residual given the
past and the rest of its row. With k unknown cells and p sensors, a row costs k³ + k²p + lags·p².
"""

from typing import NamedTuple

import numpy as np

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.compiling import compiled, inlined
from gapfit.numerics.series.autoregression import Coefficients

_LEAST_PIVOT = 1e-12  # As a share of its diagonal entry: little more than rounding.


class Filter(NamedTuple):
    """The `window`, its unknown `cells`, oldest first, and their `information` Λ.

    `counts` says how many of those are in the past, and how many there are with the current row's.
    The rest is the current row's solution. A reading's `scores` are its residual over its standard
    deviation, and `variances` are those of a reading's or a gap's estimate. `distance` is the
    row's squared Mahalanobis distance from its forecast.
    """

    window: Floats
    cells: Indices
    counts: Indices
    information: Floats
    solved: Floats
    scores: Floats
    variances: Floats
    distance: Floats
    factor: Floats
    work: Floats


def new_filter(window: Floats, cells: Indices, information: Floats, sensors: int) -> Filter:
    """One that knows this of the past."""
    d, k = len(window), len(cells)
    room = np.zeros(d, np.intp), np.array([k, k], np.intp), np.empty((d, d))
    room[0][:k], room[2][:k, :k] = cells, information
    solution = np.zeros(d), np.zeros(sensors), np.zeros(sensors), np.zeros(1)
    return Filter(window.copy(), *room, *solution, np.empty((d, d)), np.empty((d + 2, sensors + d)))


@inlined("reassoc", "contract")
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@inlined("contract")
def _add_times(total: Floats, vector: Floats, times: float, count: int) -> None:
    for i in range(count):
        total[i] += times * vector[i]


@inlined("reassoc", "contract")
def _subtract_rows(
    total: Floats, rows: Floats, weights: Floats, times: float, count: int, width: int
) -> None:
    """Take a weighted sum of the first rows from the total. Four at once spare it three stores."""
    for i in range(0, count - 3, 4):
        a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        u, v, w, x = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(width):
            total[j] -= times * (u * a[j] + v * b[j] + w * c[j] + x * d[j])
    for i in range(count - count % 4, count):
        _add_times(total, rows[i], -times * weights[i], width)


@compiled(allocates=False)
def forget(model: Coefficients, state: Filter) -> None:
    """Know nothing of the past but how it usually is at this point of the cycle."""
    p, terms = len(state.scores), model.cycle.shape[1]
    k = len(model.lag_precision)
    for a in range(k):
        cell = p + k - 1 - a
        state.cells[a] = cell
        state.window[cell] = _dot(model.cycle[cell], state.window[-terms:], terms)
        for b in range(a + 1):
            state.information[a, b] = model.lag_precision[k - 1 - a, k - 1 - b]
    state.counts[0] = k


@compiled(allocates=False)
def condition(model: Coefficients, state: Filter, z: Floats, hidden: Mask) -> None:
    """Solve for the unknown cells, given the readings z that are not hidden. It may be repeated."""
    p, past = len(z), state.counts[0]
    window, cells, factor, work = state.window, state.cells, state.factor, state.work
    k = past
    for j in range(p):
        window[j] = window[p + j] if hidden[j] else z[j]
        if hidden[j]:
            cells[k] = j
            k += 1
    state.counts[1] = k

    innovation, steps, gradient, remaining = work[-2], work[-1], state.scores, state.variances
    for j in range(p):
        innovation[j] = window[j]
    _subtract_rows(innovation, model.weights[p:], window[p:], -1.0, len(window) - p, p)
    for j in range(p):
        gradient[j], remaining[j] = _dot(model.precision[j], innovation, p), model.precision[j, j]
    distance = _dot(innovation, gradient, p)
    for a in range(k):
        steps[a] = _dot(model.weights[cells[a]], gradient, p)

    # Row by row: the Cholesky factor L, and in `work`, L⁻¹ times R's current columns and times I.
    for a in range(k):
        row, coupling = factor[a], model.precision[cells[a]]
        for b in range(a + 1):
            entry = coupling[cells[b]] + (state.information[a, b] if a < past else 0.0)
            rest = entry - _dot(row, factor[b], b)
            row[b] = np.sqrt(max(rest, _LEAST_PIVOT * entry)) if a == b else rest / factor[b, b]
        solution, per_pivot = work[a], 1 / row[a]
        for j in range(p + k):
            solution[j] = 0.0
        _add_times(solution, coupling, per_pivot, p)
        _subtract_rows(solution, work, row, per_pivot, a, p + a)
        solution[p + a] = per_pivot
        steps[a] = (steps[a] - _dot(row, steps, a)) / row[a]

    _subtract_rows(gradient, work, steps, 1.0, k, p)
    for cell in range(len(window)):
        state.solved[cell] = window[cell]
    for a in range(k):
        distance -= steps[a] ** 2
        solution = work[a]
        for j in range(p):
            remaining[j] -= solution[j] * solution[j]
        for b in range(a + 1):
            state.solved[cells[b]] -= work[a, p + b] * steps[a]
    for j in range(p):
        variance = 0.0 if hidden[j] else 1 / max(remaining[j], _LEAST_PIVOT * model.precision[j, j])
        state.scores[j], state.variances[j] = gradient[j] * np.sqrt(variance), variance
    for a in range(past, k):
        for b in range(past, a + 1):
            state.variances[cells[b]] += work[a, p + b] ** 2
    state.distance[0] = max(distance, 0.0)


@compiled("contract", allocates=False)
def add_covariance(state: Filter, moments: Floats) -> None:
    """Add that of the unknown cells to the moments, as EM's E-step does."""
    p, k, cells, row = len(state.scores), state.counts[1], state.cells, state.work[-1]
    for a in range(k):
        for b in range(a + 1):
            row[b] = 0.0
        for later in range(a, k):
            _add_times(row, state.work[later, p:], state.work[later, p + a], a + 1)
        for b in range(a):
            moments[cells[a], cells[b]] += row[b]
            moments[cells[b], cells[a]] += row[b]
        moments[cells[a], cells[a]] += row[a]


@compiled(allocates=False)
def advance(model: Coefficients, state: Filter) -> None:
    """Make the solved row the latest lag. The oldest lag's cells are integrated out."""
    p, k, oldest = len(state.scores), state.counts[1], len(model.lag_precision)
    for cell in range(oldest):
        state.window[p + cell] = state.solved[cell]
    gone = 0
    while gone < k and state.cells[gone] >= oldest:
        gone += 1
    for a in range(k - gone):
        state.cells[a] = state.cells[gone + a] + p
        for b in range(a + 1):
            state.information[a, b] = _dot(
                state.factor[gone + a, gone:], state.factor[gone + b, gone:], b + 1
            )
    state.counts[0] = k - gone
