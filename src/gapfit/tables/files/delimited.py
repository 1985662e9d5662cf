"""A delimited text file, as a grid."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import clevercsv
import numpy as np
import polars as pl

from gapfit.errors import GapfitError, PlacedError, counted
from gapfit.tables.files import limits
from gapfit.tables.files.decoding import as_utf8, unzipped
from gapfit.tables.files.formats import Dialect, Grid
from gapfit.tables.files.layout import HEAD_ROWS, Row, Top, filled, filled_width, find_top, is_note
from gapfit.tables.names import respelt

_SAMPLE_LINES, _SAMPLE_LENGTH, _HEAD_CELLS = 60, 30_000, 400_000
LARGE, _PIECE = 1 << 22, 1 << 18
_BLANK_LINE = re.compile(rb"\n\r?(?=\n)")
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")
_COULD_BE_THOUSANDS = re.compile(r"-?\d{1,3}(\.\d{3})?")
_PLAIN = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")


def read_delimited(
    path: Path,
    header_row: int | None,
    separator: str | None,
    text_columns: Collection[str] = (),
    excerpt: bytes | None = None,
    is_large: bool = False,
) -> Grid:
    """The file, or an `excerpt` of one that `is_large` or not. `text_columns` stay text."""
    content, encoding = as_utf8(path, excerpt or unzipped(path))
    if not content or content.isspace():
        raise GapfitError(f"{path} is empty.")
    start = io.StringIO(content[:_SAMPLE_LENGTH].decode(errors="ignore"), newline="").readlines()
    lines = [line for line in start[max((header_row or 1) - 1, 0) :] if not line.startswith("# ")]
    lines = (lines or start)[:_SAMPLE_LINES]
    if separator is None:
        separator = find_separator("".join(lines), Dialect.usual_for(path).separator)
        separator = ";" if _is_one_column(lines, separator) else separator
    line_end = re.search(rb"\r\n|\n|\r", content)
    dialect = Dialect(separator, line_end[0].decode() if line_end else "\n", encoding)
    is_padded = separator == " " or any(
        re.search(re.escape(separator) + ' +"[^"]', line) for line in lines
    )
    text = _Text(path, content, dialect, is_padded)
    head, ends = text.head()
    top = find_top(head, header_row)
    body = _Body(text, top, ends[top.start - 1] if top.start else (0, 0), head)
    quick = body.quickly(text_columns) if is_large or len(content) > LARGE else None
    cells, below = (quick, []) if quick is not None else body.as_text
    return Grid(top, head[: top.start], cells, lambda: body.as_text[0], below, dialect)


def find_separator(sample: str, usual: str) -> str:
    """The separator in a text's first lines. Where a tab is usual, it is not in doubt."""
    found = clevercsv.Detector().detect(
        sample.replace("\0", ""), delimiters=list(",;\t| " if usual == "," else usual)
    )
    return str(found.delimiter) if found and found.delimiter else usual


def _is_one_column(lines: list[str], separator: str) -> bool:
    """Whether what splits the lines is just the decimal comma, or the spaces in plain text."""
    rows = [line.strip() for line in lines if line.strip()]
    if separator == " ":
        return " " not in rows[-1] or not any(
            re.search(r"(^| )[-+.]?\d", row) for row in rows[1:] or rows
        )
    is_named = separator == "," and "," not in rows[0] and len(rows) > 1
    return is_named and all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in rows[1:])


@dataclass(frozen=True, eq=False)
class _Text:
    """A file's content, in UTF-8. If it `is_padded`, spaces stand before its cells."""

    path: Path
    content: bytes
    dialect: Dialect
    is_padded: bool

    def records(self, line: int = 0, offset: int = 0) -> Iterator[tuple[Row, tuple[int, int]]]:
        """Each row from a place on, with the line number and the offset at which it ends."""
        is_spaced, stream = self.dialect.separator == " ", io.BytesIO(self.content)
        stream.seek(offset)

        def lines() -> Iterator[str]:
            nonlocal line, offset
            for text in io.TextIOWrapper(stream, "utf-8", newline=""):
                line, offset = line + 1, offset + len(text.encode())
                yield text.replace("\t", " ").strip() + "\n" if is_spaced else text

        options = {"delimiter": self.dialect.separator, "skipinitialspace": self.is_padded}
        began = line + 1
        try:
            for row in csv.reader(lines(), strict=True, **options):  # type: ignore[arg-type]
                yield row, (line, offset)
                began = line + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.cell_too_long(self.path) from None
            raise PlacedError(
                "Line ",
                began,
                f" of {self.path} has a stray quotation mark: close it, or double it.",
            ) from None

    def head(self) -> tuple[list[Row], list[tuple[int, int]]]:
        """The first rows, and where each ends. A very wide table gives fewer."""
        rows, ends, cells = [], [], 0
        for row, end in islice(self.records(), HEAD_ROWS):
            limits.check_width(self.path, len(row))
            rows.append(row)
            ends.append(end)
            if (cells := cells + len(row)) > _HEAD_CELLS and len(rows) >= 12:
                break
        return rows, ends


