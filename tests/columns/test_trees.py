"""The non-linear methods, and what keeps every method's fills plausible."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from simulated import correlated, hide, rmse
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsRegressor

from gapfit import GapfitError, GapImputer


@pytest.fixture(autouse=True)
def brief(budget):
    """The results must hold with a fifth of the rounds and trials."""
    budget(time_trials=3, column_rounds=20)


def curved(rng, rows):
    """x1 is a curve of x0, and x3 a straight line of x2."""
    a, b, noise, more = rng.uniform(-2, 2, size=(4, rows))
    return np.column_stack([a, a**2 + 0.1 * noise, b, 2 * b + 0.5 * more])


def lost(x, *columns):
    return np.where(np.isin(np.arange(x.shape[1]), columns), np.nan, x)


@pytest.mark.parametrize("method", ["auto", "trees", KNeighborsRegressor()], ids=str)
def test_a_curve_that_the_gaussian_cannot_see_is_followed(rng, method):
    x, later = hide(rng, curved(rng, 1000), 0.1), curved(rng, 300)
    ours, straight = (
        rmse(GapImputer(m).fit(x).transform(lost(later, 1))[:, 1], later[:, 1])
        for m in (method, "gaussian")
    )
    assert ours < 0.35 * straight


@pytest.mark.parametrize("screening_rows", [200, 4000])
def test_auto_spends_on_trees_only_where_they_gain(rng, budget, screening_rows):
    budget(screening_rows=screening_rows, mixture_variables=0)
    x = hide(rng, np.column_stack([curved(rng, 1500)[:, :2], correlated(rng, 1500, 4)]), 0.1)
    quality = GapImputer().fit(x).quality_
    assert quality["method"][1:].to_list() == ["trees"] + ["gaussian"] * 4


def test_trees_on_mixtures_find_the_steps_that_those_smooth_over(rng):
    def stairs(rows):
        a, b = rng.uniform(size=(2, rows))
        return np.column_stack([a, b, np.floor(9 * a) % 2 + np.floor(5 * b) % 2])

    x, later = hide(rng, stairs(1000), 0.05), stairs(300)
    both, alone = (GapImputer(method).fit(x) for method in ("auto", "mixture"))
    assert both.quality_["method"][2] == "mixture + trees"
    errors = [rmse(m.transform(lost(later, 2))[:, 2], later[:, 2]) for m in (both, alone)]
    assert errors[0] < 0.8 * errors[1]


@pytest.mark.parametrize("seed", [14, 17, 55, 66])
def test_auto_is_not_much_worse_than_its_gaussian_on_a_small_straight_table(seed):
    """With these seeds, trees gain on their few test cells by luck."""
    rng = np.random.default_rng(seed)

    def twins(rows):
        a = rng.normal(size=rows)
        return np.column_stack([a, a + 0.02 * rng.normal(size=rows)])

    x, later = hide(rng, twins(120), 0.15), twins(400)
    imputers = [GapImputer(method).fit(x) for method in ("auto", "gaussian")]
    for column in (0, 1):
        ours, straight = (rmse(m.transform(lost(later, column)), later) for m in imputers)
        assert ours < 1.25 * straight


def test_trees_that_are_asked_for_are_kept_where_they_gain_nothing(rng):
    x = hide(rng, correlated(rng, 150, 4), 0.1)
    assert set(GapImputer("trees").fit(x).quality_["method"]) == {"trees"}


@pytest.mark.parametrize("method", ["auto", "trees"])
def test_a_fit_without_gaps_does_not_trust_a_filled_input(rng, method):
    imputer, later = GapImputer(method).fit(curved(rng, 1500)), curved(rng, 1000)
    both = lost(later, 0, 1)
    # The square of x0's fill would be 0. The mean of its square is 4/3.
    assert imputer.transform(both)[:, 1].mean() == pytest.approx(4 / 3, abs=0.25)
    for rows, most_width in ((lost(later, 1), 0.8), (both, 6)):
        lower, upper = (side[:, 1] for side in imputer.interval(rows))
        assert np.mean((lower <= later[:, 1]) & (later[:, 1] <= upper)) > 0.8
        assert np.mean(upper - lower) < most_width


def test_a_category_that_hangs_on_an_interaction_is_found(rng):
    a, b = rng.normal(size=(2, 1200))
    kind = np.where(a * b > 0, "same", np.where(a > 0, "up", "down"))
    X = pl.DataFrame({"a": a, "b": b, "kind": kind})
    imputer = GapImputer().fit(X[:900])
    assert (imputer.fill(X[900:].with_columns(kind=None))["kind"] == X["kind"][900:]).mean() > 0.9
    assert imputer.quality_.row(2)[1:] == ("mixture + trees", pytest.approx(0, abs=0.2))


@pytest.mark.parametrize("method", ["auto", "gaussian", "trees", "pls"])
def test_the_rsd_of_the_fit_is_that_of_new_rows(rng, method):
    imputer, later = GapImputer(method).fit(curved(rng, 1500)), curved(rng, 1500)
    assert_allclose(imputer.quality_["rsd"], imputer.replaceability(later)["rsd"][:4], atol=0.08)


@pytest.mark.parametrize("ordered", [False, True])
def test_the_rsd_allows_for_twins_that_go_missing_together(rng, ordered):
    a, b, noise = rng.normal(size=(3, 600))
    x = np.column_stack([a, a + 0.01 * noise, b, b + 0.01 * noise[::-1]])
    x[rng.random(600) < 0.1, :2], x[:, 2] = np.nan, hide(rng, b, 0.1)
    rsd = GapImputer("gaussian", ordered).fit(x).quality_["rsd"]
    assert rsd[0] > 0.9
    assert rsd[2] < 0.15


@pytest.mark.parametrize("method", ["mixture", "trees"])
def test_replaceability_names_what_a_curve_leans_on(rng, method):
    table = GapImputer(method).fit(curved(rng, 800)).replaceability(curved(rng, 300))
    assert table.row(1)[2:] == ("tracks well", "x0")


@pytest.mark.parametrize("method", ["auto", "gaussian", "mixture", "trees", "pls"])
def test_fills_draws_and_bounds_are_values_that_the_column_could_take(rng, method):
    size = rng.normal(size=400)
    counts = rng.poisson(np.exp(size))
    x = np.column_stack([size, 50 + np.exp(size + 0.5 * rng.normal(size=400)), counts, size > 1])
    later = lost(np.column_stack([np.linspace(-4, 4, 50), np.zeros((50, 3))]), 1, 2, 3)
    imputer = GapImputer(method).fit(x)
    filled, (lower, upper) = imputer.transform(later), imputer.interval(later)
    assert x[:, 1].min() <= filled[:, 1].min() < filled[:, 1].max() <= x[:, 1].max()
    for table in (filled, lower, upper, *imputer.sample(later, 2)):
        assert (table[:, 1:] >= 0).all()
        assert_array_equal(table[:, 2:], table[:, 2:].round())
        assert table[:, 3].max() <= 1
    assert ((lower <= filled) & (filled <= upper)).all()


def test_an_unsuitable_method_is_refused_with_the_cause(rng):
    X = pl.DataFrame({"signed": rng.normal(size=50), "count": rng.poisson(3, 50)})
    for method in ("forest", LogisticRegression(), KNeighborsRegressor, ["auto"]):
        with pytest.raises(GapfitError, match=r"no method .* or a scikit-learn regressor"):
            GapImputer(method).fit(X)
    with pytest.raises(GapfitError, match="PoissonRegressor cannot learn the column 'signed'"):
        GapImputer(PoissonRegressor()).fit(X)
