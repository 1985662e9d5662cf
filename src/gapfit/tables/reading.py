"""From a file to a typed frame."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import polars as pl

from gapfit.errors import GapfitError, counted, listed, warn
from gapfit.tables.formats import Dialect, Format, read_delimited, read_parquet, read_workbook
from gapfit.tables.markers import GapMarkers, Tokens

_ISO_DATE = r"^\d{4}-\d\d-\d\d"


@dataclass(frozen=True, eq=False)
class TableFile:
    """A file's table, with what it takes to write the cells back as they were.

    `cells` is `table` before typing: text as written, or Parquet's own values.
    """

    table: pl.DataFrame
    cells: pl.DataFrame
    header: list[str]
    dialect: Dialect | None

    def only(self, names: list[str]) -> "TableFile":
        return TableFile(
            pl.DataFrame([self.table[name] for name in names]),
            pl.DataFrame([self.cells[name] for name in names]),
            names,
            self.dialect,
        )

    def repeated(self, times: int) -> "TableFile":
        table, cells = (pl.concat([frame] * times) for frame in (self.table, self.cells))
        return replace(self, table=table, cells=cells)


def read_table(
    path: str | PathLike[str],
    missing: Tokens = None,
    not_missing: Tokens = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    r"""Read a CSV, TSV, Parquet or xlsx file whose first row names the columns.

    Empty cells and the usual markers, such as ``NA`` and ``?``, become nulls. A warning counts the
    cells of each marker that was taken as a gap without being declared.

    Parameters
    ----------
    path : str or path
        The extension picks the format. An unknown one is read as delimited text.
    missing : list of values, or dict of such lists by column, optional
        Further values that stand for a gap.
    not_missing : list of values, or dict of such lists by column, optional
        Values to keep, though they look like a marker.
    sheet : str, optional
        A workbook's sheet. The default is the first.

    Returns
    -------
    polars.DataFrame

    Examples
    --------
    >>> import tempfile, pathlib
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "loans.csv")
    ...     _ = path.write_text("income,job\n-999,clerk\n52,\n")
    ...     read_table(path, missing=[-999]).rows()
    [(None, 'clerk'), (52, None)]
    """
    markers = GapMarkers.of(missing, not_missing)
    table = read_file(Path(path), markers, sheet).table
    markers.check_columns(table.columns)
    return table


def read_file(
    path: Path,
    markers: GapMarkers,
    sheet: str | None = None,
    levels: Mapping[str, Collection[str]] | None = None,
) -> TableFile:
    """Read a table.

    `levels` gives the columns that a model knows as text. They stay text, and their levels stay
    values, however they look in this file.
    """
    levels = levels or {}
    kind, dialect = Format.of(path), None
    if sheet is not None and kind is not Format.WORKBOOK:
        raise GapfitError(f"{path} is not a workbook, so it has no sheet {sheet!r}.")
    if kind is Format.PARQUET:
        cells = read_parquet(path)
        table = pl.DataFrame([_without_declared(column, markers) for column in cells])
        return TableFile(table, cells, cells.columns, dialect)
    if kind is Format.WORKBOOK:
        grid, sheets = read_workbook(path, sheet)
        if sheet is None and len(sheets) > 1:
            warn(f"Read sheet {sheets[0]!r} of {path}, which also has {listed(sheets[1:])}.")
    else:
        grid, dialect = read_delimited(path)
    if grid.is_empty():
        raise GapfitError(f"{path} is empty.")
    header = [cell or "" for cell in grid.row(0)]
    cells = grid.slice(1).rename(dict(zip(grid.columns, _names(path, header), strict=True)))
    if 3 * sum((column == column.name).any() for column in cells) > max(cells.width, 3):
        warn(f"The first row of {path} was taken as names, but looks like data: check it.")
    found: Counter[str] = Counter()
    table = pl.DataFrame([_typed(c, markers, levels.get(c.name), found) for c in cells])
    declared = {token for _, token in markers.missing}
    if counts := [
        f"{token!r} ({counted(count, 'cell')})"
        for token, count in found.most_common()
        if token not in declared and not token.lstrip("-+")[:1].isdigit()
    ]:
        warn(f"Read as gaps in {path}: {', '.join(counts)}.")
    return TableFile(table, cells, header, dialect)


def _names(path: Path, header: list[str]) -> list[str]:
    numbers = pl.Series(header).str.strip_chars().cast(pl.Float64, strict=False).drop_nulls()
    in_order = numbers.is_sorted() or numbers.is_sorted(descending=True)  # As wavelengths are.
    is_data = 2 * len(numbers) > len(header) and not in_order
    if is_data or (len(header) > 3 and 2 * header.count("") > len(header)):
        raise GapfitError(
            f"The first row of {path} ({listed(filter(None, header), 3)}) does not name the "
            "columns: add a row of names, or remove the rows above it."
        )
    names = [cell.strip() or f"Unnamed: {j}" for j, cell in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise GapfitError(
            f"The first row of {path} has {listed(repeated)} more than once: it must give each "
            "column a name of its own."
        )
    return names


def _without_declared(column: pl.Series, markers: GapMarkers) -> pl.Series:
    """A typed column marks its own gaps, so only the user's markers apply."""
    if not markers.missing:
        return column
    if column.dtype in (pl.Categorical, pl.Enum):
        return _without_declared(column.cast(pl.String), markers).cast(column.dtype)
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return column
    values = column.alias("cell")
    marks = markers.declared(column.name, values.drop_nulls().unique())
    return _blanked(values, marks).alias(column.name)


