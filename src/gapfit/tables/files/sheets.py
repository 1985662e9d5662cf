"""Writing a table as a workbook of one sheet."""

import io
from itertools import chain
from typing import BinaryIO

import polars as pl
import xlsxwriter

from gapfit.errors import GapfitError
from gapfit.tables.files.layout import Row

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_576, 16_384, 32_767
_SHEET_INTEGERS = 10**15
_DAYS_TO_1970, _LAST_DAY_OF_FEBRUARY = 25_568, 59


def write_sheet(
    above: list[Row], table: pl.DataFrame, below: list[Row], file: BinaryIO, sheet_name: str | None
) -> None:
    if len(above) + table.height + len(below) > _SHEET_ROWS or table.width > _SHEET_COLUMNS:
        raise GapfitError("The table is larger than a worksheet can be: write .csv or .parquet.")
    options = {"nan_inf_to_errors": True, "in_memory": True}
    table = pl.DataFrame([_for_a_sheet(c.alias(str(j))) for j, c in enumerate(table)])
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, options) as book:
        sheet = book.add_worksheet(sheet_name and sheet_name[:31])
        # Left to itself, the writer makes formulas of "=A1" and "{=A1}", and links of addresses.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell) if cell[2] else 0)
        shapes = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": shape}) for kind, shape in shapes.items()}
        for j, dtype in enumerate(table.dtypes):
            if dtype.is_temporal():
                sheet.set_column(j, j, 19, styles[dtype.base_type()])
        for i, row in enumerate(chain(above, table.iter_rows(), below)):
            sheet.write_row(i, 0, row)
    file.write(packed.getbuffer())


def _for_a_sheet(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and (column.str.len_chars() > _SHEET_CELL_LENGTH).any():
        raise GapfitError("A cell has text too long for a worksheet: write .csv or .parquet.")
    if column.dtype in (pl.Date, pl.Datetime):
        days = column.cast(pl.Datetime("us")).to_physical() / 86_400e6 + _DAYS_TO_1970
        if days.is_between(0, _LAST_DAY_OF_FEBRUARY).all():
            return days  # Durations, which reading took for days in January 1900.
        if (days < _LAST_DAY_OF_FEBRUARY).any() or getattr(column.dtype, "time_zone", None):
            return column.cast(pl.String)  # A sheet has no zones, and no days before 1900.
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _SHEET_INTEGERS).any():
        return column.cast(pl.String)  # A spreadsheet keeps fifteen digits of a number.
    return column.fill_nan(None) if column.dtype.is_float() else column
