"""Bringing models from files of earlier formats up to date."""

from typing import Any

import numpy as np

from gapfit.impute.imputer import GapImputer
from gapfit.numerics.bounds import Bounds
from gapfit.predict.estimators import GapPredictor
from gapfit.predict.outages.familiarity import Familiarity, gap_codes
from gapfit.predict.outages.survivor import Survivor


def migrated(model: Any, version: int) -> Any:
    """The model, changed in place so that it gives the answers that it always gave."""
    if version < 2 and isinstance(model, GapPredictor):
        # Format 1 says only whether a column had gaps, and has no defences against new ones.
        had_gaps = np.array([column.has_gaps for column in model.schema_.used])
        shares = np.where(had_gaps, np.nan, 0.0)
        familiarity = Familiarity(
            gap_codes(model.schema_), shares, had_gaps, knows_empty_rows=False
        )
        model.model_, model.outlook_ = Survivor(vars(model)["model_"], familiarity), None
    if version < 2 and isinstance(model, GapImputer):
        # Nor does it hold an imputer's errors, or the ranges of skewed columns.
        columns = len(model.schema_.used)
        model.tails_, model.library_ = Bounds.endless(columns), "polars"
        model.unfilled_ = np.zeros(columns, bool)
        model.time_model_ = model.doubt_ = model.census_ = None
    return model
