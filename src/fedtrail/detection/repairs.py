"""Undoing a logger's faults: fixes that it wrote twice, and time stamps that jitter.

A fix is one position from the receiver. Each repair leaves sound tracks as they are.
"""

import numpy as np

from fedtrail.trajectories.arrays import Complexes, Flags, Floats, Indices
from fedtrail.trajectories.ranges import joined_ranges, means, runs

_HARDEST_START = 10.0  # m/s²
_ROUNDING = 1.0  # metres that a position may jump because it has few decimals
_BRIEF = 5.5  # seconds
_WALKING = 2.0  # m/s
_EXACT = 0.002  # seconds of jitter that do no harm
_OFF_BEAT = 0.3  # of a period; a step that is further from a whole number of them is left alone
_CLOCK_REACH = 8  # points either side over which the jitter is averaged out


def repeated_fixes(time: Floats, place: Complexes, offsets: Indices) -> Flags:
    """Which points only repeat an old fix while the vehicle drove on.

    A standing vehicle repeats its position too, but it leaves no faster than a vehicle can start.
    Track i owns the points `offsets[i]:offsets[i + 1]`.
    """
    opens = np.zeros(len(time) + 1, bool)
    opens[offsets] = True
    same = np.zeros(len(time), bool)
    same[1:] = (place[1:] == place[:-1]) & ~opens[1:-1]
    starts, stops = runs(same, opens[:-1])
    starts, stops = starts[~opens[stops]], stops[~opens[stops]]
    jump, step = np.abs(place[stops] - place[starts]), time[stops] - time[stops - 1]
    held = time[stops] - time[starts - 1]
    stale = jump > _ROUNDING + _HARDEST_START * step**2 / 2
    # After a long hold, only a jump that makes up for it shows that the vehicle was driving.
    stale &= (held <= _BRIEF) | (jump > _WALKING * held)
    # A log often opens with a fix from before it began, so the first of those goes as well.
    starts -= opens[starts - 1]
    repeated = np.zeros(len(time), bool)
    repeated[joined_ranges(starts[stale], stops[stale])] = True
    return repeated


def steady_times(time: Floats, place: Complexes, offsets: Indices) -> Floats:
    """The times at which the fixes were taken, where a logger stamped them early or late.

    A receiver takes its fixes at a steady rate. Some sensors do not, and stamp them rightly, so
    times move to a steady rate only where that makes the vehicle's speed smoother.
    `time` rises through all stretches, and stretch i owns the points `offsets[i]:offsets[i + 1]`.
    """
    step = np.diff(time)
    within = np.ones(len(step), bool)
    within[offsets[1:-1] - 1] = False
    uneven = np.flatnonzero((np.abs(np.diff(step)) > _EXACT) & within[1:] & within[:-1])
    short, long = np.sort([step[uneven], step[uneven + 1]], axis=0)
    if (np.abs(long - np.rint(long / short) * short) < _EXACT).all():
        return time  # The clock is steady, though fixes may be missing.
    period = _periods(step, offsets)
    error = step - np.maximum(np.rint(step / period), 1) * period
    on_beat = within & (np.abs(error) < _OFF_BEAT * period)
    lateness = np.append(0, np.cumsum(error * on_beat))

    # A run is points that are a whole number of periods apart.
    bounds = np.concatenate([[0], np.flatnonzero(~on_beat) + 1, [len(time)]])
    sizes, point = np.diff(bounds), np.arange(len(time))
    low = np.maximum(point - _CLOCK_REACH, np.repeat(bounds[:-1], sizes))
    high = np.minimum(point + _CLOCK_REACH + 1, np.repeat(bounds[1:], sizes))
    room = np.pad(0.45 * step * within, 1)  # Points keep their order, and stay in their stretch.
    steady = time + np.clip(means(lateness, low, high) - lateness, -room[:-1], room[1:])

    distance, counts = np.abs(np.diff(place)), on_beat[1:] & on_beat[:-1]
    before, after = (np.abs(np.diff(distance / np.diff(clock))) for clock in (time, steady))
    smoother = np.add.reduceat(np.pad((before - after) * counts, 1), bounds[:-1]) > 0
    return np.where(np.repeat(smoother, sizes), steady, time)


def _periods(step: Floats, offsets: Indices) -> Floats:
    """For each step, the seconds between its stretch's fixes when none is missing."""
    starts, stops, sizes = offsets[:-1], offsets[1:] - 1, np.diff(offsets)
    period = np.exp(means(np.log(step), starts, stops))  # Gaps sway this mean less.
    for _ in range(2):
        beats = np.maximum(np.rint(step / np.repeat(period, sizes)[:-1]), 1)
        period = means(step, starts, stops) / means(beats, starts, stops)
    return np.repeat(period, sizes)[:-1]
