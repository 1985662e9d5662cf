"""Chained equations, against the complete tables that the gaps were cut from."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from simulated import correlated, hide, people

from gapfit import GapfitError, GapfitWarning, GapImputer, Rules
from gapfit.impute.chained import equations, sampler
from gapfit.notices import Code


def draws(table, m=4, **options):
    return GapImputer("gaussian").fit(table).sample(table, m, **options)


def without(rng, truth, column, by):
    """40% of a column is hidden, and more where another is high."""
    z = (by - by.mean()) / by.std()
    return truth.assign(**{column: truth[column].mask(rng.random(len(z)) < expit(z - 0.5))})


def assert_unbiased(fit, tables, truth, errors=2.5):
    """Within some of the complete table's standard errors, since the gaps cost about as much."""
    whole, pooled = fit(truth), np.mean([fit(table).params for table in tables], axis=0)
    assert np.abs((pooled - whole.params) / whole.bse).max() < errors


def test_a_category_that_the_outcome_predicts_keeps_its_effects(rng):
    kind, z = rng.choice(4, 2000), rng.normal(size=2000)
    truth = pd.DataFrame({"kind": np.array([*"abcd"])[kind], "z": z})
    truth["y"] = np.array([0, 3, -2, 6])[kind] + z + rng.normal(size=2000)
    tables = draws(without(rng, truth, "kind", truth["y"]))
    assert_unbiased(lambda table: smf.ols("y ~ kind + z", table).fit(), tables, truth)


@pytest.mark.parametrize("kind", ["zero-inflated", "count", "skewed", "top-coded", "rating"])
def test_a_slope_survives_gaps_that_depend_on_its_covariate(rng, kind):
    z, e = rng.normal(size=(2, 3000))
    y = {
        "zero-inflated": np.where(z + rng.normal(size=3000) > 0.5, np.exp(0.4 * z + 0.5 * e), 0),
        "count": rng.poisson(np.exp(0.3 + 0.6 * z)),
        "skewed": np.exp(0.5 * z + 0.5 * e),
        "top-coded": np.minimum(z + 0.6 * e, 1),
        "rating": np.rint(3 + z + 0.8 * e).clip(1, 5),
    }[kind]
    truth = pd.DataFrame({"z": z, "y": 1.0 * y})
    tables = draws(without(rng, truth, "y", z))
    assert_unbiased(lambda table: smf.ols("y ~ z", table).fit(cov_type="HC1"), tables, truth, 3)


def test_curves_and_products_are_followed_without_a_formula(rng):
    a, b, c, e = rng.normal(size=(4, 1500))
    truth = pd.DataFrame({"a": a, "b": b, "c": c, "y": a * b + c**2 + 0.5 * e})
    tables = draws(without(rng, truth, "y", a))
    assert_unbiased(lambda table: smf.ols("y ~ a * b + I(c**2)", table).fit(), tables, truth)


FAMILIES = {
    "square": ("y ~ x + I(x**2) + z", None),
    "product": ("y ~ x * z", None),
    "spline": ("y ~ bs(x, df=4, lower_bound=-9, upper_bound=9) + z", None),
    "binomial": ("y ~ x + I(x**2) + z", None),
    "poisson": ("y ~ x * z", "poisson"),
    "cox": ("Surv(y, event) ~ x * z", None),
}


@pytest.mark.parametrize("case", FAMILIES)
def test_a_formula_makes_the_draws_of_a_covariate_suit_it(rng, case):
    (z, u, e), (formula, family) = rng.normal(size=(3, 1500)), FAMILIES[case]
    x = 0.4 * z + u
    truth, curve = (
        pd.DataFrame({"x": x, "z": z}),
        x * z if "*" in formula.replace("**", "") else x**2,
    )
    truth["y"] = {
        "binomial": 1 * (rng.random(1500) < expit(curve - 1)),
        "poisson": rng.poisson(np.exp(0.5 + 0.3 * curve)),
        "cox": rng.exponential(np.exp(-0.7 * curve)).clip(max=2),
    }.get(case, curve + x + e)
    if case == "cox":
        truth["event"] = 1 * (truth["y"] < 2)
    fit = {
        "binomial": lambda table: smf.logit(formula, table).fit(disp=0),
        "poisson": lambda table: smf.poisson(formula, table).fit(disp=0),
        "cox": lambda table: smf.phreg("y ~ x * z", table, status=table["event"]).fit(),
        "spline": lambda table: smf.ols(FAMILIES["square"][0], table).fit(),
    }.get(case, lambda table: smf.ols(formula, table).fit())
    tables = draws(without(rng, truth, "x", z), formula=formula, family=family)
    assert_unbiased(fit, tables, truth, 3)


