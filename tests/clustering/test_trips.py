from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.clustering import labels_table
from fedtrail.clustering.paths import by_time, trace
from fedtrail.errors import InputError
from fedtrail.trajectories.trips import into_trips


def minutes(*stops):
    """A point a minute along the x axis, through (minute, kilometre) pairs."""
    at, kilometres = np.array(stops, float).T
    time = np.arange(at[-1] + 1)
    return np.column_stack([1000 * np.interp(time, at, kilometres), 0 * time, 60 * time])


def ends(trips):
    return [(trips.xy[trips.span(i)][[0, -1], 0] / 1000).tolist() for i in range(len(trips))]


DAY = minutes((0, 0), (20, 10), (60, 10), (80, 20), (180, 1))


def test_a_day_is_cut_at_rests_and_where_it_turns_back(tracks_of):
    trips = into_trips(tracks_of(DAY, minutes((0, 3), (200, 3)), ids=["taxi", "parked"]))
    assert ends(trips) == [[0, 10], [10, 20], [20, 1], [3, 3]]
    assert labels_table(trips, [0, 1, 2, 3]).drop("stray").rows() == [
        ("taxi#1", 0, "taxi", 0, 1200),
        ("taxi#2", 1, "taxi", 3600, 4800),
        ("taxi#3", 2, "taxi", 4800, 10800),
        ("parked", 3, "parked", 0, 12000),
    ]


def test_a_gap_in_the_record_ends_a_trip(tracks_of):
    seen = np.delete(minutes((0, 0), (60, 30)), slice(21, 40), axis=0)
    assert ends(into_trips(tracks_of(seen), split=True)) == [[0, 10], [20, 30]]


@pytest.mark.parametrize(
    "path",
    [
        minutes((0, 0), (200, 90), (260, 90), (600, 200)),
        minutes((0, 0), (20, 9), (40, 0)),
        DAY[:, :2],
    ],
    ids=["voyage with a wait", "bus loop", "no times"],
)
def test_what_is_not_a_day_stays_whole(tracks_of, path):
    tracks = tracks_of(path)
    assert into_trips(tracks) is tracks


def test_splitting_can_be_declined_and_needs_times(tracks_of):
    assert len(into_trips(tracks_of(DAY), split=False)) == 1
    with pytest.raises(InputError, match="needs times"):
        into_trips(tracks_of(DAY[:, :2]), split=True)


def test_a_trip_never_takes_the_id_of_a_track(tracks_of):
    trips = into_trips(tracks_of(DAY, DAY[:15], ids=["a", "a#1"]))
    assert trips.ids == ("a##1", "a##2", "a##3", "a#1")


walk = st.lists(st.tuples(*[st.integers(-900, 900)] * 2, st.integers(1, 900)), min_size=1)


@given(st.lists(walk, min_size=1, max_size=4))
def test_trips_keep_every_vehicle_and_their_order(tracks_of, walks):
    tracks = tracks_of(*(np.cumsum(steps, axis=0) for steps in walks))
    trips = into_trips(tracks, split=True)
    assert tuple(dict.fromkeys(trips.vehicles)) == tracks.ids
    assert len(set(trips.ids)) == len(trips)
    assert all((np.diff(trips.time[trips.span(i)]) > 0).all() for i in range(len(trips)))
    paths = trace(trips)
    assert np.allclose(paths.waypoints[:, 0], trips.xy[trips.offsets[:-1]], atol=1e-6)
    assert np.allclose(paths.waypoints[:, -1], trips.xy[trips.offsets[1:] - 1], atol=1e-6)
    assert np.isfinite(paths.pace).all()


def test_a_red_light_changes_neither_waypoints_nor_pace(tracks_of):
    steady, held = minutes((0, 0), (10, 6)), minutes((0, 0), (5, 3), (25, 3), (30, 6))
    paths = trace(tracks_of(steady, held))
    assert paths.waypoints[:, :, 0] == pytest.approx(np.tile(np.linspace(0, 6000, 16), (2, 1)))
    assert np.exp(-paths.pace) == pytest.approx([10, 10])


def test_the_papers_input_follows_time(tracks_of):
    tracks = tracks_of([(0, 0, 0), (10, 4, 1), (20, 8, 4)])
    assert by_time(tracks, 5)[0, :, 0] == pytest.approx([0, 1 / 2, 2 / 3, 5 / 6, 1])
    assert by_time(replace(tracks, time=None), 5)[0, :, 1] == pytest.approx(np.arange(5) / 4)
