import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from simulated import correlated, hide, plant, with_gaps

from gapfit import PCA, PLS, GapfitWarning, read_table


@pytest.fixture(scope="module", params=["conditional", "projection", "pls"])
def model(request):
    X = plant(np.random.default_rng(1), 4000, 20)
    if request.param == "pls":
        return PLS(3).fit(X, X[:, :3].to_numpy() + np.random.default_rng(2).normal(size=(4000, 3)))
    return PCA(3, method=request.param).fit(X)


@pytest.mark.parametrize("gaps", [0, 0.25, 0.5])
def test_each_statistic_alarms_at_its_level_whatever_the_gaps(model, rng, gaps):
    verdicts = model.monitor(with_gaps(rng, plant(rng, 10_000, 20), gaps))
    for name in ("t2", "spe"):
        assert 0.006 <= (verdicts[name] > verdicts[f"{name}_limit"]).mean() <= 0.016
    assert (verdicts["sensor_test"] > verdicts["sensor_test_limit"]).mean() <= 0.016


def test_a_biased_sensor_is_named_and_has_the_largest_contribution(model, rng):
    X = with_gaps(rng, plant(rng, 300, 20), 0.1).drop_nulls("s4").with_columns(pl.col("s4") + 1.2)
    verdicts = model.monitor(X)
    assert ((verdicts["suspect"] == "s4") & (verdicts["cause"] == "sensor")).sum() > 0.95 * len(X)
    parts = model.contributions(X).to_numpy()
    assert (parts.argmax(axis=1) == 4).mean() > 0.98
    assert_allclose(parts.max(axis=1), verdicts["sensor_test"])
    for name in ("t2", "spe"):
        assert_allclose(model.contributions(X, name).to_numpy().sum(axis=1), verdicts[name])


@pytest.mark.parametrize("kind", ["along the plane", "off the plane"])
def test_an_upset_alarms_and_blames_no_sensor(model, rng, kind):
    X = plant(rng, 300, 20)
    shift = model.inverse_transform([[30, 0, 0]])[0] - model.mean_
    shift = shift if kind == "along the plane" else np.resize([1, 1, -1, 0, -1], 20)
    verdicts = model.monitor(pl.DataFrame(X.to_numpy() + shift, X.columns))
    assert (verdicts["status"] == "alarm").all()
    assert (verdicts["cause"] == "upset").mean() > 0.97
    assert verdicts["suspect"].is_null().mean() > 0.97


def test_several_bad_sensors_are_repaired_under_the_verdict_from_before(model, rng):
    truth = plant(rng, 200, 20)
    X = truth.with_columns(pl.col("s1") + 3, pl.col("s8") + 3, s15=pl.lit(0.0), s19=None)
    repaired, verdicts = model.repair(X), model.monitor(X)
    assert_frame_equal(repaired[verdicts.columns], verdicts)
    assert (verdicts["bad_sensors"] == "s1, s8, s15").mean() > 0.95
    for name in ("s1", "s8", "s15", "s19"):
        assert (repaired[f"{name}_estimate"] - truth[name]).drop_nulls().std() < 0.2
        assert repaired[f"{name}_estimate"].null_count() < 5
    assert repaired["s0_estimate"].null_count() > 195


def test_too_little_to_judge_is_unknown_but_an_alarm_stays_one(model):
    X = pd.DataFrame(np.nan, index=["none", "one", "wild"], columns=model.feature_names_in_)
    X["s0"] = [np.nan, 50, 500]
    verdicts = model.monitor(X)
    assert verdicts["status"].to_dict() == {"none": "unknown", "one": "unknown", "wild": "alarm"}


def test_a_row_gets_the_same_verdict_alone(model, rng):
    X = with_gaps(rng, plant(rng, 12, 20), 0.3).with_columns(pl.col("s2") + pl.int_range(12) % 3)
    assert_frame_equal(pl.concat([model.repair(X[i]) for i in range(12)]), model.repair(X))
    assert model.monitor(X[:0]).columns == model.monitor(X).columns


