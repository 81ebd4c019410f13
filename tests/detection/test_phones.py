from dataclasses import replace

import numpy as np
import pytest

from fedtrail.detection import detect
from fedtrail.detection.grid import resample
from tests.detection.roads import EVENTS, FILES, TIME, among_traffic, halt, path, ramp, tracks_of
from tests.harness.phones import phone_trips, share_found
from tests.harness.sensors import resampled

pytestmark = pytest.mark.xdist_group("detector")  # It is slow to train.

SECONDS = np.arange(200.0)
STEADY = 30 * SECONDS + 0j


def speeds(time, place, reported=None):
    tracks = replace(tracks_of({"car": (time, place)}), speed=reported)
    return np.abs(resample(tracks).velocity)


@pytest.mark.parametrize("name", ["phone-clock-jitter.csv", "first-fix-repeated.csv"])
def test_a_steady_car_with_a_faulty_logger_raises_no_alert(detector, name):
    for model in detector, FILES / "detector-0.2.0.safetensors":
        assert detect(FILES / name, model).events.is_empty()


@pytest.mark.parametrize("period", [0.2, 1, 2])
def test_a_clock_s_jitter_is_taken_out_even_where_fixes_are_missing(period):
    random = np.random.default_rng(0)
    heard = random.random(200) > 0.1
    time = (SECONDS + random.normal(0, 0.05, 200)) * period
    assert np.median(np.abs(speeds(time[heard], period * STEADY[heard]) - 30)) < 0.3


def test_uneven_times_that_are_right_stay_as_they_are():
    time = SECONDS + np.random.default_rng(0).normal(0, 0.05, 200)
    assert speeds(time, 30 * time + 0j) == pytest.approx(30, abs=0.01)


@pytest.mark.parametrize("held", [slice(0, 2), slice(50, 52), slice(50, 54), slice(50, 90)])
def test_a_repeated_fix_is_not_a_halt(held):
    place = STEADY.copy()
    place[held] = place[held.start]
    assert speeds(SECONDS, place) == pytest.approx(30, abs=0.01)


def test_a_fast_logger_that_repeats_a_slow_receiver_shows_the_true_speed():
    assert speeds(TIME, 20 * np.floor(TIME + 0.01) + 0j)[:-8] == pytest.approx(20, abs=0.01)


def test_a_standing_car_whose_position_is_pinned_still_stands():
    place = path(halt(20, 30))[::10] + 8 * (TIME[::10] > 51)
    assert (speeds(TIME[::10], place) == 0).sum() / 4 == pytest.approx(30, abs=2)


def test_a_speed_column_overrules_positions_that_surge():
    place = STEADY + np.interp(SECONDS, [50, 53], [0, 25])
    reported = np.where(SECONDS == 51, np.nan, 31.0)
    assert speeds(SECONDS, place).max() > 38
    assert speeds(SECONDS, place, reported) == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize("column", ["true", "missing", "zero", "erratic"])
@pytest.mark.parametrize("label", ["sudden_acceleration", "reverse_driving", "swerving"])
def test_events_are_found_whatever_the_speed_column_holds(detector, label, column):
    tracks = resampled(among_traffic(EVENTS[label][0]), 2, 0.03)
    true = np.minimum(np.abs(np.gradient(tracks.xy[:, 0], 0.5)), 40)
    erratic = true + np.random.default_rng(0).normal(0, 3, len(true))
    speed = {"true": true, "missing": true * np.nan, "zero": true * 0, "erratic": erratic}[column]
    assert detect(replace(tracks, speed=speed), detector).events["label"].to_list() == [label]


@pytest.mark.parametrize("error", [15 * ramp(20, 2), -20 * (ramp(20, 3) - ramp(23, 1.5))])
def test_a_position_that_surges_is_not_an_acceleration(detector, error):
    assert detect(resampled(among_traffic(path(20) + error), 1, 0.2), detector).events.is_empty()


@pytest.mark.parametrize("speed", [False, True])
def test_phone_logs_raise_few_false_alerts_and_show_strong_events(detector, speed):
    assert len(detect(phone_trips(5, 7, speed=speed)[0], detector).events) <= 2
    tracks, truth = phone_trips(3, 8, events=True, speed=speed)
    alerts = detect(tracks, detector).events
    for label in "sudden_acceleration", "reverse_driving":
        assert share_found(truth, alerts, label) > 0.85
