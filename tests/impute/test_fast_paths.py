"""The shortcuts for intervals and for long frames, against the general paths."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from simulated import correlated, hide

from gapfit import PCA, GapfitWarning, GapImputer, Rules


@pytest.mark.parametrize("model", [GapImputer("gaussian"), PCA(2, ordered=False)], ids=repr)
def test_a_long_frame_is_filled_as_a_short_one_is(rng, model, monkeypatch):
    x = hide(rng, correlated(rng, 400, 11), 0.15)
    x[:, 5] = np.nan_to_num(x[:, 5])
    frame = pl.DataFrame(x, list("abcdefghijk")).fill_nan(None)
    frame = frame.with_columns(pl.Series("c", x[:, 2]), pl.col("d").round().cast(pl.Int32))
    model.fit(frame)
    # NaN for gaps, whole numbers, no gaps, no readings, an offset, and several chunks.
    sliced = frame.with_columns(g=pl.lit(None, pl.Float64))[3:-2]
    for table in (sliced, pl.concat([sliced[:99], sliced[150:]], rechunk=False)):
        before, expected = table.to_numpy().copy(), [model.fill(table), *model.interval(table)]
        with monkeypatch.context() as patch:
            patch.setattr("gapfit.numerics.layout.LEAST_ROWS", 2)
            patch.setattr("gapfit.numerics.threads._CELLS_PER_BLOCK", 1000)
            found = [model.fill(table), *model.interval(table)]
        for ours, theirs in zip(found, expected, strict=True):
            assert_frame_equal(ours, theirs, check_exact=True)
        assert_array_equal(table.to_numpy(), before)


def test_cells_that_are_left_empty_stay_null_in_a_long_frame(rng, monkeypatch):
    frame = pl.DataFrame(hide(rng, correlated(rng, 200, 8), 0.2), list("abcdefgh")).fill_nan(None)
    imputer = GapImputer("gaussian", rules=Rules(leave=["a"])).fit(frame)
    monkeypatch.setattr("gapfit.numerics.layout.LEAST_ROWS", 2)
    with pytest.warns(GapfitWarning):
        filled = imputer.fill(frame)
    assert filled["a"].equals(frame["a"])
    assert filled["b"].is_finite().fill_null(False).all()


def test_a_gaussians_bounds_are_those_from_the_scales_of_all_cells(rng, monkeypatch):
    truth = correlated(rng, 2000, 5)
    truth[:, 0], truth[:, 1] = np.exp(truth[:, 0] / truth[:, 0].std()), truth[:, 1].round()
    x = hide(rng, truth, 0.2)
    imputer = GapImputer("gaussian").fit(x)
    assert any(imputer.calibration_.curves)
    x[::50, 3] = 1e4
    with pytest.warns(GapfitWarning):
        fast = imputer.interval(x)
    monkeypatch.setattr(GapImputer, "_plain_gaussian", lambda _: None)
    with pytest.warns(GapfitWarning):
        assert_allclose(fast, imputer.interval(x), rtol=1e-9)
