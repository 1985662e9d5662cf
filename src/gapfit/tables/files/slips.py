"""A level's slips of the hand, such as "Repaid." among "repaid"."""

from collections.abc import Collection
from unicodedata import normalize

import polars as pl

from gapfit.tables.names import folded

_MOST_LEVELS = 500
_RARE = 0.2


def slips_in(text: pl.Series, values: pl.Series, levels: Collection[str]) -> dict[str, str]:
    """Each rare spelling, of the distinct `values`, with its usual one, such as a model's level.

    Short codes, such as m and M, may well differ by their case alone.
    """
    spellings = {*values[: _MOST_LEVELS + 1], *levels}
    if len(values) > _MOST_LEVELS or len(set(map(_key, spellings))) == len(spellings):
        return {}
    counts = dict(text.drop_nulls().alias("cell").value_counts().sort("count", "cell").rows())
    counts |= dict.fromkeys(levels, 1 << 62)
    usual = {_key(value): value for value in sorted(counts, key=counts.__getitem__)}
    twins = {value: usual[_key(value)] for value in counts}
    return {
        value: twin
        for value, twin in twins.items()
        if twin != value
        and (look_alike(value, twin) or (len(twin) > 2 and counts[value] <= _RARE * counts[twin]))
    }


def look_alike(one: str, other: str) -> bool:
    """An accent can be typed in two ways."""
    return normalize("NFC", one) == normalize("NFC", other)


def _key(value: str) -> str:
    return folded(value).removesuffix(".")
