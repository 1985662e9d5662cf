"""PCA on rows in time: alarms, drift, sensor faults and estimates from the past."""

from copy import deepcopy
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hourly import changed, hourly
from polars.testing import assert_frame_equal
from scipy.signal import lfilter
from simulated import plant, rmse, with_gaps

from gapfit import PCA, GapfitError, GapfitWarning, read_table

pytestmark = pytest.mark.filterwarnings("ignore:Set aside")

LOG = hourly(np.random.default_rng(0), 1300)
NORMAL, LATER = LOG[:700], LOG[700:]
SENSORS = LOG.columns[1:]
FROM_100 = slice(100, None)


@pytest.fixture(scope="module")
def pca():
    return PCA().fit(NORMAL)


@pytest.fixture(scope="module")
def by_row():
    return PCA(ordered=False).fit(NORMAL)


def share(column, value):
    return column.eq_missing(value).mean()


def gappy(rng, table, rate):
    return with_gaps(rng, table.drop("time"), rate).insert_column(0, table["time"])


def test_only_rows_that_depend_on_their_past_are_followed_in_time(pca, rng):
    assert pca.ordered_
    assert PCA().fit(NORMAL.drop("time")).ordered_
    assert PCA().fit(NORMAL.sample(fraction=1, shuffle=True, seed=0)).ordered_
    assert not PCA().fit(NORMAL.drop("time").sample(fraction=1, shuffle=True, seed=0)).ordered_
    assert not PCA(method="projection").fit(NORMAL).ordered_
    assert not PCA().fit(NORMAL[:40]).ordered_
    assert PCA(ordered=True).fit(plant(rng, 100)).ordered_


@pytest.mark.parametrize(
    ("options", "rows", "complaint"),
    [
        ({"ordered": "yes"}, 100, "True, False or 'auto'"),
        ({"ordered": True, "method": "projection"}, 100, "each row by itself"),
        ({"ordered": True}, 30, "needs 50 rows"),
        ({"hold": "later"}, 30, "is no span"),
    ],
)
def test_what_cannot_be_ordered_is_refused(options, rows, complaint):
    with pytest.raises(GapfitError, match=complaint):
        PCA(**options).fit(NORMAL[:rows])


@pytest.mark.parametrize("rate", [0, 0.1, 0.5])
def test_a_normal_log_is_quiet(pca, rng, rate):
    status = pca.monitor(gappy(rng, LATER, rate))["status"]
    assert share(status, "alarm") < 0.01
    assert share(status, "drift") < 0.05


def test_statistics_and_scores_stay_those_of_each_row(pca, by_row, rng):
    rows, names = gappy(rng, LATER, 0.2), ["t2", "t2_limit", "spe", "spe_limit"]
    assert_frame_equal(pca.monitor(rows)[names], by_row.monitor(rows)[names], check_exact=True)
    assert (pca.transform(rows) == by_row.transform(rows)).all()


def test_later_rows_change_no_answer_and_rows_are_taken_in_time_order(pca, rng):
    rows = gappy(rng, changed(LATER[:200], FROM_100, s3=lambda x: x + 3), 0.1)
    whole = pca.repair(rows)
    assert_frame_equal(pca.repair(rows[:110]), whole[:110])
    order = rng.permutation(200)
    assert_frame_equal(pca.repair(rows[order]), whole[order])


@pytest.mark.parametrize("sensor", ["s3", "lone"])
def test_a_step_is_an_alarm_for_a_day_and_then_drift(pca, sensor):
    found = pca.repair(changed(LATER, FROM_100, **{sensor: lambda x: x + 7}))
    day, after = found[100:124], found[125:]
    assert set(day["status", "cause", "bad_sensors"].rows()) == {("alarm", "sensor", sensor)}
    truth = LATER[sensor][100:124]
    assert truth.is_between(day[f"{sensor}_lower"], day[f"{sensor}_upper"]).mean() > 0.6
    assert share(after["status"], "drift") > 0.95
    assert after["drifted_sensors"].str.contains(sensor).mean() > 0.9
    assert after[f"{sensor}_estimate"].count() < 10


def test_hold_says_how_long_an_alarm_lasts(pca):
    rows = changed(LATER[:200], FROM_100, s3=lambda x: x + 3)
    for hold, length in ((timedelta(hours=6), 6), ("2d", 48), (10, 10)):
        status = deepcopy(pca).set_params(hold=hold).monitor(rows)["status"][100:].to_list()
        assert status.index("drift") == length


