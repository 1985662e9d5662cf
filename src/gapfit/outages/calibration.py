"""Fitting an outage handler, and measuring by cross-validation what outages cost.

The caller fits its model on each fold. Permutation importance then decides which columns get a
model for their draws, and which sets of columns get a fallback model. The same handler is built for
each fold and for all the rows, so that simulated outages of the folds' models give the expected
loss, the temperature and the conformal intervals of the final one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from math import ceil
from typing import TypeAlias

import numpy as np

from gapfit import progress
from gapfit.budget import Budget
from gapfit.columns.regression import ColumnSampler
from gapfit.columns.training import TrainingSet
from gapfit.columns.trees import QuickTrees
from gapfit.learners.base import Model
from gapfit.learners.cross_validation import CrossValidation
from gapfit.learners.examples import Examples
from gapfit.learners.measures import Measures, measure
from gapfit.learners.metrics import LOG_LOSS
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.threads import in_threads
from gapfit.outages.completion import Completer
from gapfit.outages.expected_loss import ExpectedLoss
from gapfit.outages.familiarity import Familiarity
from gapfit.outages.handler import Fallback, OutageHandler, RobustModel, TemperatureScaling
from gapfit.outages.importance import (
    correlated_groups,
    most_important,
    outage_importance,
    permutation_importance,
    ranked,
)
from gapfit.outages.intervals import Intervals
from gapfit.outages.sets import ClassSets
from gapfit.outages.trials import Outage, Trials, worst_first
from gapfit.validation.folds import folds, last_folds

Retrain: TypeAlias = Callable[[list[TrainingSet], TrainingSet, Floats], list[Model]]
"""Takes each fold's training set, the final one and the held-out rows, all with some columns
emptied. It gives a model for each fold and then the final one, or none if it cannot."""

_FEWEST_ROWS = 20  # A judgement: 95% intervals are infinite with fewer than 19.
_MOST_CLUSTERED = 100  # A judgement: groups of lesser columns are not worth a fallback.
_MOST_TRIED = 24  # A judgement: each column that is tried alone costs a run of the folds' models.
_FEWEST_ROWS_TO_MODEL = 88  # A judgement: with fewer, trees seldom beat the Gaussian's draws.
_MOST_LEVELS_TO_MODEL = 10  # A judgement on time, since every round grows a tree for each level.
_WORTH_A_COLUMN_MODEL = 0.02  # A judgement: this rise in the loss pays for a small booster.
_WORTH_A_FALLBACK = 0.06  # A judgement: thrice that, since a fallback costs a whole fit.
_NEARLY_TIED = 0.7  # A judgement: importances in this ratio cannot be ranked for sure.
_COLUMNS_REHEARSED = 5  # A judgement: enough for a short table of the worst outages.
_GROUPS_REHEARSED = 2  # Likewise.


@dataclass(frozen=True, eq=False)
class OutageCalibration:
    """What simulated outages of held-out rows have shown. Classes get `sets`, not `intervals`."""

    worst: tuple[Outage, ...]
    expected_loss: ExpectedLoss
    intervals: Intervals | None
    measures: Measures | None = None
    sets: ClassSets | None = None

    @classmethod
    def of(
        cls,
        cv: CrossValidation,
        models: list[RobustModel],
        outages: list[Indices],
        trials: Trials,
        importance: Floats,
        base_rate: Floats,
        names: list[str],
    ) -> "OutageCalibration":
        """From the `trials` of each fold's model under these `outages`."""
        data, familiar = cv.data, models[0].familiarity.familiar
        expected = ExpectedLoss.of(cv, trials, familiar, importance, base_rate)
        losses = [expected.intact * trials.ratio(i) for i in range(len(outages))]
        worst = worst_first(outages, losses, expected.intact, names, cv.metric)
        never_negative = bool(data.y.min() >= 0)
        intervals = None if data.classes else Intervals.of(trials, importance, never_negative)
        sets = (
            ClassSets.of(cv, models, outages, trials, expected) if cv.metric == LOG_LOSS else None
        )
        return cls(worst, expected, intervals, sets=sets)


def calibration_folds(
    data: Examples, metric: str, threaded: bool, seed: int, budget: Budget
) -> CrossValidation | None:
    """As few folds as hold out enough rows. None if too few rows can be spared."""
    if not (splits := folds(data, budget.calibration_folds, seed)):
        return None
    cv = CrossValidation.of(
        data, last_folds(splits, rows_to_calibrate(data, budget)), metric, threaded
    )
    cv = cv.sampled(budget.most_calibration_rows, seed)
    return cv if len(cv.rows) >= _FEWEST_ROWS else None


