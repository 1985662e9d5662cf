"""PARAFAC for three-way arrays with gaps."""

from sklearn.base import BaseEstimator


class Parafac(BaseEstimator):  # type: ignore[misc]
    """A trilinear model of a three-way array with gaps."""

    def __init__(self, n_components: int = 3) -> None:
        self.n_components = n_components
