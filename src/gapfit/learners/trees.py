"""Boosted trees from LightGBM, stopped early on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gapfit.errors import GapfitError
from gapfit.learners.base import Learner
from gapfit.learners.examples import Examples
from gapfit.learners.folds import holdouts
from gapfit.numerics.arrays import Floats
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.threads import in_threads

_HASTE = 2.0  # Rounds are counted at this multiple of the learning rate, on coarser bins.
_MOST_ROUNDS = 1000
_PATIENCE = 15
_ROUNDS_UNTUNED = 30
_FEWEST_COLUMNS = 4

_COMMON = {
    "num_leaves": 31,
    "lambda_l2": 1.0,
    "max_cat_to_onehot": 8,
    "min_data_per_group": 10,
    "min_data_in_bin": 1,
    "force_col_wise": True,
    "verbose": -1,
    # LightGBM keeps its thread count in one global, so models that train side by side must agree.
    "num_threads": 1,
}
# Greedy splits find sharp rules, and random ones smooth trends. Their average beats either.
_STYLES: tuple[dict[str, Any], ...] = (
    {"learning_rate": 0.06, "feature_fraction": 0.5, "bagging_fraction": 0.8, "bagging_freq": 1},
    {"learning_rate": 0.08, "feature_fraction_bynode": 0.7, "extra_trees": True},
)


@dataclass(frozen=True, eq=False)
class Booster:
    """One LightGBM model. Its text loads in any later version."""

    model: Any

    @classmethod
    def from_text(cls, text: str) -> "Booster":
        return cls(_lightgbm().Booster(model_str=text))

    def to_text(self) -> str:
        return str(self.model.model_to_string())


@dataclass(frozen=True, eq=False)
class TreeModel:
    """The average of several boosters. `target` undoes the scaling of a numeric target."""

    scaling: Scaling
    target: Scaling | None
    boosters: tuple[Booster, ...]

    def predict(self, x: Floats) -> Floats:
        z = self.scaling.standardise(x)
        total = sum(booster.model.predict(z, num_threads=1) for booster in self.boosters)
        mean: Floats = np.reshape(total, (len(x), -1)) / len(self.boosters)
        if self.target is not None:
            return self.target.mean + self.target.scale * mean
        return np.hstack([1 - mean, mean]) if mean.shape[1] == 1 else mean


class Trees(Learner):
    """The boosted-tree learner."""

    @property
    def routes_gaps(self) -> bool:
        return True

    def _fit(self, data: Examples) -> TreeModel:
        # LightGBM reads a gap as zero in a column that had none in training: centred, that is the
        # mean. It also keeps targets in single precision.
        numbers, own = data.levels == 0, Scaling.of(data.x, data.weight)
        scaling = Scaling(own.mean * numbers, np.where(numbers & (own.scale > 0), own.scale, 1.0))
        target = None if data.classes else Scaling.of(data.y[:, None])
        z, y = scaling.standardise(data.x), target.standardise(data.y) if target else data.y
        grown = in_threads(lambda style: self._grow(z, y, data, style), _STYLES)
        boosters = tuple(Booster(model) for style in grown for model in style)
        return TreeModel(scaling, target, boosters)

    def _grow(self, z: Floats, y: Floats, data: Examples, style: dict[str, Any]) -> list[Any]:
        """Find the number of rounds on held-out rows. Then, unless drafting, train on all rows."""
        lightgbm, settings = _lightgbm(), _settings(data, style, self.seed)
        hasty = settings | {"learning_rate": _HASTE * settings["learning_rate"], "max_bin": 63}

        def rows(params: dict[str, Any]) -> Any:
            levels = np.flatnonzero(data.levels).tolist()
            return lightgbm.Dataset(
                z, y, weight=data.relative_weight, categorical_feature=levels, params=params
            )

        rounds = _ROUNDS_UNTUNED
        if splits := holdouts(data, min(100, len(data) // 2) if self.draft else 1500, self.seed):
            # Without a least gain, classes that separate cleanly would never stop.
            least_gain = 3e-4 if data.classes else 1e-6
            stop = lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=least_gain)
            tuned = lightgbm.cv(
                hasty, rows(hasty), _MOST_ROUNDS, splits, callbacks=[stop], return_cvbooster=True
            )["cvbooster"]
            if self.draft:
                return list(tuned.boosters)
            best = tuned.best_iteration if tuned.best_iteration > 0 else _MOST_ROUNDS
            rounds = round(1.1 * _HASTE * best)  # More rows bear a few more rounds.
        # Small tables gain most from averaging over seeds, and can afford it.
        repeats = 1 if self.draft or len(data) * max(data.classes, 2) > 6000 else 2
        all_rows, seeds = rows(settings), range(self.seed, self.seed + repeats)
        return [lightgbm.train(settings | {"seed": seed}, all_rows, rounds) for seed in seeds]


def _settings(data: Examples, style: dict[str, Any], seed: int) -> dict[str, Any]:
    settings = _COMMON | style | {"seed": seed, "data_random_seed": seed}
    settings["min_data_in_leaf"] = 3 if "extra_trees" in style else min(10, 2 + len(data) // 20)
    for share in settings.keys() & {"feature_fraction", "feature_fraction_bynode"}:
        # A tree that is shown too few columns cannot find how they interact.
        settings[share] = min(1.0, max(settings[share], _FEWEST_COLUMNS / len(data.levels)))
    if len(data) < 10:
        settings["bagging_freq"] = 0  # A share of so few rows can be empty.
    if data.classes > 2:
        # Each round grows a tree for every class.
        settings["learning_rate"] *= 1.5
        return settings | {"objective": "multiclass", "num_class": data.classes}
    return settings | {"objective": "binary" if data.classes else "l2"}


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise GapfitError(
            "LightGBM cannot load, most likely for want of the system's OpenMP library: install "
            "it with `apt install libgomp1` or `brew install libomp`."
        ) from error
    return lightgbm
