"""The loops that solve several rows at once, against each row's plain algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2
from simulated import correlated

from gapfit import PCA
from gapfit.latent.monitoring import joined_names
from gapfit.numerics import gap_blocks
from gapfit.numerics.gaussian.dense import DenseGaussian
from gapfit.numerics.latent.limits import quadratic_form_limit
from gapfit.numerics.patterns import by_pattern, distinct_patterns, distinct_rows
from gapfit.numerics.scaling import Scaling


@pytest.fixture(params=[1, 2, 7, 45])
def case(request, rng):
    """Rows with every count of gaps, and runs of one pattern that fill several batches."""
    p = request.param
    sigma = np.cov(correlated(rng, 400, p).T).reshape(p, p) + 0.1 * np.eye(p)
    runs = np.repeat([np.roll(np.arange(p) < 2, shift) for shift in (0, 1, 0)], [20, 17, 9], 0)
    gaps = np.vstack([runs, rng.random((60, p)) < np.linspace(0, 1, 60)[:, None]])
    return np.where(gaps, np.nan, rng.normal(size=gaps.shape)), gaps, sigma


@pytest.fixture(params=["compiled", "swept"])
def either_way(request, monkeypatch):
    monkeypatch.setattr("gapfit.numerics.sweep.suits", lambda _: request.param == "swept")


def fill_map(r, lost):
    fill = np.diag(1.0 * ~lost)
    fill[np.ix_(lost, ~lost)] = -np.linalg.solve(r[np.ix_(lost, lost)], r[np.ix_(lost, ~lost)])
    return fill


@pytest.mark.usefixtures("either_way")
def test_variances_and_the_e_step_come_from_the_inverse_block(case):
    (x, gaps, sigma), p = case, case[0].shape[1]
    r, expected = np.linalg.inv(sigma), np.zeros((len(x), p, p))
    for lost, block in zip(gaps, expected, strict=True):
        block[np.ix_(lost, lost)] = np.linalg.inv(r[np.ix_(lost, lost)])
    assert_allclose(gap_blocks.variances(gaps, r), np.einsum("ijj->ij", expected))
    some = np.arange(p)[::-2]
    assert_allclose(gap_blocks.covariances(gaps, r, some), expected[:, some][:, :, some], atol=1e-9)
    model = DenseGaussian(Scaling.centring(np.zeros(p)), sigma)
    filled = model.fill(x)
    assert_allclose(model.expected_moments(x)[1], filled.T @ filled + expected.sum(axis=0))


@pytest.mark.usefixtures("either_way")
def test_each_cell_is_estimated_from_the_rest_whatever_rows_come_with_it(case):
    (x, gaps, sigma), p = case, case[0].shape[1]
    model = DenseGaussian(Scaling.centring(np.zeros(p)), sigma)
    residuals, variances = model.leave_one_out(x)
    for i, j in np.ndindex(len(x), min(p, 7)):
        rest = ~gaps[i] & (np.arange(p) != j)
        slopes = np.linalg.solve(sigma[np.ix_(rest, rest)], sigma[rest, j])
        assert_allclose(residuals[i, j], x[i, j] - slopes @ x[i, rest], atol=1e-9)
        assert_allclose(variances[i, j], sigma[j, j] - slopes @ sigma[rest, j])
    alone = np.concatenate([model.leave_one_out(row[None]) for row in x], axis=1)
    assert_array_equal(alone, [residuals, variances])


def test_traces_and_errors_are_those_of_the_filled_rows_covariance(case, rng):
    (_, gaps, sigma), p = case, case[0].shape[1]
    r, forms = np.linalg.inv(sigma + np.eye(p)), [a @ a.T for a in rng.normal(size=(2, p, p)) / p]
    ends, power = np.hstack([np.eye(p), sigma @ r]), np.linalg.matrix_power
    grams = np.stack([ends.T @ m @ power(sigma @ m, q) @ ends for m in forms for q in range(3)], -1)
    grams = np.pad(grams, [(0, 0), (0, 0), (0, 2)])

    def traces(covariance):
        return np.array([[np.trace(power(m @ covariance, q)) for q in (1, 2, 3)] for m in forms])

    changes = gap_blocks.trace_changes(gaps, r, r @ sigma @ r, grams)
    errors = gap_blocks.sandwich_variances(gaps, r, r @ sigma @ r)
    for lost, change, error in zip(gaps, changes, errors, strict=True):
        fill = fill_map(r, lost)
        assert_allclose(change, traces(fill @ sigma @ fill.T) - traces(sigma), 1e-7, atol=1e-9)
        assert_allclose(error, np.diag((fill - np.eye(p)) @ sigma @ (fill - np.eye(p)).T))
        assert_array_equal(change, gap_blocks.trace_changes(lost[None], r, r @ sigma @ r, grams)[0])


def test_the_largest_test_and_the_blind_spots_sum_up_the_sensor_tests(rng):
    x = np.column_stack([correlated(rng, 300, 6), np.full(300, 5.0)])
    model, ratio = PCA(2, ordered=False).fit(x).model_, rng.uniform(1, 2, 7)
    x[::9, 6] = 5.1
    x[rng.random(x.shape) < np.linspace(0, 1, 300)[:, None]] = np.nan
    (tests, variances), (largest, blind) = model.sensor_tests(x), model.largest_tests(x, ratio, 0.5)
    assert_allclose(largest, (tests / ratio).max(axis=1))
    assert_array_equal(blind, np.isnan(x) & (variances * ratio > 0.5))
    assert 0 < blind.sum() < np.isnan(x[:, :6]).sum()


@pytest.mark.parametrize("method", ["conditional", "projection"])
def test_t2_and_spe_are_the_squared_lengths_of_a_rows_two_parts(rng, method):
    x = correlated(rng, 203, 9)
    model = PCA(3, method=method, ordered=False).fit(x).model_
    x[rng.random(x.shape) < 0.2] = np.nan
    squares = [np.sum(part**2, axis=1) for part in model.decompose(x)]
    assert_allclose(model.statistics(x)[0], np.transpose(squares), atol=1e-12)


def test_verdicts_do_not_depend_on_the_blocks_of_rows(rng, monkeypatch):
    x = correlated(rng, 600, 8)
    pca = PCA(3, ordered=False).fit(x)
    x[::7, 2] += 30
    x[rng.random(x.shape) < 0.1] = np.nan
    whole = pca.monitor(x)
    monkeypatch.setattr("gapfit.numerics.threads._CELLS_PER_BLOCK", 300)
    assert (whole["suspect"] == "x2").sum() > 50
    names = ["status", "suspect", "cause", "bad_sensors", "blind_spots"]
    assert pca.monitor(x)[names].equals(whole[names])


@pytest.mark.parametrize(("p", "rate"), [(3, 0.5), (64, 0.01), (64, 0.5), (70, 0.01)])
def test_shortcuts_for_patterns_agree_with_going_row_by_row(rng, p, rate):
    gaps, names = rng.random((2500, p)) < rate, [f"c{j}" for j in range(p)]
    by_bytes = distinct_rows(np.packbits(gaps, axis=1))
    assert all(map(np.array_equal, distinct_patterns(gaps), by_bytes))
    assert_array_equal(by_pattern(lambda rows: rows @ np.arange(p), gaps), gaps @ np.arange(p))
    joined = [", ".join(np.array(names)[row]) or None for row in gaps]
    assert joined_names(gaps, names).tolist() == joined


def test_limits_between_the_points_of_the_grid_are_those_of_chi_squared():
    freedoms = np.geomspace(0.05, 1e6, 57)
    limits = quadratic_form_limit(np.outer(freedoms, np.ones(3)), 0.99)
    assert_allclose(limits, chi2.ppf(0.99, freedoms), rtol=1e-4)
