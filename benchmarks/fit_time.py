"""The processor time of a fit and the loss after it, against release 0.3.0 from git, on one thread.

Each table is fitted on two thirds of its rows, and scored on the rest: intact, and without each of
the three columns that matter most to LightGBM and without the top two. Name efforts to try
just those.
"""

import json
import os
import subprocess
import sys
import warnings
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
from accuracy import default, tables_with_gaps
from harness import print_table, released_source
from outages import lightgbm, row_losses, splits
from scipy.stats import gmean
from sklearn.datasets import make_regression

import gapfit

WIDE = "simulated, 500×100"


def tables():
    yield from tables_with_gaps()
    X, y = make_regression(750, 100, n_informative=20, noise=50, random_state=0)
    X = pd.DataFrame(X).rename(columns=str)
    yield WIDE, X.mask(np.random.default_rng(0).random(X.shape) < 0.1), pd.Series(y), False


def measure(X, y, classes, options):
    """The seconds, the loss, the geometric mean loss in outages, and the intervals' coverage."""
    train, test = next(splits(X, y, classes))
    (X, y), (X_test, y_test) = ((X.iloc[rows], y.iloc[rows]) for rows in (train, test))
    peer = lightgbm(classes).set_params(n_estimators=20, importance_type="gain")
    peer.fit(X.set_axis(range(X.shape[1]), axis=1), y)
    top = X.columns[np.argsort(-peer.feature_importances_)].tolist()
    start = process_time()
    model = default(classes).set_params(n_jobs=1, **options).fit(X, y)
    seconds = process_time() - start
    cases = [X_test.drop(columns=lost) for lost in ([], top[:1], top[1:2], top[2:3], top[:2])]
    intact, *others = (row_losses(model, rows, y_test, classes).mean() for rows in cases)
    bounds = () if classes else map(model.predict_interval, cases)
    covered = [np.mean((b[:, 0] <= y_test) & (y_test <= b[:, 1])) for b in bounds]
    outage = gmean(others) ** (1 if classes else 0.5)
    return seconds, intact, outage, np.mean(covered) if covered else np.nan


def warm_up():
    warnings.simplefilter("ignore", gapfit.GapfitWarning)  # Columns are absent on purpose.
    _, X, y, classes = next(tables())
    default(classes).fit(X[:400], y[:400])  # To compile.


def serve():
    """As the release, measure the next table for each line of input."""
    for _, *table in tables():
        input()
        print(json.dumps(measure(*table, {})), flush=True)


def in_turns(efforts):
    """Each table by the release and then at each effort, so that all meet the same machine."""
    results = defaultdict(dict)
    with TemporaryDirectory() as folder:
        variables = os.environ | {"PYTHONPATH": str(released_source(Path(folder)))}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, __file__, "-"], env=variables, **pipes) as release:
            for name, *table in tables():
                print(file=release.stdin, flush=True)
                results[None][name] = json.loads(release.stdout.readline())
                for effort in efforts:
                    results[effort][name] = measure(*table, {"effort": effort})
    return results.pop(None), results


def rows(before, after):
    ratios = {name: np.divide(after[name], before[name]) for name in before}

    def figures(ratio):
        return f"{1 / ratio[0]:.1f}", f"{ratio[1]:.3f}", f"{ratio[2]:.3f}"

    for name, (seconds, *_, covered) in after.items():
        coverage = "" if np.isnan(covered) else f"{covered:.1%} ({before[name][3]:.1%})"
        yield name, f"{seconds:.1f}", *figures(ratios[name]), coverage
    real = gmean([ratio[:3] for name, ratio in ratios.items() if name != WIDE])
    yield "**geometric mean of the real**", "", *(f"**{text}**" for text in figures(real)), ""


if __name__ == "__main__":
    warm_up()
    if sys.argv[1:] == ["-"]:
        sys.exit(serve())
    before, after = in_turns(sys.argv[1:] or ("normal", "quick", "thorough"))
    for effort, results in after.items():
        header = effort, "seconds", "times as fast", "loss", "in outages", "90% cover (0.3.0)"
        print_table(header, rows(before, results))
        print()
