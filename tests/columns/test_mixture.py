"""Mixtures in the imputer: where they gain, their uncertainty, and what they leave alone."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import correlated, hide, rmse

import gapfit
from gapfit import GapImputer, Rules
from gapfit.numerics import threads


def vee(rng, rows):
    """x1 is |x0|, with noise that grows with x0. x3 is a straight line of x2."""
    a, b = rng.uniform(-2, 2, size=(2, rows))
    noise, more = rng.normal(size=(2, rows))
    return np.column_stack([a, np.abs(a) + 0.05 * (2.5 + a) * noise, b, b + 0.3 * more])


def lost(x, column):
    return np.where(np.arange(x.shape[1]) == column, np.nan, x)


@pytest.fixture(scope="module")
def fitted():
    """An imputer, its training rows whole and with gaps, and later rows."""
    rng = np.random.default_rng(0)
    truth, later = vee(rng, 1000), vee(rng, 1000)
    x = hide(rng, truth, 0.15)
    return GapImputer("mixture").fit(x), truth, x, later


def test_a_fill_is_near_the_true_conditional_mean(fitted):
    imputer, _, _, later = fitted
    assert rmse(imputer.transform(lost(later, 1))[:, 1], np.abs(later[:, 0])) < 0.06


def test_intervals_cover_in_rows_seen_and_unseen_and_follow_the_noise(fitted, rng):
    imputer, truth, x, later = fitted
    for rows, gappy in (
        (truth, x),
        (later, hide(rng, later, 0.15)),
        (later, hide(rng, later, 0.7)),
    ):
        lower, upper = imputer.interval(gappy)
        assert 0.86 < np.mean(((lower <= rows) & (rows <= upper))[np.isnan(gappy)]) < 0.96
    lower, upper = imputer.interval(lost(later, 1))
    widths = (upper - lower)[:, 1]
    assert widths[later[:, 0] > 1].mean() > 1.3 * widths[later[:, 0] < -1].mean()


def test_draws_scatter_around_the_curve_as_the_data_does(fitted):
    imputer, _, _, later = fitted
    noise = later[:, 1] - np.abs(later[:, 0])
    drawn = np.array(imputer.sample(lost(later, 1), 3))[:, :, 1] - np.abs(later[:, 0])
    assert drawn.std() == pytest.approx(noise.std(), rel=0.35)
    assert drawn.mean() == pytest.approx(0, abs=0.03)


def test_the_estimate_of_an_observed_cell_is_its_fill_as_a_gap(fitted):
    imputer, _, x, _ = fitted
    rows = x[:40].copy()
    rows[0] = 3.5, 1, 0, 0  # Outside the support.
    (estimates, _), _ = imputer.model_.regressions(rows)
    for j in range(4):
        assert_allclose(estimates[:, j], imputer.model_.fill(lost(rows, j))[:, j], atol=1e-8)


def test_a_row_far_outside_training_is_left_to_the_gaussian(fitted):
    model, row = fitted[0].model_, np.array([[0, 0, 3.6, np.nan]])
    assert_array_equal(model.fill(row), model.gaussian.fill(row))


def test_a_saved_model_gives_the_same_fills_row_by_row(fitted, tmp_path):
    imputer, _, x, _ = fitted
    gapfit.save(imputer, tmp_path / "m.gapfit")
    loaded = gapfit.load(tmp_path / "m.gapfit")
    assert_array_equal(
        [loaded.transform(row[None])[0] for row in x[:20]], imputer.transform(x)[:20]
    )


def test_the_count_of_threads_changes_nothing(fitted, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    imputer, _, x, _ = fitted
    assert_array_equal(GapImputer("mixture").fit(x).interval(x), imputer.interval(x))


@pytest.mark.parametrize("rows", [600, 1600])
def test_auto_keeps_no_mixture_for_a_normal_table(rng, rows):
    imputer = GapImputer().fit(hide(rng, correlated(rng, rows, 4)))
    assert set(imputer.quality_["method"]) == {"gaussian"}


def test_products_of_skewed_columns_are_filled_as_on_a_log_scale(rng):
    logs = correlated(rng, 900, 6, rank=2, noise=0.1) / 2
    x, truth = hide(rng, np.exp(logs), 0.1), np.exp(logs)
    ours, straight = (rmse(GapImputer(m).fit_transform(x), truth) for m in ("mixture", "gaussian"))
    assert ours < 0.6 * straight


def test_a_level_sets_a_slope_and_is_told_from_it(rng):
    sign, a = rng.choice([-1, 1], 900), rng.normal(size=900)
    kind, b = np.where(sign > 0, "rising", "falling"), sign * a + 0.1 * rng.normal(size=900)
    X = pl.DataFrame({"a": a, "b": b, "kind": kind})
    imputer, later = GapImputer("mixture").fit(X[:600]), X[600:]
    assert rmse(imputer.fill(later.with_columns(b=None))["b"], b[600:]) < 0.25
    assert (imputer.fill(later.with_columns(kind=None))["kind"] == later["kind"]).mean() > 0.88


def test_a_table_longer_than_the_budget_is_sampled(rng, budget):
    budget(held_out_rows=300, mixture_rows=400, column_rows=600, column_rounds=10)
    imputer, later = GapImputer().fit(vee(rng, 900)), vee(rng, 200)
    assert rmse(imputer.transform(lost(later, 1))[:, 1], np.abs(later[:, 0])) < 0.12


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_awkward_columns_do_no_harm(rng, scale):
    x = np.column_stack([scale * vee(rng, 200), np.ones(200), np.arange(200) == 0, np.zeros(200)])
    x[3:, -1], x[:3, -1] = np.nan, [1, 2, 4]
    x[1:, :-1] = hide(rng, x[1:, :-1])
    imputer = GapImputer("mixture", rules=Rules(find=False)).fit(x)
    assert np.isfinite([imputer.transform(x), *imputer.interval(x)]).all()
