"""A fitted PCA or PLS model, on arrays: fills, their variances, T², SPE and the sensor tests.

Rows have the shape (rows, sensors), with NaN for a lost reading. A gap is filled with its
conditional mean under a Gaussian of normal operation, or by projection to the model plane (Wise and
Ricker). A sensor test is a reconstruction-based contribution: the squared standardised residual of
a reading, given the others in its row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from gapfit.errors import GapfitError, for_user
from gapfit.numerics import gap_blocks
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.bounds import Bounds, Domains, GuardedFill
from gapfit.numerics.gaussian.dense import DenseGaussian
from gapfit.numerics.gaussian.fitting import Gaussian
from gapfit.numerics.gaussian.lowrank import LowRankGaussian
from gapfit.numerics.gaussian.moments import Moments
from gapfit.numerics.latent.distances import squared_distances
from gapfit.numerics.latent.limits import consistent
from gapfit.numerics.latent.plane import Plane
from gapfit.numerics.latent.propagation import Propagation, propagation
from gapfit.numerics.patterns import by_pattern
from gapfit.numerics.scaling import Scaling, observed_counts
from gapfit.numerics.shapes import FINITE, Range, Shape, Sizes
from gapfit.numerics.threads import one_blas_thread, over_rows

_WORST_RSD = 0.97  # Beyond this, an estimate explains under 6% of its column's variance.
# A gain is a fill's variance when each reading has independent noise of variance 1. The limits on
# it are judgements, for a model that has only its loadings.
_HIGH_GAIN = 9.0  # Noise is magnified three times: too much in a noisy row.
_MOST_GAIN = 100.0  # Ten times: too much in any row.
_LEAST_SHARE_OF_USUAL_GAIN = 0.01  # With less, the fill hardly depends on the readings.
# A constant sensor's deviation, as a share of its value, or of 1 if that is zero. It then alarms
# from about 1%, which is what a plain instrument is good to.
_TOLERANCE = 0.0025
_LEAST_PIVOT_TO_MONITOR = 1e-3  # A judgement: below it, magnified noise would swamp the scores.


@dataclass(frozen=True, eq=False)
class NormalOperation:
    """What the reference data showed.

    `gaussian` is shrunk, and fills rows. `unshrunk` has the sample covariance, and gives limits.
    A reading beyond the `fences` is an outlier.
    """

    gaussian: Gaussian
    unshrunk: Gaussian
    fences: Bounds
    score_covariance: Annotated[Floats, Shape("components", "components"), FINITE]
    total_variance: float
    rows: Annotated[int, Range(1)]

    @classmethod
    def of(cls, moments: Moments, plane: Plane) -> "NormalOperation":
        root = np.vstack([moments.root, moments.mean - plane.scaling.mean])
        root *= plane.scaling.per_scale
        scores, total = root @ plane.weights, float(np.vdot(root, root))
        gaussians = moments.gaussian, moments.unshrunk
        return cls(*gaussians, moments.fences, scores.T @ scores, total, moments.rows)

    def leave_one_out(self, x: Floats) -> tuple[Floats, Floats]:
        """The Gaussian's residuals and variances, less the variance that shrinkage has added."""
        residuals, variances = self.gaussian.leave_one_out(x)
        variances -= self.added_variance
        return residuals, variances

    @cached_property
    def added_variance(self) -> Floats | float:
        """What shrinkage adds to each column's variance given the rest."""
        if not isinstance(self.gaussian, DenseGaussian):
            return 0.0
        return self.gaussian.added_variance(self.unshrunk.as_dense().covariance)


