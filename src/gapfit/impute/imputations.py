"""A table's multiple imputations, drawn one at a time: by chained equations if it allows them."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from gapfit.impute.chained.conditionals import Candidates
from gapfit.impute.chained.incomplete import IncompleteTable
from gapfit.impute.chained.sampler import Convergence, Sampler
from gapfit.impute.draws import TrainingCounts
from gapfit.impute.enforcement import Enforcement
from gapfit.impute.fitting import TableModel
from gapfit.impute.formula import Formula
from gapfit.impute.shifts import Delta, Shifts
from gapfit.notices import Code, collected_notices, warn
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.threads import one_blas_thread

Draw: TypeAlias = tuple[Floats, dict[int, Candidates]]
"""A completed table (rows, columns) and, by column, the chances of any levels in its gaps."""

_ENOUGH_VALUES = 100  # A judgement: so many fit a column's model, however many training had.
_FEWEST_VALUES = 3  # With fewer there is no regression to fit.


@dataclass(frozen=True, eq=False)
class FittedDraws:
    """What an imputer's own `model` offers, each computed when it is first asked for.

    `means` and `deviations` give each cell's, and `bootstrap` gives tables without end.
    """

    model: TableModel
    counts: TrainingCounts
    is_ordered: bool
    means: Callable[[], Floats]
    deviations: Callable[[], Floats]
    bootstrap: Callable[[], Iterator[Floats]]


@dataclass(frozen=True, eq=False)
class Imputations:
    """Completed copies of a table, without end. Iterating again gives the same ones.

    Attributes
    ----------
    methods : dict
        For each column with draws, its method in words.
    convergence : Convergence or None
        The record of the chains. There is none if the draws come from the imputer's own model, as
        they do for rows in time and for a few new rows.
    """

    methods: dict[str, str]
    convergence: Convergence | None
    _source: "_Source"
    _shifts: Shifts

    @classmethod
    def of(
        cls, table: IncompleteTable, fitted: FittedDraws, formula: Formula | None, seed: int
    ) -> "Imputations":
        unshifted, columns = Shifts(table.enforcement, []), np.flatnonzero(table.gaps.any(axis=0))
        hold = partial(_hold, table.enforcement, fitted)
        needed = np.clip(fitted.counts.observed / 2, _FEWEST_VALUES, _ENOUGH_VALUES)
        scarce = columns[table.known[:, columns].sum(axis=0) < needed[columns]]
        if len(columns) and (fitted.is_ordered or len(scarce)):
            names = [table.names[j] for j in scarce]
            if formula is not None:
                warn(Code.FORMULA_IN_TIME if fitted.is_ordered else Code.FORMULA_UNUSED, names)
            kinds = fitted.model.methods()
            methods = {
                table.names[j]: f"bootstrap of the imputer's {kinds[j]}"
                + " + time" * fitted.is_ordered
                for j in columns
            }
            draws: Iterator[Draw] = ((each, {}) for each in fitted.bootstrap())
            return cls(methods, None, _Source(table, fitted, draws, seed), unshifted)
        if not len(columns):
            draws = _held(((table.x.copy(), {}) for _ in count()), hold, seed)
            return cls({}, None, _Source(table, fitted, draws, seed), unshifted)
        if formula is not None:
            formula.check_observed(table.enforcement.encoded.table)
        with one_blas_thread:
            sampler = Sampler.of(table, fitted.model, formula, hold, seed)
        source = _Source(table, fitted, _held(sampler.draws(), hold, seed), seed)
        return cls(sampler.methods, sampler.convergence, source, unshifted)

    def shifted(self, delta: Delta | None, where: Any = None) -> "Imputations":
        """The same draws under these shifts, in place of any others. No chain runs again."""
        table = self._source.table
        drawn = table.gaps & ~table.censored
        return replace(self, _shifts=Shifts.of(table.enforcement, drawn, delta, where))

    def __iter__(self) -> Iterator[Any]:
        source = self._source
        enforcement = source.table.enforcement
        for number in count():
            table, chances = source.draw(number)
            rng = np.random.default_rng([source.seed, number, 1])
            self._shifts.apply(table, partial(source.chances, table.copy(), chances), rng)
            table[source.unfilled] = np.nan
            with nullcontext() if source.is_new else collected_notices():  # Once is enough.
                enforcement.blank([table])
            source.is_new = False
            yield enforcement.encoded.with_fills(table)


@dataclass(eq=False)
class _Source:
    """The draws so far, of which only the gaps are kept."""

    table: IncompleteTable
    fitted: FittedDraws
    draws: Iterator[Draw]
    seed: int
    kept: list[Draw] = field(default_factory=list)
    is_new: bool = True

    @property
    def unfilled(self) -> Mask:
        return np.isnan(self.table.x) & ~self.table.gaps

    def draw(self, number: int) -> Draw:
        x = np.array(self.table.enforcement.encoded.x, np.float64)
        with one_blas_thread:
            while len(self.kept) <= number:
                drawn, chances = next(self.draws)
                self.kept.append((drawn[np.isnan(x)], chances))
        x[np.isnan(x)], chances = self.kept[number]
        return x, chances

    def chances(
        self, drawn: Floats, known: dict[int, Candidates], column: int, rows: Indices
    ) -> Candidates:
        """A chain's own, or else the imputer's."""
        if (found := known.get(column)) is not None and found.chances is not None:
            places = np.searchsorted(np.flatnonzero(self.table.gaps[:, column]), rows)
            return Candidates(found.values, found.chances[places])
        constraints = self.table.constraints
        if count := self.table.levels[column]:
            return Candidates(
                np.arange(count) * 1.0, self.fitted.model.probabilities(drawn[rows], column)
            )
        count = len(constraints.schema.used[column].levels)
        values = constraints.allowed_values.get(column, np.arange(count or 2, dtype=np.float64))
        means = self.fitted.means()[rows, column, None]
        if len(values) == 2:
            share = np.clip((means - values[0]) / np.ptp(values), 1e-3, 1 - 1e-3)
            return Candidates(values, np.hstack([1 - share, share]))
        z = (values - means) / np.maximum(self.fitted.deviations()[rows, column, None], 0.1)
        return Candidates(values, np.exp((np.min(z**2, axis=1, keepdims=True) - z**2) / 2))


def _held(
    draws: Iterator[Draw], hold: Callable[[Floats, np.random.Generator], None], seed: int
) -> Iterator[Draw]:
    for number, (table, chances) in enumerate(draws):
        hold(table, np.random.default_rng([seed, number, 0]))
        yield table, chances


def _hold(
    enforcement: Enforcement, fitted: FittedDraws, x: Floats, rng: np.random.Generator
) -> None:
    """The rules expect a value even in a cell that will be left empty."""
    constraints = enforcement.constraints
    needs_means = enforcement.censored or constraints.one_hot
    means = fitted.means() if needs_means else x
    if constraints.rules.derived and (is_empty := np.isnan(x)).any():
        x[is_empty] = fitted.means()[is_empty]
    enforcement.hold_draw(x, means, fitted.deviations, rng)