@pytest.mark.parametrize("length", [1, 10, 60])
def test_a_sensor_that_comes_back_ends_its_alarm_and_raises_no_other(pca, length):
    found = pca.monitor(changed(LATER[:220], slice(100, 100 + length), s3=lambda x: x - 4))
    assert found["bad_sensors"][100] == "s3"
    assert "alarm" not in found["status"][100 + length :]
    assert found["status"][-1] == "ok"


def test_a_step_is_not_taken_for_the_return_from_an_upset(pca):
    angles = np.linspace(0, np.pi, 8, endpoint=False)
    moves = {f"s{j}": lambda x, j=j: x + 9 * np.cos(angles[j]) for j in range(8)}
    rows = changed(changed(LATER, FROM_100, **moves), slice(400, None), s0=lambda x: x - 9)
    assert set(pca.monitor(rows)["bad_sensors"][400:420]) == {"s0"}


def test_a_slow_drift_is_named_and_never_replaced(pca, by_row):
    rows = changed(LATER, slice(None), s3=lambda x: x + np.linspace(0, 3, len(x)))
    found = pca.repair(rows)
    assert share(by_row.monitor(rows)["status"][300:], "alarm") > 0.9
    assert share(found["status"], "alarm") < 0.02
    assert share(found["drifted_sensors"][300:], "s3") > 0.9
    assert found["s3_estimate"].count() < 5


def test_a_log_that_starts_long_after_training_replaces_no_drifted_sensor(pca):
    rows = LATER[300:].with_columns(pl.col("s3") + 2)
    found = pca.repair(rows)
    assert found["s3_estimate"].count() == 0
    assert share(found["status"][5:], "drift") > 0.9
    dead = pca.repair(rows.with_columns(s3=0.0))
    assert set(dead["bad_sensors"]) == {"s3"}


def test_a_move_that_the_sensors_agree_on_is_an_upset(pca):
    angles = np.linspace(0, np.pi, 8, endpoint=False)
    moves = {f"s{j}": lambda x, j=j: x + 9 * np.cos(angles[j]) for j in range(8)}
    found = pca.monitor(changed(LATER[:300], FROM_100, **moves))
    assert set(found["cause"][100:120]) == {"upset"}
    assert "s0" in found["moved_sensors"][100]
    assert found["bad_sensors"][100:].count() < 5
    assert share(found["status"][130:], "drift") > 0.9


def test_a_ramp_that_no_other_sensor_could_confirm_is_not_blamed_on_its_sensor(pca):
    ramp = lambda x: x + np.minimum(np.arange(len(x)) * 2.0, 20)  # noqa: E731
    found = pca.monitor(changed(LATER[:124], FROM_100, lone=ramp))[103:]
    assert set(found["cause", "suspect", "bad_sensors"].rows()) == {("upset", "lone", None)}


def test_two_sensors_that_fail_at_once_are_both_named(pca):
    found = pca.monitor(changed(LATER[:120], FROM_100, s1=lambda x: x + 3, s5=lambda x: x - 3))
    assert set(found["cause", "bad_sensors"][100:].rows()) == {("sensors", "s1, s5")}


@pytest.mark.parametrize("sensor", ["s3", "lone"])
def test_noise_is_named_while_it_lasts(pca, rng, sensor):
    noise = {sensor: lambda x: x + rng.normal(size=len(x))}
    found = pca.monitor(changed(LATER[:200], slice(100, 122), **noise))
    assert share(found["bad_sensors"][107:122], sensor) > 0.9
    assert found["bad_sensors"][145:].count() == 0


def test_noise_that_grows_for_weeks_is_named(pca, rng):
    noise = np.linspace(0, 2, 600) * rng.normal(size=600)
    found = pca.monitor(LATER.with_columns(pl.col("lone") + noise))[500:]
    named = found["drifted_sensors"].fill_null("") + found["bad_sensors"].fill_null("")
    assert named.str.contains("lone").mean() > 0.9


