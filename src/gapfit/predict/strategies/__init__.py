"""The ways to handle missing numbers, one a file.

A missing level needs no strategy: it has become a level of its own before any of them sees it.
"""

from collections.abc import Callable

from gapfit.learners.base import Learner, Model
from gapfit.predict.strategies import learn, mark, mean, multiple, native, pattern
from gapfit.predict.training import Training

STRATEGIES: dict[str, Callable[[Training, Learner], Model]] = {
    "mean": mean.fit,
    "learn": learn.fit,
    "mark": mark.fit,
    "pattern": pattern.fit,
    "native": native.fit,
    "multiple": multiple.fit,
}
