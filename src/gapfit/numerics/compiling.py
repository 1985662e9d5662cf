"""Compiling loops with numba: on first use, cached on disk, and with a word to the user."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from gapfit.progress import announce_compiling

Function = TypeVar("Function", bound=Callable[..., Any])


class _Announcer(event.Listener):
    """numba has this event only for what its cache lacks."""

    def on_start(self, happening: event.Event) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith(__package__):
            announce_compiling()

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def compiled(*fastmath: str, allocates: bool = True) -> Callable[[Function], Function]:
    """Compile on first use. Name fast-math flags one by one: the full set removes NaN tests.

    A function that `allocates` no array needs no reference counts, which slow down both the code
    and its compiling.
    """
    return _lazily(fastmath=set(fastmath), _nrt=allocates)


def inlined(*fastmath: str) -> Callable[[Function], Function]:
    """A helper that allocates nothing, for compiled code alone: a call from Python would crash.

    Inlining helpers into the row loops doubles their speed. A wrapper for Python would be one more
    copy to optimise.
    """
    return _lazily(fastmath=set(fastmath), _nrt=False, forceinline=True, no_cpython_wrapper=True)


@cache
def _checksum() -> int:
    """Of all compiled code. numba's cache would not notice a changed helper in another file."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return zlib.crc32(b"".join(s for s in sources if b"numba" in s or b".compiling import" in s))


def _lazily(**options: Any) -> Callable[[Function], Function]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compile_lazily(function: Function) -> Function:
        function.__qualname__ += f"_{_checksum():08x}"  # numba names its cache files by this.
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the install nor the user's cache folder is writable.
            return cast(Function, numba.njit(**options)(function))

    return compile_lazily
