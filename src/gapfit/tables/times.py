"""The columns that say when a row was taken, and from which unit."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from gapfit.errors import GapfitError
from gapfit.numerics.arrays import Floats
from gapfit.tables.cells import Cells, Labels, is_number
from gapfit.tables.frames import Table

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME_NAME = re.compile(
    r"(?i)^(t|ts|step|day|hour|minute|second|year|epoch)s?$|^(date|time(stamp)?|elapsed)([\W_]|$)|timestamp"
)
_STAMP_NAME = re.compile(r"(?i)date|time|epoch|(^|_)(ts|at)$")
_IN_ORDER = 200


def time_column(table: pl.DataFrame, group: str | None) -> str | None:
    """The column of dates, or of numbers under a name like "time", that is in order.

    Of several, it is the one with the most distinct values, and then the first.
    """
    found = {}
    for column in table:
        is_named = column.dtype.is_numeric() and _TIME_NAME.search(column.name)
        if column.name != group and (is_named or column.dtype in (pl.Date, pl.Datetime, pl.Time)):
            units = table[group] if group else pl.zeros(len(table), eager=True)
            rows = pl.DataFrame({"at": column.to_physical().cast(pl.Float64), "unit": units})
            steps = rows.drop_nulls().select(pl.col("at").diff().over("unit").sign())["at"]
            forward, back = (steps > 0).sum(), (steps < 0).sum()
            # A clock may be put back now and then, and a log may run from the newest row.
            is_in_order = min(forward, back) * _IN_ORDER < max(forward, back)
            if is_in_order and 2 * column.count() > len(table):
                found[column.name] = column.n_unique()
    return max(found, key=found.__getitem__, default=None)


def is_timestamps(name: str, values: Floats) -> bool:
    """Whether numbers are dates in disguise, such as 20240331 or seconds since 1970."""
    return bool(_STAMP_NAME.search(name) and np.fmin.reduce(values) > 1.9e7)


def moments(table: Table, position: int) -> Floats:
    """A column's seconds. Beside a column of days, times of day belong to them, and the reverse."""
    own, partners = table.cells(position), {date: time, time: date}
    for j in (position + 1, position - 1):
        if (
            _kind(own) in partners
            and 0 <= j < len(table.names)
            and _kind(table.cells(j)) is partners[_kind(own)]
        ):
            return seconds_of(own) + seconds_of(table.cells(j))
    return seconds_of(own)


def _kind(cells: Cells) -> type:
    """The type of the values. Datetimes that are all midnight are days, as pandas has them."""
    if not isinstance(cells, Labels) or not cells.values:
        return float
    is_days = all(isinstance(v, date) and _seconds(v) % 86_400 == 0 for v in cells.values[:100])
    return date if is_days else type(cells.values[0])


def seconds_of(cells: Cells) -> Floats:
    """Numbers as they are, and dates, times and durations in seconds. Gaps give NaN."""
    return cells.mapped(map(_seconds, cells.values)) if isinstance(cells, Labels) else cells


def _seconds(value: Any) -> float:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            # Sorted as text, 10/03/2004 would come before 11/01/2003.
            raise GapfitError(
                f"The time {value!r} cannot be put in order: give numbers, or dates like "
                "2024-03-31, or say which of day and month is first with --dates."
            ) from None
    if isinstance(value, np.datetime64):
        value = value - np.datetime64(0, "s")
    match value:
        case np.timedelta64():
            return float(value / np.timedelta64(1, "s"))
        case datetime():
            return (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH).total_seconds()
        case date():
            return _seconds(datetime.combine(value, time()))
        case time():
            return _seconds(datetime.combine(_EPOCH, value))
        case timedelta():
            return value.total_seconds()
    if hasattr(value, "start_time"):  # A period of pandas.
        return _seconds(value.start_time)
    if not is_number(value):
        raise GapfitError(f"The time {value!r} cannot be put in order: give numbers or dates.")
    return float(value)
