"""Parafac as a chemometrician uses it."""

import io
import pickle
import zipfile

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import gapfit
from gapfit import GapfitError, GapfitWarning, Parafac

NOISE = 0.01


def peaks(size, centres, width):
    return np.exp(-0.5 * ((np.linspace(0, 1, size)[:, None] - centres) / width) ** 2)


def landscapes(rng, count=12, width=0.15, noise=NOISE):
    """Noisy mixtures of three fluorophores, and their true factors."""
    amounts = rng.random((count, 3)) * [3, 2, 1]
    factors = amounts, peaks(40, [0.25, 0.5, 0.75], width), peaks(20, [0.2, 0.4, 0.6], width)
    return product(factors) + rng.normal(0, noise, (count, 40, 20)), factors


def product(factors):
    return np.einsum("ir,jr,kr->ijk", *factors)


def hide(x, rng, share=0.5):
    return np.where(rng.random(x.shape) < share, np.nan, x)


def matches(found, true):
    """For each true column, its best correlation with a found one."""
    return np.corrcoef(found.T, true.T)[: found.shape[1], found.shape[1] :].max(axis=0)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(1)
    return Parafac().fit(hide(landscapes(rng, 30)[0], rng))


@pytest.mark.parametrize("nonnegative", [False, True])
def test_the_true_factors_and_the_hidden_cells_are_recovered(rng, nonnegative):
    x, truth = landscapes(rng)
    gappy = hide(x, rng, 0.7)
    fitted = Parafac(nonnegative=nonnegative).fit(gappy)
    for found, true in zip(fitted.factors_, truth, strict=True):
        assert matches(found, true).min() > 0.999
        assert not nonnegative or found.min() >= 0
    assert np.std((fitted.fill(gappy) - product(truth))[np.isnan(gappy)]) < NOISE / 2
    assert fitted.converged_
    assert fitted.convergence_.agreeing == 5
    residual = np.nansum((gappy - product(fitted.factors_)) ** 2)
    assert_allclose(1 - fitted.explained_variance_ratio_, residual / np.nansum(gappy**2), rtol=1e-5)


def test_the_fit_is_as_close_as_tensorlys(rng):
    parafac = pytest.importorskip("tensorly.decomposition").parafac
    x = hide(landscapes(rng)[0], rng, 0.3)
    peer = parafac(np.nan_to_num(x), 3, mask=~np.isnan(x), n_iter_max=500, random_state=0)
    ours, theirs = product(Parafac().fit(x).factors_), peer.to_tensor()
    assert np.nansum((x - ours) ** 2) <= np.nansum((x - theirs) ** 2) * (1 + 1e-6)
    assert_allclose(ours, theirs, atol=NOISE)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_an_exact_array_of_either_sign_is_completed_in_any_unit(rng, unit):
    x = product([rng.normal(size=(size, 2)) for size in (6, 7, 8)])
    gappy = hide(x, rng, 0.4) * unit
    assert_allclose(Parafac(2).fit(gappy).fill(gappy) / unit, x, atol=1e-5)


def test_a_faint_component_is_found_beside_a_strong_one(rng):
    _, (a, b, c) = landscapes(rng)
    x = hide(product((a[:, :2] * [1, 1e-4], b[:, :2], c[:, :2])), rng)
    assert matches(Parafac(2).fit(x).factors_[0], a[:, :2]).min() > 0.999


def test_components_come_largest_first_with_unit_loadings_whatever_the_seed(rng):
    x = -landscapes(rng)[0]
    a, b, c = Parafac().fit(x).factors_
    assert_allclose(np.linalg.norm(b, axis=0), 1)
    assert_allclose(np.linalg.norm(c, axis=0), 1)
    assert (np.diff(np.linalg.norm(a, axis=0)) < 0).all()
    assert min(b.sum(axis=0).min(), c.sum(axis=0).min()) > 0
    assert_allclose(
        np.vstack(Parafac(random_state=7).fit(x).factors_), np.vstack([a, b, c]), atol=1e-3
    )


