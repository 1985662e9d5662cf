"""Dataclasses whose fields are arrays with an entry for each row."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from gapfit.numerics.arrays import Indices, Mask

Record = TypeVar("Record", bound=Any)


def stacked(records: Sequence[Record]) -> Record:
    """One below another."""
    columns = ([getattr(own, field.name) for own in records] for field in fields(records[0]))
    return _like(records[0], map(np.concatenate, columns))


def rows_of(record: Record, rows: Indices | Mask) -> Record:
    return _like(record, (getattr(record, field.name)[rows] for field in fields(record)))


def _like(record: Record, columns: Any) -> Record:
    rebuilt: Record = type(record)(*columns)
    return rebuilt
