"""From a table's batches to those that are fit to learn from, and their alignment."""

import numpy as np

from gapfit.errors import GapfitError, listed, warn
from gapfit.latent.batch.model import Batch
from gapfit.numerics.alignment import Alignment, Progress, Stretch, steadiness
from gapfit.numerics.arrays import Floats, Indices, Mask
from gapfit.tables.batches import Batches
from gapfit.tables.cells import spelling

_FEWEST_BATCHES = 5
_LEAST_STEADINESS = 0.8


def usable_batches(x: Floats, batches: Batches) -> dict[str, Batch]:
    """Each batch by its id, but for those too short to use, of which a warning tells."""
    batches.warn_of_strays()
    has_readings = ~np.isnan(x).all(axis=1) & ~np.isnan(batches.clock)
    lengths = np.array([len(rows) for rows in batches.rows])
    readings = np.array([has_readings[rows].sum() for rows in batches.rows])
    is_short = _too_short(lengths) | (readings < 2) if len(lengths) else np.zeros(0, bool)
    names = [spelling(own) for own in batches.ids]
    if (count := int(np.sum(~is_short))) < _FEWEST_BATCHES:
        raise GapfitError(
            f"A batch model needs at least {_FEWEST_BATCHES} batches of several rows each, but "
            f"there are {count}: check the batch column, or give more."
        )
    if is_short.any():
        shown = [names[j] for j in np.flatnonzero(is_short)]
        warn(
            f"Left out as too short, beside the usual {np.median(lengths):,.0f} rows with "
            f"readings: {listed(shown)}."
        )
    return {
        name: Batch(x[rows], batches.clock_of(rows))
        for name, rows, short in zip(names, batches.rows, is_short, strict=True)
        if not short
    }


def alignment_of(batches: list[Batch], progress: str | None, steps: int | None) -> Alignment:
    if progress is None:
        return Stretch.of(np.array([len(batch.x) for batch in batches]), steps)
    clocks = [batch.clock for batch in batches]
    rising, falling = (np.median([steadiness(sign * c) for c in clocks]) for sign in (1, -1))
    if max(rising, falling) < _LEAST_STEADINESS:
        raise GapfitError(
            f"The progress variable {progress!r} must rise or fall steadily through each batch: "
            "name another, or none."
        )
    lowest, highest = np.array([[np.nanmin(c), np.nanmax(c)] for c in clocks]).T
    if np.quantile(lowest, 0.75) >= np.quantile(highest, 0.25):
        raise GapfitError(
            f"The progress variable {progress!r} must cover the same range in every batch: count "
            "it from each batch's start."
        )
    return Progress.of(clocks, 1.0 if rising >= falling else -1.0, steps)


def _too_short(lengths: Indices) -> Mask:
    """Under half the usual length, or under three quarters and far outside the others' spread."""
    usual = np.median(lengths)
    spread = 1.48 * np.median(np.abs(lengths - usual))
    return np.asarray(lengths < np.clip(usual - 6 * spread, usual / 2, 0.75 * usual))