@pytest.mark.parametrize("nonnegative", [False, True])
def test_new_scores_are_least_squares_on_the_observed_cells(rng, nonnegative):
    fitted = Parafac(nonnegative=nonnegative).fit(landscapes(rng)[0])
    _, (a, b, c) = landscapes(rng)
    new = product((a - 0.5, b, c)) + rng.normal(0, NOISE, (12, 40, 20))
    new = hide(new, rng, np.linspace(0, 0.9, 12)[:, None, None])
    design = np.einsum("jr,kr->jkr", *fitted.factors_[1:])
    solve = nnls if nonnegative else np.linalg.lstsq
    expected = np.array([solve(design[~np.isnan(s)], s[~np.isnan(s)])[0] for s in new])
    assert (expected <= 0).any()
    assert_allclose(fitted.transform(new), expected, atol=1e-6)
    assert_allclose(
        fitted.fill(new),
        np.where(np.isnan(new), design.dot(expected.T).transpose(2, 0, 1), new),
        atol=1e-6,
    )


def test_a_sample_alone_gets_what_it_gets_in_a_stack(model, rng):
    new = hide(landscapes(rng)[0], rng)
    assert_allclose(model.transform(new[3]), model.transform(new)[3:4], rtol=1e-12)
    assert_allclose(model.fill(new[3]), model.fill(new)[3], atol=1e-12)
    assert_allclose(model.interval(new[3])[1], model.interval(new)[1][3], atol=1e-12)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_observed_cells_and_the_callers_array_are_untouched(rng, kind):
    x = hide(landscapes(rng)[0], rng).astype(kind)
    x.flags.writeable, seen = False, ~np.isnan(x)
    fitted = Parafac(n_init=1).fit(x)
    for out in (fitted.fill(x), *fitted.interval(x)):
        assert out.dtype == kind
        assert_array_equal(out[seen], x[seen])
        assert np.isfinite(out).all()


def test_masked_cells_are_gaps_whatever_lies_under_them(model, rng):
    x = hide(landscapes(rng)[0], rng)
    masked = np.ma.array(np.nan_to_num(x, nan=np.inf), mask=np.isnan(x))
    assert_array_equal(model.fill(masked), model.fill(x))
    assert_array_equal(model.fill(list(masked)), model.fill(x))
    assert_array_equal(
        Parafac().fit_transform(masked), Parafac().fit_transform(np.asfortranarray(x))
    )


def test_a_scatter_band_cut_from_every_sample_is_filled(rng):
    x, truth = landscapes(rng)
    band = np.abs(np.arange(40)[:, None] - 2 * np.arange(20)) < 4
    x[:, band] = np.nan
    assert np.std((Parafac().fit(x).fill(x) - product(truth))[:, band]) < NOISE


@pytest.mark.parametrize("nonnegative", [False, True])
def test_a_cut_triangle_costs_only_the_loadings_that_it_hides(rng, nonnegative):
    x, truth = landscapes(rng, width=0.1)
    cut = np.arange(40)[:, None] < 1.6 * np.arange(20)
    x[:, cut] = np.nan
    with pytest.warns(GapfitWarning, match="undetermined loadings"):
        fitted = Parafac(nonnegative=nonnegative).fit(x)
    scores, emission, _ = fitted.factors_
    assert matches(scores, truth[0]).min() > 0.999
    assert_array_equal(np.isnan(emission[8]), [False, False, True])
    assert np.nanmax(np.abs(emission - truth[1] / np.linalg.norm(truth[1], axis=0))) < 0.2
    with pytest.warns(GapfitWarning, match="cells within positions"):
        filled = fitted.fill(x)
    assert 0 < np.isnan(filled[:, cut]).mean() < 0.8
    assert np.sqrt(np.nanmean((filled - product(truth))[:, cut] ** 2)) < 0.1


def test_a_missing_sample_and_wavelengths_are_named_and_change_nothing_else(rng):
    complete = landscapes(rng)[0]
    x = complete.copy()
    x[2] = x[:, 5] = x[:, :, 10:16] = np.nan
    with pytest.warns(GapfitWarning) as caught:
        fitted = Parafac().fit(x)
    assert "position 5 of axis 1 and positions 10 to 15 of axis 2" in str(caught[0].message)
    assert "sample 2 " in str(caught[1].message)
    kept = [~np.isnan(factor).all(axis=1) for factor in fitted.factors_]
    assert [mask.sum() for mask in kept] == [11, 39, 14]
    without = Parafac().fit(x[np.ix_(*kept)])
    for found, mask, expected in zip(fitted.factors_, kept, without.factors_, strict=True):
        assert_allclose(found[mask], expected, atol=1e-8)
    assert_allclose(fitted.transform(complete[0]), fitted.factors_[0][:1])
    with pytest.warns(GapfitWarning, match="lacks loadings at position 5 of axis 1"):
        assert_array_equal(fitted.fill(x[0]), x[0])


