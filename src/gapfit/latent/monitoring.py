"""Multivariate statistical process control: fault detection, and isolation of bad sensors.

Each row of x, of shape (rows, sensors), gets three tests with limits for its pattern of gaps:
Hotelling's T², the squared prediction error (SPE) and the largest sensor test. After an alarm,
sensors are taken out one by one until the rest of the row is normal (isolation by reconstruction).
"""

from dataclasses import dataclass
from functools import reduce
from itertools import compress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gapfit.errors import GapfitError
from gapfit.latent.calibration import Calibration
from gapfit.latent.model import LatentModel
from gapfit.numerics.arrays import Floats, Indices, Mask, stacked
from gapfit.numerics.patterns import distinct_patterns
from gapfit.numerics.series.isolation import MOST_BAD_SENSORS
from gapfit.numerics.threads import one_blas_thread, over_rows
from gapfit.validation.rsd import USABLE_RSD

Results: TypeAlias = dict[str, NDArray[Any]]

BLIND_RSD = USABLE_RSD
"""A lost sensor leaves a blind spot if the others cannot estimate it better than this."""

_GROSS_TEST = 36.0  # Six deviations, which chance does not reach even in a long log.


@dataclass(frozen=True, eq=False)
class Verdicts:
    """For each row: T², SPE and the largest sensor test, their limits, and what follows.

    `bad` marks the sensors without which the row is normal, and `suspect` is the worst, or −1.
    `blind` marks the lost sensors that the others cannot stand in for.
    """

    values: Floats
    limits: Floats
    has_too_few: Mask
    bad: Mask
    suspect: Indices
    blind: Mask

    def columns(self, names: list[str]) -> Results:
        columns = verdict_columns(self.values, self.limits, self.has_too_few, self.suspect, names)
        alarms, cause = _alarms(self.values, self.limits), np.zeros(len(self.values), np.intp)
        cause[alarms] = 1 + np.minimum(self.bad[alarms].sum(axis=1), 2)
        return columns | {
            "cause": np.array([None, "upset", "sensor", "sensors"], dtype=object)[cause],
            "bad_sensors": joined_names(self.bad, names),
            "blind_spots": joined_names(self.blind, names),
        }