def _typed(
    cells: pl.Series, markers: GapMarkers, levels: Collection[str] | None, found: Counter[str]
) -> pl.Series:
    """Turn markers into nulls, counting them in `found`, and give the rest their type."""
    # Under its own name, polars could take the column for a pattern, such as * or ^a$.
    name, text = cells.name, cells.alias("cell").str.strip_chars()
    text = text.set(text == "", None) if (text == "").any() else text
    numbers = text.cast(pl.Float64, strict=False)
    all_numbers = numbers.null_count() == text.null_count() and not numbers.is_nan().any()
    if markers.missing or not all_numbers:
        marks = markers.among(name, text.drop_nulls().unique(), levels)
        found.update(dict(sorted(text.filter(text.is_in(marks.implode())).value_counts().rows())))
        text = _blanked(text, marks)
        if levels is None and (text == "NA").any() and not markers.has_settled(name, "NA"):
            warn(f"'NA' in {name!r} was kept as a code, like the rest. If it is a gap, declare it.")
    return (_narrowest(text) if levels is None else text).alias(name)


def _blanked(column: pl.Series, marks: pl.Series) -> pl.Series:
    return column.set(column.is_in(marks.implode()).fill_null(False), None)


def _narrowest(text: pl.Series) -> pl.Series:
    """Integers, floats, booleans or ISO dates if every cell is one, and text otherwise."""

    def whole_column(parsed: pl.Series) -> bool:
        return parsed.null_count() == text.null_count()

    present = text.drop_nulls()
    if whole_column(floats := text.cast(pl.Float64, strict=False)):
        if present.is_empty() or present.str.contains_any([".", "e", "E", "i", "I"]).any():
            return floats
        integers = text.cast(pl.Int64, strict=False)
        # Leading zeros, and more digits than an integer holds, are the marks of a code.
        is_code = not whole_column(integers) or present.str.contains(r"^0\d").any()
        return text if is_code else integers
    if present.str.contains(r"(?i)^(true|false)$").all():
        return text.str.to_lowercase() == "true"
    if present.str.contains(_ISO_DATE).all():
        only_dates = present.str.contains(_ISO_DATE + "$").all()
        try:
            return text.str.to_date("%Y-%m-%d") if only_dates else text.str.to_datetime()
        except pl.exceptions.PolarsError:
            return text
    return text
