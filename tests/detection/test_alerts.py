import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedtrail.detection import detect, scoring
from fedtrail.detection.grid import resample
from fedtrail.detection.labels import NAMES
from fedtrail.detection.lane_changes import is_lane_change
from fedtrail.errors import InputError
from fedtrail.trajectories.traffic import drive
from tests.detection.roads import (
    EVENTS,
    FILES,
    TIME,
    among_traffic,
    frame_of,
    halt,
    path,
    ramp,
    tracks_of,
    traffic,
    wave,
)
from tests.harness.irregular_events import with_irregular_events
from tests.harness.ordinary_traffic import ORDINARY
from tests.harness.sensors import drifting, moved, resampled

pytestmark = pytest.mark.xdist_group("detector")  # It is slow to train.


def found(tracks, detector):
    return detect(tracks, detector).events.select("track_id", "label").rows()


@pytest.mark.parametrize(("rate", "noise"), [(30, 0.05), (10, 0), (5, 0.1), (1, 0.03)])
@pytest.mark.parametrize("label", EVENTS)
def test_each_anomaly_is_one_event_at_the_right_time(detector, label, rate, noise):
    place, start, end = EVENTS[label]
    (event,) = detect(resampled(among_traffic(place), rate, noise), detector).events.rows()
    assert event[:2] == ("subject", label)
    assert event[2:4] == pytest.approx((start, end), abs=2.5)
    assert 0.8 <= event[4] <= 1


@pytest.mark.parametrize(
    ("label", "place"),
    [
        ("sudden_acceleration", path(5 + 36 * ramp(20, 3))),
        ("sudden_acceleration", path(5 + 30 * ramp(20, 6))),
        ("frequent_shifting", path(15 + 7 * wave(20, 4, 4))),
        ("swerving", path(30, 3 * wave(20, 4, 8))),
        ("reverse_driving", path(halt(20, 14) - 8 * (ramp(20, 1) - ramp(33, 1)))),
    ],
)
def test_stronger_events_are_found_without_other_traffic(detector, label, place):
    assert found(tracks_of({"subject": (TIME, place)}), detector) == [("subject", label)]


@pytest.mark.parametrize(
    "place",
    [
        pytest.param(path(2.5 * 8 * ramp(20, 8)), id="brisk start"),
        pytest.param(path(25 - 22 * ramp(20, 3)), id="emergency braking"),
        pytest.param(path(halt(20, 15)), id="short stop"),
        pytest.param(path(12, 3.6 * (ramp(20, 4) - ramp(30, 4))), id="overtaking"),
        pytest.param(path(8 + 5 * wave(0, 25, 3)), id="stop and go"),
        pytest.param(path(12) + 6 * (TIME > 30), id="tracker slips"),
    ],
)
def test_ordinary_driving_raises_no_alert(detector, place):
    assert found(among_traffic(place), detector) == []


@pytest.mark.parametrize(("rate", "noise"), [(10, 0.03), (1, 0.3)])
@pytest.mark.parametrize("scene", ORDINARY)
def test_ordinary_traffic_raises_no_alert(detector, scene, rate, noise):
    assert found(drive(ORDINARY[scene], rate=rate, noise=noise), detector) == []


@pytest.mark.parametrize(
    ("label", "severity", "reason"),
    [
        (
            "sudden_acceleration",
            6,
            r"Accelerated at (5\.[89]|6\.[012]) m/s², from 4\d to 9\d km/h\.",
        ),
        ("long_stop", 30, r"Stood for (29|30) s on the road while 3 vehicles drove past\."),
        ("frequent_shifting", 3, r"Its speed swung by ±\S+ m/s around 43 km/h, 4 times in 1\d s\."),
        ("swerving", 1.2, r"Swung 1\.2 m to each side, 3 times in 1\d s, at 43 km/h\."),
        ("reverse_driving", 18, r"Backed up for 1[78] m at \d+ km/h\."),
    ],
)
def test_an_event_has_a_severity_in_its_own_unit_and_a_reason(detector, label, severity, reason):
    tracks = resampled(among_traffic(EVENTS[label][0]), 10, 0.03)
    (event,) = detect(tracks, detector).events.iter_rows(named=True)
    assert event["severity"] == pytest.approx(severity, rel=0.06)
    assert re.fullmatch(reason, event["reason"])


