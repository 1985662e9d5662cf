"""Missing-data patterns: rows that share one, stretches of gaps, and sparse columns.

A mask of gaps has the table's shape, (rows, columns), and a pattern is one row of it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gapfit.numerics.arrays import Floats, Indices, Mask

_MOST_SHARE_OF_ROWS = 1 / 3  # A judgement: with more rows than this, plain EM is quick enough.
# If nearly all of so many patterns differ, a block of rows has few to each.
_SAMPLED_PATTERNS, _NEARLY_ALL = 1000, 0.95


def hide(x: Floats, cells: Mask) -> Floats:
    """A copy of x with gaps in these cells."""
    return np.where(cells, np.nan, x)


def gap_lengths(gaps: Mask) -> Indices:
    """The length of each stretch of gaps in one series.

    >>> gap_lengths(np.array([1, 1, 0, 0, 1], bool))
    array([2, 1])
    """
    edges = np.flatnonzero(np.diff(gaps, prepend=False, append=False))
    return edges[1::2] - edges[::2]


def distinct_rows(rows: NDArray[Any]) -> tuple[Indices, Indices]:
    """One position for each distinct row, and each row's place in that list.

    Rows are compared by their bytes, so the list's order does not depend on theirs.
    """
    rows = np.ascontiguousarray(rows)
    keys = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))[:, 0]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, places


def distinct_patterns(gaps: Mask) -> tuple[Indices, Indices]:
    """`distinct_rows`, for patterns of gaps."""
    n, p = gaps.shape
    if p > 64:
        return distinct_rows(np.packbits(gaps, axis=1))
    # One big-endian word sorts as its bytes do, and several times as fast.
    padded = np.zeros((n, 64), bool)
    padded[:, :p] = gaps
    keys = np.packbits(padded).view(">u8").astype(np.uint64)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, places


def by_pattern(compute: Callable[[Mask], Floats], gaps: Mask) -> Floats:
    """Compute once for each distinct pattern of gaps, and give each row its result.

    If a sample shows that patterns seldom repeat, it is quicker not to look for those that do.
    """
    if len(gaps) > 2 * _SAMPLED_PATTERNS:
        sample = gaps[:: len(gaps) // _SAMPLED_PATTERNS]
        if len(distinct_patterns(sample)[0]) > _NEARLY_ALL * len(sample):
            return compute(gaps)
    firsts, places = distinct_patterns(gaps)
    return compute(gaps[firsts])[places]


def common_patterns(gaps: Mask) -> tuple[Indices, Indices]:
    """A row with each pattern of gaps, the commonest first, and how many rows have it.

    >>> common_patterns(np.array([[0, 0], [0, 1], [0, 1]], bool))
    (array([1, 0]), array([2, 1]))
    """
    firsts, places = distinct_patterns(gaps)
    counts = np.bincount(places)
    order = np.argsort(-counts, kind="stable")
    return firsts[order], counts[order]


def occurrences(values: Floats) -> Indices:
    """For each value, how often it has come before.

    >>> occurrences(np.array([5.0, 7, 5, 5]))
    array([0, 0, 1, 2])
    """
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), np.intp)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts


def sparse_columns(x: Floats) -> tuple[Mask, Mask]:
    """The rarest columns, as many as are found in only a third of the rows, and those rows."""
    observed = ~np.isnan(x)
    counts, most = observed.sum(axis=0, dtype=np.int32), _MOST_SHARE_OF_ROWS * len(x)
    columns, rows = np.zeros(x.shape[1], dtype=bool), np.zeros(len(x), dtype=bool)
    for count in np.unique(counts[(counts <= most) & (counts < counts.max())]):
        if (wider := rows | observed[:, counts == count].any(axis=1)).sum() > most:
            break
        columns, rows = counts <= count, wider
    return (columns, rows) if rows.sum() > 2 else (columns & False, rows & False)
