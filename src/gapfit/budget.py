"""How much a fit may spend."""

from dataclasses import dataclass, replace
from typing import Any

from gapfit.errors import GapfitError, listed


@dataclass(frozen=True)
class Budget:
    """The limits on a fit's work and memory. An estimator passes its `budget` down.

    Only `batches_remembered` and `warm_up_rows` change what a fitted model answers.
    """

    # Tables that are too large for memory.
    sample_cells: int = 5_000_000
    """Of the sample, where passes over all the rows follow. That is 40 MB of floats."""
    large_sample_cells: int = 50_000_000
    """Of the sample, where the model has nothing else."""

    # Gaussians.
    shrinkage_cells: int = 20_000
    """Held out to choose the shrinkage or the rank. A judgement: fewer give noisy scores."""

    # Predictors. Each of these is a judgement that trades accuracy against the time to fit.
    tuning_rows: int = 1500
    """A learner tunes itself on as few folds as hold out so many rows. A fit that only serves
    cross-validation, and has not been tuned, makes do with a twelfth of them."""
    hasty: bool = False
    """Whether even the final models are fitted as those of cross-validation are."""
    boosting_rounds: int = 1000
    """The most rounds that early stopping waits for."""
    comparison_rows: int = 30_000
    """The most rows that strategies are compared on."""
    comparison_folds: int = 5
    """The folds of that comparison."""
    compared_rows: int = 2000
    """Only so many of those are fitted that they hold out this many rows."""
    calibration_folds: int = 5
    """The folds of the simulated outages. If they are the comparison's, its models serve again."""
    outage_folds: int = 2
    """Those folds are merged into about so many, for the fallbacks and the columns' models."""
    calibration_rows: int = 1200
    """Only so many of those folds are fitted that they hold out this many rows."""
    calibration_class_rows: int = 150
    """And this many of the rarest class, whose 90% sets then have a standard error of 2.5%."""
    most_calibration_rows: int = 3000
    """The most of those rows that are used. With none, a fit is not calibrated."""
    random_trials: int = 2000
    """Copies of those rows that lose cells at random."""
    outage_column_models: int = 6
    """The most columns whose draws in an outage come from trees."""
    rehearses_column_models: bool = False
    """Whether the folds get all those too. Without, a rehearsal is a little pessimistic."""
    column_fallbacks: int = 5
    """The most models that are retrained without one column."""
    pair_fallbacks: int = 2
    """The most without a pair of columns."""
    group_fallbacks: int = 1
    """The most without a group of correlated columns."""
    fallback_rows: int = 100_000
    """The most rows that such a model is trained on."""

    # Imputers. Each of these is a judgement that trades accuracy for time.
    held_out_rows: int = 4000
    """That are cross-validated, to choose each column's method and to calibrate intervals."""
    mixture_folds: int = 5
    """Each holds out its rows from a set of mixtures. A fill averages them all."""
    mixture_rows: int = 10_000
    """That train those mixtures."""
    mixture_steps: int = 4
    """Of EM, from a random start. Half as many follow on all the folds' rows."""
    mixture_variables: int = 64
    """The most numbers and levels that the mixtures take."""
    mixture_cells: int = 100_000
    """Of the covariances in one fold's mixtures. The time to fill a row grows with them."""
    mixture_cells_in_time: int = 15_000
    """The same for rows in time, where every trial fits them again, and every cell is estimated."""
    column_rows: int = 40_000
    """That train the trees or the regressor of one column."""
    column_rounds: int = 100
    """Of boosting, for one column's trees."""
    screening_rows: int = 4000
    """On which a few trees must find something, before a longer table's column gets more."""
    tree_columns: int = 200
    """On which the method "auto" tries trees."""
    tree_columns_in_time: int = 12
    """The same for rows in time, where every trial grows the trees again."""
    time_trial_rows: int = 12_000
    """Of each masked copy of the table that a model of rows in time is fitted on."""
    time_trials: int = 16
    """Such copies. A long table needs fewer."""
    sampler_rows: int = 8000
    """That train the model from which a predictor draws a lost column."""

    # PCA, PLS and batches.
    most_factors: int = 48
    """Of the factor model that fills a wide table. A step of EM grows with their square."""
    components_tried: int = 30
    """When PCA or PLS chooses their number. Process models seldom need more."""
    control_limit_rows: int = 3000
    """Held out for the control limits. That leaves some 30 beyond a 99% limit."""
    dynamic_rows: int = 4000
    """The latest, which fit the model of rows in time. It forgets those before them anyway."""
    warm_up_rows: int = 2000
    """That a chunk on a cluster follows before its own: four times that model's memory."""
    batches_held_out: int = 200
    """For a batch model's limits. Each is scored row by row, which takes most of a fit's time."""
    batches_remembered: int = 200
    """By `BatchPCA.watch`, which forgets the one heard from longest ago. It bounds the memory."""

    def at(self, effort: Any) -> "Budget":
        """These limits are those of the "normal" effort."""
        if not (isinstance(effort, str) and effort in _EFFORTS):
            raise GapfitError(f"There is no effort {effort!r}: choose {listed(_EFFORTS)}.")
        return replace(self, **_EFFORTS[effort])


_EFFORTS: dict[str, dict[str, Any]] = {
    "quick": {
        "tuning_rows": 100,
        "hasty": True,
        "comparison_folds": 3,
        "compared_rows": 300,
        "calibration_folds": 3,
        "calibration_rows": 300,
        "calibration_class_rows": 50,
        "outage_folds": 1,
        "most_calibration_rows": 500,
        "random_trials": 300,
        "outage_column_models": 0,
        "column_fallbacks": 2,
        "pair_fallbacks": 0,
        "group_fallbacks": 0,
        "shrinkage_cells": 2000,
    },
    "normal": {},
    "thorough": {
        "tuning_rows": 3000,
        "compared_rows": 30_000,
        "calibration_folds": 10,
        "outage_folds": 10,
        "random_trials": 3000,
        "outage_column_models": 12,
        "rehearses_column_models": True,
        "column_fallbacks": 8,
        "pair_fallbacks": 3,
    },
}
