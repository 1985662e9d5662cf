"""Drift: how far a plant has moved from its reference, by EWMA charts of each sensor.

Two statistics are smoothed over rows in time order: a sensor's test, which shows a broken relation
to the others, and its standardised reading, which shows a move that they share. Both have the shape
(rows, sensors), and their limits come from held-out stretches of the training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import chdtri, ndtri

from gapfit.latent.model import LatentModel
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.series.smoothing import ewma
from gapfit.numerics.shapes import BY_COLUMN, FINITE

_WEIGHT = 0.2  # The usual one for an EWMA chart.
_TAIL = 0.99  # The quantile of normal rows that is measured.
_INDEPENDENT_TAIL = 2.4  # That of a smoothed test of independent rows: χ² over its 9 degrees.
# These are judgements, from logs of normal operation and simulated faults.
_FREEDOM = 3.0  # The degrees that it has in a real log, whose rows are not independent.
_MARGIN = 1.15  # For the sampling error of the measured quantile.
_LEVEL_MARGIN = 1.4  # A level that wanders has shown only part of its range.
_CAP = 30.0  # On a test, so that one wild row is soon forgotten.
_GROSS = 100.0  # Ten deviations. Such a test needs no smoothing.
_MOST_LIMIT = 0.8 * _CAP  # Otherwise a sensor could never drift.
_NAMED_SHARE = 0.5  # Of the row's largest test. A smaller one may be that sensor's smear.
_TIED_SHARE = 0.9  # So near, as between twins, either sensor may be the one that drifted.
_MOST_TURNS = 3  # Each tests the rows again. Past that, the plant has moved as a whole.


@dataclass(frozen=True, eq=False)
class Drift:
    """The `sensors` that have drifted in each row, and the `worst` of them or −1.

    `misfit` is the mean of the row's smoothed tests, which is about 1 while the reference holds.
    """

    sensors: Mask
    worst: Indices
    misfit: Floats


@dataclass(frozen=True, eq=False)
class DriftLimits:
    """What each sensor's smoothed test and smoothed standardised reading reach in normal rows."""

    tests: Annotated[Floats, BY_COLUMN, FINITE]
    levels: Annotated[Floats, BY_COLUMN, FINITE]

    @classmethod
    def of(cls, folds: Sequence[tuple[LatentModel, Floats]], ratio: Floats) -> "DriftLimits":
        """From pairs of a model and some rows. `ratio` calibrates the tests."""
        each = [
            [ewma(values, _WEIGHT) for values in _statistics(model, x, ratio)[:2]]
            for model, x in folds
        ]
        charts = (np.abs(np.concatenate(chart)) for chart in zip(*each, strict=True))
        return cls(*(np.quantile(chart, _TAIL, axis=0) for chart in charts))

    def widened(self, other: "DriftLimits") -> "DriftLimits":
        return DriftLimits(
            np.maximum(self.tests, other.tests), np.maximum(self.levels, other.levels)
        )

    def assess(
        self, model: LatentModel, ratio: Floats, x: Floats, level: float, charts: Floats
    ) -> tuple[Drift, Floats]:
        """For one row or more, going on from the `charts` (3, sensors). With those after them."""
        chance = (1 - level) / x.shape[1]
        # From the quantile that was measured to this level's, as a χ² and a normal variable go.
        tests = np.maximum(self.tests, max(np.median(self.tests), _INDEPENDENT_TAIL))
        tests *= _MARGIN * chdtri(_FREEDOM, chance) / chdtri(_FREEDOM, 1 - _TAIL)
        test_limits, score = np.minimum(tests, _MOST_LIMIT), -ndtri(chance / 2)
        level_limits = score * np.maximum(_LEVEL_MARGIN * self.levels / ndtri((1 + _TAIL) / 2), 1)
        capped, z, tests = _statistics(model, x, ratio)
        # Between twins the likelihood tells which has drifted, and calibration would only blur it.
        statistics = capped, z, np.sqrt(tests * ratio)
        smoothed, levels, sizes = map(ewma, statistics, [_WEIGHT] * 3, charts)
        charts = np.array([smoothed[-1], levels[-1], sizes[-1]])
        drifted, worst = np.abs(levels) > level_limits, np.full(len(x), -1)
        rows = np.flatnonzero(drifted.any(axis=1))
        worst[rows] = np.abs(levels[rows] * drifted[rows]).argmax(axis=1)
        is_over = (smoothed > test_limits) | (tests > _GROSS)
        rows = np.flatnonzero(is_over.any(axis=1))
        sizes = sizes[rows] * is_over[rows]
        drifted[rows] |= _to_name(model, x[rows], sizes, smoothed[rows] * ratio)
        worst[rows] = sizes.argmax(axis=1)
        return Drift(drifted, worst, np.maximum(smoothed.mean(axis=1), 1)), charts


def _to_name(model: LatentModel, x: Floats, sizes: Floats, tests: Floats) -> Mask:
    """The worst sensors in turn, as long as they keep much of their `tests` without those before.

    A sensor that has drifted spoils the estimates of the others, which then look wrong too.
    """
    named = np.zeros(x.shape, bool)
    doubtful = sizes >= _NAMED_SHARE * sizes.max(axis=1, keepdims=True)
    for _ in range(_MOST_TURNS):
        named |= doubtful & (sizes >= _TIED_SHARE * (sizes * doubtful).max(axis=1, keepdims=True))
        doubtful &= ~named
        if not len(rows := np.flatnonzero(doubtful.any(axis=1))):
            break
        again = model.sensor_tests(np.where(named[rows], np.nan, x[rows]))[0]
        doubtful[rows] &= again >= _NAMED_SHARE**2 * tests[rows]
    return np.asarray(named | doubtful)


def _statistics(model: LatentModel, x: Floats, ratio: Floats) -> tuple[Floats, Floats, Floats]:
    """The capped tests, the capped standardised readings, and the tests. A gap has zeros."""
    tests, z = model.sensor_tests(x)[0] / ratio, model.reference.gaussian.scaling.standardise(x)
    z[np.isnan(z)] = 0.0
    return np.minimum(tests, _CAP), np.clip(z, -np.sqrt(_GROSS), np.sqrt(_GROSS), out=z), tests
