"""Compiled control charts of one sensor, whose limits adapt to its habits.

A sensor is one record of the type `SENSOR`, in standardised units. Its score is its residual given
the past and the rest of its row, over that residual's standard deviation. There are three charts:

- jumps: the score itself (a Shewhart chart);
- noise: an exponentially weighted moving average (EWMA) of the score's squared changes;
- level: the reading's EWMA, against its mean and spread over a long memory.

Real scores have heavy tails, so the first two limits rise with a running quantile of their chart.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from gapfit.numerics.compiling import compiled, inlined

# Given plain integers, numba would compile a function anew for each.
SOUND, STEPPED, NOISY, MOVED, ROUGH = cast(list[int], np.arange(5))
"""A sensor that has stepped or is noisy is at fault. One that has moved shows a process upset. A
sound one is reported as rough if its noise has grown too slowly for an alarm."""

_FIELDS = (
    # From training: the share of its readings that repeat, and whether the others vouch for it.
    *("repeats", "is_redundant"),
    # Its state, when and how many readings ago that began, by what step, and how strongly it shows.
    *("state", "since", "age", "step", "evidence"),
    # While it is at fault: its last three residuals beyond the step, and its mean absolute change.
    *("residual_1", "residual_2", "residual_3", "movement"),
    # The sum of the moves that came to stay, which the model does not see. The last, and its state.
    *("shift", "last_move", "last_state"),
    # In an upset, its residual while that is too large for the filter to take.
    "outlying",
    # Its last reading and when that was, its range, and its usual absolute change.
    *("last", "last_read", "lowest", "highest", "usual_movement"),
    # The mean square of its scores and the rows behind that, and its latest score.
    *("scale", "scale_rows", "score"),
    # The noise chart with and without a cap, and the running quantiles.
    *("noise", "uncapped_noise", "jump_tail", "noise_tail"),
    # The level chart: its rows, its mean over `hold` and over the memory, and two mean squares.
    *("level", "level_rows", "recent_level", "usual_level", "spread", "roughness"),
    # The floors on its spread and its usual change, so that a still spell leaves no hair trigger.
    *("least_spread", "least_movement"),
)
SENSOR = np.dtype([(name, np.float64) for name in _FIELDS])

# All of these are judgements, from faults injected into real logs and from those logs left alone.
JUMP_TAIL, NOISE_TAIL = 0.995, 0.99  # The running quantiles.
NOISE_WEIGHT, LEVEL_WEIGHT = 0.15, 0.1  # A row's weight in each EWMA: some ten rows decide.
NOISE_CAP = 25.0  # Five deviations, so that a lone spike is no noise.
SETTLING_ROWS = 5  # Before a scale that was reset is trusted.
HABIT_ROWS = 200  # The memory of scales: about a week of hours.
JUMP_GAIN, _NOISE_GAIN = 0.1, 0.02  # A quantile's relative rise when a row passes it.
_NOISE_ALARM_GAIN = 0.16  # The same at an alarm, which stands for all of that alarm's rows.
_NORMAL_JUMP_TAIL = 2.81  # The quantile of a normal score.
_NORMAL_NOISE_TAIL = 4.0  # Well over the 2.7 of normal scores, since noise alarms last.
_NOISE_PER_SQUARED_LIMIT = 0.105  # So the noise limit is about 1.6 times the running quantile.
_SETTING_REPEATS = 0.9  # A column that repeats its reading so often is set, and not measured.
_LEVEL_PER_LIMIT = 0.9  # An EWMA has fewer independent chances to pass its limit.
_HYSTERESIS = 0.7  # An alarm ends at this share of its limit, so that it does not chatter.
SCALE_CAP = 16.0  # Four deviations. A row beyond them adds no more to the scale.
LEAST_SCALE = 0.1  # A quiet spell may tighten the limits about three times, but no more.
_LEVEL_REACH = 10.0  # How far the level may lag a reading, in that sensor's usual moves.
_ROUGH = 4.0  # Times training's usual change. The seasons of real logs made it two to three.
_RETURN = 0.3  # A move that leaves less than this share of the last is a return to normal.


class Settings(NamedTuple):
    """Times count steps. `limit` is that of a normal score. Without `alarms`, rows only teach.

    An alarm lasts for at most `hold`, and the model recalls about `memory` rows. It forecasts no
    further than `horizon`.
    """

    hold: float
    limit: float
    memory: float
    horizon: int
    alarms: bool


@compiled(allocates=False)
def running_quantile(quantile: float, value: float, level: float, gain: float) -> float:
    """One step of stochastic approximation (Robbins and Monro), in proportion to the quantile."""
    return quantile * (1 + gain * ((value > quantile) - (1 - level)))


@compiled(allocates=False)
def is_at_fault(s: Any) -> bool:
    return bool(s.state == STEPPED or s.state == NOISY)


@compiled(allocates=False)
def is_setting(s: Any) -> bool:
    """Such as a setpoint. Its moves are the process's, and it is never at fault."""
    return bool(s.repeats >= _SETTING_REPEATS)


