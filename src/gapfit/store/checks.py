"""Checking a loaded model against its classes' type hints, shapes and invariants.

The compiled kernels check no bounds, so no array may reach them in a shape that fitting could not
have given it.
"""

from collections.abc import Sequence
from dataclasses import is_dataclass
from functools import cache
from inspect import signature
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from gapfit.learners.base import Model
from gapfit.learners.booster import Booster
from gapfit.numerics.shapes import OneOf, Range, Shape, Size, Sizes, Sorted
from gapfit.store.declarations import stored_hints, unaliased
from gapfit.store.dimensions import Dimensions
from gapfit.store.invariants import INVARIANTS, InvariantError
from gapfit.store.registry import NAMES

_SCALARS = (str, bool, int, float)
_LARGEST_INTEGER = np.iinfo(np.int64).max


def check_model(model: Any) -> None:
    """Raise a ValueError that names the first thing amiss, and where in the model it is."""
    name = type(model).__name__
    for parameter in ("n_jobs", "random_state"):  # The others play no part after fitting.
        _checked(getattr(model, parameter), int | None, (), Dimensions(), f"{name}.{parameter}")
    _check_state(model, Dimensions(), name)


def _check_state(owner: Any, dimensions: Dimensions, path: str) -> None:
    """The shapes come first, since they give the sizes that the ranges refer to."""
    kind: Any = type(owner)
    state = vars(owner)
    hints = {name: hint for name, hint in stored_hints(kind).items() if name in state}
    for name, hint in hints.items():
        state[name] = _checked(state[name], hint, (), dimensions, f"{path}.{name}")
    for name, hint in hints.items():
        _check_values(state[name], getattr(hint, "__metadata__", ()), dimensions, f"{path}.{name}")
    _check_invariants(owner, dimensions, path)


def _check_invariants(owner: Any, dimensions: Dimensions, path: str) -> None:
    try:
        for base in type(owner).__mro__:
            if base in INVARIANTS:
                INVARIANTS[base](owner, dimensions)
    except InvariantError as error:
        raise ValueError(f"in {path}, {error}") from None


def _checked(value: Any, hint: Any, marks: Sequence[Any], dimensions: Dimensions, path: str) -> Any:
    """The value, if its type and shape fit. An array of integers may stand for one of floats."""
    if get_origin(hint) is Annotated:
        return _checked(value, hint.__origin__, (*marks, *hint.__metadata__), dimensions, path)
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    options = tuple(map(unaliased, options))
    hint = next((option for option in options if _is_of_type(value, option)), None)
    if hint is None:
        wanted = " or ".join(map(_described, options))
        found = repr(value)[:40] if isinstance(value, (*_SCALARS, NoneType)) else None
        raise ValueError(f"{path} is {found or _described(type(value))}, but should be {wanted}")
    if isinstance(value, np.ndarray):
        _check_shape(value.shape, marks, dimensions, path)
        return _with_dtype(value, get_args(get_args(hint)[1])[0], path)
    if isinstance(value, tuple):
        _check_shape((len(value),), marks, dimensions, path)
        return _checked_items(value, get_args(hint), marks, dimensions, path)
    if is_dataclass(value):
        names = next((mark.names for mark in marks if isinstance(mark, Sizes)), {})
        check = _check_invariants if isinstance(value, Booster) else _check_state
        check(value, dimensions.for_part(names), path)
    for mark in marks:
        if isinstance(mark, Size) and value != (size := dimensions.expected(mark.name, value)):
            raise ValueError(f"{path} is {value}, but should be {size}")
    return value


def _checked_items(
    items: tuple[Any, ...],
    hints: tuple[Any, ...],
    marks: Sequence[Any],
    dimensions: Dimensions,
    path: str,
) -> tuple[Any, ...]:
    hints = hints[:1] * len(items) if hints[-1] is ... else hints
    if len(hints) != len(items):
        raise ValueError(f"{path} has {len(items)} items, but should have {len(hints)}")
    sizes, checked = [mark for mark in marks if isinstance(mark, Sizes)], []
    for number, (item, hint) in enumerate(zip(items, hints, strict=True)):
        checked.append(_checked(item, hint, sizes, dimensions, f"{path}[{number}]"))
        _check_values(item, getattr(hint, "__metadata__", ()), dimensions, f"{path}[{number}]")
    return tuple(checked)


def _is_of_type(value: Any, hint: Any) -> bool:
    origin = get_origin(hint)
    if origin is Literal:
        return isinstance(value, str) and value in get_args(hint)
    if origin is dict:
        return isinstance(value, dict) and all(isinstance(item, str) for item in value.values())
    if hint is Model:
        return type(value) in _models()
    if type(value) is int:
        return hint is float or (hint is int and abs(value) <= _LARGEST_INTEGER)
    return type(value) is (origin or hint)


@cache
def _models() -> frozenset[type]:
    """The stored parts that follow the protocol `Model`."""
    return frozenset(
        kind
        for kind in NAMES
        if hasattr(kind, "predict") and list(signature(kind.predict).parameters) == ["self", "x"]
    )


def _described(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return " or ".join(map(repr, get_args(hint)))
    kind = get_origin(hint) or hint
    if kind in NAMES:
        return f"a part {NAMES[kind]!r}"
    return "None" if kind is NoneType else f"of the type {kind.__name__}"


def _with_dtype(array: NDArray[Any], dtype: Any, path: str) -> NDArray[Any]:
    if dtype is Any:
        if array.dtype == object and not all(isinstance(item, _SCALARS) for item in array):
            raise ValueError(f"{path} holds something that is neither text nor a number")
        return array
    if array.dtype != dtype and not (array.dtype == np.intp and dtype is np.float64):
        raise ValueError(f"{path} holds {array.dtype}, but should hold {np.dtype(dtype)}")
    return array.astype(dtype, copy=False)


def _check_shape(
    shape: tuple[int, ...], marks: Sequence[Any], dimensions: Dimensions, path: str
) -> None:
    for mark in marks:
        if isinstance(mark, Shape):
            if len(shape) != len(mark.sizes):
                raise ValueError(f"{path} has {len(shape)} axes, but should have {len(mark.sizes)}")
            if shape != (expected := tuple(map(dimensions.expected, mark.sizes, shape))):
                raise ValueError(f"{path} has the shape {shape}, but should have {expected}")


def _check_values(value: Any, marks: Sequence[Any], dimensions: Dimensions, path: str) -> None:
    for mark in marks:
        if isinstance(mark, Range):
            stop = dimensions[mark.stop] if isinstance(mark.stop, str) else mark.stop
            values = np.asarray(value, np.float64)
            if not (fits := (values >= mark.start) & (values < stop) & np.isfinite(values)).all():
                raise ValueError(
                    f"{path} holds {values[~fits][0]:g}, which is out of its range, from "
                    f"{mark.start} to below {stop}"
                )
        elif isinstance(mark, Sorted):
            values = np.asarray(value, np.float64)
            if not np.isfinite(values).all() or (values[1:] < values[:-1]).any():
                raise ValueError(f"{path} is not finite and in rising order")
        elif isinstance(mark, OneOf) and value not in mark.choices:
            raise ValueError(f"{path} is {value[:40]!r}, but should be one of {mark.choices}")
