"""Dask's frames as partitions, and a model's answers for them as lazy collections."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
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
        from dask import compute, delayed

        # A node of its own travels to each worker once, and can be made again if a worker dies.
        shared, task = delayed(work, traverse=False), delayed(on_one_thread)
        yield from compute(*(task(shared, own, n) for n, own in enumerate(self.frame.to_delayed())))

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

    def lazily(
        self, work: Callable[[Any, Any], Any], extras: Sequence[Any], texts: Collection[str]
    ) -> Any:
        """What `work` gives for each frame and its extra: a frame, an array, or a pair of those.

        Any columns that it adds under the names in `texts` hold text.
        """
        from dask import delayed

        def collection(side: int | None, meta: Any) -> Any:
            # A new column of text that happens to be all gaps has no type of its own.
            new = [] if isinstance(meta, np.ndarray) else [c for c in meta if c not in self.frame]
            types = {c: "string" for c in new if meta[c].dtype == object or c in texts}
            meta = _typed(meta, None, types)
            return answers.map_partitions(_typed, side, types, meta=meta, enforce_metadata=False)

        empty, shared = work(self.frame._meta, None), delayed((work, [*extras]), traverse=False)
        answers = self.frame.map_partitions(
            _answer, shared, meta=self.frame._meta, enforce_metadata=False
        )
        if isinstance(empty, tuple):
            return tuple(collection(side, own) for side, own in enumerate(empty))
        return collection(None, empty)


def _answer(frame: Any, shared: tuple[Any, list[Any]], partition_info: Any = None) -> Any:
    work, extras = shared
    return on_one_thread(work, frame, extras[partition_info["number"]])


def _typed(answer: Any, side: int | None, types: dict[str, str]) -> Any:
    own = answer if side is None else answer[side]
    return own.astype(types) if types else own


def on_one_thread(work: Callable[..., Result], *arguments: Any) -> Result:
    """Dask runs a task on each of its threads already."""
    with limited(1):
        return work(*arguments)