def test_a_log_in_the_formula_gets_only_positive_draws(rng):
    x = np.exp(rng.normal(size=500))
    table = pd.DataFrame({"x": hide(rng, x, 0.3), "y": hide(rng, x * rng.lognormal(size=500), 0.3)})
    for each in draws(table, formula="np.log(y) ~ np.log(x)"):
        assert (each > 0).all(axis=None)
        assert np.polyfit(*np.log(each.to_numpy().T), 1)[0] == pytest.approx(1, abs=0.2)


def test_twins_that_are_lost_together_stay_twins_and_still_vary(rng):
    z, common = rng.normal(size=(2, 600))
    x = np.column_stack([z, *(z + common + 0.03 * rng.normal(size=(2, 600)))])
    x[:200, 1:] = np.nan
    tables = np.array(draws(x, 12))[:, :200]
    assert np.std(tables[..., 1] - tables[..., 2]) == pytest.approx(0.03 * 2**0.5, rel=0.25)
    # Every fourth draw is from one chain.
    assert np.std(tables[:-4, :, 1] - tables[4:, :, 1]) == pytest.approx(2**0.5, rel=0.15)


def test_perfect_prediction_and_collinear_columns_do_no_harm(rng):
    z = rng.normal(size=300)
    truth = pd.DataFrame({"z": z, "same": z, "one": 1.0, "side": np.where(z > 0, "up", "down")})
    truth["y"] = z + rng.normal(size=300)
    table = truth.assign(side=truth["side"].mask(rng.random(300) < 0.3), y=hide(rng, truth["y"]))
    imputer = GapImputer("gaussian", rules=Rules(find=False)).fit(table)
    for each in imputer.sample(table, 3):
        assert (each["side"] == truth["side"])[table["side"].isna()].mean() > 0.85
        assert each["y"].std() == pytest.approx(truth["y"].std(), rel=0.15)


def test_more_columns_than_rows_get_draws_that_scatter_as_their_errors_do(rng):
    truth = correlated(rng, 40, 60, noise=0.5)
    x = truth.copy()
    x[:, :6] = hide(rng, x[:, :6], 0.25)
    tables = np.array(draws(x, 8))[:, np.isnan(x)]
    errors = tables.mean(axis=0) - truth[np.isnan(x)]
    assert errors.std() < 0.6 * truth.std()
    assert tables.std(axis=0, ddof=1).mean() == pytest.approx(errors.std(), rel=0.4)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_units_do_not_matter(rng, scale):
    x = hide(rng, correlated(rng, 200, 3, rank=1, noise=1))
    spread = np.std(np.array(draws(x * scale))[:, np.isnan(x)] / scale)
    assert spread == pytest.approx(np.nanstd(x), rel=0.2)


def test_a_draw_does_not_depend_on_how_many_follow_and_comes_with_its_record(rng):
    X = people(rng, 200)[0]
    imputer = GapImputer("gaussian").fit(X)
    found = imputer.imputations(X)
    for lazy, again, listed in zip(found, found, imputer.sample(X, 6), strict=False):
        assert lazy.equals(listed)
        assert again.equals(listed)
    assert found.methods["shirt"] == "multinomial logistic regression"
    record = found.convergence
    assert sorted(record.columns) == sorted(X.columns)
    assert record.means.shape == record.sds.shape == (5, record.means.shape[1], 4)
    first = next(iter(found))["height"].filter(X["height"].is_null())
    assert record.means[record.columns.index("height"), -1, 0] == pytest.approx(first.mean())


def test_chains_that_disagree_run_longer_and_then_say_so(rng, monkeypatch):
    monkeypatch.setattr(sampler, "_CHECKED_AT", (10, 16))
    # Without blocks, twins that are lost together hold each other where they started.
    monkeypatch.setattr(equations, "blocks_of", lambda *_: [])
    x = rng.normal(size=(300, 1)) + 0.01 * rng.normal(size=(300, 2))
    x[:100] = np.nan
    imputer = GapImputer("gaussian", rules=Rules(find=False)).fit(x)
    with pytest.warns(GapfitWarning, match="not converged in 16 sweeps") as caught:
        found = imputer.imputations(x)
    assert caught[0].message.notice.code is Code.CHAINS_UNCONVERGED
    assert found.convergence.unconverged


