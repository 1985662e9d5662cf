"""Output files that appear whole or not at all, and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gapfit.errors import GapfitError


def check_destination(path: Path, others: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the other files in use."""
    for other in others:
        both_exist = path.exists() and other.exists()
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise GapfitError(f"Writing {path} would overwrite {other}: choose another name.")
    if path.exists() and not path.is_file():
        raise GapfitError(f"{path} is not an ordinary file: name a file to write.")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise GapfitError(f"There is no folder {path.parent} to write {path.name} in: create it.")
    if not os.access(folder, os.W_OK):
        raise GapfitError(f"The folder {path.parent} is not writable: choose another.")


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file beside `path` that takes its place only when it is complete."""
    check_destination(path)
    path = path.resolve()
    partial = path.with_name(f".gapfit-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise GapfitError(f"{path.name} could not be written: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)
