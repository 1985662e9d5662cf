"""Ways to cut a file into parts, each of which reads as a table of its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from gapfit.tables.files.parquet import ParquetTable
from gapfit.tables.files.reading import Reader, TableFile


@dataclass(frozen=True, eq=False)
class Parts(ABC):
    """They hold no rows, so that they are cheap to send to a worker."""

    path: Path
    reader: Reader

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, number: int) -> TableFile: ...

    def correction(self, number: int, part: TableFile) -> bytes:
        """Lines that would make the other parts read as this one did. Mostly there are none."""
        return b""

    def corrected(self, lines: bytes) -> "Parts":
        return self


@dataclass(frozen=True, eq=False)
class OnePart(Parts):
    """A file that is read whole, once."""

    def __len__(self) -> int:
        return 1

    def read(self, number: int) -> TableFile:
        return self._whole

    @cached_property
    def _whole(self) -> TableFile:
        return self.reader.read(self.path)


@dataclass(frozen=True, eq=False)
class ParquetParts(Parts):
    """The rows between each two of the `borders`."""

    table: ParquetTable
    borders: list[int]

    @classmethod
    def of(cls, path: Path, reader: Reader, table: ParquetTable, rows: int) -> "ParquetParts":
        """Parts of at most so many rows. Large files are cut evenly, and small ones joined."""
        cuts = np.concatenate(
            [
                np.linspace(start, stop, 1 - (start - stop) // rows).round().astype(int)[1:]
                for start, stop in pairwise(table.starts.tolist())
            ]
        ).tolist()
        borders = [0]
        for cut, following in pairwise(cuts):
            if following - borders[-1] > rows:
                borders.append(cut)
        return cls(path, reader, table, [*borders, len(table)])

    def __len__(self) -> int:
        return len(self.borders) - 1

    def read(self, number: int) -> TableFile:
        return self.reader.read_parquet(self.path, self.table, *self.borders[number : number + 2])
