"""A command's input: a file that is read whole if it is small, and a part at a time if not."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import polars as pl

from gapfit.stream.parts import OnePart, ParquetParts, Parts
from gapfit.stream.survey import Survey, survey
from gapfit.stream.text import TextParts
from gapfit.stream.workers import Cluster, Workers
from gapfit.tables.files.decoding import open_gzip
from gapfit.tables.files.formats import Format
from gapfit.tables.files.parquet import ParquetTable
from gapfit.tables.files.reading import Reader, TableFile
from gapfit.tables.frames import columns_named
from gapfit.tables.partitions import Partitions, Result

_CELLS_IN_A_PART, _BYTES_IN_A_PART = 1 << 22, 1 << 24
_PARTS_READ_WHOLE = 2
_LARGEST_GZIP_READ_WHOLE = 1 << 22


@dataclass(frozen=True, eq=False)
class Source(Partitions):
    """As partitions, it gives the `chosen` columns, or all. `scratch` gives a folder to work in."""

    path: Path
    parts: Parts
    workers: Workers
    survey: Survey
    scratch: Callable[[], Path]
    chosen: list[str] | None = None

    @classmethod
    def of(
        cls,
        path: Path,
        parts: Parts,
        workers: Workers,
        scratch: Callable[[], Path],
        for_fills: bool,
    ) -> "Source":
        if isinstance(parts, OnePart):
            return cls(path, parts, workers, Survey.of(parts.read(0), 0, for_fills), scratch)
        parts, found = survey(parts, workers, path, for_fills)
        return cls(path, parts, workers, found, scratch)

    @cached_property
    def first(self) -> TableFile:
        """The first part, for its columns, their types and the markers."""
        return self.parts.read(0)

    @property
    def names(self) -> list[str]:
        return self.chosen or self.first.table.columns

    @property
    def count(self) -> int:
        return len(self.parts)

    @property
    def lengths(self) -> Sequence[int]:
        return self.survey.lengths

    def map(self, work: Callable[[Any, int], Result], stage: str) -> Iterator[Result]:
        return self.workers.map(
            partial(_on_frame, work, self.parts, self.chosen), range(self.count), stage
        )

    def joined(self, frames: list[Any]) -> pl.DataFrame:
        return pl.DataFrame(pl.concat(frames, how="vertical_relaxed"))

    def for_fitting(self, names: list[str]) -> "pl.DataFrame | Source":
        """These columns: as a frame if the file was read whole."""
        if isinstance(self.parts, OnePart):
            return columns_named(self.first.table, names)
        return replace(self, chosen=names)

    def whole(self) -> "Source":
        parts = OnePart(self.path, self.parts.reader)
        return replace(self, parts=parts, survey=replace(self.survey, lengths=[sum(self.lengths)]))

    def tail(self, rows: int) -> pl.DataFrame:
        count = next(
            (n for n in range(1, self.count) if sum(self.lengths[-n:]) >= rows), self.count
        )
        return self.joined([self.parts.read(n).table for n in range(self.count)[-count:]]).tail(
            rows
        )


def parts_of(
    path: Path, reader: Reader, rows: int | None, workers: Workers, scratch: Callable[[], Path]
) -> Parts:
    """Parts of about so many rows. By default, a file of few parts is left whole."""
    kind, most_whole = (
        Format.of(path),
        0 if rows or isinstance(workers, Cluster) else _PARTS_READ_WHOLE,
    )
    parts: Parts | None = None
    if kind is Format.PARQUET:
        table = ParquetTable.at(path)
        rows = rows or max(_CELLS_IN_A_PART // max(len(table.schema), 1), 1)
        parts = ParquetParts.of(path, reader, table, rows)
    elif kind is not Format.WORKBOOK and path.is_file():
        is_zipped, size = path.suffix.lower() == ".gz", path.stat().st_size
        if not most_whole or size > (_LARGEST_GZIP_READ_WHOLE if is_zipped else _BYTES_IN_A_PART):
            file = _unzipped(path, scratch()) if is_zipped else path
            parts = TextParts.of(path, reader, file, rows, _BYTES_IN_A_PART)
    return parts if parts and len(parts) > most_whole else OnePart(path, reader)


def _on_frame(
    work: Callable[[Any, int], Result], parts: Parts, names: list[str] | None, number: int
) -> Result:
    table = parts.read(number).table
    return work(columns_named(table, names) if names else table, number)


def _unzipped(path: Path, folder: Path) -> Path:
    with open_gzip(path) as packed, (folder / "unzipped").open("wb") as file:
        shutil.copyfileobj(packed, file)
    return folder / "unzipped"
