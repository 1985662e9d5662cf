"""From a file to a typed frame."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import polars as pl

from gapfit.errors import GapfitError, listed
from gapfit.tables.files.code_doubts import code_doubts
from gapfit.tables.files.dates import Order
from gapfit.tables.files.delimited import read_delimited
from gapfit.tables.files.findings import Findings
from gapfit.tables.files.formats import Format, Grid
from gapfit.tables.files.kinds import Typist, without_declared
from gapfit.tables.files.layout import HEAD_ROWS
from gapfit.tables.files.markers import GapMarkers, Tokens
from gapfit.tables.files.numbers import MARKS, Mark
from gapfit.tables.files.parquet import ParquetTable
from gapfit.tables.files.placement import Placement
from gapfit.tables.files.slips import Slips
from gapfit.tables.files.spelling import Precision
from gapfit.tables.files.workbooks import read_workbook
from gapfit.tables.names import respelt


@dataclass(frozen=True, eq=False)
class TableFile:
    """A file's table, with what it takes to write the cells back as they were.

    `markers` are what a model must remember to read later files alike. `marks` has the decimal
    mark of each column that shows one. Parquet has no `placement`.

    The table may be just some `rows` of what was placed, and one part of the file. `precisions` are
    then the whole file's.
    """

    path: Path
    table: pl.DataFrame
    findings: Findings
    markers: GapMarkers
    own_names: list[str]
    marks: Mapping[str, Mark]
    placement: Placement | None
    rows: slice = field(default_factory=lambda: slice(None))
    precisions: Mapping[str, Precision] = field(default_factory=dict)
    is_first: bool = True
    is_last: bool = True

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The table as it was written."""
        if self.placement is None:
            return self.table
        return self.placement.table_in(self.placement.grid.as_text(), self.table.columns)[self.rows]

    def take(self, rows: slice) -> "TableFile":
        return replace(self, table=self.table[rows], rows=rows)

    def mark_of(self, name: str) -> Mark:
        """The decimal mark of the column of this name, or else of most columns."""
        counts = Counter(self.marks.values())
        is_text_file = self.placement is not None and self.placement.grid.dialect is not None
        return self.marks.get(name, "," if is_text_file and counts[","] > counts["."] else ".")

    def precision_of(self, name: str) -> Precision:
        if name in self.precisions:
            return self.precisions[name]
        written = self.cells[name] if self.placement else None
        return Precision.of(self.table[name], written, self.mark_of(name))

    def with_words_kept(self, names: Collection[str]) -> "TableFile":
        """With these columns as written, if reading took any of their cells for a gap."""
        if not names:
            return self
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
    r"""Read delimited text, gzipped or not, a Parquet file or a folder of them, or a workbook.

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
    source = Reader(markers, sheet, header, separator).read(Path(path))
    markers.check_columns(source.table.columns)
    source.findings.report(path)
    return source.table


@dataclass(frozen=True, eq=False)
class Reader:
    """How to read tables. It leaves it to the caller to report the findings.

    `known` has a model's levels for each of its columns, which are none for numbers. Those columns,
    and any of `names`, are found under another letter case too, and take the caller's spelling.
    `labels` are columns of names, which stay text: 1.1 and 1.10 are two. A part of a file is read
    with the whole one's `slips`, and as that would be if it `is_large`.
    """

    markers: GapMarkers
    sheet: str | None = None
    header: int | None = None
    separator: str | None = None
    known: Mapping[str, Collection[str]] = field(default_factory=dict)
    names: Collection[str] = ()
    labels: Collection[str] = ()
    slips: Slips | None = None
    is_large: bool = False

    def check(self, path: Path) -> None:
        if self.sheet is not None and Format.of(path) is not Format.WORKBOOK:
            raise GapfitError(f"{path} is not a workbook, so it has no sheet {self.sheet!r}.")
        if self.header is not None and not 0 <= self.header < HEAD_ROWS:
            raise GapfitError(
                f"The row of names must be among the first {HEAD_ROWS - 1}, or 0 for none."
            )
        if (own := self._separator) is not None and (len(own.encode()) != 1 or own in '"\r\n'):
            raise GapfitError(f"The separator must be one plain character or 'tab', not {own!r}.")

    def read(self, path: Path) -> TableFile:
        """The whole table. Only this looks for codes, which a part of one need not show."""
        self.check(path)
        if (kind := Format.of(path)) is Format.PARQUET:
            table = ParquetTable.at(path)
            source = self.read_parquet(path, table, 0, len(table))
        elif kind is Format.WORKBOOK:
            findings = Findings()
            source = self._typed(
                path, read_workbook(path, self.sheet, self.header, findings), findings
            )
        else:
            source = self.read_text(path)
        source.findings.doubts += code_doubts(source.table, source.markers)
        return source

    def read_parquet(self, path: Path, whole: ParquetTable, start: int, stop: int) -> TableFile:
        table = whole.read(start, stop)
        own_names, table.columns = table.columns, self._respelt(table.columns)
        markers = self.markers.spelt_as(table.columns)
        table = pl.DataFrame([without_declared(column, markers) for column in table])
        notes = [f"Skipped what is not Parquet in {path}: {listed(whole.strays)}."] * bool(
            whole.strays
        )
        return TableFile(path, table, Findings(notes=notes), markers, own_names, {}, None)

    def read_text(
        self, path: Path, excerpt: bytes | None = None, goes_on: bool = False
    ) -> TableFile:
        """The file, or an `excerpt` of it, after which the table ends or `goes_on`."""
        texts = [*self.labels, *(name for name, levels in self.known.items() if levels)]
        grid = read_delimited(path, self.header, self._separator, texts, excerpt, self.is_large)
        return self._typed(path, grid, Findings(), goes_on)

    def _typed(
        self, path: Path, grid: Grid, findings: Findings, goes_on: bool = False
    ) -> TableFile:
        placement = Placement.of(grid, goes_on)
        if not placement.columns:
            raise GapfitError(f"{path} is empty.")
        placement.announce(path, findings, was_told=self.header is not None)
        cells = placement.table_in(grid.body, self._respelt(placement.names))
        if self.header is None and _repeats_its_names(cells):
            findings.notes.append(
                f"The first row of {path} was taken as names, but looks like data. If it is, say "
                "--header 0."
            )
        markers = self.markers.spelt_as(cells.columns)
        separator = grid.dialect.separator if grid.dialect else None
        typist = Typist(markers, self.known, separator, findings, self.labels, self.slips)
        table = typist.typed(cells)
        markers = markers.then(GapMarkers(tuple(typist.statuses)))
        return TableFile(path, table, findings, markers, placement.names, typist.marks, placement)

    def _respelt(self, names: list[str]) -> list[str]:
        return respelt(names, [*self.known, *self.names, *self.labels])

    @property
    def _separator(self) -> str | None:
        return "\t" if self.separator in ("tab", "\\t") else self.separator


def _repeats_its_names(cells: pl.DataFrame) -> bool:
    texts = (column for column in cells.head(1000) if column.dtype == pl.String)
    return 3 * sum((column == column.name).any() for column in texts) > max(cells.width, 3)
