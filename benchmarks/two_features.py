"""The two-feature study of examples/, against the same study measured without gapfit.

Each figure is the mean squared error over five seeds, with 5,000 training and 10,000 test rows.
"""

from pathlib import Path
from runpy import run_path

import numpy as np
from harness import print_table
from joblib import Parallel, delayed

import gapfit

STUDY = run_path(Path(__file__).parents[1] / "examples" / "two_features.py")
STRATEGIES, LEARNERS, simulate = (STUDY[name] for name in ("STRATEGIES", "LEARNERS", "simulate"))

# The same study, measured without gapfit.
REFERENCE = {
    ("SVR", "MCAR"): (0.46, 0.41, 0.41, 0.41),
    ("SVR", "MAR"): (0.79, 0.70, 0.69, 0.70),
    ("SVR", "MNAR"): (0.33, 0.46, 0.13, 0.14),
    ("tree", "MCAR"): (0.61, 0.98, 0.61, 0.67),
    ("tree", "MAR"): (0.99, 1.63, 1.00, 1.14),
    ("tree", "MNAR"): (0.20, 0.75, 0.20, 0.20),
}


def errors(learner, mechanism, seed):
    rng = np.random.default_rng(seed)
    training, (X, y) = simulate(5000, mechanism, rng), simulate(10_000, mechanism, rng)
    models = (gapfit.GapRegressor(LEARNERS[learner], s).fit(*training) for s in STRATEGIES)
    return [np.mean((model.predict(X) - y) ** 2) for model in models]


def rows():
    furthest = 0.0
    for case, reference in REFERENCE.items():
        measured = np.mean(Parallel(-1)(delayed(errors)(*case, seed) for seed in range(5)), axis=0)
        furthest = max(furthest, np.abs(measured / reference - 1).max())
        yield *case, *(f"{a:.2f} ({b:.2f})" for a, b in zip(measured, reference, strict=True))
    yield "**furthest from the reference**", f"**{furthest:.1%}**", "", "", "", ""


if __name__ == "__main__":
    print_table(("learner", "gaps", *STRATEGIES), rows())
