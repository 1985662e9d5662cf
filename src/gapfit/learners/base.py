"""The interfaces of learners and of fitted models, and the simplest models.

A learner fits a model to `Examples`. A model maps rows (rows, columns) to predictions (rows,
outputs), with one output for a regression and one probability for each class otherwise.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Annotated, Protocol

import numpy as np

from gapfit.budget import Budget
from gapfit.learners.examples import Examples
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.shapes import Range, Shape, Size, Sizes


class Model(Protocol):
    """Anything fitted that predicts from encoded rows."""

    def predict(self, x: Floats) -> Floats:
        """A column for each class's probability, or one column of numbers."""


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A way to fit a model. A `fast` one is for cross-validation, and a little less accurate."""

    seed: int = 0
    fast: bool = False
    budget: Budget = field(default_factory=Budget, repr=False)

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def routes_gaps(self) -> bool:
        """Whether missing numbers may be left in its input."""
        return False

    def tuned(self, data: Examples) -> "Learner":
        """A learner that is quick to fit to rows like these, with any slow tuning done once."""
        return self

    def retuned(self, data: Examples) -> "Learner":
        """A tuned learner, adjusted to rows that have lost some columns, if that is cheap."""
        return self

    def fit(self, data: Examples) -> Model:
        """Fit to any rows, even those of a fold or a pattern that lacks some classes."""
        present, y = np.unique(data.y, return_inverse=True)
        if data.labels is None:
            return self._fit(data) if len(present) > 1 else Constant(present)
        if len(present) == data.classes:
            return self._fit(data)
        known = replace(data, y=y, labels=data.labels[present])
        model = self._fit(known) if len(present) > 1 else Constant(np.ones(1))
        # Laplace's rule of succession, for the classes that never came up.
        return SomeClasses(model, present, data.classes, 1 / (len(data) + data.classes))

    @abstractmethod
    def _fit(self, data: Examples) -> Model:
        """Fit to rows whose target varies, and takes every class."""


@dataclass(frozen=True, eq=False)
class Constant:
    """The same prediction for every row."""

    value: Annotated[Floats, Shape("outputs")]

    def predict(self, x: Floats) -> Floats:
        return np.tile(self.value, (len(x), 1))


@dataclass(frozen=True, eq=False)
class SomeClasses:
    """A model of the classes that were present. Each of the others gets a fixed probability."""

    model: Annotated[Model, Sizes(outputs="present")]
    present: Annotated[Indices, Shape("present"), Range(0, "outputs")]
    classes: Annotated[int, Size("outputs")]
    absent_probability: float

    def predict(self, x: Floats) -> Floats:
        out = np.full((len(x), self.classes), self.absent_probability)
        rest = 1 - self.absent_probability * (self.classes - len(self.present))
        out[:, self.present] = rest * self.model.predict(x)
        return out


@dataclass(frozen=True, eq=False)
class Average:
    """The weighted mean of several models' predictions."""

    models: Annotated[tuple[Model, ...], Shape("models")]
    weights: Annotated[tuple[float, ...], Shape("models")]

    def predict(self, x: Floats) -> Floats:
        pairs = zip(self.weights, self.models, strict=True)
        return np.asarray(sum(weight * model.predict(x) for weight, model in pairs))
