"""One sheet of a workbook, as a grid of text."""

import io
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

import fastexcel
import polars as pl
from xlsxwriter.utility import xl_cell_to_rowcol

from gapfit.errors import GapfitError, listed
from gapfit.tables.files import limits
from gapfit.tables.files.findings import Findings
from gapfit.tables.files.formats import Grid
from gapfit.tables.files.layout import HEAD_ROWS, find_top
from gapfit.tables.names import respelt

_STATED_END = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+\d+)"')
_ERROR_CELL = re.compile(rb' t="e"[^>/]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)?<v>([^<]+)')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')


def read_workbook(
    path: Path, sheet: str | None, header_row: int | None, findings: Findings
) -> Grid:
    """The named sheet, or else the first that holds a table of two columns or more."""
    content = path.read_bytes()
    try:
        _check_size(path, content)
        book = fastexcel.read_excel(content)
        names = book.sheet_names
        if sheet is not None and (sheet := respelt([sheet], names)[0]) not in names:
            raise GapfitError(f"{path} has no sheet {sheet!r}: choose {listed(names)}.")
        tables = (name for name in names if len(names) == 1 or _is_table(book, name))
        name = sheet or next(tables, names[0])
        cells = _cells(book, name, from_the_top=bool(header_row))
        if path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(io.BytesIO(content)):
            findings.gaps += _error_cells(content, names.index(name))
    except (fastexcel.FastExcelError, zipfile.BadZipFile, KeyError) as error:
        raise GapfitError(f"{path} is damaged, encrypted, or is not a workbook.") from error
    if sheet is None and len(names) > 1:
        others = listed(other for other in names if other != name)
        findings.notes.append(
            f"Read sheet {name!r} of {path}, which also has {others}: --sheet picks one."
        )
    if cells.is_empty():
        raise GapfitError(f"{path} is empty.")
    head = [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).iter_rows()]
    top = find_top(head, header_row)
    body = cells.slice(top.start)
    return Grid(top, head[: top.start], body, lambda: body, sheet=name)


def _is_table(book: fastexcel.ExcelReader, name: str) -> bool:
    sheet = book.load_sheet(name, header_row=None, n_rows=3)
    return sheet.width > 1 and sheet.height > 1


def _cells(book: fastexcel.ExcelReader, name: str, from_the_top: bool) -> pl.DataFrame:
    text, numbers = (
        book.load_sheet(
            name, header_row=None, skip_rows=0 if from_the_top else None, dtypes=kind
        ).to_polars()
        for kind in ("string", "float")
    )
    # As text, fastexcel rounds numbers to nine decimals. As numbers, it loses words and 00001.
    exact = pl.select(
        pl.when(cells.cast(pl.Float64, strict=False) != number)
        .then(number.cast(pl.String))
        .otherwise(cells)
        .alias(cells.name)
        for cells, number in zip(text, numbers, strict=True)
    )
    return pl.DataFrame(map(_as_shown, exact))


def _as_shown(column: pl.Series) -> pl.Series:
    """A sheet's days come with a time, and its times of day with a day zero."""
    cells, day = column.alias("cell"), r"^(\d{4}-\d\d-\d\d) "
    moments = cells.filter(cells.str.contains(day))
    if moments.str.starts_with("1899-12-3").all():
        cells = cells.str.replace(day, "")
    elif moments.str.ends_with(" 00:00:00").all():
        cells = cells.str.replace(day + "00:00:00$", "$1")
    return cells.alias(column.name)


def _error_cells(content: bytes, position: int) -> Counter[str]:
    """Count the errors in a sheet of an xlsx file, which fastexcel reads as empty cells."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{part}"))
            for part in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        link = next(
            v for k, v in book.findall(".//{*}sheet")[position].items() if k.endswith("}id")
        )
        target = next(own.attrib["Target"] for own in links if own.get("Id") == link)
        sheet = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return Counter(error.decode() for error in _ERROR_CELL.findall(sheet))


def _check_size(path: Path, content: bytes) -> None:
    """A sheet is held in memory as a full rectangle, so one far cell can exhaust it."""
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        return
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.MOST_WORKBOOK_BYTES:
            raise limits.too_large(path, limits.MOST_WORKBOOK_BYTES, "save the sheet as CSV")
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                with archive.open(name) as sheet:
                    if _spans_too_much(sheet):
                        raise GapfitError(
                            f"A sheet of {path} spans more than the limit of "
                            f"{limits.MOST_SHEET_CELLS:,} cells: delete any stray far cells, or "
                            "save the sheet as CSV."
                        )


def _spans_too_much(sheet: IO[bytes]) -> bool:
    def is_beyond(reference: bytes) -> bool:
        row, column = xl_cell_to_rowcol(reference.decode())
        return bool((row + 1) * (column + 1) > limits.MOST_SHEET_CELLS)

    block = sheet.read(1 << 20)
    if (stated := _STATED_END.search(block)) and not is_beyond(stated[1]):
        return False
    # The stated end also counts cells that have only a format.
    column, row = b"A", b"1"
    while block:
        if cells := _FILLED_CELL.findall(block):
            column = max({column, *(c for c, _ in cells)}, key=lambda c: (len(c), c))
            row = cells[-1][1]
        if is_beyond(column + row):
            return True
        block = (more := sheet.read(1 << 20)) and block[-100:] + more
    return False
