import os
from pathlib import Path

import numpy as np
import pytest

DATA = Path(os.environ.get("GAPFIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def real():
    """The path of a real data file. The test is skipped where that is absent."""

    def path(name):
        if not (DATA / name).exists():
            pytest.skip(f"the real data file {name} is absent; GAPFIT_DATA names its folder")
        return DATA / name

    return path
