"""A column cut into a few sets of rows that a sentence can name."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.tables.cells import Cells, Labels, spelling

_MOST_LEVELS, _MOST_LEVELS_AT_ALL = 15, 200
_CUTS = (0.1, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True, eq=False)
class Bins:
    """Each row's bin, or −1 for none. `phrases` end the words "where the column is"."""

    codes: Indices
    phrases: list[str]
    ordered: bool

    @classmethod
    def of(cls, cells: Cells) -> "Bins | None":
        """None for ids, dates and columns that never vary."""
        bins = cls._of_levels(cells) if isinstance(cells, Labels) else cls._of_numbers(cells)
        return bins if bins and len(bins.phrases) > 1 else None

    @classmethod
    def _of_levels(cls, labels: Labels) -> "Bins | None":
        counts = labels.counts()
        if len(counts) > _MOST_LEVELS_AT_ALL or 2 * len(counts) > counts.sum():
            return None
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        places = np.full(len(counts) + 1, len(commonest))
        places[commonest], places[-1] = np.arange(len(commonest)), -1
        phrases = [repr(spelling(labels.values[i])[:40]) for i in commonest]
        return cls(
            places[labels.codes], phrases + ["rarer"] * (len(counts) > len(commonest)), False
        )

    @classmethod
    def _of_numbers(cls, values: Floats) -> "Bins | None":
        seen = values[np.isfinite(values)]
        if not len(seen):
            return None
        edges = np.unique(seen)
        if len(edges) <= len(_CUTS) + 1:
            edges, phrases = edges[:-1], [number(value) for value in edges]
        else:
            edges = np.unique(np.quantile(seen, _CUTS, method="lower"))
            edges = (
                edges[edges < seen.max()]
                if edges[0] < seen.max()
                else seen[seen < seen.max()].max(keepdims=True)
            )
            texts = [number(edge) for edge in edges]
            between = [f"from {low} to {high}" for low, high in pairwise(texts)]
            phrases = [f"{texts[0]} or less", *between, f"above {texts[-1]}"]
        return cls(np.where(np.isfinite(values), np.searchsorted(edges, values), -1), phrases, True)

    def contrasts(self) -> Mask:
        """Sets of bins to test against the rest: each level, or each split, and the two ends."""
        count = len(self.phrases)
        if not self.ordered:
            return np.eye(count, dtype=bool)[: count - (count == 2)]
        splits = np.tri(count - 1, count, dtype=bool)
        ends = np.isin(np.arange(count), [0, 1, count - 2, count - 1])
        return np.vstack([splits, ends]) if count > 4 else splits


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
