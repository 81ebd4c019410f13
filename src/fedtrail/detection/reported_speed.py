"""Using a file's speed column. A receiver measures speed apart from position, and far better."""

import numpy as np

from fedtrail.trajectories.arrays import Complexes, Flags, Floats, Indices
from fedtrail.trajectories.ranges import means

_DRIVING = 3.0  # m/s; above this, the column and the positions can be compared
_HEADED = 6.0  # m/s; above this, the positions show which way a vehicle faces
_REACH = 5.0  # seconds either side over which they are compared
_DISAGREEMENT = 4.0  # m/s on average; more than a position's error explains
_CALM = 0.25  # (m/s)² of roughness that any speed may have


def path_at_reported_speed(
    time: Floats, place: Complexes, speed: Floats, offsets: Indices
) -> Complexes:
    """A path that turns where `place` does, and advances as `speed` says. Only its steps count.

    The positions keep their say where the speed is missing, far from theirs, or rougher than
    theirs. `time` rises through all stretches, and stretch i owns `offsets[i]:offsets[i + 1]`.
    """
    step = np.diff(time)
    within = np.ones(len(step), bool)
    within[offsets[1:-1] - 1] = False
    velocity = np.diff(place) / step * within
    measured, reported = np.abs(velocity), _step_speeds(time, speed)
    comparable = (measured > _DRIVING) & (reported > 0)
    if not comparable.any():
        return place
    reported *= np.median(measured[comparable] / reported[comparable])  # Speedometers read high.
    known = within & np.isfinite(reported)
    reported = np.where(known, reported, measured)

    sizes = np.diff(offsets)
    first, stop = (np.repeat(ends, sizes)[:-1] for ends in (offsets[:-1], offsets[1:]))
    low = np.maximum(np.searchsorted(time[:-1], time[:-1] - _REACH), first)
    high = np.minimum(np.searchsorted(time[:-1], time[:-1] + _REACH), stop)
    rough = [means(_roughness(values, within), low, high) for values in (reported, measured)]
    trusted = known & (rough[0] < 2 * rough[1] + _CALM)
    trusted &= means(np.abs(reported - measured), low, high) < _DISAGREEMENT

    heading = np.convolve(velocity, np.ones(3))[1:-1]
    heading /= np.maximum(np.abs(heading), 1e-9)
    fast = (reported + 1j * (velocity * heading.conj()).imag) * heading
    # A slow vehicle's heading is unsure, and it may be turning back. Its steps can only shrink.
    slow = velocity * np.minimum(reported / np.maximum(measured, 1e-9), 1)
    velocity = np.where(trusted, np.where(reported > _HEADED, fast, slow), velocity)
    return np.append(0, np.cumsum(velocity * step))


def _step_speeds(time: Floats, speed: Floats) -> Floats:
    """The mean speed over each step. A single missing value is taken from its neighbours."""
    lone = np.flatnonzero(np.isnan(speed[1:-1])) + 1
    share = (time[lone] - time[lone - 1]) / (time[lone + 1] - time[lone - 1])
    speed = speed.copy()
    speed[lone] = speed[lone - 1] + share * (speed[lone + 1] - speed[lone - 1])
    return (speed[1:] + speed[:-1]) / 2


def _roughness(speeds: Floats, within: Flags) -> Floats:
    """Squared second differences, which a steady acceleration leaves at zero."""
    roughness = np.zeros(len(speeds))
    roughness[1:-1] = np.diff(speeds, 2) ** 2 * (within[:-2] & within[1:-1] & within[2:])
    return roughness
