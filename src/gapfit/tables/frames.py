"""One interface to the arrays, pandas frames and polars frames that users pass, and back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from narwhals.exceptions import DuplicateError
from numpy.typing import NDArray
from sklearn.utils import check_array

from gapfit.errors import GapfitError
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.tables.cells import (
    Cells,
    Labels,
    Level,
    cells_of,
    exact_labels,
    gaps_in,
    gaps_of,
    pandas_categorical,
)
from gapfit.tables.patches import blanked_series, patched_series
from gapfit.tables.records import as_frame, without_mask


@dataclass(frozen=True, eq=False)
class Patch:
    """Values for some rows of a column: an array of numbers, or a list of levels."""

    rows: Indices
    values: Floats | list[Level]


@dataclass(frozen=True, eq=False)
class ArrayTable:
    """A two-dimensional array. Its columns have positions, not names."""

    array: NDArray[Any]

    def __len__(self) -> int:
        return len(self.array)

    @property
    def names(self) -> list[str]:
        return [f"x{j}" for j in range(self.array.shape[1])]

    @property
    def is_numeric(self) -> bool:
        return self.array.dtype.kind in "iuf"

    def is_float32(self, positions: Iterable[int]) -> bool:
        return bool(self.array.dtype == np.float32)

    def cells(self, position: int) -> Cells:
        return cells_of(self.array[:, position])

    def gaps(self, position: int) -> Mask:
        return gaps_of(self.cells(position))

    def labels(self, position: int) -> Labels:
        return exact_labels(self.array[:, position].tolist())

    def with_numbers(self, position: int, values: Floats) -> "ArrayTable":
        array = self.array.astype(self.array.dtype if self.array.dtype.kind == "f" else object)
        array[:, position] = values
        return ArrayTable(array)

    def take(self, rows: Indices) -> "ArrayTable":
        return ArrayTable(self.array[rows])

    def patched(self, patches: Mapping[int, Patch]) -> NDArray[Any]:
        has_levels = any(isinstance(patch.values, list) for patch in patches.values())
        out = self.array.astype(object if has_levels else self.array.dtype)
        for position, patch in patches.items():
            out[patch.rows, position] = patch.values
        return out

    def without(self, cells: Mapping[int, Mask]) -> NDArray[Any]:
        """A copy with gaps in these cells of some columns."""
        kind = self.array.dtype.kind
        out = self.array.astype(
            self.array.dtype if kind == "f" else float if kind in "iu" else object
        )
        for position, rows in cells.items():
            out[rows, position] = np.nan
        return out


@dataclass(frozen=True, eq=False)
class FrameTable:
    """A pandas or polars frame."""

    frame: nw.DataFrame[Any]

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return [str(label) for label in self.frame.columns]

    @property
    def has_text_names(self) -> bool:
        return all(isinstance(label, str) for label in self._labels)

    def is_float32(self, positions: Iterable[int]) -> bool:
        return all(self._series(j).dtype == nw.Float32 for j in positions)

    def cells(self, position: int) -> Cells:
        return cells_of(self._series(position))

    def gaps(self, position: int) -> Mask:
        series = self._series(position)
        if not series.implementation.is_polars() or series.dtype == nw.Object:
            return gaps_of(cells_of(series))
        return gaps_in(series.to_native().alias(""))

    def labels(self, position: int) -> Labels:
        return exact_labels(self._series(position).to_list())

    def is_numeric_at(self, position: int) -> bool:
        return bool(self._series(position).dtype.is_numeric())

    def is_dated_at(self, position: int) -> bool:
        return self._series(position).dtype in (nw.Date, nw.Datetime)

    def declared_order(self, position: int) -> tuple[list[Any], bool]:
        """The levels of a type that has an order, and whether that was asked for."""
        series = self._series(position)
        if (categorical := pandas_categorical(series)) is not None:
            return (list(categorical.categories) if categorical.ordered else []), True
        return (list(series.dtype.categories) if isinstance(series.dtype, nw.Enum) else []), False

    def declared_levels(self, position: int) -> list[Any]:
        """The levels that a type lists, even without an order. The first is a baseline."""
        categorical = pandas_categorical(self._series(position))
        return (
            self.declared_order(position)[0] if categorical is None else [*categorical.categories]
        )

    def with_numbers(self, position: int, values: Floats) -> "FrameTable":
        """With these in place of a column, whatever its type."""
        series = nw.new_series(self._labels[position], values, backend=self.frame.implementation)
        return FrameTable(self._with([blanked_series(series, np.isnan(values))]))

    def with_series(self, columns: Iterable[pl.Series]) -> "FrameTable":
        """A polars frame with these in place of their namesakes."""
        return FrameTable(self._with_native(columns))

    def take(self, rows: Indices) -> "FrameTable":
        return FrameTable(self.frame[rows])

    def arranged(self, positions: Sequence[int | None], names: Sequence[str]) -> "FrameTable":
        """The columns at these positions under these names, with an empty one for each None."""
        pairs = list(zip(positions, names, strict=True))
        empty = np.full(len(self), np.nan)
        backend = self.frame.implementation
        added = [nw.new_series(name, empty, backend=backend) for j, name in pairs if j is None]
        frame = self._with(added) if added else self.frame
        spare = iter(range(len(self.frame.columns), len(frame.columns)))
        frame = frame[:, [next(spare) if j is None else j for j in positions]]
        renames = {
            old: new for old, new in zip(frame.columns, names, strict=True) if str(old) != new
        }
        return FrameTable(frame.rename(renames) if renames else frame)

    def with_empty(self, names: Sequence[str]) -> "FrameTable":
        """With more columns at the end, which are all gaps."""
        positions = [*range(len(self.names)), *[None] * len(names)]
        return self.arranged(positions, [*self.names, *names])

    def patched(self, patches: Mapping[int, Patch]) -> Any:
        changed = [patched_series(self._series(j), p.rows, p.values) for j, p in patches.items()]
        return self._with(changed).to_native()

    def without(self, cells: Mapping[int, Mask]) -> Any:
        """A copy with gaps in these cells of some columns."""
        changed = [blanked_series(self._series(j), rows) for j, rows in cells.items()]
        return self._with(changed).to_native()

    def _with(self, columns: list[nw.Series[Any]]) -> nw.DataFrame[Any]:
        """A copy with these columns, new or in place of their namesakes."""
        if not self.frame.implementation.is_polars():
            return self.frame.with_columns(columns) if columns else self.frame.clone()
        return self._with_native(column.to_native() for column in columns)

    def _with_native(self, columns: Iterable[pl.Series]) -> nw.DataFrame[Any]:
        # Its own with_columns waits for polars' threads, which a forked process does not have.
        by_name = self.frame.to_native().to_dict() | {column.name: column for column in columns}
        return nw.from_native(pl.DataFrame(list(by_name.values())))

    def _series(self, position: int) -> nw.Series[Any]:
        return self.frame.get_column(self._labels[position])

    @cached_property
    def _labels(self) -> list[str]:
        return self.frame.columns


Table: TypeAlias = ArrayTable | FrameTable


def as_table(data: Any, least_rows: int = 0) -> Table:
    """Wrap what the user passed as X. A Series is one row, unless `least_rows` asks for a table."""
    if type(data) is np.ndarray and data.ndim == 2 and data.size and data.dtype.kind == "f":
        return ArrayTable(data)  # The full checks take longer than filling a row does.
    try:
        frame = nw.from_native(as_frame(data, not least_rows), pass_through=True)
    except DuplicateError as error:
        raise GapfitError(f"Give each column a name of its own. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise GapfitError("X is a lazy frame: collect it first.")
    if isinstance(frame, nw.DataFrame):
        if len(frame) < least_rows or not frame.columns:
            raise GapfitError(f"The table is empty: its shape is {frame.shape}.")
        return FrameTable(frame)
    checks = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": least_rows}
    return ArrayTable(check_array(plain_array(data), input_name="X", **checks))


def plain_array(data: Any) -> Any:
    """Keep the gaps that NumPy's own conversion loses: a mask, and NaN in a list with text."""
    if isinstance(data, np.ma.MaskedArray):
        return without_mask(data)
    if isinstance(data, list | tuple):
        if any(isinstance(row, np.ma.MaskedArray) for row in data):
            data = [without_mask(r) if isinstance(r, np.ma.MaskedArray) else r for r in data]
        array = np.asarray(data)
        return np.array(data, dtype=object) if array.dtype.kind in "SU" else array
    return data


def columns_named(frame: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Unlike `select`, this takes no name for a pattern, such as * or ^a$."""
    return pl.DataFrame([frame[name] for name in names])


def gap_mask(table: Table) -> Mask:
    return np.array([table.gaps(j) for j in range(len(table.names))]).T
