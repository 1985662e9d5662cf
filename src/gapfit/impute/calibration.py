"""Normalised conformal intervals for fills, from the residuals of held-out cells.

A residual is taken to be an error scale times a score. The model supplies the error scale, a curve
corrects it where errors grow with the estimate, and each column keeps its scores' quantiles.
Estimates and error scales go in, of the shape (rows, columns) or as a list of cells, and bounds or
random residuals come out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import ndtri

from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.shapes import BY_COLUMN
from gapfit.validation.residuals import ScaleCurve, ScoreQuantiles

_MOST_CURVES = 500  # A judgement on time: each takes a test, and wide tables seldom have the rows.


@dataclass(frozen=True, eq=False)
class ResidualCalibration:
    """`rsd` is each column's error over that of its mean or, for levels, of the commonest."""

    quantiles: ScoreQuantiles
    curves: tuple[ScaleCurve | None, ...]
    rsd: Annotated[Floats, BY_COLUMN]

    @classmethod
    def of(
        cls, truth: Floats, estimates: Floats, scales: Floats, rsd: Floats
    ) -> "ResidualCalibration":
        """A cell that was not tested has NaN for an estimate, and a level NaN for a scale."""
        residuals, curves = truth - estimates, []
        scales = np.where(scales > 0, scales, np.nan)
        for j in range(min(truth.shape[1], _MOST_CURVES)):
            cells = ~np.isnan(residuals[:, j] + scales[:, j]), j
            curves.append(ScaleCurve.of(estimates[cells], residuals[cells], scales[cells]))
        scores = residuals / _rescaled(curves, estimates, scales)
        return cls(ScoreQuantiles.of(scores), tuple(curves), rsd)

    def interval(
        self, estimates: Floats, scales: Floats, columns: Indices, level: float
    ) -> tuple[Floats, Floats]:
        """Equal-tailed bounds for a list of cells, widened where need be to hold the estimate."""
        low, high = self.quantiles.at(ndtri((1 + level) / 2) * np.array([[-1.0], [1.0]]))
        scales = scales.copy()
        for j, curve in enumerate(self.curves):
            if curve:
                cells = np.flatnonzero(columns == j)
                scales[cells] = curve.rescale(estimates[cells], scales[cells])
        low, high = np.minimum(low, 0)[columns], np.maximum(high, 0)[columns]
        return estimates + low * scales, estimates + high * scales

    def residuals(self, estimates: Floats, scales: Floats, normal_scores: Floats) -> Floats:
        """Standard normal scores, mapped to each column's distribution of centred residuals."""
        scores = self.quantiles.at(normal_scores) - self.quantiles.means
        return np.asarray(scores * _rescaled(self.curves, estimates, scales))


def rsd_at_real_gaps(
    rsd: Floats, empty_rsd: Floats | float, tested: Floats, real: Floats
) -> Floats:
    """Correct the RSD of hidden cells, since sensors that fail together leave real gaps less help.

    `tested` and `real` are the mean lost information of each kind of cell. The squared RSD is
    interpolated towards `empty_rsd`, which is that in an empty row.
    """
    added = np.clip((real - tested) / np.maximum(1 - tested, 1e-9), 0, 1)
    return np.asarray(np.sqrt(rsd**2 + added * np.fmax(empty_rsd**2 - rsd**2, 0)))


def _rescaled(curves: Sequence[ScaleCurve | None], estimates: Floats, scales: Floats) -> Floats:
    scales = scales.copy()
    for j, curve in enumerate(curves):
        if curve:
            scales[:, j] = curve.rescale(estimates[:, j], scales[:, j])
    return scales
