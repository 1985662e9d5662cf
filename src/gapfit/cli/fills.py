"""What gapfit fill writes for each part of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from gapfit.cli.options import check_no_clash
from gapfit.errors import collected_warnings
from gapfit.numerics.arrays import Indices
from gapfit.stream.answers import Answer
from gapfit.tables.files.reading import TableFile
from gapfit.tables.frames import as_table, gap_mask


@dataclass(frozen=True, eq=False)
class Filled:
    """Each column's count of filled `cells`, and that of the rows filled with nothing to go on."""

    cells: Indices
    empty_rows: int

    def __add__(self, other: "Filled") -> "Filled":
        return Filled(self.cells + other.cells, self.empty_rows + other.empty_rows)


@dataclass(frozen=True, eq=False)
class Filler:
    """The columns that are `bounded` get their bounds, if there is a `level`."""

    model: Any
    level: float | None
    bounded: list[str]
    draws: int | None
    with_mask: bool

    def __call__(self, part: TableFile, surroundings: Any) -> tuple[list[Answer], Filled]:
        model, given = self.model.amid(surroundings), part.table
        filled, gaps = rounded(model.fill(given), part), gap_mask(as_table(given))
        was_filled = gaps & ~gap_mask(as_table(filled))
        with collected_warnings():  # Filling has given them.
            if self.draws:
                answers = [Answer(self._draws(part), given.columns)]
            else:
                answers = [Answer(filled.hstack(self._bounds(model, part)), given.columns, True)]
        if self.with_mask:
            answers.append(Answer(pl.DataFrame(was_filled, given.columns, orient="row")))
        is_empty = gaps[:, np.isin(given.columns, model.schema_.used_names)].all(axis=1)
        return answers, Filled(
            was_filled.sum(axis=0), int(np.sum(is_empty & was_filled.any(axis=1)))
        )

    def _draws(self, part: TableFile) -> pl.DataFrame:
        check_no_clash(part.table.columns, ["draw"])
        tables = self.model.sample(part.table, self.draws)
        numbers = pl.Series("draw", np.arange(1, len(tables) + 1).repeat(len(part.table)))
        return rounded(pl.concat(tables, how="vertical_relaxed"), part).insert_column(0, numbers)

    def _bounds(self, model: Any, part: TableFile) -> list[pl.Series]:
        if self.level is None:
            return []
        lower, upper = (rounded(side, part) for side in model.interval(part.table, self.level))
        bounds = [
            side[name].alias(f"{name}_{suffix}")
            for name in self.bounded
            for side, suffix in ((lower, "lower"), (upper, "upper"))
        ]
        check_no_clash(part.table.columns, [column.name for column in bounds])
        return bounds


def rounded(table: pl.DataFrame, part: TableFile) -> pl.DataFrame:
    return pl.DataFrame(part.precision_of(column.name).rounded(column) for column in table)
