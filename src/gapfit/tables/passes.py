"""Fitting to a table in parts: a sample in memory, and passes for the sums that need every row."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from gapfit.errors import GapfitError, collected_warnings, warn
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.bounds import Bounds
from gapfit.numerics.dense import DenseGaussian, iterate
from gapfit.numerics.extent import Extent
from gapfit.numerics.gaussian import Gaussian
from gapfit.numerics.moments import Moments
from gapfit.numerics.scaling import Scaling
from gapfit.tables.dask_frames import DaskFrame, is_dask
from gapfit.tables.partitions import Partitions, Result, Sampling
from gapfit.tables.schema import Schema

_SAMPLE_CELLS, _LARGE_SAMPLE_CELLS = 5_000_000, 50_000_000
_MOST_PASSES, _TOLERANCE = 10, 1e-3


@dataclass(eq=False)
class Sample:
    """The `frame` to fit to. If it is less than the table, it is these `rows` of the `parts`."""

    frame: Any
    rows: Indices | None = None
    parts: Partitions | None = None
    passes: int = 0

    @classmethod
    def of(cls, X: Any, large: bool = False, stretches: int | None = None) -> "Sample":
        """It is `large` for a model that makes no passes, and so has nothing else."""
        parts = DaskFrame(X) if is_dask(X) else X
        if not isinstance(parts, Partitions):
            return cls(X)
        frame, rows = parts.sample(_LARGE_SAMPLE_CELLS if large else _SAMPLE_CELLS, stretches)
        return cls(frame) if len(rows) == sum(parts.lengths) else cls(frame, rows, parts)

    def beside(self, values: Any) -> Any:
        """The same rows of what goes with the table, such as its target."""
        if is_dask(values):
            parts = DaskFrame(values)
            self._check_length(sum(parts.lengths))
            frame, _ = parts.take(np.arange(sum(parts.lengths)) if self.rows is None else self.rows)
            return frame.iloc[:, 0] if values.ndim == 1 else frame
        if values is None or self.rows is None:
            return values
        self._check_length(len(values))
        return _safe_indexing(values, self.rows)

    def sampling(self) -> Sampling | None:
        """What the finished fit has used. If that is the sample alone, a warning says so."""
        if self.parts is None:
            return None
        sampling = Sampling(sum(self.parts.lengths), len(self.frame), self.passes)
        if not self.passes:
            warn(str(sampling))
        return sampling

    def _check_length(self, rows: int) -> None:
        if self.parts is not None and rows != sum(self.parts.lengths):
            raise GapfitError(f"X has {sum(self.parts.lengths):,} rows, but its partner {rows:,}.")


@dataclass(frozen=True, eq=False)
class Whole:
    """All of a table, of which `x` is the sample as the `schema` encodes it. It may be all."""

    sample: Sample
    schema: Schema
    x: Floats

    @cached_property
    def extent(self) -> Extent:
        return self._total(Extent.of, "Measuring the columns")

    @cached_property
    def with_extremes(self) -> Floats:
        """Rows that reach as far as the table's."""
        return self.x if self.sample.parts is None else np.vstack([self.x, self.extent.extremes])

    def refined(self, model: Gaussian, spread: Callable[[Floats], Floats] = np.asarray) -> Gaussian:
        """From the sample's Gaussian to the table's, by EM. `spread` gives its variables."""
        if self.sample.parts is None or not isinstance(model, DenseGaussian):
            return model
        start = replace(model, scaling=Scaling.centring(np.zeros(len(model.covariance))))
        is_complete = (self.extent.observed == self.extent.rows).all()
        fitted = iterate(
            partial(self._expected_moments, model.scaling, spread),
            self.extent.rows,
            start,
            _TOLERANCE,
            most_steps=1 if is_complete else _MOST_PASSES,
        )
        return replace(fitted, scaling=fitted.scaling.after(model.scaling))

    def moments(self, model: Gaussian) -> Moments:
        if self.sample.parts is None or not isinstance(model, DenseGaussian):
            return Moments.of(self.x, model)
        sums = partial(self._expected_moments, model.scaling, np.asarray)
        gaps, reach = (
            1 - self.extent.observed / self.extent.rows,
            Bounds.reach_of(self.with_extremes),
        )
        return Moments.of_sums(sums, self.extent.rows, gaps, model, reach)

    def _expected_moments(
        self, scaling: Scaling, spread: Callable[[Floats], Floats], model: DenseGaussian
    ) -> tuple[Floats, Floats]:
        self.sample.passes += 1
        stage = f"Fitting to every row, pass {self.sample.passes}"
        sums = self._total(
            lambda x: np.vstack(model.expected_moments(scaling.standardise(spread(x)))), stage
        )
        return sums[0], sums[1:]

    def _total(self, work: Callable[[Floats], Result], stage: str) -> Result:
        if self.sample.parts is None:
            return work(self.x)
        starts = np.cumsum([0, *self.sample.parts.lengths])
        each = self.sample.parts.map(partial(_on_encoded, work, self.schema, starts), stage)
        return reduce(operator.add, each)


def _on_encoded(
    work: Callable[[Floats], Result], schema: Schema, starts: Indices, frame: Any, part: int
) -> Result:
    with collected_warnings():  # The sample has given any that matter.
        return work(schema.read(frame, np.arange(starts[part], starts[part + 1])))
