"""A table that is too large for memory, and a sample from all over it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, TypeVar

import numpy as np

from gapfit.numerics.arrays import Indices, Mask
from gapfit.tables.cells import Labels, gaps_of
from gapfit.tables.frames import FrameTable, as_table

Result = TypeVar("Result")

_FEWEST_ROWS, _FEWEST_VALUES, _MOST_LEVELS = 2000, 1000, 100
_SHORTEST_STRETCH = 2000


class Partitions(ABC):
    """Frames with the same columns, of which only a few are ever in memory."""

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @property
    @abstractmethod
    def count(self) -> int: ...

    @property
    @abstractmethod
    def lengths(self) -> Sequence[int]: ...

    @abstractmethod
    def map(self, work: Callable[[Any, int], Result], stage: str) -> Iterator[Result]:
        """Give `work` each frame and its number, perhaps elsewhere. The results come in order."""

    @abstractmethod
    def joined(self, frames: list[Any]) -> Any:
        """Frames of this table's kind, one below another."""

    def take(self, rows: Indices, with_rare: bool = False) -> tuple[Any, Indices]:
        """These rows, in order, and their positions.

        `with_rare` adds those that show what they would miss: sparse columns, and rare levels.
        """
        starts = np.cumsum([0, *self.lengths])
        quota = ceil(_FEWEST_VALUES / self.count) if with_rare else 0
        taken = list(self.map(partial(_take, rows, starts, quota), "Drawing a sample"))
        return self.joined([frame for frame, _ in taken]), np.concatenate([own for _, own in taken])

    def sample(self, cells: int, stretches: int | None = None) -> tuple[Any, Indices]:
        """About so many cells, in single rows or in a few `stretches`, spread evenly at random."""
        total, count = sum(self.lengths), max(cells // len(self.names), _FEWEST_ROWS)
        if total <= count:
            return self.take(np.arange(total))
        length = max(count // stretches, _SHORTEST_STRETCH) if stretches else 1
        borders = np.arange(count // length + 1) * total // (count // length)
        starts = np.random.default_rng(0).integers(borders[:-1], borders[1:] - length + 1)
        return self.take(np.ravel(starts[:, None] + np.arange(length)), with_rare=True)


@dataclass(frozen=True)
class Sampling:
    """A fit to a table of so many `rows` kept a sample, and made so many `passes` over them all."""

    rows: int
    sampled: int
    passes: int

    def __str__(self) -> str:
        sample = f"a sample of {self.sampled:,} from all over the table"
        if not self.passes:
            return f"Of the {self.rows:,} rows, the model learned from {sample}."
        return (
            f"The means and covariances come from all {self.rows:,} rows, in {self.passes} passes. "
            f"All else, such as trees, limits and errors, comes from {sample}."
        )


def _take(rows: Indices, starts: Indices, quota: int, frame: Any, part: int) -> tuple[Any, Indices]:
    table = as_table(frame)
    assert isinstance(table, FrameTable)
    chosen = np.zeros(len(table), dtype=bool)
    chosen[rows[slice(*np.searchsorted(rows, starts[part : part + 2]))] - starts[part]] = True
    for position in range(len(table.names) if quota else 0):
        chosen[_rare_rows(table, position, chosen, quota)] = True
    own = np.flatnonzero(chosen)
    return table.take(own).frame.to_native(), own + starts[part]


def _rare_rows(table: FrameTable, position: int, chosen: Mask, quota: int) -> Indices:
    """Rows that give the `chosen` ones a `quota` of a column's values, each level, and a change."""
    cells = table.cells(position)
    observed = np.flatnonzero(~gaps_of(cells))
    if not len(observed):
        return observed
    rare = [observed[:: ceil(len(observed) / quota)]] if chosen[observed].sum() < quota else []
    values = (cells.codes if isinstance(cells, Labels) else cells)[observed]
    seen = values[chosen[observed]]
    if isinstance(cells, Labels) and len(cells.values) <= _MOST_LEVELS:
        levels, firsts = np.unique(values, return_index=True)
        rare.append(observed[firsts[~np.isin(levels, seen)]])
    elif len(seen) and seen.min() == seen.max():
        rare.append(observed[values != seen[0]][:1])
    return np.concatenate([observed[:0], *rare])
