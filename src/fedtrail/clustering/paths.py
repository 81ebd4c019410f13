"""Tracks of any length and sampling rate as the same number of evenly spaced waypoints."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter

from fedtrail.clustering.arrays import Complexes, Flags, Floats, Integers, blocks
from fedtrail.trajectories.tracks import Tracks

WAYPOINTS = 16

# The jitter of a standing vehicle adds length. Each coarser pass cuts through more of it.
_PASSES = (64, 32, 32)
_PACE_RANGE = 3.0  # 20 times slower or faster than usual is as unusual as it gets.
_GAP_STEPS, _GAP_SHARE = 2.5, 0.1  # A gap is longer than both: the steps beside it, and the track.


@dataclass(frozen=True, eq=False)
class Paths:
    """Where each track went, and how slowly."""

    waypoints: Floats  # (tracks, WAYPOINTS, 2), metres
    pace: Floats  # log of seconds (or samples) a metre; a median, so a red light does not count
    length: Floats  # metres
    seen: Flags  # (tracks, WAYPOINTS); false where a straight line bridges a gap in the record

    def __len__(self) -> int:
        return len(self.pace)

    def take(self, chosen: Integers | Flags | slice) -> "Paths":
        """Only the chosen paths."""
        return Paths(
            self.waypoints[chosen], self.pace[chosen], self.length[chosen], self.seen[chosen]
        )

    @property
    def places(self) -> Complexes:
        """The waypoints as x + iy."""
        places: Complexes = self.waypoints[..., 0] + 1j * self.waypoints[..., 1]
        return places

    @property
    def flat(self) -> Floats:
        """A row a track, scaled so that a distance is the RMS gap between waypoints in metres."""
        rows: Floats = self.waypoints.reshape(len(self), -1) / np.sqrt(WAYPOINTS)
        return rows

    @property
    def usual_length(self) -> float:
        """The median length of the tracks that move; 1 if none does."""
        return float(np.median(self.length[self.length > 0])) if self.length.any() else 1.0


def trace(tracks: Tracks) -> Paths:
    """The path of each track. Without times, pace counts samples."""
    parts = [
        _resample(tracks.take(np.arange(len(tracks))[block]))
        for block in blocks(len(tracks), _PASSES[0])
    ]
    points = np.concatenate(parts)
    steps = np.diff(points, axis=1)
    length = np.hypot(steps[..., 0], steps[..., 1]).sum(axis=1)
    length[length < 1e-6] = 0
    seconds = np.median(steps[..., 2], axis=1) * (WAYPOINTS - 1)
    moves = (length > 0) & (seconds > 0)
    known = np.log(seconds[moves] / length[moves])
    usual = np.median(known) if moves.any() else 0.0
    pace = np.full(len(tracks), usual)
    pace[moves] = known.clip(usual - _PACE_RANGE, usual + _PACE_RANGE)
    seen = np.abs(points[..., 3] - points[..., 3].round()) < 0.05
    return Paths(np.ascontiguousarray(points[..., :2]), pace, length, seen)


def by_time(tracks: Tracks, count: int) -> Floats:
    """(tracks, count, 2) positions at even times, as in the paper, scaled to lie in 0 to 1."""
    low, extent = tracks.xy.min(axis=0), np.ptp(tracks.xy, axis=0)
    scaled = (tracks.xy - low) / np.where(extent > 0, extent, 1)
    steps = np.diff(np.arange(len(scaled)) * 1.0 if tracks.time is None else tracks.time)
    return _evenly_spaced(scaled, steps, tracks.offsets, count).astype(np.float32)


def _samples_spanned(tracks: Tracks) -> Floats:
    """How many samples the step to each point stands for: 1, or more across a gap."""
    starts, sizes = tracks.offsets[:-1], np.diff(tracks.offsets)
    steps = np.r_[0, np.hypot(*np.diff(tracks.xy, axis=0).T)]
    steps[starts] = 0
    beside = maximum_filter(steps, footprint=[1, 1, 1, 0, 1, 1, 1], mode="constant")
    lengths = np.repeat(np.add.reduceat(steps, starts), sizes)
    gap = (beside > 0) & (steps > _GAP_STEPS * beside) & (steps > _GAP_SHARE * lengths)
    spanned: Floats = np.divide(steps, beside, out=np.ones(len(steps)), where=gap)
    return spanned


def _resample(tracks: Tracks) -> Floats:
    """(tracks, WAYPOINTS, 4): x, y, the time, and a count of gaps that rises across each."""
    spanned, offsets = _samples_spanned(tracks), tracks.offsets
    time = spanned.cumsum() if tracks.time is None else tracks.time
    time = time - np.repeat(time[offsets[:-1]], np.diff(offsets))
    points = np.column_stack([tracks.xy, time, (spanned > 1).cumsum()])
    for count in (*_PASSES, WAYPOINTS):
        even = _evenly_spaced(points, np.hypot(*np.diff(points[:, :2], axis=0).T), offsets, count)
        if count != WAYPOINTS:
            even[:, 1:-1] = (even[:, :-2] + 2 * even[:, 1:-1] + even[:, 2:]) / 4
        points, offsets = even.reshape(-1, 4), count * np.arange(len(offsets))
    return even


def _evenly_spaced(points: Floats, steps: Floats, offsets: Integers, count: int) -> Floats:
    """`count` points of each track, evenly spaced by the measure `steps`."""
    sizes, starts = np.diff(offsets), offsets[:-1]
    steps = np.r_[0, steps]
    steps[starts] = 0
    totals = np.add.reduceat(steps, starts)
    # Each track takes at most 1 of a common axis, with a gap before the next, for one np.interp.
    steps /= np.repeat(np.where(totals > 0, totals, 1), sizes)
    steps[starts] = 1
    axis = np.cumsum(steps)
    wanted = np.linspace(axis[starts], axis[offsets[1:] - 1], count, axis=1)
    return np.stack([np.interp(wanted, axis, column) for column in points.T], axis=-1)
