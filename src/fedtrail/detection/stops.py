"""Whether a vehicle stood where traffic moves, or only in a jam or at a red light."""

import numpy as np
from scipy.spatial import KDTree

from fedtrail.detection.flow import ALIGNED, FEWEST_OTHERS, HALF_LANE, SPACING, Flow, places
from fedtrail.detection.grid import TICK, Grid
from fedtrail.trajectories.arrays import Complexes, Flags, Indices
from fedtrail.trajectories.ranges import joined_ranges

_BESIDE = 15.0  # metres, to the vehicle ahead in a queue or across a carriageway
_JUNCTION = 40.0  # metres
_JAM = 200.0  # metres
_CROWD = 3  # other vehicles that wait nearby
_WATCHED = 150.0  # seconds either side of the middle of a stop
_SETTLING = 4.0  # seconds at each end of a stop, when a signal may be changing
_USUAL = 0.1  # share of the traffic that stands at a stop line or a bus stop


def stand_alone(flow: Flow, starts: Indices, stops: Indices, suspects: Indices) -> Flags:
    """Judge the `suspects` among all stands, which are the samples `starts[i]:stops[i]`."""
    if not len(suspects) or not len(flow.sample):
        return np.zeros(len(suspects), bool)
    stands = _Stands(flow, starts, stops)
    return np.array([stands.alone(suspect) for suspect in suspects], bool)


class _Stands:
    """Every stand in a file, indexed by place and time."""

    def __init__(self, flow: Flow, starts: Indices, stops: Indices) -> None:
        grid, middle = flow.grid, (starts + stops) // 2
        self.flow, self.mark_time = flow, grid.time[flow.sample]
        self.start, self.end = grid.time[starts], grid.time[stops - 1]
        self.track, self.position = grid.track[grid.stretch[middle]], grid.position[middle]
        self.facing = _facing(grid, starts, stops)
        self.by_place = KDTree(places(grid, flow.recording, middle))
        # In the timed trees a second counts as a metre, and a stand has a point every minute.
        minute = round(60 / TICK)
        minutes = (stops - starts) // minute + 1
        self.owner = np.repeat(np.arange(len(starts)), minutes)
        when = self.start[self.owner] + 60 * joined_ranges(np.zeros_like(minutes), minutes)
        self.by_time = KDTree(np.column_stack([self.by_place.data[self.owner], when]))
        self.marks_by_time = KDTree(
            np.column_stack([flow.tree.data, self.mark_time]), balanced_tree=False
        )

    def alone(self, stand: int) -> bool:
        flow = self.flow
        _, marks = flow.tree.query(self.by_place.data[stand], 64, distance_upper_bound=_BESIDE)
        marks = marks[marks < len(flow.sample)]
        marks = marks[flow.track[marks] != self.track[stand]]
        if not len(marks):
            return False  # off the road, or on one that nobody else was seen to use
        back = (self.facing[stand] or flow.direction[marks[0]]).conjugate()
        same_way = marks[(flow.direction[marks] * back).real > ALIGNED]
        if len(np.unique(flow.track[same_way])) < FEWEST_OTHERS:
            return False

        queued, waiting, jammed = self._others_standing(stand, back)
        if queued or len(waiting) >= _CROWD:
            return False
        passed, crossed = self._movers(stand, back)
        passing = len(np.setdiff1d(passed, waiting))
        if len(waiting) >= max(passing, 1):
            return False  # Whatever holds this vehicle holds the others too.
        if not passing and max(len(jammed), len(crossed)) > 1:
            return False
        return not self._usual_place(stand, passing)

    def _others_standing(self, stand: int, back: complex) -> tuple[bool, Indices, Indices]:
        """Whether a vehicle stood just ahead, and the tracks that stood nearby and further off."""
        start, end = self.start[stand], self.end[stand]
        near = np.unique(self.owner[self._around(self.by_time, stand, _JAM)])
        alike = ((self.facing[near] * back).real > 0.5) | (self.facing[near] == 0)
        near = near[alike & (self.track[near] != self.track[stand])]
        gap = (self.position[near] - self.position[stand]) * back
        shared = np.minimum(self.end[near], end) - np.maximum(self.start[near], start)
        mostly = shared > (end - start) / 2
        ahead = (gap.real > 2) & (gap.real < _BESIDE) & (np.abs(gap.imag) < HALF_LANE)
        close = (np.abs(gap.real) < _JUNCTION) & (np.abs(gap.imag) < _BESIDE) & (shared > 3)
        tracks = self.track[near]
        return bool((ahead & mostly).any()), np.unique(tracks[close]), np.unique(tracks[mostly])

    def _movers(self, stand: int, back: complex) -> tuple[Indices, Indices]:
        """The tracks that drove past meanwhile, and those that crossed in front."""
        flow, middle = self.flow, (self.start[stand] + self.end[stand]) / 2
        half = min(self.end[stand] - middle - _SETTLING, _WATCHED)
        marks = self._around(self.marks_by_time, stand, max(half, _JUNCTION))
        marks = marks[np.abs(self.mark_time[marks] - middle) < half]
        marks = marks[flow.track[marks] != self.track[stand]]
        gap = (flow.position[marks] - self.position[stand]) * back
        cosine = (flow.direction[marks] * back).real
        past = (cosine > ALIGNED) & (np.abs(gap.real) < SPACING) & (np.abs(gap.imag) < _BESIDE)
        across = (np.abs(cosine) < 0.5) & (gap.real > 0) & (np.abs(gap) < _JUNCTION)
        return np.unique(flow.track[marks[past]]), np.unique(flow.track[marks[across]])

    def _usual_place(self, stand: int, passing: int) -> bool:
        """Whether others stand here at other times, in more than chance numbers."""
        place, radius = self.by_place.data[stand], SPACING / 2 if passing else _BESIDE
        stood = self.by_place.query_ball_point(place, radius, return_length=True) - 1
        marks = self.flow.tree.query_ball_point(place, radius, return_length=True)
        return bool(stood > min(passing, 1) and stood >= _USUAL * marks * SPACING / (2 * radius))

    def _around(self, tree: KDTree, stand: int, reach: float) -> Indices:
        centre = [*self.by_place.data[stand], (self.start[stand] + self.end[stand]) / 2]
        return np.array(tree.query_ball_point(centre, reach, p=np.inf), np.int64)


def _facing(grid: Grid, starts: Indices, stops: Indices) -> Complexes:
    """The way each vehicle came, or else the way it left; 0 if it hardly moved."""
    middle = (starts + stops) // 2
    low, high = (grid.offsets[grid.stretch[middle] + end, None] for end in (0, 1))
    here, reach = grid.position[middle, None], 2 ** np.arange(2, 10)
    came = here - grid.position[np.maximum(starts[:, None] - reach, low)]
    left = grid.position[np.minimum(stops[:, None] + reach, high - 1)] - here
    ways = np.hstack([came, left])
    far = np.abs(ways) > SPACING
    way: Complexes = ways[np.arange(len(ways)), far.argmax(axis=1)] * far.any(axis=1)
    return way / np.maximum(np.abs(way), 1)
