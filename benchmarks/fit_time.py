"""The whole of `gapfit fit` on support2.csv, against five folds of HistGradientBoosting.

Both use every core, or as many as OMP_NUM_THREADS allows. The command's time includes starting
Python. The two take turns, and the best of three counts, which leaves out compiling.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from accuracy import boosting, real
from harness import data_file, print_table, seconds
from sklearn.model_selection import StratifiedKFold

from gapfit.numerics.threads import thread_count


def fit_boosting(X, y):
    for train, _ in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        boosting(classes=True).fit(X.iloc[train], y.iloc[train])


def fit_gapfit(sizes):
    with TemporaryDirectory() as folder:
        data, model = data_file("tables/support2.csv"), Path(folder, "model.gapfit")
        command = [sys.executable, "-m", "gapfit", "fit", data, "--target", "hospdead", "-o", model]
        subprocess.run(command, check=True, capture_output=True)
        sizes.append(model.stat().st_size)


if __name__ == "__main__":
    X, y = real("support2")
    sizes = []
    runs = lambda: fit_boosting(X, y), lambda: fit_gapfit(sizes)
    turns = [[seconds(run) for run in runs] for _ in range(3)]
    theirs, ours = map(min, zip(*turns, strict=True))
    print_table(
        ("threads", "HistGradientBoosting, 5 folds", "`gapfit fit`", "ratio", "model file"),
        [
            (
                thread_count(),
                f"{theirs:.1f} s",
                f"{ours:.1f} s",
                f"**{ours / theirs:.1f}**",
                f"{sizes[0] / 1e6:.1f} MB",
            )
        ],
    )
