"""Models to plain data and back. Arrays and trees go to members of their own."""

import io
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from gapfit.errors import GapfitError
from gapfit.learners.booster import Booster
from gapfit.store.registry import ESTIMATORS, PARTS

_NAMES = {kind: name for name, kind in (ESTIMATORS | PARTS).items()}
_OUTPUT_SETTING = "_sklearn_output_config"  # Where set_output keeps its choice.


class Packer:
    """Turns a model into data that JSON can hold, and collects the members that it refers to."""

    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        self._names: dict[bytes, str] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.pack(value.item())
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.pack(item) for item in value]
        if isinstance(value, dict):
            return {"mapping": self._pack_all(value)}
        if isinstance(value, np.ndarray):
            return self._pack_array(value)
        if isinstance(value, Booster):
            return {"booster": self._member(value.to_text().encode(), "txt")}
        name = _NAMES.get(type(value))
        if name in PARTS:
            state = {field.name: getattr(value, field.name) for field in fields(value)}
            return {"part": name, "fields": self._pack_all(state)}
        if name in ESTIMATORS:
            fitted = {key: item for key, item in vars(value).items() if _is_fitted_name(key)}
            parameters = self._pack_all(value.get_params(deep=False))
            return {"estimator": name, "parameters": parameters, "fitted": self._pack_all(fitted)}
        raise GapfitError(
            f"A .gapfit file holds only gapfit's own parts, and this model has a "
            f"{type(value).__name__}: save it with pickle or joblib instead."
        )

    def _pack_all(self, state: dict[str, Any]) -> dict[str, Any]:
        return {key: self.pack(value) for key, value in state.items()}

    def _pack_array(self, array: Any) -> Any:
        if array.dtype == object:
            return {"objects": self.pack(tuple(array))}
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        return {"array": self._member(buffer.getvalue(), "npy")}

    def _member(self, content: bytes, extension: str) -> str:
        name = self._names.setdefault(content, f"{len(self._names)}.{extension}")
        self.members[name] = content
        return name


def unpack(packed: Any, read: Callable[[str], bytes]) -> Any:
    """Rebuild a packed value, using `read` for the members."""

    def unpack_all(state: dict[str, Any]) -> dict[str, Any]:
        return {key: unpack(value, read) for key, value in state.items()}

    match packed:
        case list():
            return tuple(unpack(item, read) for item in packed)
        case {"array": member}:
            return np.lib.format.read_array(io.BytesIO(read(member)), allow_pickle=False)
        case {"mapping": items}:
            return unpack_all(items)
        case {"objects": items}:
            return np.array(items, dtype=object)
        case {"booster": member}:
            return Booster.from_text(read(member).decode())
        case {"part": name, "fields": state}:
            return PARTS[name](**unpack_all(state))
        case {"estimator": name, "parameters": parameters, "fitted": fitted} if all(
            map(_is_fitted_name, fitted)
        ):
            estimator = ESTIMATORS[name](**unpack_all(parameters))
            vars(estimator).update(unpack_all(fitted))
            return estimator
        case dict():
            raise ValueError(f"unknown entry with the keys {list(packed)}")
    return packed


def _is_fitted_name(name: str) -> bool:
    return name == _OUTPUT_SETTING or (name.endswith("_") and not name.startswith("_"))
