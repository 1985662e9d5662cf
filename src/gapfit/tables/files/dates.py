"""Dates and times in their common spellings."""

from itertools import product
from typing import Literal, TypeAlias

import polars as pl

Order: TypeAlias = Literal["dmy", "mdy", "ymd"]

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"\d{1,2}([:.]\d\d){1,2}([.,]\d+)?( ?(?i:[ap]m))?"
_DAY = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        r"\d\d?[-/.]\d\d?[-/.](\d\d){1,2}",
        rf"\d\d?[-/. ]+{_MONTH}[-/. ]+\d+",
        rf"{_MONTH} \d\d?,? \d{{4}}",
    ]
)
DATE_LIKE = rf"^({_DAY})(,?[ T]{_CLOCK}.*)?$|^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?(?i:[ap]m))?$"

_YEARS = ("%y", "%Y")  # Two digits come first, since %Y takes 24 for the year 24.
_DAYS: dict[Order | None, list[str]] = {
    None: [
        *(f"%d{gap}%b{gap}{year}" for gap, year in product("- /", _YEARS)),
        *("%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    ],
    "dmy": [f"%d{gap}%m{gap}{year}" for gap, year in product("/.-", _YEARS)],
    "mdy": [f"%m{gap}%d{gap}{year}" for gap, year in product("/-", _YEARS)],
    "ymd": ["%y-%m-%d"],
}
_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"]
# polars parses a fixed number of digits five times as fast as any number.
_TIMES = [
    "%H:%M:%S",
    "%H:%M",
    "%H:%M:%S.%3f",
    "%H:%M:%S.%6f",
    "%H:%M:%S%.f",
    "%H.%M.%S",
    "%I:%M:%S %p",
    "%I:%M %p",
]


def readings(text: pl.Series) -> dict[Order | None, pl.Series]:
    """Every way in which the whole column is dates or times. Its order may be open."""
    present = text.drop_nulls()
    if present.is_empty() or not present[:1].str.contains(DATE_LIKE)[0]:
        return {}
    if present[:1].str.contains(r"^\d{4}")[0]:
        found = _dates(text, _YEAR_FIRST)
        found = _with_zone(text) if found is None else found
        return {} if found is None else {None: found}
    # 10.03.04 is a date, but 18.00.00 a time.
    by_order = {order: _dates(text, days) for order, days in _DAYS.items()}
    if dates := {order: own for order, own in by_order.items() if own is not None}:
        return dates
    times = pl.select(pl.coalesce(text.str.to_time(t, strict=False) for t in _TIMES)).to_series()
    return {None: times} if times.null_count() == text.null_count() else {}


def _dates(text: pl.Series, days: list[str]) -> pl.Series | None:
    """The column under the first spelling of days that fits. Midnight may be left unwritten."""
    ends = pl.concat([text.drop_nulls().head(3), text.drop_nulls().tail(3)])
    for day in days:
        shapes = [day, *(day + gap + time for gap, time in product((" ", "T", ", "), _TIMES))]
        if _parsed(ends, shapes) is not None and (found := _parsed(text, shapes)) is not None:
            has_times = ends.str.contains(":").any() or (found.dt.truncate("1d") != found).any()
            return found if has_times else found.dt.date()
    return None


def _parsed(text: pl.Series, shapes: list[str]) -> pl.Series | None:
    found = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    # Trying a shape on one cell is far cheaper than on all of them.
    while (left := text.filter(found.is_null()).drop_nulls()).len():
        tries = (s for s in shapes if not _as(left[:1], s).has_nulls())
        if (shape := next(tries, None)) is None:
            return None
        found = found.fill_null(_as(text, shape))
    return found


def _as(text: pl.Series, shape: str) -> pl.Series:
    return text.str.to_datetime(shape, time_unit="us", strict=False, cache=False)


def _with_zone(text: pl.Series) -> pl.Series | None:
    try:
        return text.str.to_datetime(time_zone="UTC")
    except pl.exceptions.PolarsError:
        return None
