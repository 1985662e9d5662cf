"""GapImputer: conditional-mean imputation, with conformal intervals and multiple imputation.

The estimator encodes a user's table as an array (rows, columns), hands it to the models that
`fitting` chose, and writes their fills, bounds or draws back into the table's gaps.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, partial, reduce
from itertools import compress, islice
from numbers import Integral
from operator import add
from typing import Annotated, Any, Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from gapfit.base import TableEstimator, row_wise, seed_from, within_n_jobs
from gapfit.chunks.partitions import Partitions
from gapfit.chunks.passes import TrainingTable
from gapfit.chunks.samples import Sample
from gapfit.errors import GapfitError, Option, check_level, listed
from gapfit.impute.calibration import ResidualCalibration
from gapfit.impute.chained.incomplete import IncompleteTable
from gapfit.impute.draws import MultipleImputation, TrainingCounts, residual_deviations
from gapfit.impute.enforcement import CensoredTable, Enforcement
from gapfit.impute.fitting import ImputerFit, TableModel, check_method
from gapfit.impute.formula import Formula
from gapfit.impute.groups import GroupModel, GroupSums, point_out_groups
from gapfit.impute.imputations import FittedDraws, Imputations
from gapfit.impute.intervals import fill_bounds
from gapfit.impute.shifts import Delta, Shifts
from gapfit.notices import Code, collected_notices, warn
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.bounds import Bounds, Domains, GuardedFill
from gapfit.numerics.gaussian.dense import DenseGaussian
from gapfit.numerics.shapes import BY_COLUMN
from gapfit.numerics.threads import one_blas_thread
from gapfit.rules.constraints import Constraints, Resolution
from gapfit.rules.discovery import find_rules, special_columns
from gapfit.rules.expressions import Expression
from gapfit.rules.marginals import Marginal
from gapfit.rules.neighbours import between_readings
from gapfit.rules.rules import Rules
from gapfit.rules.training import domains_under, free_of_range, marginals_of, resolution_under
from gapfit.series.model import OrderedRows, TimeModel
from gapfit.series.overlaps import OutOfOrderError, overlaps_of
from gapfit.series.panel import Panel, TimeIndex
from gapfit.tables.cells import hashes_of
from gapfit.tables.columns import Column, Role
from gapfit.tables.encoded import Encoded
from gapfit.tables.frames import Table, as_table
from gapfit.tables.names import position_of
from gapfit.tables.results import Library, result_library, table_of_columns, table_of_records
from gapfit.tables.schema import Groups, Schema
from gapfit.tables.time_search import TimeColumns, each_column, time_of
from gapfit.tables.times import TimeFormat, is_timestamps
from gapfit.validation.rsd import ReplaceabilityScorer, main_predictors, rsd_if_lost, rsd_of_each

_NEARLY_EXACT = 0.1  # A judgement: below this RSD, a fill may leave a skewed column's range.


class GapImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Fill each gap from the other values in its row and, if asked, from its neighbours in time.

    Numbers get their expected value, and text and categories their likeliest level, within the
    `Rules` that the data shows: its bounds, its few values, its sums, and its questions that do not
    apply. Ids, dates, free text and columns with no values are passed through, with a warning if
    they have gaps. A reading far outside all that fitting saw is kept, but not used to fill its
    row, with a warning.

    Parameters
    ----------
    method : {"auto", "gaussian", "mixture", "trees", "pls"} or regressor, default="auto"
        ``"gaussian"`` fits one joint Gaussian by EM, with shrinkage chosen from the data.
        ``"mixture"`` adds Gaussian mixtures, and ``"trees"`` boosted trees for each column.
        ``"auto"`` adds both, where they gain on hidden cells. ``"pls"`` replaces each number by a
        PLS regression on the other columns. A scikit-learn regressor is cloned for each column of
        numbers.
    ordered : bool or "auto", default=False
        Whether the rows are in time order, or have a `time`. A row's fills then depend on the rows
        around it in the same call. ``"auto"`` uses the order if that wins on hidden cells.
    time : column name or position, or a list of them, optional
        Numbers or dates, at any spacing and in any order, or their parts from the year down. For
        ordered rows, the default is a pandas index of dates, or any dates that are in order.
        Without a time, rows are evenly spaced.
    group : column name or position, optional
        The cluster, unit or batch. A row's fills and draws then depend on its group's other rows in
        the same call. Neither this column nor `time` is ever filled.
    rules : Rules, optional
        Rules to add to those that are found, or to cancel.
    target : column name or position, optional
        A label that is neither filled nor used, so that no fill gives it away to a later model.
    random_state : int or None, default=0
        Picks the cells that are hidden, and seeds the draws.
    n_jobs : int, optional
        The most threads to use. The default is every core that the environment allows.

    Attributes
    ----------
    quality_ : DataFrame
        For each ``column``, its ``method`` and its ``rsd`` on hidden cells: the error over that of
        the mean or, for categories, of the commonest level.
    rules_ : Rules
        Those that were found and those that were given. They print in plain words.
    ordered_ : bool
        Whether the order of the rows is used.
    time_columns_ : list of str
        Those that hold the time, whether they were named or found.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting on a frame whose columns are named by text.
    set_aside_ : dict
        For each column that is neither used nor filled, the reason.

    Examples
    --------
    >>> import numpy as np
    >>> celsius = np.arange(0, 100, 5)
    >>> imputer = GapImputer().fit(np.column_stack([celsius, celsius * 9 // 5 + 32]))
    >>> imputer.transform([[30, np.nan], [np.nan, 122]])
    array([[ 30.,  86.],
           [ 50., 122.]])
    """

    model_: TableModel
    time_model_: TimeModel | None
    domains_: Domains
    skewed_range_: Bounds
    fences_: Bounds
    unfilled_: Annotated[Mask, BY_COLUMN]
    library_: Library
    calibration_: ResidualCalibration | None
    counts_: TrainingCounts | None
    rules_: Rules = Rules(find=False)
    marginals_: tuple[Marginal, ...] = ()
    resolution_: Resolution | None = None
    time_format_: TimeFormat | None = None
    group_model_: GroupModel | None = None
    _overlap: Any = None

    def __init__(
        self,
        method: Any = "auto",
        ordered: bool | Literal["auto"] = False,
        time: TimeColumns = None,
        group: str | int | None = None,
        *,
        rules: Rules | None = None,
        target: str | int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.ordered = ordered
        self.time = time
        self.group = group
        self.rules = rules
        self.target = target
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @within_n_jobs
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns of X, an array or a frame, go together. y is ignored."""
        check_method(self.method)
        if self.ordered not in (True, False, "auto"):
            raise GapfitError(f"ordered must be True, False or 'auto', not {self.ordered!r}.")
        sample = Sample.of(X, self.budget, bool(self.ordered), self.group)
        table, seed = as_table(sample.frame, least_rows=1), seed_from(self.random_state)
        time, group = self._time_of(table), self._named(table, "group")
        roles = dict.fromkeys(time.columns if time else (), Role.TIME) | {group: Role.GROUP}
        given = self._given_rules(table)
        described, fitted = special_columns(table, given), None
        reserved: dict[str | None, str] = {self._named(table, "target"): "the target"}
        with one_blas_thread:
            if self.ordered:
                training = _training_table(sample, table, reserved | roles, described)
                places: list[int | None] = [*range(len(table.names))]
                encoded = Encoded(training.schema, table, places, training.x)
                index = Panel.of(encoded, time).time_index()
                if sample.stretches is not None:
                    index = index.in_stretches(sample.stretches)
                fit = ImputerFit(self.method, training, seed, self.budget)
                fitted = fit.in_time(index, must_win=self.ordered == "auto")
            if fitted is None:
                training = _training_table(sample, table, reserved, described)
                fitted = ImputerFit(self.method, training, seed, self.budget).in_rows()
        self.model_, self.time_model_, self.calibration_ = fitted
        schema, x = training.schema, training.with_extremes
        columns = zip(schema.used_names, x.T, strict=True)
        self.unfilled_ = np.array([name in roles or is_timestamps(name, v) for name, v in columns])
        rows, observed = len(x), np.sum(~np.isnan(x), axis=0)
        if sample.rows is not None:
            rows, observed = training.extent.rows, training.extent.observed
        times = list(compress(schema.used_names, self.unfilled_))
        used_index = index if self.ordered_ else None
        extremes = np.array([np.fmin.reduce(x), np.fmax.reduce(x)])
        keys, self.group_model_ = None, None
        if group is None and not self.ordered_:
            point_out_groups(table, schema, training.x)
        elif group is not None and not self.ordered_:
            keys = hashes_of(table.cells(table.names.index(group)))
        with one_blas_thread:
            rules = find_rules(table, schema, given, extremes, used_index, times, keys)
            self.rules_, traits = rules, np.isin(schema.used_names, [*rules.constant_in_group])
            if keys is not None:
                among = ~self.unfilled_ & ~np.isin(schema.used_names, [*rules.leave])
                self.group_model_ = GroupModel.fit(self.model_, training.x, keys, among, traits)
        self.domains_ = domains_under(rules, schema, x)
        self.marginals_ = marginals_of(rules, schema, training.x, self.domains_)
        self.resolution_ = resolution_under(rules, schema, x, self.calibration_.rsd)
        self.counts_ = TrainingCounts(rows, observed, extremes[0] > 0)
        is_exact = (self.calibration_.rsd < _NEARLY_EXACT) | free_of_range(rules, given, schema)
        self.skewed_range_ = Bounds.of_skewed(x, among=~is_exact & (not self.ordered_))
        self.fences_ = Bounds.fences_of(x, among=schema.level_counts == 0)
        # An unseen level has a negative code, which is no rank.
        self.fences_.lower[[column.is_ordered for column in schema.used]] = -0.5
        self.sampling_, self.library_ = sample.sampling(), result_library(table)
        self.schema_, self.time_format_ = schema, time
        if given.columns and sample.rows is None:
            self._enforcement(self._encode(sample.frame)).warn_of_broken(among=given)
        return self

    @property
    def ordered_(self) -> bool:
        return self.time_model_ is not None

    @property
    def time_columns_(self) -> list[str]:
        return list(self.time_format_.columns) if self.time_format_ else []

    @property
    def quality_(self) -> Any:
        names = self.schema_.used_names
        methods = [name + " + time" * self.ordered_ for name in self.model_.methods()]
        rsd = self.calibration_.rsd if self.calibration_ else np.full(len(names), np.nan)
        if groups := self.group_model_:
            methods = [
                m + " + group" * bool(g < 1) for m, g in zip(methods, groups.gains, strict=True)
            ]
            rsd = rsd * groups.gains
        columns = {
            "column": np.array(names, dtype=object),
            "method": np.array(methods, dtype=object),
            "rsd": rsd,
        }
        return table_of_columns(columns, self.library_)

    @row_wise
    def transform(self, X: Any) -> Any:
        """Exactly the fitted columns, in fitted order, with their gaps filled.

        For a pipeline's sake, so are the cells that do not apply, and columns of very few values.
        """
        encoded = self._encode(X, as_fitted=True, lightly=True)
        return encoded.with_fills(*self.fill_encoded(encoded, complete=True))

    @row_wise
    def fill(self, X: Any) -> Any:
        """X as it is laid out, extra columns included, with the fitted columns' gaps filled.

        Warnings name the cells that the rules leave empty, and the observed ones that break them.
        """
        return self.fill_with_bounds(X, None)[0]

    @row_wise
    def interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Lower and upper bounds on `fill`, each laid out like X.

        They held for the share `level` of hidden cells in fitting. An observed cell is its own
        bounds, and a missing category stays missing.
        """
        check_level(level)
        encoded = self._encode(X, lightly=True)
        _, lower, upper = self.fill_encoded(encoded, level)
        return encoded.with_fills(lower), encoded.with_fills(upper)

    @within_n_jobs
    def fill_with_bounds(self, X: Any, level: float | None) -> list[Any]:
        """`fill` and, if there is a `level`, the two bounds of `interval`, in one pass."""
        encoded = self._encode(X, lightly=True)
        arrays = self.fill_encoded(encoded, level)
        if self.rules_:
            self._enforcement(encoded).warn_of_broken()
        return [*map(encoded.with_fills, arrays)]

    def fill_encoded(
        self, encoded: Encoded, level: float | None = None, complete: bool = False
    ) -> list[Floats]:
        """`encoded.x` filled and, if there is a `level`, with its lower and its upper bounds."""
        filled, in_time = self._fills(encoded)
        arrays = [filled]
        if level is not None:
            calibration, _ = self._calibration_and_counts()
            scales = partial(self._error_scales_at, encoded.x, in_time)
            arrays += fill_bounds(encoded.x, filled, scales, calibration, self.domains_, level)
        if not self.rules_:  # The usual case for a live service's array, where microseconds count.
            return [self._without_invented_times(encoded.x, array) for array in arrays]
        enforcement = self._enforcement(encoded)
        enforcement.hold_fills(arrays, level, partial(self._deviations, encoded.x, filled, in_time))
        arrays = [self._without_invented_times(encoded.x, array) for array in arrays]
        enforcement.blank(arrays, complete)
        return arrays

    @within_n_jobs
    def sample(
        self,
        X: Any,
        m: int = 20,
        formula: str | None = None,
        delta: Delta | None = None,
        *,
        family: str | None = None,
        where: Any = None,
    ) -> list[Any]:
        """M copies of X, laid out as by `fill`, each with other plausible values in its gaps.

        They vary with what is not known of the model as well as with the noise, as `pool` needs.

        Parameters
        ----------
        X : array or frame
            It should hold every column of the analysis, its outcome included.
        m : int, default=20
        formula : str, optional
            The analysis that the draws must suit, such as ``"np.log(wage) ~ age + I(age**2)"`` or
            ``"Surv(time, event) ~ age * arm"``. It needs the extra gapfit[stats].
        delta : dict, optional
            For each column, a shift of its draws: in its units or, if it has levels or just two
            values, in log odds. A category also takes a dict by level.
        family : {"gaussian", "binomial", "poisson", "cox"}, optional
            The formula's. By default Surv() means Cox, two values binomial, and all else Gaussian.
        where : booleans, optional
            The rows that `delta` applies to.
        """
        if not isinstance(m, Integral) or m < 1:
            raise GapfitError(f"The number of draws must be a whole number from 1 on, not {m!r}.")
        return [*islice(self.imputations(X, formula, delta, family=family, where=where), m)]

    @within_n_jobs
    def imputations(
        self,
        X: Any,
        formula: str | None = None,
        delta: Delta | None = None,
        *,
        family: str | None = None,
        where: Any = None,
    ) -> Imputations:
        """The draws of `sample`, one at a time and without end, and how they were made."""
        encoded, (_, counts) = self._encode(X), self._calibration_and_counts()
        if family is not None and formula is None:
            raise GapfitError(f"A family belongs to an analysis: give its {Option('formula')} too.")
        analysis = None if formula is None else Formula.of(formula, encoded.table, family)
        enforcement, seed = self._enforcement(encoded), seed_from(self.random_state)
        self._warn_of_gaps_left(encoded)
        enforcement.warn_of_broken()

        @cache
        def fills() -> tuple[Floats, Floats | None]:
            with collected_notices(Code.GAPS_LEFT, Code.TIMES_LEFT):
                return self._fills(encoded, rounded=False)

        deviations = cache(lambda: self._deviations(encoded.x, *fills()))
        bootstrap = partial(self._bootstrap_draws, enforcement, fills, deviations, seed)
        fitted = FittedDraws(
            self.model_, counts, self.ordered_, lambda: fills()[0], deviations, bootstrap
        )
        table = IncompleteTable.of(enforcement, self.model_.gaussian, self.fences_, self.unfilled_)
        Shifts.of(enforcement, table.gaps, delta, where)  # Any error comes before the work.
        return Imputations.of(table, fitted, analysis, seed).shifted(delta, where)

    def _bootstrap_draws(
        self,
        enforcement: Enforcement,
        fills: Callable[[], tuple[Floats, Floats | None]],
        deviations: Callable[[], Floats],
        seed: int,
    ) -> Iterator[Floats]:
        """Completed arrays from the fitted model itself, without end."""
        encoded, (calibration, counts) = enforcement.encoded, self._calibration_and_counts()
        x, (means, in_time) = encoded.x, fills()
        scales = self._row_error_scales(x) if in_time is None else in_time
        order, nearest, wandering = np.arange(len(x)), None, None
        rng = np.random.default_rng(seed)
        if self.time_model_ is not None:
            rows, index = self._ordered_rows(Panel.of(encoded, self.time_format_))
            order, nearest = index.order, self.time_model_.nearest_levels(rows)
            wandering = self.time_model_.normal_scores(rows, scales[order], rng)
        models = self.model_, self.time_model_, calibration, counts, self.domains_, self.marginals_
        arrays = self.fences_.without_outliers(x)[order], means[order], scales[order]
        imputation = MultipleImputation(*models, *arrays, nearest, wandering)
        for drawn in imputation.draws(sys.maxsize, rng):
            table = np.where(np.isnan(x), drawn[np.argsort(order)], x)
            self.domains_.confine(x, table)
            enforcement.hold_draw(table, means, deviations, rng)
            yield table

    @within_n_jobs
    def violations(self, X: Any) -> Any:
        """The observed cells of X that break a rule: the ``rule``, its ``column`` and the ``row``.

        Rows count from 0.
        """
        encoded = self._encode(X)
        return table_of_columns(self._enforcement(encoded).violations(), encoded.library)

    @within_n_jobs
    def left_empty(self, X: Any) -> dict[str, tuple[int, str]]:
        """For each column in which `fill` leaves gaps by a rule: how many, and that rule."""
        if not (self.rules_.only_if or self.rules_.leave):
            return {}
        enforcement = self._enforcement(encoded := self._encode(X))
        with collected_notices():
            left = enforcement.left_empty(self.fill_encoded(encoded, complete=True)[0])
        return {
            n: (int(rows.sum()), enforcement.sentence(kind, n)) for n, (kind, rows) in left.items()
        }

    def leans_on(self, column: str | int) -> list[str]:
        """Up to three columns that weigh most in this one's fills, unless those are of no use."""
        names, (name,) = self.schema_.used_names, self.schema_.names_of(column)
        if name not in names or self.calibration_ is None:
            return []
        if formula := self.rules_.derived.get(name):
            return list(Expression.of(formula).columns[:3])
        j = names.index(name)
        slopes = self.model_.slopes(np.array([j])) * (np.arange(len(names)) != j)
        return [names[k] for k in main_predictors(lambda _: slopes, [j], self.calibration_.rsd[j])]

    @within_n_jobs
    def replaceability(self, X: Any, groups: Groups = None) -> Any:
        """How well each number column of X can be estimated when it is lost in every row.

        X should be rows that fitting never saw. `PCA.replaceability` describes the table.
        """
        encoded = self._encode(X)
        x, numbers = encoded.x, self.schema_.level_counts == 0
        together = partial(rsd_if_lost, lambda rows: self._guarded_fill()(rows)[0], x)
        alone = rsd_of_each(together, numbers)
        scorer = ReplaceabilityScorer(alone, together, self.model_.slopes, numbers)
        return table_of_records(scorer.verdicts(self.schema_, groups), encoded.library)

    def overlaps(self, chunks: Partitions) -> Sequence[Any]:
        traits = () if self.group_model_ else self.rules_.constant_in_group
        totals = () if self.ordered_ else self.rules_.increasing
        if (tied := [*traits, *totals]) and chunks.count > 1:
            raise OutOfOrderError(
                f"The rules for {listed(tied)} tie each row to others anywhere in the table: fill "
                "it in one piece."
            )
        if self.group_model_ is not None:
            each = chunks.map(lambda frame, _: self._group_sums(frame), "Summing up the groups")
            return [reduce(add, each)] * chunks.count
        if self.time_model_ is None:
            return super().overlaps(chunks)
        read = partial(Panel.of, time=self.time_format_, in_chunks=True)
        return overlaps_of(chunks, lambda frame: read(self._encode(frame)), self.time_model_.reach)

    def with_overlap(self, overlap: Any) -> Self:
        imputer = copy(self)
        imputer._overlap = overlap
        return imputer

    def fractional_columns(self) -> list[str]:
        return list(compress(self.schema_.used_names, ~self.domains_.whole))

    def _fills(self, encoded: Encoded, rounded: bool = True) -> tuple[Floats, Floats | None]:
        """The filled array and, for rows in time or in groups, each cell's error scale."""
        x, scales = encoded.x, None
        if self.group_model_ is not None:
            filled = np.ascontiguousarray(encoded.filled_by(self._guarded_fill(rounded=False)))
            given = self._in_groups(encoded)
            sums = self._overlap or self.group_model_.sums(*given)
            scales = self.group_model_.improve(*given, sums, filled) * self._row_error_scales(x)
            np.copyto(filled, x, where=~np.isnan(x))
            self.domains_.within(self.skewed_range_, rounded).confine(x, filled)
        elif self.time_model_ is None:
            filled = encoded.filled_by(self._guarded_fill(rounded))
        else:
            self.schema_.refuse_infinities(x)
            panel, chunk = (
                Panel.of(encoded, self.time_format_, self._overlap is not None),
                slice(None),
            )
            if self._overlap is not None:
                panel, chunk = self._overlap.extend(panel)
            rows, index = self._ordered_rows(panel)
            filled, scales = self.time_model_.fill(rows)
            # The readings around a total's gap may lie in other chunks, so it is held here too.
            places, runs = np.arange(len(filled)), index.timeline.runs
            for j in map(self.schema_.used_names.index, self.rules_.increasing):
                filled[:, j] = between_readings(rows.x[:, j], filled[:, j], places, runs)
            filled, scales = index.restored(filled)[chunk], index.restored(scales)[chunk]
            self.domains_.within(self.skewed_range_, rounded).confine(x, filled)
            encoded.warn_of_outliers(self.fences_.exceeded(x)[1].sum(axis=0))
        self._warn_of_gaps_left(encoded)
        return filled, scales

    def _in_groups(self, encoded: Encoded) -> tuple[TableModel, Floats, Floats, Mask]:
        """What the group model works on: the row model, the rows, their groups and the traits."""
        assert self.group is not None
        schema, x = self.schema_, np.asarray(encoded.x, np.float64)
        place = encoded.positions[schema.names.index(schema.names_of(self.group)[0])]
        keys = np.full(len(x), np.nan) if place is None else hashes_of(encoded.table.cells(place))
        traits = np.isin(schema.used_names, [*self.rules_.constant_in_group])
        return self.model_, self.fences_.without_outliers(x), keys, traits

    def _group_sums(self, frame: Any) -> GroupSums:
        assert self.group_model_ is not None
        with collected_notices():  # Filling will give them.
            return self.group_model_.sums(*self._in_groups(self._encode(frame)))

    def _warn_of_gaps_left(self, encoded: Encoded) -> None:
        encoded.warn_of_unused_gaps()
        x = encoded.x
        if self.unfilled_.any() and (left := np.isnan(x[:, self.unfilled_]).any(axis=0)).any():
            names = np.array(self.schema_.used_names)[self.unfilled_][left]
            warn(Code.TIMES_LEFT, names)

    def _encode(self, X: Any, *options: Any, **named: Any) -> Encoded:
        encoded = super()._encode(X, *options, **named)
        return CensoredTable.of(encoded) if self.rules_.limits else encoded

    def _given_rules(self, table: Table) -> Rules:
        if not isinstance(self.rules, Rules | None):
            raise GapfitError(f"rules must be a gapfit.Rules, not a {type(self.rules).__name__}.")
        given = (Rules() if self.rules is None else self.rules).spelt_as(table.names)
        if any(given.constant_in_group.values()) and self.group is None:
            raise GapfitError(
                f"constant_in_group needs the groups: name them with {Option('group')}."
            )
        return given

    def _enforcement(self, encoded: Encoded) -> Enforcement:
        schema = self.schema_
        group = None if self.group is None else schema.names_of(self.group)[0]
        constraints = Constraints(self.rules_, schema, self.domains_, self.resolution_)
        return Enforcement(constraints, encoded, self.time_format_, group)

    def _deviations(self, x: Floats, filled: Floats, scales: Floats | None) -> Floats:
        scales = self._row_error_scales(x) if scales is None else scales
        return residual_deviations(self._calibration_and_counts()[0], filled, scales)

    def _row_error_scales(self, x: Floats) -> Floats:
        return self.model_.error_scales(self.fences_.without_outliers(x))

    def _error_scales_at(
        self, x: Floats, in_time: Floats | None, rows: slice, gaps: Indices
    ) -> Floats:
        """For some rows' gaps, by their flat positions."""
        if in_time is not None:
            return in_time[rows].take(gaps)
        x = np.ascontiguousarray(x[rows], np.float64)
        if (dense := self._plain_gaussian()) is None:
            return self._row_error_scales(x).take(gaps)
        variances = dense.fill_variances(self.fences_.unusable(x)).take(gaps)
        return np.asarray(np.sqrt(variances) * dense.scaling.scale[gaps % x.shape[1]])

    def _plain_gaussian(self) -> DenseGaussian | None:
        """The model, if it is only a dense Gaussian of numbers, which has compiled paths."""
        gaussian = self.model_.gaussian
        is_plain = self.model_ is gaussian and gaussian.coding.is_plain
        return gaussian.model if is_plain and isinstance(gaussian.model, DenseGaussian) else None

    def _guarded_fill(self, rounded: bool = True) -> GuardedFill:
        model = self._plain_gaussian() or self.model_.fill
        return GuardedFill(model, self.fences_, self.domains_.within(self.skewed_range_, rounded))

    def _without_invented_times(self, x: Floats, filled: Floats) -> Floats:
        if self.unfilled_.any():
            filled[:, self.unfilled_] = x[:, self.unfilled_]
        return filled

    def _ordered_rows(self, panel: Panel) -> tuple[OrderedRows, TimeIndex]:
        assert self.time_model_ is not None
        index = panel.time_index(self.time_model_.step)
        x = np.asarray(panel.x[index.order], np.float64)
        inliers, windows = self.fences_.without_outliers(x), self.time_model_.windows
        return OrderedRows(
            x, inliers, index.timeline, self.model_, self.schema_.turns, windows
        ), index

    def _time_of(self, table: Table) -> TimeFormat | None:
        if not (self.ordered or each_column(self.time)):
            return None
        group, target = self._named(table, "group"), self._named(table, "target")
        return time_of(table, self.time, group, [target], dates_only=True)

    def _named(self, table: Table, role: str) -> str | None:
        column = getattr(self, role)
        return None if column is None else table.names[position_of(column, table.names, role)]

    def _calibration_and_counts(self) -> tuple[ResidualCalibration, TrainingCounts]:
        if self.calibration_ is None or self.counts_ is None:
            raise GapfitError("This imputer is from gapfit 0.1, which kept no errors: fit it anew.")
        return self.calibration_, self.counts_


def _training_table(
    sample: Sample, table: Table, reserved: Mapping[str | None, str], described: dict[str, Column]
) -> TrainingTable:
    schema, x = Schema.learn(table, reserved=reserved, described=described)
    return TrainingTable(sample, schema, schema.without_unseen(x))
