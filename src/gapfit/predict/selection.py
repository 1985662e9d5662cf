"""Ensemble selection (Caruana et al.): a weighted average of candidates, by out-of-fold loss.

`choose` finds the ensemble. `fit_ensemble` fits it to all the rows, and hands `outages` the folds'
models and a way to retrain.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gapfit import progress
from gapfit.budget import Budget
from gapfit.columns.training import TrainingSet
from gapfit.learners.base import Average, Model
from gapfit.learners.cross_validation import CrossValidation
from gapfit.learners.examples import gap_codes
from gapfit.learners.measures import Measures, measure
from gapfit.learners.metrics import ERROR_RATE, metric_for
from gapfit.learners.wrapped import is_built_in
from gapfit.numerics.arrays import Floats
from gapfit.numerics.threads import in_threads, is_local
from gapfit.outages.calibration import (
    Calibrator,
    OutageCalibration,
    calibration_folds,
    gaussian_handler,
    merged_folds,
    rows_to_calibrate,
)
from gapfit.outages.familiarity import Familiarity
from gapfit.outages.handler import RobustModel
from gapfit.outages.ranges import Ranges
from gapfit.predict.candidates import (
    Candidate,
    OutOfFold,
    candidates,
    cross_validate,
    learners_for,
    shortlist,
    tuned,
)
from gapfit.predict.comparison import Comparison, checked_folds, summarise
from gapfit.predict.encoding import LabelledTable
from gapfit.validation.folds import Split, last_folds

_BLEND_STEPS = 10  # A judgement: so few and coarse steps leave little room to fit noise.
_ROWS_FOR_FINE_BINS = 3000  # A judgement: with fewer, a fast fit loses little.


@dataclass(frozen=True)
class Ingredient:
    """One strategy and learner in a fitted model, with its share of the prediction."""

    strategy: str
    learner: str
    weight: float


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The `members` of a blend and their weights. `leaders` has the learners' best candidates.

    `fitted` has the training set and the blend of each fold of the comparison, if they were kept.
    """

    members: tuple[Candidate, ...]
    weights: tuple[float, ...]
    leaders: tuple[Candidate, ...]
    comparison: Comparison | None
    measures: Measures | None = None
    fitted: tuple[tuple[TrainingSet, Model], ...] = ()

    @property
    def ingredients(self) -> tuple[Ingredient, ...]:
        pairs = zip(self.members, self.weights, strict=True)
        return tuple(Ingredient(c.strategy, c.learner.name, weight) for c, weight in pairs)


def choose(
    table: LabelledTable, whole: TrainingSet, estimator: Any, strategy: str, budget: Budget
) -> Ensemble:
    """The blend of candidates that does best out of fold. A lone named one is not tested."""
    data, seed = table.data, whole.seed
    learners = learners_for(estimator, data, seed, budget)
    named = None if strategy == "auto" else candidates(learners, [strategy])
    tried = tuned(named or shortlist(learners, data), data)
    if named and len(named) == 1:
        return Ensemble((tried[0],), (1.0,), (tried[0],), None)
    rows = np.random.default_rng(seed).permutation(len(data))[: budget.comparison_rows]
    sample = table.take(np.sort(rows))
    splits = checked_folds(sample.data, budget.comparison_folds, seed)
    splits = last_folds(splits, max(budget.compared_rows, rows_to_calibrate(data, budget)))
    # A user's models may be too large to keep all at once, and a cluster's to fetch.
    is_shared = is_built_in(estimator) and is_local() and len(rows) == len(data)
    is_shared &= budget.comparison_folds == budget.calibration_folds
    folds = [whole.take(train) for train, _ in splits] if is_shared else []
    cv, results = cross_validate(sample.data, splits, tried, estimator, folds or None)
    shares = blend(cv, [result.predicted for result in results])
    chosen, weights = [results[i] for i in shares], tuple(shares.values())
    blended = np.sum([weight * results[i].predicted for i, weight in shares.items()], axis=0)
    models = (Average(each, weights) for each in zip(*(r.models for r in chosen), strict=True))
    return Ensemble(
        tuple(result.candidate for result in chosen),
        weights,
        _leaders(cv, results),
        summarise(sample, cv, results),
        measure(cv, blended),
        tuple(zip(folds, models, strict=True)),
    )


def _leaders(cv: CrossValidation, results: list[OutOfFold]) -> tuple[Candidate, ...]:
    """Each learner's best candidate. One that is far behind may win once a column is lost."""
    worst_first = sorted(results, key=lambda result: -cv.loss(result.predicted))
    return tuple({r.candidate.learner.name: r.candidate for r in worst_first}.values())