@pytest.mark.parametrize("value", [0.0, LATER["s3"][99]])
def test_a_dead_or_frozen_sensor_is_lost_for_good(pca, value):
    found = pca.repair(changed(LATER, FROM_100, s3=value))[106:]
    assert set(found["status", "frozen_sensors"].rows()) == {("alarm", "s3")}
    assert share(found["cause"], "frozen") > 0.95
    assert found["drifted_sensors"].count() < 10
    assert rmse(found["s3_estimate"], LATER["s3"][106:]) < 0.35


def test_sensors_that_drop_to_zero_together_are_all_lost_at_once(pca):
    names = ["s0", "s2", "s5", "lone"]
    found = pca.repair(changed(LATER[:120], FROM_100, **dict.fromkeys(names, 0.0)))[100:]
    assert set(found["bad_sensors"]) == {", ".join(names)}
    assert abs(found["lone_estimate"][0] - LATER["lone"][99]) < 0.2


def test_a_dead_sensor_that_still_flickers_never_ages_into_drift(pca, rng):
    found = pca.monitor(changed(LATER, FROM_100, s3=lambda x: 0.001 * rng.normal(size=len(x))))
    assert set(found["bad_sensors"][100:].str.contains("s3")) == {True}


def test_a_sensor_far_outside_its_range_is_dead_though_it_is_noisier(pca, rng):
    found = pca.monitor(changed(LATER, FROM_100, lone=lambda x: 0.02 * rng.normal(size=len(x))))
    assert found["bad_sensors"][100:].str.contains("lone").sum() == 500


@pytest.mark.parametrize("sensor", ["s3", "lone"])
def test_a_sensor_that_comes_back_dead_from_a_long_outage_is_not_trusted(pca, rng, sensor):
    rows = changed(LATER, FROM_100, **{sensor: lambda x: 0.001 * rng.normal(size=len(x))})
    after_a_gap = changed(rows[:300], slice(100, 150), **{sensor: np.nan})
    after_a_break = pl.concat([rows[:100], rows[450:]])
    for log in (after_a_gap, after_a_break):
        assert pca.monitor(log)["bad_sensors"][-150:].str.contains(sensor).sum() == 150


@pytest.mark.parametrize("sensor", ["s3", "lone"])
def test_the_zeros_of_a_loose_wire_never_become_a_habit(pca, rng, sensor):
    is_zero = rng.random(len(LATER)) < 0.5
    found = pca.repair(changed(LATER, is_zero, **{sensor: 0.0}))
    assert found.filter(is_zero)["bad_sensors"].str.contains(sensor).sum() == is_zero.sum()
    assert (found[f"{sensor}_estimate"] - LATER[sensor]).abs().max() < 2
    assert share(found.filter(~is_zero)["status"], "alarm") < 0.05


def test_a_spell_of_wild_readings_leaves_the_sensor_watched(pca):
    rows = changed(
        changed(LATER, slice(10, 400, 8), s3=999.0), slice(500, None), s3=lambda x: x + 3
    )
    assert set(pca.monitor(rows)["bad_sensors"][500:520]) == {"s3"}


@pytest.mark.parametrize("size", [-3, 3])
def test_the_end_of_a_step_that_had_become_drift_is_not_replaced(pca, size):
    found = pca.repair(changed(LATER, slice(220, 420), lone=lambda x: x + size))
    assert found["lone_estimate"][420:450].count() == 0


def test_a_sensor_that_is_mended_after_a_wrong_unit_is_not_replaced(pca):
    found = pca.repair(changed(LATER, slice(100, 400), s3=lambda x: 10 * x))
    assert found["s3_estimate"][400:430].count() == 0


def test_a_spike_in_training_spoils_neither_estimates_nor_alarms():
    with pytest.warns(GapfitWarning, match="s3"):
        spiked = PCA().fit(changed(NORMAL, 600, s3=9999.0))
    filled = spiked.fill(changed(LATER[:60], slice(30, None), s3=np.nan))
    assert (filled["s3"] - LATER["s3"][:60]).abs().max() < 1
    found = spiked.monitor(changed(LATER[:120], FROM_100, s3=lambda x: x + 3))
    assert set(found["bad_sensors"][100:]) == {"s3"}


def test_rows_that_were_exported_twice_are_not_frozen_but_a_stuck_feed_is(pca):
    overlapping = pca.monitor(pl.concat([LATER[:150], LATER[100:200]]))
    assert overlapping["frozen_sensors"].count() == 0
    stuck = pca.monitor(pl.concat([LATER[:100], *[LATER[99]] * 20]))
    assert set(stuck["cause"][106:]) == {"frozen"}