def rows_to_calibrate(data: Examples, budget: Budget) -> float:
    if not data.classes:
        return budget.calibration_rows
    rarest = np.unique(data.y, return_counts=True)[1].min()
    wanted = max(budget.calibration_rows, budget.calibration_class_rows * len(data) / rarest)
    return float(wanted)


def merged_folds(cv: CrossValidation, fitted: list[TrainingSet], most: int) -> list[TrainingSet]:
    """For each fold, one of up to so many training sets, of which none has its held-out rows.

    The folds' own serve where they can. A merged one keeps half of the rows, and enough to model.
    """
    spare = len(cv.data) - max(len(cv.data) // 2, 2 * _FEWEST_ROWS_TO_MODEL)
    size = min(ceil(len(fitted) / most), max(spare // len(cv.splits[0][1]), 1))
    merged: list[TrainingSet] = []
    for start in range(0, len(fitted), size):
        trains = [train for train, _ in cv.splits[start : start + size]]
        rows = np.isin(trains[0], reduce(np.intersect1d, trains))
        merged += [fitted[start].take(np.flatnonzero(rows))] * len(trains)
    return merged


def gaussian_handler(
    training: TrainingSet, familiarity: Familiarity, importance: Floats
) -> OutageHandler:
    """A handler that needs no held-out rows, since it only draws from the Gaussian."""
    completer = Completer.of(training.gaussian(), training.range, familiarity, training.seed)
    return OutageHandler(completer, (), importance, training.base_rate)


@dataclass(frozen=True, eq=False)
class Calibrator:
    """For each fold of `cv`, its fitted model, and a training set that others may share.

    `final` has all the rows.
    """

    cv: CrossValidation
    folds: list[TrainingSet]
    models: list[Model]
    final: TrainingSet
    familiarity: Familiarity
    budget: Budget

    def run(
        self, names: list[str], retrain: Retrain | None
    ) -> tuple[OutageHandler | None, OutageCalibration]:
        """The final model's handler and calibration. Without `retrain` it gets no handler."""
        cv, data = self.cv, self.final.data
        intact = cv.predict(self.models, cv.rows, cv.x)
        importance = permutation_importance(cv, self.models, intact)
        top = ranked(importance)
        groups = correlated_groups(data.x, data.levels, top[:_MOST_CLUSTERED])
        models, handler = [RobustModel(model, self.familiarity) for model in self.models], None
        outages = [*top[:_COLUMNS_REHEARSED, None]]
        outages += most_important(groups, importance, _GROUPS_REHEARSED)
        if retrain is not None:
            modelled, dropped = self._plan(intact, importance, groups)
            *handlers, handler = self._handlers(importance, modelled, dropped, retrain)
            models, outages = self._handled_by(handlers), outages + dropped

        step, outages = progress.begin("Rehearsing outages", 1), most_important(outages, importance)
        trials = Trials.run(cv, models, outages, self.budget.random_trials, self.final.seed)
        if handler is not None and cv.metric == LOG_LOSS:
            handler, trials = self._with_temperature(handler, trials)
            models = self._handled_by(
                [replace(h, temperature=handler.temperature) for h in handlers]
            )
        base_rate = self.final.base_rate
        calibration = OutageCalibration.of(
            cv, models, outages, trials, importance, base_rate, names
        )
        step()
        return handler, replace(calibration, measures=measure(cv, intact))

    def _handled_by(self, handlers: list[OutageHandler]) -> list[RobustModel]:
        pairs = zip(self.models, handlers, strict=True)
        return [RobustModel(model, self.familiarity, handler) for model, handler in pairs]

    def _plan(
        self, intact: Floats, importance: Floats, groups: list[Indices]
    ) -> tuple[list[int], list[Indices]]:
        """The columns that get a column model, and the sets of columns that get a fallback."""
        tried = ranked(importance)[:_MOST_TRIED]
        tried = tried[importance[tried] > _WORTH_A_COLUMN_MODEL]
        if (
            len(importance) == 1
            or not len(tried)
            or len(self.folds[0].data) < _FEWEST_ROWS_TO_MODEL
        ):
            return [], []
        # A quarter of the importance buys half of the draws, which is enough for a ranking.
        handlers = [gaussian_handler(fold, self.familiarity, importance / 4) for fold in self.folds]
        costs = outage_importance(self.cv, self._handled_by(handlers), intact, tried)
        costliest = ranked(costs)[: self.budget.column_fallbacks]
        singles = [tried[[i]] for i in costliest if costs[i] > _WORTH_A_FALLBACK]
        modelled = [int(j) for j in tried if all(_can_model(fold.data, j) for fold in self.folds)]
        sets = self._sets_worth_a_fallback(importance, groups)
        return modelled[: self.budget.outage_column_models], sets + singles

    def _sets_worth_a_fallback(self, importance: Floats, groups: list[Indices]) -> list[Indices]:
        """Pairs of the top four columns, and correlated groups, if two of their columns matter."""
        top = ranked(importance)[:4]
        rivals = np.sort(top[importance[top] >= _NEARLY_TIED * importance[top[1]]])
        pairs = [np.array(pair) for pair in combinations(rivals, 2)]
        sets = most_important(pairs, importance, self.budget.pair_fallbacks)
        sets += most_important(groups, importance, self.budget.group_fallbacks)
        return [
            lost
            for lost in most_important(sets, importance)
            if len(lost) < len(importance) and np.sort(importance[lost])[-2] > _WORTH_A_FALLBACK
        ]

    def _handlers(
        self, importance: Floats, modelled: list[int], dropped: list[Indices], retrain: Retrain
    ) -> list[OutageHandler]:
        """The handler of each fold's model, and last that of the final model."""
        step = progress.begin("Preparing for outages", len(dropped) + 1)
        distinct = list(dict.fromkeys(self.folds))
        familiar, most_rows = self.familiarity.familiar, self.budget.fallback_rows

        # Only a column's own model draws gaps, and a temperature must be fitted to such draws.
        draws_gaps = familiar & (self.final.data.levels == 0) & (self.final.data.classes > 0)

        def with_column_models(training: TrainingSet) -> OutageHandler:
            handler = gaussian_handler(training, self.familiarity, importance)
            is_rehearsed = training is self.final or self.budget.rehearses_column_models
            columns = modelled if is_rehearsed else [j for j in modelled if draws_gaps[j]]
            trees, rows = QuickTrees(seed=training.seed), self.budget.sampler_rows
            fitted = in_threads(
                lambda j: ColumnSampler.fit(training, trees, j, familiar[j], rows), columns
            )
            return replace(handler, completer=replace(handler.completer, samplers=tuple(fitted)))

        def fallbacks_without(columns: Indices) -> list[Fallback]:
            x = self.cv.x.copy()
            x[:, columns] = np.nan
            reduced = {fold: fold.without(columns, most_rows) for fold in distinct}
            models = retrain(
                [*map(reduced.__getitem__, self.folds)], self.final.without(columns, most_rows), x
            )
            step()
            return [Fallback(columns, model) for model in models]

        sets = [*distinct, self.final]
        fitted = dict(zip(sets, in_threads(with_column_models, sets), strict=True))
        handlers = [fitted[training] for training in (*self.folds, self.final)]
        step()
        fallbacks = in_threads(fallbacks_without, dropped, self.cv.threaded)
        return [
            replace(handler, fallbacks=tuple(by_fold[i] for by_fold in fallbacks if by_fold))
            for i, handler in enumerate(handlers)
        ]

    def _with_temperature(
        self, handler: OutageHandler, trials: Trials
    ) -> tuple[OutageHandler, Trials]:
        """Fit the temperature to the trials, and score them anew with it."""
        shares, y = handler.drawn_shares(trials.unknown), self.cv.y[trials.rows]
        weight = trials.weight * ~trials.as_learned
        temperature = TemperatureScaling.fit(handler.base_rate, trials.predicted, shares, y, weight)
        predicted = temperature.apply(trials.predicted, shares)
        trials = replace(trials, predicted=predicted, losses=self.cv.losses(predicted, trials.rows))
        return replace(handler, temperature=temperature), trials


def _can_model(data: Examples, column: int) -> bool:
    observed = np.count_nonzero(~np.isnan(data.x[:, column]))
    return bool(data.levels[column] <= _MOST_LEVELS_TO_MODEL and observed >= _FEWEST_ROWS_TO_MODEL)
