"""Checking a file's own speeds against its positions, which also shows their unit."""

import numpy as np

from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.assembly.jumps import OrderedPoints
from fedtrail.trajectories.cells.headings import SPEED_UNITS

_SAMPLE = 5_000
_SHORTEST = 2.0  # Seconds of a stretch. Noise would lengthen a shorter one.
_LONGEST = 10.0  # Seconds. Bends would shorten a longer one.
_MOVING = 2.0  # m/s


def in_metres_a_second(speed: Floats, points: OrderedPoints, *, stated: bool) -> Floats | None:
    """The points' speeds in m/s, or None if the motion neither shows nor bears out their unit.

    Speeds are `stated` if the file named their unit. They have been converted already.
    """
    ratios = _driven_over_written(speed, points)
    if len(ratios) < 5:
        return speed if stated and np.isfinite(speed).any() else None
    low, usual, high = np.percentile(ratios, [25, 50, 75])
    if stated and abs(usual - 1) < 0.1:
        return speed
    # km/h and feet a second, the nearest two units, are 10% apart.
    fitting = [unit for unit in SPEED_UNITS.values() if abs(usual / unit - 1) < 0.04]
    return speed * fitting[0] if fitting and not stated and high < 1.25 * low else None


def _driven_over_written(speed: Floats, points: OrderedPoints) -> Floats:
    """For short stretches on the move, the speed by the positions over the speed as written."""
    lag = int(np.ceil(_SHORTEST / np.median(np.append(points.seconds[:_SAMPLE], _LONGEST)))) or 1
    first = np.arange(0, len(speed) - lag, 1 + len(speed) // _SAMPLE)
    last = first + lag
    seconds = points.time[last] - points.time[first]
    written = (speed[first] + speed[last]) / 2
    metres = points.between(first, last)
    usable = (points.track[first] == points.track[last]) & (seconds <= _LONGEST)
    usable &= (metres > _MOVING * seconds) & (written > 0)
    ratios: Floats = metres[usable] / seconds[usable] / written[usable]
    return ratios
