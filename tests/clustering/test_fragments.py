from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from fedtrail.clustering import cluster
from fedtrail.clustering.fragments import find_fragments
from fedtrail.clustering.paths import trace
from tests.harness.clustering_task import federate
from tests.harness.route_scenes import arc, damaged, drive, turned, with_strays


def lanes(seed, each=40):
    """Four lanes around a bend, two each way."""
    routes = [arc(200 + 3.6 * lane, 0, 70)[:: 1 if lane < 2 else -1] for lane in range(4)]
    return drive(routes, [each] * 4, seed=seed, speed=20, step=0.3, wander=0.35, jitter=0.3)


@pytest.mark.parametrize("kind", ["piece", "end"])
def test_the_vae_puts_fragments_in_their_lanes_where_waypoints_fail(kind):
    tracks, truth = lanes(31)
    tracks, cut = damaged(tracks, 31, kind)
    found = cluster(tracks, 4)
    assert adjusted_rand_score(truth, found.labels) > 0.95
    assert adjusted_rand_score(truth, cluster(tracks, 4, reducer="none").labels) < 0.8
    assert found.stray.mean() <= 0.02
    assert not cut[found.representatives].any()


def test_participants_label_their_fragments():
    tracks, truth = lanes(32, each=50)
    tracks = damaged(tracks, 32)[0]
    labels = federate(tracks, participants=2, rounds=1).labels(4)
    assert adjusted_rand_score(truth, [labels[track] for track in tracks.ids]) > 0.9


def test_a_route_that_is_part_of_a_longer_one_holds_no_fragments():
    routes = [[(0, 0), (1000, 0), (1000, 500)], [(0, 0), (900, 0)]]
    tracks, _ = drive(routes, [100, 15], seed=33, speed=10, step=2, wander=1, jitter=1)
    assert not find_fragments(trace(tracks)).any()


@pytest.mark.parametrize(("share", "marked"), [(0.3, 1), (1, 0)])
def test_a_gap_makes_a_fragment_unless_every_track_has_one(share, marked):
    tracks, cut = damaged(lanes(34)[0], 34, "gap", share)
    assert find_fragments(trace(tracks))[cut].mean() == pytest.approx(marked, abs=0.1)


def test_a_gap_does_not_change_the_pace_of_a_track_without_times(tracks_of):
    points = [(x, 0) for x in range(100)]
    whole, gapped = trace(tracks_of(points, points[:20] + points[80:])).pace
    assert gapped == pytest.approx(whole)


def test_strays_are_marked_and_not_counted_into_their_nearest_cluster():
    tracks, truth = with_strays(*lanes(35), 35, "walk")
    found = cluster(tracks, 4)
    assert found.table()["stray"].to_list() == (truth < 0).tolist()
    assert found.sizes()["tracks"].to_list() == [40] * 4
    assert found.sizes()["strays"].sum() == 8


def test_a_track_against_its_lane_fits_no_route():
    road = [[(0, 0), (300, 0), (500, 200)]]
    tracks, _ = drive(road, [30], seed=36, speed=10, step=1, wander=0.5, jitter=0.2)
    tracks.xy[tracks.span(0)] = tracks.xy[tracks.span(0)][::-1].copy()
    assert np.flatnonzero(cluster(tracks, 1).stray).tolist() == [0]


def test_fragments_do_not_depend_on_heading_unit_or_origin():
    tracks = damaged(lanes(37)[0], 37)[0]
    moved = replace(tracks, xy=turned(tracks.xy, 77) * 3.28 + (6e6, 2e6))
    assert (find_fragments(trace(moved)) == find_fragments(trace(tracks))).all()


def test_single_points_and_parked_vehicles_among_fragments_get_a_cluster(tracks_of):
    tracks = damaged(lanes(38, each=12)[0], 38)[0]
    paths = [tracks.xy[tracks.span(track)] for track in range(len(tracks))]
    found = cluster(tracks_of(*paths, [(-500, 0)], [(0, -500)] * 9), 4)
    assert found.stray[-2:].all()
    assert set(found.labels) == {0, 1, 2, 3}