@compiled(allocates=False)
def is_rough(s: Any) -> bool:
    """The floor on its usual change is a fixed share of training's."""
    return bool(s.usual_movement > _ROUGH * s.least_movement / LEAST_SCALE and not is_setting(s))


@compiled(allocates=False)
def is_settled(s: Any) -> bool:
    return bool(s.scale_rows >= SETTLING_ROWS)


@compiled(allocates=False)
def is_wild(s: Any, reading: float) -> bool:
    """Outside its range by more than that is wide."""
    width = s.highest - s.lowest
    return bool(not s.lowest - width <= reading <= s.highest + width)


@compiled(allocates=False)
def jump_limit(s: Any, settings: Settings) -> float:
    """A sensor that reports only now and then makes all its change in those rows."""
    least = 1 / np.sqrt(1 - min(s.repeats, _SETTING_REPEATS))
    return float(settings.limit * max(least, s.jump_tail / _NORMAL_JUMP_TAIL))


@compiled(allocates=False)
def noise_excess(s: Any, settings: Settings) -> float:
    """The noise chart over its limit."""
    tail = max(s.noise_tail, _NORMAL_NOISE_TAIL)
    return float(s.noise / (_NOISE_PER_SQUARED_LIMIT * settings.limit**2 * tail))


@compiled(allocates=False)
def is_quiet(s: Any, settings: Settings) -> bool:
    return noise_excess(s, settings) < _HYSTERESIS


@compiled(allocates=False)
def add_score(s: Any, score: float) -> None:
    """To the noise chart. It takes the scores' changes, so that a shift is no noise."""
    # From a capped score, the way back from a spike is short. So a spike counts only once.
    capped = min(max(s.score, -np.sqrt(SCALE_CAP)), np.sqrt(SCALE_CAP))
    square = min((score - s.score) ** 2, (score - capped) ** 2) / 2
    s.noise += NOISE_WEIGHT * (min(square, NOISE_CAP) - s.noise)
    s.uncapped_noise += NOISE_WEIGHT * (square - s.uncapped_noise)
    s.score = score


@compiled(allocates=False)
def begin(s: Any, state: int, now: float, step: float, evidence: float) -> None:
    """Enter an alarm. Its chart's quantile rises, as the alarm's rows will teach nothing.

    A fault's wild reading is no part of the tail, and a spell of them would leave the chart blind.
    """
    s.state, s.since, s.age, s.step, s.evidence = state, now, 0.0, step, evidence
    s.residual_1, s.residual_2, s.residual_3, s.movement = 0.0, 0.0, 0.0, 0.0
    if state == NOISY:
        s.noise_tail *= 1 + _NOISE_ALARM_GAIN
    elif step != 0 and not (state == STEPPED and is_wild(s, s.last + step)):
        s.jump_tail *= 1 + JUMP_GAIN


