"""The base of every estimator that takes a table."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gapfit.tables.encoded import Encoded
from gapfit.tables.frames import FrameTable, as_table
from gapfit.tables.markers import GapMarkers
from gapfit.tables.schema import Schema


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """What scikit-learn asks of an estimator that takes tables with gaps and text."""

    schema_: Schema
    gap_markers_ = GapMarkers()
    """What the command line was told about the training file, and applies to later files."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> Any:
        if not self.schema_.named:
            raise AttributeError("feature_names_in_ is set only by fitting on a frame.")
        return np.array(self.schema_.names, dtype=object)

    @property
    def set_aside_(self) -> dict[str, str]:
        return self.schema_.set_aside

    def _encode(self, X: Any, as_fitted: bool = False, lost: Collection[str] = ()) -> Encoded:
        """Match X to the fitted columns. `as_fitted` also gives a frame their layout.

        The columns named in `lost` are not read, as if they were absent.
        """
        check_is_fitted(self, "schema_")
        table, schema = as_table(X), self.schema_
        positions = schema.locate(table, type(self).__name__, lost)
        if as_fitted and isinstance(table, FrameTable):
            table, positions = table.arranged(positions, schema.names), list(range(len(positions)))
        return Encoded(schema, table, positions, schema.encode(table, positions))


def seed_from(random_state: Any) -> int:
    """One seed from anything that scikit-learn takes as `random_state`."""
    return int(check_random_state(random_state).randint(2**30))
