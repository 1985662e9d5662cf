"""Comparing strategies for gaps by cross-validation, with paired tests against the best.

Standard errors are cluster-robust: rows of one group, or of one period of time, count together.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from inspect import signature
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gapfit.base import seed_from
from gapfit.budget import Budget
from gapfit.diagnose.amputation import ampute
from gapfit.errors import GapfitError, counted, listed
from gapfit.learners.cross_validation import CrossValidation
from gapfit.learners.examples import Examples
from gapfit.learners.metrics import Metric
from gapfit.learners.wrapped import is_built_in, is_estimator
from gapfit.numerics.arrays import Floats, Mask
from gapfit.numerics.threads import limited
from gapfit.predict.candidates import OutOfFold, candidates, cross_validate, learners_for
from gapfit.predict.encoding import LabelledTable, encode_training_table
from gapfit.predict.targets import Task
from gapfit.tables.results import Library, table_of_records
from gapfit.validation.folds import Split, folds
from gapfit.validation.standard_errors import clusters_of, standard_error


@dataclass(frozen=True)
class Score:
    """How one strategy and learner did out of fold. A loss over no rows is None."""

    strategy: str
    learner: str
    loss: float
    std_error: float | None
    loss_complete: float | None
    loss_incomplete: float | None
    seconds: float
    tied: bool


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each strategy and learner, best first. It is pandas if X was, and else polars.
    scores : tuple of Score
        The same rows as plain objects.
    metric : {"mean squared error", "log loss", "error rate"}
    folds : int
    rows : int
        How many rows were cross-validated. Exact copies of a row count as one.
    """

    scores: tuple[Score, ...]
    metric: Metric
    folds: int
    rows: int
    library: Library

    @property
    def table(self) -> Any:
        return table_of_records(self.scores, self.library)

    def __repr__(self) -> str:
        import polars as pl

        with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=120):
            return f"{self._caption}\n{self.table}"

    @property
    def _caption(self) -> str:
        return f"{self.metric.capitalize()} over {counted(self.folds, 'fold')}"

    def _repr_html_(self) -> str:
        return f"<p>{self._caption}</p>{self.table._repr_html_()}"