@compiled(allocates=False)
def accept(s: Any, move: float) -> None:
    """End an alarm by taking its `move` as the new normal. The scale is then learnt afresh."""
    s.last_move, s.last_state = move, s.state
    s.state, s.shift, s.scale_rows, s.noise = SOUND, s.shift + move, 0.0, 1.0
    s.outlying = 0.0


@compiled(allocates=False)
def is_return(s: Any, move: float, state: int, settings: Settings) -> bool:
    """Whether this move undoes the last one, if that was of its kind and is not long past."""
    is_recent = s.last_state == state and s.scale_rows < 2 * settings.memory
    return bool(is_recent and abs(s.last_move + move) < _RETURN * abs(s.last_move))


@inlined()
def _level_excess(s: Any, square: float, settings: Settings) -> float:
    """A squared move of the level over its limit, or zero if it is too small to matter.

    A level that wanders has shown few independent values, so the test is Student's t, here turned
    into a normal score. Smooth wandering is told by its small changes.
    """
    limit = _LEVEL_PER_LIMIT * settings.limit
    if square < (_HYSTERESIS * limit) ** 2:
        return 0.0
    freedom = max(settings.memory * s.roughness / (2 * s.spread), 1.0)
    return float(np.sqrt(freedom * np.log1p(square / freedom)) / limit)


@compiled(allocates=False)
def follow_level(s: Any, reading: float, now: float, since: float, settings: Settings) -> None:
    """Add a reading to the level chart. An upset that it shows is dated from `since`."""
    s.level_rows += 1
    change = max(LEVEL_WEIGHT, 1 / s.level_rows) * (reading - s.level)
    # An average would remember an absurd reading for hundreds of rows.
    reach = _LEVEL_REACH * (np.sqrt(s.spread) + s.usual_movement)
    s.level = min(max(s.level + change, reading - reach), reading + reach)
    move = s.level - s.usual_level
    # A move that took longer than `hold` has carried the recent level along, and is no alarm.
    square = min(move**2, 2 * (s.level - s.recent_level) ** 2) / s.spread
    excess = _level_excess(s, square, settings)
    if s.state == MOVED:
        s.age, s.evidence = s.age + 1, np.sqrt(square)
        has_returned = is_return(s, move, MOVED, settings)
        if excess < _HYSTERESIS and s.age > 2 and is_quiet(s, settings):
            s.state, s.outlying = SOUND, 0.0
        elif has_returned or now - s.since >= settings.hold:
            accept(s, move)
            s.last_move *= not has_returned
            # A tag that has moved once may do so again.
            s.level, s.recent_level, s.spread = s.usual_level, s.usual_level, 2 * s.spread
    elif excess > 1 and settings.alarms and s.level_rows * LEVEL_WEIGHT > 1:
        begin(s, MOVED, since, 0.0, np.sqrt(square))
    else:
        recent = min(settings.hold, settings.memory, s.level_rows)
        s.recent_level += (reading - s.recent_level) / max(recent, 1.0)
        s.usual_level += (reading - s.usual_level) / settings.memory
        s.spread = max(s.spread + (move**2 - s.spread) / settings.memory, s.least_spread)
        s.roughness += (change**2 - s.roughness) / settings.memory


@compiled(allocates=False)
def learn_habits(s: Any, score: float, reading: float) -> None:
    """From a sound reading, and its score before scaling."""
    square = score**2
    if is_settled(s):
        s.jump_tail = running_quantile(s.jump_tail, np.sqrt(square / s.scale), JUMP_TAIL, JUMP_GAIN)
        s.noise_tail = running_quantile(s.noise_tail, s.noise, NOISE_TAIL, _NOISE_GAIN)
        change = min(square, SCALE_CAP * s.scale) - s.scale
        s.scale = max(s.scale + change / min(s.scale_rows, HABIT_ROWS), LEAST_SCALE)
    else:
        s.scale = max(s.scale, square / 4)  # The largest of a few scores is about two deviations.
    s.scale_rows += 1
    change = abs(reading - s.last) - s.usual_movement
    s.usual_movement = max(s.usual_movement + change / HABIT_ROWS, s.least_movement)