def blend(cv: CrossValidation, predictions: Sequence[Floats]) -> dict[int, float]:
    """Weights for some of the predictions, by greedy forward selection with replacement."""
    picks: list[int] = []
    total, losses = np.zeros_like(predictions[0]), []
    # Votes without probabilities do not average into anything better.
    for count in range(1, 2 if cv.metric == ERROR_RATE else _BLEND_STEPS + 1):
        options = [cv.loss((total + predicted) / count) for predicted in predictions]
        picks.append(int(np.argmin(options)))
        total += predictions[picks[-1]]
        losses.append(min(options))
    picks = picks[: np.argmin(losses) + 1]
    return {i: n / len(picks) for i, n in Counter(picks).most_common()}


def fit_ensemble(
    table: LabelledTable,
    final: TrainingSet,
    ensemble: Ensemble,
    estimator: Any,
    auto: bool,
    budget: Budget,
) -> tuple[RobustModel, OutageCalibration | None]:
    """Only the `auto` strategy handles outages. With too few rows there is no calibration."""
    data, seed, built_in = table.data, final.seed, is_built_in(estimator)
    familiarity = Familiarity.of(data.x, gap_codes(table.schema))
    metric, handler, calibration = metric_for(data.classes > 0, estimator), None, None
    # A user's classifier under a named strategy would gain too little to pay for five more fits.
    is_wanted = auto or built_in or not data.classes
    if is_wanted and (cv := calibration_folds(data, metric, built_in, seed, budget)):
        retrain = partial(_retrained, ensemble.leaders, cv) if auto else None
        try:
            fitted = ensemble.fitted[-len(cv.splits) :] or _fitted_folds(
                ensemble, cv, final, budget
            )
            folds, models = [fold for fold, _ in fitted], [model for _, model in fitted]
            folds = merged_folds(cv, folds, budget.outage_folds) if auto else folds
            calibrator = Calibrator(cv, folds, models, final, familiarity, budget)
            handler, calibration = calibrator.run(table.schema.used_names, retrain)
        except ValueError:
            # A user's estimator may need every row. If it fails on those too, it says so below.
            if built_in:
                raise
    if auto and handler is None:
        handler = gaussian_handler(final, familiarity, np.ones(len(data.levels)))

    step, members = progress.begin("Fitting the choice", len(ensemble.members)), []
    for member in ensemble.members:
        members.append(member.fit(final, fast=budget.hasty))
        step()
    # Later dates lie outside training's by their nature, so like levels they get no fences.
    is_date = np.isin(np.arange(len(data.levels)), [column for column, _ in data.date_parts])
    model, ranges = (
        Average(tuple(members), ensemble.weights),
        Ranges.of(data.x, data.levels + is_date),
    )
    return RobustModel(model, familiarity, handler, ranges), calibration


def _fitted_folds(
    ensemble: Ensemble, cv: CrossValidation, whole: TrainingSet, budget: Budget
) -> list[tuple[TrainingSet, Model]]:
    step = progress.begin("Fitting the folds", len(cv.splits))
    # A fold's model errs more than the final one, and intervals are too wide by as much.
    fast = budget.hasty or cv.data.classes > 0

    def fit(split: Split) -> tuple[TrainingSet, Model]:
        fold = whole.take(split[0])
        models = tuple(member.fit(fold, fast) for member in ensemble.members)
        step()
        return fold, Average(models, ensemble.weights)

    return in_threads(fit, cv.splits, cv.threaded)


def _retrained(
    leaders: Sequence[Candidate],
    cv: CrossValidation,
    folds: list[TrainingSet],
    final: TrainingSet,
    x: Floats,
) -> list[Model]:
    """Each fold's fallback model, and the final one. The learners are blended anew."""
    leaders = [replace(c, learner=c.learner.retuned(final.derived()[1].data)) for c in leaders]
    try:
        fitted = {fold: [c.fit(fold, fast=True) for c in leaders] for fold in dict.fromkeys(folds)}
        by_fold = [fitted[fold] for fold in folds]
        by_candidate = zip(*by_fold, strict=True)
        weights = blend(cv, [cv.predict(models, cv.rows, x) for models in by_candidate])
        members = [[models[i] for i in weights] for models in by_fold]
        fast = len(final.data) < _ROWS_FOR_FINE_BINS or leaders[0].learner.budget.hasty
        members.append([leaders[i].fit(final, fast) for i in weights])
    except ValueError:
        # A user's estimator may refuse a column that never varies. Draws then stand in.
        if cv.threaded:
            raise
        return []
    return [Average(tuple(models), tuple(weights.values())) for models in members]