def compare(
    X: Any,
    y: Any,
    estimator: Any = None,
    strategies: Iterable[str] | None = None,
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    add_gaps: Mapping[str, Any] | str | float | None = None,
    *,
    sample_weight: Any = None,
    task: Task | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate strategies for gaps on the same folds.

    All filling is learned inside each fold. A strategy ties with the best if its loss is higher by
    no more than two standard errors of their row-by-row difference.

    Parameters
    ----------
    X : array or frame
    y : array or series
    estimator : scikit-learn estimator, {"linear", "additive", "trees"} or None, default=None
        None tries all the built-in learners.
    strategies : list of str, optional
        The default is every strategy that the learner can follow.
    cv : int, scikit-learn splitter, or pairs of training and test positions, default=5
    groups : array or series, optional
        Rows of one group never stand on both sides of a fold. A `cv` that splits one is refused.
    time : array or series, optional
        Numbers or dates. Each fold is tested on rows later than all that it was trained on.
    add_gaps : dict, str or float, optional
        Hide more of X first: the arguments of `ampute`, or just its mechanism or its rate.
    sample_weight : array or series, optional
    task : {"classification", "regression"}, optional
        The default is the estimator's. Without one, y is taken as classes if it is text, two whole
        numbers, or up to ten whole numbers that count from 0 or 1.
    random_state : int or None, default=0
    n_jobs : int, optional
        The most threads to use. The folds run through joblib, so that a backend chosen with
        ``joblib.parallel_config``, such as Dask's, takes them instead.

    Returns
    -------
    Comparison

    Examples
    --------
    High values go missing here, so a gap is worth marking:

    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> y = X.sum(axis=1)
    >>> X[X[:, 1] > 0.5, 1] = np.nan
    >>> compare(X, y, "linear", ["mean", "mark"]).table["strategy", "tied"].rows()
    [('mark', True), ('mean', False)]
    """
    if task not in (None, "classification", "regression"):
        raise GapfitError(f"There is no task {task!r}: choose 'classification' or 'regression'.")
    if task is None and is_estimator(estimator):
        task = "classification" if is_classifier(estimator) else "regression"
    if add_gaps is not None:
        key = "mechanism" if isinstance(add_gaps, str) else "rate"
        how = add_gaps if isinstance(add_gaps, Mapping) else {key: add_gaps}
        if unknown := set(how) - set(list(signature(ampute).parameters)[1:]):
            raise GapfitError(f"add_gaps has {listed(unknown)}, which ampute does not take.")
        X = ampute(X, **{"random_state": random_state, **how})
    seed = seed_from(random_state)
    with limited(n_jobs):
        table = encode_training_table(X, y, task, sample_weight, groups, time, seed=seed)
    if isinstance(cv, Integral):
        table = table.with_copies_merged() if is_built_in(estimator) else table
        splits = checked_folds(table.data, int(cv), seed)
    elif time is not None:
        raise GapfitError("Give either time or a splitter as cv, since each decides the folds.")
    else:
        splits = _given_folds(table, X, y, groups, cv)
    names = [strategies] if isinstance(strategies, str) else strategies
    with limited(n_jobs):
        tried = candidates(learners_for(estimator, table.data, seed, Budget()), names)
        return summarise(table, *cross_validate(table.data, splits, tried, estimator))


def checked_folds(data: Examples, count: int, seed: int) -> list[Split]:
    if count < 2:
        raise GapfitError(f"cv must be at least 2, but it is {count}.")
    if not (splits := folds(data, count, seed)):
        raise GapfitError("No rows can be held out for testing: give more groups or more times.")
    return splits


def _given_folds(table: LabelledTable, X: Any, y: Any, groups: Any, cv: Any) -> list[Split]:
    """Folds of the user's table, less the rows that have been set aside."""
    positions = np.arange(len(y))
    if hasattr(cv, "split"):
        # A splitter that stratifies cannot take a missing target.
        targets = np.zeros(len(y), table.data.y.dtype)
        targets[table.rows] = table.data.y
        cv = cv.split(X, targets, groups)
    try:
        sides = [[np.isin(table.rows, positions[side]) for side in (a, b)] for a, b in cv]
    except (IndexError, TypeError, ValueError) as error:
        raise GapfitError(f"cv must be a number, a splitter, or pairs of rows: {error}.") from error
    if not sides or any(not a.any() or not b.any() or (a & b).any() for a, b in sides):
        raise GapfitError("Each fold in cv needs rows to train on, and other rows to test on.")
    if (codes := table.data.groups) is not None:
        for number, (train, test) in enumerate(sides, 1):
            if count := len(np.intersect1d(codes[train], codes[test])):
                raise GapfitError(
                    f"Fold {number} of cv has {counted(count, 'group')} on both sides: give a "
                    "number as cv, or a splitter such as GroupKFold, or leave out groups."
                )
    return [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in sides]


def summarise(table: LabelledTable, cv: CrossValidation, results: list[OutOfFold]) -> Comparison:
    """Score each candidate, and test it against the best."""
    clusters, incomplete = clusters_of(table.data)[cv.held_out], table.incomplete[cv.held_out]
    best = min(results, key=lambda result: cv.loss(result.predicted)).predicted
    best_losses, best_mean = cv.losses(best), cv.loss(best)

    def score(result: OutOfFold) -> Score:
        losses, mean = cv.losses(result.predicted), cv.loss(result.predicted)
        paired_error = standard_error(losses - best_losses, cv.weight, clusters)
        return Score(
            result.candidate.strategy,
            result.candidate.learner.name,
            mean,
            standard_error(losses, cv.weight, clusters),
            _mean_over(~incomplete, losses, cv.weight),
            _mean_over(incomplete, losses, cv.weight),
            result.seconds,
            tied=paired_error is None or mean - best_mean <= 2 * paired_error,
        )

    scores = tuple(sorted(map(score, results), key=lambda each: each.loss))
    return Comparison(scores, cv.metric, len(cv.splits), len(table.data), table.library)


def _mean_over(rows: Mask, values: Floats, weight: Floats) -> float | None:
    return float(np.average(values[rows], weights=weight[rows])) if rows.any() else None
