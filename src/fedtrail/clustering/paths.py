"""Tracks of any length and sampling rate as the same number of evenly spaced waypoints."""

from dataclasses import dataclass

import numpy as np

from fedtrail.clustering.arrays import Floats, Integers, blocks
from fedtrail.trajectories.tracks import Tracks

WAYPOINTS = 16

# The jitter of a standing vehicle adds length. Each coarser pass cuts through more of it.
_PASSES = (64, 32, 32)
_PACE_RANGE = 3.0  # 20 times slower or faster than usual is as unusual as it gets.


@dataclass(frozen=True, eq=False)
class Paths:
    """Where each track went, and how slowly."""

    waypoints: Floats  # (tracks, WAYPOINTS, 2), metres
    pace: Floats  # log of seconds (or samples) a metre; a median, so a red light does not count
    length: Floats  # metres

    def __len__(self) -> int:
        return len(self.pace)

    @property
    def flat(self) -> Floats:
        """A row a track, scaled so that a distance is the RMS gap between waypoints in metres."""
        rows: Floats = self.waypoints.reshape(len(self), -1) / np.sqrt(WAYPOINTS)
        return rows

    @property
    def usual_length(self) -> float:
        """The median length of the tracks that move; 1 if none does."""
        return float(np.median(self.length[self.length > 0])) if self.length.any() else 1.0


def trace(tracks: Tracks, *, timed: bool = True) -> Paths:
    """The path of each track. Without times, or unless `timed`, pace counts samples."""
    parts = [
        _resample(tracks.take(np.arange(len(tracks))[block]), timed)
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
    return Paths(np.ascontiguousarray(points[..., :2]), pace, length)


def by_time(tracks: Tracks, count: int) -> Floats:
    """(tracks, count, 2) positions at even times, as in the paper, scaled to lie in 0 to 1."""
    low, extent = tracks.xy.min(axis=0), np.ptp(tracks.xy, axis=0)
    scaled = (tracks.xy - low) / np.where(extent > 0, extent, 1)
    steps = np.diff(_clock(tracks, timed=True))
    return _evenly_spaced(scaled, steps, tracks.offsets, count).astype(np.float32)


def _clock(tracks: Tracks, timed: bool) -> Floats:
    time = tracks.time if timed and tracks.time is not None else np.arange(len(tracks.xy)) * 1.0
    return time - np.repeat(time[tracks.offsets[:-1]], np.diff(tracks.offsets))


def _resample(tracks: Tracks, timed: bool) -> Floats:
    points, offsets = np.column_stack([tracks.xy, _clock(tracks, timed)]), tracks.offsets
    for count in (*_PASSES, WAYPOINTS):
        even = _evenly_spaced(points, np.hypot(*np.diff(points[:, :2], axis=0).T), offsets, count)
        if count != WAYPOINTS:
            even[:, 1:-1] = (even[:, :-2] + 2 * even[:, 1:-1] + even[:, 2:]) / 4
        points, offsets = even.reshape(-1, 3), count * np.arange(len(offsets))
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
