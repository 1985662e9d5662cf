"""The onset of an alarm: which sensors show it, and whether they or the process are to blame.

Sensors whose charts pass their limits are hidden from the filter one by one (isolation by
reconstruction). They are at fault only if the rest of the row is then calm.
"""

from typing import Any

import numpy as np

from gapfit.numerics.arrays import Mask
from gapfit.numerics.compiling import compiled, inlined
from gapfit.numerics.series import charts
from gapfit.numerics.series.autoregression import Coefficients
from gapfit.numerics.series.charts import MOVED, NOISY, SOUND, STEPPED, Settings
from gapfit.numerics.series.kalman import Filter
from gapfit.numerics.series.row import Row, count_used, solve

MOST_BAD_SENSORS = 4
"""A judgement: more failures at once are likelier an upset of the process."""

# These are judgements too, from faults injected into real logs.
_FREEDOM = 6.0  # Of the multivariate t by which a row's turbulence discounts each of its scores.
_CALM, _UPSET = 1.5, 2.0  # The limits on a row's distance, over its running quantile.
_TWINS, _RELATED = 0.5, 0.1  # Squared partial correlations.
ONSET_ROWS = 3  # Alarms that begin within so many rows of each other have one cause.
_HOME, _ASTRAY = 3.0, 10.0  # In training's deviations from its mean.
OUTLYING = 10.0  # A score from which a reading of an upset is left out of the estimates.
_ABSURD = 100.0  # The limit on a score that has no past or no settled scale to go by.
_LEAST_MOVE = 5.0  # In usual movements, for a dropout, or to be named in an upset of a whole row.