@pytest.mark.parametrize(
    "seen",
    [np.s_[:0], np.s_[20, 8:10], np.s_[:6, :4]],
    ids=["nothing", "two cells", "a corner that one component does not reach"],
)
def test_a_sample_with_too_little_is_named_and_left_alone(model, rng, seen):
    complete = landscapes(rng, 4)[0]
    new = hide(complete, rng)
    new[2] = np.nan
    new[2][seen] = complete[2][seen]
    with pytest.warns(GapfitWarning, match="Too little is observed in sample 2 "):
        scores, filled, bounds = model.transform(new), model.fill(new), model.interval(new)
    assert_array_equal(np.isnan(scores).all(axis=1), [False, False, True, False])
    for out in (filled, *bounds):
        assert_array_equal(out[2], new[2])
        assert np.isfinite(out[[0, 1, 3]]).all()


def test_scores_are_accurate_or_else_warned_of(model, rng, recwarn):
    x = landscapes(rng, 1)[0][0]
    full, size = model.transform(x), np.sqrt(np.mean(model.factors_[0] ** 2, axis=0))
    verdicts = set()
    for seen in range(1, 41):
        scores = model.transform(np.where(np.arange(40)[:, None] < seen, x, np.nan))
        verdicts.add(str(recwarn.pop().message)[:10] if recwarn else "")
        assert np.isnan(scores).all() or (np.abs(scores - full) < 1.5 * size).all()
    assert verdicts == {"Too little", "The observ", ""}


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize("noise", [NOISE, 5 * NOISE])
def test_intervals_cover_their_share_even_in_noisier_samples(model, rng, level, noise):
    x = landscapes(rng, 100, noise=noise)[0]
    for gappy in (hide(x, rng), np.where(np.arange(40)[:, None] < 25, x, np.nan)):
        lower, upper = model.interval(gappy, level)
        assert np.mean(((lower <= x) & (x <= upper))[np.isnan(gappy)]) == pytest.approx(
            level, abs=0.04
        )


def test_core_consistency_falls_with_a_component_too_many(model, rng, recwarn):
    assert model.core_consistency_ > 99
    assert Parafac(5, n_init=1, max_iter=200).fit(landscapes(rng)[0]).core_consistency_ < 70


def test_components_that_cancel_are_warned_of(rng):
    # This array has rank 3, and rank 2 approaches it without ever reaching it.
    u, v = rng.normal(size=(2, 3, 6))
    x = product([np.column_stack([v[m] if r == m else u[m] for r in range(3)]) for m in range(3)])
    with pytest.warns(GapfitWarning) as caught:
        fitted = Parafac(2, n_init=1, max_iter=300).fit(x)
    assert "degenerate: components 0, 1 largely cancel" in str(caught[0].message)
    assert fitted.congruence_[0, 1] < -0.85


@pytest.mark.parametrize("nonnegative", [False, True])
def test_a_model_that_is_not_unique_is_warned_of(rng, nonnegative):
    exact, (a, b, c) = landscapes(rng, noise=0)
    dilutions = product((a[:, [0, 0, 0]], b, c))
    for x, count in [(exact[:1], 3), (dilutions, 3), (exact, 4), (np.ones((4, 5, 6)), 2)]:
        with pytest.warns(GapfitWarning) as caught:
            fitted = Parafac(count, nonnegative=nonnegative, n_init=1, max_iter=200).fit(x)
        assert any("degenerate" in str(warning.message) for warning in caught)
        assert_allclose(fitted.inverse_transform(fitted.factors_[0]), x, atol=0.02)


def test_running_out_of_steps_is_reported(rng):
    with pytest.warns(GapfitWarning, match="did not converge in 2 steps"):
        fitted = Parafac(n_init=3, max_iter=2).fit(landscapes(rng)[0])
    assert (fitted.converged_, fitted.n_iter_) == (False, 2)
    assert_array_equal(fitted.convergence_.settled, [False] * 3)