def test_a_racing_start_is_a_sudden_acceleration(detector):
    start = path(12 * (1 - ramp(10, 5)) + 18 * ramp(22, 3))
    assert found(resampled(among_traffic(start), 1, 0.1), detector) == [
        ("subject", "sudden_acceleration")
    ]


def test_a_detector_stored_by_0_2_0_finds_each_anomaly():
    for label, (place, _, _) in EVENTS.items():
        stored = FILES / "detector-0.2.0.safetensors"
        assert found(among_traffic(place), stored) == [("subject", label)]


def test_driving_against_the_traffic_is_reverse_driving(detector):
    (event,) = detect(among_traffic(path(12)[::-1]), detector).events.rows()
    assert event[:2] == ("subject", "reverse_driving")
    assert event[3] - event[2] > 70


def test_backing_is_found_in_a_fragment_that_holds_little_else(detector):
    seen = (TIME > 18) & (TIME < 29)
    fragment = tracks_of({"subject": (TIME[seen], EVENTS["reverse_driving"][0][seen])})
    (event,) = detect(fragment, detector).events.rows()
    assert event[1:4] == ("reverse_driving", pytest.approx(20, abs=2), pytest.approx(27, abs=2))


def test_a_lone_oncoming_car_in_its_own_lane_is_not(detector):
    assert found(among_traffic(path(12, -3.5)[::-1]), detector) == []


def test_traffic_of_another_recording_is_no_witness(detector):
    tracks = among_traffic(path(12)[::-1])
    assert found(replace(tracks, recordings=np.array([1] + [0] * 12)), detector) == []


def test_rough_positions_do_not_put_a_quiet_lane_against_a_busy_one(detector):
    result = detect(drive(ORDINARY["two-way road"], rate=1, noise=2), detector)
    assert result.events.is_empty()
    assert "too rough" in result.notes[0]


@pytest.mark.parametrize("metres", [1, 2, 4])
def test_receivers_that_drift_do_not_put_a_quiet_lane_against_a_busy_one(detector, metres):
    for seed in range(3):
        road = drive(ORDINARY["two-way road"], rate=1, seed=seed)
        result = detect(drifting(road, metres, seed), detector)
        assert result.events.is_empty()
        assert "too rough" in result.notes[0]


def test_receivers_that_drift_still_show_the_wrong_way_on_a_one_way_road(detector):
    tracks = tracks_of({"subject": (TIME, path(12)[::-1])} | traffic(40))
    assert found(drifting(tracks, 1), detector) == [("subject", "reverse_driving")]


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        (3.6 * np.sin(ramp(22, 4) * np.pi / 2) ** 2, True),
        (3.6 * ramp(22, 4) + 1.2 * wave(20, 3, 3), False),
        (0.8 * wave(20, 4, 2), False),
    ],
    ids=["lane change", "swerving while changing lane", "mild swerving"],
)
def test_a_noisy_lane_change_is_told_from_swerving(left, expected):
    grid = resample(resampled(tracks_of({"subject": (TIME, path(20, left))}), 1, 0.3))
    assert is_lane_change(grid, 80, 112, noise=0.19) is expected


def test_a_stop_where_others_stop_at_other_times_is_a_signal(detector):
    waiting = {f"waits{n}": (TIME + 500 * n, path(halt(20, 40))) for n in range(1, 4)}
    assert found(tracks_of(waiting | traffic()), detector) == []
    alone = tracks_of({"waits1": waiting["waits1"]} | traffic())
    assert found(alone, detector) == [("waits1", "long_stop")]


def test_a_thinly_recorded_jam_is_not_a_long_stop(detector):
    jam = {f"jam{n}": (TIME + 500, path(halt(20, 40)) + 70 * n) for n in range(4)}
    assert found(tracks_of(jam | traffic()), detector) == []


def test_a_stop_with_no_other_traffic_is_noted_and_not_flagged(detector):
    result = detect(tracks_of({"bus": (TIME, EVENTS["long_stop"][0])}), detector)
    assert result.events.is_empty()
    assert "long_stop" in result.notes[0]