def test_when_every_tag_freezes_no_row_is_ok(pca):
    frozen = changed(LATER, FROM_100, **{name: LATER[name][99] for name in SENSORS})
    assert set(pca.monitor(frozen)["status", "cause"][100:].rows()) == {("alarm", "frozen")}


@pytest.mark.parametrize("ordered", ["auto", True])
def test_a_tag_that_was_constant_is_no_hair_trigger(rng, ordered):
    table = (LOG if ordered is True else plant(rng, 1300)).with_columns(setpoint=50.0)
    pca, later = PCA(ordered=ordered).fit(table[:700]), table[700:]
    usual = pca.monitor(later)["status"]
    assert (pca.monitor(changed(later, slice(500, None), setpoint=50.001))["status"] == usual).all()
    moved = pca.monitor(changed(later, slice(500, None), setpoint=55.0))[500:510]
    assert set(moved["status", "suspect"].rows()) == {("alarm", "setpoint")}
    assert set(pca.fill(changed(later, FROM_100, setpoint=np.nan))["setpoint"]) == {50.0}


def test_an_outage_goes_on_from_the_last_reading_with_widening_bounds(pca, by_row):
    rows = changed(LATER[:172], FROM_100, lone=np.nan)
    lower, upper = (bound["lone"][100:] for bound in pca.interval(rows))
    assert abs(pca.fill(rows)["lone"][100] - LATER["lone"][99]) < 0.2
    assert (upper - lower)[0] < (upper - lower)[5] / 1.5 < (upper - lower)[60] / 2.5


def test_estimates_follow_a_drifted_plant_and_their_bounds_hold(pca, by_row, rng):
    truth = LATER.with_columns(pl.col("s3") + np.linspace(0, 4, 600))
    rows = gappy(rng, truth, 0.15)
    gaps, actual = np.isnan(rows[SENSORS].to_numpy()), truth[SENSORS].to_numpy()
    fill, lower, upper = (t[SENSORS].to_numpy() for t in pca.fill_with_bounds(rows, 0.9))
    static = by_row.fill(rows)[SENSORS].to_numpy()
    assert rmse(fill[gaps], actual[gaps]) < 0.3 * rmse(static[gaps], actual[gaps])
    assert 0.85 < np.mean((lower <= actual) & (actual <= upper), where=gaps) < 0.95
    assert (fill[~gaps] == actual[~gaps]).all()


def test_an_estimate_keeps_to_the_floor_at_which_its_sensor_rests():
    table = LOG.with_columns(flow=(pl.col("s0") - 20).clip(0))
    rows = changed(table[700:], FROM_100, flow=np.nan)
    assert PCA().fit(table[:700]).interval(rows)[0]["flow"].min() == 0


def test_absent_rows_and_breaks_raise_no_alarms(pca, rng):
    kept = (rng.random(600) > 0.3) & (abs(np.arange(600) - 300) > 60)
    jitter = pl.Series(rng.integers(-200, 200, 600) * 10**6).cast(pl.Duration("us"))
    rows = LATER.with_columns(pl.col("time") + jitter).filter(kept)
    assert share(pca.monitor(rows)["status"], "alarm") < 0.02


def test_an_absent_row_is_as_an_empty_one(pca):
    rows = changed(LATER[:60], slice(50, None), s3=np.nan)
    emptied = changed(rows, slice(52, 55), **dict.fromkeys(SENSORS, np.nan))
    found = pca.repair(emptied)
    assert set(found["status"][52:55]) == {"unknown"}
    without = pca.repair(pl.concat([rows[:52], rows[55:]]))
    assert np.allclose(without["s3_upper"][52:], found["s3_upper"][55:], atol=0.02)


def test_a_log_without_its_times_is_still_followed(pca):
    found = pca.monitor(changed(LATER[:200], FROM_100, s3=lambda x: x + 3).drop("time"))
    assert share(found["status"][:100], "ok") > 0.95
    assert set(found["bad_sensors"][100:120]) == {"s3"}


