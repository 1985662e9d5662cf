"""Which cells of a file stand for a gap."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from gapfit.errors import GapfitError, listed

Token: TypeAlias = str | float
Tokens: TypeAlias = Token | Iterable[Token] | Mapping[str, Token | Iterable[Token]] | None
Rule: TypeAlias = tuple[str | None, str]
"""A column, or None for all of them, and a token."""

_USUAL_ANYWHERE = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "?"]
_USUAL_AMONG_NUMBERS = r"(?i)^(n\.?/?a\.?|nan|null|none|missing|[-–—.?]+|#[^ ]+[!?]|#n/?[avd])$"


@dataclass(frozen=True)
class GapMarkers:
    """What the user has declared to be, or not to be, a gap."""

    missing: tuple[Rule, ...] = ()
    not_missing: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, missing: Tokens, not_missing: Tokens) -> "GapMarkers":
        return cls(_rules(missing), _rules(not_missing))

    def then(self, later: "GapMarkers") -> "GapMarkers":
        """These declarations and later ones, which win where they disagree."""
        return GapMarkers(
            (*(rule for rule in self.missing if rule not in later.not_missing), *later.missing),
            (*(rule for rule in self.not_missing if rule not in later.missing), *later.not_missing),
        )

    def check_columns(self, names: list[str]) -> None:
        named = {column for column, _ in self.missing + self.not_missing if column is not None}
        if unknown := sorted(named - set(names)):
            raise GapfitError(
                f"A gap marker names {listed(unknown)}, but the columns are {listed(names)}."
            )

    def declared(self, name: str, values: pl.Series) -> pl.Series:
        """Those of a column's distinct values, text or numbers, that were declared missing."""
        return values.filter(self._verdicts(name, values).fill_null(False))

    def among(self, name: str, values: pl.Series, levels: Collection[str] | None) -> pl.Series:
        """Those of a column's distinct texts that mark a gap, by declaration or by custom.

        `levels` are those of a column that is known to be text.
        """
        verdicts = self._verdicts(name, values)
        declared = verdicts.fill_null(False)
        rest = values.filter(~declared)
        usual = _usual(rest) if levels is None else _usual_beside(rest, levels)
        usual &= verdicts.filter(~declared).is_null()
        return pl.concat([values.filter(declared), rest.filter(usual)])

    def tokens_for(self, name: str) -> list[str]:
        """The tokens that were declared missing for a column."""
        tokens = pl.Series([token for _, token in self.missing], dtype=pl.String)
        return self.declared(name, tokens).to_list()

    def has_settled(self, name: str, token: str) -> bool:
        return self._verdicts(name, pl.Series([token]))[0] is not None

    def _verdicts(self, name: str, values: pl.Series) -> pl.Series:
        """For each value, whether the user calls it a gap: null if they have not said."""
        verdicts = pl.repeat(None, len(values), dtype=pl.Boolean, eager=True)
        for scope in (None, name):  # A rule for one column overrides a rule for all.
            for rules, verdict in ((self.missing, True), (self.not_missing, False)):
                if tokens := [token for column, token in rules if column == scope]:
                    verdicts = verdicts.set(_matches(values, tokens), verdict)
        return verdicts


def _usual(values: pl.Series) -> pl.Series:
    """The markers that need no declaring. Among text there are fewer: "None" can be a level."""
    marks = values.str.contains(_USUAL_AMONG_NUMBERS)
    if not values.filter(~marks).cast(pl.Float64, strict=False).has_nulls():
        return marks
    return _usual_beside(values, [])


def _usual_beside(values: pl.Series, levels: Collection[str]) -> pl.Series:
    """The markers among text. Known levels decide, so that a row reads the same in any file."""
    known = pl.Series(list(levels), dtype=pl.String)
    words = known if levels else values.filter(~values.is_in(_USUAL_ANYWHERE))
    marks = values.is_in(_USUAL_ANYWHERE) & ~values.is_in(known.implode())
    if words.str.contains(r"^([A-Z]{2}|EMEA|APAC|LATAM)$").all():
        marks &= values != "NA"  # Beside "EU" or "ZA" it is North America, or Namibia.
    return marks


def _matches(values: pl.Series, tokens: list[str]) -> pl.Series:
    """Which values are these tokens. Numbers match by value, so -999 finds -999.0."""
    numbers = pl.Series(tokens).cast(pl.Float64, strict=False).drop_nulls()
    if values.dtype.is_float():
        return values.is_in(numbers.cast(values.dtype).implode())
    by_value = values.cast(pl.Float64, strict=False).is_in(numbers.implode()).fill_null(False)
    return by_value | values.cast(pl.String).is_in(tokens)


def _rules(tokens: Tokens) -> tuple[Rule, ...]:
    if tokens is None:
        return ()
    if isinstance(tokens, Mapping):
        return tuple((name, token) for name, own in tokens.items() for _, token in _rules(own))
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        tokens = [tokens]
    return tuple((None, str(token).strip()) for token in tokens)
