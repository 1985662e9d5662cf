"""An outage handler for a model that is already fitted, from its training rows without labels.

Labels are simulated from the model's own predictions (a parametric bootstrap), which is enough for
the `Calibrator` to weigh the columns and to rank outages. The fallbacks are students of the model,
by `distillation`. Rows have the shape (rows, columns), and predictions (rows, outputs).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfit.budget import Budget
from gapfit.columns.training import TrainingSet
from gapfit.learners.base import Average, Model
from gapfit.learners.cross_validation import CrossValidation
from gapfit.learners.examples import Examples
from gapfit.learners.linear import Linear
from gapfit.learners.metrics import LOG_LOSS, SQUARED_ERROR
from gapfit.learners.trees import Trees
from gapfit.numerics.arrays import Floats, Indices, Mask, draw_categories
from gapfit.outages.calibration import Calibrator, OutageCalibration, gaussian_handler
from gapfit.outages.distillation import taught
from gapfit.outages.familiarity import Familiarity
from gapfit.outages.handler import OutageHandler, RobustModel
from gapfit.validation.folds import folds

_NOISE = 0.4  # Over the predictions' SD. A judgement: it is that of a model with an R² of 0.86.
_FOLDS = 5  # One of them is held out.
_FEWEST_HELD_OUT = 20  # As for any calibration.
_MOST_HELD_OUT = 800  # A judgement: they only rank columns and students, and the model may be slow.
_MOST_ROUNDS = 300  # A judgement: a teacher's predictions have no noise to stop boosting early.
# A judgement: a student of classes may err this much more than draws, and still win on new rows.
# The draws go through the teacher, which remembers the held-out rows' classes.
_HANDICAP = 2.0
_TREE_SHARES = np.linspace(0, 1, 5)  # A judgement: coarse steps leave little room to fit noise.


@dataclass(frozen=True, eq=False)
class Clipped:
    """A student that keeps within its teacher's range, which may be that of a probability."""

    model: Model
    least: float
    most: float

    def predict(self, x: Floats) -> Floats:
        return np.clip(self.model.predict(x), self.least, self.most)


def prepare(
    model: Model,
    x: Floats,
    levels: Indices,
    labels: NDArray[Any] | None,
    carried: Mask,
    familiarity: Familiarity,
    seed: int,
    budget: Budget,
) -> tuple[OutageHandler, OutageCalibration | None]:
    """The handler, and what outages would cost if the model were right. That has no intervals.

    The `carried` columns hold codes that only the model can read. To all else they are constants.
    """
    rng, predicted = np.random.default_rng(seed), model.predict(x)
    if labels is None:
        y = predicted[:, 0] + _NOISE * predicted.std() * rng.normal(size=len(x))
    else:
        y = draw_categories(predicted, rng.random((len(x), 1)))
    # Each row is a group of its own, by whose code a student finds the row's prediction.
    data = Examples(x, levels, y, labels, groups=np.arange(len(x)))
    plain = replace(data, x=np.where(carried, 0 * x, x))
    final = TrainingSet(plain, seed, budget)
    if len(x) < _FOLDS * _FEWEST_HELD_OUT:
        handler = gaussian_handler(final, familiarity, np.ones(len(levels)))
        return replace(handler, base_rate=predicted.mean(axis=0)), None

    metric = SQUARED_ERROR if labels is None else LOG_LOSS
    cv = CrossValidation.of(data, folds(data, _FOLDS, seed)[:1], metric, threaded=False)
    cv, fold = (
        cv.sampled(_MOST_HELD_OUT, seed),
        TrainingSet(plain.take(cv.splits[0][0]), seed, budget),
    )
    budget = replace(
        budget,
        rehearses_column_models=True,
        boosting_rounds=min(budget.boosting_rounds, _MOST_ROUNDS),
        random_trials=min(budget.random_trials, 2 * _MOST_HELD_OUT),
    )
    drawing = RobustModel(
        model, familiarity, gaussian_handler(fold, familiarity, np.ones(len(levels)))
    )
    teacher = _Teacher(predicted, cv, drawing, seed, budget)
    calibrator = Calibrator(cv, [fold], [model], final, familiarity, budget)
    found, calibration = calibrator.run([""] * len(levels), teacher.students)
    assert found is not None
    # A temperature that was fitted to simulated labels would only follow their noise.
    found = replace(found, base_rate=predicted.mean(axis=0), temperature=None)
    return found, OutageCalibration((), calibration.expected_loss, None)


@dataclass(frozen=True, eq=False)
class _Teacher:
    """`predicted` is for every row. `drawing` handles outages of the held-out ones by draws."""

    predicted: Floats
    cv: CrossValidation
    drawing: RobustModel
    seed: int
    budget: Budget

    def students(self, folds: Iterable[TrainingSet], final: TrainingSet, x: Floats) -> list[Model]:
        """The fold's fallback and the final one, or none if draws follow the teacher better."""
        (fold,) = (self._lesson(training) for training in folds)
        learners = [
            kind(seed=self.seed, budget=self.budget).tuned(fold) for kind in (Trees, Linear)
        ]
        trees, linear = tried = [replace(learner, fast=True).fit(fold) for learner in learners]
        by_trees, by_linear = trees.predict(x), linear.predict(x)
        errors = [self._error(share * by_trees + (1 - share) * by_linear) for share in _TREE_SHARES]
        lost = np.asarray(np.isnan(final.data.x).all(axis=0))
        allowance = _HANDICAP if fold.classes else 1
        if min(errors) > allowance * self._error(self.drawing.predict(self.cv.x, lost)):
            return []
        share, lesson = float(_TREE_SHARES[np.argmin(errors)]), self._lesson(final)
        weights = {i: weight for i, weight in enumerate((share, 1 - share)) if weight}
        members = [tried[i] for i in weights], [learners[i].fit(lesson) for i in weights]
        blends = (Average(tuple(models), tuple(weights.values())) for models in members)
        if lesson.classes:
            return list(blends)
        return [Clipped(blend, self.predicted.min(), self.predicted.max()) for blend in blends]

    def _lesson(self, training: TrainingSet) -> Examples:
        return taught(training.data, self.predicted[training.data.groups])

    def _error(self, predicted: Floats) -> float:
        return float(np.mean((predicted - self.predicted[self.cv.held_out]) ** 2))
