"""Bias updating for a soft sensor: earlier laboratory values correct its later predictions.

The bias is an exponentially weighted moving average of the residuals. How fast it should move
depends on the plant and on how often the laboratory reports, so several gains run side by side, and
the one with the least recent error is used. Arrays have the shape (rows, targets).
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from gapfit.numerics.arrays import Floats
from gapfit.numerics.shapes import FINITE, Range, Shape

_GAINS = np.array([0.25, 0.0, 0.05, 0.5, 0.9])  # The first wins a tie, as at the first value.
# These are judgements.
_ERROR_WEIGHT = 0.05  # The errors of about forty values choose the gain, and set the bounds.
_MOST_RESIDUAL = 4.0  # In root mean square errors. A mistyped value moves the bias no further.


@dataclass(frozen=True, eq=False)
class Bias:
    """For each target and gain: the bias, and the mean square error that it has left.

    `unchecked` is the part of that error which is still training's, and not the laboratory's.
    """

    gains: Annotated[Floats, Shape("gains"), FINITE]
    biases: Annotated[Floats, Shape("targets", "gains"), FINITE]
    errors: Annotated[Floats, Shape("targets", "gains"), Range(0)]
    unchecked: Annotated[Floats, Shape("targets"), Range(0)]

    @classmethod
    def none(cls, errors: Floats) -> "Bias":
        """Before any value, given the root mean square `errors` to expect."""
        shape = len(errors), len(_GAINS)
        return cls(_GAINS, np.zeros(shape), np.ones(shape) * errors[:, None] ** 2, errors**2)

    def advanced(self, residuals: Floats, growth: Floats) -> tuple[Floats, Floats, "Bias"]:
        """Each row's bias and mean square error from the rows before it. A gap is NaN.

        What is left of training's error is taken to have had this `growth`.
        """
        biases, errors = self.biases.copy(), self.errors.copy()
        results = np.empty((2, *residuals.shape))
        for target, (bias, error) in enumerate(zip(biases, errors, strict=True)):
            is_known = ~np.isnan(residuals[:, target])
            best = error.argmin()
            history = [(bias[best], error[best])]
            for residual in residuals[is_known, target]:
                most = _MOST_RESIDUAL * np.sqrt(error[best])
                forecast_errors = np.clip(residual, bias[best] - most, bias[best] + most) - bias
                error += _ERROR_WEIGHT * (forecast_errors**2 - error)
                bias += self.gains * forecast_errors
                best = error.argmin()
                history.append((bias[best], error[best]))
            results[:, :, target] = np.array(history)[np.cumsum(is_known) - is_known].T
        # One product at a time, so that it rounds alike however the rows are divided.
        kept = np.where(np.isnan(residuals), 1.0, 1 - _ERROR_WEIGHT)
        unchecked = np.cumprod(np.vstack([self.unchecked, kept]), axis=0)
        grown = results[1] + unchecked[:-1] * (growth - 1)
        return results[0], grown, Bias(self.gains, biases, errors, unchecked[-1].copy())
