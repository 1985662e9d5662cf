"""On-line fault detection, around the Kalman filter of a vector autoregression.

Standardised rows z, of the shape (rows, sensors), go in one after another. Each sensor has control
charts. One that jumps or grows noisy while the rest of the plant stays calm is at fault: it is
hidden from the filter until it agrees with its estimate again. Any other alarm is an upset of the
process, whose readings the filter follows. Only rows with no alarm are handed back to learn from.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.compiling import compiled, inlined
from gapfit.numerics.series import charts, kalman
from gapfit.numerics.series.autoregression import Coefficients
from gapfit.numerics.series.charts import MOVED, NOISY, SOUND, STEPPED, Settings
from gapfit.numerics.series.isolation import (
    ONSET_ROWS,
    OUTLYING,
    check_jumps,
    check_noise,
    clear_bystanders,
    hide_outliers,
)
from gapfit.numerics.series.kalman import Filter
from gapfit.numerics.series.row import Row, count_used, solve

PLANT = np.dtype([(name, np.float64) for name in ("distance", "distance_tail", "empty_rows")])
"""The mean squared Mahalanobis distance for each reading, a running quantile of a row's over that,
and the count of rows since the last reading."""

# These are judgements, from faults injected into real logs.
_STEP_LEFT = 0.4  # A step is over once the residual is below this share of it,
_AGREES = 1.5  # or within so many deviations, since the estimate grows less sure.
_DEAD_MOVEMENT = 0.1  # A sensor outside its range that moves less than this, of its usual, is dead.
_WILD_DEAD_MOVEMENT = 0.5  # The same far outside it, where a dead sensor's own noise may be more.
_SAME_STEP = 3.0  # In deviations. A residual so near the first step is that step, and wandering.


class Rows(NamedTuple):
    """Readings, the `terms` of their cycle, and their time on a `clock` that counts steps.

    `absent` counts the rows that the log lacks before each, and is −1 after a break. A `doubtful`
    reading is neither used nor judged. One that is `blamed` was found at fault by another test. One
    that `is_zero` reads just that, where its sensor never rests.
    """

    z: Floats
    doubtful: Mask
    blamed: Mask
    is_zero: Mask
    terms: Floats
    clock: Floats
    absent: Indices


class Findings(NamedTuple):
    """Each cell's estimate from all else so far, its variance, and its sensor's state.

    `suspect` is the sensor that leads each row's alarm, or −1.
    """

    estimates: Floats
    variances: Floats
    states: NDArray[np.int8]
    suspect: Indices

    @classmethod
    def empty(cls, rows: int, sensors: int) -> "Findings":
        cells = rows, sensors
        return cls(
            np.empty(cells), np.empty(cells), np.empty(cells, np.int8), np.empty(rows, np.intp)
        )


@compiled()
def track_rows(
    model: Coefficients,
    state: Filter,
    sensors: Any,
    plants: Any,
    rows: Rows,
    settings: Settings,
    out: Findings,
    windows: Floats,
    covariance: Floats,
) -> int:
    """Carry the filter, the sensors and the one plant forward.

    The rows to learn from are counted and returned. Their `windows` are written, and the
    `covariance` of their unknown cells is summed.
    """
    p, plant, learnt = len(sensors), plants[0], 0
    z = np.empty(p)
    judged, hidden, dead = np.empty(p, np.bool_), np.empty(p, np.bool_), np.empty(p, np.bool_)
    for t in range(len(rows.z)):
        has_past = _move_to(model, state, plant, rows, t, hidden, settings)
        now = rows.clock[t]
        row = Row(z, judged, hidden, dead, now, _upset_start(sensors, now), has_past)
        _read(sensors, rows, t, row, settings)
        solve(model, state, sensors, row)
        changed = _review_faults(model, state, sensors, rows.blamed[t], row, settings)
        if settings.alarms:
            if changed:
                solve(model, state, sensors, row)
            changed = check_jumps(model, state, sensors, plant, rows.is_zero[t], row, settings)
        if changed:
            solve(model, state, sensors, row)
        changed = has_past and check_noise(model, state, sensors, plant, row, settings)
        for j in range(p):
            if judged[j] and not charts.is_at_fault(sensors[j]):
                charts.follow_level(sensors[j], z[j], row.now, row.since, settings)
        if clear_bystanders(sensors, row) or changed:
            solve(model, state, sensors, row)
        hide_outliers(model, state, sensors, row)
        _report(state, sensors, rows.z[t], row, out, t)
        _learn_habits(state, sensors, row)
        if has_past and out.suspect[t] < 0 and count_used(row):
            _learn_distance(state, plant, row)
            for cell in range(len(state.window)):
                windows[learnt, cell] = state.solved[cell]
            kalman.add_covariance(state, covariance)
            learnt += 1
        kalman.advance(model, state)
    return learnt


@inlined()
def _upset_start(sensors: Any, now: float) -> float:
    for s in sensors:
        if s.state == MOVED:
            now = min(now, s.since)
    return now


@inlined()
def _move_to(
    model: Coefficients,
    state: Filter,
    plant: Any,
    rows: Rows,
    t: int,
    hidden: Mask,
    settings: Settings,
) -> bool:
    """Forecast over any absent rows. Beyond the horizon forget the past instead, and say so."""
    terms, is_empty = rows.terms.shape[1], True
    for i in range(terms):
        state.window[i - terms] = rows.terms[t, i]
    for j in range(len(hidden)):
        hidden[j], is_empty = True, is_empty and np.isnan(rows.z[t, j])
    empty_rows = plant.empty_rows + max(rows.absent[t], 0)
    plant.empty_rows = (empty_rows + 1) * is_empty
    if rows.absent[t] < 0 or empty_rows > settings.horizon:
        kalman.forget(model, state)
        return False
    for _ in range(rows.absent[t]):
        kalman.condition(model, state, rows.z[t], hidden)
        kalman.advance(model, state)
    return True


@inlined()
def _read(sensors: Any, rows: Rows, t: int, row: Row, settings: Settings) -> None:
    for j, s in enumerate(sensors):
        row.z[j] = rows.z[t, j] - s.shift
        is_read, is_zero = not np.isnan(row.z[j]), rows.is_zero[t, j] and not charts.is_setting(s)
        row.dead[j] = is_read and is_zero and charts.is_wild(s, row.z[j])
        row.judged[j] = is_read and not (rows.doubtful[t, j] or row.dead[j])
        if row.judged[j]:
            # What it did while unseen for longer than `hold` has not just happened, unless it died.
            was_unseen = row.now - s.last_read > settings.hold + 1
            if was_unseen and not (charts.is_at_fault(s) or charts.is_wild(s, row.z[j])):
                charts.accept(s, 0.0)
                s.level_rows = 0
            s.last_read = row.now
        is_left_out = charts.is_at_fault(s) or s.outlying != 0 or rows.blamed[t, j]
        row.hidden[j] = is_left_out or not row.judged[j]


@inlined()
def _review_faults(
    model: Coefficients, state: Filter, sensors: Any, blamed: Mask, row: Row, settings: Settings
) -> bool:
    """Compare each reading that is left out with its estimate. Return whether any is used again."""
    changed = False
    for j, s in enumerate(sensors):
        if not (row.judged[j] and row.hidden[j]):
            continue
        residual = row.z[j] - state.solved[j]
        deviation = np.sqrt(state.variances[j] * s.scale)
        size, limit = abs(residual) / deviation, charts.jump_limit(s, settings)
        if blamed[j]:
            charts.begin(s, STEPPED, row.now, residual, size)
            continue
        if not charts.is_at_fault(s):
            is_outlying = size * np.sqrt(s.scale) > OUTLYING
            s.outlying, row.hidden[j] = residual * is_outlying, is_outlying
            changed |= not is_outlying
            continue
        s.age, s.evidence = s.age + 1, size
        s.movement += max(charts.NOISE_WEIGHT, 1 / s.age) * (abs(row.z[j] - s.last) - s.movement)
        has_returned = size < limit and residual * s.step <= _STEP_LEFT * s.step**2
        if s.state == STEPPED and (has_returned or size < _AGREES):
            s.state = SOUND
        else:
            charts.add_score(s, _score_if_used(model, s, j, residual - s.step))
            if s.state == NOISY and charts.is_quiet(s, settings):
                s.state = SOUND
            elif s.age <= ONSET_ROWS and s.score * np.sign(s.step) > limit and not s.is_redundant:
                s.state, s.since = MOVED, row.since  # A sensor fails at once, but a process ramps.
            elif row.now - s.since >= settings.hold and not _is_dead(s, row.z[j]):
                move = s.step if abs(residual - s.step) < _SAME_STEP * deviation else residual
                move *= s.state == STEPPED
                charts.accept(s, move)
                row.z[j] -= move
        if not charts.is_at_fault(s):
            row.hidden[j], changed = False, True
    return changed


@inlined()
def _is_dead(s: Any, reading: float) -> bool:
    most = _WILD_DEAD_MOVEMENT if charts.is_wild(s, reading) else _DEAD_MOVEMENT
    return bool(not s.lowest <= reading <= s.highest and s.movement < most * s.usual_movement)


@inlined()
def _score_if_used(model: Coefficients, s: Any, j: int, residual: float) -> float:
    """The score of a hidden sensor, had its residuals been added to its estimates."""
    weights, p = model.precision[j], model.weights.shape[1]
    residuals, total = (residual, s.residual_1, s.residual_2, s.residual_3), 0.0
    for lag in range(1 + len(model.lag_precision) // p):
        total += weights[lag * p + j] * residuals[lag]
    s.residual_1, s.residual_2, s.residual_3 = residuals[:3]
    return float(total / np.sqrt(weights[j] * s.scale))


@inlined()
def _report(state: Filter, sensors: Any, given: Floats, row: Row, out: Findings, t: int) -> None:
    suspect, strongest, is_tripped = -1, (False, 0.0), False
    for s in sensors:
        is_tripped |= s.state == MOVED and s.age <= ONSET_ROWS
    for j, s in enumerate(sensors):
        estimate = given[j] - state.scores[j] * np.sqrt(state.variances[j])
        if row.hidden[j]:
            # Fitted dynamics may be unstable, and must not run away in a long outage.
            width = s.highest - s.lowest
            state.solved[j] = min(max(state.solved[j], s.lowest - width), s.highest + width)
            estimate = state.solved[j] + s.shift + s.outlying
            # A setting stays as it was, unless the other sensors show that it has been changed.
            if charts.is_setting(s) and (state.solved[j] - s.last) ** 2 < 4 * state.variances[j]:
                estimate = s.last + s.shift
        out.estimates[t, j], out.variances[t, j] = estimate, state.variances[j] * s.scale
        out.states[t, j] = SOUND if np.isnan(given[j]) else s.state
        strength = (charts.is_at_fault(s), s.evidence)
        if row.dead[j]:
            # As an upset begins, a flow may truly stop.
            is_blamed = s.is_redundant != 0 or not is_tripped
            out.states[t, j], strength = STEPPED if is_blamed else MOVED, (is_blamed, np.inf)
        if out.states[t, j] != SOUND and (suspect < 0 or strength > strongest):
            suspect, strongest = j, strength
        if out.states[t, j] == SOUND and charts.is_rough(s):
            out.states[t, j] = charts.ROUGH
    out.suspect[t] = suspect


@inlined()
def _learn_habits(state: Filter, sensors: Any, row: Row) -> None:
    for j, s in enumerate(sensors):
        if not row.hidden[j]:
            s.lowest, s.highest = min(s.lowest, row.z[j]), max(s.highest, row.z[j])
            if row.has_past and s.state == SOUND:
                charts.learn_habits(s, state.scores[j], row.z[j])
        if row.judged[j]:
            s.last = row.z[j]


@inlined()
def _learn_distance(state: Filter, plant: Any, row: Row) -> None:
    """With the gain, the cap and the floor that a sensor's jumps have."""
    ratio = state.distance[0] / (plant.distance * count_used(row))
    tail = charts.running_quantile(plant.distance_tail, ratio, charts.JUMP_TAIL, charts.JUMP_GAIN)
    change = (min(ratio, charts.SCALE_CAP) - 1) / charts.HABIT_ROWS
    plant.distance = max(plant.distance * (1 + change), charts.LEAST_SCALE)
    plant.distance_tail = max(tail, 2.0)
