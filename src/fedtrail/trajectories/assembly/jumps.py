"""Finding GPS jumps: points that leave a track faster than it could move, and come back.

Driving, however wild, never looks like that. A track that stays where it leapt to keeps all
its points, since nothing says which side is wrong.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedtrail.trajectories.arrays import Flags, Floats, Indices

MAX_SPEED = 70.0  # m/s, about 250 km/h
SLACK = 20.0  # Metres of position error that no step is blamed for.
MAX_ACCELERATION = 30.0  # m/s², three times what tyres can give.

_LOOK_AHEAD = 8  # Stretches that one excursion may have.
_LONGEST_EXCURSION = 60  # Points.
_LONGEST_STRAY_END = 3  # Points.


@dataclass(frozen=True)
class OrderedPoints:
    """Points in order of track. A step leads from one point to the next."""

    row: Indices  # In the parsed frame.
    track: Indices
    time: Floats
    xy: Floats

    @cached_property
    def seconds(self) -> Floats:
        """The duration of each step; infinite from one track to the next."""
        seconds = np.diff(self.time)
        seconds[self.track[1:] != self.track[:-1]] = np.inf
        return seconds

    @cached_property
    def metres(self) -> Floats:
        """The length of each step."""
        return _lengths(np.diff(self.xy, axis=0))

    def between(self, first: Indices, second: Indices) -> Floats:
        """The distances between pairs of points."""
        return _lengths(self.xy[second] - self.xy[first])

    def take(self, at: Indices) -> "OrderedPoints":
        return OrderedPoints(self.row[at], self.track[at], self.time[at], self.xy.take(at, axis=0))


def leaps(points: OrderedPoints, max_speed: float | None) -> tuple[Indices, Floats]:
    """The steps that their track could not have made, and each track's top speed."""
    limits = np.full(int(points.track[-1]) + 1, max_speed or MAX_SPEED)
    fast = np.flatnonzero(points.metres > points.seconds * limits[0] + SLACK)
    if max_speed is None:
        # Three fast steps in a straight line are a train or an aircraft, not an error.
        start = fast[:-2][fast[2:] == fast[:-2] + 2]
        steps = start[:, None] + np.arange(3)
        speeds = points.metres[steps] / np.maximum(points.seconds[steps], 1e-9)
        straight = points.between(start, start + 3) > 0.9 * points.metres[steps].sum(axis=1)
        steady = straight & (speeds.max(axis=1) < 2 * speeds.min(axis=1))
        np.maximum.at(limits, points.track[start[steady]], 1.5 * speeds[steady].max(axis=1))
    reach = points.seconds[fast] * limits[points.track[fast]]
    return fast[points.metres[fast] - SLACK > reach], limits


def find_jumps(points: OrderedPoints, max_speed: float | None) -> Flags:
    """Which points are GPS jumps. Times must rise strictly within each track."""
    jump = np.zeros(len(points.time), dtype=np.bool_)
    if max_speed == math.inf:
        return jump
    steps, limits = leaps(points, max_speed)
    tracks, firsts = np.unique(points.track[steps], return_index=True)
    bounds = np.searchsorted(points.track, [tracks, tracks + 1]).T
    for track, (start, stop), own in zip(tracks, bounds, np.split(steps, firsts)[1:], strict=True):
        edges = np.concatenate([[start], own + 1, [stop]])
        for first, last in _excursions(points, edges, float(limits[track])):
            jump[first : last + 1] = True
    _mark_lone(points, steps, limits, jump)
    jump[_spikes(points)] = True
    return jump


# A stretch is a run of possible steps. Its ends are (index, time, x, y), in the walk's direction.
_End = tuple[float, float, float, float]


def _excursions(points: OrderedPoints, edges: Indices, limit: float) -> list[tuple[int, int]]:
    """Walk both ways from one track's longest stretch, and skip what only a detour reaches."""
    heads, tails = (
        np.column_stack([ends, points.time[ends], points.xy[ends]]).tolist()
        for ends in (edges[:-1], edges[1:] - 1)
    )
    sizes = np.diff(edges)
    anchor = int(sizes.argmax())
    forward = _walk(heads[anchor:], tails[anchor:], limit)
    backward = _walk(tails[anchor::-1], heads[anchor::-1], limit)
    return [(int(min(ends)), int(max(ends))) for ends in forward + backward]


def _walk(entries: list[_End], exits: list[_End], limit: float) -> list[tuple[float, float]]:
    skipped = []
    here, last = 0, len(entries) - 1
    anchor = abs(exits[0][0] - entries[0][0]) + 1
    while here < last:
        index, time, x, y = exits[here]
        away = math.hypot(entries[here + 1][2] - x, entries[here + 1][3] - y)
        for there in range(here + 2, min(here + 2 + _LOOK_AHEAD, last + 1)):
            entry, before = entries[there], exits[there - 1]
            bridge = math.hypot(entry[2] - x, entry[3] - y)
            if (
                abs(entry[0] - index) <= _LONGEST_EXCURSION + 1
                and bridge - SLACK <= limit * abs(entry[1] - time)
                and 2 * bridge < away + math.hypot(entry[2] - before[2], entry[3] - before[3])
            ):
                skipped.append((entries[here + 1][0], before[0]))
                here = there
                break
        else:
            rest = abs(exits[last][0] - index)
            if rest <= _LONGEST_STRAY_END and 2 * rest < anchor:  # Such as a stale first fix.
                skipped.append((entries[here + 1][0], exits[last][0]))
                break
            here += 1
    return skipped


def _mark_lone(points: OrderedPoints, steps: Indices, limits: Floats, jump: Flags) -> None:
    """A stray point beside a gap has only one impossible step, so it is no stretch of its own."""
    for side in 0, 1:
        point = steps[(steps + side > 0) & (steps + side < len(jump) - 1)] + side
        point = point[~(jump[point - 1] | jump[point] | jump[point + 1])]
        seconds = points.seconds[point - 1] + points.seconds[point]
        bridge = points.between(point - 1, point + 1)
        possible = np.isfinite(seconds) & (bridge - SLACK <= limits[points.track[point]] * seconds)
        detour = points.metres[point - 1] + points.metres[point]
        jump[point[possible & (2 * bridge < detour)]] = True


def _spikes(points: OrderedPoints) -> Indices:
    """Single points off a smooth path, too near to be too fast but too sharp to be driven."""
    dense = points.seconds <= 5
    point = np.flatnonzero(dense[:-3] & dense[1:-2] & dense[2:-1] & dense[3:]) + 2
    if not len(point):
        return point
    off = _off_line(points, point - 1, point, point + 1)
    reach = MAX_ACCELERATION / 2 * points.seconds[point - 1] * points.seconds[point]
    sharp = off > 3 + reach + 8 * np.median(off[:: max(1, len(off) // 10_000)])
    point, off = point[sharp], off[sharp]
    before = _off_line(points, point - 2, point - 1, point + 1)
    after = _off_line(points, point - 1, point + 1, point + 2)
    return np.extract(np.maximum(before, after) < off / 4, point)


def _off_line(points: OrderedPoints, first: Indices, middle: Indices, last: Indices) -> Floats:
    start, time = points.xy.take(first, axis=0), points.time
    share = (time[middle] - time[first]) / (time[last] - time[first])
    expected = start + share[:, None] * (points.xy.take(last, axis=0) - start)
    return _lengths(points.xy.take(middle, axis=0) - expected)


def _lengths(vectors: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->i", vectors, vectors)
    return np.sqrt(squares, out=squares)
