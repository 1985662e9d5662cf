"""The fill's shortcuts, against the plain definition."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import correlated, hide

from gapfit import PCA, GapfitError, GapImputer, GapRegressor
from gapfit.numerics.bounds import Bounds, Domains, GuardedFill
from gapfit.numerics.gaussian.dense import DenseGaussian
from gapfit.numerics.scaling import Scaling


def gaussian(rng, p):
    covariance = np.cov(correlated(rng, 400, p).T).reshape(p, p)
    return DenseGaussian(Scaling(rng.normal(size=p), np.ones(p)), covariance)


@pytest.mark.parametrize("p", [1, 2, 7, 63, 64, 65, 130])
def test_any_share_of_gaps_and_any_repeats_give_the_conditional_mean(rng, p):
    model = gaussian(rng, p)
    patterns = rng.random((40, p)) < np.linspace(0, 1, 40)[:, None]
    # Long runs, each with as many gaps as the last, must not take over its factors.
    runs = np.repeat([np.roll(np.arange(p) < 3, shift) for shift in (0, 1, 0)], [70, 45, 20], 0)
    gaps = np.vstack([runs, patterns[rng.integers(40, size=300)], rng.random((200, p)) < 2 / p])
    x = np.where(gaps, np.nan, correlated(rng, len(gaps), p))
    filled, mean, sigma = model.fill(x), model.scaling.mean, model.covariance
    for row, fills in zip(x, filled, strict=True):
        b = np.isnan(row)
        pull = np.linalg.solve(sigma[np.ix_(~b, ~b)], (row - mean)[~b])
        assert_allclose(fills[b], mean[b] + sigma[np.ix_(b, ~b)] @ pull, atol=1e-8)
    assert_array_equal(filled, np.vstack([model.fill(row[None]) for row in x]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_one_pass_guards_as_separate_passes_do(rng, dtype):
    model, x = gaussian(rng, 9), np.asfortranarray(hide(rng, correlated(rng, 500, 9), 0.3), dtype)
    fences, ones = Bounds(np.full(9, -3.0), np.full(9, 4.0)), np.ones(9)
    domains = Domains(-ones, 2 * ones, np.arange(9) % 2 == 0)
    (fused, counts), (plain, plain_counts) = (
        GuardedFill(filler, fences, domains)(x) for filler in (model, model.fill)
    )
    assert fused.dtype == dtype
    assert counts.sum() > 20
    assert_array_equal(fused, plain)
    assert_array_equal(counts, plain_counts)


@pytest.mark.parametrize("model", [GapImputer("gaussian"), GapImputer("pls"), PCA()], ids=repr)
def test_float32_is_never_widened_whole_and_infinities_are_still_refused(rng, model):
    x = hide(rng, correlated(rng, 400, 20), 0.1).astype(np.float32)
    model.fit(x).fill(x)
    # Several blocks are full of gaps. The rest, which only gives the table its bulk, has fewer.
    large = np.tile(np.vstack([x[:40], np.nan_to_num(x[40:])]), (3000, 1))
    large[:160_000] = np.tile(x, (400, 1))
    tracemalloc.start()
    filled = model.fill(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.7 * large.nbytes
    assert_allclose(filled[:400], model.fill(x.astype(float)), rtol=1e-6)
    frame = pl.DataFrame(x, [f"x{j}" for j in range(20)])
    assert_array_equal(model.fill(frame).to_numpy(), filled[:400], strict=True)
    x[7, 3] = np.inf
    with pytest.raises(GapfitError, match="'x3' holds inf in row 8 "):
        model.fill(x)


@pytest.mark.parametrize("job", ["interval", "pca", "predict"])
def test_intervals_and_predictions_widen_float32_a_block_at_a_time(rng, job):
    truth = correlated(rng, 400, 20)
    x = hide(rng, truth, 0.1).astype(np.float32)
    work, outputs = {
        "interval": lambda: (GapImputer("gaussian").fit(x).interval, 3),
        "pca": lambda: (PCA().fit(x).interval, 3),
        "predict": lambda: (GapRegressor("linear", "mark").fit(x, truth[:, 0]).predict, 0),
    }[job]()
    expected, large = work(x.astype(float)), np.tile(x, (1500, 1))
    tracemalloc.start()
    found = work(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (outputs + 1.8) * large.nbytes
    assert_allclose(np.array(found)[:, -400:] if outputs else found[-400:], expected, atol=1e-4)
