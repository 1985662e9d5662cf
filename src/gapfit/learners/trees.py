"""Gradient-boosted trees from LightGBM, with the number of rounds found by early stopping.

The model averages two styles of booster: one with greedy splits on subsamples, and one with
extremely randomised splits. Gaps and category codes go to LightGBM as they are.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from gapfit.learners.base import Learner
from gapfit.learners.booster import SETTINGS, Booster, lightgbm, objective
from gapfit.learners.examples import Examples
from gapfit.numerics.arrays import Floats
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.shapes import Shape, Sizes
from gapfit.numerics.threads import in_threads
from gapfit.validation.folds import holdouts

_TUNING_SPEEDUP = 2.0  # A judgement: tuning at twice the learning rate takes half the rounds.
_PATIENCE = 15  # A judgement: enough rounds without a gain to outlast the noise of a small holdout.
_ROUNDS_UNTUNED = 30  # A judgement: cautious, for tables too small to hold out any rows.
_ROWS_TO_RETUNE = 3000  # A judgement: then one holdout is enough to find the rounds anew.
_FEWEST_COLUMNS = 4  # A judgement: a tree that is shown fewer cannot find how they interact.

# Greedy splits find sharp rules, and random ones smooth trends. Their average beats either. The
# rates and shares are judgements, which trade the time to fit against accuracy.
_STYLES: tuple[dict[str, Any], ...] = (
    {"learning_rate": 0.06, "feature_fraction": 0.5, "bagging_fraction": 0.8, "bagging_freq": 1},
    {"learning_rate": 0.08, "feature_fraction_bynode": 0.7, "extra_trees": True},
)


@dataclass(frozen=True, eq=False)
class TreeModel:
    """The average of several boosters. `target` undoes the scaling of a numeric target."""

    scaling: Scaling
    target: Annotated[Scaling | None, Sizes(columns="1")]
    boosters: Annotated[tuple[Booster, ...], Shape("_"), Sizes(outputs="scores")]

    def predict(self, x: Floats) -> Floats:
        z = self.scaling.standardise(x)
        mean: Floats = np.mean([booster.predict(z) for booster in self.boosters], axis=0)
        if self.target is not None:
            return self.target.mean + self.target.scale * mean
        return np.hstack([1 - mean, mean]) if mean.shape[1] == 1 else mean


@dataclass(frozen=True, kw_only=True)
class Trees(Learner):
    """The boosted-tree learner. Given each style's `rounds`, it does not tune them."""

    rounds: tuple[int, ...] | None = None

    @property
    def routes_gaps(self) -> bool:
        return True

    def tuned(self, data: Examples) -> "Trees":
        if len(np.unique(data.y)) < max(data.classes, 2):
            return self
        rows = ScaledExamples.of(data)

        def rounds_for(style: dict[str, Any]) -> int:
            settings = _settings(data, style, self.seed)
            return self._rounds_after(self._tune(rows, settings, self.budget.tuning_rows))

        return replace(self, rounds=tuple(in_threads(rounds_for, _STYLES)))

    def retuned(self, data: Examples) -> "Trees":
        if self.budget.hasty or len(data) < _ROWS_TO_RETUNE:
            return self
        one_holdout = replace(self, budget=replace(self.budget, tuning_rows=1))
        return replace(self, rounds=one_holdout.tuned(data).rounds)

    def _fit(self, data: Examples) -> TreeModel:
        rows = ScaledExamples.of(data)
        grown = in_threads(lambda style: self._grow(rows, style), range(len(_STYLES)))
        boosters = tuple(Booster(model) for style in grown for model in style)
        return TreeModel(rows.scaling, rows.target, boosters)

    def _grow(self, rows: "ScaledExamples", style: int) -> list[Any]:
        """Find the number of rounds on held-out rows. Then, unless `fast`, train on all rows."""
        data, train = rows.data, lightgbm().train
        settings = _settings(data, _STYLES[style], self.seed)
        most = self.budget.tuning_rows
        if self.rounds and self.fast:
            coarse, rounds = _coarse(settings), round(self.rounds[style] / _TUNING_SPEEDUP)
            return [train(coarse, rows.binned(coarse), rounds)]
        if self.rounds:
            rounds = self.rounds[style]
        else:
            enough = min(most // 12, len(data) // 2) if self.fast else most
            if (tuned := self._tune(rows, settings, enough)) and self.fast:
                return list(tuned.boosters)
            rounds = self._rounds_after(tuned)
        # Small tables gain most from averaging over seeds, and can afford it.
        repeats = 1 if self.fast or len(data) * max(data.classes, 2) > 6000 else 2
        all_rows, seeds = rows.binned(settings), range(self.seed, self.seed + repeats)
        return [train(settings | {"seed": seed}, all_rows, rounds) for seed in seeds]

    def _tune(self, rows: "ScaledExamples", settings: dict[str, Any], enough_rows: int) -> Any:
        """Coarse boosters that stop together on held-out rows. None if no rows can be spared."""
        if not (splits := holdouts(rows.data, enough_rows, self.seed)):
            return None
        # Without a least gain, classes that separate cleanly would never stop.
        least_gain = 3e-4 if rows.data.classes else 1e-6
        coarse = _coarse(settings)
        stop = lightgbm().early_stopping(_PATIENCE, verbose=False, min_delta=least_gain)
        binned, rounds = rows.binned(coarse), self.budget.boosting_rounds
        cv = lightgbm().cv(coarse, binned, rounds, splits, callbacks=[stop], return_cvbooster=True)
        return cv["cvbooster"]

    def _rounds_after(self, tuned: Any) -> int:
        if tuned is None:
            return _ROUNDS_UNTUNED
        best: int = max(tuned.best_iteration, 0) or self.budget.boosting_rounds
        return round(1.1 * _TUNING_SPEEDUP * best)  # More rows bear a few more rounds.


@dataclass(frozen=True, eq=False)
class ScaledExamples:
    """Examples, scaled for LightGBM.

    It reads a gap as zero in a column that had none in training: centred, that is the mean. It
    also keeps targets in single precision.
    """

    data: Examples
    scaling: Scaling
    target: Scaling | None

    @classmethod
    def of(cls, data: Examples) -> "ScaledExamples":
        numbers, moments = data.levels == 0, Scaling.of(data.x, data.weight)
        scaling = Scaling(
            moments.mean * numbers, np.where(numbers & (moments.scale > 0), moments.scale, 1.0)
        )
        target = None if data.classes else Scaling.of(data.y[:, None])
        y = target.standardise(data.y) if target else data.y
        return cls(replace(data, x=scaling.standardise(data.x), y=y), scaling, target)

    def binned(self, settings: dict[str, Any]) -> Any:
        data, levels = self.data, np.flatnonzero(self.data.levels).tolist()
        return lightgbm().Dataset(
            data.x, data.y, weight=data.relative_weight, categorical_feature=levels, params=settings
        )


def _coarse(settings: dict[str, Any]) -> dict[str, Any]:
    """Longer steps and fewer bins. On small tables, nearly all the time goes to scanning bins."""
    return settings | {"learning_rate": _TUNING_SPEEDUP * settings["learning_rate"], "max_bin": 63}


def _settings(data: Examples, style: dict[str, Any], seed: int) -> dict[str, Any]:
    settings = SETTINGS | style | objective(data.classes) | {"seed": seed, "data_random_seed": seed}
    settings["min_data_in_leaf"] = 3 if "extra_trees" in style else min(10, 2 + len(data) // 20)
    for share in settings.keys() & {"feature_fraction", "feature_fraction_bynode"}:
        settings[share] = min(1.0, max(settings[share], _FEWEST_COLUMNS / len(data.levels)))
    if len(data) < 10:
        settings["bagging_freq"] = 0  # A share of so few rows can be empty.
    if data.classes > 2:
        settings["learning_rate"] *= 1.5  # Each round grows a tree for every class.
    return settings
