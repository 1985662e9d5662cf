"""New values, written as a file writes its own."""

import numpy as np
import polars as pl

from gapfit.tables.numbers import Mark

_MOST_DIGITS = 12
_ROWS_SEEN = 5000


def rounded_like(values: pl.Series, observed: pl.Series) -> pl.Series:
    """Floats with no more decimals than the observed ones have. Those stay as they are."""
    if values.dtype != pl.Float64 or not observed.dtype.is_numeric():
        return values
    seen = observed.alias("cell").cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
    if not seen.any():
        return values
    most = min(_MOST_DIGITS - int(np.log10(np.abs(seen).max())), 22)
    for decimals in range(most + 1):
        if all(np.array_equal(part.round(decimals), part) for part in (seen[:100], seen)):
            return pl.Series(values.name, values.to_numpy().round(decimals) + 0.0, nan_to_null=True)
    return values


def as_text(values: pl.Series, written: pl.Series | None, mark: Mark) -> pl.Series:
    """Values as text. If the cells `written` before all have as many decimals, so do these."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    text = values.cast(pl.String).str.replace(r"\.0$", "")
    if written is not None:
        tails = (
            written.drop_nulls().head(_ROWS_SEEN).str.strip_chars().str.extract(rf"[{mark}](\d+)$")
        )
        lengths = tails.str.len_chars().fill_null(0).unique()
        if len(lengths) == 1 and lengths[0]:
            parts = text.str.extract_groups(r"^(-?\d+)(?:\.(\d+))?$").struct.unnest()
            padded = parts[:, 0] + "." + parts[:, 1].fill_null("").str.pad_end(lengths[0], "0")
            text = padded.fill_null(text)
    return text.str.replace(".", mark, literal=True)
