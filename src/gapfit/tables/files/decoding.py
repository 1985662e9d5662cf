"""From a text file's bytes, gzipped or not, to UTF-8."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import numpy as np

from gapfit.errors import GapfitError
from gapfit.tables.files import limits

# The first that fits is taken. Left to choose, the detector reads files of one origin differently.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def as_utf8(path: Path, content: bytes) -> tuple[bytes, str]:
    """The file's text, and the encoding that it was in."""
    telling = content[:100] if content.isascii() else content
    fits = charset_normalizer.from_bytes(telling, threshold=np.inf, cp_isolation=_ENCODINGS)
    decoded = min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
    if decoded is not None and (decoded.encoding != "utf_8" or decoded.bom):
        content = str(decoded).lstrip("\ufeff").encode()
    if decoded is None or 50 * content.count(0, 0, 5000) > min(len(content), 5000):
        raise GapfitError(f"{path} is not a text table: save it as UTF-8 CSV, Parquet or xlsx.")
    content = content.removesuffix(b"\x1a")  # As DOS ends a file.
    return content, "utf_8_sig" if decoded.encoding == "utf_8" and decoded.bom else decoded.encoding


def unzipped(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with open_gzip(path) as file:
        return file.read()


@contextmanager
def open_gzip(path: Path) -> Iterator[gzip.GzipFile]:
    try:
        with gzip.open(path) as file:
            # Measured first, so that a file past the limit costs no memory and no disk.
            if file.seek(limits.MOST_UNZIPPED_BYTES + 1) > limits.MOST_UNZIPPED_BYTES:
                raise limits.too_large(path, limits.MOST_UNZIPPED_BYTES, "unpack it first")
            file.seek(0)
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise GapfitError(f"{path} is damaged, cut short, or not a gzip file.") from error
