"""Choosing, or blending, candidates by their out-of-fold loss."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from gapfit.learners.base import Average, Model
from gapfit.predict import progress
from gapfit.predict.candidates import Candidate, candidates, shortlist
from gapfit.predict.comparison import Comparison, own_folds, summarise
from gapfit.predict.crossfit import ERROR_RATE, OutOfFold, crossfit
from gapfit.predict.problem import Problem
from gapfit.predict.training import Training

MOST_ROWS_COMPARED = 30_000
_FOLDS = 5
_BLEND_STEPS = 10


@dataclass(frozen=True)
class Ingredient:
    """One strategy and learner in a fitted model, with its share of the prediction."""

    strategy: str
    learner: str
    weight: float


def select(
    problem: Problem, estimator: Any, strategy: str, seed: int
) -> tuple[Model, tuple[Ingredient, ...], Comparison | None]:
    """Fit the blend of candidates that does best out of fold. A lone named one is just fitted."""
    data = problem.data
    if strategy == "auto":
        tried = shortlist(estimator, data, seed)
    else:
        tried = candidates(estimator, [strategy], data, seed)
    chosen, comparison = [(tried[0], 1.0)], None
    if strategy == "auto" or len(tried) > 1:
        rows = np.random.default_rng(seed).permutation(len(data))[:MOST_ROWS_COMPARED]
        sample = problem.take(np.sort(rows))
        tested = crossfit(sample.data, tried, own_folds(sample, _FOLDS, seed))
        chosen, comparison = _blend(tested), summarise(sample, tested)

    training, step = Training(data, seed), progress.begin("Fitting the choice", len(chosen))
    models = []
    for candidate, _ in chosen:
        models.append(candidate.fit(training))
        step()
    blend = tuple(Ingredient(c.strategy, c.learner.name, weight) for c, weight in chosen)
    return Average(tuple(models), tuple(weight for _, weight in chosen)), blend, comparison


def _blend(tested: OutOfFold) -> list[tuple[Candidate, float]]:
    """Add, again and again, whichever candidate lowers the average's loss most (Caruana et al.).

    So few and coarse steps leave the weights little room to fit noise.
    """
    picks: list[int] = []
    total, losses = np.zeros_like(tested.predictions[0]), []
    # Votes without probabilities do not average into anything better.
    for count in range(1, 2 if tested.metric == ERROR_RATE else _BLEND_STEPS + 1):
        options = [tested.loss((total + predicted) / count) for predicted in tested.predictions]
        picks.append(int(np.argmin(options)))
        total += tested.predictions[picks[-1]]
        losses.append(min(options))
    picks = picks[: np.argmin(losses) + 1]
    return [(tested.candidates[i], n / len(picks)) for i, n in Counter(picks).most_common()]