@dataclass(frozen=True, eq=False)
class _Body:
    """The rows from `start`, a line number and an offset. `head` has the file's first rows."""

    text: _Text
    top: Top
    start: tuple[int, int]
    head: list[Row]

    @cached_property
    def as_text(self) -> tuple[pl.DataFrame, list[Row]]:
        """The cells, and the notes below them."""
        cells = self._by_polars({})
        return self._row_by_row() if cells is None else (cells, [])

    def quickly(self, text_columns: Collection[str]) -> pl.DataFrame | None:
        """Parse the columns that start as plain numbers at once. None if they do not stay so."""
        rows = [row for row in self.head[self.top.start :] if len(row) == self.top.width]
        header = [] if self.top.header is None else self.head[self.top.header]
        as_text = {
            j for j, name in enumerate(respelt(header, text_columns)) if name in text_columns
        }
        kinds = {
            j: kind
            for j, cells in enumerate(zip(*rows, strict=True))
            if j not in as_text and (kind := _plain_kind(cells, self.text.dialect.separator))
        }
        table = self._by_polars(kinds) if kinds else None
        if table is None or any(c.is_nan().any() for c in table if c.dtype.is_float()):
            return None
        return table

    def _by_polars(self, kinds: dict[int, type[pl.DataType]]) -> pl.DataFrame | None:
        """None for a file with anything irregular: ragged rows, stray quotes, runs of spaces."""
        content, dialect, width = self.text.content, self.text.dialect, self.top.width
        separator, (_, offset) = dialect.separator, self.start
        if self.text.is_padded or offset == len(content):
            return None
        try:
            cells = pl.read_csv(
                content,
                has_header=False,
                skip_lines=content.count(dialect.line_end[-1].encode(), 0, offset),
                schema={f"cell {j}": kinds.get(j, pl.String) for j in range(width)},
                separator=separator,
                eol_char=dialect.line_end[-1],
            )
        except pl.exceptions.PolarsError:
            return None
        texts = [column for column in cells if column.dtype == pl.String]
        if any((column.str.len_bytes() > limits.LONGEST_CELL).any() for column in texts):
            return None
        return None if cells[:, -1].has_nulls() and self._has_short_rows(cells, texts) else cells

    def _has_short_rows(self, cells: pl.DataFrame, texts: list[pl.Series]) -> bool:
        """Polars pads them with gaps, in silence. Counting the separators shows if it did."""
        content, separator, (_, offset) = self.text.content, self.text.dialect.separator, self.start
        pieces = np.array_split(
            np.frombuffer(content, np.uint8)[offset:], 1 + len(content) // _PIECE
        )
        found = sum(int(np.count_nonzero(piece == ord(separator))) for piece in pieces)
        rows = len(cells)
        if b'"' in content:
            found -= sum(int(c.str.count_matches(separator, literal=True).sum()) for c in texts)
        if found != rows * (cells.width - 1):
            rows -= len(_BLANK_LINE.findall(content, max(offset - 1, 0)))
        return bool(found != rows * (cells.width - 1))

    def _row_by_row(self) -> tuple[pl.DataFrame, list[Row]]:
        width, least = self.top.width, self.top.width
        if self.top.header is not None and len(header := self.head[self.top.header]) >= width:
            least = min(
                width, filled_width(header)
            )  # Rows need not run on under columns with no name.
        schema, misfit = {f"cell {j}": pl.String for j in range(width)}, None
        parts: list[pl.DataFrame] = []
        rows: list[Row] = []
        below: list[Row] = []
        for row, (line, _) in self.text.records(*self.start):
            fits = (len(row) >= least and filled_width(row) <= width) or not filled(row)
            if misfit is None and fits:
                rows.append(row if len(row) == width else (row + [""] * width)[:width])
            elif is_note(row) or not filled(row):
                misfit = misfit or (line, len(row))
                below.append(row)
            else:
                line, count = misfit or (line, len(row))
                raise PlacedError(
                    "Line ",
                    line,
                    f" of {self.text.path} has {counted(count, 'cell')} where the table "
                    f"has {width}: give every row a cell for each column, and quote text that "
                    f"holds {self.text.dialect.separator!r}.",
                )
            if len(rows) * width > _HEAD_CELLS:
                parts, rows = [*parts, pl.DataFrame(rows, schema, orient="row")], []
        return pl.concat([*parts, pl.DataFrame(rows, schema, orient="row")]), below


def _plain_kind(cells: Iterable[str], separator: str) -> type[pl.DataType] | None:
    present = [cell for cell in cells if cell]
    if not present or not all(map(_PLAIN.fullmatch, present)):
        return None
    if all(cell.lstrip("-").isdigit() for cell in present):
        return pl.Int64 if all(map(_WHOLE.fullmatch, present)) else None
    is_open = separator != "," and all(map(_COULD_BE_THOUSANDS.fullmatch, present))
    return None if is_open else pl.Float64
