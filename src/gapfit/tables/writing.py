"""From a frame to a file."""

import codecs
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import polars as pl
import xlsxwriter

from gapfit.errors import GapfitError
from gapfit.tables.formats import Dialect, Format
from gapfit.tables.outputs import whole_file
from gapfit.tables.reading import TableFile

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_575, 16_384, 32_767
_SHEET_INTEGERS = 10**15


def output_format(path: Path) -> Format:
    """The format that an output's extension asks for."""
    kind = Format.of(path)
    if kind is None or (kind is Format.WORKBOOK and path.suffix.lower() != ".xlsx"):
        raise GapfitError(
            f"Cannot tell how to write {path}: end it in .csv, .tsv, .parquet or .xlsx."
        )
    return kind


def write_table(
    table: pl.DataFrame, path: Path, source: TableFile, header: list[str] | None = None
) -> None:
    """Write a table that was made from `source`, row for row.

    In a text file, the source's observed cells keep their spelling, and its dialect stays.
    """
    kind, header = output_format(path), header or table.columns
    with whole_file(path) as file:
        if kind is Format.PARQUET:
            table.write_parquet(file)
            return
        if nested := [name for name, dtype in table.schema.items() if not _is_flat(dtype)]:
            raise GapfitError(f"Column {nested[0]!r} cannot be written to {path}: use .parquet.")
        if kind is Format.WORKBOOK:
            _write_workbook(table, header, file)
        else:
            spelt = pl.DataFrame([_as_in_source(column, source) for column in table])
            _write_delimited(spelt, header, file, _dialect(path, source))


def _is_flat(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object))


def _dialect(path: Path, source: TableFile) -> Dialect:
    usual = Dialect.usual_for(path)
    if source.dialect is None:
        return usual
    changes_kind = "\t" in (usual.separator, source.dialect.separator)
    if changes_kind and path.suffix.lower() in (".csv", ".tsv", ".tab"):
        return replace(source.dialect, separator=usual.separator)
    return source.dialect


def _as_in_source(column: pl.Series, source: TableFile) -> pl.Series:
    """The column with the source's own text in every cell that has not been filled."""
    if source.cells.schema.get(column.name) != pl.String:
        return column
    name, column = column.name, column.alias("cell")
    cells, read = source.cells[name], source.table[name].alias("cell")
    fills = column.cast(pl.String)
    if column.dtype == pl.Boolean:
        spellings = dict(zip(read.cast(pl.String), cells, strict=True))
        fills = fills.replace({word: spellings.get(word, word) for word in ("true", "false")})
    return fills.zip_with(read.is_null() & column.is_not_null(), cells).alias(name)


def _write_delimited(
    table: pl.DataFrame, header: list[str], file: BinaryIO, dialect: Dialect
) -> None:
    names = pl.DataFrame([[name or None for name in header]], table.columns, orient="row")
    encoder = codecs.getincrementalencoder(dialect.encoding)()
    for part in (names, *table.iter_slices()):
        text = part.write_csv(
            include_header=False, separator=dialect.separator, line_terminator=dialect.line_end
        )
        try:
            file.write(encoder.encode(text))
        except UnicodeEncodeError as error:
            raise GapfitError(
                f"The input's encoding, {dialect.encoding}, has no {text[error.start]!r}: save the "
                "input as UTF-8, or write .xlsx."
            ) from None


def _write_workbook(table: pl.DataFrame, header: list[str], file: BinaryIO) -> None:
    if table.height > _SHEET_ROWS or table.width > _SHEET_COLUMNS:
        raise GapfitError("The table is larger than a worksheet can be: write .csv or .parquet.")
    options = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "constant_memory": True,
    }
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        # Even with the options above, "{=A1}" would become a formula.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell))
        shapes = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": shape}) for kind, shape in shapes.items()}
        for j, dtype in enumerate(table.dtypes):
            if dtype.is_temporal():
                sheet.set_column(j, j, 19, styles[dtype.base_type()])
        sheet.write_row(0, 0, header)
        for i, row in enumerate(pl.DataFrame(map(_for_a_sheet, table)).iter_rows(), start=1):
            sheet.write_row(i, 0, row)


def _for_a_sheet(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and (column.str.len_chars() > _SHEET_CELL_LENGTH).any():
        raise GapfitError(f"Column {column.name!r} has text too long for a worksheet: write .csv.")
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= _SHEET_INTEGERS).any():
        return column.cast(pl.String)  # A spreadsheet keeps fifteen digits of a number.
    return column.fill_nan(None) if column.dtype.is_float() else column
