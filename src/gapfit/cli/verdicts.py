"""The verdicts of gapfit monitor, laid out for a file's parts or for a stream's lines."""

import csv
import io
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from gapfit.cli.options import Reading, check_columns, check_no_clash
from gapfit.cli.verdict_summary import BatchTally, RowTally, Tally
from gapfit.errors import GapfitWarning
from gapfit.latent.batch.estimator import BatchPCA
from gapfit.latent.batch.watch import Watch
from gapfit.latent.estimator import LatentEstimator
from gapfit.stream.answers import Answer
from gapfit.tables.batches import BATCH, PROGRESS
from gapfit.tables.files.lines import LineReader
from gapfit.tables.files.reading import TableFile


@dataclass(frozen=True, eq=False)
class Judge:
    """One run of the command. A batch model's `verdicts` remember the rows that came before."""

    model: LatentEstimator | BatchPCA
    verdicts: Callable[[pl.DataFrame, float], pl.DataFrame]
    repair: bool
    level: float
    keep: list[str]

    @classmethod
    def of(
        cls,
        model: LatentEstimator | BatchPCA,
        repair: bool,
        level: float,
        keep: list[str],
        is_live: bool,
    ) -> "Judge":
        own = model.watch() if isinstance(model, BatchPCA) else model
        own = own.in_one_table() if isinstance(own, Watch) and not is_live else own
        return cls(model, own.repair if repair else own.monitor, repair, level, keep)

    @property
    def batch(self) -> str | None:
        return self.model.schema_.with_role(BATCH)

    def tally(self, verdicts: pl.DataFrame) -> Any:
        return RowTally.of(verdicts) if self.batch is None else BatchTally.of(verdicts, self.batch)

    def answer_part(self, part: TableFile, _: None) -> tuple[list[Answer], Tally]:
        verdicts = self.verdicts(part.table, self.level)
        kept, order = self._layout(part.table.columns, verdicts.columns)
        columns = verdicts.to_dict() | {name: part.table[name] for name in kept}
        return [Answer(pl.DataFrame([columns[name] for name in order]), kept)], self.tally(verdicts)

    def answer_lines(self, reading: Reading, out: TextIO) -> Any:
        """Answer each line of standard input as it arrives, and return the tally."""
        schema, markers = self.model.schema_, self.model.gap_markers_.then(reading.markers)
        stream = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
        lines = LineReader(
            stream, schema.used_names, markers, self.batch, schema.with_role(PROGRESS)
        )
        check_columns(self.keep, lines.names, Path("standard input"))
        reading.markers.check_columns(lines.names)
        # Judging no rows checks the header, and names any absent sensors, once.
        none = self.verdicts(
            pl.DataFrame(schema=dict.fromkeys(lines.names, pl.Float64)), self.level
        )
        (kept, order), tally = self._layout(lines.names, none.columns), self.tally(none)
        unknown = none.clear(1).with_columns(status=pl.lit("unknown"))
        writer = csv.DictWriter(out, order, delimiter=lines.separator, lineterminator="\n")
        writer.writeheader()
        out.flush()
        warnings.simplefilter("default", GapfitWarning)  # A sensor that stays down is named once.
        for line in lines:
            verdict = unknown if line.row is None else self.verdicts(line.row, self.level)
            writer.writerow(
                verdict.row(0, named=True) | {name: line.cells.get(name) for name in kept}
            )
            out.flush()
            tally += self.tally(verdict)
        return tally

    def _layout(self, given: list[str], results: list[str]) -> tuple[list[str], list[str]]:
        """The input columns to copy, and all the output's: an estimate follows its reading."""
        results = [name for name in results if name != self.batch]
        if not self.repair:
            kept = list(dict.fromkeys([name for name in given if name == self.batch] + self.keep))
            check_no_clash(kept, results)
            return kept, kept + results
        check_no_clash(given, results)
        sensors = self.model.schema_.used_names
        others = [name for name in given if name not in sensors]
        beside = [n for s in sensors for n in (s, f"{s}_estimate") if n != s or s in given]
        return given, others + results[: -len(sensors)] + beside
