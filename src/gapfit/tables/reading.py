"""From a file to a typed frame."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import polars as pl

from gapfit.errors import GapfitError
from gapfit.tables.code_doubts import code_doubts
from gapfit.tables.dates import Order
from gapfit.tables.delimited import read_delimited
from gapfit.tables.findings import Findings
from gapfit.tables.formats import Format, read_parquet
from gapfit.tables.kinds import Typist, without_declared
from gapfit.tables.layout import HEAD_ROWS
from gapfit.tables.markers import GapMarkers, Tokens
from gapfit.tables.names import respelt
from gapfit.tables.numbers import MARKS, Mark
from gapfit.tables.placement import Placement
from gapfit.tables.workbooks import read_workbook


@dataclass(frozen=True, eq=False)
class TableFile:
    """A file's table, with what it takes to write the cells back as they were.

    `markers` are what a model must remember to read later files alike. `marks` has the decimal
    mark of each column that shows one. Parquet has no `placement`.
    """

    path: Path
    table: pl.DataFrame
    findings: Findings
    markers: GapMarkers
    own_names: list[str]
    marks: Mapping[str, Mark]
    placement: Placement | None

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The table as it was written."""
        if self.placement is None:
            return self.table
        return self.placement.table_in(self.placement.grid.as_text(), self.table.columns)

    def with_words_kept(self, names: Collection[str]) -> "TableFile":
        """With these columns as written, if reading took any of their cells for a gap."""
        table = self.table.clone()
        for name in names if self.placement else ():
            written = self.cells[name].alias("cell")
            if (written.str.strip_chars() != "").sum() > table[name].count():
                table.replace_column(table.get_column_index(name), written.alias(name))
        return replace(self, table=table)


def read_table(
    path: str | PathLike[str],
    missing: Tokens = None,
    not_missing: Tokens = None,
    sheet: str | None = None,
    *,
    header: int | None = None,
    separator: str | None = None,
    decimal: Mark | None = None,
    dates: Order | None = None,
) -> pl.DataFrame:
    r"""Read delimited text, gzipped or not, a Parquet file or a workbook.

    Empty cells, the usual markers such as ``NA``, and any word among numbers become nulls. Titles,
    units and totals are skipped. Warnings say what was done, and name whatever could be read in
    two ways, such as a value like −999. They cite the command line's options, which are these
    parameters.

    Parameters
    ----------
    path : str or path
        The extension picks the format. An unknown one is read as delimited text.
    missing : list of values, or dict of such lists by column, optional
        Further values that stand for a gap.
    not_missing : list of values, or dict of such lists by column, optional
        Values to keep, though they look like a gap.
    sheet : str, optional
        A workbook's sheet. The default is the first with a table.
    header : int, optional
        The row of names, counting from 1, or 0 if there is none. By default it is found.
    separator : str, optional
        The character between the cells of a text file. By default it is found.
    decimal : {".", ","}, optional
        The decimal mark, where the file does not show whether 1,234 is about one or a thousand.
    dates : {"dmy", "mdy", "ymd"}, optional
        The order of day and month, where the file does not show it.

    Returns
    -------
    polars.DataFrame

    Examples
    --------
    >>> import tempfile, pathlib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "loans.csv")
    ...     _ = path.write_text("income;job\n-999;clerk\n1.052,5;\n")
    ...     read_table(path, missing=[-999]).rows()
    [(None, 'clerk'), (1052.5, None)]
    """
    if decimal not in (None, *MARKS) or dates not in (None, "dmy", "mdy", "ymd"):
        raise GapfitError("decimal must be '.' or ',', and dates 'dmy', 'mdy' or 'ymd'.")
    markers = replace(GapMarkers.of(missing, not_missing), decimal=decimal, dates=dates)
    source = read_file(Path(path), markers, sheet, header, separator)
    markers.check_columns(source.table.columns)
    source.findings.report(path)
    return source.table


def read_file(
    path: Path,
    markers: GapMarkers,
    sheet: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    known: Mapping[str, Collection[str]] | None = None,
    names: Iterable[str] = (),
) -> TableFile:
    """Read a table, and leave it to the caller to report the findings.

    `known` has a model's levels for each of its columns, which are none for numbers. Those columns,
    and any of `names`, are found under another letter case too, and take the caller's spelling.
    """
    known, kind, findings = known or {}, Format.of(path), Findings()
    if sheet is not None and kind is not Format.WORKBOOK:
        raise GapfitError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    if header is not None and not 0 <= header < HEAD_ROWS:
        raise GapfitError(
            f"The row of names must be among the first {HEAD_ROWS - 1}, or 0 for none."
        )
    separator = "\t" if separator in ("tab", "\\t") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise GapfitError(f"The separator must be one plain character or 'tab', not {separator!r}.")
    placement, marks = None, {}
    if kind is Format.PARQUET:
        table = read_parquet(path)
        own_names = table.columns
        table.columns = respelt(own_names, [*known, *names])
        markers = markers.spelt_as(table.columns)
        table = pl.DataFrame([without_declared(column, markers) for column in table])
    else:
        if kind is Format.WORKBOOK:
            grid = read_workbook(path, sheet, header, findings)
        else:
            grid = read_delimited(path, header, separator, [name for name in known if known[name]])
        placement = Placement.of(grid)
        if not placement.columns:
            raise GapfitError(f"{path} is empty.")
        placement.announce(path, findings, was_told=header is not None)
        own_names = placement.names
        cells = placement.table_in(grid.body, respelt(own_names, [*known, *names]))
        if header is None and _repeats_its_names(cells):
            findings.notes.append(
                f"The first row of {path} was taken as names, but looks like data. If it is, say "
                "--header 0."
            )
        markers = markers.spelt_as(cells.columns)
        typist = Typist(markers, known, grid.dialect.separator if grid.dialect else None, findings)
        table, marks = typist.typed(cells), typist.marks
        markers = markers.then(GapMarkers(tuple(typist.statuses)))
    findings.doubts += code_doubts(table, markers)
    return TableFile(path, table, findings, markers, own_names, marks, placement)


def _repeats_its_names(cells: pl.DataFrame) -> bool:
    texts = (column for column in cells.head(1000) if column.dtype == pl.String)
    return 3 * sum((column == column.name).any() for column in texts) > max(cells.width, 3)
