"""The columns that a model was fitted on, and how later tables are matched to them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from gapfit.errors import GapfitError, PlacedError, counted, listed
from gapfit.notices import Code, collected_notices, warn
from gapfit.numerics.arrays import LARGEST, Floats, Indices, Mask
from gapfit.numerics.bounds import Bounds
from gapfit.tables.cells import labels_of
from gapfit.tables.columns import (
    FEWEST_ROWS_TO_DROP_SINGLETONS,
    UNSEEN,
    Column,
    Role,
    describe,
    reasons,
    refuse_numbers_as_text,
)
from gapfit.tables.dates import read_seconds
from gapfit.tables.frames import ArrayTable, FrameTable, Table, as_table
from gapfit.tables.names import position_of, respelt
from gapfit.tables.polars_floats import long_floats, read_into

Columns: TypeAlias = Iterable[str | int] | str | int
"""One column or several, each by name or by position."""
Groups: TypeAlias = Iterable[Columns] | None


def each_of(columns: Columns) -> Iterable[str | int]:
    return [columns] if isinstance(columns, str | int | np.integer) else columns


@dataclass(frozen=True, eq=False)
class Schema:
    """The fitted columns in order. They are matched by name if `named`, else by position.

    If they are `numbered`, some of those names were not text, as pandas allows.
    """

    columns: tuple[Column, ...]
    named: bool
    numbered: bool = False

    @classmethod
    def learn(
        cls,
        table: Table,
        rows: Indices | None = None,
        only_numbers: bool = False,
        reserved: Mapping[str | None, str] | None = None,
        total_rows: int = 0,
        described: Mapping[str, Column] | None = None,
    ) -> tuple["Schema", Floats]:
        """Describe a training table, or some of its rows, and encode them.

        `reserved` gives a role, or another reason, for setting columns aside. For a sample,
        `total_rows` counts those that it was drawn from. A level that is not kept, since it was
        seen once, is encoded as `UNSEEN`. Some columns may be `described` already.
        """
        reserved, described = reserved or {}, described or {}
        drop_singletons = max(len(table), total_rows) >= FEWEST_ROWS_TO_DROP_SINGLETONS
        if rows is not None and len(rows) < len(table):
            # A units row has no target, yet it has turned whole columns of numbers into text.
            for j, name in enumerate(table.names):
                refuse_numbers_as_text(name, table.cells(j))
            table = table.take(rows)
        columns = tuple(
            Column.unused(name, reserved[name])
            if name in reserved
            else described.get(name) or describe(name, table.cells(j), drop_singletons)
            for j, name in enumerate(table.names)
        )
        if only_numbers:
            columns = tuple(
                Column(c.name, set_aside="not numbers") if c.levels else c for c in columns
            )
        numbered = isinstance(table, FrameTable) and not table.has_text_names
        schema = cls(columns, isinstance(table, FrameTable), numbered)
        if not schema.used:
            raise GapfitError(f"No column can be used: {reasons(columns)}.")
        with collected_notices():  # The only unseen levels are those that were just dropped.
            return schema, schema.encode(table, list(range(len(columns))), rows)

    @cached_property
    def used(self) -> list[Column]:
        """The columns of an encoded table."""
        return [column for column in self.columns if not column.set_aside]

    @cached_property
    def level_counts(self) -> Indices:
        """For each used column, its number of levels: zero for numbers, and for ordered levels."""
        return np.array([0 if c.is_ordered else len(c.levels) for c in self.used], dtype=np.intp)

    @cached_property
    def turns(self) -> Floats:
        """For each used column, a whole turn if it holds angles, and else zero."""
        return np.array([c.angle[1] if c.angle else 0.0 for c in self.used])

    @cached_property
    def _are_all_numbers(self) -> bool:
        return all(not (c.set_aside or c.levels or c.angle or c.time_form) for c in self.columns)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def used_names(self) -> list[str]:
        return [column.name for column in self.used]

    @property
    def set_aside(self) -> dict[str, str]:
        """The reason for each column that is not used."""
        return {column.name: column.set_aside for column in self.columns if column.set_aside}

    @property
    def text_levels(self) -> dict[str, list[str]]:
        """The levels of each column of text, and none for each column of numbers."""
        used = [column for column in self.used if column.time_form != "dates"]
        texts = {c.name: [v for v in c.levels if isinstance(v, str)] for c in used}
        return {c.name: texts[c.name] for c in used if texts[c.name] or not c.levels}

    def with_role(self, role: Role) -> str | None:
        """The column that was set aside for this other job, if any."""
        return next((column.name for column in self.columns if column.role == role), None)

    def commonest(self, counts: Indices | Mask) -> list[str]:
        """The names of the used columns whose count is not zero, the largest first."""
        order = np.argsort(-1 * counts, kind="stable")[: np.count_nonzero(counts)]
        return [self.used_names[j] for j in order]

    def names_of(self, columns: Columns) -> list[str]:
        """The names of one fitted column or several, each given by name or by position."""
        names = self.names
        return [names[position_of(c, names, "such", "The model")] for c in each_of(columns)]

    def groups_of(self, groups: Groups) -> list[list[str]]:
        """`names_of`, for each group of columns."""
        named = []
        for group in () if groups is None else groups:
            if isinstance(group, str | Integral):
                raise GapfitError(f"groups must be a list of lists, such as [[{group!r}, ...]].")
            named.append(self.names_of(group))
        return named

    def of_used(self, positions: list[int | None]) -> list[int | None]:
        """The positions of the used columns, out of those of all."""
        if len(self.used) == len(positions):
            return positions
        return [
            j for j, column in zip(positions, self.columns, strict=True) if not column.set_aside
        ]

    def locate(self, table: Table, owner: str, lost: Collection[str] = ()) -> list[int | None]:
        """Where each fitted column stands in the table: None if it is absent, or known `lost`."""
        if isinstance(table, ArrayTable) and table.array.shape[1] == len(self.columns):
            if self.named:
                warn(Code.UNNAMED_TABLE)
            if not lost:
                return list(range(len(self.columns)))
        names = table.names
        if not (self.named and isinstance(table, FrameTable)):
            if len(names) != len(self.columns):
                raise GapfitError(
                    f"X has {len(names)} features, but {owner} is expecting {len(self.columns)} "
                    "features as input. Columns without names are matched by position."
                )
            if isinstance(table, FrameTable) and names != self.names:
                warn(Code.UNNAMED_MODEL)
            return [None if name in lost else j for j, name in enumerate(self.names)]
        places = {name: j for j, name in enumerate(respelt(names, self.names)) if name not in lost}
        expected = [name for name in self.used_names if name not in lost]
        absent = [name for name in expected if name not in places]
        if 2 * len(absent) > len(expected):
            raise GapfitError(
                f"The table lacks {len(absent)} of the model's {counted(len(self.used), 'column')} "
                f"({listed(absent, 5)}): check that it is the right table."
            )
        if absent:
            warn(Code.ABSENT_COLUMNS, absent)
        return [places.get(column.name) for column in self.columns]

    def is_plain(self, table: Table) -> bool:
        """Whether the table is an array of numbers that is its own encoding."""
        return self._are_all_numbers and isinstance(table, ArrayTable) and table.is_numeric

    def read(self, data: Any, rows: Indices | None = None) -> Floats:
        """Match a frame or an array to the columns, and `encode` it."""
        table = as_table(data)
        return self.encode(table, self.locate(table, "The model"), rows)

    def encode(
        self, table: Table, positions: list[int | None], rows: Indices | None = None
    ) -> Floats:
        """The used columns as one array, which may be the caller's own and must not be changed.

        If the table is part of the user's, `rows` are the positions for errors to cite.
        """
        x = np.ascontiguousarray(self.encode_lightly(table, positions), np.float64)
        self.refuse_infinities(x, rows)
        return x

    def encode_lightly(self, table: Table, positions: list[int | None]) -> Floats:
        """The same with the least work: unchecked, in any layout, and float32 if the table is."""
        places = self.of_used(positions)
        is_narrow = table.is_float32(j for j in places if j is not None)
        dtype = np.float32 if is_narrow else np.float64
        if isinstance(table, ArrayTable) and self.is_plain(table) and None not in positions:
            return np.asarray(table.array, dtype)
        by_column: Floats = np.empty((len(places), len(table)), dtype)
        for column, position, codes in zip(self.used, places, by_column, strict=True):
            if (series := long_floats(column, table, position)) is not None:
                read_into(series, codes)
            else:
                codes[:] = np.nan if position is None else _encode(column, table, position)
        return by_column.T

    def without_unseen(self, x: Floats) -> Floats:
        """Encoded rows for fitting, with NaN for each level that has no code."""
        if not self.level_counts.any():
            return x
        return np.where((x == UNSEEN) & (self.level_counts > 0), np.nan, x)

    def refuse_infinities(self, x: Floats, rows: Indices | None = None) -> None:
        bound = np.full(x.shape[1], LARGEST)
        found, cells = Bounds(-bound, bound).exceeded(x)
        if len(found):
            row, j = found[0], np.argmax(cells[0])
            raise PlacedError(
                f"Column {self.used[j].name!r} holds {x[row, j]:g} in row ",
                1 + int(row if rows is None else rows[row]),
                " (counting from 1), which is infinite or too large: correct it, or make it a gap.",
            )


def _encode(column: Column, table: Table, position: int) -> Floats:
    if column.time_form:
        return read_seconds(table, position, column.time_form)
    cells = table.cells(position)
    codes = column.encode(cells)
    if column.levels and (unseen := codes == UNSEEN).any():
        labels = labels_of(cells)
        values = [labels.values[code] for code in np.unique(labels.codes[unseen])]
        count = int(unseen.sum())
        # Without their names, the training table's singletons are known only by their number.
        could_be_singletons = len(values) == count <= column.singletons
        if not (could_be_singletons and len(codes) >= FEWEST_ROWS_TO_DROP_SINGLETONS):
            once = ", or saw only once" if column.singletons else ""
            warn(Code.UNSEEN_LEVELS, [column.name], count, levels=listed(values, 3), once=once)
    return codes
