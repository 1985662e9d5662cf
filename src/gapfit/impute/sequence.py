"""A table's rows in the order of time, unit by unit."""

from dataclasses import dataclass

import numpy as np

from gapfit.errors import GapfitError, counted, warn
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.bridges import Timeline
from gapfit.tables.cells import Cells, gaps_of, labels_of
from gapfit.tables.frames import Table
from gapfit.tables.schema import Schema
from gapfit.tables.times import moments


@dataclass(frozen=True, eq=False)
class Sequence:
    """`order` sorts the table's rows. The timeline counts time in units of `step`."""

    order: Indices
    timeline: Timeline
    step: float

    @classmethod
    def of(
        cls, count: int, time: Floats | None, group: Cells | None, step: float | None = None
    ) -> "Sequence":
        """Without times, a unit's rows are one step apart. The default step is the usual one."""
        units = np.zeros(count, np.intp) if group is None else labels_of(group).codes
        times = np.zeros(count) if time is None else time
        if np.isinf(times).any():
            raise GapfitError("The time column holds an infinity: correct it, or make it a gap.")
        if (alone := np.isnan(times) | (units < 0)).any():
            rows = counted(int(alone.sum()), "row")
            warn(f"With no time or no group, {rows} can take nothing from neighbours.")
        units, times = np.where(alone, -1 - np.arange(count), units), np.nan_to_num(times)
        order = np.lexsort((times, units))
        units, times = units[order], np.arange(1.0 * count) if time is None else times[order]
        if step is None:
            steps = np.diff(times)[(np.diff(units) == 0) & (np.diff(times) > 0)]
            step = float(np.median(steps)) if len(steps) else 1.0
        return cls(order, Timeline(times / step, units), step)

    @classmethod
    def in_table(
        cls, table: Table, schema: Schema, positions: list[int | None], step: float | None = None
    ) -> "Sequence":
        """By the columns that the schema has set aside as the time and the group."""
        places = {}
        for column, position in zip(schema.columns, positions, strict=True):
            if column.set_aside in ("the time", "the group"):
                if position is None or (len(table) and gaps_of(table.cells(position)).all()):
                    raise GapfitError(
                        f"The rows cannot be put in order, as {column.set_aside} column "
                        f"{column.name!r} is absent or empty."
                    )
                places[column.set_aside] = position
        time = moments(table, places["the time"]) if "the time" in places else None
        group = table.cells(places["the group"]) if "the group" in places else None
        return cls.of(len(table), time, group, step)

    def restored(self, rows: Floats) -> Floats:
        """Rows in time order, put back in the table's."""
        restored = np.empty_like(rows)
        restored[self.order] = rows
        return restored
