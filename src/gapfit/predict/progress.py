"""A way for the caller to hear how far a fit has come."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Listener: TypeAlias = Callable[[str, int, int], None]
"""Takes the stage, the steps done, and the steps in all. Any thread may call it."""

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def begin(stage: str, steps: int) -> Callable[[], None]:
    """Announce a stage, and return what to call after each step."""
    listener, done = _listener.get(), itertools.count()

    def step() -> None:
        if listener:
            listener(stage, next(done), steps)

    step()
    return step
