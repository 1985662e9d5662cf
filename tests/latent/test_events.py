from datetime import datetime, timedelta

import numpy as np
import pytest

from gapfit.latent.events import Episodes, Runs, events_of

START = datetime(2024, 3, 1)
TEXTS = "cause suspect bad_sensors frozen_sensors moved_sensors drifted_sensors blind_spots"


def quiet(rows):
    columns = {name: np.full(rows, None) for name in TEXTS.split()}
    return columns | {"status": np.full(rows, "ok", object)}


def mark(verdicts, rows, status="alarm", **cells):
    for name, text in {"status": status, **cells}.items():
        verdicts[name][rows] = text
    return verdicts


def blame(verdicts, rows, sensor):
    return mark(verdicts, rows, cause="sensor", bad_sensors=sensor)


def freeze(verdicts, rows, sensors):
    return mark(verdicts, rows, cause="frozen", bad_sensors=sensors, frozen_sensors=sensors)


def events(verdicts, times=None):
    return events_of(verdicts, times, "polars").rows()


def clock(rows, step="h"):
    return (np.datetime64(START) + np.arange(rows) * np.timedelta64(1, step)).astype("M8[us]")


def test_a_brief_lull_does_not_split_an_alarm_but_a_long_one_does():
    verdicts = blame(quiet(200), np.r_[10:20, 23:30, 90:95], "flow")
    blame(verdicts, 15, "level")
    assert events(verdicts) == [
        (10, 29, "alarm", "sensor", "flow", 17),
        (90, 94, "alarm", "sensor", "flow", 5),
    ]


def test_a_drift_goes_on_through_short_alarms():
    verdicts = mark(quiet(600), np.s_[100:500], "drift", drifted_sensors="oil")
    mark(verdicts, np.s_[200:230], cause="upset", moved_sensors="a, b", drifted_sensors=None)
    assert events(verdicts) == [
        (100, 499, "drift", None, "oil", 370),
        (200, 229, "alarm", "upset", "a, b", 30),
    ]


def test_a_frozen_sensor_hides_no_other_fault():
    verdicts = freeze(quiet(3000), np.s_[50:], "level")
    mark(verdicts, np.s_[900:920], cause="sensors", bad_sensors="flow, level")
    mark(verdicts, np.s_[2000:2500], drifted_sensors="oil")
    assert events(verdicts) == [
        (50, 2999, "alarm", "frozen", "level", 2950),
        (900, 919, "alarm", "sensor", "flow", 20),
        (2000, 2499, "drift", None, "oil", 500),
    ]


def test_sensors_that_freeze_together_are_one_episode_and_an_older_freeze_is_another():
    verdicts = freeze(quiet(1000), np.s_[10:], "a")
    freeze(freeze(verdicts, np.s_[300:], "a, b"), np.s_[308:990], "a, b, c")
    assert events(verdicts) == [
        (10, 999, "alarm", "frozen", "a", 990),
        (300, 999, "alarm", "frozen", "b, c", 700),
    ]


def test_a_sensor_that_drops_out_and_stays_there_fails_once():
    verdicts = freeze(blame(quiet(100), np.s_[20:28], "flow"), np.s_[28:80], "flow")
    assert events(verdicts) == [(20, 79, "alarm", "frozen", "flow", 60)]


def test_a_drift_that_shows_every_afternoon_is_one_episode():
    minutes = np.arange(10 * 1440)
    verdicts = mark(quiet(len(minutes)), minutes % 1440 // 60 == 15, "drift", drifted_sensors="oil")
    ((start, end, *_, rows),) = events(verdicts, clock(len(minutes), "m"))
    assert (start, rows) == (START + timedelta(hours=15), 600)
    assert end == START + timedelta(days=9, hours=15, minutes=59)


def test_rows_are_taken_in_time_order(rng):
    verdicts, times = blame(quiet(100), np.s_[40:50], "flow"), clock(100)
    order = rng.permutation(100)
    shuffled = {name: column[order] for name, column in verdicts.items()}
    span = START + timedelta(hours=40), START + timedelta(hours=49)
    assert events(shuffled, times[order]) == [(*span, "alarm", "sensor", "flow", 10)]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_verdicts_without_an_episode_give_an_empty_table(library):
    for rows in (0, 5):
        table = events_of({"status": np.full(rows, "ok", object)}, clock(rows), library)
        assert list(table.columns) == ["start", "end", "status", "cause", "sensors", "rows"]
        assert len(table) == 0


@pytest.mark.parametrize("size", [1, 7, 400])
@pytest.mark.parametrize("has_times", [False, True])
def test_chunks_give_the_episodes_of_the_whole(rng, size, has_times):
    verdicts, times = quiet(1500), clock(1500)
    times[rng.random(1500) < 0.2] = np.datetime64("NaT", "us")
    mark(verdicts, np.r_[0:200, 900:1100], "drift", drifted_sensors="oil")
    freeze(blame(verdicts, np.s_[300:500], "flow"), np.s_[600:800], "a, b")
    mark(blame(verdicts, rng.random(1500) < 0.05, "level"), np.s_[1200:1210], "unknown")

    def in_chunks_of(size):
        episodes = Episodes()
        for rows in (slice(start, start + size) for start in range(0, 1500, size)):
            chunk = {name: column[rows] for name, column in verdicts.items()}
            episodes.add(Runs.of(chunk, times[rows] if has_times else None))
        return episodes.so_far()

    whole = in_chunks_of(1500)
    assert {episode.status for episode in whole} == {"alarm", "drift", "unknown"}
    assert in_chunks_of(size) == whole


def test_an_endless_feed_remembers_its_longest_episodes_and_counts_the_rest():
    episodes = Episodes(most_kept=5)
    for number in range(100):
        episodes.add(Runs.of(blame(quiet(50), np.s_[: 20 if number == 3 else 1], "flow"), None))
    kept = episodes.so_far()
    assert len(kept) <= 11
    assert len(kept) + episodes.forgotten["alarm"] == 100
    assert (150, 20) in [(episode.start, episode.rows) for episode in kept]
