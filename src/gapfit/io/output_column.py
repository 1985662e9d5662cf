"""A column on its way to a file, in each form that a format may need."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from gapfit.io import numbers
from gapfit.io.chunk import Chunk
from gapfit.io.dates import elapsed_text
from gapfit.io.evidence import PADDED
from gapfit.io.plan import ColumnPlan, Kind
from gapfit.io.precision import Precision
from gapfit.io.spellings import Spellings
from gapfit.numerics.arrays import Mask
from gapfit.tables.cells import gaps_in
from gapfit.tables.nulls import nulled


@dataclass(frozen=True, eq=False)
class Edits:
    """Which of a column's cells change, with their new `text` and their `cells` for a sheet."""

    is_changed: Mask
    text: pl.Series
    cells: list[str | float | bool | None]


@dataclass(frozen=True, eq=False)
class OutputColumn:
    """`values` has a row for each of the chunk's, once or several times over.

    One that comes from the input has its `plan`, and its cells stay as they were unless they were
    filled or hidden, or are among its `edits`. If it `is_verbatim`, not even the words for its
    gaps may go.
    """

    name: str
    values: pl.Series
    chunk: Chunk
    plan: ColumnPlan | None
    is_verbatim: bool = False
    edits: Edits | None = None

    @property
    def is_from_text(self) -> bool:
        return self.plan is not None and self.plan.kind is not Kind.STORED

    @cached_property
    def raw(self) -> pl.Series:
        assert self.plan is not None
        return self._repeated(self.chunk.raw(self.plan.name))

    @cached_property
    def is_changed(self) -> Mask:
        assert self.plan is not None
        if self.edits:
            return self.edits.is_changed
        read = self._repeated(self.chunk.parsed[self.plan.name].values)
        return np.asarray(gaps_in(read) != gaps_in(self.values))

    @cached_property
    def spelt_changes(self) -> pl.Series:
        """The changed cells, written as the file writes the others."""
        assert self.plan is not None
        if self.edits:
            return self.edits.text
        changes = self.values.filter(self.is_changed)
        if not changes.dtype.is_numeric():
            return self.chunk.spellings.get(self.plan.name, Spellings()).spelt(changes)
        precision = self.chunk.precisions.get(self.plan.name, Precision())
        return precision.as_text(changes, self.plan.mark or self.chunk.plan.mark)

    def needs_quotes(self, habits: Mapping[int, bool]) -> pl.Series:
        """The cells to quote, by the `habits` of the file's columns. Text follows other text's."""
        if self.plan is None:
            return pl.Series([False]).new_from_index(0, len(self.values))
        is_like_others = self.plan.kind is Kind.TEXT and any(habits.values())
        return self.values.is_not_null() & habits.get(self.plan.position, is_like_others)

    @property
    def text(self) -> pl.Series:
        """For a text file, which takes a column without a decimal comma as it is."""
        if self.is_from_text:
            text = self.raw.clone().scatter(np.flatnonzero(self.is_changed), self.spelt_changes)
            return text.set((text == "").fill_null(False), None)
        values = self.typed
        if values.dtype == pl.Duration:
            return elapsed_text(values)
        return Precision().as_text(values, ",") if self.chunk.plan.mark == "," else values

    @cached_property
    def typed(self) -> pl.Series:
        """The values. Text is as the file has it, though reading stripped it or put it right."""
        if self.plan is None or not self.is_from_text:
            return self.raw if self.plan and self.is_verbatim and not self.edits else self.values
        if self.plan.kind is not Kind.TEXT or self.values.dtype != pl.String:
            return self.values
        is_as_written = self._is_filled if self.is_verbatim else self.values.is_not_null()
        text = self.raw.zip_with(is_as_written, self.values)
        return text.scatter(np.flatnonzero(self.is_changed), self.spelt_changes)

    @cached_property
    def unheld(self) -> pl.Series:
        """The text of the cells that say more than their values do, and else null."""
        if self.plan is None or not self.is_from_text or self.plan.kind is Kind.TEXT:
            return pl.Series(dtype=pl.String).clear(len(self.values))
        parsed, text = self.chunk.parsed[self.plan.name], self.raw.str.strip_chars()
        is_unheld = self.values.is_null() & self.is_verbatim
        if parsed.kept is not None:
            is_unheld |= self._repeated(pl.Series(parsed.kept)) & ~text.is_in(list(self.plan.gaps))
        if self.plan.flagged:
            is_unheld |= text.str.contains(numbers.FLAG) & self.values.is_not_null()
        if self.plan.padded and self.is_verbatim:
            is_unheld |= text.str.contains(PADDED)
        is_unheld = is_unheld.fill_null(False) & self._is_filled & pl.Series(~self.is_changed)
        return nulled(self.raw, ~is_unheld)

    @property
    def _is_filled(self) -> pl.Series:
        return self.raw.str.contains(r"\S").fill_null(False)

    def _repeated(self, column: pl.Series) -> pl.Series:
        return pl.concat([column.alias("")] * max(len(self.values) // max(len(column), 1), 1))
