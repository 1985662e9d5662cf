"""A column cut into a few sets of rows that a sentence can name."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.tables.cells import Cells, Labels, spelling
from gapfit.tables.times import seconds_of

_MOST_LEVELS, _MOST_LEVELS_AT_ALL = 15, 200
_CUTS = np.arange(1, 10) / 10


@dataclass(frozen=True, eq=False)
class Bins:
    """Each row's bin, or −1 for none. Each of the `contrasts` is a set of bins to be tested.

    Its `phrases` name it and the rest, and end the words "where the column is".
    """

    codes: Indices
    contrasts: Mask
    phrases: list[tuple[str, str]]
    ordered: bool

    @classmethod
    def of(cls, cells: Cells) -> "Bins | None":
        """None for ids, and for columns that never vary."""
        if not isinstance(cells, Labels):
            return cls._of_numbers(cells, are_times=False)
        if all(isinstance(value, date) for value in cells.values):
            return cls._of_numbers(seconds_of(cells), are_times=True)
        counts = cells.counts()
        if not 1 < len(counts) <= min(_MOST_LEVELS_AT_ALL, counts.sum() // 2):
            return None
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        places = np.full(len(counts) + 1, len(commonest))
        places[commonest], places[-1] = np.arange(len(commonest)), -1
        names = [repr(spelling(cells.values[i])[:40]) for i in commonest]
        names += ["something rarer"] * (len(counts) > len(commonest))
        phrases = [(name, "not") for name in names]
        return cls(places[cells.codes], np.eye(len(names), dtype=bool), phrases, ordered=False)

    @classmethod
    def _of_numbers(cls, values: Floats, are_times: bool) -> "Bins | None":
        """A split at each decile, and the two ends against the middle."""
        seen = values[np.isfinite(values)]
        if len(distinct := np.unique(seen)) < 2:
            return None
        deciles = np.quantile(seen, _CUTS, method="lower")
        edges = (
            distinct[:-1] if len(distinct) <= 10 else np.unique(np.minimum(deciles, distinct[-2]))
        )
        contrasts = np.tri(len(edges), len(edges) + 1, dtype=bool)
        if are_times:
            texts = [
                str(np.datetime64(int(edge), "s")).replace("T", " ").removesuffix(" 00:00:00")
                for edge in edges
            ]
            phrases = [(f"{text} or earlier", f"after {text}") for text in texts]
        elif len(distinct) == 2:
            texts = told_apart(distinct)
            phrases = [(texts[0], texts[1])]
        else:
            texts = told_apart([*edges, distinct[-1]])[:-1]
            phrases = [(f"{text} or less", f"above {text}") for text in texts]
        if len(edges) > 3:
            low, high = len(edges) // 4 - 1, len(edges) - len(edges) // 4
            bins = np.arange(len(edges) + 1)
            contrasts = np.vstack([contrasts, (bins > low) & (bins <= high)])
            phrases.append((f"between {texts[low]} and {texts[high]}", "outside that range"))
        codes = np.where(np.isfinite(values), np.searchsorted(edges, values), -1)
        return cls(codes, contrasts, phrases, ordered=True)


def told_apart(values: Iterable[float]) -> list[str]:
    """Different numbers, with digits enough to show it.

    >>> told_apart([2000.01, 2000.3]), told_apart([0.123456, 52000.0])
    (['2,000', '2,000.3'], ['0.1235', '52,000'])
    """
    values = list(values)
    for digits in range(4, 18):
        texts = [f"{v:,.0f}" if 10**digits <= abs(v) < 1e15 else f"{v:,.{digits}g}" for v in values]
        if len(set(texts)) == len(texts):
            break
    return texts