@compiled(allocates=False)
def check_jumps(
    model: Coefficients,
    state: Filter,
    sensors: Any,
    plant: Any,
    is_zero: Mask,
    row: Row,
    settings: Settings,
) -> bool:
    """Hide the sensors that jump, one by one. Return whether the filter is then out of date."""
    most, count = min(max(count_used(row) // 4, 1), MOST_BAD_SENSORS), 0
    dropouts = _hide_dropouts(model, state, sensors, is_zero, row)
    worst = _worst_jump(model, state, sensors, plant, row, settings)
    while worst >= 0 and count <= most:
        _hide(state, sensors[worst], worst, row)
        solve(model, state, sensors, row)
        worst, count = _worst_jump(model, state, sensors, plant, row, settings), count + 1
    rest = state.distance[0] / (plant.distance * max(count_used(row), 1) * plant.distance_tail)
    if not (count or dropouts):
        if rest > _UPSET and row.has_past:
            _name_movers(state, sensors, row)
        return False
    changed, is_calm = False, count <= most and rest < _CALM
    for j, s in enumerate(sensors):
        if not (row.judged[j] and row.hidden[j] and s.state == SOUND):
            continue
        step, score = row.z[j] - state.solved[j], s.evidence
        is_proven = count + dropouts == 1 or s.is_redundant or not count
        if charts.is_return(s, step, STEPPED, settings):
            row.z[j] += s.last_move
            charts.accept(s, -s.last_move)
        elif _comes_home(s, state.solved[j], row.z[j]) and not is_zero[j]:
            row.z[j] -= step
            charts.accept(s, step)
            s.last_move = 0.0
        elif is_calm and is_proven and not charts.is_setting(s):
            charts.begin(s, STEPPED, row.now, step, abs(score))
            charts.add_score(s, score)
            s.age = 0 if count else ONSET_ROWS + 1  # Zeros that come together have one cable.
            continue
        else:
            charts.begin(s, MOVED, row.since, step, abs(score))
        row.hidden[j], changed = False, True
    return changed


@inlined()
def _worst_jump(
    model: Coefficients, state: Filter, sensors: Any, plant: Any, row: Row, settings: Settings
) -> int:
    """The sensor that best explains any score over its limit, or else −1."""
    # For a plain −1, numba would compile `_dependence` a second time.
    first: Any = np.int64(-1)
    largest, used = 0.0, count_used(row)
    for j, s in enumerate(sensors):
        is_large = state.scores[j] ** 2 > s.scale * settings.limit**2
        if is_large and not row.hidden[j] and s.state == SOUND:
            size, limit = abs(state.scores[j]) / np.sqrt(s.scale), _ABSURD
            if row.has_past and charts.is_settled(s):
                size = abs(_calm_score(state, s, j, plant, used))
                limit = charts.jump_limit(s, settings)
            elif not row.has_past and charts.is_wild(s, row.z[j]):
                limit = charts.jump_limit(s, settings)
            if size > max(largest, limit):
                first, largest = j, size
    worst: int = first
    for j, s in enumerate(sensors):
        # Between twins the likelihood tells, and their scales and limits would only blur it.
        is_twin = first >= 0 and not row.hidden[j] and _dependence(model, j, first) > _TWINS
        if is_twin and s.state == SOUND and abs(state.scores[j]) > abs(state.scores[worst]):
            worst = j
    return worst


@inlined()
def _hide_dropouts(
    model: Coefficients, state: Filter, sensors: Any, is_zero: Mask, row: Row
) -> int:
    """Those that fall to a zero in or near their range, however many. Return their count."""
    count = 0
    for j, s in enumerate(sensors):
        if is_zero[j] and s.state == SOUND and _move(state, s, j, row) > _LEAST_MOVE:
            _hide(state, s, j, row)
            count += 1
    if count:
        solve(model, state, sensors, row)
    return count


@inlined()
def _hide(state: Filter, s: Any, j: int, row: Row) -> None:
    s.evidence, row.hidden[j] = state.scores[j] / np.sqrt(s.scale), True


@inlined()
def _comes_home(s: Any, estimate: float, reading: float) -> bool:
    """From far astray to where it was in training, as a sensor does when it is mended."""
    return bool(abs(estimate + s.shift) > _ASTRAY and abs(reading + s.shift) < _HOME)


@inlined()
def _name_movers(state: Filter, sensors: Any, row: Row) -> None:
    """The whole row has jumped, in a way that its sensors agree on. Mark those that moved most."""
    largest = 2 * _LEAST_MOVE
    for j, s in enumerate(sensors):
        largest = max(largest, _move(state, s, j, row))
    for j, s in enumerate(sensors):
        move = _move(state, s, j, row)
        if s.state == SOUND and move >= largest / 2:
            charts.begin(s, MOVED, row.since, 0.0, move)


@inlined()
def _move(state: Filter, s: Any, j: int, row: Row) -> float:
    """A reading's change from the last row, over its usual one."""
    if row.hidden[j] or not charts.is_settled(s):
        return 0.0
    return float(abs(row.z[j] - state.solved[len(row.z) + j]) / s.usual_movement)


@compiled(allocates=False)
def check_noise(
    model: Coefficients, state: Filter, sensors: Any, plant: Any, row: Row, settings: Settings
) -> bool:
    """Add the scores to the noise charts. Return whether the noisiest sensor is then hidden."""
    worst, largest, used, moved = -1, 0.0, count_used(row), 0
    for s in sensors:
        moved += s.state == MOVED
    for j, s in enumerate(sensors):
        if not row.hidden[j] and charts.is_settled(s):
            charts.add_score(s, _calm_score(state, s, j, plant, used))
            # Noise may begin like a ramp. An upset that is one sensor's lasting noise is none.
            is_alone = moved == 1 and s.age > ONSET_ROWS and not charts.is_setting(s)
            is_over = (s.state == SOUND or is_alone) and charts.noise_excess(s, settings) > 1
            if is_over and s.uncapped_noise > largest:
                worst, largest = j, s.uncapped_noise
    if worst < 0 or not settings.alarms:
        return False
    if charts.is_setting(sensors[worst]):
        charts.begin(sensors[worst], MOVED, row.since, 0.0, np.sqrt(largest))
        return False
    charts.begin(sensors[worst], NOISY, row.now, 0.0, np.sqrt(largest))
    row.hidden[worst] = True
    for j, s in enumerate(sensors):
        if not row.hidden[j] and _dependence(model, j, worst) > _RELATED:
            s.noise = min(s.noise, 1.0)  # The noisy sensor has smeared onto its scores.
    return True


@inlined()
def _calm_score(state: Filter, s: Any, j: int, plant: Any, used: int) -> float:
    """A sensor's scaled score, discounted by the turbulence of the rest of its row."""
    others = max(state.distance[0] - state.scores[j] ** 2, 0.0) / plant.distance
    turbulence = max(1.0, (_FREEDOM + others) / (_FREEDOM + used - 1))
    return float(state.scores[j] / np.sqrt(s.scale * turbulence))


@inlined()
def _dependence(model: Coefficients, i: int, j: int) -> float:
    """The squared partial correlation of two sensors' innovations."""
    return float(model.precision[i, j] ** 2 / (model.precision[i, i] * model.precision[j, j]))


@compiled(allocates=False)
def clear_bystanders(sensors: Any, row: Row) -> bool:
    """Alarms that begin together show that the process moved, unless other sensors deny it."""
    onsets, changed = 0, False
    for j, s in enumerate(sensors):
        onsets += row.judged[j] and s.state != SOUND and s.age <= ONSET_ROWS
    for j, s in enumerate(sensors):
        is_new = row.judged[j] and charts.is_at_fault(s) and s.age <= ONSET_ROWS
        if onsets > 1 and is_new and not s.is_redundant:
            s.state, s.since, row.hidden[j], changed = MOVED, row.since, False, True
    return changed


@compiled(allocates=False)
def hide_outliers(model: Coefficients, state: Filter, sensors: Any, row: Row) -> None:
    """A reading of an upset that the others do not bear out would spoil all their estimates."""
    while True:
        worst, largest = -1, OUTLYING
        for j, s in enumerate(sensors):
            if s.state == MOVED and not row.hidden[j] and abs(state.scores[j]) > largest:
                worst, largest = j, abs(state.scores[j])
        if worst < 0:
            return
        sensors[worst].outlying = state.scores[worst] * np.sqrt(state.variances[worst])
        row.hidden[worst] = True
        solve(model, state, sensors, row)
