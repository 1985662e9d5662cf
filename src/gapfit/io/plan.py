"""The parse plan, and the one route by which it turns cells into a typed table."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import polars as pl

from gapfit.io import numbers
from gapfit.io.block import RawColumn
from gapfit.io.censored import Censored
from gapfit.io.options import Declared, ReadOptions
from gapfit.numerics.arrays import Mask
from gapfit.tables.conventions import Mark, Order
from gapfit.tables.names import respelt
from gapfit.tables.nulls import nulled

_LARGEST_EXACT = 2**53  # Beyond it, a float loses a whole number's last digits.
_MOST_COUNTED = 20  # Distinct unread words that are worth naming, in one chunk of one column.


class Kind(Enum):
    """A column's type. One that is `STORED` has it from its file, as in Parquet."""

    STORED = auto()
    TEXT = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    FLOAT = auto()
    DATE = auto()
    DATETIME = auto()
    ZONED = auto()
    TIME = auto()
    DURATION = auto()

    @property
    def is_numeric(self) -> bool:
        return self in (Kind.INTEGER, Kind.FLOAT)

    @property
    def is_dated(self) -> bool:
        return self in (Kind.DATE, Kind.DATETIME, Kind.ZONED, Kind.TIME)


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A column's `values`, with nulls both for its gaps and for the cells that are `kept`.

    Those hold something that is neither a value nor surely a gap, such as a note or a formula.
    The rest count the cells with no value that were not blank, the `declared` words among them.
    `limits` has the censored cells, such as <0.05, of a column that may hold them.
    """

    values: pl.Series
    kept: Mask | None = None
    gap_words: Counter[str] = field(default_factory=Counter)
    kept_words: Counter[str] = field(default_factory=Counter)
    codes: Counter[float] = field(default_factory=Counter)
    declared: int = 0
    limits: pl.Series | None = None

    @property
    def with_limits(self) -> pl.Series:
        if self.limits is None:
            return self.values
        return self.limits.fill_null(self.values.cast(pl.String)).alias(self.values.name)


@dataclass(frozen=True)
class ColumnPlan:
    """How to read the column at this `position` of a file, where it is `written` so.

    The `gaps` were found, and others were `declared`. If it `takes_either_mark`, a cell that is no
    number under `mark` is read under the other. `variants` maps rare spellings of levels to their
    usual ones. `flagged` is a number with a flag, and `padded` one with digits that a type drops.
    A column that `is_aside` holds notes beside the table, which are neither modelled nor filled.
    One that may hold censored cells has `limit_words`, if only none, that stand for limits too.
    """

    name: str
    written: str
    position: int
    kind: Kind
    declared: Declared = field(default_factory=Declared)
    gaps: frozenset[str] = frozenset()
    mark: Mark | None = None
    takes_either_mark: bool = False
    order: Order | None = None
    variants: Mapping[str, str] = field(default_factory=dict)
    flagged: str | None = None
    padded: str | None = None
    is_aside: bool = False
    limit_words: frozenset[str] | None = None

    def uncensored(self, column: RawColumn) -> RawColumn:
        """With each limit as a plain number, and blanks for the words that stand for one."""
        if self.limit_words is None:
            return column
        return Censored.of(column, self.limit_words, self.declared.words).number

    def parse(self, column: RawColumn, locked: Mask | None = None) -> ParsedColumn:
        if self.limit_words is None or not _is_text(column.raw):
            return self._parse(column, locked)
        cells = Censored.of(column, self.limit_words, self.declared.words)
        is_stored = self.kind is Kind.STORED  # As text, whose decimal mark nothing has inferred.
        plan = replace(self, kind=Kind.FLOAT, takes_either_mark=True) if is_stored else self
        parsed = plan._parse(cells.number, locked)
        limits = cells.limits(parsed.values)
        is_censored = limits.is_not_null()
        kept = parsed.kept
        if locked is not None:
            kept = (locked & is_censored.to_numpy()) | (False if kept is None else kept)
        values = _blanked(parsed.values.alias(""), is_censored).alias(self.name)
        return replace(parsed, values=values, kept=kept, limits=limits)

    def _parse(self, column: RawColumn, locked: Mask | None) -> ParsedColumn:
        values, codes = self._without_codes(self._values(column), column)
        parsed = ParsedColumn(values.alias(self.name), codes=codes)
        if self.kind is Kind.STORED:
            return parsed
        if (is_unread := column.unread(values)) is not None:
            text = column.text
            if codes:
                is_unread &= ~self._is_code(self._numbers(column))
            is_found, is_declared = (
                is_unread & text.is_in(list(tokens)).fill_null(False)
                for tokens in (self.gaps, self.declared.words)
            )
            is_kept = is_unread & ~is_found & ~is_declared
            parsed = replace(
                parsed,
                kept=is_kept.to_numpy() if is_kept.any() else None,
                gap_words=_counts(text.filter(is_found & ~is_declared)),
                kept_words=_counts(text.filter(is_kept), _MOST_COUNTED),
                declared=int(is_declared.sum()),
            )
        if locked is not None:
            kept = locked & values.is_null().to_numpy()
            parsed = replace(parsed, kept=kept if parsed.kept is None else kept | parsed.kept)
        return parsed

    def _values(self, column: RawColumn) -> pl.Series:
        match self.kind:
            case Kind.STORED:
                values = column.raw
            case Kind.FLOAT:
                values = self._numbers(column)
            case Kind.INTEGER:
                values = self._integers(column)
            case Kind.TEXT:
                values = _without(column.text, column.text, self.gaps)
                values = values.replace(self.variants) if self.variants else values
            case Kind.BOOLEAN:
                truths = {"true": True, "false": False}
                lowered = column.text.str.to_lowercase()
                values = lowered.replace_strict(truths, default=None, return_dtype=pl.Boolean)
            case Kind.TIME | Kind.DURATION:
                values = column.as_dates("time" if self.kind is Kind.TIME else "duration")
            case _:
                values = column.as_dates(self.order or "ymd")
                values = values.dt.date() if self.kind is Kind.DATE else values
                values = values.dt.replace_time_zone("UTC") if self.kind is Kind.ZONED else values
        if not self.declared.words or not _is_text(column.raw):
            return values
        text = column.raw.cast(pl.String) if self.kind is Kind.STORED else column.text
        return _without(values, text, self.declared.words)

    def _numbers(self, column: RawColumn) -> pl.Series:
        mark = self.mark or "."
        values = column.plain_numbers(mark)
        if self.kind.is_numeric:
            for trial in (mark, numbers.other_mark(mark))[: 1 + self.takes_either_mark]:
                if (is_unread := column.unread(values)) is not None:
                    rest = numbers.standardised(column.text.filter(is_unread), trial)
                    found = rest.cast(pl.Float64, strict=False)
                    values = values.clone().scatter(is_unread.arg_true(), found)
        return values

    def _integers(self, column: RawColumn) -> pl.Series:
        values = self._numbers(column)
        rounded = values.cast(pl.Int64, strict=False)
        if not (values.abs() >= _LARGEST_EXACT).any():
            return rounded
        exact = numbers.standardised(column.text, self.mark or ".").cast(pl.Int64, strict=False)
        return exact.fill_null(rounded)

    def _without_codes(
        self, values: pl.Series, column: RawColumn
    ) -> tuple[pl.Series, Counter[float]]:
        if not self.declared.codes:
            return values, Counter()
        if values.dtype.is_numeric():
            found = values
        elif _is_text(column.raw):
            found = column.raw.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
        else:
            return values, Counter()
        hits = {code: self._is_code(found, [code]) for code in self.declared.codes}
        counts = +Counter({code: int(is_hit.sum()) for code, is_hit in hits.items()})
        return _blanked(values, self._is_code(found)) if counts else values, counts

    def _is_code(self, values: pl.Series, codes: list[float] | None = None) -> pl.Series:
        # In float32, −9.9 is another number than it is in float64.
        values = values if values.dtype.is_float() else values.cast(pl.Float64)
        sought = pl.Series(codes or list(self.declared.codes), dtype=pl.Float64).cast(values.dtype)
        return values.is_in(sought.implode()).fill_null(False)


@dataclass(frozen=True, eq=False)
class Plan:
    """How to read each of a table's columns, and the decimal `mark` for those that show none.

    The `recurring` words are gaps because several columns have them.
    """

    columns: list[ColumnPlan]
    mark: Mark = "."
    recurring: frozenset[str] = frozenset()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


def untyped_columns(
    written: list[str], options: ReadOptions, positions: list[int] | None = None
) -> list[ColumnPlan]:
    """Plans that have only the names, as the user or a model spells them, and the declarations."""
    names = options.respelt(written)
    conventions = options.conventions.spelt_as(names)
    limits = dict(zip(respelt([*options.limits], names), options.limits.values(), strict=True))
    return [
        ColumnPlan(
            name,
            spelling,
            j,
            Kind.TEXT,
            Declared.of(conventions, name),
            limit_words=limits.get(name),
        )
        for name, spelling, j in zip(names, written, positions or range(len(names)), strict=True)
    ]


def _is_text(values: pl.Series) -> bool:
    return values.dtype in (pl.String, pl.Categorical, pl.Enum)


def _without(values: pl.Series, text: pl.Series, tokens: frozenset[str]) -> pl.Series:
    return _blanked(values, text.is_in(list(tokens)).fill_null(False)) if tokens else values


def _blanked(values: pl.Series, is_gap: pl.Series) -> pl.Series:
    return nulled(values, is_gap) if is_gap.any() else values


def _counts(cells: pl.Series, most: int | None = None) -> Counter[str]:
    return Counter(
        dict(cells.to_frame("cell").group_by("cell", maintain_order=True).len().rows()[:most])
    )
