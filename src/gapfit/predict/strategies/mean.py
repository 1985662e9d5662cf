"""Fill with the training mean."""

from dataclasses import dataclass

import numpy as np

from gapfit.learners.base import Learner, Model
from gapfit.numerics.arrays import Floats
from gapfit.predict.training import Training


@dataclass(frozen=True, eq=False)
class MeanFilled:
    """A model of the mean-filled columns."""

    means: Floats
    model: Model

    def predict(self, x: Floats) -> Floats:
        return self.model.predict(mean_filled(x, self.means))


def fit(training: Training, learner: Learner) -> Model:
    data, means = training.data, training.means
    return MeanFilled(means, learner.fit(data.with_x(mean_filled(data.x, means))))


def mean_filled(x: Floats, means: Floats) -> Floats:
    return np.where(np.isnan(x), means, x)
