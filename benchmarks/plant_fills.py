"""Fills and intervals with `ordered=True`, fitting and filling the same plant file."""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import data_file, print_table
from scipy.stats import gmean

import gapfit

MASKS, SHARE, OUTAGE = 10, 0.1, 30
FILES = {
    "bibmon": ("bibmon_real_process_data.csv", {"index_col": 0}),
    "air quality": ("AirQualityUCI.csv", {"sep": ";", "decimal": ",", "na_values": -200}),
    "debutanizer": ("debutanizer_data.txt", {"sep": r"\s+", "skiprows": 4, "header": None}),
    "distillation": ("distillation-tower.csv", {"index_col": 0}),
    "kamyr": ("kamyr-digester.csv", {"index_col": 0}),
    "Tennessee Eastman": ("tep/d00_te.csv", {}),
}


def readings(name):
    """The columns of numbers that vary."""
    file, options = FILES[name]
    table = pd.read_csv(data_file(f"plant/{file}"), **options).dropna(how="all")
    table = table.apply(pd.to_numeric, errors="coerce")
    return table.loc[:, table.nunique() > 1].to_numpy(float)


def scattered(shape, rng):
    return rng.random(shape) < SHARE


def outages(shape, rng):
    hidden = np.zeros(shape, bool)
    for column in hidden.T:
        for start in rng.integers(len(column) - OUTAGE, size=round(SHARE * len(column) / OUTAGE)):
            column[start : start + OUTAGE] = True
    return hidden


def measure(truth, hide, masks=MASKS):
    """Each method's error in each column, in standard deviations, and the intervals' coverage."""
    squares, counts, covered = np.zeros((3, truth.shape[1])), np.zeros(truth.shape[1]), 0
    for seed in range(masks):
        hidden = hide(truth.shape, np.random.default_rng(seed)) & ~np.isnan(truth)
        X = np.where(hidden, np.nan, truth)
        imputer = gapfit.GapImputer(ordered=True).fit(X)
        fills = (
            pd.DataFrame(X).interpolate(limit_direction="both").to_numpy(),
            gapfit.GapImputer("gaussian").fit_transform(X),
            imputer.transform(X),
        )
        squares += np.sum((np.array(fills) - truth) ** 2, axis=1, where=hidden)
        lower, upper = imputer.interval(X, level=0.9)
        covered += np.sum((lower <= truth) & (truth <= upper), where=hidden)
        counts += hidden.sum(axis=0)
    return np.sqrt(squares / counts) / np.nanstd(truth, axis=0), covered / counts.sum()


def rows(names):
    long_gaps = []
    for name in names:
        truth = readings(name)
        for hide in (scattered, outages):
            errors, coverage = measure(truth, hide)
            medians = np.median(errors, axis=1)
            ratio = medians[2] / medians[:2].min()
            long_gaps += [ratio] * (hide is outages)
            figures = *(f"{e:.3f}" for e in medians), f"**{ratio:.2f}**", f"{coverage:.1%}"
            yield name, len(truth), hide.__name__, *figures
    yield "**geometric mean**", "", "outages", "", "", "", f"**{gmean(long_gaps):.2f}**", ""


if __name__ == "__main__":
    warnings.simplefilter("ignore", gapfit.GapfitWarning)  # Some readings are wild.
    header = "file", "rows", "gaps", "interpolation", "Gaussian", "ordered", "over the better"
    print_table((*header, "90% intervals cover"), rows(sys.argv[1:] or FILES))
