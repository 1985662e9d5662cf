"""From a text file's bytes, gzipped or not, to UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gapfit.errors import GapfitError, Option
from gapfit.io import limits
from gapfit.notices import Code, warn

_UNICODE = ["utf-8", "utf-8-sig", "utf-16"]
# Among more candidates, such as cp1250, the detector misreads tables that are mostly digits.
_LEGACY = ["cp1252", "cp1251", "cp932", "gb18030", "big5", "cp949"]
_SAMPLE_BYTES = 1 << 20  # Of lines, which hold more words than the detector needs.
_BETWEEN_CELLS = re.compile(rb'[\t\r\n,;"]+')  # No candidate has these within a character.
_PLAIN_CELLS = 20  # A row of names, more or less.
_BLOCK = 1 << 16  # Read at a time.
_MOST_IN_MEMORY = 1 << 24  # A chunk's worth.


@dataclass(frozen=True, eq=False)
class Utf8:
    """A file's text in UTF-8, in memory or on disk. It was in `encoding`."""

    content: bytes | Path
    size: int
    encoding: str

    def read(self, start: int, stop: int) -> bytes:
        if isinstance(self.content, bytes):
            return self.content[start:stop]
        with self.content.open("rb") as file:
            file.seek(start)
            return file.read(max(min(stop, self.size) - start, 0))


def legacy_candidates(remembered: str | None, names: Iterable[str]) -> list[str]:
    """The encoding that a model `remembered`, or else those that can write its columns' `names`."""
    text = "".join(names)
    able = [name for name in _LEGACY if text.encode(name, "replace").decode(name) == text]
    return [remembered] if remembered else able or _LEGACY


def detect(lines: bytes, legacy: list[str]) -> str | None:
    """The encoding of some lines: Unicode, or one of these."""
    if not lines:
        return "utf-8"
    import chardet

    # Digits and repeats would drown the few cells that tell. Some plain ones show the language.
    cells = dict.fromkeys(_BETWEEN_CELLS.split(lines))
    plain = [cell for cell in cells if cell.isascii() and not re.search(rb"[\d\0-\x1f]", cell)]
    sample = b" ".join([*(cell for cell in cells if not cell.isascii()), *plain[:_PLAIN_CELLS]])
    candidates = [*_UNICODE, *legacy]
    return chardet.detect(sample, include_encodings=candidates, compat_names=False)["encoding"]


def codec_name(encoding: str) -> str:
    try:
        b"".decode(encoding) + "a".encode(encoding).decode(encoding)
    except (LookupError, UnicodeError):
        raise GapfitError(f"There is no encoding {encoding!r}: name one like cp1250.") from None
    return codecs.lookup(encoding).name


def warn_if_legacy(where: object, encoding: str, sample: bytes) -> None:
    """For a detected encoding that is not Unicode, quote a word by which the user can check it."""
    word = re.search(r"\w{0,20}[^\x00-\x7f][^\s,;|\"]{0,20}", sample.decode(encoding, "replace"))
    if word and encoding not in _UNICODE:
        warn(Code.LEGACY_ENCODING, where=where, encoding=encoding, word=word[0])


def as_utf8(
    path: Path, given: str | None, legacy: list[str], scratch: Callable[[], Path] | None
) -> Utf8:
    """Text that needs unpacking or recoding goes to memory or, if large, to a `scratch` folder."""
    with _opened(path) as file:
        sample = b"" if given else _lines_beyond_ascii(file)
        if (encoding := given or detect(sample, legacy)) is None:
            raise not_text(path)
        warn_if_legacy(path, encoding, sample)
        size = file.seek(0, io.SEEK_END)
        if encoding == "utf-8" and isinstance(file, io.BufferedReader):
            return Utf8(path.resolve(), size, encoding)
        file.seek(0)
        copy = scratch() / "utf-8" if scratch and size > _MOST_IN_MEMORY else None
        with copy.open("wb") if copy else io.BytesIO() as recoded:
            try:
                for text in codecs.iterdecode(iter(lambda: file.read(_BLOCK), b""), encoding):
                    recoded.write(text.encode())
            except UnicodeError:
                raise undecodable(path, encoding) from None
            content = recoded.getvalue() if isinstance(recoded, io.BytesIO) else Path(recoded.name)
            return Utf8(content, recoded.tell(), encoding)


def not_text(path: Path) -> GapfitError:
    remedy = f"save it as UTF-8 CSV, Parquet or xlsx, or give {Option('encoding')}"
    return GapfitError(f"{path} is not a text table: {remedy}.")


def undecodable(path: Path, encoding: str) -> GapfitError:
    remedy = f"name its encoding with {Option('encoding')}"
    return GapfitError(f"Not all of {path} is {encoding} text: {remedy}.")


def _lines_beyond_ascii(file: IO[bytes]) -> bytes:
    """Only they tell encodings apart, and the first may come late."""
    sample = b""
    while len(sample) < _SAMPLE_BYTES and (block := file.read(_BLOCK) + file.readline(_BLOCK)):
        sample += b"" if block.isascii() else block
    return sample


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """The unpacked bytes, in a file that can be read twice."""
    with path.open("rb") as opened:
        file = opened if opened.seekable() else io.BytesIO(opened.read())
        if path.suffix.lower() != ".gz":
            yield file
            return
        try:
            with gzip.open(file) as unpacked:
                # Measured first, so that a file past the limit costs no memory and no disk.
                if unpacked.seek(limits.MOST_UNZIPPED_BYTES + 1) > limits.MOST_UNZIPPED_BYTES:
                    raise limits.too_large(path, limits.MOST_UNZIPPED_BYTES, "unpack it first")
                unpacked.seek(0)
                yield unpacked  # type: ignore[misc]
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise GapfitError(f"{path} is damaged, cut short, or not a gzip file.") from error
