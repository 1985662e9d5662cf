"""Dates, times of day and durations in their common spellings.

A cell's format follows from its own shape, so that it reads the same whatever stands beside it.
"""

import re
from typing import Literal, TypeAlias

import polars as pl

from gapfit.tables.conventions import Order
from gapfit.tables.nulls import nulled
from gapfit.tables.text_patterns import DATE_LIKE, ELAPSED, MONTH

DateForm: TypeAlias = Order | Literal["time", "duration"]
"""A way to read a column. Dates that leave no doubt, such as 2024-03-31, read under every order."""

ORDERS: tuple[Order, ...] = ("dmy", "mdy", "ymd")
FORMS: tuple[DateForm, ...] = (*ORDERS, "time", "duration")
ZONE = r":[0-9.,]+( ?[AaPp][Mm])? ?(Z|UTC|GMT|[-+][0-9:]{2,5})$"

_CLOCK = re.compile(r"\d\d?([:.])\d\d(\1\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_MOMENT = re.compile(
    r"(?P<day>.+?)((?P<gap>,? |T)(?P<clock>\d\d?[:.]\d\d[\d:.,]*( ?[AaPp][Mm])?)"
    r"(?P<zone> ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?))?)?"
)
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?")
_ALL_DIGITS = re.compile(r"\d\d?([-/.])\d\d?\1(\d\d|\d{4})")
_DAY_FIRST = re.compile(rf"\d\d?([-/. ]+)({MONTH})([-/. ]+)(\d\d|\d{{4}})")
_MONTH_FIRST = re.compile(rf"({MONTH}) \d\d?(,?) \d{{4}}")
_SHAPES_TRIED = 1000  # Distinct cells: plenty to meet each layout that a column has.
_DTYPES = {"time": pl.Time(), "duration": pl.Duration("us")}


def is_unambiguous(cell: str) -> bool:
    """Whether it is a date that reads the same under every order."""
    formats = {_format(cell, order) for order in ORDERS}
    return len(formats) == 1 and None not in formats


def parse(text: pl.Series, form: DateForm) -> pl.Series:
    """The stripped cells in this form, and null where they are not. Times with a zone are UTC's.

    >>> parse(pl.Series(["3/2/24", "31/03/2024 18:00", "3/31/24"]), "dmy").cast(str).to_list()
    ['2024-02-03 00:00:00.000000', '2024-03-31 18:00:00.000000', None]
    """
    if form == "duration":
        return _durations(text)
    found = pl.Series(dtype=_DTYPES.get(form, pl.Datetime("us"))).clear(len(text))
    places = text.is_not_null().arg_true()
    left = text.drop_nulls()
    is_sifted = False
    while len(left):
        cell = left[0]
        is_done = pl.zeros(len(left), pl.Boolean, eager=True)
        if (shape := _format(cell, form)) is not None:
            values = _parse_as(left, shape, form)
            if len(left) == len(text) and not values.has_nulls():
                return values
            is_done = values.is_not_null()
            found.scatter(places.filter(is_done), values.drop_nulls())
        # What has this cell's shape and did not parse never will, such as a 13th month.
        is_done |= left.str.contains(_shape_of(cell[:60]))
        if not is_sifted:
            is_done, is_sifted = is_done | ~left.str.contains(DATE_LIKE), True
        is_done[0] = True
        places, left = places.filter(~is_done), left.filter(~is_done)
    return found


def spelt_like(values: pl.Series, examples: pl.Series, form: DateForm) -> pl.Series:
    """Dates or times of day, each written as the stripped cell beside it in `examples` is.

    A time takes its example's zone. Whether numbers have leading zeros is judged on all of them.

    >>> values = parse(pl.Series(["2024-03-02 07:00"]), "ymd")
    >>> spelt_like(values, pl.Series(["3/1/24 9:30"]), "mdy")[0]
    '3/2/24 7:00'
    """
    zones = examples.str.extract(r":[0-9.,]+(?: ?[AaPp][Mm])?( ?(?:Z|UTC|GMT|[-+][0-9:]{2,5}))$")
    local = pl.select(pl.lit(examples).str.strip_suffix(pl.lit(zones.fill_null("")))).to_series()
    read = parse(local, form)
    if zones.null_count() < len(zones):
        values = values + (read - parse(examples, form))
    shapes = (_format(cell, form) for cell in local.unique(maintain_order=True)[:_SHAPES_TRIED])
    # The longest, since some programs leave out a clock at midnight, or a fraction of zero.
    shape = max(filter(None, shapes), key=len).replace(",%.f", "%.f")

    def matches(shape: str) -> int:
        return int((read.dt.to_string(shape).str.to_lowercase() == local.str.to_lowercase()).sum())

    variants = [shape]
    for code in "dmHI":
        variants += [each.replace(f"%{code}", f"%-{code}") for each in variants]
    shape = max(dict.fromkeys(variants), key=matches)
    text = values.dt.to_string(shape)
    if re.search(r":\d\d,\d", local[0]):
        text = text.str.replace(r"(:\d\d)\.", "${1},")
    text = text.str.to_uppercase() if local[0].isupper() else text
    return (text.str.to_lowercase() if local[0].islower() else text) + zones.fill_null("")


