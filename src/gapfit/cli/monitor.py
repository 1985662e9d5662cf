"""gapfit monitor."""

import csv
import io
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from cyclopts import Parameter

from gapfit.cli.options import (
    Columns,
    Json,
    Reading,
    Report,
    check_columns,
    check_no_clash,
    check_report,
)
from gapfit.cli.printing import say, say_json, tell, warned_already
from gapfit.cli.verdict_summary import BatchTally, RowTally
from gapfit.errors import GapfitError, GapfitWarning

if TYPE_CHECKING:
    import polars as pl

    from gapfit.latent.batch.estimator import BatchPCA
    from gapfit.latent.batch.watch import Watch
    from gapfit.latent.estimator import LatentEstimator
    from gapfit.report.page import Page

_STANDARD_STREAM = Path("-")


def monitor(
    model: Path,
    data: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    output: Annotated[
        Path | None, Parameter(name=["--output", "-o"], allow_leading_hyphen=True)
    ] = None,
    repair: bool = False,
    level: float = 0.99,
    keep: Columns = (),
    forecast: Path | None = None,
    report: Report = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Judge each row of readings, with limits that allow for its lost sensors.

    Parameters
    ----------
    model
        A model file from gapfit pca or gapfit pls.
    data
        A table of readings, or - to answer each line of standard input as it arrives.
    output
        The table of verdicts to write. Lines from standard input go to standard output by default.
    repair
        Also write the readings, and estimates for the sensors that are lost or found bad.
    level
        The share of normal rows that pass each test.
    keep
        A column to copy to the output, such as the time. May be repeated.
    forecast
        With a batch model, also write the steps to come of each batch, with 90% bounds.
    """
    from gapfit.latent.batch.estimator import BatchPCA
    from gapfit.latent.estimator import LatentEstimator
    from gapfit.store.archive import load
    from gapfit.tables.batches import BATCH
    from gapfit.tables.outputs import check_destination, whole_file
    from gapfit.tables.writing import output_format

    output = None if output == _STANDARD_STREAM else output
    if output is not None:
        check_destination(output, [model, data])
    elif data != _STANDARD_STREAM:
        raise GapfitError("Name the file for the verdicts with -o.")
    if forecast:
        check_destination(forecast, filter(None, [model, data, output]))
        output_format(forecast)
    check_report(report, [model, data, output, forecast])
    if (report or forecast) and data == _STANDARD_STREAM:
        option = "--report" if report else "--forecast"
        raise GapfitError(f"{option} takes a whole file: leave it out for standard input.")
    latent, kept = load(model), list(dict.fromkeys(keep))
    if isinstance(latent, BatchPCA):
        tally = BatchTally(latent.schema_.with_role(BATCH) or "")
        job = _Job(latent, latent.watch(), tally, repair, level, kept, reading)
    elif not isinstance(latent, LatentEstimator):
        raise GapfitError(f"{model} cannot monitor: make a model with gapfit pca or gapfit pls.")
    elif forecast:
        raise GapfitError(
            f"{model} knows no batches to forecast: make one with gapfit pca --batch."
        )
    else:
        job = _Job(latent, latent, RowTally(), repair, level, kept, reading)

    if output is None:
        job.answer_lines(sys.stdout)
    elif data != _STANDARD_STREAM:
        job.answer_file(data, output, forecast, report)
    elif output.suffix.lower() == ".csv":
        with whole_file(output) as file:
            job.answer_lines(text := io.TextIOWrapper(file, encoding="utf-8", newline=""))
            text.detach()
    else:
        raise GapfitError("Verdicts on standard input are written as text: end -o in .csv.")
    paths = {"output": output and str(output)} | ({"forecast": str(forecast)} if forecast else {})
    if json and output is not None:
        say_json(job.tally.summary() | {"level": level} | paths)
        return
    for sentence in job.tally.sentences(level):
        (tell if output is None else say)(sentence)
    for what, path in (("verdicts", output), ("forecasts", forecast)):
        if path:
            say(f"Wrote the {what} to {path}.")


@dataclass
class _Job:
    """One run of the command, on a file or on a stream."""

    model: "LatentEstimator | BatchPCA"
    judge: "LatentEstimator | Watch"
    tally: RowTally | BatchTally
    repair: bool
    level: float
    keep: list[str]
    reading: Reading

    def answer_file(
        self, data: Path, output: Path, forecast: Path | None, report: Path | None
    ) -> None:
        import polars as pl

        from gapfit.tables.writing import output_format, write_table

        output_format(output)
        # A code such as -999 sets off its sensor's alarm, so the run need not stop for it.
        source = self.reading.read(data, self.model, self.keep, strict=False)
        verdicts = self._judge(source.table)
        kept, order = self._layout(source.table.columns, verdicts.columns)
        columns = verdicts.to_dict() | {name: source.table[name] for name in kept}
        write_table(pl.DataFrame([columns[name] for name in order]), output, source, copied=kept)
        with warned_already():
            if forecast:
                write_table(self.model.forecast(source.table), forecast, source)
            if report:
                self._page(data.name, source.table, verdicts).write(report)

    def _page(self, name: str, readings: "pl.DataFrame", verdicts: "pl.DataFrame") -> "Page":
        from gapfit.latent.batch.estimator import BatchPCA
        from gapfit.report import batches, sensors

        sentences = self.tally.sentences(self.level)
        if not isinstance(self.model, BatchPCA):
            return sensors.monitor_page(name, sentences, self.model, readings, verdicts)
        each = self.tally.summary()["batches"]
        return batches.monitor_page(name, sentences, self.model, readings, verdicts, each)

    def answer_lines(self, out: TextIO) -> None:
        import polars as pl

        from gapfit.tables.batches import BATCH, PROGRESS
        from gapfit.tables.lines import LineReader

        schema = self.model.schema_
        stream = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
        markers = self.model.gap_markers_.then(self.reading.markers)
        lines = LineReader(
            stream, schema.used_names, markers, *map(schema.with_role, (BATCH, PROGRESS))
        )
        check_columns(self.keep, lines.names, Path("standard input"))
        self.reading.markers.check_columns(lines.names)
        # Judging no rows checks the header, and names any absent sensors, once.
        columns = self._judge(pl.DataFrame(schema=dict.fromkeys(lines.names, pl.Float64))).columns
        kept, order = self._layout(lines.names, columns)
        writer = csv.DictWriter(
            out, order, extrasaction="ignore", delimiter=lines.separator, lineterminator="\n"
        )
        writer.writeheader()
        out.flush()
        warnings.simplefilter("default", GapfitWarning)  # A sensor that stays down is named once.
        for line in lines:
            if line.row is None:
                self.tally.add(verdict := pl.DataFrame({"status": ["unknown"]}))
            else:
                verdict = self._judge(line.row)
            writer.writerow(
                verdict.row(0, named=True) | {name: line.cells.get(name) for name in kept}
            )
            out.flush()

    def _judge(self, table: "pl.DataFrame") -> "pl.DataFrame":
        judge = self.judge.repair if self.repair else self.judge.monitor
        verdicts: pl.DataFrame = judge(table, self.level)
        self.tally.add(verdicts)
        return verdicts

    def _layout(self, given: list[str], results: list[str]) -> tuple[list[str], list[str]]:
        """The input columns to copy, and all the output's: an estimate follows its reading."""
        ids = [self.tally.column] if isinstance(self.tally, BatchTally) else []
        ids, results = [n for n in ids if n in given], [n for n in results if n not in ids]
        if not self.repair:
            check_no_clash(kept := list(dict.fromkeys(ids + self.keep)), results)
            return kept, kept + results
        check_no_clash(given, results)
        sensors = self.model.schema_.used_names
        others = [name for name in given if name not in sensors]
        beside = [n for s in sensors for n in (s, f"{s}_estimate") if n != s or s in given]
        return given, others + results[: -len(sensors)] + beside