def test_a_lost_sensor_that_nothing_stands_in_for_is_a_blind_spot(rng):
    X = plant(rng, 500, twins=1)
    pca, row = PCA(4).fit(X), X[:1].with_columns(s0=None, twin_a=None)
    assert pca.monitor(row)["blind_spots"][0] is None
    assert pca.monitor(row.with_columns(twin_b=None))["blind_spots"][0] == "twin_a, twin_b"


def test_a_sensor_that_never_moved_alarms_when_it_does(rng):
    X = plant(rng, 200).with_columns(valve=pl.lit(0.1))
    pca, usual = PCA(3).fit(X), X.mean()
    assert pca.monitor(usual.cast(pl.Float32))["status"][0] == "ok"
    assert pca.monitor(usual.with_columns(valve=pl.lit(0.2)))["suspect"][0] == "valve"


def test_a_valve_that_opened_once_does_not_deafen_the_other_sensors(rng):
    X = plant(rng, 1000).with_columns(valve=pl.int_range(1000).is_between(300, 314) * 1.0)
    biased = X[:200].with_columns(pl.col("s4") + 1.2)
    assert (PCA(3).fit(X).monitor(biased)["suspect"] == "s4").sum() > 190


def test_spikes_and_unsteadiness_in_the_normal_data_are_named(rng):
    X = plant(rng, 500)
    with pytest.warns(GapfitWarning, match="1 spike in 's2'"):
        PCA(3).fit(X.with_columns(X["s2"].clone().scatter(7, 0)))
    regimes = np.outer(np.arange(500) >= 400, [1, -1, 1, 1, -1] + [0] * 7)
    with pytest.warns(GapfitWarning, match="unsteady, most of all in 's[0-4]'"):
        PCA(3).fit(pl.DataFrame(X.to_numpy() + regimes, X.columns))


def test_gaps_in_training_do_not_loosen_the_limits(rng):
    X = correlated(rng, 11_000, 40, noise=0.5)
    verdicts = PCA(3).fit(hide(rng, X[:1000], 0.3)).monitor(X[1000:])
    assert 0.005 < (verdicts["spe"] > verdicts["spe_limit"]).mean() < 0.02


def test_limits_widen_for_a_plant_that_drifts(rng):
    wander = np.repeat(rng.normal(0, 0.2, (40, 12)), 100, axis=0)
    X = plant(rng, 4000).to_numpy() + wander
    verdicts = PCA(3).fit(X[:500]).monitor(X[500:])
    in_sample = np.quantile(PCA(3).fit(X[:500]).monitor(X[:500])["spe"], 0.99)
    assert (verdicts["spe"] > verdicts["spe_limit"]).mean() < (
        verdicts["spe"] > in_sample
    ).mean() / 2


def test_tennessee_eastman_stays_quiet_when_normal_and_sees_fault_4(real, rng):
    pca = PCA(11, ordered=False).fit(read_table(real("plant/tep/d00.csv")))
    normal = pca.monitor(with_gaps(rng, read_table(real("plant/tep/d00_te.csv")), 0.5))
    assert all((normal[name] > normal[f"{name}_limit"]).mean() < 0.035 for name in ("t2", "spe"))
    fault = read_table(real("plant/tep/d04_te.csv"))[160:]
    assert (pca.monitor(fault)["status"] == "alarm").mean() > 0.95
    blind = pca.monitor(fault.with_columns(XMV_10=None))
    assert (blind["status"] == "alarm").mean() < 0.15
    assert set(blind["blind_spots"]) == {"XMV_10"}


@pytest.mark.parametrize("method", ["conditional", "projection"])
@pytest.mark.parametrize(("rows", "readings"), [([500], 0), (range(0, 900, 3), 0), (range(9), 1)])
def test_empty_training_rows_leave_the_limits_as_they_were(rng, method, rows, readings):
    x = correlated(rng, 900, 20)
    blanked = x.copy()
    blanked[list(rows), readings:] = np.nan
    fits = (PCA(3, method=method, ordered=False).fit(table) for table in (blanked, x))
    limits = [pca.monitor(x[:1])["t2_limit", "spe_limit", "sensor_test_limit"] for pca in fits]
    assert_allclose(*limits, rtol=0.2)
