"""What each stored class declares about its state, from its type hints."""

from dataclasses import fields, is_dataclass
from functools import cache
from inspect import signature
from typing import Any, ClassVar, get_args, get_origin, get_type_hints

from gapfit.numerics.shapes import MayBeAbsent

OUTPUT_SETTING = "_sklearn_output_config"
"""Where `set_output` keeps its choice."""


def is_fitted_name(name: str) -> bool:
    return name == OUTPUT_SETTING or (name.endswith("_") and not name.startswith("_"))


@cache
def stored_hints(kind: type) -> dict[str, Any]:
    """A part's fields or an estimator's fitted attributes, in the order of their declaration."""
    hints = get_type_hints(kind, include_extras=True)
    if is_dataclass(kind):
        return {field.name: hints[field.name] for field in fields(kind)}
    fitted = {
        name: hint
        for name, hint in hints.items()
        if is_fitted_name(name) and get_origin(hint) is not ClassVar
    }
    return fitted | {OUTPUT_SETTING: dict[str, str]}


@cache
def optional_names(kind: type) -> frozenset[str]:
    """The attributes that an estimator may lack. A part has all its fields, defaults or not."""
    if is_dataclass(kind):
        return frozenset()
    return frozenset(
        name
        for name, hint in stored_hints(kind).items()
        if name == OUTPUT_SETTING
        or hasattr(kind, name)
        or any(isinstance(mark, MayBeAbsent) for mark in getattr(hint, "__metadata__", ()))
    )


@cache
def parameter_names(kind: type) -> tuple[str, ...]:
    return tuple(signature(kind).parameters)


def unaliased(hint: Any) -> Any:
    """What a generic `type` alias stands for. From NumPy 2.5 on, `NDArray` is one."""
    meaning = getattr(get_origin(hint), "__value__", None)
    return hint if meaning is None else meaning[get_args(hint)]
