"""Answering each part of a source, and putting the answers together as whole outputs."""

import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

import polars as pl

from gapfit import progress
from gapfit.errors import GapfitError, PlacedError, collected_warnings
from gapfit.stream.notices import warn_once
from gapfit.stream.parts import OnePart, Parts
from gapfit.stream.source import Source
from gapfit.stream.workers import Cluster
from gapfit.tables.files.formats import Format
from gapfit.tables.files.outputs import whole_file
from gapfit.tables.files.parquet import common_type
from gapfit.tables.files.reading import TableFile
from gapfit.tables.files.spelling import Precision
from gapfit.tables.files.writing import write_table

Tally = TypeVar("Tally")
Schemas = list[dict[str, pl.DataType]]


@dataclass(frozen=True, eq=False)
class Answer:
    """A table for one output, with the `copied` and `in_place` of `write_table`."""

    table: pl.DataFrame
    copied: Collection[str] = ()
    in_place: bool = False


Job = Callable[[TableFile, Any], tuple[list[Answer], Tally]]
"""From a part and what goes with it, to an answer for each output and something to sum up."""


def answer(
    source: Source,
    job: Job[Tally],
    outputs: list[Path],
    stage: str,
    extras: Sequence[Any] | None = None,
    words_kept: Collection[str] = (),
) -> list[Tally]:
    """Write the outputs, each whole or not at all. One without an extension is a Parquet folder."""
    extras = extras or [None] * source.count
    task = _Task(job, source.parts, outputs, source.survey.precisions, words_kept)
    is_here = isinstance(source.parts, OnePart) and not isinstance(source.workers, Cluster)
    if is_here and all(path.suffix for path in outputs):
        results = [task((0, extras[0]))]
    else:
        results = _in_pieces(source, task, extras, stage)
    warn_once([messages for _, _, messages in results], source.lengths)
    return [tally for tally, _, _ in results]


def _in_pieces(
    source: Source, task: "_Task[Tally]", extras: Sequence[Any], stage: str
) -> list[tuple[Tally, Schemas, list[str]]]:
    outputs = task.outputs
    folders = [source.scratch() / f"output-{j}" for j in range(len(outputs))]
    for folder in folders:
        folder.mkdir()
    task = replace(task, folders=folders, lengths=source.lengths)
    results = list(source.workers.map(task, _Numbered(range(source.count), extras), stage))
    # One part's fills may all be whole, and another's not. Such a part is written again.
    common = [
        {name: common_type(own[j][name] for _, own, _ in results) for name in first}
        for j, first in enumerate(results[0][1])
    ]
    unlike = [number for number, (_, schemas, _) in enumerate(results) if schemas != common]
    list(source.workers.map(replace(task, schemas=common), _Numbered(unlike, extras), stage))
    for j, output in enumerate(outputs):
        _assemble([task.piece(j, number) for number in range(source.count)], output)
    return results


@dataclass(frozen=True, eq=False)
class _Task(Generic[Tally]):
    """All that a worker needs to read a part, answer it, and write its pieces of the outputs."""

    job: Job[Tally]
    parts: Parts
    outputs: list[Path]
    precisions: dict[str, Precision]
    words_kept: Collection[str]
    folders: list[Path] = field(default_factory=list)
    lengths: Sequence[int] = ()
    schemas: Schemas | None = None

    def piece(self, output: int, number: int) -> Path:
        suffix = self.outputs[output].suffix or ".parquet"
        return self.folders[output] / f"part-{number:06}{suffix}"

    def __call__(self, numbered: tuple[int, Any]) -> tuple[Tally, Schemas, list[str]]:
        number, extra = numbered
        part = replace(
            self.parts.read(number).with_words_kept(self.words_kept),
            precisions=self.precisions,
            is_first=number == 0,
            is_last=number == len(self.parts) - 1,
        )
        try:
            with collected_warnings() as messages:
                answers, tally = self.job(part, extra)
        except PlacedError as error:
            raise error.moved(sum(self.lengths[:number])) from None
        for j, (own, output) in enumerate(zip(answers, self.outputs, strict=True)):
            table = own.table
            if self.schemas:
                table = pl.DataFrame(
                    [column.cast(self.schemas[j][column.name]) for column in table]
                )
            into = self.piece(j, number) if self.folders else None
            write_table(table, output, part, own.copied, own.in_place, into)
        return tally, [dict(own.table.schema) for own in answers], messages


@dataclass(frozen=True, eq=False)
class _Numbered(Sequence[tuple[int, Any]]):
    """Some parts' numbers with their extras, which may lie on disk until they are asked for."""

    numbers: Sequence[int]
    extras: Sequence[Any]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, place: Any) -> Any:
        return self.numbers[place], self.extras[self.numbers[place]]


def _assemble(pieces: list[Path], output: Path) -> None:
    if not all(piece.exists() for piece in pieces):
        raise GapfitError(f"The workers' parts of {output} cannot be seen here: use a shared disk.")
    if not output.suffix:
        for stray in set(pieces[0].parent.iterdir()) - set(pieces):  # Left by a worker that died.
            stray.unlink()
        if output.exists():
            output.rmdir()
        shutil.move(pieces[0].parent, output)
        return
    step = progress.begin(f"Joining the parts of {output.name}", 1)
    with whole_file(output) as file:
        if Format.of(output) is Format.PARQUET:
            try:
                pl.scan_parquet(pieces, glob=False, hive_partitioning=False).sink_parquet(file)
            except pl.exceptions.PolarsError as error:
                raise GapfitError(f"{output.name} could not be written: {error}") from error
        else:
            for piece in pieces:
                with piece.open("rb") as content:
                    shutil.copyfileobj(content, file)
                piece.unlink()
    step()
