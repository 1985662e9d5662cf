"""Delta adjustment: shifting finished draws, to ask what follows if gaps are not at random.

A number is shifted by its delta, and a level's log odds are. The random numbers do not depend on
the deltas, so that an estimate moves steadily with them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gapfit.errors import GapfitError, listed
from gapfit.impute.chained.conditionals import Candidates, spike_numbers
from gapfit.impute.enforcement import Enforcement
from gapfit.impute.formula import ordered_levels
from gapfit.numerics.arrays import Floats, Indices, Mask, draw_categories
from gapfit.numerics.chained.clusters import Clusters
from gapfit.tables.cells import spelling

Delta: TypeAlias = Mapping[str | int, float | Mapping[Any, float]]
"""For each column its shift or, for a category, perhaps a shift for some of its levels."""


@dataclass(frozen=True, eq=False)
class Shift:
    """Of one `column` in some `rows`: by a `size`, or by `log_odds` for its encoded `levels`."""

    column: int
    rows: Indices
    size: float
    levels: Floats | None = None
    log_odds: Floats | None = None


@dataclass(frozen=True, eq=False)
class Shifts:
    """Those of a table whose draws keep to these rules."""

    enforcement: Enforcement
    shifts: list[Shift]

    @classmethod
    def of(cls, enforcement: Enforcement, drawn: Mask, delta: Delta | None, where: Any) -> "Shifts":
        """`drawn` marks the cells that get draws. `where` marks rows."""
        if delta is None and where is not None:
            raise GapfitError("where= picks the rows that delta= shifts: give that too.")
        if not isinstance(delta, Mapping | None):
            raise GapfitError(f"delta must be a dict, such as {{'wage': -5}}, not {delta!r}.")
        schema, chosen, shifts = enforcement.encoded.schema, _row_mask(where, len(drawn)), []
        for key, size in (delta or {}).items():
            (name,) = schema.names_of(key)
            if name not in schema.used_names:
                raise GapfitError(f"{name!r} gets no draws to shift ({schema.set_aside[name]}).")
            j, rows = schema.used_names.index(name), chosen
            if name in enforcement.rules.constant_in_group:
                clusters = Clusters.of(enforcement.units)
                rows = clusters.sums(chosen.astype(float))[clusters.codes] > 0
            shifts.append(_shift(enforcement, j, np.flatnonzero(drawn[:, j] & rows), size))
        return cls(enforcement, shifts)

    def apply(
        self, table: Floats, chances: Callable[[int, Indices], Candidates], rng: np.random.Generator
    ) -> None:
        """In place. `chances` gives those that some rows of a column of levels were drawn with."""
        moved = np.zeros(table.shape, bool)
        seed = int(rng.integers(2**62))
        for shift in self.shifts:
            if not (len(shift.rows) and (shift.size or np.any(shift.log_odds))):
                continue
            cells = shift.rows, shift.column
            uniforms = np.random.default_rng([seed, shift.column]).random((2, len(table)))
            uniforms, moved[cells] = uniforms[:, shift.rows], True
            if shift.levels is None:
                table[cells] = self._numbers(shift, table[cells], uniforms[0])
            else:
                found = chances(shift.column, shift.rows)
                table[cells] = _levels(shift, table[cells], found, uniforms)
        if moved.any():
            self.enforcement.hold_shifted(table, moved)

    def _numbers(self, shift: Shift, values: Floats, uniforms: Floats) -> Floats:
        """A value that the column cannot hold is rounded at random, which keeps the mean."""
        constraints, j = self.enforcement.constraints, shift.column
        name, x = constraints.schema.used_names[j], self.enforcement.encoded.x[:, j]
        seen, shifted = np.unique(x[~np.isnan(x)]), values + shift.size
        grid = seen if name in constraints.rules.discrete else constraints.allowed_values.get(j)
        if grid is not None and len(grid):
            places = np.interp(shifted, grid, np.arange(len(grid)))
            return np.asarray(grid[np.floor(places + uniforms).astype(int).clip(max=len(grid) - 1)])
        lower, upper = constraints.domains.lower[j], constraints.domains.upper[j]
        if constraints.domains.whole[j]:
            shifted = np.floor(shifted + uniforms)
        if len(seen) and seen[0] > 0 == lower:  # A positive column stays so, and keeps its log.
            lower = np.minimum(values, seen[0])
        shifted = np.clip(shifted, lower, upper)
        if spikes := constraints.rules.spikes.get(name):
            return np.where(spike_numbers(values, np.array(spikes)) > 0, values, shifted)
        return np.asarray(shifted)


def _levels(shift: Shift, drawn: Floats, found: Candidates, uniforms: Floats) -> Floats:
    """By maximal coupling: as few cells change as can, and those go to levels that gained."""
    assert shift.levels is not None
    assert shift.log_odds is not None
    assert found.chances is not None
    logs = np.interp(found.values, shift.levels, shift.log_odds)
    before = found.chances / found.chances.sum(axis=1, keepdims=True) + 1e-300
    after = before * np.exp(logs - logs.max())
    after /= after.sum(axis=1, keepdims=True)
    drawn_cells = np.arange(len(drawn)), np.abs(drawn[:, None] - found.values).argmin(axis=1)
    other = draw_categories(np.maximum(after - before, 0) + 1e-300, uniforms[1][:, None])
    return np.where(
        uniforms[0] * before[drawn_cells] <= after[drawn_cells], drawn, found.values[other]
    )


def _shift(enforcement: Enforcement, j: int, rows: Indices, size: Any) -> Shift:
    constraints, encoded = enforcement.constraints, enforcement.encoded
    column, by_level = constraints.schema.used[j], isinstance(size, Mapping)
    for number in size.values() if by_level else [size]:
        if not (isinstance(number, Real) and np.isfinite(float(number))):
            raise GapfitError(f"The delta of {column.name!r} must be a number, not {number!r}.")
    values = constraints.allowed_values.get(
        j, np.arange(2 * int(constraints.domains.flags[j]), dtype=np.float64)
    )
    if not (column.levels or len(values) == 2):
        if by_level:
            raise GapfitError(f"{column.name!r} holds numbers: its delta is one number.")
        return Shift(j, rows, float(size))
    levels = [*(column.levels or values.tolist())]
    codes, spelt = (
        np.arange(len(levels), dtype=np.float64) if column.levels else values,
        [*map(spelling, levels)],
    )
    if by_level:
        sizes = {spelling(level): float(number) for level, number in size.items()}
        if unknown := sorted(sizes.keys() - spelt):
            raise GapfitError(
                f"{column.name!r} has no level {listed(unknown)}, only {listed(levels)}."
            )
        return Shift(j, rows, 0.0, codes, np.array([sizes.get(level, 0.0) for level in spelt]))
    if column.is_ordered or not column.levels:
        return Shift(j, rows, 0.0, codes, float(size) * np.arange(len(levels), dtype=np.float64))
    position = encoded.schema.of_used(encoded.positions)[j]
    first = (
        min(spelt)
        if position is None
        else spelling(ordered_levels(encoded.table, position, levels)[0])
    )
    return Shift(j, rows, 0.0, codes, float(size) * (np.array(spelt) != first))


def _row_mask(where: Any, rows: int) -> Mask:
    if where is None:
        return np.ones(rows, bool)
    mask = np.asarray(where)
    if mask.dtype != bool or mask.shape != (rows,):
        raise GapfitError(
            f"where must be True or False for each of the {rows:,} rows, with no gaps."
        )
    return mask
