"""Blanking some cells of a polars column."""

import polars as pl

from gapfit.numerics.arrays import Mask


def nulled(column: pl.Series, where: pl.Series | Mask) -> pl.Series:
    """With nulls in those places. In polars 1, `Series.set` takes no dates and no decimals.

    >>> nulled(pl.Series([1, 2]), pl.Series([True, False])).to_list()
    [None, 2]
    """
    cells = column.alias("")  # A name such as "*" would be read as a pattern.
    return cells.zip_with(~pl.Series(where), cells.clear(len(cells))).alias(column.name)
