"""GapImputer: tables in, filled tables out."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from gapfit.errors import GapfitError, listed
from gapfit.impute.gaussian import TableGaussian
from gapfit.impute.pls import TablePLS
from gapfit.latent.replaceability import Groups, Judge, measured_rsd, single_rsd
from gapfit.numerics.arrays import Floats, Indices
from gapfit.numerics.bounds import Bounds
from gapfit.numerics.domains import Domains
from gapfit.tables.encoded import Encoded
from gapfit.tables.estimator import TableEstimator, seed_from
from gapfit.tables.frames import as_table
from gapfit.tables.results import table_of_records
from gapfit.tables.schema import Schema

METHODS: dict[str, type[TableGaussian | TablePLS]] = {
    "auto": TableGaussian,
    "gaussian": TableGaussian,
    "pls": TablePLS,
}


class GapImputer(OneToOneFeatureMixin, TransformerMixin, TableEstimator):  # type: ignore[misc]
    """Fill each gap from the other values in its row.

    Numbers get their conditional mean, and text and categories their likeliest level. Columns of
    whole numbers stay whole, and columns that were never negative stay so. Ids, dates, free text
    and columns with no values are passed through, with a warning if they have gaps. A reading far
    outside all that fitting saw is kept, but not used to fill its row, with a warning.

    Parameters
    ----------
    method : {"auto", "gaussian", "pls"}, default="auto"
        ``"gaussian"`` fits one joint Gaussian by EM, with shrinkage chosen from the data.
        ``"pls"`` replaces each number by a PLS regression on the other columns. ``"auto"`` is the
        best method available, which is the Gaussian one.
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
        self.model_ = METHODS[self.method].fit(x, schema.level_counts, rng)
        self.domains_ = Domains.of(x)
        self.reach_ = Bounds.reach_of(x, among=schema.level_counts == 0)
        self.schema_ = schema
        return self

    def transform(self, X: Any) -> Any:
        """Exactly the fitted columns, in fitted order, with their gaps filled."""
        return self._filled(self._encode(X, as_fitted=True))

    def fill(self, X: Any) -> Any:
        """X as it is laid out, extra columns included, with the fitted columns' gaps filled."""
        return self._filled(self._encode(X))

    def replaceability(self, X: Any, groups: Groups = None) -> Any:
        """How well each number column of X can be estimated when it is lost.

        X should be rows that fitting never saw. `PCA.replaceability` describes the table.
        """
        encoded = self._encode(X)
        x, numbers = encoded.x, self.schema_.level_counts == 0
        together = partial(measured_rsd, lambda rows: self._estimate(rows)[0], x)
        judge = Judge(single_rsd(together, numbers), together, self.model_.slopes, numbers)
        return table_of_records(judge.verdicts(self.schema_.used_names, groups), encoded.library)

    def _filled(self, encoded: Encoded) -> Any:
        filled, wild = self._estimate(encoded.x)
        encoded.warn_of_wild(wild)
        encoded.warn_of_unused_gaps()
        return encoded.with_fills(filled)

    def _estimate(self, x: Floats) -> tuple[Floats, Indices]:
        filled, wild = self.reach_.fill_without_wild(self.model_.fill, x)
        self.domains_.confine(x, filled)
        return filled, wild
