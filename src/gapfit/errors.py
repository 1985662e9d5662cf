"""What gapfit raises and warns with, and how it words lists and counts."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

_collector: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


class GapfitError(ValueError):
    """Input that gapfit cannot use. The message names the cause and the remedy."""


class PlacedError(GapfitError):
    """One that cites a row or a line, whose `place` stands between the two parts of its message."""

    def __init__(self, before: str, place: int, after: str) -> None:
        super().__init__(before, place, after)

    def __str__(self) -> str:
        return "".join(map(str, self.args))

    def moved(self, count: int) -> "PlacedError":
        """As it reads for a table with so many more rows or lines above."""
        before, place, after = self.args
        return PlacedError(before, place + count, after)


class GapfitWarning(UserWarning):
    """Something was set aside, lost or left unfilled. The message says what."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside gapfit."""
    if (messages := _collector.get()) is not None:
        messages.append(message)
        return
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("gapfit."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, GapfitWarning, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Hold gapfit's warnings back, in a list. Unlike Python's filters, this is safe in threads."""
    messages: list[str] = []
    token = _collector.set(messages)
    try:
        yield messages
    finally:
        _collector.reset(token)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise GapfitError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")


def check_target_given(y: object) -> None:
    if y is None:
        raise GapfitError("Fitting requires y to be passed, but the target y is None.")


def listed(names: Iterable[object], most: int = 8) -> str:
    """Quote a few names and count the rest.

    >>> listed("abc", most=2)
    "'a', 'b' and 1 more"
    """
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def nearest(name: str, names: list[str]) -> str:
    """The end of a sentence on a name that is not among these.

    >>> nearest("incom", ["Age", "Income"])
    "did you mean 'Income'?"
    """
    spellings = {other.lower(): other for other in names}
    near = get_close_matches(name.lower(), spellings, n=1)
    return f"did you mean {spellings[near[0]]!r}?" if near else f"it has {listed(names)}."


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
