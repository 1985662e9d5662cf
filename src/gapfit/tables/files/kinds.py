"""From a file's columns of text to numbers, dates, booleans or levels, with nulls for the gaps."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import polars as pl

from gapfit.errors import listed
from gapfit.numerics.threads import in_threads
from gapfit.tables.files import dates, numbers, words
from gapfit.tables.files.findings import Doubt, Findings
from gapfit.tables.files.markers import GapMarkers, Rule
from gapfit.tables.files.number_columns import Readings
from gapfit.tables.files.numbers import Mark
from gapfit.tables.files.slips import Slips, has_twins, level_counts, slip_doubts, slips_in

_SAMPLE = 2000


@dataclass(eq=False)
class Typist:
    """Types the columns of one file, since what one shows can settle another.

    `known` has a model's levels for each of its columns, which are none for numbers. `separator` is
    None for a workbook.
    """

    markers: GapMarkers
    known: Mapping[str, Collection[str]]
    separator: str | None
    findings: Findings
    labels: Collection[str] = ()
    """The columns that stay as they are written, but for their gaps."""
    slips: Slips | None = None
    """Those of the whole file, if this is a part of it."""
    marks: dict[str, Mark] = field(default_factory=dict)
    """The decimal mark of each column that shows one."""
    statuses: list[Rule] = field(default_factory=list)
    """The status words taken for gaps in columns of text, where only the others showed them up."""

    def typed(self, table: pl.DataFrame) -> pl.DataFrame:
        prepared = in_threads(self._prepared, [c for c in table if c.dtype == pl.String])
        texts = {name: text for name, text, _ in prepared}
        columns = [readings for _, _, readings in prepared if readings]
        statuses = {word for column in columns for word in column.statuses}
        numeric = {c.name: c for c in columns if self._holds_numbers(c, statuses)}
        fits = {name: column.marks(self.separator is None) for name, column in numeric.items()}
        self.marks = {name: next(iter(own)) for name, own in fits.items() if len(own) == 1}
        self.marks |= {column.name: "." for column in table if column.dtype.is_float()}
        shown = set(self.marks.values())

        def typed(column: pl.Series) -> pl.Series:
            if column.name in numeric:
                column = self._numbers(numeric[column.name], fits[column.name], shown).alias(
                    column.name
                )
            elif column.name in texts:
                column = self._text(column.name, texts[column.name], statuses).alias(column.name)
            return without_declared(column, self.markers)

        return pl.DataFrame([typed(column) for column in table])

    def _prepared(self, column: pl.Series) -> tuple[str, pl.Series, Readings | None]:
        """A column's name, its text, and its readings unless it is known or seen to be text."""
        name, text = column.name, self._stripped(column)
        is_text = self.known[name] if name in self.known else _is_plainly_text(name, text)
        return name, text, None if is_text or name in self.labels else Readings.of(name, text)

    def _stripped(self, column: pl.Series) -> pl.Series:
        # Under its own name, polars could take the column for a pattern, such as * or ^a$.
        text = column.alias("cell").str.strip_chars()
        is_gap = (text == "").fill_null(False)
        if self.markers.missing:
            is_gap |= self.markers.declared(column.name, text)
        return text.set(is_gap, None) if is_gap.any() else text

    def _holds_numbers(self, column: Readings, statuses: set[str]) -> bool:
        if column.rest.is_empty():
            return True
        if not self.markers.verdicts(column.name, column.rest).fill_null(True).all():
            return False  # The user has called one of its words a value.
        verdict = column.judge(statuses, is_expected=column.name in self.known)
        if isinstance(verdict, Doubt):
            self.findings.doubts.append(verdict)
        return verdict is True

    def _numbers(self, column: Readings, fits: set[Mark], shown: set[Mark]) -> pl.Series:
        name, text = column.name, self._without(column.text, column.rest)
        marked = column.numbers.filter(column.numbers.str.contains_any(list(numbers.MARKS)))
        if len(marked) and len(fits) == 2 and (settled := self._open_mark(column, shown)):
            self.marks[name] = settled
        if (mark := self.marks.get(name) if len(marked) else ".") is None:
            self.findings.doubts.append(Doubt((name,), _unclear_mark(name, marked, bool(fits))))
            return text
        if not (column.is_plain and mark == "."):
            text = numbers.plain(numbers.tidied(text), mark)
        return numbers.narrowest(text)

    def _open_mark(self, column: Readings, shown: set[Mark]) -> Mark | None:
        """For 1,234 or 1.234: the user's word, or else the other columns', or else the custom."""
        if self.markers.decimal or len(shown) == 1:
            return self.markers.decimal or next(iter(shown))
        is_plain = column.is_plain and self.separator != ";" and not shown
        return "." if is_plain or self.separator == "," else None

    def _text(self, name: str, text: pl.Series, statuses: set[str]) -> pl.Series:
        levels, values = self.known.get(name, ()), _telling_values(text)
        unsettled = self.markers.verdicts(name, values).is_null()
        gaps = values.filter(words.gaps_among_text(values, levels, statuses) & unsettled)
        self.statuses += [(name, word) for word in gaps.filter(gaps.str.contains(words.STATUS))]
        text = self._without(text, gaps)
        if name in self.labels:
            return text
        if levels:
            return self._one_spelling(name, text, values, levels)
        if "NA" in values and "NA" in text and not self.markers.has_settled(name, "NA"):
            message = (
                f"'NA' in {name!r} was kept as a code, like the rest. If it is a gap, declare it."
            )
            self.findings.doubts.append(Doubt((name,), message, grave=False))
        if len(values) < _SAMPLE // 2 and text.str.contains(r"(?i)^(true|false)$").all():
            return text.str.to_lowercase() == "true"
        found = self._dates(name, text, values)
        return self._one_spelling(name, text, values, ()) if found is None else found

    def _dates(self, name: str, text: pl.Series, values: pl.Series) -> pl.Series | None:
        strays = values.filter(~values.str.contains(r"\d"))
        strays = strays if len(strays) <= min(3, len(values) // 2) else strays.clear()
        readings = dates.readings(_blanked(text, strays))
        if self.markers.dates in readings:
            readings = {self.markers.dates: readings[self.markers.dates]}
        first, *others = readings.values() or [text]
        if unlike := [other for other in others if not other.equals(first)]:
            example = text.filter((first != unlike[0]).fill_null(False))[0]
            options = " or ".join(f"--dates {order}" for order in readings)
            message = (
                f"The dates in {name!r}, such as {example!r}, can be read in more than one order, "
                f"so they are left as text: say which with {options}."
            )
            self.findings.doubts.append(Doubt((name,), message, grave=False))
        elif readings:
            self._without(text, strays)
            return first
        return None

    def _one_spelling(
        self, name: str, text: pl.Series, values: pl.Series, levels: Collection[str]
    ) -> pl.Series:
        if self.slips is None:
            slips = slips_in(level_counts(text), levels) if has_twins(values, levels) else {}
            self.findings.doubts += slip_doubts(name, slips)
        else:
            slips = self.slips.get(name, {})
        return text.replace(slips) if slips else text

    def _without(self, text: pl.Series, gaps: pl.Series) -> pl.Series:
        """Make these values gaps, and count them."""
        if len(gaps):
            counts = text.filter(text.is_in(gaps.implode())).value_counts().rows()
            self.findings.gaps.update(dict(sorted(counts)))
        return _blanked(text, gaps)


def without_declared(column: pl.Series, markers: GapMarkers) -> pl.Series:
    if not markers.missing:
        return column
    if column.dtype in (pl.Categorical, pl.Enum):
        return without_declared(column.cast(pl.String), markers).cast(column.dtype)
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return column
    values = column.alias("cell")
    return values.set(markers.declared(column.name, values), None).alias(column.name)


def _sample(text: pl.Series) -> pl.Series:
    return text.gather_every(1 + len(text) // _SAMPLE).drop_nulls().unique(maintain_order=True)


def _is_plainly_text(name: str, text: pl.Series) -> bool:
    """Whether a sample has too many labels for a closer look at every cell to be worth its time."""
    sample = Readings.of(name, _sample(text))
    return len(sample.rest) > _SAMPLE // 2 and sample.judge(set(), is_expected=False) is False


def _telling_values(text: pl.Series) -> pl.Series:
    """The distinct values or, of ids and times, a sample and all that could mark a gap."""
    if len(sample := _sample(text)) > _SAMPLE // 2:
        text = pl.concat(
            [sample, text.filter(~text.str.contains(r"\d") | text.str.starts_with("#"))]
        )
    return text.drop_nulls().unique(maintain_order=True)


def _blanked(text: pl.Series, gaps: pl.Series) -> pl.Series:
    return text.set(text.is_in(gaps.implode()).fill_null(False), None) if len(gaps) else text


def _unclear_mark(name: str, marked: pl.Series, either_fits: bool) -> str:
    if either_fits:
        return (
            f"In {name!r}, {marked[0]!r} may have a decimal mark or a thousands mark: say which is "
            "the decimal mark, with --decimal '.' or --decimal ','."
        )
    misfits = (marked.filter(~marked.str.contains(own))[:1] for own in numbers.PATTERNS.values())
    return (
        f"Column {name!r} has numbers with both decimal marks, such as "
        f"{listed(pl.concat(misfits))}: write them all one way."
    )
