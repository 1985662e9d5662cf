"""The values of a live feed's lines, by the plan so far."""

import numpy as np
import polars as pl

from gapfit.io.block import Block, RawColumn
from gapfit.io.chunk import Chunk
from gapfit.io.evidence import Evidence
from gapfit.io.plan import Kind, Plan
from gapfit.notices import Code, warn
from gapfit.numerics.arrays import LARGEST
from gapfit.tables.nulls import nulled

_MOST_PARSED_TOGETHER = 200  # Lines. With more, a column at a time is as quick.
_LARGEST_PLAIN = 2**53  # Beyond it, a float loses a whole number's last digits.


def usable_values(block: Block, plan: Plan) -> list[pl.Series]:
    """The plan's columns, with a warning for each kind of cell that is no reading."""
    chunk = Chunk(block, plan)
    return [_usable(chunk, name) for name in plan.names]


def plain_values(block: Block, plan: Plan, evidence: list[Evidence]) -> list[pl.Series] | None:
    """The same, if the cells are plain readings that can teach the plan nothing. Else None.

    They are parsed together, since a few lines cost far more in calls than in cells.
    """
    columns, marks = plan.columns, {column.mark or "." for column in plan.columns}
    if len(marks) != 1 or not 0 < len(block.places) <= _MOST_PARSED_TOGETHER:
        return None
    if not all(column.kind.is_numeric for column in columns):
        return None
    cells = RawColumn(pl.concat([block.columns[column.position].raw for column in columns]))
    values = cells.plain_numbers(marks.pop())
    x = values.to_numpy().reshape(len(columns), -1)
    has_mark = cells.raw.str.contains("[.,eE]").fill_null(False).to_numpy().reshape(x.shape)
    is_open = [not evidence[column.position].needed_marks for column in columns]
    codes = [code for column in columns for code in column.declared.codes]
    is_odd = np.isin(x, codes) | (np.abs(x) >= _LARGEST_PLAIN)
    if cells.unread(values) is not None or has_mark[is_open].any() or is_odd.any():
        return None
    found = [pl.Series(c.name, row, nan_to_null=True) for c, row in zip(columns, x, strict=True)]
    return [
        one.cast(pl.Int64) if column.kind is Kind.INTEGER else one
        for column, one in zip(columns, found, strict=True)
    ]


def _usable(chunk: Chunk, name: str) -> pl.Series:
    """A column's values, with a warning for each kind of cell that is no reading."""
    parsed = chunk.parsed[name]
    values, sent = parsed.values.alias(""), [*parsed.gap_words, *parsed.kept_words]
    if values.dtype == pl.Float64 and (is_absurd := values.abs() > LARGEST).any():
        sent += chunk.raw(name).filter(is_absurd).to_list()
        values = nulled(values, is_absurd.fill_null(False))
    for cell in sent:
        warn(Code.NO_READING, [name], text=cell[:40])
    return values.alias(name)
