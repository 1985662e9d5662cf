"""A block of rows under a plan: its typed table, and what it takes to write that back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from gapfit.io.block import Block
from gapfit.io.plan import ColumnPlan, ParsedColumn, Plan
from gapfit.io.precision import Allowed, Precision
from gapfit.io.spellings import Spellings
from gapfit.numerics.threads import in_threads
from gapfit.tables.cells import gaps_in
from gapfit.tables.nulls import nulled

_ROWS_WORTH_THREADS = 10_000  # On fewer, starting threads costs more than it saves.


@dataclass(frozen=True, eq=False)
class Chunk:
    """The `precisions` and `spellings` are the whole file's. `first_row` counts from zero."""

    block: Block
    plan: Plan
    first_row: int = 0
    precisions: dict[str, Precision] = field(default_factory=dict)
    spellings: dict[str, Spellings] = field(default_factory=dict)

    @cached_property
    def parsed(self) -> dict[str, ParsedColumn]:
        def parse(column: ColumnPlan) -> ParsedColumn:
            j = column.position
            return column.parse(self.block.columns[j], self.block.locked.get(j))

        columns = in_threads(parse, self.plan.columns, self.block.length > _ROWS_WORTH_THREADS)
        return dict(zip(self.plan.names, columns, strict=True))

    @cached_property
    def table(self) -> pl.DataFrame:
        """As a model takes it: a column under `limits` is text."""
        return pl.DataFrame([column.with_limits for column in self.parsed.values()])

    @property
    def values(self) -> pl.DataFrame:
        """The table with numbers in a column under `limits`, and gaps for its censored cells."""
        return pl.DataFrame([column.values for column in self.parsed.values()])

    @cached_property
    def plans(self) -> dict[str, ColumnPlan]:
        return {column.name: column for column in self.plan.columns}

    @property
    def row_numbers(self) -> pl.Series:
        """Each data row's number in the file, counting from 1."""
        return pl.Series("row", self.first_row + 1 + self.block.places, pl.Int64)

    def raw(self, name: str) -> pl.Series:
        """A column's cells as the file has them."""
        return self.block.columns[self.plans[name].position].raw

    def rounded(self, table: pl.DataFrame, allowed: Mapping[str, Allowed]) -> pl.DataFrame:
        """With no more decimals in a column than the file has, or than what is `allowed` needs."""
        return pl.DataFrame(
            [self.precisions[c.name].rounded(c, allowed.get(c.name)) for c in table]
        )

    def without_kept(self, column: pl.Series) -> pl.Series:
        """A column of results, less those for cells that are no gaps though they have no value."""
        kept = self.parsed[column.name].kept
        return column if kept is None else nulled(column, kept)

    def updated(self, result: pl.DataFrame) -> pl.DataFrame:
        """The table with the fills, or the new gaps, of a `result`, where the file may take them.

        Whole numbers stay whole, and observed ones keep all their digits.
        """
        return pl.DataFrame([self._updated(column).alias(column.name) for column in result])

    def with_empty_rows(self, table: pl.DataFrame) -> pl.DataFrame:
        """A table with a row for each data row, and the file's empty rows put back as nulls."""
        if not len(self.block.empty):
            return table
        order = pl.Series(np.argsort(np.concatenate([self.block.places, self.block.empty])))
        order = order.set(order >= len(table), None)
        return pl.DataFrame([column.alias("").gather(order).alias(column.name) for column in table])

    def _updated(self, column: pl.Series) -> pl.Series:
        name, read = column.name, self.parsed[column.name].values.alias("")
        column = self.without_kept(column).alias("")
        is_changed = gaps_in(read) != gaps_in(column)
        if (locked := self.block.locked.get(self.plans[name].position)) is not None:
            is_changed &= ~locked
        new = column.filter(is_changed)
        if new.null_count() == len(new):
            return nulled(read, is_changed) if len(new) else read
        if read.dtype.is_integer() and new.dtype.is_float():
            least, most = (bound.item() for bound in (read.lower_bound(), read.upper_bound()))
            whole = new.round().cast(read.dtype, strict=False)
            whole = whole.fill_null(
                pl.select(pl.when(new < 0).then(least).otherwise(most)).to_series()
            )
            return read.clone().scatter(np.flatnonzero(is_changed), whole.cast(read.dtype))
        return column
