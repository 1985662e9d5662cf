"""Put values into a series' gaps, and keep its type wherever that can hold them."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.tables.cells import (
    Level,
    cells_of,
    gaps_of,
    labels_of,
    pandas_categorical,
    spelling,
)
from gapfit.tables.nulls import nulled


def patched_series(
    series: nw.Series[Any], rows: Indices, values: Floats | list[Level]
) -> nw.Series[Any]:
    """A copy of the series with these numbers, or levels, in these rows."""
    if hasattr(native := series.to_native(), "sparse"):
        series = _like(series, native.sparse.to_dense().array)
    if (categorical := pandas_categorical(series)) is not None:
        return _like(series, _patched_categorical(categorical, rows, list(values)))
    if series.dtype in (nw.Categorical, nw.Enum):
        return _patched_text_categories(series, rows, [spelling(value) for value in values])
    if series.implementation.is_pandas() and series.to_native().dtype == object:
        objects = series.to_native().to_numpy(copy=True)
        objects[rows] = values
        return _like(series, objects, dtype=object)
    if not _suits(series, values) and gaps_of(cells_of(series)).all():
        # A column of nothing but gaps has whatever type its library guessed.
        return nw.new_series(series.name, values, backend=series.implementation)
    if series.dtype.is_numeric():
        return _patched_numbers(series, rows, values)
    observed = {spelling(value).lower(): value for value in labels_of(cells_of(series)).values}
    if series.dtype == nw.String:
        spelt = [v if isinstance(v, str) else observed.get(spelling(v).lower(), v) for v in values]
        return series.scatter(rows.tolist(), [spelling(value) for value in spelt])
    if series.dtype == nw.Boolean and set(map(spelling, values)) <= {"True", "False", "1", "0"}:
        return series.scatter(rows.tolist(), [spelling(v) in ("True", "1") for v in values])
    return patched_series(series.cast(nw.String), rows, values)


def blanked_series(series: nw.Series[Any], rows: Mask) -> nw.Series[Any]:
    """A copy of the series with gaps in these rows."""
    if series.implementation.is_pandas():
        native = series.to_native()
        if series.dtype.is_integer() and (native.abs() > 2**53).any():
            native = native.convert_dtypes()  # As floats, they would lose digits.
        return _like(series, native.mask(rows).array)
    if series.implementation.is_polars():
        return _wrapped(nulled(series.to_native(), rows))
    return series.scatter(np.flatnonzero(rows).tolist(), None)


def _suits(series: nw.Series[Any], values: Floats | list[Level]) -> bool:
    if isinstance(values[0], bool | str):
        return series.dtype == (nw.Boolean if isinstance(values[0], bool) else nw.String)
    return series.dtype.is_numeric()


def _patched_numbers(
    series: nw.Series[Any], rows: Indices, values: Floats | list[Level]
) -> nw.Series[Any]:
    if isinstance(values, list) and any(isinstance(value, str) for value in values):
        # A batch of text levels that happen to look like numbers.
        labels = labels_of(cells_of(series))
        text = np.array([*map(spelling, labels.values), None], dtype=object)[labels.codes]
        text[rows] = [spelling(value) for value in values]
        return nw.new_series(series.name, text.tolist(), nw.String, backend=series.implementation)
    numbers = np.asarray(values, dtype=np.float64)
    if series.dtype.is_integer() and np.array_equal(numbers, np.rint(numbers)):
        limits = np.iinfo(str(series.dtype).lower().replace("128", "64"))
        whole = [min(max(int(number), limits.min), limits.max) for number in numbers]
        return series.scatter(rows.tolist(), whole)
    if series.dtype.is_integer():
        series = series.cast(nw.Float64)
    fills = nw.new_series(series.name, numbers, backend=series.implementation)
    if series.implementation.is_polars() and series.dtype == nw.Decimal:
        # Polars 1 cannot scatter decimals. Text keeps all their digits.
        column = series.to_native()
        spelt = fills.to_native().cast(column.dtype).cast(str)
        patched = column.cast(str).scatter(rows, spelt).cast(column.dtype)
        return _wrapped(patched)
    places: Any = rows  # Every backend takes an array, though the type hint is of a list.
    return series.scatter(places, fills.cast(series.dtype))


def _wrapped(column: Any) -> nw.Series[Any]:
    series: nw.Series[Any] = nw.from_native(column, series_only=True)
    return series


def _patched_categorical(categorical: Any, rows: Indices, values: list[Any]) -> Any:
    categories = {spelling(category): category for category in categorical.categories}
    values = [categories.get(spelling(value), value) for value in values]
    lacking = [value for value in dict.fromkeys(values) if spelling(value) not in categories]
    old = categorical.categories  # If they are strings, their kind of string must stay.
    added = type(old)(lacking, dtype=old.dtype) if old.dtype == "string" else lacking
    categorical = categorical.add_categories(added) if lacking else categorical.copy()
    categorical[rows] = values
    return categorical


def _patched_text_categories(
    series: nw.Series[Any], rows: Indices, values: list[str]
) -> nw.Series[Any]:
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        dtype = nw.Enum(dict.fromkeys([*dtype.categories, *values]))
    return series.cast(nw.String).scatter(rows.tolist(), values).cast(dtype)


def _like(series: nw.Series[Any], values: Any, dtype: Any = None) -> nw.Series[Any]:
    """A pandas series with the name and index of this one."""
    native = series.to_native()
    return _wrapped(type(native)(values, index=native.index, name=native.name, dtype=dtype))
