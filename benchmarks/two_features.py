"""The two-feature study: four strategies, two learners, and three ways for X1 to go missing.

X0 and X1 are standard normal with correlation −0.3, and Y = X0 + X1 + X0·X1 plus noise of SD 0.05.
Each figure is the mean squared error over five seeds, with 5,000 training and 10,000 test rows.
"""

import numpy as np
from harness import print_table
from joblib import Parallel, delayed
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import gapfit

STRATEGIES = ("mean", "learn", "mark", "pattern")
LEARNERS = {"SVR": SVR(), "tree": DecisionTreeRegressor(max_depth=18)}

# The same study, measured without gapfit.
REFERENCE = {
    ("SVR", "MCAR"): (0.46, 0.41, 0.41, 0.41),
    ("SVR", "MAR"): (0.79, 0.70, 0.69, 0.70),
    ("SVR", "MNAR"): (0.33, 0.46, 0.13, 0.14),
    ("tree", "MCAR"): (0.61, 0.98, 0.61, 0.67),
    ("tree", "MAR"): (0.99, 1.63, 1.00, 1.14),
    ("tree", "MNAR"): (0.20, 0.75, 0.20, 0.20),
}


def simulate(rows, mechanism, rng):
    X = rng.multivariate_normal([0, 0], [[1, -0.3], [-0.3, 1]], rows)
    y = X[:, 0] + X[:, 1] + X[:, 0] * X[:, 1] + rng.normal(0, 0.05, rows)
    chance = {"MCAR": 0.2, "MAR": 0.4 * (X[:, 0] >= 0), "MNAR": 0.4 * (X[:, 1] >= 0)}[mechanism]
    X[rng.random(rows) < chance, 1] = np.nan
    return X, y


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
