"""What the user has said of a file's cells."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl

from gapfit.errors import GapfitError, listed
from gapfit.tables.files.dates import Order
from gapfit.tables.files.numbers import Mark
from gapfit.tables.names import respelt

Token: TypeAlias = str | float
Tokens: TypeAlias = Token | Iterable[Token] | Mapping[str, Token | Iterable[Token]] | None
Rule: TypeAlias = tuple[str | None, str]
"""A column, or None for all of them, and a token."""


@dataclass(frozen=True)
class GapMarkers:
    """What is, and is not, a gap. And how to read numbers and dates that could go either way."""

    missing: tuple[Rule, ...] = ()
    not_missing: tuple[Rule, ...] = ()
    decimal: Mark | None = None
    dates: Order | None = None

    @classmethod
    def of(cls, missing: Tokens, not_missing: Tokens) -> "GapMarkers":
        return cls(_rules(missing), _rules(not_missing))

    def then(self, later: "GapMarkers") -> "GapMarkers":
        """These declarations and later ones, which win where they disagree."""
        return GapMarkers(
            (*(rule for rule in self.missing if rule not in later.not_missing), *later.missing),
            (*(rule for rule in self.not_missing if rule not in later.missing), *later.not_missing),
            later.decimal or self.decimal,
            later.dates or self.dates,
        )

    @property
    def columns(self) -> list[str]:
        return sorted({c for c, _ in self.missing + self.not_missing if c is not None})

    def spelt_as(self, names: list[str]) -> "GapMarkers":
        """With each column as the table spells it."""
        spellings = dict(zip(self.columns, respelt(self.columns, names), strict=True))
        missing, not_missing = (
            tuple((column and spellings[column], token) for column, token in rules)
            for rules in (self.missing, self.not_missing)
        )
        return replace(self, missing=missing, not_missing=not_missing)

    def check_columns(self, names: list[str]) -> None:
        if unknown := sorted(set(self.spelt_as(names).columns) - set(names)):
            raise GapfitError(
                f"A gap marker names {listed(unknown)}, but the columns are {listed(names)}."
            )

    def declared(self, name: str, values: pl.Series) -> pl.Series:
        """Which of a column's values, text or numbers, were declared missing."""
        return self.verdicts(name, values).fill_null(False)

    def tokens_for(self, name: str) -> list[str]:
        """The tokens that were declared missing for a column."""
        tokens = pl.Series([token for _, token in self.missing], dtype=pl.String)
        return tokens.filter(self.declared(name, tokens)).to_list()

    def has_settled(self, name: str, token: str) -> bool:
        return self.verdicts(name, pl.Series([token]))[0] is not None

    def verdicts(self, name: str, values: pl.Series) -> pl.Series:
        """For each value, whether the user calls it a gap: null if they have not said."""
        verdicts = pl.repeat(None, len(values), dtype=pl.Boolean, eager=True)
        for scope in (None, name):  # A rule for one column overrides a rule for all.
            for rules, verdict in ((self.missing, True), (self.not_missing, False)):
                if tokens := [token for column, token in rules if column == scope]:
                    verdicts = verdicts.set(_matches(values, tokens), verdict)
        return verdicts


def as_numbers(tokens: Iterable[str]) -> pl.Series:
    """Those of the tokens that are numbers, with either decimal mark."""
    texts = pl.Series(list(tokens), dtype=pl.String)
    return texts.str.replace(r",(\d\d?)$", ".$1").cast(pl.Float64, strict=False).drop_nulls()


def _matches(values: pl.Series, tokens: list[str]) -> pl.Series:
    """Which values are these tokens. Numbers match by value, so -999 finds -999.0."""
    numbers = as_numbers(tokens)
    if values.dtype.is_float():
        return values.is_in(numbers.cast(values.dtype).implode()).fill_null(False)
    by_value = values.cast(pl.Float64, strict=False).is_in(numbers.implode()).fill_null(False)
    return (
        by_value | values.is_in(tokens).fill_null(False) if values.dtype == pl.String else by_value
    )


def _rules(tokens: Tokens) -> tuple[Rule, ...]:
    if tokens is None:
        return ()
    if isinstance(tokens, Mapping):
        return tuple((name, token) for name, own in tokens.items() for _, token in _rules(own))
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        tokens = [tokens]
    return tuple((None, str(token).strip()) for token in tokens)
