"""Compiling every kernel at one go, as when an image is built."""

import numpy as np

from gapfit.latent.pca import PCA
from gapfit.notices import collected_notices
from gapfit.numerics.warm_up import warm_up


def compile_everything() -> None:
    """The loops for rows in time take a model's whole state, so a small model is fitted."""
    warm_up()
    rng = np.random.default_rng(0)
    x = np.sin(np.arange(300) / 9)[:, None] + rng.normal(scale=0.1, size=(300, 3))
    x[100:105, 0] = np.nan
    with collected_notices():
        PCA(1, ordered=True).fit(x).repair(x)
