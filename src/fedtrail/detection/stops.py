"""Whether a vehicle stood where traffic moves, or only in a jam, at a red light or parked."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from fedtrail.detection.grid import TICK, Grid
from fedtrail.detection.marks import ALIGNED, FEWEST_OTHERS, HALF_LANE, SPACING, Marks
from fedtrail.detection.parking import is_parked
from fedtrail.trajectories.arrays import Complexes, Indices
from fedtrail.trajectories.ranges import joined_ranges

_BESIDE = 15.0  # metres, to the vehicle ahead in a queue or across a carriageway
_JUNCTION = 40.0  # metres
_JAM = 200.0  # metres
_CROWD = 3  # other vehicles that wait nearby
_WATCHED = 150.0  # seconds either side of the middle of a stop
_SETTLING = 4.0  # seconds at each end of a stop, when a signal may be changing
_USUAL = 0.1  # share of the traffic that stands at a stop line or a bus stop


def long_stops(marks: Marks, starts: Indices, stops: Indices, suspects: Indices) -> dict[int, int]:
    """Judge the `suspects` among all stands, which are the samples `starts[i]:stops[i]`.

    Returns:
        For each long stop, by its first sample, how many vehicles were seen to drive past.
    """
    if not len(suspects) or not len(marks):
        return {}
    stands = _Stands(marks, starts, stops)
    judged = {int(starts[suspect]): stands.passing(suspect) for suspect in suspects}
    return {start: passing for start, passing in judged.items() if passing is not None}


class _Stands:
    """Every stand in a file, indexed by place and time."""

    def __init__(self, marks: Marks, starts: Indices, stops: Indices) -> None:
        grid, middle = marks.grid, (starts + stops) // 2
        self.marks, self.mark_time, self.middle = marks, grid.time[marks.sample], middle
        self.start, self.end = grid.time[starts], grid.time[stops - 1]
        self.track, self.position = grid.track[grid.stretch[middle]], grid.position[middle]
        self.facing = _facing(grid, starts, stops)
        self.by_place = KDTree(marks.places(middle))
        # In the timed trees a second counts as a metre, and a stand has a point every minute.
        minute = round(60 / TICK)
        minutes = (stops - starts) // minute + 1
        self.owner = np.repeat(np.arange(len(starts)), minutes)
        when = self.start[self.owner] + 60 * joined_ranges(np.zeros_like(minutes), minutes)
        self.by_time = KDTree(np.column_stack([self.by_place.data[self.owner], when]))

    @cached_property
    def marks_by_time(self) -> KDTree:
        timed = np.column_stack([self.marks.tree.data, self.mark_time])
        return KDTree(timed, balanced_tree=False, compact_nodes=False)

    def passing(self, stand: int) -> int | None:
        """How many vehicles drove past, or None if there was a reason to stand."""
        marks = self.marks
        _, near = marks.tree.query(self.by_place.data[stand], 64, distance_upper_bound=_BESIDE)
        near = near[near < len(marks)]
        near = near[marks.track[near] != self.track[stand]]
        if not len(near):
            return None  # off the road, or on one that nobody else was seen to use
        back = (self.facing[stand] or marks.direction[near[0]]).conjugate()
        same_way = near[(marks.direction[near] * back).real > ALIGNED]
        if marks.vehicles(same_way) < FEWEST_OTHERS:
            return None

        queued, waiting, jammed = self._others_standing(stand, back)
        if queued or len(waiting) >= _CROWD:
            return None
        passed, crossed = self._movers(stand, back)
        passing = len(np.setdiff1d(passed, waiting))
        if len(waiting) >= max(passing, 1):
            return None  # Whatever holds this vehicle holds the others too.
        if not passing and max(len(jammed), len(crossed)) > 1:
            return None
        if self._usual_place(stand, passing):
            return None
        return None if is_parked(marks, self.middle[stand], back.conjugate()) else passing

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
        marks, middle = self.marks, (self.start[stand] + self.end[stand]) / 2
        half = min(self.end[stand] - middle - _SETTLING, _WATCHED)
        near = self._around(self.marks_by_time, stand, max(half, _JUNCTION))
        near = near[np.abs(self.mark_time[near] - middle) < half]
        near = near[marks.track[near] != self.track[stand]]
        gap = (marks.position[near] - self.position[stand]) * back
        cosine = (marks.direction[near] * back).real
        past = (cosine > ALIGNED) & (np.abs(gap.real) < SPACING) & (np.abs(gap.imag) < _BESIDE)
        across = (np.abs(cosine) < 0.5) & (gap.real > 0) & (np.abs(gap) < _JUNCTION)
        return np.unique(marks.track[near[past]]), np.unique(marks.track[near[across]])

    def _usual_place(self, stand: int, passing: int) -> bool:
        """Whether others stand here at other times, in more than chance numbers."""
        place, radius = self.by_place.data[stand], SPACING / 2 if passing else _BESIDE
        stood = self.by_place.query_ball_point(place, radius, return_length=True) - 1
        near = self.marks.tree.query_ball_point(place, radius, return_length=True)
        return bool(stood > min(passing, 1) and stood >= _USUAL * near * SPACING / (2 * radius))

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
