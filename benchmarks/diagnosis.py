"""Whether `profile` is quick and finds just what is there, and `ampute` keeps its rate."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import print_table, seconds

import gapfit
from gapfit.report.tables import profile_page


def table(rng, rows, columns):
    """Correlated columns, of which every third is skewed."""
    x = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, columns)) / 3 + rng.normal(
        size=(rows, columns)
    )
    x[:, ::3] = np.exp(x[:, ::3])
    return x


def claims(seed):
    """Whether a table of accidents gets any finding, and whether a planted cause is named."""
    x = table(np.random.default_rng(seed), 1000, 30)
    accidents = gapfit.ampute(x, "mcar", 0.1, range(2, 30), random_state=seed)
    planted = gapfit.profile(gapfit.ampute(accidents, "mar", 0.15, 0, by=1, random_state=seed))
    named = any((f.kind, f.column, f.others) == ("cause", "x0", ("x1",)) for f in planted.findings)
    return bool(gapfit.profile(gapfit.ampute(x, "mcar", 0.1, random_state=seed)).findings), named


def furthest_from_the_rate():
    x = table(np.random.default_rng(0), 10_000, 6)
    return max(
        np.abs(
            np.isnan(gapfit.ampute(x, mechanism, rate, range(5), **how))[:, :5].mean(0) - rate
        ).max()
        for mechanism in ("mcar", "mar", "mnar")
        for rate in (0.05, 1 / 3, 0.7)
        for how in ({}, {"rule": "threshold"}, {"run": 30})
    )


def times(folder):
    path, x = folder / "large.csv", table(np.random.default_rng(0), 1_000_000, 50).round(3)
    pl.DataFrame(gapfit.ampute(x, "mar", 0.1, range(1, 50))).fill_nan(None).write_csv(path)
    frame = gapfit.read_table(path)

    def report():
        profile_page(path.name, frame, gapfit.profile(frame), []).write(folder / "large.html")

    return seconds(report, 2), seconds(lambda: gapfit.read_table(path), 2)


if __name__ == "__main__":
    false, found = np.mean([claims(seed) for seed in range(100)], axis=0)
    with TemporaryDirectory() as folder:
        ours, reading = times(Path(folder))
    print_table(
        ("measure", "result"),
        [
            ("MCAR tables of 1,000×30 with any finding, of 100", f"**{false:.0%}**"),
            ("Planted causes found, of 100", f"**{found:.0%}**"),
            (
                "`ampute`'s largest miss of the rate, in points",
                f"**{100 * furthest_from_the_rate():.3f}**",
            ),
            (
                "`profile` and its report on 1,000,000×50, over `read_table`",
                f"{ours:.1f} s over {reading:.1f} s: **{ours / reading:.1f}**",
            ),
        ],
    )
