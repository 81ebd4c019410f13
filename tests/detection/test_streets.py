import pytest

from fedtrail.detection import detect
from fedtrail.trajectories.traffic import Lane, drive
from tests.detection.roads import FILES, TIME, among_traffic, halt, path, ramp, tracks_of, traffic
from tests.harness.junctions import junction, with_wrong_way_drivers
from tests.harness.parking import parking_street
from tests.harness.sensors import drifting

pytestmark = pytest.mark.xdist_group("detector")  # It is slow to train.


def found(tracks, detector):
    return detect(tracks, detector).events.select("track_id", "label").rows()


def test_drivers_who_spread_across_wide_lanes_are_not_a_rough_sensor(detector):
    result = detect(FILES / "wrong-way-wide-lanes.csv", detector)
    (event,) = result.events.iter_rows(named=True)
    assert (event["track_id"], event["label"]) == ("wrong", "reverse_driving")
    assert event["reason"].startswith("Drove against the traffic for 13")
    assert not result.notes


@pytest.mark.parametrize("lanes", [2, 4])
def test_wrong_way_drivers_are_found_at_a_wide_junction(detector, lanes):
    tracks, wrong = with_wrong_way_drivers(junction(5, lanes=lanes), 10, seed=5)
    alerts = set(found(tracks, detector))
    assert alerts <= {(name, "reverse_driving") for name in wrong}
    assert len(alerts) >= 9


def test_a_wrong_way_driver_who_halts_is_one_event(detector):
    assert found(among_traffic(path(halt(20, 15))[::-1]), detector) == [
        ("subject", "reverse_driving")
    ]


@pytest.mark.parametrize("metres", [1, 2, 4])
def test_receivers_that_drift_put_nobody_against_a_busy_two_way_road(detector, metres):
    road = [Lane("east", ((0, 0), (900, 0)), 20), Lane("west", ((900, 3.5), (0, 3.5)), 20)]
    assert found(drifting(drive(road, rate=1), metres), detector) == []


def test_parking_raises_no_alert(detector):
    assert found(parking_street(0), detector) == []


def test_a_stop_in_a_lane_that_nobody_else_used_is_not_parking(detector):
    assert found(among_traffic(path(halt(20, 40), -3.6)), detector) == [("subject", "long_stop")]


def test_pulling_over_is_a_long_stop_only_beside_fast_traffic(detector):
    shoulder = path(halt(20, 40), -3.2 * (ramp(15, 3) - ramp(62, 4)))
    assert found(among_traffic(shoulder), detector) == []
    fast = {
        name: (time, 2.5 * place.real + 1j * place.imag)
        for name, (time, place) in traffic().items()
    }
    assert found(tracks_of({"subject": (TIME, shoulder)} | fast), detector) == [
        ("subject", "long_stop")
    ]
