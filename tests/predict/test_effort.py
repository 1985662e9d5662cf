"""How much a fit spends, and that sharing its folds leaks no held-out row."""

import numpy as np
import pytest
from simulated import hide

import gapfit
from gapfit.columns.training import TrainingSet
from gapfit.learners.cross_validation import CrossValidation
from gapfit.learners.examples import Examples
from gapfit.outages.calibration import merged_folds
from gapfit.validation.folds import folds


@pytest.mark.parametrize("is_timed", [False, True])
def test_a_merged_fold_has_none_of_the_rows_that_it_is_tested_on(is_timed):
    rows = np.arange(600)
    data = Examples(
        rows[:, None] * 1.0, np.zeros(1, int), rows * 1.0, time=rows if is_timed else None
    )
    cv = CrossValidation.of(data, folds(data, 5, 0), "squared error", False)
    whole = TrainingSet(data, 0)
    merged = merged_folds(cv, [whole.take(train) for train, _ in cv.splits], 2)
    assert 1 < len(set(merged)) < len(merged) == 5
    for training, (train, _) in zip(merged, cv.splits, strict=True):
        assert len(training.data) and np.isin(training.data.y, train).all()  # noqa: PT018


def test_a_quick_fit_predicts_and_covers_with_few_fallbacks(rng):
    truth = rng.normal(size=(2500, 3))
    X, y = hide(rng, truth, 0.05), truth @ [3, 2, 0] + rng.normal(size=2500)
    model = gapfit.GapRegressor(effort="quick").fit(X[:500], y[:500])
    assert len(model.model_.handler.fallbacks) == 2
    assert np.std(model.predict(truth[500:]) - y[500:]) < 1.1
    for lost in (None, [0]):
        lower, upper = model.predict_interval(X[500:], lost=lost).T
        assert 0.85 < np.mean((lower <= y[500:]) & (y[500:] <= upper)) < 0.96


def test_an_unknown_effort_is_refused_with_the_choices():
    with pytest.raises(gapfit.GapfitError, match="no effort 'fast': choose 'quick'"):
        gapfit.GapRegressor(effort="fast").fit([[1.0], [2.0]], [1, 2])
