"""One model for each pattern of gaps, on its observed columns and from its own rows.

A pattern whose rows are too few, or nearly all of one class, is served by a `mark` model of all the
rows. So is a pattern that training never saw.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gapfit.learners.base import Learner, Model
from gapfit.learners.examples import Examples, number_gaps
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.patterns import common_patterns
from gapfit.predict.strategies import mark
from gapfit.predict.training import Training

_FEWEST_ROWS = 30
_ROWS_PER_COLUMN = 10
_FEWEST_OUTSIDE_ONE_CLASS = 10
_MOST_MODELS = 32


@dataclass(frozen=True, eq=False)
class ByPattern:
    """The patterns that have a model of their own, and the shared model for all others."""

    levels: Indices
    own: tuple[tuple[Mask, Model], ...]
    shared: Model

    def predict(self, x: Floats) -> Floats:
        predicted, gaps = self.shared.predict(x), number_gaps(x, self.levels)
        for pattern, model in self.own:
            if (rows := (gaps == pattern).all(axis=1)).any():
                predicted[rows] = model.predict(x[np.ix_(rows, ~pattern)])
        return predicted


def fit(training: Training, learner: Learner) -> Model:
    data, gaps = training.data, training.data.gaps
    own = []
    if gaps.any():
        examples, counts = common_patterns(gaps)
        for pattern in gaps[examples[counts >= _FEWEST_ROWS][:_MOST_MODELS]]:
            rows = data.take(np.flatnonzero((gaps == pattern).all(axis=1))).with_columns(~pattern)
            if _can_stand_alone(rows):
                # A user's estimator may need more rows or columns than this pattern has.
                with suppress(ValueError):
                    own.append((pattern, learner.fit(rows)))
    return ByPattern(data.levels, tuple(own), mark.fit(training, learner))


def _can_stand_alone(rows: Examples) -> bool:
    if not 0 < _ROWS_PER_COLUMN * len(rows.levels) <= len(rows):
        return False
    return not rows.classes or len(rows) - np.bincount(rows.y).max() >= _FEWEST_OUTSIDE_ONE_CLASS
