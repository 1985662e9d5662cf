"""One training set, and the fills that strategies learn from it and share."""

from time import perf_counter

import numpy as np

from gapfit.impute.gaussian import TableGaussian
from gapfit.learners.examples import Examples
from gapfit.numerics.bounds import Bounds
from gapfit.numerics.scaling import Scaling


class Training:
    """The rows of one fold, or of the final fit. The fills never see the target."""

    def __init__(self, data: Examples, seed: int) -> None:
        self.data = data
        self.seed = seed
        # NaN leaves an unknown level as it is.
        self.means = np.where(data.levels == 0, Scaling.of(data.x, data.weight).mean, np.nan)
        # Fills stay in this range, since an estimator may take logs or refuse negative values.
        self.range = Bounds.range_of(data.x)
        self.seconds_saved = 0.0
        self._gaussian: TableGaussian | None = None
        self._gaussian_seconds = 0.0

    def gaussian(self) -> TableGaussian:
        """The joint Gaussian, fitted once. Each reuse adds what it took to `seconds_saved`."""
        if self._gaussian is None:
            start, rng = perf_counter(), np.random.default_rng(self.seed)
            self._gaussian = TableGaussian.fit(self.data.x, self.data.levels, rng)
            self._gaussian_seconds = perf_counter() - start
        else:
            self.seconds_saved += self._gaussian_seconds
        return self._gaussian
