"""GapRegressor and GapClassifier."""

from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from gapfit.numerics.arrays import Floats
from gapfit.numerics.threads import in_threads, one_blas_thread
from gapfit.predict.candidates import is_built_in
from gapfit.predict.problem import pose, with_missing_levels
from gapfit.predict.selection import select
from gapfit.predict.targets import Task
from gapfit.tables.estimator import TableEstimator, seed_from

_ROWS_AT_ONCE = 8192


class GapPredictor(TableEstimator):
    """What the regressor and the classifier share."""

    task: ClassVar[Task]

    def __init__(
        self, estimator: Any = None, strategy: str = "auto", *, random_state: Any = 0
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit to a table with gaps.

        Parameters
        ----------
        X : array or frame
            Numbers, booleans, text and categories. Ids, dates, free text and columns with no
            values are set aside, with a warning.
        y : array or series
            Rows with no target are set aside, with a warning.
        sample_weight : array or series, optional
        groups : array or series, optional
            Rows of one group are held out together whenever anything is tuned or chosen.
        time : array or series, optional
            Numbers or dates. Held-out rows are then always later than those trained on.
        """
        problem = pose(X, y, self.task, sample_weight, groups, time)
        built_in = is_built_in(self.estimator)
        problem = problem.with_copies_merged() if built_in else problem
        with one_blas_thread if built_in else nullcontext():
            fitted = select(problem, self.estimator, self.strategy, seed_from(self.random_state))
        self.model_, self.blend_, self.comparison_ = fitted
        if problem.data.labels is not None:
            self.classes_ = problem.data.labels
        self.schema_ = problem.schema
        return self

    def _predict(self, X: Any) -> Floats:
        x, schema = self._encode(X).x, self.schema_
        if len(x) == 0:
            return np.empty((0, len(getattr(self, "classes_", [None]))))

        def predict(start: int) -> Floats:
            return self.model_.predict(with_missing_levels(x[start:][:_ROWS_AT_ONCE], schema))

        starts = range(0, len(x), _ROWS_AT_ONCE)
        parts = in_threads(predict, starts) if is_built_in(self.estimator) else map(predict, starts)
        return np.concatenate(list(parts))


class GapRegressor(RegressorMixin, GapPredictor):  # type: ignore[misc]
    """Predict a number from a table with gaps.

    Parameters
    ----------
    estimator : scikit-learn regressor, {"linear", "additive", "trees"} or None, default=None
        What learns from the table once its gaps are handled. None blends the built-in learners.
    strategy : {"auto", "mean", "learn", "mark", "pattern", "native", "multiple"}, default="auto"
        How missing numbers are handled. ``"auto"`` blends the strategies by out-of-fold loss. A
        missing category is always a level of its own.
    random_state : int or None, default=0
        It also seeds the estimator, unless that has a seed of its own.

    Attributes
    ----------
    blend_ : tuple of Ingredient
        The strategy, learner and weight of each model in the prediction.
    comparison_ : Comparison or None
        What the blend was chosen on. None if both the strategy and the learner were named.
    set_aside_ : dict
        For each column that is not used, the reason.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting on a frame.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> X = [[1.0], [2.0], [3.0], [np.nan], [np.nan]]
    >>> model = GapRegressor(LinearRegression(), strategy="mark").fit(X, [10, 20, 30, 70, 80])
    >>> model.predict([[4.0], [np.nan]]).round()
    array([40., 75.])
    """

    task = "regression"

    def predict(self, X: Any) -> Floats:
        """A number for each row. Named columns may come in any order, among others."""
        return self._predict(X)[:, 0]


def _has_probabilities(model: GapPredictor) -> bool:
    return is_built_in(model.estimator) or hasattr(model.estimator, "predict_proba")


class GapClassifier(ClassifierMixin, GapPredictor):  # type: ignore[misc]
    """Predict one of two or more classes from a table with gaps.

    Parameters
    ----------
    estimator : scikit-learn classifier, {"linear", "additive", "trees"} or None, default=None
    strategy : {"auto", "mean", "learn", "mark", "pattern", "native", "multiple"}, default="auto"
    random_state : int or None, default=0
        These mean what they do for `GapRegressor`, whose attributes this has too.

    Attributes
    ----------
    classes_ : array
        The sorted labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> import polars as pl
    >>> X = pl.DataFrame({"job": ["clerk", "nurse", None] * 30})
    >>> model = GapClassifier().fit(X, ["repaid", "repaid", "default"] * 30)
    >>> model.predict(pl.DataFrame({"job": ["nurse", None]})).tolist()
    ['repaid', 'default']
    """

    task = "classification"

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row."""
        likeliest = self._predict(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class."""
        return self._predict(X)
