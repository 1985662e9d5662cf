"""A large text file in parts, each of which is read as the whole file would be.

How a column is read can hang on one distant cell: a fraction among whole numbers, a 13th day, a
decimal comma. So each part is read together with the file's head and with `witnesses`, the few
lines from anywhere that were found to change the reading.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from gapfit.errors import PlacedError
from gapfit.stream.parts import Parts
from gapfit.tables.files.delimited import LARGE
from gapfit.tables.files.layout import HEAD_ROWS
from gapfit.tables.files.limits import LONGEST_CELL
from gapfit.tables.files.reading import Reader, TableFile

_HEAD_RECORDS = HEAD_ROWS + 50
_BYTES_WITH_A_WITNESS = 4096
# Plain text, quoted cells, and quotes that follow a word, as in 3" pipe, and so open none.
_CLOSED = re.compile(rb'(?:[^"]++|(?<=\w)"|"(?:[^"]++|"")*+")*+')


@dataclass(frozen=True, eq=False)
class TextParts(Parts):
    """The bytes between each two `borders` of the `file`, whose first `lines` are numbered so.

    The `closer` is a plain row. It ends each part but the last, lest a short row pass for a note.
    """

    file: Path
    head: bytes
    closer: bytes
    borders: list[int]
    lines: list[int]
    witnesses: bytes = b""

    @classmethod
    def of(
        cls, path: Path, reader: Reader, file: Path, rows: int | None, size: int
    ) -> "TextParts | None":
        """Parts of about so many `rows`, or else bytes. None for a file that cannot be cut."""
        with file.open("rb") as content:
            if content.read(2) in (b"\xff\xfe", b"\xfe\xff"):  # UTF-16
                return None
            content.seek(0)
            records = [_whole_records(content, 1) for _ in range(_HEAD_RECORDS)]
            head, usual = b"".join(records), records[HEAD_ROWS:]
            size = rows * sum(map(len, usual)) // len(usual) if rows else size
            borders, lines = [len(head)], [head.count(b"\n")]
            while piece := _whole_records(content, size):
                borders.append(borders[-1] + len(piece))
                lines.append(lines[-1] + piece.count(b"\n"))
        if len(borders) > 2 and borders[-1] - borders[-2] < size / 2:
            del borders[-2], lines[-2]  # The last part must hold any footer whole.
        if len(borders) < 3:
            return None
        reader = replace(reader, slips={}, is_large=borders[-1] > LARGE)
        return cls(path, reader, file.resolve(), head, max(usual, key=len), borders, lines)

    def __len__(self) -> int:
        return len(self.borders) - 1

    def read(self, number: int) -> TableFile:
        is_last, base, in_head = number == len(self) - 1, self._base, len(self._head.table)
        extra = len(base.table) - in_head
        try:
            part = self._with(self._body(number), is_last)
        except PlacedError as error:
            above = self.head + (self.witnesses + self.closer) * is_last
            raise error.moved(self.lines[number] - above.count(b"\n")) from None
        gaps = part.findings.gaps - base.findings.gaps
        gaps += self._head.findings.gaps if number == 0 else Counter()
        rows = slice(in_head + extra, None) if is_last else slice(in_head * (number > 0), -extra)
        return replace(part.take(rows), findings=replace(part.findings, gaps=gaps))

    def correction(self, number: int, part: TableFile) -> bytes:
        """The lines up to the first that changes the reading."""
        usual = _manner(self._base)
        if _manner(part) == usual:
            return b""
        body = self._body(number)
        ends = list(_record_ends(body))

        def changes(end: int) -> bool:
            return _manner(self._with(body[:end], number == len(self) - 1)) != usual

        reach = 16
        while reach < len(ends) and not changes(ends[reach]):
            reach *= 4
        last = min(bisect_left(ends, True, hi=min(reach, len(ends)), key=changes), len(ends) - 1)
        first = min(bisect_left(ends, ends[last] - _BYTES_WITH_A_WITNESS), last)
        lines = body[ends[first - 1] if first else 0 : ends[last]]
        return lines if lines.endswith(b"\n") else lines + self.closer[len(self.closer.rstrip()) :]

    def corrected(self, lines: bytes) -> "TextParts":
        return replace(self, witnesses=self.witnesses + lines)

    @cached_property
    def _base(self) -> TableFile:
        """How the lines that come with every part read."""
        return self._with(b"", False)

    @cached_property
    def _head(self) -> TableFile:
        return self.reader.read_text(self.path, self.head, goes_on=True)

    def _with(self, body: bytes, is_last: bool) -> TableFile:
        others = self.witnesses + self.closer
        content = b"".join([self.head, *([others, body] if is_last else [body, others])])
        return self.reader.read_text(self.path, content, goes_on=not is_last)

    def _body(self, number: int) -> bytes:
        with self.file.open("rb") as content:
            content.seek(self.borders[number])
            return content.read(self.borders[number + 1] - self.borders[number])


def _manner(part: TableFile) -> object:
    """All that the cells have decided about the reading of a column."""
    assert part.placement is not None
    return part.table.schema, part.marks, set(part.markers.missing), part.placement.grid.dialect


def _whole_records(content: BinaryIO, size: int) -> bytes:
    """So many bytes, and on to a line end outside quotes. A quote that never closes is a stray."""
    piece = content.read(max(size - 1, 0)) + content.readline()
    start, opened, more = content.tell(), _open_cell(piece), b""
    while opened and len(more) <= LONGEST_CELL and (line := content.readline()):
        more, opened = more + line, _open_cell(b'"' + line)
    if opened:
        content.seek(start)
    return piece if opened else piece + more


def _open_cell(text: bytes) -> bool:
    """Whether it ends within quotes."""
    return b'"' in text and not _CLOSED.fullmatch(text)


def _record_ends(body: bytes) -> Iterator[int]:
    content = BytesIO(body)
    while _whole_records(content, 1):
        yield content.tell()