@settings(max_examples=10)
@given(st.floats(0, 360), st.floats(-5e6, 5e6), st.floats(0, 2e9))
def test_alerts_do_not_depend_on_direction_origin_or_epoch(detector, degrees, shift, epoch):
    paths = {label: (TIME + 3, place + 3.6j) for label, (place, _, _) in EVENTS.items()}
    tracks = tracks_of(paths | traffic())
    before = detect(tracks, detector).events
    elsewhere = replace(moved(tracks, degrees, (shift, -shift)), time=tracks.time + epoch)
    after = detect(elsewhere, detector).events
    assert after["label"].to_list() == before["label"].to_list() == list(EVENTS)
    assert after["score"].to_numpy() == pytest.approx(before["score"].to_numpy(), abs=0.002)


def test_irregular_events_from_another_generator_are_found(detector):
    tracks, truth = with_irregular_events(drive(ORDINARY["lane change"]), 0.3, seed=1)
    verdicts = scoring.predicted_labels(tracks, detect(tracks, detector).events)
    assert scoring.macro_f1(scoring.confusion(truth, verdicts)) > 0.95


@pytest.mark.parametrize(
    ("step", "shown"), [(2, {"long_stop", "reverse_driving"}), (5, {"long_stop"}), (15, set())]
)
def test_a_sparse_file_raises_only_the_alerts_it_can_support(detector, step, shown):
    for label, (place, _, _) in EVENTS.items():
        result = detect(resampled(among_traffic(place), 1 / step, 0), detector)
        assert set(result.events["label"]) == {label} & shown
    assert {name for name in NAMES[1:] if name not in " ".join(result.notes)} == shown


def test_a_silence_is_not_bridged(detector):
    heard = (TIME < 20) | (TIME > 60)
    place = path(halt(20, 40))
    assert found(tracks_of({"subject": (TIME[heard], place[heard])} | traffic()), detector) == []


@settings(max_examples=30)
@given(
    st.lists(
        st.lists(
            st.tuples(st.floats(0.01, 7), st.complex_numbers(max_magnitude=40)),
            min_size=1,
            max_size=30,
        ),
        max_size=5,
    )
)
def test_any_tracks_give_events_that_lie_within_them(detector, walks):
    paths = {
        str(n): tuple(np.cumsum(part) for part in zip(*walk, strict=True))
        for n, walk in enumerate(walks)
    }
    events = detect(tracks_of(paths), detector).events
    assert events.columns == ["track_id", "label", "start", "end", "score", "severity", "reason"]
    for name, _, start, end, score, severity, _ in events.rows():
        assert np.isfinite(severity)
        assert paths[name][0][0] - 0.01 <= start < end <= paths[name][0][-1] + 0.01
        assert 0.5 < score <= 1


def test_a_frame_and_a_model_file_will_do(model_file):
    frame = frame_of(among_traffic(EVENTS["swerving"][0]))
    assert found(frame, model_file) == [("subject", "swerving")]


def test_tracks_without_times_are_refused(detector):
    with pytest.raises(InputError, match="no times"):
        detect(replace(tracks_of(traffic()), time=None), detector)


def test_too_many_hours_are_refused_before_they_fill_the_memory(detector):
    time = np.arange(0, 5001 * 3600, 5.0)
    with pytest.raises(InputError, match="at most 5,000"):
        detect(tracks_of({"fleet": (time, time + 0j)}), detector)


@pytest.mark.parametrize("name", ["liverpool-bus.csv", "porto.csv", "shanghai", "tdrive"])
def test_buses_and_taxis_are_too_sparse_for_alerts_on_motion(detector, data, name):
    result = detect(data / "formats" / name, detector)
    assert (
        set(result.events["label"]) <= {"long_stop"} if "bus" in name else result.events.is_empty()
    )
    assert all(name in result.notes[0] for name in NAMES[1:])


def test_simulated_traffic_alone_trains_a_detector_for_a_real_road(detector, data):
    truth = dict(
        line.split(",")[:2] for line in (data / "ngsim/labelled-truth.csv").read_text().splitlines()
    )
    result = detect(data / "ngsim/us101-labelled.csv.gz", detector)
    labels = np.array([NAMES.index(truth[name]) for name in result.tracks.ids])
    counts = scoring.confusion(labels, scoring.predicted_labels(result.tracks, result.events))
    assert scoring.macro_f1(counts) > 0.85
