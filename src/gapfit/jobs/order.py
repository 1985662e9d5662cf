"""Taking a file's chunks through a model whose answers depend on other rows.

In this process, an ordered PCA or PLS model takes them in turn, through one watch, which gives the
whole table's answers. On a cluster, and for an imputer, each chunk gets an overlap with the others.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from gapfit.chunks.files import Source
from gapfit.chunks.partitions import Result
from gapfit.chunks.workers import Cluster
from gapfit.errors import PlacedError
from gapfit.io.chunk import Chunk
from gapfit.jobs.outputs import Job, Tally, write_by_chunk
from gapfit.notices import Code, warn
from gapfit.numerics.arrays import Indices
from gapfit.series.overlaps import OutOfOrderError


@dataclass(eq=False)
class InTurn:
    """Gives every chunk the same `watch`, which starts as a copy of `start` at the first chunk."""

    start: Any
    watch: Any = None

    def __call__(self, number: int) -> Any:
        if number == 0:
            self.watch = deepcopy(self.start)
        return self.watch


@dataclass(frozen=True, eq=False)
class ChunkOrder:
    """The `source` to work through. `model_for` turns a chunk's item of `extras` into its model."""

    source: Source
    model_for: Callable[[Any], Any]
    extras: Sequence[Any] | None = None

    @classmethod
    def of(
        cls, model: Any, source: Source, may_read_whole: bool, watch: Any = None
    ) -> "ChunkOrder":
        """With a `watch`, the chunks go on from the rows that it has seen."""
        is_here = not isinstance(source.workers, Cluster)
        follows_rows = hasattr(model, "watch") and getattr(model, "ordered_", False)
        if watch is None and is_here and follows_rows:
            watch = model.watch()
        chunks = _CitingRows(
            **{field.name: getattr(source, field.name) for field in fields(source)}
        )
        try:
            if watch is None:
                overlaps = model.overlaps(chunks) if source.count > 1 else None
                return cls(source, model.with_overlap, overlaps)
            if source.count > 1 and not model.are_in_order(chunks):
                raise OutOfOrderError(
                    f"The model follows the rows in time, and {source.path} is not in time order: "
                    "sort it, or leave out --chunk-rows."
                )
        except OutOfOrderError:
            if not may_read_whole:
                raise
            warn(Code.READ_WHOLE, path=source.path)
            return cls.of(model, source.whole(), may_read_whole, watch)
        return cls(source, InTurn(watch), range(source.count))

    @property
    def watch(self) -> Any:
        """After `write`, the one that has seen all the chunks, if they went in turn."""
        return self.model_for.watch if isinstance(self.model_for, InTurn) else None

    def write(self, job: Job[Tally], outputs: list[Path], stage: str) -> list[Tally]:
        """The job is given each chunk, and the model or the watch that is to answer for it."""
        in_turn = isinstance(self.model_for, InTurn)
        with_model = _WithModel(job, self.model_for)
        return write_by_chunk(self.source, with_model, outputs, stage, self.extras, in_turn)


@dataclass(frozen=True, eq=False)
class _WithModel:
    job: Job[Any]
    model_for: Callable[[Any], Any]

    def __call__(self, chunk: Chunk, extra: Any) -> Any:
        return self.job(chunk, self.model_for(extra))


class _CitingRows(Source):
    """For a model's pass over the chunks: an error then counts its row from the table's start."""

    def map(self, work: Callable[[Any, int], Result], stage: str) -> Iterator[Result]:
        return super().map(partial(_citing_rows, work, self.starts), stage)


def _citing_rows(
    work: Callable[[Any, int], Result], starts: Indices, frame: Any, number: int
) -> Result:
    try:
        return work(frame, number)
    except PlacedError as error:
        raise error.moved(int(starts[number])) from None
