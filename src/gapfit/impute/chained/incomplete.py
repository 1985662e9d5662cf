"""A table as chained equations see it. Arrays of cells have the shape (rows, columns)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gapfit.columns.gaussian import TableGaussian
from gapfit.impute.enforcement import Enforcement
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.bounds import Bounds
from gapfit.numerics.chained.clusters import Clusters, are_occasions
from gapfit.numerics.scaling import Scaling
from gapfit.rules import neighbours
from gapfit.rules.constraints import Constraints
from gapfit.rules.expressions import Expression

# All of these are judgements.
_MOST_OCCASIONS = 12  # Their covariance has 78 parameters.
_CLUSTERS_PER_OCCASION = 5  # Fewer cannot estimate it.
_FEWEST_CLUSTERS = 3  # Of several rows. Fewer say next to nothing of a variance between them.


@dataclass(frozen=True, eq=False)
class IncompleteTable:
    """`x` has the observed values, and those that a rule determines. The `gaps` are to be drawn.

    `skipped` cells do not apply. The `inputs` are the columns that may predict others. `traits`
    have one value in each of the `clusters`, and `occasion` is the column of repeated measures.
    """

    enforcement: Enforcement
    x: Floats
    gaps: Mask
    skipped: Mask
    inputs: Mask
    fences: Bounds
    clusters: Clusters | None
    traits: Mask
    occasion: int | None

    @classmethod
    def of(
        cls, enforcement: Enforcement, gaussian: TableGaussian, fences: Bounds, unfilled: Mask
    ) -> "IncompleteTable":
        """`unfilled` marks the columns of times and groups."""
        constraints, encoded, rules = (
            enforcement.constraints,
            enforcement.encoded,
            enforcement.rules,
        )
        x, names = np.array(encoded.x, np.float64), constraints.schema.used_names
        if rules.derived:
            filled = gaussian.fill(x)
            x = np.where(constraints.hold(encoded, filled), filled, x)  # type: ignore[arg-type]
        skipped = np.zeros(x.shape, bool)
        for name, rows in constraints.inapplicable(encoded, x).items():
            skipped[:, names.index(name)] = rows & np.isnan(encoded.x[:, names.index(name)])
        x[skipped] = np.nan
        is_left, traits = np.isin(names, [*rules.leave]), np.isin(names, [*rules.constant_in_group])
        for j in np.flatnonzero(traits):
            x[:, j] = neighbours.shared_in_groups(x[:, j], x[:, j], enforcement.units, False)[0]
        inputs = ~is_left & (np.array(names) != enforcement.group)
        gaps = np.isnan(x) & ~skipped & ~(is_left | unfilled)
        clusters, occasion = None, None
        if enforcement.group is not None:
            found = Clusters.of(enforcement.units)
            if np.count_nonzero(found.sizes > 1) >= _FEWEST_CLUSTERS:
                tried = inputs & ~traits & ~np.isnan(x).any(axis=0)
                clusters, occasion = _with_occasions(found, x, tried)
        traits &= clusters is not None
        seen = Bounds.range_of(x)
        fences = Bounds(np.fmin(fences.lower, seen.lower), np.fmax(fences.upper, seen.upper))
        return cls(enforcement, x, gaps, skipped, inputs, fences, clusters, traits, occasion)

    @property
    def constraints(self) -> Constraints:
        return self.enforcement.constraints

    @property
    def names(self) -> list[str]:
        return self.constraints.schema.used_names

    @property
    def levels(self) -> Indices:
        return self.constraints.schema.level_counts

    @cached_property
    def known(self) -> Mask:
        """The cells to learn from. A level that has no code is not among them."""
        return ~np.isnan(self.x) & ~(
            (self.x < 0) & [bool(c.levels) for c in self.constraints.schema.used]
        )

    @cached_property
    def censored(self) -> Mask:
        """The gaps that are known to lie beyond a limit."""
        cells = np.zeros(self.x.shape, bool)
        for j, found in self.enforcement.censored.items():
            cells[found.rows, j] = True
        return cells

    @cached_property
    def incomplete(self) -> list[int]:
        """The columns to draw, the fullest first: a monotone pattern then needs one sweep."""
        counts = np.sum(self.gaps & ~self.censored, axis=0)
        order = np.lexsort((counts, np.isin(range(len(counts)), [*self.passive])))
        return [j for j in order.tolist() if counts[j]]

    @cached_property
    def passive(self) -> dict[int, tuple[list[int], bool]]:
        """A column of each formula, with that formula's others, and whether it is linear.

        It follows from the others and must not predict them, or no chain would ever move. In a
        linear formula any column with gaps can play that part, and the most variable does.
        """
        places = self.constraints.places
        sizes = Scaling.of(self.x).scale * self.gaps.any(axis=0)
        passive: dict[int, tuple[list[int], bool]] = {}
        for name, text in self.constraints.rules.derived.items():
            formula = Expression.of(text)
            columns = [places[each] for each in (name, *formula.columns)]
            free = [j for j in columns if j not in passive] if formula.is_linear else []
            chosen = max(free, key=sizes.__getitem__, default=columns[0])
            passive[chosen] = [j for j in columns if j != chosen], formula.is_linear
        return passive

    @cached_property
    def followers(self) -> dict[int, list[int]]:
        """For a column that decides whether others apply, those others."""
        places, found = self.constraints.places, dict[int, list[int]]()
        for name, conditions in self.constraints.rules.only_if.items():
            for other in conditions:
                if name in places and other in places:
                    found.setdefault(places[other], []).append(places[name])
        return found

    def inputs_of(self, column: int) -> Mask:
        """The columns whose values may predict this one."""
        inputs = self.inputs.copy()
        inputs[[column, *self.followers.get(column, [])]] = False
        for j, (others, is_linear) in self.passive.items():
            # A total adds nothing to its terms, unless one of those is drawn only roughly.
            is_needless = is_linear and column not in self.passive and self.gaps[:, j].any()
            inputs[j] &= not (column in others or is_needless)
        return inputs


def _with_occasions(clusters: Clusters, x: Floats, tried: Mask) -> tuple[Clusters, int | None]:
    """The first column that has few values, of which no cluster has one twice, as a visit does."""
    if clusters.sizes.max() <= _MOST_OCCASIONS:
        most = min(_MOST_OCCASIONS, len(clusters.sizes) // _CLUSTERS_PER_OCCASION)
        for j in np.flatnonzero(tried).tolist():
            values, occasions = np.unique(x[:, j], return_inverse=True)
            if len(values) <= most and are_occasions(clusters.codes, occasions):
                return Clusters(clusters.codes, occasions), j
    return clusters, None
