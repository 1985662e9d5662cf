"""The two-feature study: four strategies, two learners, and three ways for X1 to go missing.

X0 and X1 are standard normal with correlation −0.3, and Y = X0 + X1 + X0·X1 plus noise of SD 0.05.
All the data is simulated.

Usage: python examples/two_features.py FOLDER [TRAINING_ROWS]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy.stats import norm
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import gapfit

MECHANISMS = ("MCAR", "MAR", "MNAR")
STRATEGIES = ("mean", "learn", "mark", "pattern")
LEARNERS = {"SVR": SVR(), "tree": DecisionTreeRegressor(max_depth=18)}
LINES = (("#0072B2", "-"), ("#E69F00", "--"), ("#009E73", "-."), ("#CC79A7", ":"))
CORRELATION, NOISE, TEST_ROWS = -0.3, 0.05, 10_000

# From the study as first published, which tested on 500 rows.
PUBLISHED = {
    ("SVR", "MCAR"): (0.22, 0.23, 0.22, 0.22),
    ("SVR", "MAR"): (0.65, 0.59, 0.59, 0.60),
    ("SVR", "MNAR"): (0.31, 0.50, 0.11, 0.11),
    ("tree", "MCAR"): (0.32, 0.87, 0.31, 0.34),
    ("tree", "MAR"): (1.15, 2.39, 1.15, 1.45),
    ("tree", "MNAR"): (0.18, 0.84, 0.18, 0.19),
}


def simulate(rows, mechanism, rng):
    X = rng.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], rows)
    y = X[:, 0] + X[:, 1] + X[:, 0] * X[:, 1] + rng.normal(0, NOISE, rows)
    chance = {"MCAR": 0.2, "MAR": 0.4 * (X[:, 0] >= 0), "MNAR": 0.4 * (X[:, 1] >= 0)}[mechanism]
    X[rng.random(rows) < chance, 1] = np.nan
    return X, y


def hidden_x1(x0, mechanism):
    """Given X0: the chance that X1 is hidden, and then its mean and variance."""
    mean, variance = CORRELATION * x0, 1 - CORRELATION**2
    if mechanism != "MNAR":
        return {"MCAR": 0.2, "MAR": 0.4 * (x0 >= 0)}[mechanism], mean, variance
    cut = -mean / np.sqrt(variance)  # Only the part above zero goes missing.
    ratio = norm.pdf(cut) / norm.sf(cut)
    return (
        0.4 * norm.sf(cut),
        mean + np.sqrt(variance) * ratio,
        variance * (1 + cut * ratio - ratio**2),
    )


def least_possible(mechanism):
    """X1 acts on Y with the slope 1 + X0, which scales what is not known of it."""
    x0 = np.linspace(-8, 8, 16_000)
    chance, _, variance = hidden_x1(x0, mechanism)
    return NOISE**2 + np.trapezoid(norm.pdf(x0) * chance * variance * (1 + x0) ** 2, x0)


def three_panels(height):
    figure = Figure((12, height), layout="constrained")
    return figure, dict(zip(MECHANISMS, figure.subplots(1, 3, sharey=True), strict=True))


def study(learner, rows, folder):
    """Draw the learner's predictions without X1, and return its table's lines."""
    header = f"| gaps | {' | '.join(STRATEGIES)} | least possible |"
    lines, (figure, panels) = [f"## {learner}", "", header, "|---" * 6 + "|"], three_panels(4)
    x0 = np.linspace(-2.5, 2.5, 200)
    for mechanism, ax in panels.items():
        rng, cells = np.random.default_rng(0), []
        training, (X, y) = simulate(rows, mechanism, rng), simulate(TEST_ROWS, mechanism, rng)
        for strategy, published, (colour, dashes) in zip(
            STRATEGIES, PUBLISHED[learner, mechanism], LINES, strict=True
        ):
            model = gapfit.GapRegressor(LEARNERS[learner], strategy).fit(*training)
            squares = (model.predict(X) - y) ** 2
            cells.append(
                f"{squares.mean():.2f} ± {squares.std() / np.sqrt(len(y)):.2f} ({published:.2f})"
            )
            with warnings.catch_warnings(action="ignore", category=gapfit.GapfitWarning):
                curve = model.predict(np.column_stack([x0, np.full(len(x0), np.nan)]))
            ax.plot(x0, curve, dashes, color=colour, linewidth=1.3, label=strategy)
        ax.plot(x0, x0 + (1 + x0) * hidden_x1(x0, mechanism)[1], "black", label="exact expectation")
        ax.set(title=mechanism, xlabel="X0")
        lines.append(f"| {mechanism} | {' | '.join(cells)} | {least_possible(mechanism):.3f} |")
    panels["MCAR"].set_ylabel("prediction when X1 is missing")
    panels["MCAR"].legend(frameon=False)
    figure.savefig(folder / f"{learner}.png")
    return [*lines, "", f"![{learner}'s predictions]({learner}.png)", ""]


def main(folder, rows):
    folder.mkdir(parents=True, exist_ok=True)
    figure, panels = three_panels(4.4)
    for mechanism, ax in panels.items():
        X, _ = simulate(1000, mechanism, np.random.default_rng(0))
        gapfit.plot.scatter(pl.DataFrame(X, ["X0", "X1"]), "X0", "X1", ax).set_title(mechanism)
    figure.savefig(folder / "gaps.png")
    lines = [
        "# The two-feature study",
        "",
        "Y = X0 + X1 + X0·X1 + noise, on simulated rows. X1 is hidden in 20% of them: at random "
        "(MCAR), where X0 is positive (MAR), or where X1 is positive itself (MNAR).",
        "",
        "![Where X1 goes missing](gaps.png)",
        "",
        f"The tables give the mean squared error on {TEST_ROWS:,} rows after training on {rows:,}, "
        "with its standard error. In brackets is the published figure, from only 500 test rows. By "
        "chance, its MCAR row lies below the least possible error.",
        "",
        *(line for learner in LEARNERS for line in study(learner, rows, folder)),
        "## Why MAR is harder than MCAR",
        "",
        "Both hide a fifth of X1, and neither gap says anything of its value. But X1 acts on Y "
        f"with the slope 1 + X0, so a hidden row costs {1 - CORRELATION**2:.2f}·(1 + X0)². MAR "
        "hides X1 just where that slope is steep, and so the least possible error is "
        f"{least_possible('MAR'):.3f} against {least_possible('MCAR'):.3f}. Under MNAR the gap "
        "itself says that X1 is positive, which `mark` and `pattern` use and `learn` throws away.",
    ]
    (folder / "README.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"Wrote the study to {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 5000)
