"""Holding fills, bounds and draws to a model's rules, and finding the cells that break them.

`x` is an encoded table (rows, columns) with NaN for gaps, and `filled` has values there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from scipy.sparse.csgraph import connected_components

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.numerics.bounds import Domains
from gapfit.numerics.shapes import BY_COLUMN, Range
from gapfit.rules.conditions import Condition, comparisons_of, holds
from gapfit.rules.expressions import Expression
from gapfit.rules.projection import Equations
from gapfit.rules.rules import Rules
from gapfit.tables.cells import Labels
from gapfit.tables.encoded import Encoded
from gapfit.tables.schema import Schema

_COMPUTED = 1e4  # How much more freely a derived column moves than those it is computed from.
FLOAT32 = 2e-7  # The relative error of a value that has been one.
_ROWS_AT_ONCE = 20_000  # So that the equations' slopes stay small.
_FORMULA_ERROR = 1e-11  # Of its terms' size, since its numbers are kept to twelve digits.


@dataclass(frozen=True, eq=False)
class Resolution:
    """Each column's `decimals` or NaN, the `steps` of its rounding, and its fills' `errors`.

    A step is zero if the column's formulas held without it.
    """

    decimals: Annotated[Floats, BY_COLUMN]
    steps: Annotated[Floats, BY_COLUMN, Range(0)]
    errors: Annotated[Floats, BY_COLUMN, Range(1e-300)]


@dataclass(frozen=True, eq=False)
class Constraints:
    """The `rules` for arrays of this `schema`, whose bounds are among the `domains` already."""

    rules: Rules
    schema: Schema
    domains: Domains
    resolution: Resolution | None

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.schema.used_names)}

    @cached_property
    def allowed_values(self) -> dict[int, Floats]:
        """For the columns that have a list: its numbers or its levels' codes, in order."""
        lists = ((self.places[name], values) for name, values in self.rules.values.items())
        return {
            j: self._codes(j, values) if self.schema.used[j].levels else np.unique(values) * 1.0
            for j, values in lists
        }

    @cached_property
    def one_hot(self) -> list[Indices]:
        """The sets of columns of 0 and 1 in which every row marks just one."""
        return [
            columns
            for columns, equations in self._systems
            if self.domains.flags[columns].all()
            and equations.is_linear
            and not equations.residuals(np.eye(len(columns))).any()
        ]

    def hold(self, encoded: Encoded, filled: Floats) -> Mask | None:
        """Change the fills in place. Return the cells that the equations determine, if any."""
        x = encoded.x
        for name, conditions in self.rules.only_if.items():
            for other, condition in conditions.items():
                if name in self.places and other in self.places:
                    self._make_applicable(
                        x, filled, self.places[name], self.places[other], condition
                    )
        for j in self._with_holes:
            rows = np.flatnonzero(np.isnan(x[:, j]))
            filled[rows, j] = self._nearest(j, filled[rows, j])
        if self._systems and self.rules.only_if:
            is_zero = self._terms_that_do_not_apply(encoded, filled)
            x, filled[is_zero] = np.where(is_zero, 0, x), 0
        determined = np.zeros(x.shape, bool) if self._systems else None
        for columns, equations in self._systems:
            assert determined is not None
            rows = np.flatnonzero(np.isnan(x[:, columns]).any(axis=1))
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                cells = np.ix_(rows[start : start + _ROWS_AT_ONCE], columns)
                gaps = np.isnan(x[cells])
                solved, determined[cells] = self._solved(equations, columns, filled[cells], gaps)
                filled[cells] = np.where(gaps, solved, x[cells])
        return determined

    def narrow(
        self, x: Floats, filled: Floats, sides: list[Floats], determined: Mask | None
    ) -> None:
        """Bring the two bounds in to values that can be, but never past the fill."""
        lower, upper = sides
        for j in self._with_holes:
            values, rows = (
                self.allowed_values[j],
                np.flatnonzero(~np.isnan(lower[:, j]) & np.isnan(x[:, j])),
            )
            lower[rows, j] = values[
                np.searchsorted(values, lower[rows, j]).clip(max=len(values) - 1)
            ]
            upper[rows, j] = values[(np.searchsorted(values, upper[rows, j], "right") - 1).clip(0)]
        for columns, equations in self._systems:
            if equations.is_linear:
                self._narrow_by_sums(x, sides, columns, equations)
        if self._with_holes or self._systems:
            np.minimum(lower, filled, out=lower)
            np.maximum(upper, filled, out=upper)
        if determined is not None:
            lower[determined] = upper[determined] = filled[determined]
            for columns, equations in self._systems:
                self._widen_by_rounding(filled, sides, determined, columns, equations)

    def inapplicable(self, encoded: Encoded, filled: Floats) -> dict[str, Mask]:
        """For each column with conditions, the rows where it does not apply, by the fills too."""
        rules, masks = self.rules.only_if, {}
        for name, conditions in rules.items():
            tests = (self._holds(encoded, filled, *condition) for condition in conditions.items())
            masks[name] = np.any([test == 0 for test in tests], axis=0)
        # A question that follows from a skipped one is skipped too.
        for _ in rules:
            before = sum(map(np.count_nonzero, masks.values()))
            for name, conditions in rules.items():
                for other in conditions.keys() & masks.keys() & self.places.keys():
                    masks[name] |= masks[other] & np.isnan(encoded.x[:, self.places[other]])
            if before == sum(map(np.count_nonzero, masks.values())):
                break
        return {name: mask for name, mask in masks.items() if name in self.places}

    def broken(self, encoded: Encoded) -> Iterator[tuple[str, str, Mask]]:
        """Each rule that is about a row alone, by kind and column, with the rows that break it."""
        x, rules = encoded.x, self.rules
        for name, mask in self.inapplicable(encoded, x).items():
            yield "only_if", name, mask & ~np.isnan(x[:, self.places[name]])
        for name, (lower, upper) in rules.bounds.items():
            if name in self.places:
                values = np.asarray(x[:, self.places[name]], np.float64)
                slack = FLOAT32 * np.abs(values)
                yield "bounds", name, (values + slack < lower) | (values - slack > upper)
        for name in rules.values:
            values = np.asarray(x[:, (j := self.places[name])], np.float64)
            yield (
                "values",
                name,
                np.abs(self._nearest(j, values) - values) > FLOAT32 * np.abs(values),
            )
        for columns, equations in self._systems:
            assert self.resolution
            values = np.asarray(x[:, columns], np.float64)
            errors = self.resolution.steps[columns] / 2 + FLOAT32 * np.abs(np.nan_to_num(values))
            slack, _ = equations.slack(values, self.resolution.errors[columns], errors)
            for target, is_off in zip(
                equations.targets, (np.abs(equations.residuals(values)) > slack).T, strict=True
            ):
                yield "derived", equations.names[target], is_off

    def allowed(self, columns: Indices, values: Floats) -> Floats:
        """For some columns of an array, the nearest values that they can hold."""
        out = np.clip(values, self.domains.lower[columns], self.domains.upper[columns])
        for k, j in enumerate(columns.tolist()):
            decimals = self.resolution.decimals[j] if self.resolution else np.nan
            if j in self.allowed_values:
                out[:, k] = self._nearest(j, out[:, k])
            elif self.domains.whole[j] or decimals >= 0:
                rounded = out[:, k].round(0 if self.domains.whole[j] else int(decimals)) + 0.0
                out[:, k] = np.clip(rounded, self.domains.lower[j], self.domains.upper[j])
        return out

    @cached_property
    def _with_holes(self) -> list[int]:
        """The columns whose values are no mere range of whole numbers, as the domains hold."""
        return [
            j
            for j, values in self.allowed_values.items()
            if self.schema.used[j].levels
            or not (self.domains.whole[j] and (np.diff(values) == 1).all())
        ]

    @cached_property
    def _systems(self) -> list[tuple[Indices, Equations]]:
        """The formulas, in sets that share no column, each with its columns."""
        formulas = {name: Expression.of(text) for name, text in self.rules.derived.items()}
        if not formulas:
            return []
        uses = np.zeros((len(formulas), len(self.places)))
        for row, (name, formula) in zip(uses, formulas.items(), strict=True):
            row[[self.places[column] for column in (name, *formula.columns)]] = 1
        labels, systems = connected_components(uses @ uses.T)[1], []
        for label in np.unique(labels):
            columns = np.flatnonzero(uses[labels == label].any(axis=0))
            names = [self.schema.used_names[j] for j in columns]
            targets = [name for name, own in zip(formulas, labels, strict=True) if own == label]
            equations = Equations(
                names, [*map(names.index, targets)], [formulas[t] for t in targets]
            )
            systems.append((columns, equations))
        return systems

    def _terms_that_do_not_apply(self, encoded: Encoded, filled: Floats) -> Mask:
        """Those that add nothing to a total, as the wage of a partner that one does not have.

        The total and another term must apply: a non-smoker's age is no sum of two zeros.
        """
        skipped, is_zero = np.zeros((2, *filled.shape), bool)
        for name, rows in self.inapplicable(encoded, filled).items():
            skipped[:, self.places[name]] = rows & np.isnan(encoded.x[:, self.places[name]])
        for name, text in self.rules.derived.items():
            if (formula := Expression.of(text)).is_linear:
                terms = [self.places[column] for column in formula.columns]
                applies = ~skipped[:, self.places[name]] & ~skipped[:, terms].all(axis=1)
                is_zero[:, terms] |= skipped[:, terms] & applies[:, None]
        return np.asarray(is_zero)

    def _solved(
        self, equations: Equations, columns: Indices, filled: Floats, gaps: Mask
    ) -> tuple[Floats, Mask]:
        assert self.resolution
        errors = self.resolution.errors[columns].copy()
        for target, formula in zip(equations.targets, equations.formulas, strict=True):
            errors[target] *= 1 if formula.is_linear else _COMPUTED
        # The coarsest are fixed first, since a finer column can make up for their rounding.
        is_listed = np.isin(columns, [*self.allowed_values])
        is_computed = errors > self.resolution.errors[columns]
        decimals = np.nan_to_num(self.resolution.decimals[columns], nan=np.inf)
        order = np.lexsort((errors, decimals, ~is_listed, is_computed))
        bounds = self.domains.lower[columns], self.domains.upper[columns]
        values = np.asarray(filled, np.float64)
        return equations.solve(values, gaps, errors, order, partial(self.allowed, columns), bounds)

    def _widen_by_rounding(
        self,
        filled: Floats,
        sides: list[Floats],
        determined: Mask,
        columns: Indices,
        equations: Equations,
    ) -> None:
        """Shares that were rounded add up to 99.9 or 100.1, so the last is known only so well."""
        assert self.resolution
        rows, steps = (
            np.flatnonzero(determined[:, columns].any(axis=1)),
            self.resolution.steps[columns],
        )
        decimals = self.resolution.decimals[columns]
        units = np.nan_to_num(10.0**-decimals, nan=1e-150)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            cells = np.ix_(rows[start : start + _ROWS_AT_ONCE], columns)
            values = np.asarray(filled[cells], np.float64)
            slack, sizes = equations.slack(values, self.resolution.errors[columns], steps / 2)
            terms = np.sum(sizes * np.abs(values)[:, None], axis=2, keepdims=True)
            slack = slack[..., None] + _FORMULA_ERROR * terms * np.isnan(decimals)
            widths = (slack / np.where(sizes > 0, sizes, np.inf)).max(axis=1)
            widths = np.floor(widths / units) * units
            for side, way in zip(sides, (-1, 1), strict=True):
                ends = np.where(widths > 0, self.allowed(columns, values + way * widths), values)
                side[cells] = np.where(determined[cells], ends, side[cells])

    def _narrow_by_sums(
        self, x: Floats, sides: list[Floats], columns: Indices, equations: Equations
    ) -> None:
        """By interval arithmetic: a part is no more than its total leaves for it."""
        given = np.asarray(x[:, columns], np.float64)
        ends = [
            np.where(np.isnan(given), end[columns], given)
            for end in (self.domains.lower, self.domains.upper)
        ]
        origin = np.zeros((1, len(columns)))
        for weights, constant in zip(
            equations.slopes(origin, origin[0])[0], equations.residuals(origin)[0], strict=True
        ):
            terms = np.flatnonzero(weights)
            low, high = np.sort([end[:, terms] * weights[terms] for end in ends], axis=0)
            for k, term in enumerate(terms):
                rest = (np.delete(side, k, axis=1).sum(axis=1) for side in (low, high))
                least, most = np.sort(
                    [-(constant + total) / weights[term] for total in rest], axis=0
                )
                for side in sides:
                    j, gaps = columns[term], np.isnan(given[:, term])
                    side[gaps, j] = np.clip(side[gaps, j], least[gaps], most[gaps])

    def _nearest(self, column: int, values: Floats) -> Floats:
        allowed = self.allowed_values[column]
        if self.schema.level_counts[
            column
        ]:  # Levels have no order, and the first is the commonest.
            return np.where(np.isin(values, allowed) | np.isnan(values), values, allowed[0])
        nearest = allowed[np.searchsorted((allowed[1:] + allowed[:-1]) / 2, values)]
        return np.where(np.isnan(values), np.nan, nearest)

    def _codes(self, column: int, condition: Condition) -> Floats:
        """Those of a column's levels that meet a condition."""
        levels, name = self.schema.used[column].levels, self.schema.used_names[column]
        meets = holds(condition, Labels([*levels], np.arange(len(levels))), name)
        return np.flatnonzero(meets).astype(np.float64)

    def _holds(self, encoded: Encoded, filled: Floats, name: str, condition: Condition) -> Floats:
        """By a column's cells, and by its fills where it has gaps."""
        place = encoded.positions[self.schema.names.index(name)]
        found = (
            np.full(len(filled), np.nan)
            if place is None
            else holds(condition, encoded.table.cells(place), name)
        )
        if name in self.places and len(rows := np.flatnonzero(np.isnan(found))):
            column, values = (
                self.schema.used[self.places[name]],
                np.asarray(filled[rows, self.places[name]], np.float64),
            )
            if column.levels:
                found[rows] = np.where(
                    np.isnan(values),
                    np.nan,
                    np.isin(values, self._codes(self.places[name], condition)),
                )
            else:
                found[rows] = holds(condition, np.asarray(column.decode(values)), name)
        return found

    def _make_applicable(
        self, x: Floats, filled: Floats, column: int, other: int, condition: Condition
    ) -> None:
        """An answer shows that its question applied, so the other column's fill must agree."""
        rows = np.flatnonzero(~np.isnan(x[:, column]) & np.isnan(x[:, other]))
        values, of = np.asarray(filled[rows, other], np.float64), self.schema.used[other]
        if of.levels or isinstance(condition, list):
            numbers = [value for value in condition if not isinstance(value, str)]
            allowed = self._codes(other, condition) if of.levels else np.array(numbers, np.float64)
            if len(allowed):
                distances = np.abs(values[:, None] - allowed)
                filled[rows, other] = allowed[
                    (distances if not self.schema.level_counts[other] else distances > 0).argmin(
                        axis=1
                    )
                ]
            return
        for sign, number in comparisons_of(condition):
            way = 1 if sign[0] == ">" else -1
            border = number if "=" in sign else float(np.nextafter(number, way * np.inf))
            border = way * np.ceil(way * border) if self.domains.whole[other] else border
            values = way * np.maximum(way * values, way * border)
        filled[rows, other] = values
