"""How wrong a prediction is, row by row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfit.numerics.arrays import Floats


def squared_error(y: NDArray[Any], predicted: Floats) -> Floats:
    return np.asarray((y - predicted[:, 0]) ** 2)


def log_loss(y: NDArray[Any], predicted: Floats) -> Floats:
    return np.asarray(-np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-15)))


def misclassified(y: NDArray[Any], predicted: Floats) -> Floats:
    return np.asarray(predicted.argmax(axis=1) != y, dtype=np.float64)
