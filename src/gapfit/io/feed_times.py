"""The times of a live feed's lines.

A column's plan waits for evidence, and one garbled cell can turn it into text. A time is needed at
once, so each cell is read by itself, as the training file wrote its times. One that cannot be read
is a gap.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_

import polars as pl

from gapfit.io import dates
from gapfit.io.block import RawColumn
from gapfit.io.options import ReadOptions
from gapfit.io.plan import Kind
from gapfit.notices import Code, warn
from gapfit.tables.nulls import nulled
from gapfit.tables.times import TimeFormat

_KINDS = {"dates": None, "month_name": Kind.TEXT}  # Every other form is a number.


class FeedTimes:
    """Reads the columns of the `time`, each in its form."""

    def __init__(self, time: TimeFormat, options: ReadOptions) -> None:
        self.names = time.columns
        self._readers = [
            _Reader(name, options, _KINDS.get(form, Kind.FLOAT))
            for name, form in zip(time.columns, time.forms, strict=True)
        ]

    def read(self, cells: Mapping[str, RawColumn]) -> list[pl.Series]:
        """Those that are among the cells. The parts of a time are known only together."""
        found = [r.read(cells[r.name]) for r in self._readers if r.name in cells]
        if len(found) < 2:
            return found
        is_unknown = reduce(or_, (column.is_null() for column in found))
        return [nulled(column, is_unknown) for column in found]


@dataclass(eq=False)
class _Reader:
    """Unless it is given, the column's `kind` is that of its first cell that is a time."""

    name: str
    options: ReadOptions
    kind: Kind | None
    has_warned: bool = False

    def read(self, cells: RawColumn) -> pl.Series:
        self.kind = self.kind or self._first_kind(cells)
        values = self._values(cells, self.kind or Kind.DATETIME)
        if not self.has_warned and (is_unread := cells.unread(values)) is not None:
            self.has_warned = True
            warn(Code.NO_TIME, [self.name], text=cells.text.filter(is_unread)[0][:40])
        return values.alias(self.name)

    def _first_kind(self, cells: RawColumn) -> Kind | None:
        kinds = Kind.DATETIME, Kind.TIME, Kind.DURATION
        read = {kind: self._values(cells, kind).is_not_null().arg_true() for kind in kinds}
        firsts = {kind: rows[0] for kind, rows in read.items() if len(rows)}
        if (kind := min(firsts, key=firsts.__getitem__, default=None)) is not Kind.DATETIME:
            return kind
        return Kind.ZONED if re.search(dates.ZONE, cells.text[firsts[kind]]) else kind

    def _values(self, cells: RawColumn, kind: Kind) -> pl.Series:
        memory, conventions = self.options.memory_of(self.name), self.options.conventions
        if kind is Kind.TEXT:
            return cells.text
        if kind is Kind.FLOAT:
            numbers = cells.plain_numbers(memory.decimal or conventions.decimal or ".")
            return numbers.set(numbers.is_infinite().fill_null(False), None)
        if kind in (Kind.TIME, Kind.DURATION):
            return cells.as_dates("time" if kind is Kind.TIME else "duration")
        order = self.options.given.dates or memory.dates or conventions.dates or "ymd"
        values = cells.as_dates(order)
        return values.dt.replace_time_zone("UTC") if kind is Kind.ZONED else values
