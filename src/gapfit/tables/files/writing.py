"""From a frame to a file, in the manner of the file that it came from."""

import codecs
import csv
import io
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import polars as pl

from gapfit.errors import GapfitError
from gapfit.tables.files.formats import Dialect, Format
from gapfit.tables.files.layout import Row
from gapfit.tables.files.outputs import whole_file
from gapfit.tables.files.placement import Placement
from gapfit.tables.files.reading import TableFile
from gapfit.tables.files.sheets import write_sheet
from gapfit.tables.files.spelling import Precision


def output_format(path: Path) -> Format:
    """The format that an output's extension asks for."""
    kind = Format.of(path)
    if kind is None or (kind is Format.WORKBOOK and path.suffix.lower() != ".xlsx"):
        raise GapfitError(
            f"Cannot tell how to write {path}: end it in .csv, .tsv, .parquet or .xlsx."
        )
    return kind


def write_table(
    table: pl.DataFrame,
    path: Path,
    source: TableFile,
    copied: Collection[str] = (),
    in_place: bool = False,
    into: Path | None = None,
) -> None:
    """Write a table whose rows are the source's, once or several times over.

    The observed cells of the `copied` columns keep the source's text, and a text file its dialect.
    `in_place` says that the table starts with all the source's columns. In a file of the same kind,
    it then stands among the same titles, units and notes. For a part of a file, the piece goes
    `into` a file of its own.
    """
    kind, placement = output_format(into or path), source.placement
    if kind is not Format.PARQUET:
        _check_flat(table, path)
    if kind is Format.DELIMITED:
        table = pl.DataFrame([_spelt(c, source, c.name in copied) for c in table])
    else:
        table = pl.DataFrame([_unmerged(c, source) if c.name in copied else c for c in table])
    spellings = dict(zip(source.table.columns, source.own_names, strict=True))
    header = [spellings.get(name, name) if name in copied else name for name in table.columns]
    page = _Page([header], table, [])
    if in_place and placement and bool(placement.grid.dialect) == (kind is Format.DELIMITED):
        page = page if kind is Format.PARQUET else _Page.around(table, placement)
    page = _Page(page.above * source.is_first, page.body, page.below * source.is_last)
    with whole_file(into or path) as file:
        if kind is Format.PARQUET:
            named = table.rename(dict(zip(table.columns, header, strict=True)))
            # Written in one piece, so that a full disk is reported as what it is.
            named.write_parquet(packed := io.BytesIO())
            file.write(packed.getbuffer())
        elif kind is Format.WORKBOOK:
            write_sheet(
                page.above, page.body, page.below, file, placement.grid.sheet if placement else None
            )
        else:
            dialect = _dialect(path, source)
            unmarked = replace(dialect, encoding=dialect.encoding.removesuffix("_sig"))
            _write_delimited(page, file, dialect if source.is_first else unmarked)


@dataclass(frozen=True, eq=False)
class _Page:
    """All the rows of a file."""

    above: list[Row]
    body: pl.DataFrame
    below: list[Row]

    @classmethod
    def around(cls, table: pl.DataFrame, placement: Placement) -> "_Page":
        grid, count = placement.grid, len(placement.columns)
        added, above = table.columns[count:], [list(row) for row in grid.above]
        if added and placement.header is None:
            above.append(table.columns)
        elif added and grid.top.header is not None and placement.header is not None:
            above[grid.top.header] = placement.header + added
        own = dict(zip(placement.columns, table.get_columns(), strict=False))
        nothing = pl.repeat(None, len(table), dtype=pl.String, eager=True)
        columns = [own.get(j, nothing) for j in range(grid.top.width)] + table.get_columns()[count:]
        body = pl.DataFrame({f"cell {j}": column for j, column in enumerate(columns)})
        ending = (
            grid.as_text()[placement.end :].fill_null("").rows()
            if placement.end < len(grid.body)
            else []
        )
        below = [[*row, *[""] * len(added)] for row in ending if any(row)]
        return cls(above, body, below + grid.below)


def _check_flat(table: pl.DataFrame, path: Path) -> None:
    for name, dtype in table.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object):
            raise GapfitError(f"Column {name!r} cannot be written to {path}: use .parquet.")


def _dialect(path: Path, source: TableFile) -> Dialect:
    usual, own = Dialect.usual_for(path), source.placement and source.placement.grid.dialect
    if not own:
        return usual
    changes_kind = own.separator == " " or "\t" in (usual.separator, own.separator)
    keeps_its_name = path.suffix.lower() in source.path.name.lower()
    if changes_kind and path.suffix.lower() in (".csv", ".tsv", ".tab") and not keeps_its_name:
        return replace(own, separator=usual.separator)
    return own


def _spelt(column: pl.Series, source: TableFile, is_copied: bool) -> pl.Series:
    """A column as text. A copied one has the source's own in every cell that has not changed."""
    name, column = column.name, column.alias("cell")
    mark = source.mark_of(name)
    if not (is_copied and source.placement):
        return (Precision().as_text(column, mark) if mark == "," else column).alias(name)
    cells, read = (_repeated(own[name], len(column)) for own in (source.cells, source.table))
    is_changed = read.is_null() != column.is_null()
    precision = source.precision_of(name) if is_changed.any() else Precision()
    fills = precision.as_text(column.filter(is_changed), mark)
    text = cells.clone().scatter(is_changed.arg_true(), fills)
    return text.set((text == "").fill_null(False), None).alias(name)


def _unmerged(column: pl.Series, source: TableFile) -> pl.Series:
    """Text as the source has it, though reading has stripped it or put its spelling right."""
    if column.dtype != pl.String or source.cells[column.name].dtype != pl.String:
        return column
    cells, read = (_repeated(own[column.name], len(column)) for own in (source.cells, source.table))
    return cells.zip_with(
        read.is_not_null() & column.alias("cell").is_not_null(), column.alias("cell")
    ).alias(column.name)


def _repeated(column: pl.Series, length: int) -> pl.Series:
    return pl.concat([column.alias("cell")] * max(length // max(len(column), 1), 1))


def _write_delimited(page: _Page, file: BinaryIO, dialect: Dialect) -> None:
    encoder, separator = codecs.getincrementalencoder(dialect.encoding)(), dialect.separator

    def write(text: str) -> None:
        try:
            file.write(encoder.encode(text))
        except UnicodeEncodeError as error:
            raise GapfitError(
                f"The input's encoding, {dialect.encoding}, has no {text[error.start]!r}: save the "
                "input as UTF-8, or write .xlsx."
            ) from None

    def write_rows(rows: list[Row]) -> None:
        for row in rows:
            # Under any other line end, the writer would not quote a line break within a cell.
            csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
            write(line.getvalue()[:-2] + dialect.line_end)

    write_rows(page.above)
    # Between spaces, an empty cell would not show.
    options = {"separator": separator, "null_value": "NA" if separator == " " else ""}
    for part in page.body.iter_slices():
        write(part.write_csv(include_header=False, line_terminator=dialect.line_end, **options))  # type: ignore[call-overload]
    write_rows(page.below)
