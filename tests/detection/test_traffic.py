from collections import Counter

import numpy as np
import pytest

from fedtrail.trajectories.traffic import DEMO_ROUTES, Lane, demo_areas, drive


def test_every_demo_area_has_every_route_in_numbers(areas):
    assert len(areas) == 3
    for tracks in areas.values():
        routes = Counter(name.rpartition("-")[0] for name in tracks.ids)
        assert list(routes.values()) == [30] * DEMO_ROUTES


def test_the_seed_decides_the_traffic(areas):
    assert np.array_equal(demo_areas(0)["town"].xy, areas["town"].xy)
    assert not np.array_equal(demo_areas(1)["town"].xy[:100], areas["town"].xy[:100])


def test_vehicles_queue_at_a_red_light_and_drive_on():
    lane = Lane("road", ((0, 0), (500, 0)), vehicles=6, closures=((300, 0, 90),))
    tracks = drive([lane], noise=0)
    spans = [tracks.span(track) for track in range(6)]
    queue = [np.interp(89, tracks.time[span], tracks.xy[span, 0]) for span in spans]
    assert queue[0] - tracks.xy[0, 0] == pytest.approx(300, abs=4)
    assert np.allclose(np.diff(queue), -7, atol=1)
    assert all(tracks.xy[span.stop - 1, 0] > 480 for span in spans)
