"""The kinds of table file, and reading each into a grid of cells."""

import csv
import io
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import charset_normalizer
import fastexcel
import polars as pl

from gapfit.errors import GapfitError, listed

# Left to choose among all code pages, the detector reads two files of one origin differently.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Format(Enum):
    """A kind of file, by the extensions that it goes under."""

    DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat")
    PARQUET = (".parquet", ".pq")
    WORKBOOK = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")

    @classmethod
    def of(cls, path: Path) -> "Format | None":
        return next((kind for kind in cls if path.suffix.lower() in kind.value), None)


@dataclass(frozen=True)
class Dialect:
    """How a delimited file is written."""

    separator: str = ","
    line_end: str = "\n"
    encoding: str = "utf_8"

    @classmethod
    def usual_for(cls, path: Path) -> "Dialect":
        return cls("\t" if path.suffix.lower() in (".tsv", ".tab") else ",")


def read_parquet(path: Path) -> pl.DataFrame:
    try:
        with path.open("rb") as file:
            return pl.read_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise GapfitError(f"{path} is damaged, or is not a Parquet file.") from error


def read_workbook(path: Path, sheet: str | None) -> tuple[pl.DataFrame, list[str]]:
    """One sheet's cells as text, header included, and the names of all the sheets."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        if sheet is not None and sheet not in book.sheet_names:
            raise GapfitError(f"{path} has no sheet {sheet!r}: choose {listed(book.sheet_names)}.")
        chosen = 0 if sheet is None else sheet
        text = book.load_sheet(chosen, header_row=None, dtypes="string").to_polars()
        numbers = book.load_sheet(chosen, header_row=None, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise GapfitError(f"{path} is damaged, encrypted, or is not a workbook.") from error
    # As text, fastexcel rounds numbers to nine decimals. As numbers, it loses words and 00001.
    exact = [
        pl.when(cells.cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(cells)
        for cells, number in zip(text, numbers, strict=True)
    ]
    return pl.select(exact), book.sheet_names


def read_delimited(path: Path) -> tuple[pl.DataFrame, Dialect]:
    """A text file's cells as text, header included."""
    decoded = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS).best()
    if decoded is None or "\0" in (text := str(decoded).lstrip("\ufeff\r\n")):
        raise GapfitError(f"{path} is not a text table: save it as UTF-8 CSV, Parquet or xlsx.")
    if not text:
        return pl.DataFrame(), Dialect()
    lines = io.StringIO(text[: 1 << 16], newline="").readlines()
    head = lines[:-1][:20] or lines  # The last line may have been cut short.
    line_end = head[0][len(head[0].rstrip("\r\n")) :] or "\n"
    separator = find_separator(head, Dialect.usual_for(path).separator)
    has_mark = decoded.encoding == "utf_8" and decoded.bom
    dialect = Dialect(separator, line_end, "utf_8_sig" if has_mark else decoded.encoding)
    return _split(path, text, dialect), dialect


def find_separator(head: list[str], usual: str) -> str:
    """The separator in a text's first lines. Where a tab is usual, it is not in doubt."""
    if usual == ",":
        for sample in (head, head[:1]):  # Ragged rows defeat the sniffer, and get their own error.
            with suppress(csv.Error):
                return csv.Sniffer().sniff("".join(sample), delimiters=",;\t|").delimiter
    return usual


def _split(path: Path, text: str, dialect: Dialect) -> pl.DataFrame:
    separator = dialect.separator
    try:
        grid = pl.read_csv(
            text.encode(),
            has_header=False,
            infer_schema=False,
            separator=separator,
            eol_char=dialect.line_end[-1],
        )
    except pl.exceptions.PolarsError as error:
        _blank_records(path, text, separator)
        raise GapfitError(f"{path} has a stray quotation mark: close it, or double it.") from error
    # polars pads short rows with gaps, in silence. Counting the separators shows if it did.
    quoted = 0
    if '"' in text:
        quoted = sum(int(c.str.count_matches(separator, literal=True).sum()) for c in grid)
    if text.count(separator) - quoted == grid.height * (grid.width - 1):
        return grid
    return grid.filter(~pl.int_range(pl.len()).is_in(_blank_records(path, text, separator)))


def _blank_records(path: Path, text: str, separator: str) -> list[int]:
    """Find the blank lines, and refuse any other row whose length is not the first one's."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    blank = []
    try:
        width = len(next(reader))
        for record, cells in enumerate(reader, start=1):
            if len(cells) < min(2, width) and not "".join(cells).strip():
                blank.append(record)
            elif len(cells) != width:
                raise GapfitError(
                    f"Line {reader.line_num} of {path} has {len(cells)} cells where the first line "
                    f"has {width}: the first line must name the columns, and every row must have "
                    "a cell for each."
                )
    except csv.Error as error:
        raise GapfitError(f"Line {reader.line_num} of {path} cannot be read: {error}.") from error
    return blank
