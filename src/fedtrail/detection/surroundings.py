"""The two judgements that need other vehicles: who drives against them, and who stands alone.

A file's own traffic is the only map. With too little of it, nothing is held against a vehicle.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from fedtrail.detection.grid import TICK, Flags, Floats, Grid, Indices, Points, changes, spread
from fedtrail.trajectories.tracks import Tracks

FEWEST_WITNESSES = 3  # other tracks

_SPACING = 10.0  # metres between a track's marks
_CHORD = 6  # samples over which a direction is taken
_DRIVING = 1.3  # m/s
_HALF_LANE = 1.8  # metres
_ALIGNED = 0.8  # cosine
_APART = 1e6  # keeps recordings from meeting in a tree
_REACH = 4  # marks either side that share a verdict on direction
_PASSING = 15.0  # metres
_QUEUE = 40.0  # metres


@dataclass(frozen=True, eq=False)
class Stands:
    """Times when a vehicle stood, as ranges of a grid's samples."""

    starts: Indices
    stops: Indices


@dataclass(frozen=True, eq=False)
class Traffic:
    """A mark for every `_SPACING` that any vehicle drove."""

    grid: Grid
    recording: Indices  # one a stretch
    sample: Indices  # one a mark
    direction: Points

    @cached_property
    def stretch(self) -> Indices:
        return self.grid.stretch[self.sample]

    @cached_property
    def track(self) -> Indices:
        return self.grid.track[self.stretch]

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.places(self.sample), balanced_tree=False, compact_nodes=False)

    def places(self, samples: Indices) -> Floats:
        position, recording = (
            self.grid.position[samples],
            self.recording[self.grid.stretch[samples]],
        )
        return np.column_stack([position.real, position.imag, recording * _APART])


