"""The kinds of table file, and the cells of one before they have types."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import polars as pl

from gapfit.tables.files.layout import Row, Top


class Format(Enum):
    """A kind of file, by the extensions that it goes under. A folder holds Parquet files."""

    DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat")
    PARQUET = (".parquet", ".pq")
    WORKBOOK = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")

    @classmethod
    def of(cls, path: Path) -> "Format | None":
        if path.is_dir():
            return cls.PARQUET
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
