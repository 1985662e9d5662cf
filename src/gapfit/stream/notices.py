"""The parts' warnings, each kind given once."""

import re
from collections.abc import Sequence

from gapfit.errors import counted, warn

_NAMES = re.compile(r"'[^']*'(, '[^']*')*( and [\d,]+ more)?")


def kind_of(message: str) -> str:
    """What is left of a message without its counts, and without all names but the first.

    >>> kind_of("Lost 12 rows of 'a', 'b'.") == kind_of("Lost 1 row of 'a'.")
    True
    """
    first = re.search(r"'[^']*'", message)
    return re.sub(r"[\d,.]|s\b", "", _NAMES.sub("", message)) + (first[0] if first else "")


def warn_once(messages: Sequence[list[str]], lengths: Sequence[int]) -> None:
    """Given each part's. A warning that is not every part's says which rows it is about."""
    kinds: dict[str, dict[int, str]] = {}
    for number, own in enumerate(messages):
        for message in own:
            kinds.setdefault(kind_of(message), {}).setdefault(number, message)
    for found in kinds.values():
        number, message = next(iter(found.items()))
        is_general = len(found) == len(messages) and len(set(found.values())) == 1
        if len(messages) > 1 and (not is_general or re.search(r"\d (row|reading)", message)):
            start, others = sum(lengths[:number]), counted(len(found) - 1, "later part")
            likewise = f", and likewise in {others} of the table" * (len(found) > 1)
            message += f" That is in rows {start + 1:,} to {start + lengths[number]:,}{likewise}."
        warn(message)
