"""A command's input: opening it, checking it against what the job needs, and choosing columns."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from gapfit.base import TableEstimator
from gapfit.chunks.files import Source
from gapfit.chunks.workers import workers_at
from gapfit.errors import GapfitError
from gapfit.io.formats import Format
from gapfit.io.options import ReadOptions
from gapfit.io.outputs import check_destination, scratch_beside
from gapfit.io.writing import output_format
from gapfit.notices import AMBIGUITIES, Code, Notice, collected_notices, issue
from gapfit.tables.columns import counts_rows
from gapfit.tables.frames import as_table
from gapfit.tables.names import position_of

_MOST_IN_AN_ERROR = 4  # Ambiguities, so that one run shows what to settle, in a few lines.


@dataclass(frozen=True)
class Needs:
    """What a job asks of a table. The user's `names` must be in it, in any letter case.

    If `strict`, a column that can be read in two ways is an error, unless it is `unused` or the
    `model` has no need of it. `labels` stay text, and `copied` columns go to the output as they
    stand. The job uses the columns that are `optional` if the table has them, and likewise
    its `targets`, which are numbers.
    """

    model: TableEstimator | None = None
    names: Sequence[str | None] = ()
    unused: Collection[str | None] = ()
    strict: bool = True
    labels: Collection[str] = ()
    copied: Collection[str] = ()
    optional: Collection[str] = ()
    targets: Collection[str] = ()

    def options(self, given: ReadOptions) -> ReadOptions:
        """The user's, with what a model keeps of its training file."""
        names = [name for name in (*self.names, *self.optional) if name]
        options = replace(given, names=names, labels=self.labels, copied=self.copied)
        if (model := self.model) is not None:
            names, levels = [*model.schema_.names, *names], model.schema_.text_levels
            levels = levels | {name: [] for name in self.targets}
            options = replace(options, remembered=model.conventions_, levels=levels, names=names)
        return options.checked()

    def check(self, columns: list[str], notices: list[Notice], where: object) -> None:
        """Issue the notices that bear on the job, and refuse a table that it cannot use."""
        used = {*(self.model.schema_.used_names if self.model else columns)} - {*self.unused}
        used |= {name for name in self.names if name and name not in {*self.unused, *self.copied}}
        used |= {*self.optional, *self.targets}
        relevant = [notice for notice in notices if not notice.columns or used & {*notice.columns}]
        if self.strict and (stops := [n for n in relevant if n.code in AMBIGUITIES]):
            raise GapfitError(" ".join(map(str, stops[:_MOST_IN_AN_ERROR])))
        for notice in relevant:
            issue(notice)
        for name in filter(None, self.names):
            position_of(name, columns, owner=where)


@dataclass(frozen=True)
class Input:
    """A table's `path`, how to read it, and any wishes for the size and the place of its chunks."""

    path: Path
    options: ReadOptions
    chunk_rows: int | None = None
    scheduler: str | None = None

    @property
    def asks_for_chunks(self) -> bool:
        return self.chunk_rows is not None or self.scheduler is not None

    @contextmanager
    def open(
        self, needs: Needs, output: Path, whole_for: str | None = None, for_fills: bool = False
    ) -> Iterator[Source]:
        """`whole_for` names whatever needs the table in one piece."""
        if self.chunk_rows is not None and self.chunk_rows < 1:
            raise GapfitError(f"--chunk-rows must be 1 or more, not {self.chunk_rows}.")
        if whole_for and self.asks_for_chunks:
            raise GapfitError(
                f"{whole_for} takes the table in one piece: leave out --chunk-rows and --scheduler."
            )
        options, rows = needs.options(self.options), self.chunk_rows
        with scratch_beside(output) as scratch, workers_at(self.scheduler) as workers:
            with collected_notices() as notices:
                source = Source.of(
                    self.path, options, workers, scratch, rows, bool(whole_for), for_fills
                )
            needs.check(source.names, notices, self.path)
            yield source

    @contextmanager
    def open_for_fitting(
        self, needs: Needs, model: Path, report: Path | None, whole_for: str | None = None
    ) -> Iterator[Source]:
        """The warnings on what the fit does without are held back, since its summary gives them."""
        self.check_outputs(model=model, report=report)
        without = Code.COLUMNS_SET_ASIDE, Code.NO_TARGET, Code.SAMPLED
        with self.open(needs, model, whole_for) as source, collected_notices(*without):
            yield source

    def check_outputs(
        self,
        tables: Iterable[Path | None] = (),
        model: Path | None = None,
        report: Path | None = None,
        inputs: Iterable[Path | None] = (),
    ) -> str | None:
        """Refuse outputs that cannot be written, before any work is done.

        Return the name of any that must be written whole. A table without an extension is a folder
        of Parquet files, if the input is one or if chunks were asked for.
        """
        taken, whole_for = [self.path, *filter(None, inputs)], None
        for path in filter(None, tables):
            is_folder = not path.suffix and (self.path.is_dir() or self.asks_for_chunks)
            check_destination(path, taken, is_folder)
            if not is_folder and output_format(path, self.path) is Format.WORKBOOK:
                whole_for = "A workbook"
            taken.append(path)
        for path in filter(None, (model, report)):
            check_destination(path, taken)
            taken.append(path)
        if model:
            from gapfit.store.archive import check_model_destination

            check_model_destination(model)
        if report and report.suffix.lower() not in (".html", ".htm"):
            raise GapfitError(f"A report is a web page: end {report} in .html.")
        return whole_for


def pick_inputs(
    source: Source, taken: Sequence[str], use: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The columns to learn from, and the reason for leaving out each one of row numbers."""
    table, rows = as_table(source.first.table, least_rows=1), sum(source.lengths)
    usable = {*source.inputs, *use} - set(taken)
    left = {name: j for j, name in enumerate(table.names) if name in usable}
    counters = [
        name
        for name, j in left.items()
        if name not in use
        and counts_rows(table.cells(j), rows, source.survey.columns[name].tails.values)
    ]
    if len(counters) == len(left):
        raise GapfitError(f"{source.path} has no column left to learn from.")
    inputs = [name for name in left if name not in counters]
    return inputs, dict.fromkeys(counters, "row numbers; --use keeps one")