def test_a_few_new_rows_are_drawn_from_the_fitted_model(rng):
    X = people(rng)[0]
    imputer, row = GapImputer("gaussian").fit(X), X.drop_nulls()[:1]
    found = imputer.imputations(row.with_columns(height=None))
    assert found.convergence is None
    heights = [table["height"][0] for table, _ in zip(found, range(10), strict=False)]
    assert np.mean(heights) == pytest.approx(
        imputer.fill(row.with_columns(height=None))["height"][0], abs=2
    )
    with pytest.warns(GapfitWarning, match="too few values of 'height'.*no account of the formula"):
        imputer.sample(row.with_columns(height=None), 1, "luck ~ height")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "height ~ wieght"}, "did you mean 'weight'"),
        ({"formula": "height"}, "such as 'y ~ x"),
        ({"formula": "height ~ nothing(luck)"}, "Cannot use 'nothing"),
        ({"formula": "shirt ~ luck"}, "numbers, or have two levels"),
        ({"formula": "height ~ luck", "family": "cox"}, r"Surv\(time, event\)"),
        ({"formula": "height ~ luck", "family": "binomial"}, "must have two values"),
        ({"family": "poisson"}, "give its formula"),
        ({"delta": {"shirt": {"huge": 1}}}, "no level 'huge'"),
        ({"delta": {"luck": "much"}}, "must be a number"),
        ({"delta": {"luck": 1}, "where": [True]}, "each of the 60 rows"),
        ({"where": [True] * 60}, "give that too"),
    ],
)
def test_what_cannot_be_drawn_is_explained(rng, options, message):
    with pytest.raises(GapfitError, match=message):
        draws(people(rng, 60)[0], **options)


@pytest.mark.filterwarnings("ignore::gapfit.GapfitWarning")
@pytest.mark.parametrize("formula", ["empty ~ a + b", "a ~ b + empty"])
def test_a_formula_names_its_column_that_has_no_values(rng, formula):
    table = pd.DataFrame(hide(rng, correlated(rng, 200, 2), 0.1), columns=["a", "b"])
    with pytest.raises(GapfitError, match="no value in 'empty'"):
        draws(table.assign(empty=np.nan), formula=formula)


def test_a_formula_without_its_library_names_the_extra(rng, monkeypatch):
    monkeypatch.setitem(sys.modules, "formulaic", None)
    with pytest.raises(GapfitError, match=r"gapfit\[stats\]"):
        draws(people(rng, 60)[0], formula="height ~ luck")


def test_a_delta_moves_the_chosen_rows_of_its_column_and_nothing_else(rng):
    X = people(rng, 400)[0]
    found, where = GapImputer("gaussian").fit(X).imputations(X), np.arange(400) < 300
    plain, shifted = (next(iter(found.shifted(d, where))) for d in ({}, {"luck": 2, "weight": 1.5}))
    assert shifted.drop("luck", "weight").equals(plain.drop("luck", "weight"))
    assert_allclose(shifted["luck"] - plain["luck"], 2 * (X["luck"].is_null().to_numpy() & where))
    moves = (shifted["weight"] - plain["weight"]).filter(X["weight"].is_null() & pl.Series(where))
    assert set(moves) == {1, 2}


@pytest.mark.parametrize("rows", ["the same", "new"])
def test_a_delta_of_levels_is_in_log_odds(rng, rows):
    truth = pd.DataFrame({"z": rng.normal(size=3000), "flag": 1.0 * (rng.random(3000) < 0.3)})
    truth["word"] = rng.choice(["no", "yes"], 3000, p=[0.4, 0.6])
    truth["kind"] = rng.choice([*"abc"], 3000)
    table = truth.copy()
    table.iloc[:1500, 1:] = np.nan
    imputer = GapImputer("gaussian").fit(table)
    found = imputer.imputations(table if rows == "the same" else table[:1500])
    delta = {"flag": 1, "word": -1, "kind": {"b": np.log(2)}}
    plain, shifted = (next(iter(each))[:1500] for each in (found, found.shifted(delta)))
    assert shifted["flag"].mean() == pytest.approx(expit(np.log(3 / 7) + 1), abs=0.06)
    assert (shifted["word"] == "yes").mean() == pytest.approx(expit(np.log(1.5) - 1), abs=0.06)
    assert (shifted["kind"] == "b").mean() == pytest.approx(0.5, abs=0.06)
    assert (shifted["flag"] >= plain["flag"]).all()


def test_shifted_draws_keep_to_the_rules(rng):
    rent, food = rng.gamma(9, [[100], [40]], (2, 500)).round()
    truth = pd.DataFrame({"rent": rent, "food": food, "total": rent + food})
    truth["share"] = rng.uniform(0, 100, 500)
    truth["term"] = rng.choice([12.0, 36, 60], 500)
    table = truth.mask(rng.random(truth.shape) < 0.25)
    found = (
        GapImputer("gaussian", rules=Rules(bounds={"share": (0, 100)}))
        .fit(table)
        .imputations(table)
    )
    delta = {"rent": 100, "share": 30, "term": 10}
    plain, shifted = (next(iter(each)) for each in (found, found.shifted(delta)))
    assert_array_equal(shifted["rent"] + shifted["food"], shifted["total"])
    is_free = table["rent"].isna() & table["total"].isna()
    assert_array_equal((shifted["rent"] - plain["rent"])[is_free], 100)
    assert shifted["share"].max() == 100
    assert set(shifted["term"]) == {12, 36, 60}
    pd.testing.assert_frame_equal(shifted.where(table.notna()), table)
