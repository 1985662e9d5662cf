"""Dask's frames as partitions, and a model's answers for them as lazy collections."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gapfit.numerics.threads import limited
from gapfit.tables.partitions import Partitions, Result


def is_dask(data: Any) -> bool:
    """Whether it is one of Dask's frames or series. Asking does not import Dask."""
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame | frames.Series)


class DaskFrame(Partitions):
    """Work runs on whichever scheduler Dask has been given."""

    def __init__(self, data: Any) -> None:
        self.frame = data.to_frame() if data.ndim == 1 else data

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.frame.columns]

    @property
    def count(self) -> int:
        return int(self.frame.npartitions)

    @cached_property
    def lengths(self) -> list[int]:
        return list(self.map(lambda frame, _: len(frame), "Counting the rows"))

    def map(self, work: Callable[[Any, int], Result], stage: str) -> Iterator[Result]:
        import dask

        yield from dask.compute(*self._tasks(work, range(self.count)))

    def joined(self, frames: list[Any]) -> Any:
        import pandas as pd

        # Partitions with different categories would join as plain values.
        return pd.concat(frames).astype(
            dict.fromkeys(frames[0].select_dtypes("category"), "category")
        )

    def with_floats(self, names: list[str]) -> "DaskFrame":
        """With these columns as floats if they are nullable integers, so that all parts agree."""
        kinds = {c: dtype for c, dtype in self.frame.dtypes.items() if str(c) in names}
        wider = {
            c: "Float64" for c, k in kinds.items() if k.kind in "iu" and hasattr(k, "na_value")
        }
        return DaskFrame(self.frame.astype(wider)) if wider else self

    def lazily(self, work: Callable[[Any, Any], Any], extras: Sequence[Any]) -> Any:
        """What `work` gives for each frame and its extra: a frame, an array, or a pair of those."""
        empty = work(self.frame._meta, None)
        tasks = self._tasks(work, extras)
        if isinstance(empty, tuple):
            return tuple(
                self._collection([t[k] for t in tasks], own) for k, own in enumerate(empty)
            )
        return self._collection(tasks, empty)

    def _tasks(self, work: Callable[[Any, Any], Any], extras: Sequence[Any]) -> list[Any]:
        from dask import delayed

        # A node of its own travels to each worker once, and can be made again if a worker dies.
        shared, frames = delayed(work, traverse=False), self.frame.to_delayed()
        return [
            delayed(on_one_thread)(shared, frame, delayed(extra, traverse=False))
            for frame, extra in zip(frames, extras, strict=True)
        ]

    def _collection(self, tasks: list[Any], empty: Any) -> Any:
        import dask.array
        import dask.dataframe

        if isinstance(empty, np.ndarray):
            shape = (np.nan, *empty.shape[1:])
            blocks = [dask.array.from_delayed(task, shape, empty.dtype) for task in tasks]
            return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)
        # A column of text that happens to be all gaps has no type of its own.
        texts = {c: "string" for c in empty if empty[c].dtype == object and c not in self.frame}
        typed = [task.astype(texts) for task in tasks] if texts else tasks
        divisions = self.frame.divisions if self.frame.known_divisions else None
        return dask.dataframe.from_delayed(typed, empty.astype(texts), divisions, verify_meta=False)


def on_one_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Dask runs a task on each of its threads already."""
    with limited(1):
        return work(*arguments)
