"""All that a regression may use, as one matrix (features, rows) that follows a chain's draws.

A number is a feature, and so is its root or log if it is skewed. A category has one for each level
but its commonest. Under clusters, each of these has another: its mean in the cluster's other rows.
A cell with no value counts as the mean.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from gapfit.columns.gaussian import DummyCoding
from gapfit.impute.chained.incomplete import IncompleteTable
from gapfit.impute.chained.terms import Terms
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.chained.powers import Power

_LEVEL_SCALE = 0.5  # The deviation of an even split. A rare level's own would loosen its prior.
_LEAST_SKEWNESS = 1.0  # A judgement: below it, a root or a log is all but the same feature.


class Kind(IntEnum):
    """Where a feature comes from."""

    VALUE = 0
    PEERS = 1
    SKIPPED = 2  # Whether a column does not apply.
    ANSWERED = 3  # Whether it has a value, which shows that it applied.
    HAZARD = 4  # The cumulative hazard at a Cox model's time.
    TERM = 5  # A column of the analysis' design.


@dataclass(frozen=True, eq=False)
class Coding:
    """One column's features: marks for the values in `marked`, or else its `powers`, clipped."""

    marked: Floats
    powers: tuple[Power, ...]
    ends: tuple[float, float]
    centres: Floats
    scales: Floats

    @classmethod
    def of(cls, seen: Floats, marked: Floats | None, fences: tuple[float, float]) -> "Coding":
        if not len(seen) or np.ptp(seen) == 0:
            return cls(np.zeros(0), (), fences, np.zeros(0), np.zeros(0))
        if marked is None and len(values := np.unique(seen)) == 2:
            marked = values[1:]
        if marked is not None:
            shares = np.array([np.mean(seen == value) for value in marked])
            marked, shares = marked[shares > 0], shares[shares > 0]
            return cls(marked, (), fences, shares, np.full(len(shares), _LEVEL_SCALE))
        powers, ends = [Power()], fences
        if np.mean(((seen - seen.mean()) / seen.std()) ** 3) > _LEAST_SKEWNESS:
            powers, ends = [*{Power(): 0, Power.likeliest(seen): 0}], (seen.min(), seen.max())
        bent = np.array([power(seen) for power in powers])
        return cls(np.zeros(0), tuple(powers), ends, bent.mean(axis=1), bent.std(axis=1))

    def __call__(self, values: Floats) -> Floats:
        """From any shape to (features, *that shape)."""
        by_feature = (-1, *[1] * values.ndim)
        if self.powers:
            raw = np.array([power(np.clip(values, *self.ends)) for power in self.powers])
        else:
            raw = values == self.marked.reshape(by_feature)
        coded = (raw - self.centres.reshape(by_feature)) / self.scales.reshape(by_feature)
        return np.where(np.isnan(values), 0, coded)


@dataclass(frozen=True, eq=False)
class Features:
    """Each feature has one of the `kinds`, and the column of its `sources`, or −1 for none.

    `fixed` (some features, rows) holds those that no draw changes, which follow the values and the
    peers. The `terms` come last.
    """

    table: IncompleteTable
    codings: list[Coding]
    fixed: Floats
    terms: Terms | None
    kinds: Indices
    sources: Indices

    @classmethod
    def of(cls, table: IncompleteTable, terms: Terms | None, hazard: Floats | None) -> "Features":
        x, dummies, codings = table.x, DummyCoding.of(table.levels), []
        for j, fences in enumerate(zip(table.fences.lower, table.fences.upper, strict=True)):
            seen = x[table.known[:, j] & table.inputs[j], j]
            marked = dummies.codes[dummies.sources == j] * 1.0 if table.levels[j] else None
            codings.append(
                Coding.of(seen, np.unique(seen)[1:] if j == table.occasion else marked, fences)
            )
        layout = [(Kind.VALUE, j) for j, coding in enumerate(codings) for _ in coding.centres]
        if table.clusters is not None:
            layout += [
                (Kind.PEERS, j) for _, j in layout if not table.traits[j] and j != table.occasion
            ]
        fixed, followers = [], sorted({j for some in table.followers.values() for j in some})
        for kind, marks in ((Kind.SKIPPED, table.skipped), (Kind.ANSWERED, table.known)):
            layout += [(kind, j) for j in followers]
            fixed += [(marks[:, j] - marks[:, j].mean()) / _LEVEL_SCALE for j in followers]
        if hazard is not None:
            layout, fixed = [*layout, (Kind.HAZARD, -1)], [*fixed, hazard]
        layout += [(Kind.TERM, -1)] * (terms.count if terms else 0)
        kinds, sources = np.array(layout, np.intp).reshape(-1, 2).T
        return cls(table, codings, np.reshape(fixed, (-1, len(x))), terms, kinds, sources)

    def matrix(self, x: Floats) -> Floats:
        out = np.empty((len(self.kinds), len(x)))
        out[(self.kinds > Kind.PEERS) & (self.kinds < Kind.TERM)] = self.fixed
        for j in range(x.shape[1]):
            self._code(out, x, j)
        if self.terms:
            out[self.kinds == Kind.TERM] = self.terms.matrix(x)
        return out

    def update(self, matrix: Floats, x: Floats, column: int) -> None:
        """After a column of x has changed."""
        self._code(matrix, x, column)
        if self.terms and len(places := self.terms.places(column)):
            matrix[self._first_term + places] = self.terms.matrix(x, column)

    def varied(self, x: Floats, rows: Indices, column: int, values: Floats) -> dict[int, Floats]:
        """The features that change if these rows' cells take these `values` (rows, candidates).

        A term that has no value there is NaN.
        """
        found = dict(
            zip(self._places[column][0].tolist(), self.codings[column](values), strict=True)
        )
        if self.terms and len(places := self._first_term + self.terms.places(column)):
            found |= zip(places.tolist(), self.terms.varied(x, rows, column, values), strict=True)
        return found

    def of_columns(self, columns: Mask | list[int], *kinds: Kind) -> Mask:
        sources = np.flatnonzero(columns) if isinstance(columns, np.ndarray) else columns
        return np.isin(self.sources, sources) & np.isin(self.kinds, kinds)

    @cached_property
    def smooth(self) -> Mask:
        """Those that may be bent and multiplied: each column's least skewed, or its marks."""
        mask = self.kinds == Kind.VALUE
        for (column_places, _), coding in zip(self._places, self.codings, strict=True):
            mask[column_places[: max(len(coding.powers) - 1, 0)]] = False
        return np.asarray(mask)

    @cached_property
    def continuous(self) -> Mask:
        return self.of_columns([j for j, c in enumerate(self.codings) if c.powers], Kind.VALUE)

    def _code(self, matrix: Floats, x: Floats, column: int) -> None:
        (column_places, peers), clusters = self._places[column], self.table.clusters
        matrix[column_places] = coded = self.codings[column](x[:, column])
        if clusters is not None and len(peers):
            others = clusters.sums(coded)[:, clusters.codes] - coded
            matrix[peers] = others / clusters.sizes[clusters.codes]

    @cached_property
    def _places(self) -> list[tuple[Indices, Indices]]:
        """Those of each column's values, and of its peers'."""
        is_value, is_peers = self.kinds == Kind.VALUE, self.kinds == Kind.PEERS
        masks = (self.sources == j for j in range(len(self.codings)))
        return [(np.flatnonzero(m & is_value), np.flatnonzero(m & is_peers)) for m in masks]

    @cached_property
    def _first_term(self) -> int:
        return int(np.count_nonzero(self.kinds != Kind.TERM))
