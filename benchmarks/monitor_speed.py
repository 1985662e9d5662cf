"""The cost of following rows in time, on one thread, at 52 sensors with a tenth of the cells lost.

The feed is timed beside release 0.3.0, which is taken from git.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from harness import ROOT, data_file, print_table, released_source, seconds
from scipy.signal import lfilter

import gapfit

rng = np.random.default_rng(0)


def simulated(rows, sensors=52):
    """Ten slow factors, and noise that wanders a little."""
    loadings = np.random.default_rng(1).normal(size=(10, sensors))
    factors = lfilter([0.3], [1, -0.95], rng.normal(size=(rows, 10)), axis=0)
    noise = lfilter([0.8], [1, -0.5], rng.normal(size=(rows, sensors)), axis=0)
    return pd.DataFrame(100 + factors @ loadings + noise).add_prefix("s").round(3)


def hide(table):
    return table.mask(rng.random(table.shape) < 0.1)


def in_memory():
    normal, later = (pd.read_csv(data_file(f"plant/tep/{n}.csv")) for n in ("d00", "d00_te"))
    cases = {
        "simulated": (simulated(2000), simulated(30_000)),
        "Tennessee Eastman, 30 times over": (normal, pd.concat([later] * 30)),
        "simulated, 500 sensors": (simulated(1000, 500), simulated(1000, 500)),
    }
    for name, (training, rows) in cases.items():
        rows, models = hide(rows), [gapfit.PCA(ordered=o, n_jobs=1) for o in (False, True)]
        calls = [partial(model.fit(training).monitor, rows) for model in models]
        by_row, in_time = np.min([[seconds(call) for call in calls] for _ in range(4)], axis=0)
        yield name, f"{1e6 * in_time / len(rows):,.0f} µs", f"{in_time / by_row:.2f}"


def piped(source, folder, lines):
    """Seconds and peak megabytes for so many lines."""
    hide(simulated(lines)).to_csv(folder / "lines.csv", index=False)
    command = [sys.executable, "-m", "gapfit", "monitor", "plant.gapfit", "-"]
    with (folder / "lines.csv").open() as given:
        start, quiet = perf_counter(), subprocess.DEVNULL
        process = subprocess.Popen(
            command, stdin=given, stdout=quiet, stderr=quiet, cwd=folder, env=environment(source)
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"gapfit monitor failed, from {source}.")
    return perf_counter() - start, usage.ru_maxrss / 1000


def environment(source):
    return os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}


def feeds(folder):
    released = released_source(folder)
    simulated(2000).to_csv(folder / "normal.csv", index=False)
    versions = {"0.3.0": (released, 2000, 8000), "now": (ROOT / "src", 50_000, 200_000)}
    for name, (source, few, many) in versions.items():
        fit = [sys.executable, "-m", "gapfit", "pca", "normal.csv", "-o", "plant.gapfit"]
        subprocess.run(fit, cwd=folder, env=environment(source), capture_output=True, check=True)
        piped(source, folder, 200)  # It compiles what fitting did not.
        (short, small), (long, large) = (piped(source, folder, lines) for lines in (few, many))
        yield name, f"{(many - few) / (long - short):,.0f}", f"{small:.0f} MB, {large:.0f} MB"


if __name__ == "__main__":
    warnings.simplefilter("ignore", gapfit.GapfitWarning)
    with tempfile.TemporaryDirectory() as scratch:
        header = "`monitor -`", "lines a second", "memory, and for four times the lines"
        print_table(header, feeds(Path(scratch)))
    print()
    print_table(("`monitor`", "a row in time", "over row by row"), in_memory())
