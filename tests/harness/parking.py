"""A street on which vehicles park, among its traffic."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from fedtrail.trajectories.tracks import Tracks
from fedtrail.trajectories.traffic import Lane, drive

_LANE, _KERB, _BAY = -1.75, -4.5, -9.0  # metres to the left of the centre line


def parking_street(seed, each=2):
    """Two lanes of traffic, and `each` vehicles of every way to park, named after it."""
    random = np.random.default_rng(seed)
    lanes = [
        Lane("east", ((0, _LANE), (500, _LANE)), 11, headway=7, spread=0.3),
        Lane("west", ((500, -_LANE), (0, -_LANE)), 11, headway=7, spread=0.3),
    ]
    street = drive(lanes, seed=seed)
    ids, times = list(street.ids), [street.time[street.span(n)] for n in range(len(street))]
    places = [street.xy]
    spots = iter(random.permutation(np.linspace(100, 400, each * len(_WAYS))))
    for name, way in _WAYS.items():
        for number in range(each):
            seconds, x, y = np.array(way(random.uniform(0.8, 1.2))).T
            time = np.arange(0, seconds.sum(), 0.1)
            path = PchipInterpolator(np.cumsum(seconds), np.column_stack([x + next(spots), y]))(
                time
            )
            ids.append(f"{name}-{number}")
            times.append(time + random.uniform(40, 120))
            places.append(path + random.normal(0, 0.03, path.shape))
    offsets = np.cumsum([0, *map(len, times)])
    return Tracks(tuple(ids), tuple(ids), offsets, np.vstack(places), np.concatenate(times))


# Each gives waypoints: seconds since the last, metres along the street, and metres to the left.
def _parked(slowness):
    return [(0, 0, _KERB), (100 * slowness, 0, _KERB)]


def _pulls_over(slowness):
    arrives = [(0, -90, _LANE), (7, -20, _LANE), (4, -4, _KERB), (3, 0, _KERB)]
    return [*arrives, (45 * slowness, 0, _KERB), (4, 6, _KERB), (3, 20, _LANE), (8, 90, _LANE)]


def _backs_in(slowness):
    arrives = [(0, -80, _LANE), (7, -10, _LANE), (6, 9, _LANE), (2, 9, _LANE)]
    return [*arrives, (2 * slowness, 6, -2.2), (3.5 * slowness, 0, _KERB), (40, 0, _KERB)]


def _backs_out(slowness):
    backs = [(0, 0, _BAY), (30, 0, _BAY), (2.5 * slowness, 0, -5), (3.5 * slowness, -5, _LANE)]
    return [*backs, (2, -5, _LANE), (5, 15, _LANE), (7, 85, _LANE)]


_WAYS = {
    "parked": _parked,
    "pulls-over": _pulls_over,
    "backs-in": _backs_in,
    "backs-out": _backs_out,
}
