"""A level's slips of the hand, such as "Repaid." among "repaid"."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import TypeAlias
from unicodedata import normalize

import polars as pl

from gapfit.tables.files.findings import Doubt
from gapfit.tables.names import folded

Slips: TypeAlias = Mapping[str, dict[str, str]]
"""For some columns, each slip's usual spelling."""

_MOST_LEVELS = 500
_RARE = 0.2


def has_twins(values: pl.Series, levels: Collection[str]) -> bool:
    """Whether any two of a column's distinct values and a model's levels are nearly the same."""
    spellings = {*values[: _MOST_LEVELS + 1], *levels}
    return len(values) <= _MOST_LEVELS and len(set(map(_key, spellings))) < len(spellings)


def level_counts(text: pl.Series) -> Counter[str] | None:
    """None for a column with too many values to be levels."""
    text = text.alias("cell").drop_nulls()
    if text.head(5 * _MOST_LEVELS).n_unique() > _MOST_LEVELS or text.n_unique() > _MOST_LEVELS:
        return None
    return Counter(dict(text.value_counts().rows()))


def slips_in(found: Mapping[str, int] | None, levels: Collection[str]) -> dict[str, str]:
    """Each rare spelling, of those `found`, with its usual one, such as a model's level.

    Short codes, such as m and M, may well differ by their case alone.
    """
    if found is None or len(found) > _MOST_LEVELS:
        return {}
    counts = dict(sorted(found.items()))
    counts |= dict.fromkeys(levels, 1 << 62)
    usual = {_key(value): value for value in sorted(counts, key=counts.__getitem__)}
    twins = {value: usual[_key(value)] for value in counts}
    return {
        value: twin
        for value, twin in twins.items()
        if twin != value
        and (_look_alike(value, twin) or (len(twin) > 2 and counts[value] <= _RARE * counts[twin]))
    }


def slip_doubts(name: str, slips: Mapping[str, str]) -> list[Doubt]:
    shown = [f"{a!r} as {b!r}" for a, b in slips.items() if not _look_alike(a, b)]
    message = f"In {name!r}, read {', '.join(shown[:5])}{' and so on' * (len(shown) > 5)}."
    return [Doubt((name,), message, grave=False)] * bool(shown)


def _look_alike(one: str, other: str) -> bool:
    """An accent can be typed in two ways."""
    return normalize("NFC", one) == normalize("NFC", other)


def _key(value: str) -> str:
    return folded(value).removesuffix(".")
