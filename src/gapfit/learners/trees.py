"""Boosted trees from LightGBM, stopped early on held-out rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gapfit.errors import GapfitError
from gapfit.learners.base import Learner
from gapfit.learners.examples import Examples
from gapfit.learners.folds import holdouts
from gapfit.numerics.arrays import Floats
from gapfit.numerics.scaling import Scaling
from gapfit.numerics.threads import in_threads

_MOST_ROUNDS = 2000
_PATIENCE = 25
_ROUNDS_UNTUNED = 30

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
    """One LightGBM model, kept as text, which loads in any later version."""

    text: str

    @cached_property
    def loaded(self) -> Any:
        return _lightgbm().Booster(model_str=self.text)

    def __getstate__(self) -> dict[str, str]:
        return {"text": self.text}


@dataclass(frozen=True, eq=False)
class TreeModel:
    """The average of several boosters. `target` undoes the scaling of a numeric target."""

    scaling: Scaling
    target: Scaling | None
    boosters: tuple[Booster, ...]

    def predict(self, x: Floats) -> Floats:
        z = self.scaling.standardise(x)
        total = sum(booster.loaded.predict(z, num_threads=1) for booster in self.boosters)
        mean = np.reshape(total, (len(x), -1)) / len(self.boosters)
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
        boosters = tuple(Booster(model.model_to_string()) for style in grown for model in style)
        return TreeModel(scaling, target, boosters)

    def _grow(self, z: Floats, y: Floats, data: Examples, style: dict[str, Any]) -> list[Any]:
        """Find the number of rounds on held-out rows. Then, unless drafting, train on all rows."""
        lightgbm, settings = _lightgbm(), _settings(data, style, self.seed)
        categorical = np.flatnonzero(data.levels).tolist()
        rows = lightgbm.Dataset(
            z, y, weight=data.relative_weight, categorical_feature=categorical, params=settings
        )
        rounds = _ROUNDS_UNTUNED
        if splits := holdouts(data, 100 if self.draft else 1500, self.seed):
            stop = lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-5)
            tuned = lightgbm.cv(
                settings, rows, _MOST_ROUNDS, splits, callbacks=[stop], return_cvbooster=True
            )["cvbooster"]
            if self.draft:
                return list(tuned.boosters)
            # More rows bear a few more rounds.
            rounds = round(1.1 * tuned.best_iteration) if tuned.best_iteration > 0 else _MOST_ROUNDS
        repeats = 1 if self.draft else int(np.clip(20_000 // (len(data) * max(data.classes, 2)), 1, 3))
        seeds = range(self.seed, self.seed + repeats)
        return [lightgbm.train(settings | {"seed": seed}, rows, rounds) for seed in seeds]


def _settings(data: Examples, style: dict[str, Any], seed: int) -> dict[str, Any]:
    settings = _COMMON | style | {"seed": seed, "data_random_seed": seed}
    settings["min_data_in_leaf"] = 3 if "extra_trees" in style else min(10, 2 + len(data) // 20)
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
