"""How far each path is from copying its input, how time grows with rows, and the time to start.

The data are 52 simulated columns. Everything gets one thread, and is timed by the processor's time,
unless a row says otherwise. Name parts to run only those: copies, others, first-runs, growth. A
part of a row's name after `copies=`, such as `copies=monitor`, picks those rows.

First runs are timed beside release 0.3.0, which is taken from git.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import compileall
import resource
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
from harness import ROOT, print_table, released_source, seconds, sensors
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import gapfit

ROWS = 500_000
truth, X = sensors(ROWS)
y = (truth - 100) @ np.linspace(-1, 1, 52)


@cache
def imputer():
    return gapfit.GapImputer("gaussian").fit(X[:50_000])


@cache
def pca():
    return gapfit.PCA().fit(X[:50_000])


@cache
def regressor():
    return gapfit.GapRegressor().fit(X[:1000], y[:1000])


def cpu_seconds(work, repeats=1):
    """The least processor time of several runs, that of any child processes included."""

    def clock():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return process_time() + children.ru_utime + children.ru_stime

    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def against_a_copy(chosen=""):
    lost, sparse = truth.copy(), sensors(ROWS, rate=0.85)[1]
    lost[:, [3, 9, 20, 31, 44]] = np.nan
    frame = pl.DataFrame(X, [f"x{j}" for j in range(52)], orient="row").fill_nan(None)
    for name, model, method, data, repeats in [
        ("Gaussian `fill`, 10% scattered gaps", imputer, "fill", X, 9),
        ("the same five columns lost", imputer, "fill", lost, 9),
        ("no gaps", imputer, "fill", truth, 9),
        ("85% gaps", imputer, "fill", sparse, 5),
        ("10%, float32", imputer, "fill", X.astype(np.float32), 9),
        ("10%, a polars frame", imputer, "fill", frame, 9),
        ("Gaussian `interval`, 10%", imputer, "interval", X, 5),
        ("`PCA.fill`, 10%", pca, "fill", X, 5),
        ("`PCA.transform`, 10%", pca, "transform", X, 5),
        ("`PCA.monitor`, 10%", pca, "monitor", X, 5),
        ("`PCA.monitor`, five columns lost", pca, "monitor", lost, 3),
        ("`GapRegressor.predict`, 10%", regressor, "predict", X, 2),
    ]:
        if chosen in name:
            work = partial(getattr(model(), method), data)
            copying = (data if isinstance(data, np.ndarray) else X).copy
            turns = [(cpu_seconds(work), cpu_seconds(copying, 3)) for _ in range(repeats)]
            ours, copy = 1000 * np.min(turns, axis=0)
            yield name, f"{ours:,.0f} ms", f"{copy:.0f} ms", f"**{ours / copy:.1f}**"


def other_ratios():
    def on_threads(count):
        os.environ["OMP_NUM_THREADS"] = count
        return seconds(lambda: imputer().fill(X))

    # In turns, so that both meet the same moods of the machine.
    two, one = np.min([[on_threads("2"), on_threads("1")] for _ in range(25)], axis=0)
    yield (
        "Gaussian `fill` on two threads, by the clock",
        f"{1000 * two:.0f} ms",
        f"one: {1000 * one:.0f} ms",
        f"**{one / two:.2f}** times as fast",
    )

    peer, row = IterativeImputer(random_state=0).fit(X[:2000]), X[:1]
    ours = cpu_seconds(lambda: [imputer().transform(row) for _ in range(100)], 9) / 100
    theirs = cpu_seconds(lambda: peer.transform(row), 9)
    yield (
        "one row",
        f"{1e6 * ours:.0f} µs",
        f"IterativeImputer: {1000 * theirs:.0f} ms",
        f"**{theirs / ours:,.0f}** times as fast",
    )

    def starting(*command):
        return cpu_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 15)

    numpy = starting(sys.executable, "-c", "import numpy")
    for options in (["--help"], ["fill", "--help"]):
        ours = starting(Path(sys.executable).with_name("gapfit"), *options)
        yield (
            f"`gapfit {' '.join(options)}`",
            f"{1000 * ours:.0f} ms",
            f"`import numpy`: {1000 * numpy:.0f} ms",
            f"**{ours / numpy:.2f}** times as long",
        )


def installed_copies(folder):
    """The sources of 0.3.0 and of today, with their bytecode, as pip leaves them."""
    released = released_source(folder)
    shutil.copytree(ROOT / "src", folder / "now", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(folder, quiet=1)
    return {"0.3.0": released, "now": folder / "now"}


def first_runs():
    """`gapfit fill` on 150 rows of six numbers and a category, first with nothing compiled."""
    with tempfile.TemporaryDirectory() as name:
        folder, kinds = Path(name), np.array([None, "low", "middle", "high"])
        kind = kinds[(1 + np.digitize(truth[:150, 6], [98, 102])) * ~np.isnan(X[:150, 6])]
        table = pl.DataFrame(X[:150, :6].round(2)).fill_nan(None)
        table.with_columns(kind=pl.Series(kind.tolist())).write_csv(folder / "in.csv")
        sources = installed_copies(folder)

        def run(version, cache):
            command = [sys.executable, "-m", "gapfit", "fill", "in.csv", "-o", "out.csv"]
            places = {"PYTHONPATH": str(sources[version]), "NUMBA_CACHE_DIR": str(folder / cache)}
            options = {"cwd": folder, "env": os.environ | places, "capture_output": True}
            return cpu_seconds(lambda: subprocess.run(command, check=True, **options))

        # In turns, so that both meet the same moods of the machine.
        firsts = np.min([[run(v, f"cache{turn}") for v in sources] for turn in range(2)], axis=0)
        laters = np.min([[run(v, "cache0") for v in sources] for _ in range(3)], axis=0)
        for version, first, later in zip(sources, firsts, laters, strict=True):
            yield version, f"{first:.1f} s", f"{later:.1f} s", f"**{first / later:.1f}**"


def growth():
    for name, work, rows, repeats in [
        ("Gaussian `fill`", lambda n: imputer().fill(X[:n]), ROWS, 9),
        ("`PCA.monitor`", lambda n: pca().monitor(X[:n]), ROWS, 2),
        ("`GapRegressor.predict`", lambda n: regressor().predict(X[:n]), ROWS // 5, 3),
        ("Gaussian `fit`", lambda n: gapfit.GapImputer("gaussian").fit(X[:n]), ROWS, 2),
        ("`PCA.fit`", lambda n: gapfit.PCA().fit(X[:n]), ROWS, 2),
        (
            "`GapRegressor.fit`, 12 columns",
            lambda n: gapfit.GapRegressor().fit(X[:n, :12], y[:n]),
            ROWS // 10,
            1,
        ),
    ]:
        few, many = (cpu_seconds(lambda: work(n), repeats) for n in (rows // 10, rows))  # noqa: B023
        yield name, f"{rows:,}", f"{many:.3g} s", f"{few:.3g} s", f"**{many / few:.1f}**"


PARTS = {
    "copies": ([f"{ROWS:,}×52", "time", "`X.copy()`", "ratio"], against_a_copy),
    "others": (["job", "time", "against", "ratio"], other_ratios),
    "first-runs": (["`gapfit fill`", "first run", "second run", "ratio"], first_runs),
    "growth": (["job", "rows", "time", "on a tenth", "ratio"], growth),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part, *chosen in (argument.split("=", 1) for argument in sys.argv[1:] or PARTS):
        if part not in PARTS:
            sys.exit(f"There is no part {part!r}: choose from {', '.join(PARTS)}.")
        header, rows = PARTS[part]
        print_table(header, rows(*chosen))
        print()