BLOCKS = np.where(np.eye(2).repeat(5, 0).repeat(5, 1)[:, :, None], np.ones(6), np.nan)


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (np.ones((5, 6)), {}, r"\(samples, J, K\), not \(5, 6\)"),
        (np.ones((3, 4, 5, 6)), {}, "samples, J, K"),
        (np.ones((0, 4, 5)), {}, "empty"),
        ([np.ones((4, 5)), np.ones((4, 6))], {}, "samples of one shape"),
        (np.full((3, 4, 5), "a"), {}, "real numbers"),
        (np.ones((3, 4, 5), complex), {}, "real numbers"),
        (np.full((3, 4, 5), -np.inf), {}, r"60 infinite values, the first at \(0, 0, 0\)"),
        (np.full((3, 4, 5), np.nan), {}, "too little observed"),
        (np.ones((3, 4, 5)), {"n_components": 7}, "too little observed for 7"),
        (np.zeros((3, 4, 5)), {}, "is zero"),
        (-np.ones((3, 4, 5)), {"nonnegative": True}, "nonnegative=False"),
        (BLOCKS, {}, "do not overlap"),
        (BLOCKS, {"n_components": 0}, "n_components must"),
        (BLOCKS, {"n_init": 1.5}, "n_init must"),
        (BLOCKS, {"tol": -1}, "tol must"),
        (BLOCKS, {"nonnegative": "no"}, "True or False"),
    ],
)
def test_what_cannot_be_fitted_is_refused(x, settings, message):
    with pytest.raises(GapfitError, match=message):
        Parafac(**settings).fit(x)


@pytest.mark.parametrize("method", ["transform", "fill", "interval", "inverse_transform"])
def test_other_shapes_and_unfitted_models_are_refused(model, method):
    for shape in [(2, 20, 40), (800,), (1, 1, 40, 20)]:
        with pytest.raises(GapfitError, match="shape"):
            getattr(model, method)(np.ones(shape))
    with pytest.raises(NotFittedError):
        getattr(Parafac(), method)(np.ones((2, 40, 20)))


def test_it_clones_pickles_and_feeds_a_pipeline(rng):
    x, (amounts, _, _) = landscapes(rng)
    x = hide(x, rng)
    pipeline = make_pipeline(Parafac(n_init=2), LinearRegression()).fit(x[:8], amounts[:8])
    assert_allclose(pipeline.predict(x[8:]), amounts[8:], atol=0.02)
    fitted = pipeline[0]
    assert_array_equal(clone(fitted).fit_transform(x[:8]), fitted.transform(x[:8]))
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).fill(x), fitted.fill(x))
    assert fitted.set_output(transform="polars").transform(x[0]).columns[-1] == "parafac2"


def test_a_saved_model_answers_alike_and_holds_no_cells(rng, tmp_path):
    x, path = hide(landscapes(rng)[0], rng), tmp_path / "three.gapfit"
    with pytest.raises(GapfitError, match="not fitted"):
        gapfit.save(Parafac(), path)
    gapfit.save(fitted := Parafac(nonnegative=True).fit(x), path)
    loaded = gapfit.load(path)
    assert_array_equal(loaded.transform(x), fitted.transform(x))
    assert_array_equal(loaded.interval(x), fitted.interval(x))
    assert loaded.convergence_.agreeing == fitted.convergence_.agreeing
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in names]
    assert all(array.size < x[0].size or array.dtype == bool for array in arrays)


def test_amino_with_half_hidden_gives_the_concentrations(real, rng):
    x = pl.read_parquet(real("threeway/amino.parquet"))["value"].to_numpy().reshape(5, 201, 61)
    truth = pl.read_csv(real("threeway/amino_conc.csv")).to_numpy()
    assert matches(Parafac().fit_transform(hide(x, rng)), truth).min() >= 0.995


def test_dorrit_fits_with_its_own_gaps(real):
    x = pl.read_parquet(real("threeway/dorrit.parquet"))["value"].to_numpy().reshape(27, 551, 24)
    fitted = Parafac(4, nonnegative=True, n_init=2).fit(x)
    assert fitted.converged_
    assert np.isfinite(fitted.fill(x)).all()
