"""Cross-validated control limits for T², SPE and the sensor tests of a PCA or PLS model.

Limits from the training rows' residuals are too tight, and a plant drifts besides. So each limit is
the larger of the theoretical one and one whose moments are matched to held-out blocks of rows. The
input is a model and its held-out rows, of shape (rows, sensors), for each fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from gapfit.latent.model import LatentModel
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.latent import limits
from gapfit.numerics.patterns import hide
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.shapes import BY_COLUMN, Range, Shape, Sorted
from gapfit.validation.masks import random_cells
from gapfit.validation.residuals import TAIL_LEVELS, tail_quantile
from gapfit.validation.rsd import rsd_of_residuals

_OUTLIER_LEVEL = 0.9999  # A judgement: a statistic beyond this limit is an upset, and winsorised.
_OUTLIER_TEST = 16.0  # The same for a sensor test: four standard deviations.
_TRIAL_GAPS = 0.4  # A judgement: enough gaps for their effect to stand out from the noise.
_TRIAL_PATTERNS = 16  # Each costs a factorisation.
_TRIAL_ROWS = 400  # A judgement: 25 for each pattern, in each fold.


@dataclass(frozen=True, eq=False)
class Calibration:
    """Out-of-fold measurements.

    `mean_ratio` and `variance_ratio` compare T² and SPE with theory, and `sensor_ratio` each
    sensor's squared error. `sensor_tail` holds the quantiles of a row's largest sensor test at the
    `tail_levels`. `gap_growth` is how much faster than theory the two grow with the share of gaps,
    beyond the `usual_gaps` of the rows measured.
    """

    mean_ratio: Annotated[Floats, Shape("2")]
    variance_ratio: Annotated[Floats, Shape("2")]
    gap_growth: Annotated[Floats, Shape("2")]
    usual_gaps: float
    sensor_ratio: Annotated[Floats, BY_COLUMN]
    sensor_tail: Annotated[Floats, Shape("tail")]
    rsd: Annotated[Floats, BY_COLUMN]
    tail_levels: Annotated[Floats, Shape("tail"), Range(0, 1), Sorted()]

    @classmethod
    def of(cls, folds: Sequence[tuple[LatentModel, Floats]]) -> "Calibration":
        """Measure pairs of a model and the rows that it was not fitted on."""
        # A row with no readings would count as one that fits perfectly.
        read = [(model, x[model.count_readings(x) > 0]) for model, x in folds]
        folds = [(model, x) for model, x in read if len(x)] or folds
        held_out = np.concatenate([x for _, x in folds])
        residuals = np.concatenate([model.residuals_if_lost(x) for model, x in folds])
        rsd = rsd_of_residuals(residuals, Scaling.of(held_out).scale)
        usual_gaps, readings = float(np.isnan(held_out).mean()), (~np.isnan(held_out)).sum(axis=0)
        folds = [(model, _without_novel_readings(model, x)) for model, x in folds]
        statistics = (model.statistics(x) for model, x in folds)
        values, traces = map(np.concatenate, zip(*statistics, strict=True))
        ratios = values / traces[..., 0]
        # A few upsets among the training rows must not loosen the limits for good.
        extreme = limits.quadratic_form_limit(traces, _OUTLIER_LEVEL) / traces[..., 0]
        ratios = np.minimum(ratios, np.maximum(extreme, np.quantile(ratios, 0.99, axis=0)))
        mean_ratio = np.maximum(ratios.mean(axis=0), 1e-6)
        # Where a statistic has next to no variance, rounding could give it any degrees of freedom.
        freedom = np.minimum(traces[..., 0] ** 2 / traces[..., 1], held_out.shape[1])
        squares = (ratios - mean_ratio) ** 2 * freedom / 2
        variance_ratio = np.maximum(squares.mean(axis=0), 1e-12)

        tests = np.concatenate([model.sensor_tests(x)[0] for model, x in folds])
        cap = np.maximum(np.quantile(tests, 0.99, axis=0), _OUTLIER_TEST)
        sensor_ratio = np.maximum(np.minimum(tests, cap).sum(axis=0) / np.maximum(readings, 1), 1)
        tail = np.quantile((tests / sensor_ratio).max(axis=1), TAIL_LEVELS)
        statistic_ratios = mean_ratio, variance_ratio, _gap_growth(folds)
        return cls(*statistic_ratios, usual_gaps, sensor_ratio, tail, rsd, TAIL_LEVELS)

    def widening(self) -> float:
        """About how many times its theoretical value the most widened 99% limit is."""
        theory = limits.largest_of_limit(np.array([len(self.sensor_ratio)]), 1000, 0.99)[0]
        sensors = tail_quantile(self.sensor_tail, self.tail_levels, 0.99) / theory
        return float(max(*self.mean_ratio, *np.sqrt(self.variance_ratio), sensors))

    def statistic_limits(
        self, model: LatentModel, share_lost: Floats, traces: Floats, level: float
    ) -> Floats:
        """Each row's limits for T² and SPE, given the share of its cells that are gaps."""
        theory = limits.quadratic_form_limit(traces, level)
        components = model.whitener.shape[1]
        theory[:, 0] *= limits.small_sample_factor(components, model.reference.rows, level)
        seen = limits.rescaled(traces, self.mean_ratio, self.variance_ratio)
        extra_gaps = np.maximum(share_lost[:, None] - self.usual_gaps, 0)
        larger = np.maximum(theory, limits.quadratic_form_limit(seen, level))
        return np.asarray(larger * (1 + self.gap_growth * extra_gaps))

    def sensor_limits(self, model: LatentModel, readings: Indices, level: float) -> Floats:
        """Each row's limit on its largest sensor test, given its count of readings."""
        freedom = max(model.reference.rows - model.plane.rank - 1, 2)
        theory = limits.largest_of_limit(readings, freedom, level)
        return np.maximum(theory, tail_quantile(self.sensor_tail, self.tail_levels, level))


def _without_novel_readings(model: LatentModel, x: Floats) -> Floats:
    """Make gaps of the readings that the fold's model has seen nothing like.

    The full model has seen them. Left in, one valve that opened once would loosen every limit.
    """
    fences, usual = model.reference.fences, model.reference.gaussian.scaling
    has_moved = np.isinf(fences.upper) & (np.abs(x - usual.mean) > usual.scale)
    return np.where(has_moved, np.nan, fences.without_outliers(x))


def _gap_growth(folds: Sequence[tuple[LatentModel, Floats]]) -> Floats:
    """Hide many readings of held-out rows. Fills from a fitted model err more than theory says."""
    rng, changes = np.random.default_rng(0), []
    for model, held_out in folds:
        count = min(_TRIAL_ROWS, max(_TRIAL_PATTERNS, 400_000 // held_out.shape[1]))
        # Completed first, the rows share a few patterns, which is far quicker than one each.
        x = model.reference.gaussian.fill(held_out[np.arange(count) * len(held_out) // count])
        patterns = random_cells((_TRIAL_PATTERNS, x.shape[1]), _TRIAL_GAPS, rng)
        both = map(model.statistics, (x, hide(x, patterns[np.arange(count) % _TRIAL_PATTERNS])))
        changes.append([values / traces[..., 0] for values, traces in both])
    ratios = np.concatenate(changes, axis=1)
    winsorised = np.minimum(ratios, np.quantile(ratios, 0.99, axis=1, keepdims=True))
    before, after = winsorised.mean(axis=1)
    return np.asarray(np.maximum(after / np.maximum(before, 1e-2) - 1, 0) / _TRIAL_GAPS)
