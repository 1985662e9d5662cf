"""GapImputer: tables in, filled tables out."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gapfit.errors import GapfitError, listed, warn
from gapfit.impute.gaussian import TableGaussian
from gapfit.numerics.domains import Domains
from gapfit.tables.cells import gaps_of
from gapfit.tables.columns import reasons
from gapfit.tables.estimator import TableEstimator, seed_from
from gapfit.tables.frames import ArrayTable, FrameTable, Patch, Table, as_table
from gapfit.tables.schema import Schema

METHODS = ("auto", "gaussian")


class GapImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Fill each gap from the other values in its row.

    Numbers get their conditional mean, and text and categories their likeliest level. Columns of
    whole numbers stay whole, and columns that were never negative stay so. Ids, dates, free text
    and columns with no values are passed through, with a warning if they have gaps.

    Parameters
    ----------
    method : {"auto", "gaussian"}, default="auto"
        ``"gaussian"`` fits one joint Gaussian by EM, with shrinkage chosen from the data.
        ``"auto"`` is the best method available, which is that one.
    random_state : int or None, default=0
        Picks the cells that are hidden to choose the shrinkage.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting on a frame.
    set_aside_ : dict
        For each column that is neither used nor filled, the reason.

    Examples
    --------
    >>> import numpy as np
    >>> celsius = np.arange(0, 100, 5)
    >>> imputer = GapImputer().fit(np.column_stack([celsius, celsius * 9 // 5 + 32]))
    >>> imputer.transform([[30, np.nan], [np.nan, 122]])
    array([[ 30.,  86.],
           [ 50., 122.]])
    """

    def __init__(self, method: str = "auto", *, random_state: Any = 0) -> None:
        self.method = method
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns of X, an array or a frame, go together. y is ignored."""
        if self.method not in METHODS:
            raise GapfitError(f"There is no method {self.method!r}: choose {listed(METHODS)}.")
        schema, x = Schema.learn(as_table(X, least_rows=1))
        rng = np.random.default_rng(seed_from(self.random_state))
        self.model_ = TableGaussian.fit(x, schema.level_counts, rng)
        self.domains_ = Domains.of(x)
        self.schema_ = schema
        return self

    def transform(self, X: Any) -> Any:
        """Exactly the fitted columns, in fitted order, with their gaps filled."""
        table, positions = self._locate(X)
        if isinstance(table, FrameTable):
            table = table.arranged(positions, self.schema_.names)
        return self._filled(table, list(range(len(positions))))

    def fill(self, X: Any) -> Any:
        """X as it is laid out, extra columns included, with the fitted columns' gaps filled."""
        return self._filled(*self._locate(X))

    def _locate(self, X: Any) -> tuple[Table, list[int | None]]:
        check_is_fitted(self, "schema_")
        table = as_table(X)
        return table, self.schema_.locate(table, type(self).__name__)

    def _filled(self, table: Table, positions: list[int | None]) -> Any:
        schema = self.schema_
        x = schema.encode(table, positions)
        filled = self.model_.fill(x)
        self.domains_.confine(x, filled)
        if isinstance(table, ArrayTable) and schema.is_plain(table):
            is_float = table.array.dtype.kind == "f"
            return filled.astype(table.array.dtype, copy=False) if is_float else table.array.copy()

        patches = {}
        for column, position, given, fills in zip(
            schema.used, schema.of_used(positions), x.T, filled.T, strict=True
        ):
            if position is not None and len(rows := np.flatnonzero(np.isnan(given))):
                patches[position] = Patch(rows, column.decode(fills[rows]))
        if unfilled := [
            column
            for column, position in zip(schema.columns, positions, strict=True)
            if column.set_aside and position is not None and gaps_of(table.cells(position)).any()
        ]:
            warn(f"Gaps that cannot be estimated are left in {reasons(unfilled)}.")
        return table.patched(patches)
