import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from simulated import correlated
from sklearn.linear_model import LogisticRegression, Ridge

from gapfit.numerics.regression import Regression, linear_function

shapes = pytest.mark.parametrize("shape", [(60, 5), (20, 50)])


@shapes
def test_ridge_and_its_leave_one_out_error_equal_refitting_with_scikit_learn(rng, shape):
    x, weight = correlated(rng, *shape) + 3, rng.uniform(0.5, 2, shape[0])
    y = x[:, 0] + rng.normal(size=len(x))
    path, errors = Regression(x, weight).ridge(y, np.array([0.1, 10]))

    for coefficients, error, penalty in zip(path.T, errors, [0.1, 10], strict=True):
        ridge = Ridge(penalty).fit(x, y, weight)
        assert_allclose(coefficients, [*ridge.coef_, ridge.intercept_], atol=1e-8)
        residuals = [
            ridge.fit(x[rest], y[rest], weight[rest]).predict(x[~rest])[0] - y[~rest][0]
            for rest in ~np.eye(len(x), dtype=bool)
        ]
        assert_allclose(error, weight @ np.square(residuals))


@shapes
@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("classes", [2, 4])
def test_logistic_equals_scikit_learn_from_a_cold_or_a_warm_start(rng, shape, classes):
    x, weight = correlated(rng, *shape), rng.uniform(0.5, 2, shape[0])
    y = np.argsort(np.argsort(x[:, 0] + rng.normal(size=len(x)))) * classes // len(x)
    regression = Regression(x, weight)
    for penalty in (10, 0.5):
        ours = softmax(linear_function(x, regression.logistic(y, classes, penalty)), axis=1)
        theirs = LogisticRegression(C=1 / penalty, tol=1e-10, max_iter=10_000).fit(x, y, weight)
        assert_allclose(ours, theirs.predict_proba(x), atol=0.02)
