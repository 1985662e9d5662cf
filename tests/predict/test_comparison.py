import numpy as np
import pandas as pd
import polars as pl
import pytest
from simulated import correlated, hide, people
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from gapfit import GapfitError, GapfitWarning, compare
from gapfit.predict.strategies import STRATEGIES

COLUMNS = [
    "strategy",
    "learner",
    "loss",
    "std_error",
    "loss_complete",
    "loss_incomplete",
    "seconds",
    "tied",
]


def test_the_figures_equal_those_of_a_pipeline_that_fills_inside_each_fold(rng):
    X = np.sort(correlated(rng, 200, 3), axis=0)  # Sorted, so that each fold's means differ.
    y, X = X.sum(axis=1), hide(rng, X)
    pipeline = make_pipeline(SimpleImputer(), Ridge())
    losses = (cross_val_predict(pipeline, X, y, cv=KFold(4)) - y) ** 2
    incomplete = np.isnan(X).any(axis=1)

    (score,) = compare(X, y, Ridge(), ["mean"], cv=KFold(4)).scores
    assert score.loss == pytest.approx(losses.mean())
    assert score.std_error == pytest.approx(losses.std(ddof=1) / np.sqrt(200))
    assert score.loss_complete == pytest.approx(losses[~incomplete].mean())
    assert score.loss_incomplete == pytest.approx(losses[incomplete].mean())


def test_the_default_table_has_every_strategy_best_first(rng):
    X, y = people(rng, 120)
    comparison = compare(X, y, cv=2)
    table = comparison.table
    assert table.columns == COLUMNS
    assert set(table["strategy"]) == set(STRATEGIES)
    assert set(table["learner"]) == {"linear", "additive", "trees"}
    assert table["loss"].is_sorted()
    assert "Mean squared error over 2 folds" in repr(comparison)


def test_pandas_in_gives_pandas_out_and_native_is_left_out_where_it_cannot_run(rng):
    X, y = people(rng)
    table = compare(X.to_pandas()[["luck", "shirt"]], y > 0, LogisticRegression()).table
    assert isinstance(table, pd.DataFrame)
    assert set(table["strategy"]) == set(STRATEGIES) - {"native"}


def test_when_a_gap_tells_its_value_only_marking_ties_with_the_best(rng):
    X = rng.normal(size=(1000, 2))
    y = X.sum(axis=1) + 0.3 * rng.normal(size=1000)
    X[X[:, 1] > 0.3, 1] = np.nan
    tied = {score.strategy for score in compare(X, y, Ridge()).scores if score.tied}
    assert tied == {"mark", "pattern"}


def test_with_no_gaps_all_tie_and_no_row_is_incomplete(rng):
    table = compare(correlated(rng, 50, 3), rng.normal(size=50), "linear").table
    assert table["tied"].all()
    assert table["loss_incomplete"].is_null().all()


def test_groups_stop_a_leak_and_widen_the_standard_error(rng):
    groups = np.repeat(np.arange(50), 10)
    X, y = rng.normal(size=(50, 3))[groups], rng.normal(size=50)[groups]
    names = [f"patient {group}" for group in groups]
    (leaky,) = compare(X, y, KNeighborsRegressor(1), "mean").scores
    (honest,) = compare(X, y, KNeighborsRegressor(1), "mean", groups=names).scores
    assert leaky.loss == 0
    assert honest.loss > 1
    assert honest.std_error > 0.12 * honest.loss


@pytest.mark.parametrize("spell", [lambda days: days, pd.Series, lambda days: days.astype(str)])
def test_time_stops_the_future_from_leaking(rng, spell):
    step = rng.permutation(300)
    X, y, days = step[:, None] / 100, step / 10, np.datetime64("2024-01-01") + step
    assert compare(X, y, KNeighborsRegressor(1), "mean").scores[0].loss < 0.1
    assert compare(X, y, KNeighborsRegressor(1), "mean", time=spell(days)).scores[0].loss > 5


@pytest.mark.parametrize(
    "cv",
    [
        [([0, 1, 2], [3])],
        [(np.arange(6) < 3, np.arange(6) == 3)],
        PredefinedSplit([-1, -1, -1, 0, -1, -1]),
    ],
)
def test_given_folds_still_mean_the_users_rows_when_some_are_set_aside(cv):
    X, y = np.ones((6, 1)), [np.nan, 1, 1, 4, 1, 1]
    with pytest.warns(GapfitWarning, match="1 row with no target"):
        comparison = compare(X, y, Ridge(), "mean", cv=cv)
    assert comparison.scores[0].loss == pytest.approx(9)


@pytest.mark.parametrize(
    ("y", "metric"),
    [
        (["a", "b"], "log loss"),
        ([-1, 1], "log loss"),
        ([0, 1, 2], "log loss"),
        ([3, 4, 5], "mean squared error"),
        ([0.5, 1.5], "mean squared error"),
    ],
)
def test_the_task_is_judged_from_the_target(rng, y, metric):
    assert compare(rng.normal(size=(30, 2)), np.resize(y, 30), "linear", "mean").metric == metric


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": ["magic"]}, "no strategy 'magic'"),
        ({"estimator": "forest"}, "estimator must be"),
        ({"estimator": Ridge}, "estimator must be"),
        ({"cv": None}, "cv must be a number"),
        ({"cv": [([0, 1], [1])]}, "other rows to test on"),
        ({"cv": 1}, "at least 2"),
        ({"groups": [1] * 20}, "more groups"),
        ({"groups": [1, 2]}, "groups has 2 values, but X has 20 rows"),
        ({"time": pl.Series([None, *range(19)])}, "time is missing in 1 row"),
        ({"time": ["10/03/2004"] * 20}, "'10/03/2004' cannot be put in order"),
        ({"sample_weight": [-1] * 20}, "negative"),
    ],
)
def test_mistakes_are_named(rng, options, message):
    with pytest.raises(GapfitError, match=message):
        compare(rng.normal(size=(20, 2)), rng.normal(size=20), **options)
