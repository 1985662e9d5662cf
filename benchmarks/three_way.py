"""Parafac against tensorly's masked parafac, on fluorescence landscapes.

Both see the same cells. A time is the least of three fits from one start, after a first call.
"""

import warnings
from functools import partial

import numpy as np
import polars as pl
from harness import data_file, print_table, seconds
from scipy.optimize import linear_sum_assignment
from tensorly.decomposition import parafac

import gapfit

SHAPES = {"amino": (5, 201, 61), "dorrit": (27, 551, 24)}


def read(name):
    cells = pl.read_parquet(data_file(f"threeway/{name}.parquet"))["value"].to_numpy()
    amounts = pl.read_csv(data_file(f"threeway/{name}_conc.csv")).to_numpy()
    return cells.reshape(SHAPES[name]), amounts


def hidden(x, share, seed):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def least_correlation(scores, amounts):
    """The worst of the components, each paired with an analyte of its own."""
    table = np.abs(np.corrcoef(scores.T, amounts.T)[: scores.shape[1], scores.shape[1] :])
    return table[linear_sum_assignment(table, maximize=True)].min()


def against_tensorly(name, share, seed):
    x, amounts = read(name)
    gappy, rank = hidden(x, share, seed), amounts.shape[1]
    seen = ~np.isnan(gappy)
    ours = partial(gapfit.Parafac(rank, n_init=1).fit, gappy)
    theirs = partial(parafac, np.nan_to_num(gappy), rank, mask=seen, random_state=0)
    model, peer = ours(), theirs()
    judged = ~seen & ~np.isnan(x) if share else seen
    error, peer_error = (
        np.sqrt(np.mean((fit - x)[judged] ** 2))
        for fit in (model.inverse_transform(model.factors_[0]), peer.to_tensor())
    )
    time, peer_time = seconds(ours, 3), seconds(theirs, 3)
    return (
        name,
        f"{share:.0%}, seed {seed}" if share else "none (error of the fit)",
        model.n_iter_ if model.converged_ else "unconverged",
        f"{least_correlation(model.factors_[0], amounts):.4f}",
        f"{least_correlation(peer.factors[0], amounts):.4f}",
        f"{error:.3f}",
        f"{error / peer_error:.4f}",
        f"{time:.3f}",
        f"{peer_time / time:.1f}",
    )


def coverage(name):
    """Of 90% intervals, each sample in turn being new to a model of the others."""
    x, amounts = read(name)
    scattered = np.random.default_rng(0).random(x.shape[1:]) < 0.5
    fifths = [
        (5 * place // size)
        for place, size in zip(np.indices(x.shape[1:]), x.shape[1:], strict=True)
    ]
    kinds = [[scattered], *([fifth == n for n in range(5)] for fifth in fifths)]
    covered = [[] for _ in kinds]
    for i, sample in enumerate(x):
        model = gapfit.Parafac(amounts.shape[1], n_init=1).fit(np.delete(x, i, axis=0))
        for shares, cuts in zip(covered, kinds, strict=True):
            lower, upper = model.interval(np.where(cuts, np.nan, sample))
            judged = cuts & ~np.isnan(lower + sample)
            shares.append(((lower <= sample) & (sample <= upper))[judged])
    return name, *(f"{np.concatenate(shares).mean():.0%}" for shares in covered)


if __name__ == "__main__":
    cases = [*(("amino", 0.5, seed) for seed in range(3)), ("dorrit", 0, 0), ("dorrit", 0.5, 0)]
    print_table(
        [
            *("data", "hidden", "steps", "least correlation", "tensorly's"),
            *("RMSE", "over tensorly's", "seconds", "times as fast"),
        ],
        (against_tensorly(*case) for case in cases),
    )
    print()
    warnings.simplefilter("ignore", gapfit.GapfitWarning)
    print_table(
        ["90% intervals cover", "half, scattered", "a fifth of axis 1", "a fifth of axis 2"],
        map(coverage, SHAPES),
    )