def elapsed_text(durations: pl.Series) -> pl.Series:
    """Durations as hours, minutes and seconds, the way a spreadsheet shows them.

    >>> elapsed_text(parse(pl.Series(["36:00:01.5", "-0:30:00"]), "duration")).to_list()
    ['36:00:01.5', '-0:30:00']
    """
    signed = pl.lit(durations.dt.total_microseconds())
    size = signed.abs()
    minutes, seconds, fraction = (
        (size // unit % count).cast(pl.String).str.zfill(digits)
        for unit, count, digits in ((60_000_000, 60, 2), (10**6, 60, 2), (1, 10**6, 6))
    )
    sign = pl.when(signed < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    text = pl.format("{}{}:{}:{}.{}", sign, size // 3_600_000_000, minutes, seconds, fraction)
    return pl.select(text.str.replace(r"\.0+$|(\.\d*?)0+$", "${1}")).to_series()


def _durations(text: pl.Series) -> pl.Series:
    sign, *parts = text.str.extract_groups(ELAPSED).struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64, strict=False) for part in parts)
    size = ((hours * 3600 + minutes * 60 + seconds) * 1e6).round().cast(pl.Int64)
    return (size * (1 - 2 * (sign == "-").cast(pl.Int64))).cast(_DTYPES["duration"])


def _parse_as(text: pl.Series, shape: str, form: DateForm) -> pl.Series:
    if ",%" in shape:
        text, shape = text.str.replace(r"(:\d\d),(\d)", "${1}.${2}"), shape.replace(",%", "%")
    if form == "time":
        return text.str.to_time(shape, strict=False, cache=False)
    values = text.str.to_datetime(shape, time_unit="us", strict=False, cache=False)
    values = values.dt.replace_time_zone(None)
    is_short = (values.dt.year() < 100).fill_null(False)  # %Y takes 24 for the year 24.
    return nulled(values, is_short) if is_short.any() else values


def _format(cell: str, form: DateForm) -> str | None:
    if form == "time":
        return _clock_format(cell) if re.search(DATE_LIKE, cell) else None
    if len(cell) > 60 or not (moment := _MOMENT.fullmatch(cell)):
        return None
    if not (day := _day_format(moment["day"], form)) or not moment["clock"]:
        return day
    zone = re.sub(r"[-+].*", "%#z", moment["zone"] or "")
    return (clock := _clock_format(moment["clock"])) and day + moment["gap"] + clock + zone


def _day_format(day: str, order: DateForm) -> str | None:
    def year(digits: str) -> str:
        return "%Y" if len(digits) == 4 else "%y"

    def month(name: str) -> str:
        return "%b" if len(name) == 3 else "%B"

    if found := _YEAR_FIRST.fullmatch(day):
        return found[1].join(["%Y", "%m", "%d"])
    if found := _DAY_FIRST.fullmatch(day):
        return f"%d{found[1]}{month(found[2])}{found[3]}{year(found[4])}"
    if found := _MONTH_FIRST.fullmatch(day):
        return f"{month(found[1])} %d{found[2]} %Y"
    if not (found := _ALL_DIGITS.fullmatch(day)):
        return None
    # Nobody puts the month first between points, or a short year first but between hyphens.
    gap, last = found[1], year(found[2])
    if order == "ymd":
        return "%y-%m-%d" if (gap, last) == ("-", "%y") else None
    if order == "mdy":
        return None if gap == "." else gap.join(["%m", "%d", last])
    return gap.join(["%d", "%m", last])


def _clock_format(clock: str) -> str | None:
    if not (found := _CLOCK.fullmatch(clock)):
        return None
    gap, seconds, fraction, half = found.groups("")
    # polars parses a fixed number of digits five times as fast as any number.
    digits = {4: ".%3f", 7: ".%6f"}.get(len(fraction), "%.f") if fraction[:1] == "." else ",%.f"
    parts = ["%I" if half else "%H", "%M", *["%S"] * bool(seconds)]
    return gap.join(parts) + digits * bool(fraction) + (half[:-2] + "%p") * bool(half)


def _shape_of(cell: str) -> str:
    """A pattern for the cells that are laid out like this one."""

    def generalised(run: re.Match[str]) -> str:
        text = run[0]
        if text.isdigit():
            return r"\d\d?" if len(text) <= 2 else rf"\d{{{len(text)}}}"
        return rf"\pL{{{len(text)}}}" if text.isalpha() else rf"\x{{{ord(text):x}}}"

    return "^" + re.sub(r"(?s)[0-9]+|[A-Za-z]+|.", generalised, cell) + "$"
