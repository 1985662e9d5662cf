"""The kinds of table file, and the cells of one before they have types."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import polars as pl

from gapfit.errors import GapfitError
from gapfit.tables.layout import Row, Top
from gapfit.tables.limits import check_width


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
    """How a delimited file is written. A space stands for any run of spaces."""

    separator: str = ","
    line_end: str = "\n"
    encoding: str = "utf_8"

    @classmethod
    def usual_for(cls, path: Path) -> "Dialect":
        return cls("\t" if path.suffix.lower() in (".tsv", ".tab") else ",")


@dataclass(frozen=True, eq=False)
class Grid:
    """A file's cells. The rows `above` the table come as they stand, and so do any `below` it.

    `body` is text, but for columns that were plain numbers throughout. `as_text` reads it
    again with every cell as written. A workbook has a `sheet`, and a text file a `dialect`.
    """

    top: Top
    above: list[Row]
    body: pl.DataFrame
    as_text: Callable[[], pl.DataFrame]
    below: list[Row] = field(default_factory=list)
    dialect: Dialect | None = None
    sheet: str | None = None


def read_parquet(path: Path) -> pl.DataFrame:
    try:
        with path.open("rb") as file:
            check_width(path, len(pl.read_parquet_schema(file)))
            file.seek(0)
            return pl.read_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise GapfitError(f"{path} is damaged, or is not a Parquet file.") from error
