"""Average models over several random completions of the table."""

from dataclasses import dataclass

import numpy as np

from gapfit.impute.gaussian import TableGaussian
from gapfit.learners.base import Learner, Model
from gapfit.learners.examples import number_gaps
from gapfit.numerics.arrays import Floats
from gapfit.predict.training import Training

_COMPLETIONS = 5
_PAIRS_PER_MODEL = 2


@dataclass(frozen=True, eq=False)
class MultiplyFilled:
    """Each model predicts from a few completions of a row.

    The completions come from `deviations` drawn at fit time, so a row's prediction depends on
    nothing but the row. They come in opposite pairs, so that they centre on the conditional mean.
    """

    gaussian: TableGaussian
    models: tuple[Model, ...]
    deviations: Floats

    def predict(self, x: Floats) -> Floats:
        incomplete = number_gaps(x, self.gaussian.layout.levels).any(axis=1)
        filled, gappy = self.gaussian.fill_numbers(x), x[incomplete]
        predictions = []
        for model, deviations in zip(self.models, self.deviations, strict=True):
            predicted = model.predict(filled)
            if len(gappy):
                draws = (self.gaussian.draw_numbers(gappy, d) for d in (*deviations, *-deviations))
                predicted[incomplete] = np.mean([model.predict(draw) for draw in draws], axis=0)
            predictions.append(predicted)
        return np.asarray(np.mean(predictions, axis=0))


def fit(training: Training, learner: Learner) -> Model:
    data, gaussian = training.data, training.gaussian()
    rng = np.random.default_rng(training.seed)
    models = tuple(
        learner.fit(
            data.with_x(gaussian.draw_numbers(data.x, gaussian.model.sample(len(data), rng)))
        )
        for _ in range(_COMPLETIONS if data.gaps.any() else 1)
    )
    deviations = gaussian.model.sample(_COMPLETIONS * _PAIRS_PER_MODEL, rng)
    return MultiplyFilled(gaussian, models, np.stack(np.split(deviations, len(models))))
