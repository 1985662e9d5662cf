"""Readings from delimited text, a line at a time, as it arrives."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time
from typing import TextIO

import numpy as np
import polars as pl

from gapfit.errors import GapfitError, warn
from gapfit.numerics.arrays import LARGEST
from gapfit.tables.files.delimited import find_separator
from gapfit.tables.files.markers import GapMarkers
from gapfit.tables.names import respelt


@dataclass(frozen=True, eq=False)
class Line:
    """A line's cells by name, and a table of its one `row`. A bad line has neither."""

    cells: dict[str, str]
    row: pl.DataFrame | None


class LineReader:
    """Reads the header at once. No later line can end the reading, whatever it holds."""

    def __init__(
        self,
        stream: TextIO,
        sensors: list[str],
        markers: GapMarkers,
        batch: str | None = None,
        progress: str | None = None,
    ) -> None:
        self._lines = ((n, line) for n, line in enumerate(stream, start=1) if line.strip())
        _, header = next(self._lines, (0, ""))
        self.separator = find_separator(header, usual=",")
        self.names = respelt(self._split(header), [*sensors, *filter(None, (batch, progress))])
        self._sensors, self._batch, self._progress = sensors, batch, progress
        self._has_decimal_commas = markers.decimal == "," or (
            self.separator == ";" and not markers.decimal
        )
        if not self.names or any(self.names.count(sensor) > 1 for sensor in sensors):
            raise GapfitError("The first line of the input must name the columns, each once.")
        self._gaps = {name: markers.tokens_for(name) for name in {*sensors, *self.names}}
        self._codes = {name: set(map(_number, tokens)) for name, tokens in self._gaps.items()}

    def __iter__(self) -> Iterator[Line]:
        for number, line in self._lines:
            cells = self._split(line)
            if len(cells) != len(self.names):
                warn(f"Line {number} has {len(cells)} cells, not {len(self.names)}: not judged.")
                yield Line({}, None)
                continue
            named = dict(zip(self.names, cells, strict=True))
            readings = np.array([[self._reading(s, named.get(s, "")) for s in self._sensors]])
            row = pl.from_numpy(readings, self._sensors, orient="row")
            yield Line(named, row.hstack([*self._placing(named)]))

    def _placing(self, cells: dict[str, str]) -> Iterator[pl.Series]:
        """The line's batch and its progress, which may be a date."""
        if self._batch in cells:
            yield pl.Series(self._batch, [cells[self._batch] or None], pl.String)
        if self._progress in cells:
            cell = cells[self._progress]
            value = _moment(cell)
            yield pl.Series(
                self._progress, [self._reading(self._progress, cell) if value is None else value]
            )

    def _split(self, line: str) -> list[str]:
        try:  # Each line stands alone, so that an open quotation mark cannot swallow the next.
            return [
                cell.strip()
                for cell in next(
                    csv.reader(
                        [line.strip(" \r\n")], delimiter=self.separator, skipinitialspace=True
                    )
                )
            ]
        except csv.Error:
            return []

    def _reading(self, sensor: str, cell: str) -> float:
        value = _number(cell.replace(",", ".") if self._has_decimal_commas else cell)
        if not cell or cell in self._gaps[sensor] or value in self._codes[sensor]:
            return np.nan
        if not abs(value) <= LARGEST:
            warn(f"{sensor!r} sent {cell[:40]!r}, which is no reading: taken as lost.")
            return np.nan
        return value


def _moment(text: str) -> datetime | time | None:
    """A date or a time of day, as ISO 8601 has it."""
    kind = datetime if "-" in text[1:] else time if ":" in text else None
    try:
        return kind.fromisoformat(text) if kind else None
    except ValueError:
        return None


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")
