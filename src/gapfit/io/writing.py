"""From a frame to a file, in the manner of the file that it came from."""

import codecs
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from gapfit.errors import GapfitError
from gapfit.io.chunk import Chunk
from gapfit.io.formats import Format
from gapfit.io.output_column import Edits, OutputColumn
from gapfit.io.outputs import whole_file
from gapfit.io.reading import ParsedFile
from gapfit.io.records import Dialect
from gapfit.io.splicing import spliced_text
from gapfit.io.text import TextFile

_OPAQUE = pl.Binary, pl.Object, getattr(pl, "BaseExtension", ())  # Older polars has no such type.


@dataclass(frozen=True, eq=False)
class Output:
    """A `table` whose rows are a chunk's, once or several times over.

    The observed cells of the columns `from_input` stay as the file has them. If it is `in_place`,
    the table starts with all the input's columns, and is the input with some cells changed. A
    column under `edits` changes just there, whether or not its cells were gaps.
    """

    table: pl.DataFrame
    from_input: Collection[str] = ()
    in_place: bool = False
    edits: Mapping[str, Edits] = field(default_factory=dict)


def output_format(path: Path, source: Path) -> Format:
    """The format that an output's extension asks for. Macros can only come from the `source`."""
    kind, suffix = Format.of(path), path.suffix.lower()
    is_writable = suffix == ".xlsx" or suffix == source.suffix.lower() == ".xlsm"
    if kind is None or kind is Format.STATISTICAL or (kind is Format.WORKBOOK and not is_writable):
        raise GapfitError(
            f"Cannot tell how to write {path}: end it in .csv, .tsv, .parquet or .xlsx."
        )
    return kind


def write_table(
    output: Output,
    path: Path,
    source: ParsedFile,
    chunk: Chunk | None = None,
    number: int = 0,
    into: Path | None = None,
) -> None:
    """Write the output for the source's `chunk` of this `number`, by default its only one.

    The piece for one of several chunks goes `into` a file of its own.
    """
    kind, chunk = output_format(into or path, source.file.path), chunk or source.chunk(number)
    columns = []
    for column in output.table:
        plan = chunk.plans[column.name] if column.name in output.from_input else None
        is_verbatim = plan is not None and (plan.is_aside or plan.name in source.options.copied)
        name = plan.written if plan else column.name
        edits = output.edits.get(column.name)
        columns.append(OutputColumn(name, column.alias(""), chunk, plan, is_verbatim, edits))
        is_opaque = isinstance(column.dtype, _OPAQUE)
        if (column.dtype.is_nested() or is_opaque) and kind is not Format.PARQUET:
            raise GapfitError(f"Column {name!r} cannot be written to {path}: use .parquet.")
    given = origin.dialect if isinstance(origin := source.file.origin, TextFile) else None
    dialect = text_dialect(path, given, source.file.path.name)
    is_spliced = output.in_place and kind is Format.DELIMITED and given is not None
    if output.in_place and source.survey.has_remarks and not (is_spliced and dialect == given):
        # Only in the file's own dialect can a row run on past the last column.
        remarks = chunk.block.remarks
        remarks = pl.Series(dtype=pl.String).clear(len(chunk.table)) if remarks is None else remarks
        columns.append(OutputColumn(f"Unnamed: {len(columns)}", remarks, chunk, None))
        is_spliced = False
    with whole_file(into or path) as file:
        if kind is Format.PARQUET:
            from gapfit.io.arrow import write_parquet

            write_parquet(columns, source, output.in_place, path, file)
        elif kind is Format.WORKBOOK:
            _write_workbook(columns, source, output.in_place, path, file)
        else:
            if is_spliced and isinstance(source.file, TextFile):
                texts = iter([spliced_text(columns, source.file, number, dialect)])
            else:
                habits = source.file.quoting_habits if isinstance(source.file, TextFile) else {}
                texts = _delimited(columns, dialect, habits, output.in_place, number == 0)
            _write_text(texts, file, dialect.encoding, is_start=number == 0)


def _write_workbook(
    columns: list[OutputColumn], source: ParsedFile, in_place: bool, path: Path, file: BinaryIO
) -> None:
    from gapfit.io.sheets import write_into_workbook, write_sheet
    from gapfit.io.workbooks import Sheet

    sheet, chunk = source.file if isinstance(source.file, Sheet) else None, columns[0].chunk
    if sheet is not None and in_place:
        write_into_workbook(columns, chunk, sheet, path, file)
    elif path.suffix.lower() == ".xlsm":
        raise GapfitError(
            f"This table is no copy of the input, with its macros: end {path} in .xlsx."
        )
    else:
        write_sheet(columns, chunk if in_place else None, file, sheet.name if sheet else None)


def text_dialect(path: Path, given: Dialect | None, source_name: str) -> Dialect:
    """That of the input, if it is text, unless the output's extension asks for another."""
    usual, suffix = Dialect.usual_for(path), path.suffix.lower()
    if given is None:
        return usual
    changes_kind = given.is_spaced or "\t" in (usual.separator, given.separator)
    keeps_its_name = suffix in source_name.lower()
    if changes_kind and suffix in (".csv", ".tsv", ".tab") and not keeps_its_name:
        return replace(given, separator=usual.separator)
    return given


def _delimited(
    columns: list[OutputColumn],
    dialect: Dialect,
    habits: dict[int, bool],
    in_place: bool,
    with_names: bool,
) -> Iterator[str]:
    # polars has one style of quoting for all the columns, so a file's own is applied beforehand.
    has_habits = any(habits.values()) and not dialect.is_spaced
    texts = [_quoted(column, dialect, habits) if has_habits else column.text for column in columns]
    table = pl.DataFrame([text.alias(str(j)) for j, text in enumerate(texts)])
    table = columns[0].chunk.with_empty_rows(table) if in_place else table
    options: dict[str, Any] = {
        "include_header": False,
        "separator": dialect.separator,
        "line_terminator": dialect.line_end,
        "null_value": "NA" if dialect.is_spaced else "",  # Between spaces, nothing would show.
    }
    if with_names:
        yield pl.DataFrame([[column.name for column in columns]], orient="row").write_csv(**options)
    for rows in table.iter_slices():
        yield rows.write_csv(**options, quote_style="never" if has_habits else "necessary")


def _quoted(column: OutputColumn, dialect: Dialect, habits: dict[int, bool]) -> pl.Series:
    text = column.text
    if text.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return text
    cells = dialect.quoted(pl.lit(text.cast(pl.String)), column.needs_quotes(habits))
    return pl.select(cells).to_series()


def _write_text(texts: Iterator[str], file: BinaryIO, encoding: str, is_start: bool) -> None:
    encoder = codecs.getincrementalencoder(encoding)()
    mark = encoder.encode("")  # Of the byte order, in the encodings that have one.
    file.write(mark * is_start)
    for text in texts:
        try:
            file.write(encoder.encode(text))
        except UnicodeEncodeError as error:
            raise GapfitError(
                f"The input's encoding, {encoding}, has no {text[error.start]!r}: save the input "
                "as UTF-8, or write .xlsx."
            ) from None
