"""Ridge and logistic regression, with the penalty chosen from the data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, RidgeCV

from gapfit.learners.base import Learner
from gapfit.learners.examples import Examples
from gapfit.learners.folds import Split, holdouts
from gapfit.learners.losses import log_loss
from gapfit.learners.onehot import OneHot
from gapfit.numerics.arrays import Floats
from gapfit.numerics.scaling import Scaling

_RIDGE_PENALTIES = np.logspace(-4, 5, 19)
_LOGISTIC_PENALTIES = np.logspace(3, -2.5, 12)
_USUAL_STEP = 4


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A linear function of the scaled columns: the prediction, or each class's logit."""

    one_hot: OneHot
    scaling: Scaling
    coefficients: Floats
    intercept: Floats

    def predict(self, x: Floats) -> Floats:
        scores = _design(self.one_hot, self.scaling, x) @ self.coefficients + self.intercept
        return scores if len(self.intercept) == 1 else np.asarray(softmax(scores, axis=1))


class Linear(Learner):
    """The regularised linear learner."""

    def _fit(self, data: Examples) -> LinearModel:
        one_hot = OneHot.of(data)
        spread = one_hot.spread(data.x, np.nan)
        scaling = Scaling.of(spread, data.weight)
        # Columns that run from 0 to 1 stay as they are. Scaled by its own small spread, a rare
        # level or mark would escape the penalty that it needs most.
        in_unit = (np.fmin.reduce(spread) == 0) & (np.fmax.reduce(spread) == 1)
        scaling = replace(scaling, scale=np.where(in_unit, 1.0, scaling.scale))
        design = _design(one_hot, scaling, data.x)
        solve = self._logistic if data.classes else self._ridge
        return LinearModel(one_hot, scaling, *solve(design, data))

    def _ridge(self, design: Floats, data: Examples) -> tuple[Floats, Floats]:
        target = Scaling.of(data.y[:, None])
        ridge = RidgeCV(_RIDGE_PENALTIES)
        # Leaving one row out is exact and free, but a row's group or its neighbours would leak.
        related = data.groups is not None or data.time is not None
        if related and (splits := self._holdouts(data)):
            ridge.set_params(cv=splits, scoring="neg_mean_squared_error")
        ridge.fit(design, target.standardise(data.y), sample_weight=data.relative_weight)
        return ridge.coef_[:, None] * target.scale, target.mean + ridge.intercept_ * target.scale

    def _logistic(self, design: Floats, data: Examples) -> tuple[Floats, Floats]:
        weight = data.relative_weight
        trials = [
            (_solver(), (design[train], data.y[train], weight[train]), test)
            for train, test in self._holdouts(data)
        ]

        def loss_at(step: int) -> float:
            total = 0.0
            for solver, training, test in trials:
                solver.set_params(C=1 / _LOGISTIC_PENALTIES[step]).fit(*training)
                total += weight[test] @ log_loss(data.y[test], solver.predict_proba(design[test]))
            return total

        best, least = _USUAL_STEP, loss_at(_USUAL_STEP)
        for direction in (1, -1):
            while 0 <= best + direction < len(_LOGISTIC_PENALTIES):
                if (loss := loss_at(best + direction)) >= least * (1 - 1e-3):
                    break
                best, least = best + direction, loss
            if best != _USUAL_STEP:
                break
        solver = trials[0][0] if trials else _solver()
        solver.set_params(C=1 / _LOGISTIC_PENALTIES[best]).fit(design, data.y, weight)
        # scikit-learn leaves out the first of two classes, whose logit is zero.
        lacking = data.classes - len(solver.intercept_)
        coefficients = np.pad(solver.coef_.T, ((0, 0), (lacking, 0)))
        return coefficients, np.pad(solver.intercept_, (lacking, 0))

    def _holdouts(self, data: Examples) -> list[Split]:
        return holdouts(data, 150 if self.draft else 1500, self.seed)


def _solver() -> LogisticRegression:
    return LogisticRegression(warm_start=True, tol=3e-4, max_iter=5000)


def _design(one_hot: OneHot, scaling: Scaling, x: Floats) -> Floats:
    """Centred and scaled columns. An unknown level becomes the average one."""
    design = scaling.standardise(one_hot.spread(x, np.nan))
    design[np.isnan(design)] = 0.0
    return design
