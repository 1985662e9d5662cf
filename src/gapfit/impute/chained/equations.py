"""Which model each incomplete column gets, and which features it may use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gapfit.impute.chained.blocks import Block, blocks_of
from gapfit.impute.chained.conditionals import (
    Conditional,
    Levels,
    ManyLevels,
    Numbers,
    TwoPart,
    spike_numbers,
)
from gapfit.impute.chained.features import Features, Kind
from gapfit.impute.chained.incomplete import IncompleteTable
from gapfit.impute.chained.outcome import Analysis, Outcome
from gapfit.impute.chained.predictors import Choice, Regression
from gapfit.impute.fitting import TableModel
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.chained.clusters import RandomIntercepts, RepeatedMeasures
from gapfit.numerics.chained.location_scale import LocationScale
from gapfit.numerics.chained.powers import Power

# All of these are judgements.
_MOST_LEVELS = 40  # Of a multinomial regression, which then has room for a dozen features.
_FEWEST_IN_A_PART = 5  # Values, of a model in two parts.
_ROWS_PER_SLOPE = 10  # Of the analysis, for its complete rows to be fitted by themselves.
_MOST_TRAIT_FEATURES = 4  # Of a trait whose effect may differ at each occasion, as an arm's does.


@dataclass(frozen=True, eq=False)
class Equations:
    """What all chains share. `fitted` is the imputer's own model, and `start` a completed table."""

    features: Features
    fitted: TableModel
    analysis: Analysis | None
    start: Floats

    @property
    def table(self) -> IncompleteTable:
        return self.features.table

    @cached_property
    def compatible(self) -> list[int]:
        """The covariates whose candidates are weighted by the likelihood of the outcome."""
        if self.analysis is None:
            return []
        table, terms = self.table, self.features.terms
        return [
            j
            for j in table.incomplete
            if j in self.analysis.covariates
            and j not in self._tied_to_outcome
            and not self._has_many_levels(j)
            # A trait's regression on its cluster's means already suits a linear term.
            and not (table.traits[j] and not (terms and len(terms.places(j))))
        ]

    @cached_property
    def order(self) -> list[int]:
        """The outcome follows the covariates, which were drawn as if its gaps were empty."""
        outcomes = self.analysis.outcomes if self.analysis and self.compatible else []
        return sorted(
            self.table.incomplete, key=lambda j: (j not in self.compatible, j not in outcomes)
        )

    @cached_property
    def blocks(self) -> list[Block]:
        """A block's draws are not weighted, so it has no column that the formula bends."""
        table, terms = self.table, self.features.terms
        columns = [
            j
            for j in self.order
            if not (j in table.passive or table.traits[j] or self._has_many_levels(j))
            and not (terms and len(terms.places(j)))
        ]
        return blocks_of(self.features, self.start, columns)

    def conditional(
        self, column: int, is_weighted: bool, without: Sequence[int] = ()
    ) -> Conditional:
        """A new model. One that `is_weighted` does without the outcome."""
        table, rules = self.table, self.table.constraints.rules
        name, seen = table.names[column], table.x[table.known[:, column], column]
        if self._has_many_levels(column):
            method = f"the imputer's {self.fitted.methods()[column]}"
            return ManyLevels(self._probabilities(column), method)
        choice = self._choice(column, is_weighted, without)
        is_passive = column in table.passive and not table.constraints.domains.flags[column]
        if table.levels[column] or (not is_passive and self._has_few_values(column)):
            values, allowed = np.unique(seen), table.constraints.allowed_values.get(column)
            if allowed is not None and not table.levels[column]:
                values = np.unique(table.constraints.allowed(np.array([column]), values[:, None]))
            return Levels(values, not table.levels[column], choice)
        # Values that pile up at a bound were cut off there, however few they are.
        piles = [
            end for end in rules.bounds.get(name, ()) if np.sum(seen == end) >= _FEWEST_IN_A_PART
        ]
        spikes = np.unique([] if is_passive else [*rules.spikes.get(name, []), *piles]).astype(
            float
        )
        parts = spike_numbers(seen, spikes) if len(spikes) else np.zeros(len(seen), np.intp)
        spikes, rest = spikes[np.unique(parts[parts > 0]) - 1], seen[parts == 0]
        if not len(spikes) or len(rest) < _FEWEST_IN_A_PART:
            return self._numbers(column, seen, is_weighted, choice)
        # The formula's terms are the mean's. In log odds, they would only extrapolate badly.
        plain = replace(choice, usable=choice.usable & (self.features.kinds != Kind.TERM))
        which = Levels(np.arange(len(spikes) + 1.0), False, plain)
        return TwoPart(spikes, which, self._numbers(column, rest, is_weighted, choice))

    def outcome(self, is_settled: bool) -> Outcome:
        """At first it learns from complete rows, lest it bend to fit the start's poor draws."""
        assert self.analysis is not None
        table, features, outcomes = self.table, self.features, self.analysis.outcomes
        inputs = np.all([table.inputs, *map(table.inputs_of, outcomes)], axis=0)
        # With all the other terms of its formula, an outcome would be known exactly.
        inputs[[*self._responses]] = False
        inputs[self.analysis.covariates] = table.inputs[self.analysis.covariates]
        usable = features.of_columns(inputs, Kind.VALUE, Kind.PEERS, Kind.SKIPPED)
        if self.analysis.family != "gaussian":
            usable |= features.of_columns(outcomes, Kind.PEERS)
        choice = self._among(usable | (features.kinds == Kind.TERM), is_trait=False)
        complete = self.analysis.known & ~table.gaps[:, self.compatible].any(axis=1)
        is_enough = not is_settled and complete.sum() >= _ROWS_PER_SLOPE * choice.needed.sum()
        rows = np.flatnonzero(complete if is_enough else self.analysis.known)
        return Outcome(self.analysis, rows, choice, table.clusters)

    def _numbers(self, column: int, seen: Floats, is_weighted: bool, choice: Choice) -> Numbers:
        table, domains = self.table, self.table.constraints.domains
        lower = max(domains.lower[column], table.fences.lower[column])
        upper = min(domains.upper[column], table.fences.upper[column])
        if seen.min() > 0 >= lower:  # A positive column stays so, and keeps its log.
            lower = 1.0 if domains.whole[column] else seen.min() / 2
        effects: RandomIntercepts | RepeatedMeasures | None = None
        if table.clusters is not None and not table.traits[column]:
            is_repeated = table.occasion is not None and not is_weighted
            effects = (RepeatedMeasures if is_repeated else RandomIntercepts)(table.clusters)
        power = self.analysis.power(table.x, column) if self.analysis else None
        if table.passive.get(column, ((), False))[1]:
            power = Power()
        # The random effects say all that the column's own peers could.
        usable = choice.usable & ~self.features.of_columns([column], Kind.PEERS)
        regression = Regression(replace(choice, usable=usable), LocationScale.fit)
        return Numbers(regression, (lower, upper), bool(domains.whole[column]), power, effects)

    def _choice(self, column: int, is_weighted: bool, without: Sequence[int]) -> Choice:
        table, features, analysis = self.table, self.features, self.analysis
        inputs, is_trait = table.inputs_of(column), bool(table.traits[column])
        inputs[[*without]] = False
        if analysis is not None and is_weighted:
            inputs[analysis.outcomes] = False
        usable = features.of_columns(
            inputs, Kind.VALUE, Kind.SKIPPED, *[Kind.PEERS] * (not is_trait)
        )
        usable |= features.of_columns([column], Kind.PEERS)
        usable |= features.of_columns(table.followers.get(column, []), Kind.ANSWERED)
        if analysis is not None and not is_weighted:
            usable |= features.kinds == (Kind.TERM if column in self._responses else Kind.HAZARD)
        return self._among(usable, is_trait)

    def _among(self, usable: Mask, is_trait: bool) -> Choice:
        table, features, analysis = self.table, self.features, self.analysis
        named = [*analysis.outcomes, *analysis.covariates] if analysis else []
        needed = features.of_columns(named, Kind.VALUE) | (features.kinds >= Kind.HAZARD)
        products = np.zeros((0, 2), np.intp)
        if table.occasion is not None and not is_trait:
            is_small = [len(c.centres) <= _MOST_TRAIT_FEATURES for c in features.codings]
            occasions = features.of_columns([table.occasion], Kind.VALUE)
            traits = features.of_columns(table.traits & is_small, Kind.VALUE) & features.smooth
            needed, products = needed | occasions, np.argwhere(np.outer(occasions, traits & usable))
        return Choice(usable, needed, features.smooth, features.continuous, products)

    @cached_property
    def _tied_to_outcome(self) -> set[int]:
        """Its columns, and those in a rule's formula with them, which leaves it no likelihood."""
        outcomes = {*self.analysis.outcomes} if self.analysis else set()
        formulas = ({derived, *others} for derived, (others, _) in self.table.passive.items())
        return outcomes.union(*(columns for columns in formulas if columns & outcomes))

    @cached_property
    def _responses(self) -> set[int]:
        """The columns that are regressed on the analysis' terms."""
        return self._tied_to_outcome - {*(self.analysis.covariates if self.analysis else ())}

    def _has_few_values(self, column: int) -> bool:
        constraints, name = self.table.constraints, self.table.names[column]
        is_listed = name in constraints.rules.values or name in constraints.rules.discrete
        is_few = is_listed or constraints.schema.used[column].is_ordered
        return bool(is_few or constraints.domains.flags[column])

    def _has_many_levels(self, column: int) -> bool:
        return self.table.levels[column] > _MOST_LEVELS or "lookup" in self._methods[column]

    @cached_property
    def _methods(self) -> list[str]:
        return self.fitted.methods()

    def _probabilities(self, column: int) -> Callable[[Floats, Indices], Floats]:
        """Of some rows of a chain's table or, for a trait, of some clusters."""
        table, rows = self.table, np.arange(len(self.start))
        if table.clusters is not None and table.traits[column]:
            rows = table.clusters.first_rows
        # A later key is drawn from this column, and would hold a lookup to its first guess.
        later = [j for j in self.order[self.order.index(column) :] if self._has_many_levels(j)]
        is_hidden = table.gaps & np.isin(range(len(table.names)), later)
        return lambda x, some: self.fitted.probabilities(
            np.where(is_hidden[rows[some]], np.nan, x[rows[some]]), column
        )
