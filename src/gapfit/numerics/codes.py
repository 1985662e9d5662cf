"""Numbers that stand for a gap, such as −999.

Distance alone does not find them: a code can lie within a standard deviation of real values, and an
honest reading can repeat far outside them.
"""

import re
from collections.abc import Collection

import numpy as np

from gapfit.numerics.arrays import Floats, Indices

_FEWEST = 3
_MOST_STACKED = 3
_FEW_LEVELS = 10
_ALL_NINES = re.compile(r"-?99+\.0|(-99|999)9*\.9+")


def could_be_code(value: float) -> bool:
    return is_all_nines(value) or (value <= -9 and value.is_integer())


def is_all_nines(value: float) -> bool:
    """Such as 99, −9999 or 999.9.

    >>> [is_all_nines(value) for value in (9.0, 999.0, -99.99, 990.0)]
    [False, True, True, False]
    """
    return _ALL_NINES.fullmatch(str(value)) is not None


def codes_in(column: Floats, suspects: Collection[float] = ()) -> list[float]:
    """The values at a column's ends that repeat and stand apart, or that are `suspects`.

    One stands apart if it is negative in a column that hardly ever is, or if it is all nines and
    more than a quarter of the others' range away.

    >>> codes_in(np.r_[-200, -200, -200, 0:1500:100.0])
    [-200.0]
    """
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    found: list[float] = []
    for side in (slice(None), slice(None, None, -1)):
        ordered, repeats = values[side].tolist(), counts[side]
        # Surveys stack several codes, such as −9, −99 and −999.
        for depth in range(min(_MOST_STACKED, len(ordered)), 0, -1):
            ends = zip(ordered[:depth], repeats, strict=False)
            if all(v in suspects or (could_be_code(v) and n >= _FEWEST) for v, n in ends) and (
                _stands_apart(ordered[depth - 1], values[side][depth:], repeats[depth:], suspects)
            ):
                found += ordered[:depth]
                break
    return list(dict.fromkeys(found))


def _stands_apart(value: float, rest: Floats, counts: Indices, suspects: Collection[float]) -> bool:
    if not len(rest):
        return value in suspects or (value < 0 and is_all_nines(value))
    distance, span = abs(rest[0] - value), abs(rest[-1] - rest[0])
    # A gauge that reads 99, 100, 101 and 102 has only taken its next value.
    is_far = distance > span * max(1 / 4, 1.5 / max(len(rest) - 1, 1))
    if value in suspects:
        return bool(is_far or value < min(4 * rest[0], 0))
    hardly_negative = counts[rest < 0].sum() <= 0.05 * counts.sum() and 4 * rest.min() > value
    if len(rest) <= _FEW_LEVELS and not (value == -9 or is_all_nines(value) or distance > 4 * span):
        return False  # A level of a design, such as -20 °C beside 4, 25 and 37.
    return bool((value < 0 and hardly_negative) or (is_all_nines(value) and is_far))
