"""gapfit monitor."""

import csv
import io
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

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
from gapfit.errors import GapfitError, GapfitWarning, counted

if TYPE_CHECKING:
    import polars as pl

    from gapfit.latent.estimator import LatentEstimator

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
        The share of normal rows that pass each of the three tests.
    keep
        A column to copy to the output, such as the time. May be repeated.
    """
    from gapfit.latent.estimator import LatentEstimator
    from gapfit.store.archive import load
    from gapfit.tables.outputs import check_destination, whole_file

    output = None if output == _STANDARD_STREAM else output
    if output is not None:
        check_destination(output, [model, data])
    elif data != _STANDARD_STREAM:
        raise GapfitError("Name the file for the verdicts with -o.")
    check_report(report, [model, data, output])
    if report and data == _STANDARD_STREAM:
        raise GapfitError("A report takes a whole file: leave out --report for standard input.")
    latent = load(model)
    if not isinstance(latent, LatentEstimator):
        raise GapfitError(f"{model} cannot monitor: make a model with gapfit pca or gapfit pls.")
    job = _Job(latent, repair, level, list(dict.fromkeys(keep)), reading)

    if output is None:
        job.answer_lines(sys.stdout)
    elif data != _STANDARD_STREAM:
        readings, verdicts = job.answer_file(data, output)
        if report:
            from gapfit.report.sensors import monitor_page

            sentences: list[str] = []
            _describe(job.tally.summary() | {"level": level, "output": None}, sentences.append)
            with warned_already():
                monitor_page(data.name, sentences, latent, readings, verdicts).write(report)
    elif output.suffix.lower() == ".csv":
        with whole_file(output) as file:
            job.answer_lines(text := io.TextIOWrapper(file, encoding="utf-8", newline=""))
            text.detach()
    else:
        raise GapfitError("Verdicts on standard input are written as text: end -o in .csv.")
    summary = job.tally.summary() | {"level": level, "output": output and str(output)}
    if json and output is not None:
        say_json(summary)
    else:
        _describe(summary, tell if output is None else say)


@dataclass
class _Tally:
    """Counts over all the verdicts given."""

    counts: dict[str, Counter[str]] = field(
        default_factory=lambda: {
            k: Counter() for k in ("status", "cause", "bad_sensors", "blind_spots")
        }
    )

    def add(self, verdicts: "pl.DataFrame") -> None:
        for name, counter in self.counts.items():
            for text, count in Counter(verdicts[name].drop_nulls()).items():
                counter.update(dict.fromkeys(text.split(", "), count))

    def summary(self) -> dict[str, Any]:
        counts = {name: dict(counter.most_common()) for name, counter in self.counts.items()}
        return {"rows": self.counts["status"].total()} | counts


@dataclass
class _Job:
    """One run of the command, on a file or on a stream."""

    model: "LatentEstimator"
    repair: bool
    level: float
    keep: list[str]
    reading: Reading
    tally: _Tally = field(default_factory=_Tally)

    def answer_file(self, data: Path, output: Path) -> tuple["pl.DataFrame", "pl.DataFrame"]:
        """Write the verdicts, and return the readings and them."""
        import polars as pl

        from gapfit.tables.writing import output_format, write_table

        output_format(output)
        # A code such as -999 sets off its sensor's alarm, so the run need not stop for it.
        source = self.reading.read(data, self.model, self.keep, strict=False)
        verdicts = self._judge(source.table)
        kept, order = self._layout(source.table.columns, verdicts.columns)
        columns = {name: source.table[name] for name in kept} | verdicts.to_dict()
        write_table(pl.DataFrame([columns[name] for name in order]), output, source, copied=kept)
        return source.table, verdicts

    def answer_lines(self, out: TextIO) -> None:
        import numpy as np
        import polars as pl

        from gapfit.tables.lines import LineReader

        sensors = self.model.schema_.used_names
        stream = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace")
        lines = LineReader(stream, sensors, self.model.gap_markers_.then(self.reading.markers))
        check_columns(self.keep, lines.names, Path("standard input"))
        self.reading.markers.check_columns(lines.names)
        # Judging no rows checks the header, and names any absent sensors, once.
        columns = self._judge(pl.DataFrame(schema=dict.fromkeys(lines.names, pl.Float64))).columns
        _, order = self._layout(lines.names, columns)
        writer = csv.DictWriter(
            out, order, extrasaction="ignore", delimiter=lines.separator, lineterminator="\n"
        )
        writer.writeheader()
        out.flush()
        warnings.simplefilter("default", GapfitWarning)  # A sensor that stays down is named once.
        for line in lines:
            if line.readings is None:
                self.tally.counts["status"]["unknown"] += 1
                writer.writerow({"status": "unknown"})
            else:
                verdict = self._judge(
                    pl.from_numpy(np.atleast_2d(line.readings), sensors, orient="row")
                )
                writer.writerow(line.cells | verdict.row(0, named=True))
            out.flush()

    def _judge(self, table: "pl.DataFrame") -> "pl.DataFrame":
        judge = self.model.repair if self.repair else self.model.monitor
        verdicts: pl.DataFrame = judge(table, self.level)
        self.tally.add(verdicts)
        return verdicts

    def _layout(self, given: list[str], results: list[str]) -> tuple[list[str], list[str]]:
        """The input columns to copy, and all the output's: an estimate follows its reading."""
        if not self.repair:
            check_no_clash(self.keep, results)
            return self.keep, self.keep + results
        check_no_clash(given, results)
        sensors = self.model.schema_.used_names
        others = [name for name in given if name not in sensors]
        beside = [n for s in sensors for n in (s, f"{s}_estimate") if n != s or s in given]
        return given, others + results[: -len(sensors)] + beside


def _describe(summary: dict[str, Any], write: Callable[[str], None]) -> None:
    def commonest(counts: dict[str, int]) -> str:
        shown = [f"{name} ({counted(count, 'row')})" for name, count in list(counts.items())[:5]]
        return ", ".join(shown) + (f" and {len(counts) - 5} more" if len(counts) > 5 else "")

    status, cause, level = Counter(summary["status"]), Counter(summary["cause"]), summary["level"]
    write(
        f"Judged {counted(summary['rows'], 'row')}: {status['ok']:,} ok, "
        f"{status['alarm']:,} alarm, {status['unknown']:,} unknown."
    )
    write(f"Each of the three tests alarms on about {100 * (1 - level):.3g}% of normal rows.")
    if summary["bad_sensors"]:
        write(f"Sensors to blame: {commonest(summary['bad_sensors'])}.")
    if cause["upset"]:
        write(f"Upsets that bad sensors do not explain: {counted(cause['upset'], 'row')}.")
    if summary["blind_spots"]:
        write(f"Lost, so that a fault there may go unseen: {commonest(summary['blind_spots'])}.")
    if summary["output"]:
        write(f"Wrote the verdicts to {summary['output']}.")
