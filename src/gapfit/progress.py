"""A way for the caller to hear how far a job has come."""

import itertools
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

Listener: TypeAlias = Callable[[str, int, int], None]
"""Takes the stage, the steps done, and the steps in all. Any thread may call it."""

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)

compiling = threading.Event()
"""Set once this process has had to compile a kernel."""


def announce_compiling() -> None:
    if not compiling.is_set():
        compiling.set()
        logging.getLogger("gapfit").warning(
            "gapfit is compiling its numerical code, which takes a while. Later runs skip this."
        )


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
