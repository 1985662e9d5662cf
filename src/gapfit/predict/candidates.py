"""Candidates, which pair a strategy for gaps with a learner, and their out-of-fold predictions.

Every candidate is tested on the same folds, and all its filling is learned inside each fold.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from gapfit import progress
from gapfit.budget import Budget
from gapfit.chunks.workers import Versioned
from gapfit.columns.training import TrainingSet
from gapfit.errors import GapfitError, listed
from gapfit.learners.base import Learner, Model
from gapfit.learners.cross_validation import CrossValidation
from gapfit.learners.derived import DerivedModel, derive
from gapfit.learners.examples import Examples
from gapfit.learners.linear import Additive, Linear
from gapfit.learners.metrics import metric_for
from gapfit.learners.trees import Trees
from gapfit.learners.weights import last_step
from gapfit.learners.wrapped import Wrapped, is_built_in, is_estimator
from gapfit.notices import Code, warn
from gapfit.numerics.arrays import Floats
from gapfit.numerics.threads import in_threads, is_local, one_blas_thread, through_joblib
from gapfit.predict.strategies import STRATEGIES
from gapfit.validation.folds import Split

_BUILT_IN: dict[str, type[Learner]] = {"linear": Linear, "additive": Additive, "trees": Trees}

# Every strategy is tried with the cheap learner. The dearer ones get those that suit them.
_Suited: TypeAlias = dict[str, tuple[str, ...]]
_SHORTLIST: _Suited = {"additive": ("learn", "mark"), "trees": ("learn", "native")}
_HASTY_SHORTLIST: _Suited = _SHORTLIST | {"linear": ("learn", "mark"), "additive": ("mark",)}
_MOST_ADDITIVE_COLUMNS = 200  # A judgement: each column becomes seven, and the solve is cubic.


@dataclass(frozen=True)
class Candidate:
    """One way to build a model."""

    strategy: str
    learner: Learner

    def fit(self, training: TrainingSet, fast: bool = False) -> Model:
        derivation, derived = training.derived()
        model = STRATEGIES[self.strategy](derived, replace(self.learner, fast=fast))
        return model if derivation is None else DerivedModel(derivation, model)


def candidates(learners: list[Learner], strategies: Iterable[str] | None) -> list[Candidate]:
    """Each strategy, or each of those named, with each learner that can follow it."""
    names = list(STRATEGIES if strategies is None else dict.fromkeys(strategies))
    if not names or any(name not in STRATEGIES for name in names):
        unknown = listed(name for name in names if name not in STRATEGIES) or "named"
        raise GapfitError(f"There is no strategy {unknown}: choose from {listed(STRATEGIES)}.")
    if strategies is not None and "native" in names and not learners[-1].routes_gaps:
        raise GapfitError(
            f"The strategy 'native' needs a learner that accepts gaps, and {learners[-1].name} "
            "does not: choose another strategy, or boosted trees."
        )
    pairs = (Candidate(name, learner) for name in names for learner in learners)
    return [pair for pair in pairs if pair.strategy != "native" or pair.learner.routes_gaps]


def tuned(tried: list[Candidate], data: Examples) -> list[Candidate]:
    """With each learner tuned once, for all its strategies, folds and fallbacks."""
    learners = {candidate.learner.name: candidate.learner for candidate in tried}
    step = progress.begin("Tuning the learners", len(learners))
    derived = derive(data, tried[0].learner.seed)[1]
    for name, learner in learners.items():
        learners[name] = learner.tuned(derived)
        step()
    return [replace(candidate, learner=learners[candidate.learner.name]) for candidate in tried]


def shortlist(learners: list[Learner], data: Examples) -> list[Candidate]:
    """The candidates of the automatic strategy."""
    if not data.gaps.any():
        # The strategies then agree. With `learn`, a fallback gets an estimate of what it lacks.
        return candidates(learners, ["mean" if data.levels.all() else "learn"])
    suited = _SHORTLIST if len(learners) > 1 else {}
    if suited and learners[0].budget.hasty:
        suited = _HASTY_SHORTLIST
    everything = candidates(learners, None)
    return [c for c in everything if c.strategy in suited.get(c.learner.name, STRATEGIES)]


def learners_for(estimator: Any, data: Examples, seed: int, budget: Budget) -> list[Learner]:
    """The built-in learners that suit the data, or the one that the user has asked for."""
    if estimator is None:
        suits_curves = 0 < (data.levels == 0).sum() <= _MOST_ADDITIVE_COLUMNS
        kinds = (kind for kind in _BUILT_IN.values() if suits_curves or kind is not Additive)
        return [kind(seed=seed, budget=budget) for kind in kinds]
    if isinstance(estimator, str) and estimator in _BUILT_IN:
        return [_BUILT_IN[estimator](seed=seed, budget=budget)]
    if isinstance(last_step(estimator)[1], FrozenEstimator):
        raise GapfitError(
            "A FrozenEstimator cannot learn from the table with its gaps handled. To keep a fitted "
            "model as it is, use gapfit.protect(model, X)."
        )
    is_right_kind = is_classifier if data.classes else is_regressor
    if not (is_estimator(estimator) and is_right_kind(estimator)):
        raise GapfitError(
            f"The estimator must be None, one of {listed(_BUILT_IN)}, or a scikit-learn "
            f"{'classifier' if data.classes else 'regressor'}, but it is {estimator!r}."
        )
    return [Wrapped(estimator, seed=seed, budget=budget)]


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """A candidate's predictions for the held-out rows, (rows, outputs), and the time they took.

    The `models` are the folds', if they were kept.
    """

    candidate: Candidate
    predicted: Floats
    seconds: float
    models: tuple[Model, ...] = ()


def cross_validate(
    data: Examples,
    splits: list[Split],
    tried: Sequence[Candidate],
    estimator: Any,
    folds: list[TrainingSet] | None = None,
) -> tuple[CrossValidation, list[OutOfFold]]:
    """Test each candidate. One under which a user's estimator fails is left out, with a warning.

    Given the splits' training sets as `folds`, it works in this process, and keeps their models.
    """
    metric = metric_for(data.classes > 0, estimator)
    cv = CrossValidation.of(data, splits, metric, is_built_in(estimator))
    # With no missing numbers the strategies coincide, so one fit stands for them all.
    fitted = tried if data.gaps.any() else [replace(c, strategy="mean") for c in tried]
    keys = [(candidate.strategy, candidate.learner.name) for candidate in fitted]
    distinct = dict(zip(keys, fitted, strict=True))
    step = progress.begin("Comparing strategies", len(splits) * len(distinct))
    test = partial(_test_fold, data, distinct, step if is_local() else None)
    if folds is None:
        by_fold = through_joblib(Versioned(test), splits, cv.threaded)
    else:
        by_fold = in_threads(lambda k: test(splits[k], folds[k]), range(len(splits)))
    failures = {k: r for fold in by_fold for k, r in fold.items() if isinstance(r, ValueError)}
    if len(failures) == len(distinct):
        raise next(iter(failures.values()))
    for (strategy, name), error in failures.items():
        warn(Code.STRATEGY_FAILED, strategy=strategy, learner=name, error=str(error))
    results = []
    for candidate, key in zip(tried, keys, strict=True):
        if key not in failures:
            predicted, seconds, models = zip(*(fold[key] for fold in by_fold), strict=True)
            models = () if folds is None else models
            results.append(OutOfFold(candidate, np.concatenate(predicted), sum(seconds), models))
    return cv, results


def _test_fold(
    data: Examples,
    tried: dict[tuple[str, str], Candidate],
    step: Callable[[], None] | None,
    split: Split,
    given: TrainingSet | None = None,
) -> dict[tuple[str, str], Any]:
    """Each candidate's predictions, seconds and model, or else a user's estimator's error."""
    learner = next(iter(tried.values())).learner
    training = given or TrainingSet(data.take(split[0]), learner.seed, learner.budget)
    results: dict[tuple[str, str], Any] = {}
    shared = training.derived()[1]
    with nullcontext() if isinstance(learner, Wrapped) else one_blas_thread:
        for key, candidate in tried.items():
            start = perf_counter() + shared.seconds_saved
            try:
                model = candidate.fit(training, fast=True)
                predicted = model.predict(data.x[split[1]])
                if not np.isfinite(predicted).all():
                    raise GapfitError(f"{candidate.learner.name} predicts NaN or an infinity.")
                seconds = perf_counter() + shared.seconds_saved - start
                results[key] = predicted, seconds, model if given else None
            except ValueError as error:
                if not isinstance(learner, Wrapped):
                    raise
                results[key] = error  # Such as an estimator that is tied to its columns' number.
            if step:
                step()
    return results
