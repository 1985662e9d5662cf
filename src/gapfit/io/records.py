"""Splitting delimited text into records, and records into cells.

Quoting follows RFC 4180, with spaces allowed around the quotes. A quotation mark anywhere else is
text, as in ``5" pipe``. Records and raw fields keep every character, so that they can be rejoined.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from gapfit.io.rows import Grid, Row
from gapfit.io.words import MARKER

_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_PIECE = 1 << 18  # Bytes that stay in the cache while they are compared and counted.
_LINE_END = r"(?:\r\n|\n|\r|\z)"


@dataclass(frozen=True)
class Dialect:
    """How a delimited file is written. A space stands for any run of spaces and tabs."""

    separator: str = ","
    line_end: str = "\n"
    encoding: str = "utf-8"

    @classmethod
    def usual_for(cls, path: Path) -> "Dialect":
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        return cls("\t" if suffix in (".tsv", ".tab") else ",")

    @property
    def is_spaced(self) -> bool:
        return self.separator == " "

    def records(self, text: str) -> pl.Series:
        r"""Each with its line end.

        >>> Dialect().records('a,"b\nc"\r\n5" pipe,d').to_list()
        ['a,"b\nc"\r\n', '5" pipe,d']
        """
        if self.is_spaced:
            cell = rf"(?:{_QUOTED}|[^ \t\r\n]+)"
            record = rf"[ \t]*(?:{cell}[ \t]+)*{cell}?"
        else:
            cell = rf"(?: *{_QUOTED} *|[^{self._escaped}\r\n]*)"
            record = rf"(?:{cell}{self._escaped})*{cell}"
        record = rf"(?:# [^\r\n]*|{record})" if '"' in text else r"[^\r\n]*"
        found = pl.Series([text]).str.extract_all(record + _LINE_END)[0]
        return pl.Series(found.filter(found != ""))

    def raw_fields(self, records: pl.Series) -> pl.Series:
        """A list for each record. A field has the spaces before it, or the separator after it."""
        lines = records.str.strip_chars_end("\r\n")
        if self.is_spaced:
            return lines.str.extract_all(rf"[ \t]*(?:{_QUOTED}[^ \t]*|[^ \t]+)")
        gap = self._escaped
        return (lines + self.separator).str.extract_all(rf" *{_QUOTED} *{gap}|[^{gap}]*{gap}")

    def rows(self, records: pl.Series) -> list[Row]:
        if not records.str.contains('"', literal=True).any():
            return [self._unquoted_row(record) for record in records]
        rows: list[Row] = self.raw_fields(records).list.eval(self.cell(pl.element())).to_list()
        return rows

    def row(self, record: str) -> Row:
        row = self.rows(pl.Series([record]))[0] if '"' in record else self._unquoted_row(record)
        return row or [""]

    def grid(self, content: bytes, width: int) -> Grid:
        """All the records' cells."""
        cells = self._rectangle(content, width)
        return self.grid_of(self.records(content.decode()), width) if cells is None else Grid(cells)

    def grid_of(self, records: pl.Series, width: int) -> Grid:
        fields = self.raw_fields(records)
        each = (pl.col("raw").list.get(j, null_on_oob=True) for j in range(width))
        cells = fields.to_frame("raw").select(
            self.cell(field).alias(str(j)) for j, field in enumerate(each)
        )
        ragged = (fields.list.len() != width).arg_true()
        return Grid(
            cells,
            dict(zip(ragged, self.rows(records.gather(ragged)), strict=True)),
            frozenset(self._unclosed(records, fields)),
        )

    def quoted(self, cells: pl.Expr, also: pl.Series | bool = False) -> pl.Expr:
        """Quoted where they need it, and `also` there. Between spaces an empty cell is NA."""
        wrapped = '"' + cells.str.replace_all('"', '""', literal=True) + '"'
        text = (
            pl.when(cells.str.contains(self._risky) | pl.lit(also)).then(wrapped).otherwise(cells)
        )
        return text.fill_null("NA" if self.is_spaced else "")

    def quoting_habits(self, records: pl.Series, width: int) -> dict[int, bool]:
        """For each column that shows it, whether most cells are quoted though they need not be.

        >>> Dialect().quoting_habits(pl.Series(['"a",1,NA,"b,c"']), 4)
        {0: True, 1: False}
        """
        fields = self.raw_fields(records)
        fields = fields.filter(fields.list.len() == width)
        cells = pl.DataFrame({"raw": fields}).explode("raw").with_row_index("j")
        text = self.cell(pl.col("raw"))
        is_gap = (text.str.strip_chars() == "") | text.str.contains(MARKER.pattern)
        shares = (
            cells.filter(~is_gap & ~text.str.contains(self._risky))
            .group_by(pl.col("j") % width, maintain_order=True)
            .agg(pl.col("raw").str.contains(r'^[ \t]*"').mean())
        )
        return {j: share > 0.5 for j, share in shares.iter_rows()}

    def cell(self, field: pl.Expr) -> pl.Expr:
        """What a raw field holds."""
        if self.is_spaced:
            text = field.str.strip_chars_start(" \t")
        else:
            text = field.str.strip_suffix(self.separator)
        inner = text.str.strip_chars(" ").str.slice(1).str.strip_suffix('"')
        unquoted = inner.str.replace_all('""', '"', literal=True)
        return pl.when(text.str.contains(rf"^ *{_QUOTED} *$")).then(unquoted).otherwise(text)

    def _unquoted_row(self, record: str) -> Row:
        """Without polars, whose cost for each call outweighs the work on a header's lines."""
        line = record.rstrip("\r\n")
        return re.findall(r"[^ \t]+", line) if self.is_spaced else line.split(self.separator)

    def _unclosed(self, records: pl.Series, fields: pl.Series) -> pl.Series:
        """The places of the records with a cell that opens a quotation and does not close it."""
        places = records.str.contains('"', literal=True).arg_true()
        opens = pl.element().str.contains(r'^[ \t]*"(?:[^"]*"[^"]*")*[^"]*$')
        return places.filter(fields.gather(places).list.eval(opens).list.any())

    def _rectangle(self, content: bytes, width: int) -> pl.DataFrame | None:
        """What `grid_of` gives, ten times as fast. None unless all records are regular."""
        gap, has_quotes = self.separator.encode(), b'"' in content
        is_padded = has_quotes and (b' "' in content or b'" ' in content)
        if self.is_spaced or (is_padded and _has_padded_quotes(content, gap)):
            return None
        if b"\r" in content and content.count(b"\r") != content.count(b"\r\n"):
            return None
        # To polars these are zlib, a byte-order mark and, in its first version, nothing.
        if content.startswith((b"x^", b"\xef\xbb\xbf", b"\n", b"\r")):
            return None
        try:
            schema = dict.fromkeys(map(str, range(width)), pl.String)
            cells = pl.read_csv(content, has_header=False, schema=schema, separator=self.separator)
        except pl.exceptions.PolarsError:
            return None
        if not (has_quotes or cells[:, -1].has_nulls()):
            return cells
        # polars pads a short record in silence. Counting the separators shows if it did.
        pieces = np.array_split(np.frombuffer(content, np.uint8), 1 + len(content) // _PIECE)
        count = sum(int(np.count_nonzero(piece == ord(gap))) for piece in pieces)
        rows = len(cells)
        if has_quotes and (count != rows * (width - 1) or cells[:, -1].has_nulls()):
            inside = pl.all().str.count_matches(self.separator, literal=True).sum()
            count -= sum(cells.select(inside).row(0))
        if count != rows * (width - 1):
            ending = content[-_PIECE:]
            rows -= max(
                ending.count(b"\n", len(ending.rstrip(b"\r\n"))) - 1, 0
            )  # Blank last lines.
        return cells if count == rows * (width - 1) else None

    @property
    def _risky(self) -> str:
        """What a cell cannot hold without quotes."""
        return r'^$|[ \t"\r\n]' if self.is_spaced else rf'[{self._escaped}"\r\n]'

    @property
    def _escaped(self) -> str:
        return rf"\x{ord(self.separator):02x}"


def _has_padded_quotes(content: bytes, gap: bytes) -> bool:
    """Whether spaces may stand between a quoted cell and its border. polars keeps those quotes."""
    borders = rf"[\x{ord(gap):02x}\r\n]"
    text = pl.Series([content], dtype=pl.Binary).cast(pl.String, strict=False)
    return text.str.contains(rf'(^|{borders}) +"|" +({borders}|$)')[0] is not False