def survey(tracks: Tracks, grid: Grid) -> Traffic:
    """Mark where, when and which way the vehicles drove."""
    chord = grid.position[_CHORD:] - grid.position[:-_CHORD]
    length = np.abs(chord) * (grid.stretch[_CHORD:] == grid.stretch[:-_CHORD])
    moving = np.flatnonzero(length > _CHORD * TICK * _DRIVING)
    travelled = np.cumsum(length[moving] / _CHORD)
    first = changes(moving - np.arange(len(moving)))
    travelled -= np.maximum.accumulate(travelled * first)
    marked = moving[first | changes((travelled / _SPACING).astype(np.int64))]
    recordings = np.zeros(len(tracks), np.int64) if tracks.recordings is None else tracks.recordings
    recording = np.unique(recordings, return_inverse=True)[1][grid.track]
    return Traffic(grid, recording, marked + _CHORD // 2, chord[marked] / length[marked])


def opposition(traffic: Traffic) -> tuple[Flags, Floats]:
    """For each sample: whether its lane runs the other way, and if the vehicle keeps on against
    it, the share of the lane's traffic that does (otherwise 0)."""
    grid, count = traffic.grid, len(traffic.sample)
    opposed, share = np.zeros(len(grid.time), bool), np.zeros(len(grid.time), np.float32)
    if not count:
        return opposed, share
    along, against = _votes(traffic)
    # Where position errors mix the two sides of a road, only a unanimous lane counts.
    blurred = np.mean((np.minimum(along, against) * 3 >= along + against) & (against > 1)) > 0.1
    odds = 50 if blurred else 4
    outvoted = (against >= FEWEST_WITNESSES) & (against > odds * along)

    cusp = (traffic.direction * np.roll(traffic.direction, 1).conj()).real < 0
    new = changes(traffic.stretch) | cusp
    bounds, leg = np.append(np.flatnonzero(new), count), np.cumsum(new) - 1
    low = np.maximum(np.arange(count) - _REACH, bounds[leg])
    high = np.minimum(np.arange(count) + _REACH + 1, bounds[leg + 1])
    totals = np.zeros((3, count + 1), np.int64)
    totals[:, 1:] = np.cumsum([along, against, outvoted], axis=1)
    near_along, near_against, near_outvoted = totals[:, high] - totals[:, low]
    kept_on = (near_outvoted >= np.maximum(0.55 * (high - low), 4)) & (
        near_against > odds * near_along
    )

    ends = np.minimum(
        np.append(traffic.sample[1:], len(grid.time)), grid.offsets[traffic.stretch + 1]
    )
    ends = np.minimum(ends, traffic.sample + round(_SPACING / TICK))
    opposed[spread(traffic.sample[outvoted], ends[outvoted])] = True
    starts, ends = traffic.sample[kept_on], ends[kept_on]
    shares = near_against[kept_on] / (near_against + near_along)[kept_on]
    share[spread(starts, ends)] = np.repeat(shares, ends - starts)
    return opposed, share


def _votes(traffic: Traffic) -> tuple[Indices, Indices]:
    """How many of the nearest marks in each mark's lane point its way, and the opposite way."""
    count, position = len(traffic.sample), traffic.grid.position[traffic.sample]
    along, against = np.zeros((2, count), np.int64)
    # In the tree's own order, one query finds the last one's nodes still in the cache.
    for marks in np.array_split(traffic.tree.indices, count // 16_384 + 1):
        _, near = traffic.tree.query(
            traffic.tree.data[marks], 12, distance_upper_bound=0.6 * _SPACING
        )
        own = marks[:, None]
        near = np.where(near < count, near, own)
        back = traffic.direction[own].conj()
        witness = traffic.track[near] != traffic.track[own]
        witness &= np.abs(((position[near] - position[own]) * back).imag) < _HALF_LANE
        cosine = (traffic.direction[near] * back).real * witness
        along[marks], against[marks] = (cosine > _ALIGNED).sum(1), (cosine < -_ALIGNED).sum(1)
    return along, against


def stands_alone(traffic: Traffic, stands: Stands, suspects: Indices) -> Flags:
    """For each suspect among `stands`: did traffic move there, with no jam or red light?"""
    if not len(suspects) or not len(traffic.sample):
        return np.zeros(len(suspects), bool)
    scene = _StandingScene(traffic, stands)
    return np.array([scene.alone(suspect) for suspect in suspects], bool)


def _facing(grid: Grid, stands: Stands) -> Points:
    """The way each vehicle came, or else the way it left; 0 if it hardly moved."""
    middle = (stands.starts + stands.stops) // 2
    low, high = (grid.offsets[grid.stretch[middle] + end, None] for end in (0, 1))
    reach = 2 ** np.arange(2, 10)  # samples
    here = grid.position[middle, None]
    came = here - grid.position[np.maximum(stands.starts[:, None] - reach, low)]
    left = grid.position[np.minimum(stands.stops[:, None] + reach, high - 1)] - here
    ways = np.hstack([came, left])
    far = np.abs(ways) > _SPACING
    way = ways[np.arange(len(ways)), far.argmax(axis=1)] * far.any(axis=1)
    return way / np.maximum(np.abs(way), 1)


class _StandingScene:
    def __init__(self, traffic: Traffic, stands: Stands) -> None:
        grid, middle = traffic.grid, (stands.starts + stands.stops) // 2
        self.traffic, self.position = traffic, grid.position[middle]
        self.start, self.end = grid.time[stands.starts], grid.time[stands.stops - 1]
        self.track = grid.track[grid.stretch[middle]]
        self.places = traffic.places(middle)
        self.tree = KDTree(self.places)
        self.timed = KDTree(np.column_stack([self.places, (self.start + self.end) / 2]))
        self.timed_marks = KDTree(
            np.column_stack([traffic.tree.data, grid.time[traffic.sample]]), balanced_tree=False
        )
        self.facing = _facing(grid, stands)

    def alone(self, stand: int) -> bool:
        traffic, place = self.traffic, self.places[stand]
        start, end = self.start[stand], self.end[stand]
        moment, half = [*place, (start + end) / 2], (end - start) / 2
        marks = self._others(traffic.tree.query(place, 64, distance_upper_bound=_PASSING)[1], stand)
        if not len(marks):
            return False  # off the road, or on one that nobody else was seen to use
        facing = self.facing[stand] or traffic.direction[marks[0]]

        near = np.array(self.timed.query_ball_point(moment, _QUEUE + 2 * half, p=np.inf), int)
        near, gap = self._in_line(near, stand, facing)
        shared = np.minimum(self.end[near], end) - np.maximum(self.start[near], start)
        ahead = (gap.real > 2) & (gap.real < _PASSING) & (np.abs(gap.imag) < _HALF_LANE)
        if (ahead & (shared > half)).any():
            return False  # in a queue
        waiting = np.unique(self.track[near[shared > 3]])

        now = np.array(self.timed_marks.query_ball_point(moment, max(half, _QUEUE), p=np.inf), int)
        now, sample = self._others(now, stand), traffic.sample
        now = now[np.abs(traffic.grid.time[sample[now]] - moment[-1]) < half - 4]
        reach = (traffic.grid.position[sample[now]] - self.position[stand]) * facing.conjugate()
        cosine = (traffic.direction[now] * facing.conjugate()).real
        beside = (cosine > _ALIGNED) & (np.abs(reach.real) < _SPACING) & (np.abs(reach) < 20)
        passing = np.setdiff1d(traffic.track[now[beside]], waiting)
        if waiting.size and len(passing) <= len(waiting):
            return False  # a jam or a red light holds the others too
        crossing = (np.abs(cosine) < 0.5) & (reach.real > 0) & (np.abs(reach) < _QUEUE)
        if not passing.size and len(np.unique(traffic.track[now[crossing]])) > 1:
            return False  # giving way

        # At a stop line or a bus stop, others stand too, at other times.
        usual = marks[(traffic.direction[marks] * facing.conjugate()).real > _ALIGNED]
        if len(np.unique(traffic.track[usual])) < FEWEST_WITNESSES:
            return False
        radius = _SPACING / 2 if passing.size else _PASSING
        through = traffic.tree.query_ball_point(place, radius, return_length=True)
        stood = self.tree.query_ball_point(place, radius, return_length=True) - 1
        return bool(stood < 1 + passing.size or stood < 0.1 * through * _SPACING / (2 * radius))

    def _others(self, marks: Indices, stand: int) -> Indices:
        marks = marks[marks < len(self.traffic.sample)]
        return marks[self.traffic.track[marks] != self.track[stand]]

    def _in_line(self, near: Indices, stand: int, facing: complex) -> tuple[Indices, Points]:
        """The other stands on this side of the road, and where they lie from this one."""
        gap = (self.position[near] - self.position[stand]) * facing.conjugate()
        alike = ((self.facing[near] * facing.conjugate()).real > 0.5) | (self.facing[near] == 0)
        keep = alike & (self.track[near] != self.track[stand])
        keep &= (np.abs(gap.real) < _QUEUE) & (np.abs(gap.imag) < _PASSING)
        return near[keep], gap[keep]
