"""Cross-fitting Gaussian mixtures, and stacking them with the Gaussian.

Each fold of the rows is held out from a mixture of each size. Their out-of-fold estimates give
every column its stacking weights, and are what trees and intervals build on. A few more steps of EM
then show the mixtures the rows that they missed. A table (rows, columns) goes in, and a `CrossFit`
comes out.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import isqrt

import numpy as np
from scipy.special import ndtri

from gapfit.budget import Budget
from gapfit.columns.gaussian import DummyCoding, TableGaussian
from gapfit.columns.held_out import HeldOutCells, gain_over
from gapfit.columns.mixture import MixtureAverage, TableMixture, blended_sds
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.bounds import Bounds
from gapfit.numerics.gaussian.dense import fit_dense
from gapfit.numerics.gaussian.mixture import FEWEST_ROWS, Mixture
from gapfit.numerics.patterns import hide
from gapfit.numerics.regression import stacking_weights
from gapfit.numerics.threads import in_threads
from gapfit.numerics.transforms import Arcsinh

# For each size: its rows to a component, its fewest and most components, and whether skewed columns
# are transformed. A transform suits products and ratios, and its absence suits sums. The sizes were
# chosen on hidden cells of real tables.
_SIZES = ((np.inf, 2, 2, True), (60, 4, 64, False), (30, 6, 128, True), (12, 8, 256, False))
_FEWEST_COMPONENTS = sum(least for _, least, _, _ in _SIZES)
_FEWEST_ROWS = 4 * FEWEST_ROWS  # They leave a fold enough for two components.
_FEWEST_ROWS_TO_COMPARE = 60  # A judgement: in fewer, a gain cannot be told from luck.
_FEWEST_ROWS_TO_SCREEN = 300  # In one fold. A judgement: a gain that is worth having shows in them.
_MOST_LEVELS = 16  # A judgement: more would crowd other columns out of the mixtures.
_POOLED_CELLS = 100  # All the columns' errors weigh as so many of one's own. 30 or 300 do as well.
_LEAST_WEIGHT = 0.03  # A judgement: less changes no fill, and costs as much time.
_SIGNIFICANT_T = 1.5  # A judgement: lenient, since a blend that is kept by chance loses little.
_INFLATION_POWER = 2 / 3  # Measured: errors follow a third of the last steps' fall in log variance.
_LEVEL = 0.9  # The default of intervals.
_SAMPLE_ROWS = 50  # Enough to rank the variables that a fill leans on, or to compare two variances.


@dataclass(frozen=True, eq=False)
class CrossFit:
    """The fitted `model`, and the same blend `by_fold`, of the mixtures that never saw each fold.

    `rows` are rows of x in rising order. Each has one of the `folds`, and out-of-fold `estimates`
    and `error_scales` of its numbers, in the shape (rows, columns).
    """

    model: TableMixture
    by_fold: list[TableMixture]
    held_out: HeldOutCells
    rows: Indices
    folds: Indices
    estimates: Floats
    error_scales: Floats

    def predict_column(self, x: Floats, origins: Indices, column: int) -> tuple[Floats, Floats]:
        """Out-of-fold predictions and error scales, for some `rows` with any cells hidden."""
        places, gaussian = np.searchsorted(self.rows, origins), self.held_out.gaussian
        scales = self.error_scales[places, column]
        if gaussian.levels[column]:
            predicted, is_new = np.empty((len(x), gaussian.levels[column])), np.ones(len(x), bool)
        else:
            predicted = self.estimates[places, column, None]
            is_new = (np.isnan(x) != np.isnan(self.held_out.x[origins])).any(axis=1)
        for fold, model in enumerate(self.by_fold):
            rows = np.flatnonzero(is_new & (self.folds[places] == fold))
            if len(rows) and gaussian.levels[column]:
                predicted[rows] = model.predict_column(x[rows], column, gaussian)
            elif len(rows):
                hidden = x[rows]
                hidden[:, column] = np.nan
                blended = model.blend(hidden, *gaussian.leave_one_out(hidden), gaussian, True)
                predicted[rows, 0], scales[rows] = (side[:, column] for side in blended)
        return predicted, scales

    def calibrated(self) -> TableMixture:
        """The model with its `empty_ratios`, once the held-out cells have their last estimates.

        They are such that a normal error's interval comes out, whatever the scores' quantile.
        """
        held_out, gaussian, model = self.held_out, self.held_out.gaussian, self.model
        errors = np.abs(held_out.x[held_out.rows] - held_out.estimates)
        ratios, sources = np.zeros(len(model.variables)), gaussian.coding.sources[model.variables]
        for place in np.flatnonzero(model.weights.any(axis=0)):
            sizes, scales = errors[:, sources[place]], held_out.error_scales[:, sources[place]]
            cells = (scales > 0) & ~np.isnan(sizes)
            if cells.any() and (score := np.quantile(sizes[cells] / scales[cells], _LEVEL)) > 0:
                ratios[place] = ndtri((1 + _LEVEL) / 2) / score
        model = replace(model, empty_ratios=ratios)
        sds = self.error_scales[np.searchsorted(self.rows, held_out.rows)]
        floors = model.least_error_scales(sds, gaussian)
        np.maximum(held_out.error_scales, floors, out=held_out.error_scales)
        return model


def fit_mixtures(
    held_out: HeldOutCells, columns: Indices, least_gain: float | None, seed: int, budget: Budget
) -> CrossFit | None:
    """Mixtures for those of these `columns` whose loss they cut by the share `least_gain`.

    The first columns have the first claim to a place in the mixtures. The estimates of those that
    gain replace the held-out ones. The result is None if there are none.
    """
    x, coding = held_out.x, held_out.gaussian.coding
    if len(x) < (_FEWEST_ROWS_TO_COMPARE if least_gain else _FEWEST_ROWS) or not len(columns):
        return None
    rng = np.random.default_rng(seed)
    rest = rng.permutation(np.setdiff1d(np.arange(len(x)), held_out.rows, assume_unique=True))
    rest = rest[: max(budget.column_rows - len(held_out.rows), 0)]
    rows, count = np.r_[held_out.rows, rest], budget.mixture_folds
    most = min(budget.mixture_variables, isqrt(budget.mixture_cells // _FEWEST_COMPONENTS))
    variables = _chosen_variables(x[rows], coding, columns, most)
    if len(np.unique(coding.sources[variables])) < 2:
        return None
    # The held-out rows are cut into stretches, which keeps their blocks in time together.
    tested = len(held_out.rows)
    folds = np.r_[np.arange(tested) * count // tested, np.arange(len(rest)) % count]
    fit = _MixtureFit(held_out, rows, folds, variables, seed, budget)
    trials = [fit.trial(0)]
    is_screened = least_gain and np.sum(folds[:tested] == 0) >= _FEWEST_ROWS_TO_SCREEN
    if is_screened and not fit.weights(trials, columns, least_gain).any():
        return None
    trials += in_threads(fit.trial, range(1, count))
    weights = fit.weights(trials, columns, least_gain)
    return fit.finish(trials, weights) if weights.any() else None


def refit_mixtures(
    model: TableMixture, gaussian: TableGaussian, x: Floats, seed: int, budget: Budget
) -> TableMixture:
    """The same blend from other rows or fewer cells, with one new mixture of each size."""
    rng = np.random.default_rng(seed)
    values = gaussian.coding.one_hot(x[rng.permutation(len(x))[: budget.mixture_rows]])
    averages = []
    for old in model.averages:
        table = _Transformed.of(values[:, model.variables], old.transform)
        count, steps = len(old.mixtures[0].shares), budget.mixture_steps * 3 // 2
        mixture = table.fit(np.ones(len(values), bool), count, steps, rng)
        averages.append(replace(old, mixtures=(mixture,)))
    return replace(model, averages=tuple(averages))


@dataclass(frozen=True, eq=False)
class _Transformed:
    """The training rows z, with the fills and the covariance of one Gaussian, to start EM from."""

    transform: Arcsinh
    z: Floats
    filled: Floats
    covariance: Floats

    @classmethod
    def of(cls, values: Floats, transform: Arcsinh) -> "_Transformed":
        z = transform.apply(values)
        gaussian = fit_dense(z, prior_rows=1.0, tolerance=0.1)
        return cls(transform, z, gaussian.fill(z), gaussian.covariance)

    def fit(self, rows: Mask, count: int, steps: int, rng: np.random.Generator) -> Mixture:
        centres = self.filled[rng.permutation(np.flatnonzero(rows))[:count]]
        start = Mixture.around(centres, self.covariance)
        return start.improved(self.z[rows], self.covariance, steps)


@dataclass(frozen=True, eq=False)
class _Trial:
    """One fold's mixtures, and their estimates of the held-out rows at its `places`.

    `means` and `variances` have the shape (sizes, places, chosen variables).
    """

    averages: tuple[MixtureAverage, ...]
    places: Indices
    means: Floats
    variances: Floats


class _MixtureFit:
    """The fit to some `rows` of x, which begin with the held-out ones, and have these `folds`.

    `values` holds their chosen variables. `baseline` holds the Gaussian's estimates of those in the
    held-out rows.
    """

    def __init__(
        self,
        held_out: HeldOutCells,
        rows: Indices,
        folds: Indices,
        variables: Indices,
        seed: int,
        budget: Budget,
    ) -> None:
        self.held_out, self.rows, self.folds, self.variables = held_out, rows, folds, variables
        self.seed, self.steps, gaussian = seed, budget.mixture_steps, held_out.gaussian
        self.sources = gaussian.coding.sources[variables]
        self.numbers = gaussian.coding.codes[variables] < 0
        self.values = gaussian.coding.one_hot(held_out.x[rows])[:, variables]
        self.support = Bounds.range_of(self.values)
        margin = self.numbers * (self.support.upper - self.support.lower) / 4
        self.support = Bounds(self.support.lower - margin, self.support.upper + margin)
        self.training = np.random.default_rng(seed).permutation(len(rows))[: budget.mixture_rows]
        training = self.values[self.training]
        plain, bent = (
            _Transformed.of(training, Arcsinh.fit(training, self.numbers & is_bent))
            for is_bent in (False, True)
        )
        self.tables = [bent if size[-1] else plain for size in _SIZES]
        self.counts = _component_counts(len(training), len(variables), budget.mixture_cells)
        tested, self.baseline = held_out.x[held_out.rows], held_out.estimates[:, self.sources]
        for column in np.unique(self.sources[~self.numbers]).tolist():
            dummies = self.sources == column
            codes = gaussian.coding.codes[variables[dummies]]
            self.baseline[:, dummies] = gaussian.probabilities(tested, column)[:, codes]

    def trial(self, fold: int) -> _Trial:
        rng, rows = np.random.default_rng([self.seed, fold]), self.folds[self.training] != fold
        averages = tuple(
            MixtureAverage(table.transform, (table.fit(rows, count, self.steps, rng),))
            for table, count in zip(self.tables, self.counts, strict=True)
        )
        places = np.flatnonzero(self.folds[: len(self.baseline)] == fold)
        estimates = [self._left_out(average, self.values[places]) for average in averages]
        return _Trial(averages, places, *np.swapaxes(estimates, 0, 1))

    def weights(self, trials: list[_Trial], columns: Indices, least_gain: float | None) -> Floats:
        """Each size's stacking weight (sizes, chosen variables). It is zero where they gain little.

        A column's own errors are pooled with those of all the columns.
        """
        places = np.concatenate([trial.places for trial in trials])
        means = np.concatenate([trial.means for trial in trials], axis=1)
        errors = np.concatenate([self.baseline[None, places], means]) - self.values[places]
        by_column = {}
        for column in np.intersect1d(self.sources, columns).tolist():
            column_errors = errors[:, :, self.sources == column]
            if (cells := ~np.isnan(column_errors[0, :, 0])).any() and column_errors[0, cells].any():
                by_column[column] = (
                    column_errors[:, cells] / np.abs(column_errors[0, cells]).max(),
                    places[cells],
                )
        moments = {j: np.einsum("acv,bcv->ab", e, e) for j, (e, _) in by_column.items()}
        moments = {j: m / np.mean(np.diag(m)) for j, m in moments.items()}
        pooled = sum(moments.values()) / max(len(moments), 1)
        weights = np.zeros((len(means), len(self.sources)))
        for column, (column_errors, cells) in by_column.items():
            if least_gain and len(cells) < _FEWEST_ROWS_TO_COMPARE:
                continue
            stack = stacking_weights(moments[column] + _POOLED_CELLS / len(cells) * pooled)
            if not least_gain and stack[0] > 0.5:
                stack[0], stack[1:] = 1, (stack[1:] + 1e-9) / (stack[1:] + 1e-9).sum()
            stack[stack < _LEAST_WEIGHT] = 0
            stack /= stack.sum()
            scales = np.nan_to_num(self.held_out.error_scales[cells, column], nan=1.0)
            gain = gain_over(
                column_errors[0], np.tensordot(stack, column_errors, 1), scales, _SIGNIFICANT_T
            )
            if not least_gain or (gain >= least_gain and self._is_as_right(column, stack, trials)):
                weights[:, self.sources == column] = stack[1:, None]
        return weights

    def finish(self, trials: list[_Trial], weights: Floats) -> CrossFit:
        """Write the blend's estimates over the held-out ones, and fit to all the folds."""
        used, ones = np.flatnonzero(weights.any(axis=1)), np.ones(len(self.sources))
        blend = TableMixture(
            self.variables, self.support, (), weights[used], 0 * np.diag(ones), ones, 0 * ones
        )
        by_fold = [replace(blend, averages=tuple(t.averages[i] for i in used)) for t in trials]
        for trial in trials:
            self._overwrite(trial, weights)
        estimates, scales = self._out_of_fold(by_fold)
        improved = in_threads(partial(self._improved, used), trials)
        model = replace(
            blend,
            averages=tuple(
                replace(size[0], mixtures=tuple(fold.mixtures[0] for fold in size))
                for size in zip(*improved, strict=True)
            ),
            sensitivities=self._sensitivities(by_fold[0], self.values[trials[0].places]),
            inflation=self._inflation(by_fold[0], replace(blend, averages=improved[0])),
        )
        order = np.argsort(self.rows)
        rows, folds = self.rows[order], self.folds[order]
        return CrossFit(model, by_fold, self.held_out, rows, folds, estimates[order], scales[order])

    def _improved(self, sizes: Indices, trial: _Trial) -> tuple[MixtureAverage, ...]:
        """A fold's mixtures of these sizes, after the last steps of EM on all the folds."""
        averages = []
        for size in sizes:
            table, (mixture,) = self.tables[size], trial.averages[size].mixtures
            mixture = mixture.improved(table.z, table.covariance, self.steps // 2)
            averages.append(MixtureAverage(table.transform, (mixture,)))
        return tuple(averages)

    def _inflation(self, before: TableMixture, after: TableMixture) -> Floats:
        """What keeps intervals calibrated, as the last steps shrink variances more than errors.

        The first fold's mixtures are compared on rows that they saw both before and after.
        """
        values = self.values[self.training[self.folds[self.training] != 0][:_SAMPLE_ROWS]]
        old, new = (model.weighted(values, self.numbers)[2] for model in (before, after))
        is_known = (old > 0) & (new > 0)
        falls = np.log(np.divide(old, new, out=np.ones_like(old), where=is_known))
        mean_fall = falls.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
        return np.asarray(np.exp(_INFLATION_POWER * np.maximum(mean_fall, 0)))

    def _left_out(self, average: MixtureAverage, values: Floats) -> Floats:
        """The means and the variances of each column's variables, given the other columns."""
        moments = np.array(average.conditional(values, self.numbers, self.support))
        for column in np.unique(self.sources[~self.numbers]).tolist():
            dummies = self.sources == column
            hidden = np.where(dummies, np.nan, values)
            means, _ = average.conditional(hidden, np.zeros_like(dummies), self.support)
            moments[0][:, dummies] = means[:, dummies]
        return moments

    def _overwrite(self, trial: _Trial, weights: Floats) -> None:
        held_out, places = self.held_out, trial.places
        for column in np.unique(self.sources[weights.any(axis=0)]).tolist():
            first = np.searchsorted(self.sources, column)
            stack = np.r_[max(1 - weights[:, first].sum(), 0), weights[:, first]]
            sds, variances = held_out.error_scales[places, column], trial.variances[:, :, first]
            held_out.error_scales[places, column] = blended_sds(
                sds, stack[0], stack[1:] @ variances
            )
            held_out.estimates[places, column] = self._estimates(column, stack, trial)

    def _estimates(self, column: int, stack: Floats, trial: _Trial) -> Floats:
        """A trial's stacked numbers, or its likeliest levels, with NaN for the gaps."""
        coding, is_own = self.held_out.gaussian.coding, self.sources == column
        parts = np.concatenate([self.baseline[None, trial.places], trial.means])[:, :, is_own]
        means = np.zeros((len(trial.places), len(coding.sources)))
        means[:, self.variables[is_own]] = np.tensordot(stack, parts, 1)
        estimates = coding.estimates(coding.prediction(means, column), column)
        return hide(estimates, np.isnan(self.values[trial.places, is_own.argmax()]))

    def _is_as_right(self, column: int, stack: Floats, trials: list[_Trial]) -> bool:
        """Whether it gets as many levels right as the Gaussian's discriminant analysis does."""
        if not self.held_out.gaussian.levels[column]:
            return True
        places = np.concatenate([trial.places for trial in trials])
        before, truth = (
            self.held_out.estimates[places, column],
            self.held_out.x[self.rows[places], column],
        )
        after = np.concatenate([self._estimates(column, stack, trial) for trial in trials])
        return bool(np.sum((after == truth) & (before >= 0)) >= np.sum(before == truth))

    def _out_of_fold(self, by_fold: list[TableMixture]) -> tuple[Floats, Floats]:
        """The estimates and the error scales of all the rows, the held-out ones first."""
        held_out, gaussian, tested = self.held_out, self.held_out.gaussian, len(self.baseline)
        x = held_out.x[self.rows[tested:]]
        estimates, scales = gaussian.leave_one_out(x)
        for fold, model in enumerate(by_fold if len(x) else ()):
            rows = self.folds[tested:] == fold
            sides = estimates[rows], scales[rows]
            estimates[rows], scales[rows] = model.blend(x[rows], *sides, gaussian, gaps_only=False)
        return np.vstack([held_out.estimates, estimates]), np.vstack(
            [held_out.error_scales, scales]
        )

    def _sensitivities(self, model: TableMixture, values: Floats) -> Floats:
        """Permutation importance, scaled so that a linear estimate gives its absolute slopes."""
        values, p = values[:_SAMPLE_ROWS], values.shape[1]
        values = np.where(np.isnan(values), self.tables[1].transform.scaling.mean, values)
        swaps = np.eye(p + 1, p, dtype=bool)[:, None]
        copies = np.where(swaps, np.roll(values, 1, axis=0), values)
        means = model.weighted(copies.reshape(-1, p), self.numbers)[1].reshape(copies.shape)
        changes = (means[:-1] - means[-1]) * self.tables[1].transform.scaling.per_scale
        return np.asarray(np.sqrt(np.mean(changes**2, axis=1) / 2).T)


def _chosen_variables(x: Floats, coding: DummyCoding, first: Indices, most: int) -> Indices:
    """Those of as many columns as fit: the `first` ones before the rest, and numbers first."""
    order = np.r_[first, np.setdiff1d(np.arange(x.shape[1]), first)]
    order = order[np.argsort(coding.levels[order] > 0, kind="stable")]
    is_suitable = (np.fmax.reduce(x) > np.fmin.reduce(x)) & (coding.levels <= _MOST_LEVELS)
    order = order[is_suitable[order]]
    # A column of levels takes a pass of its own to test, and seldom gains as much as a number.
    room = np.where(coding.levels[order] > 0, most // 2, most)
    fits = np.cumsum(np.bincount(coding.sources)[order]) <= room
    return np.flatnonzero(np.isin(coding.sources, order[fits]))


def _component_counts(rows: int, variables: int, most_cells: int) -> list[int]:
    """For each size. If they would have too many cells of covariance, all shrink alike."""
    counts = np.array([np.clip(rows / each, least, most) for each, least, most, _ in _SIZES])
    counts *= min(most_cells / variables**2 / counts.sum(), 1)
    return [max(round(count), 2) for count in counts]
