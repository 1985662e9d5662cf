"""The Gaussian imputer's fit against IterativeImputer's.

The data are 52 simulated columns with a tenth of the cells hidden. Both sides get one thread.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import warnings

import numpy as np
from harness import print_table, seconds, sensors
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import gapfit


def rows():
    truth, X = sensors(50_000)
    ours, theirs = gapfit.GapImputer(method="gaussian"), IterativeImputer(random_state=0)

    our_time, their_time = seconds(lambda: ours.fit(X), 3), seconds(lambda: theirs.fit(X))
    speedup = f"**{their_time / our_time:.0f} times faster**"
    yield "fit 50,000×52", f"{our_time:.2f} s", f"IterativeImputer {their_time:.0f} s", speedup

    a, b = (np.sqrt(np.mean((m.transform(X) - truth)[np.isnan(X)] ** 2)) for m in (ours, theirs))
    yield (
        "its RMSE on the hidden cells",
        f"{a:.4f}",
        f"IterativeImputer {b:.4f}",
        f"**{a / b:.4f}**",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    print_table(("job", "gapfit", "against", "ratio"), rows())