def test_rows_in_no_order_get_the_answers_of_each_row_alone(pca, by_row, rng):
    rows = gappy(rng, changed(LATER, slice(0, 600, 9), s3=lambda x: x + 3), 0.1).drop("time")
    rows = rows[rng.permutation(600)]
    names = ["status", "cause", "bad_sensors", *(f"{name}_estimate" for name in SENSORS)]
    assert_frame_equal(pca.repair(rows)[names][5:], by_row.repair(rows)[names][5:])
    for row in rows[:20].iter_slices(1):
        assert_frame_equal(pca.repair(row)[names], by_row.repair(row)[names])
        assert_frame_equal(pca.fill(row), by_row.fill(row))


@pytest.mark.parametrize("count", [1, 3, 9])
@pytest.mark.parametrize("start", [0, 100])
def test_absurd_readings_spoil_nothing_after_them(pca, count, start):
    rows = changed(LATER, slice(start, start + 3), **dict.fromkeys(SENSORS[:count], 1e140))
    rows = changed(rows, slice(400, 420), s7=np.nan)
    found = pca.repair(rows)
    assert set(found["status"][start : start + 3]) == {"alarm"}
    assert share(found["status"][start + 40 :], "alarm") < 0.01
    assert rmse(found["s7_estimate"][400:420], LATER["s7"][400:420]) < 0.3


@pytest.mark.parametrize("ordered", ["auto", False])
def test_update_accepts_rows_as_normal_and_keeps_the_old_ones_so(ordered):
    pca, moved = PCA(ordered=ordered).fit(NORMAL), LATER.with_columns(pl.col("s3") + 3)
    assert share(pca.monitor(moved)["status"], "ok") < 0.05
    pca.update(moved[:100])
    assert share(pca.monitor(moved[100:])["status"], "ok") > 0.9
    assert share(pca.monitor(LATER[300:])["status"], "ok") > 0.9
    faulty = changed(moved[100:220], FROM_100, s5=lambda x: x + 3)
    assert set(pca.monitor(faulty)["bad_sensors"][100:]) == {"s5"}


def test_events_are_the_episodes_of_the_verdicts(pca):
    events = pca.events(changed(LATER[:200], slice(100, 110), s3=lambda x: x + 3))
    longest = events.sort("rows").row(-1)
    assert longest == (LATER["time"][100], LATER["time"][109], "alarm", "sensor", "s3", 10)


def test_events_keep_the_time_zone_of_the_rows(pca):
    rows = changed(LATER[:120], slice(100, 110), s3=lambda x: x + 3)
    rows = rows.with_columns(pl.col("time").dt.convert_time_zone("Asia/Kolkata"))
    for layout in (rows, rows.to_pandas(), rows.to_pandas().set_index("time")):
        assert str(rows["time"][100]) in map(str, pca.events(layout)["start"])
        assert len(pca.events(layout[:2])) == 0


def test_a_wide_plant_is_estimated_no_worse_than_row_by_row(rng):
    causes = hourly(rng, 500)[SENSORS].to_numpy()[:, [0, 4, 8]]
    x = causes @ rng.normal(size=(3, 70)) + rng.normal(size=(500, 70))
    rows = np.where(rng.random((200, 70)) < 0.05, np.nan, x[300:])
    errors = [rmse(PCA(3, ordered=o).fit(x[:300]).fill(rows), x[300:]) for o in (True, False)]
    assert errors[0] < 1.02 * errors[1]


def test_a_real_log_drifts_and_seldom_alarms(real):
    table = read_table(real("plant/nyc_weather.csv"))
    status = PCA().fit(table[:672]).monitor(table[672:])["status"]
    assert share(status, "alarm") < 0.05 < share(status, "drift")


@pytest.mark.parametrize("drifting", [["a"], ["a", "e"]])
def test_drift_does_not_name_the_sensors_whose_estimates_it_spoils(rng, drifting):
    """Two sets of four, in each of which the first two lean mostly on each other."""
    slow = lfilter([0.6], [1, -0.8], rng.normal(size=(1300, 2)), axis=0)
    x = np.repeat(slow, 4, axis=1) + rng.normal(size=(1300, 8)) * np.tile([0.1, 0.1, 0.2, 0.2], 2)
    log = pl.DataFrame(x, list("abcdefgh"))
    later = log[700:].with_columns(pl.col(drifting) + np.linspace(0, 1.5, 600))
    named = PCA().fit(log[:700]).monitor(later)["drifted_sensors"][400:].fill_null("")
    for sensor in log.columns:
        assert abs(named.str.contains(sensor).mean() - (sensor in drifting)) < 0.2