@dataclass(frozen=True, eq=False)
class LatentModel:
    """Gaps are filled by projection if `projects`, and else with their conditional mean.

    If it `is_tolerant`, a sensor that was constant may move a little. Otherwise only by rounding.
    """

    plane: Annotated[Plane, Sizes("components")]
    projects: bool
    normal: Annotated[NormalOperation | None, Sizes("components")] = None
    is_tolerant: bool = False

    @property
    def reference(self) -> NormalOperation:
        if self.normal is None:
            remedy = for_user("call calibrate", "give gapfit pca a DATA file")
            raise GapfitError(
                "Loadings alone give fills and scores. Intervals, limits and alarms need data from "
                f"normal operation too: {remedy}."
            )
        return self.normal

    def scores(self, x: Floats) -> Floats:
        """The conditional scores, from every reading, outliers included."""

        def of_block(rows: slice) -> Floats:
            return self.plane.scores(self.reference.gaussian.fill(np.asarray(x[rows], np.float64)))

        with one_blas_thread:
            return np.concatenate(over_rows(of_block, x.shape))

    def guarded_fill(self, gives_up: bool = True) -> GuardedFill:
        """Unless it `gives_up` on what projection cannot recover, it fills every gap somehow."""
        p = len(self.plane.loadings)
        if self.projects:
            fill = self._project_soundly if gives_up else self.plane.fill
            return GuardedFill(fill, Bounds.unbounded(p), Domains.unbounded(p))
        gaussian = self.reference.gaussian
        model = gaussian if isinstance(gaussian, DenseGaussian) else gaussian.fill
        return GuardedFill(model, self.reference.fences, Domains.unbounded(p))

    def _project_soundly(self, x: Floats) -> Floats:
        return np.where(self.unrecoverable(x), np.nan, self.plane.fill(x))

    def variances(self, x: Floats) -> Floats:
        """The variance of each fill's error, as the model expects it. It is zero elsewhere."""
        if self.projects:
            scale = self.plane.scaling.scale
            variances = by_pattern(self._projection.error_variances, np.isnan(x))
            return np.where(scale > 0, variances, 0) * scale**2
        gaussian = self.reference.gaussian
        _, variances = self.reference.leave_one_out(self.reference.fences.without_outliers(x))
        return np.where(np.isnan(x), variances * gaussian.scaling.scale**2, 0.0)

    def unrecoverable(self, x: Floats) -> Mask:
        """The gaps where projection is no better than the mean.

        Either R_bb is nearly singular, and magnifies the noise, or R_bg is nearly zero, and the
        observed columns say nothing. The expected error covers both.
        """
        if not self.projects:
            return np.zeros(x.shape, dtype=bool)
        if self.normal is None:
            return self._unrecoverable_by_gain(x)
        deviations = self.normal.unshrunk.scaling.scale
        return np.asarray(self.variances(x) > (_WORST_RSD * deviations) ** 2) & (deviations > 0)

    def _unrecoverable_by_gain(self, x: Floats) -> Mask:
        """Loadings alone give no expected error, only the gain from the readings to each fill."""
        plane, readings = self.plane, (~np.isnan(x)).sum(axis=1, keepdims=True)
        gain = by_pattern(self._projection.error_variances, np.isnan(x)) - 1
        least = _LEAST_SHARE_OF_USUAL_GAIN * plane.rank / x.shape[1]
        # A row's residuals show its noise. Magnified, that must not outweigh its readings.
        z = plane.scaling.standardise(x)
        residuals = z - plane.project(x)[0] @ plane.loadings.T
        freedom = np.maximum(readings - plane.rank, 1)
        noise = np.nansum(residuals**2, axis=1, keepdims=True) / freedom
        signal = np.nansum(z**2, axis=1, keepdims=True) / np.maximum(readings, 1)
        is_noisy = (gain > _HIGH_GAIN) & (np.minimum(gain, _MOST_GAIN) * noise > signal)
        is_bad = (gain > _MOST_GAIN) | (gain < least) | is_noisy
        return np.asarray(is_bad & np.isnan(x) & (plane.scaling.scale > 0))

    def residuals_if_lost(self, x: Floats) -> Floats:
        """The error that each reading's estimate would have, were it alone hidden."""
        if self.projects:
            errors, gains = self.plane.as_gaussian.leave_one_out(x)
            # A row that lacks the sensor's partner as well says nothing about losing it alone.
            alone = 1 / np.maximum(1 - np.sum(self.plane.loadings**2, axis=1), 1e-13)
            return np.where(gains < 10 * alone, errors, np.nan) * self.plane.scaling.scale
        gaussian, inliers = self.reference.gaussian, self.reference.fences.without_outliers(x)
        errors = gaussian.leave_one_out(inliers)[0] * gaussian.scaling.scale
        is_direct = np.isnan(inliers) | (gaussian.scaling.scale == 0)
        return np.where(is_direct, x - gaussian.fill(inliers), errors)

    def slopes(self, lost: Indices) -> Floats:
        """For each lost column, its fill's weight on every other, in standard deviations."""
        if not self.projects:
            return self.reference.gaussian.slopes(lost)
        slopes = self.plane.as_gaussian.slopes(lost)
        if self.normal is None:
            return slopes
        deviations = self._projection.ratio
        return np.asarray(slopes * deviations / np.maximum(deviations[lost, None], 1e-150))

    def decompose(self, x: Floats) -> tuple[Floats, Floats]:
        """The whitened scores and the residuals of the filled rows."""
        z = self.plane.scaling.standardise(self._filled(x)[0])
        return z @ self.whitener, z - z @ self.plane.weights @ self.plane.loadings.T

    def _filled(self, x: Floats) -> tuple[Floats, Mask]:
        """The rows as they are monitored, and which were projected.

        Where projection has no sound answer, the conditional mean keeps the row monitored.
        """
        projected = np.zeros(len(x), dtype=bool)
        if self.projects:
            scores, pivots = self.plane.project(x)
            projected = pivots > _LEAST_PIVOT_TO_MONITOR
            filled = np.where(np.isnan(x), self.plane.rebuild(scores), x)
            filled[~projected] = self.reference.gaussian.fill(x[~projected])
        else:
            filled = self.reference.gaussian.fill(x)
        return filled, projected

    def statistics(self, x: Floats, readings: Indices | None = None) -> tuple[Floats, Floats]:
        """Each row's T² and SPE, and the traces that give their distributions for its pattern.

        `readings` spares `count_readings`, if the caller has it.
        """
        filled, projected = self._filled(x)
        values = squared_distances(filled, self.plane, self.whitener)
        traces, gaps = np.empty((len(x), 2, 3)), np.isnan(x)
        if projected.any():
            traces[projected] = by_pattern(self._projection.traces, gaps[projected])
        if not projected.all():
            rest = ~projected if projected.any() else slice(None)
            traces[rest] = by_pattern(self._conditional.traces, gaps[rest])
        # With nothing to go on, a row sits at the Gaussian's mean, a hair from the plane's.
        values[(self.count_readings(x) if readings is None else readings) == 0] = 0.0
        return values, consistent(traces, 1e-12 * np.array([1, self.reference.total_variance]))

    def count_readings(self, x: Floats) -> Indices:
        """How many of the sensors that vary each row has."""
        return observed_counts(x, self.reference.gaussian.scaling.scale > 0)

    def sensor_tests(self, x: Floats) -> tuple[Floats, Floats]:
        """Each reading's squared distance from its estimate, over the estimate's variance.

        Also that variance as a share of the column's variance. A gap has a distance of zero.
        """
        gaussian = self.reference.gaussian
        residuals, variances = self.reference.leave_one_out(x)
        tests = np.square(residuals, out=residuals)
        tests /= variances
        if (constant := gaussian.scaling.scale == 0).any():
            tests[:, constant], variances[:, constant] = self._constant_tests(x, constant), 0.0
        return np.fmax(tests, 0.0, out=tests), variances

    def largest_tests(self, x: Floats, ratio: Floats, share: float) -> tuple[Floats, Mask]:
        """Each row's largest of `sensor_tests`, and the gaps whose variance is over this `share`.

        Each column's variance is taken to be `ratio` times what the model expects.
        """
        gaussian, added = self.reference.gaussian, self.reference.added_variance
        if not isinstance(gaussian, DenseGaussian):
            tests, variances = self.sensor_tests(x)
            return (tests / ratio).max(axis=1), np.isnan(x) & (variances * ratio > share)
        varies = gaussian.scaling.scale > 0
        terms = np.array([added, varies / ratio, np.where(varies, added + share / ratio, np.inf)])
        largest, is_vague = gap_blocks.largest_tests(x, gaussian.scaling, gaussian.precision, terms)
        for tests in (self._constant_tests(x, ~varies) / ratio[~varies]).T:
            largest = np.fmax(largest, tests)
        return largest, is_vague

    def _constant_tests(self, x: Floats, constant: Mask) -> Floats:
        scaling = self.tolerant_scaling
        moves = (x[:, constant] - scaling.mean[constant]) / scaling.scale[constant]
        return np.asarray(np.clip(moves, -1e9, 1e9) ** 2)

    @cached_property
    def tolerant_scaling(self) -> Scaling:
        """That of normal operation, with a constant sensor's tolerance in place of its zero."""
        scaling = self.reference.gaussian.scaling
        size = np.abs(scaling.mean)
        tolerance = (
            _TOLERANCE * np.where(size, size, 1) if self.is_tolerant else 1e-6 * size + 1e-12
        )
        return Scaling(scaling.mean, np.where(scaling.scale > 0, scaling.scale, tolerance))

    @cached_property
    def whitener(self) -> Floats:
        """From a scaled row to uncorrelated scores of variance 1. Empty components are left out."""
        variances, axes = np.linalg.eigh(self.reference.score_covariance)
        real = variances > 1e-14 * variances[-1]
        return np.asarray(self.plane.weights @ axes[:, real] / np.sqrt(variances[real]))

    @cached_property
    def _projection(self) -> Propagation:
        if self.normal is not None:
            return propagation(self.plane, self.whitener, self.normal.unshrunk, None)
        p = len(self.plane.loadings)
        white_noise = LowRankGaussian(self.plane.scaling, np.zeros((p, 0)), np.ones(p))
        return propagation(self.plane, self.plane.weights, white_noise, None)

    @cached_property
    def _conditional(self) -> Propagation:
        reference = self.reference
        return propagation(self.plane, self.whitener, reference.unshrunk, reference.gaussian)