@dataclass(frozen=True, eq=False)
class Monitor:
    """Tests rows, so that each of its three tests passes the share `level` of normal ones."""

    model: LatentModel
    calibration: Calibration
    level: float

    def assess(self, x: Floats) -> Verdicts:
        """Block by block, so that the many arrays on the way stay small."""
        with one_blas_thread:
            tested = over_rows(lambda rows: self._test(x[rows]), x.shape)
            verdicts = stacked([block for block, _ in tested])
            level_of_row = np.concatenate([levels for _, levels in tested])
            for level in np.unique(level_of_row[level_of_row > 0]).tolist():
                self._blame(x, np.flatnonzero(level_of_row == level), level, verdicts)
        return verdicts

    def without_gross_faults(self, x: Floats) -> Floats:
        """x, or a copy with gaps for the bad sensors of each row whose sensor test is gross."""

        def is_gross(rows: slice) -> Mask:
            tests = self.model.sensor_tests(np.ascontiguousarray(x[rows], np.float64))[0]
            # No prediction depends on a constant column.
            varies = self.model.reference.gaussian.scaling.scale > 0
            return np.asarray(
                (varies & (tests > _GROSS_TEST * self.calibration.sensor_ratio)).any(axis=1)
            )

        with one_blas_thread:
            rows = np.flatnonzero(np.concatenate(over_rows(is_gross, x.shape)))
        if len(rows):
            x = x.copy()
            x[rows] = np.where(self.assess(x[rows]).bad, np.nan, x[rows])
        return x

    def _test(self, x: Floats) -> tuple[Verdicts, Floats]:
        """Verdicts that blame no sensor yet, and the level at which to look for one, or zero."""
        x = np.ascontiguousarray(x, np.float64)
        readings = self.model.count_readings(x)
        values, limits = self._statistics(x, readings, self.level)
        largest, blind = self.model.largest_tests(x, self.calibration.sensor_ratio, BLIND_RSD**2)
        test_limits = self.calibration.sensor_limits(self.model, readings, self.level)
        # Where T² or SPE has raised the alarm, less evidence will do to ask which sensor it is.
        hint = self.calibration.sensor_limits(self.model, readings, self.level**5)
        hinted = (largest > hint) & _alarms(values, limits)
        # Once the sensor test has fired, laxer limits keep chance from clearing the sensor.
        levels = np.where(largest > test_limits, self.level**0.1, self.level * hinted)
        values, limits = np.column_stack([values, largest]), np.column_stack([limits, test_limits])
        # So few readings can always be put on the plane, whatever the process is doing.
        has_too_few = readings <= self.model.plane.rank
        has_too_few[has_too_few] = np.isnan(x[has_too_few]).any(axis=1)
        bad, suspect = np.zeros(x.shape, dtype=bool), np.full(len(x), -1)
        return Verdicts(values, limits, has_too_few, bad, suspect, blind), levels

    def _blame(self, x: Floats, rows: Indices, level: float, verdicts: Verdicts) -> None:
        """Write these rows' bad sensors. As a rule they are few, so all blocks' go together."""

        def isolate(block: slice) -> None:
            chosen = rows[block]
            found = self._isolate(np.ascontiguousarray(x[chosen], np.float64), level)
            verdicts.bad[chosen], verdicts.suspect[chosen] = found

        over_rows(isolate, (len(rows), x.shape[1]))

    def _statistics(self, x: Floats, readings: Indices, level: float) -> tuple[Floats, Floats]:
        values, traces = self.model.statistics(x, readings)
        constants = x[:, ~(self.model.reference.gaussian.scaling.scale > 0)]
        gaps = x.shape[1] - readings - np.sum(~np.isnan(constants), axis=1)
        return values, self.calibration.statistic_limits(
            self.model, gaps / x.shape[1], traces, level
        )

    def _sensor_tests(self, x: Floats) -> tuple[Floats, Floats]:
        model, calibration = self.model, self.calibration
        limits = calibration.sensor_limits(model, model.count_readings(x), self.level)
        return model.sensor_tests(x)[0] / calibration.sensor_ratio, limits

    def _isolate(self, x: Floats, level: float) -> tuple[Mask, Indices]:
        """Take out the worst sensor until the rest agree, and pass T² and SPE at this level.

        If they never do, it is an upset, and no sensor is blamed.
        """
        rest, rows = x.copy(), np.arange(len(x))
        most = np.clip((~np.isnan(x)).sum(axis=1) // 4, 1, MOST_BAD_SENSORS)
        agrees, taken = np.zeros(len(x), dtype=bool), np.full((len(x), MOST_BAD_SENSORS), -1)
        for count in range(MOST_BAD_SENSORS + 1):
            tests, limits = self._sensor_tests(rest[rows])
            agrees[rows] = (tests.max(axis=1) <= limits) & (count > 0)
            goes_on = ~agrees[rows] & (count < most[rows])
            if not goes_on.any():
                break
            # Between twin sensors the likelihood tells, and calibration would only blur it.
            is_out = tests >= np.minimum(limits, tests.max(axis=1))[:, None]
            likelihood = np.where(is_out, tests * self.calibration.sensor_ratio, 0)
            rows, worst = rows[goes_on], likelihood[goes_on].argmax(axis=1)
            taken[rows, count], rest[rows, worst] = worst, np.nan

        # Two bad sensors can make a sound one look worst, so each is put back and retested.
        for place in range(MOST_BAD_SENSORS - 1):
            rows = np.flatnonzero(agrees & (taken[:, place + 1] >= 0))
            trial, sensors = rest[rows], taken[rows, place]
            trial[np.arange(len(rows)), sensors] = x[rows, sensors]
            tests, limits = self._sensor_tests(trial)
            is_sound = tests.max(axis=1) <= limits
            rest[rows[is_sound]], taken[rows[is_sound], place] = trial[is_sound], -1

        kept = rest[agrees]
        values, limits = self._statistics(kept, self.model.count_readings(kept), level)
        agrees[agrees] = (values <= limits).all(axis=1)
        first = taken[np.arange(len(x)), np.argmax(taken >= 0, axis=1)]
        return np.isnan(rest) & ~np.isnan(x) & agrees[:, None], np.where(agrees, first, -1)


def verdict_columns(
    values: Floats, limits: Floats, is_unknown: Mask, suspect: Indices, names: list[str]
) -> Results:
    """The statistics with their limits, the status and the suspect. Batches have no sensor test."""
    columns: Results = {}
    for j, name in enumerate(("t2", "spe", "sensor_test")[: values.shape[1]]):
        columns |= {name: values[:, j], f"{name}_limit": limits[:, j]}
    status = np.where(_alarms(values, limits), 2, is_unknown)
    columns["status"] = np.array(["ok", "unknown", "alarm"], dtype=object)[status]
    return columns | {"suspect": np.array([*names, None], dtype=object)[suspect]}


def estimate_columns(names: list[str], values: Floats, kind: str = "estimate") -> dict[str, Floats]:
    return {f"{name}_{kind}": column for name, column in zip(names, values.T, strict=True)}


def check_alarm_level(level: float) -> None:
    if not (isinstance(level, Real) and 0.5 <= level < 1):
        raise GapfitError(f"level must be at least 0.5 and below 1, but it is {level!r}.")


def joined_names(marks: Mask, names: list[str]) -> NDArray[Any]:
    """For each row, the names of its marked columns, or None."""
    out, rows = np.full(len(marks), None, dtype=object), np.flatnonzero(marks) // marks.shape[1]
    rows = rows[np.diff(rows, prepend=-1) > 0]
    firsts, places = distinct_patterns(marks[rows])
    lists = [", ".join(compress(names, row)) for row in marks[rows[firsts]].tolist()]
    out[rows] = np.array(lists, dtype=object)[places]
    return out


def _alarms(values: Floats, limits: Floats) -> Mask:
    """Whether any statistic is over its limit. NumPy is slow to reduce such short rows."""
    return np.asarray(reduce(np.logical_or, (values > limits).T))
