"""A Parquet file, or a folder of them, as one table whose rows can be read a stretch at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import polars as pl

from gapfit.errors import GapfitError, listed
from gapfit.numerics.arrays import Indices
from gapfit.tables.files.formats import Format
from gapfit.tables.files.limits import check_width

# polars maps a whole row group's bytes for the columns that it reads, however few rows it takes.
_COLUMNS_AT_ONCE, _MOST_READS = 8, 16
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True, eq=False)
class ParquetTable:
    """The `files` in the order of their names, and the row that each `starts` at, and the end.

    A folder such as ``year=2024`` gives its files' rows one of the `keys`, as a column. `strays`
    are the files that are not Parquet.
    """

    files: list[Path]
    starts: Indices
    schema: dict[str, pl.DataType]
    keys: pl.DataFrame
    strays: list[str]

    @classmethod
    def at(cls, path: Path) -> "ParquetTable":
        found = sorted(_files_in(path), key=_in_natural_order) if path.is_dir() else [path]
        files = [file for file in found if Format.of(file) is Format.PARQUET]
        if not files:
            raise GapfitError(f"The folder {path} holds no Parquet file: name a file to read.")
        schemas, lengths = [], [0]
        for file in files:
            with _reading(file), file.open("rb") as content:
                schemas.append(dict(pl.read_parquet_schema(content)))
                check_width(file, len(schemas[-1]))
                lengths.append(_scan(file).select(pl.len()).collect().item())
            if odd := schemas[-1].keys() ^ schemas[0].keys():
                raise GapfitError(
                    f"Only one of {files[0]} and {file} has {listed(sorted(odd))}: give all the "
                    "folder's files the same columns."
                )
        schema = {name: common_type(own[name] for own in schemas) for name in schemas[0]}
        keys = _keys([file.relative_to(path) for file in files], schema)
        strays = [
            str(file.relative_to(path)) for file in found if Format.of(file) is not Format.PARQUET
        ]
        return cls([file.resolve() for file in files], np.cumsum(lengths), schema, keys, strays)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, start: int, stop: int) -> pl.DataFrame:
        firsts, lasts = np.maximum(self.starts[:-1], start), np.minimum(self.starts[1:], stop)
        return pl.concat(
            self._read(
                number,
                int(firsts[number] - self.starts[number]),
                int(lasts[number] - firsts[number]),
            )
            for number in np.flatnonzero(firsts < lasts).tolist() or [0]
        )

    def _read(self, number: int, offset: int, length: int) -> pl.DataFrame:
        names, file = list(self.schema), self.files[number]
        step = max(_COLUMNS_AT_ONCE, len(names) // _MOST_READS)
        with _reading(file):
            rows = _scan(file).slice(offset, max(length, 0))
            places = {name: j for j, name in enumerate(rows.collect_schema())}
            columns = [
                column.cast(self.schema[column.name])
                for j in range(0, len(names), step)
                for column in rows.select(
                    pl.nth([places[n] for n in names[j : j + step]])
                ).collect()
            ]
        count = len(columns[0]) if columns else 0
        return pl.DataFrame(columns + [key.new_from_index(number, count) for key in self.keys])


def common_type(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """One that holds the values of them all: failing any other, text."""
    empties = [pl.DataFrame(schema={"cell": dtype}) for dtype in dict.fromkeys(dtypes)]
    try:
        return pl.concat(empties, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        return pl.String()


def _scan(file: Path) -> pl.LazyFrame:
    return pl.scan_parquet(file.resolve(), glob=False, hive_partitioning=False)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise GapfitError(f"{file} is damaged, or is not a Parquet file.") from error


def _files_in(folder: Path) -> Iterator[Path]:
    """But for those that writers keep for themselves, such as _SUCCESS."""
    for path in folder.iterdir():
        if "=" in path.name or not path.name.startswith(("_", ".")):
            yield from _files_in(path) if path.is_dir() else [path]


def _in_natural_order(path: Path) -> list[str | int]:
    """So that part.2 comes before part.10."""
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _keys(paths: list[Path], taken: Iterable[str]) -> pl.DataFrame:
    pairs = [dict(unquote(p).split("=", 1) for p in path.parts[:-1] if "=" in p) for path in paths]
    columns = []
    for name in dict.fromkeys(name for own in pairs for name in own if name not in taken):
        text = pl.Series(name, [own.get(name) for own in pairs], pl.String).replace(_NO_KEY, None)
        is_whole = text.str.contains(r"^(0|-?[1-9]\d{0,17})$").all()
        columns.append(text.cast(pl.Int64) if is_whole else text)
    return pl.DataFrame(columns)
