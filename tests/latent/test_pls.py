import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulated import correlated, hide, rmse
from sklearn.cross_decomposition import PLSRegression

from gapfit import PLS, GapfitError


@pytest.mark.parametrize("shape", [(100, 9), (20, 60)])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("scale", [True, False])
def test_without_gaps_it_equals_scikit_learn(rng, shape, targets, scale):
    both = correlated(rng, *shape, rank=5) * rng.uniform(0.5, 3, shape[1]) + 7
    X, Y = both[:, targets:], both[:, :targets]
    ours = PLS(3, scale).fit(X, Y)
    theirs = PLSRegression(3, scale=scale, tol=1e-24, max_iter=5000).fit(X, Y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-7)
    assert_allclose(X @ ours.coef_.T + ours.intercept_, theirs.predict(X), atol=1e-7)


def test_it_matches_simca_on_ldpe(real):
    table = pl.read_csv(real("plant/LDPE.csv"))
    X, Y = table[:, 1:15], table[:, 15:]
    simca = np.loadtxt(real("plant/ldpe_simca/Yhat_A6.csv"), delimiter=",")
    assert (np.abs(PLS(6).fit(X, Y).predict(X) - simca) < 0.01 * Y.std().to_numpy()).all()


@pytest.mark.parametrize("columns", [14, 600])
def test_gaps_in_x_and_y_cost_little(rng, columns):
    both = correlated(rng, 1400, columns)
    X, Y = both[:, 2:], both[:, :2]
    pls = PLS().fit(hide(rng, X[:400]), hide(rng, Y[:400], 0.6))
    error = rmse(pls.predict(hide(rng, X[400:])), Y[400:])
    assert 2 <= pls.n_components_ <= 4
    assert error < 0.3 * 1.3
    assert np.mean(list(pls.target_rsd_.values()) * Y.std(axis=0)) == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize("every", [30, 400])
def test_a_sparse_laboratory_value_is_learned_as_well_as_its_rows_allow(rng, every):
    both = correlated(rng, 13_000, 12, noise=0.1)
    X, y = both[:, 1:], both[:, 0]
    lab = np.where(np.arange(12_000) % every == 1, y[:12_000], np.nan)
    pls = PLS().fit(X[:12_000], lab)
    error = rmse(pls.predict(X[12_000:]), y[12_000:])
    assert error < 0.1 * 1.4
    assert pls.target_rsd_["y0"] * np.nanstd(lab) == pytest.approx(error, rel=0.35)


def test_a_sparse_target_of_pure_noise_is_reported_as_such(rng):
    X = correlated(rng, 900, 40)
    X[:, 1] = X[:, 0]  # Twins call for almost no shrinkage, which 30 values could not bear.
    lab = np.where(np.arange(900) % 30 == 0, rng.normal(size=900), np.nan)
    assert 0.9 < PLS().fit(X, lab).target_rsd_["y0"] < 1.3


def test_more_components_than_the_data_hold_do_no_harm(rng):
    X = correlated(rng, 50, 6, rank=2, noise=0)
    pls = PLS(5).fit(X, X[:, 0])
    assert_allclose(pls.predict(X), X[:, 0], atol=1e-6)
    assert (pls.monitor(X)["status"] == "ok").mean() > 0.9


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b"] * 10, "predicts numbers"),
        (pl.DataFrame({"ok": range(20), "lab": None}), "'lab' is constant or missing"),
        ([1, np.inf] * 10, "infinite"),
        ([1, 2], "y has 2 rows, but X has 20"),
    ],
)
def test_unusable_targets_are_named(rng, y, message):
    with pytest.raises(GapfitError, match=message):
        PLS().fit(correlated(rng, 20, 3), y)
