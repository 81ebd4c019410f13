"""Parking, which has a vehicle stand for long and back up, and is neither of those events."""

import numpy as np

from fedtrail.detection.clarity import Clarity
from fedtrail.detection.flow import Flow
from fedtrail.detection.grid import TICK, Grid
from fedtrail.detection.marks import FEWEST_OTHERS, SPACING, Marks
from fedtrail.trajectories.arrays import Floats

_BODY = 1.3  # metres to one side; a vehicle that is nearer to another's line is in its way
_STRAYS = 0.04  # the share of the traffic that may be other parkers, or cyclists
_NEXT_LANE = 4.5  # metres to one side
_APPROACH = 6  # marks; a vehicle pulls over within fewer
_HIGHWAY = 19.0  # m/s; nobody parks beside traffic as fast as this
_FASTEST, _FURTHEST = 2.5, 20.0  # m/s on average, and metres, of backing into or out of a space
_SETTLING = 8  # samples before and after backing, in which a vehicle still rolls
_STEERING = np.radians(25)  # more than a bend and a receiver's drift account for


def is_parked(marks: Marks, sample: int, direction: complex) -> bool:
    """Whether a vehicle is beside a street's traffic, and so in nobody's way."""
    if _in_traffic(_passed(marks, sample, direction)):
        return False
    near = marks.sample[marks.others_near(sample, SPACING)]
    if len(near) and np.median(np.abs(marks.grid.velocity[near])) > _HIGHWAY:
        return False
    # Nobody else may have used its lane. Then it came along that lane, and did not pull over.
    earlier = int(np.searchsorted(marks.sample, sample)) - _APPROACH
    if earlier < 0 or marks.grid.stretch[marks.sample[earlier]] != marks.grid.stretch[sample]:
        return True
    passed = _passed(marks, marks.sample[earlier], marks.direction[earlier])
    return _in_traffic(passed) or not (np.abs(passed) < _NEXT_LANE).any()


def is_parking(flow: Flow, start: int, stop: int) -> bool:
    """Whether the backing in the samples `start:stop` is slow, short, and to or from a space."""
    grid, marks = flow.grid, flow.marks
    way = complex(grid.position[start] - grid.position[stop - 1])
    if not 0 < abs(way) < min(_FURTHEST, _FASTEST * (stop - start) * TICK):
        return False
    others = marks.others_near(start, SPACING)
    if marks.vehicles(others) < FEWEST_OTHERS:
        return _steers(grid, start, stop, way)
    road = marks.direction[others[np.abs(marks.position[others] - grid.position[start]).argmin()]]
    low, high = grid.offsets[grid.stretch[start] :][:2]
    ends = max(start - _SETTLING, low), min(stop + _SETTLING, high - 1)
    beside = any(is_parked(marks, end, road) for end in ends)
    return beside and (flow.clarity != Clarity.ROADS or _steers(grid, start, stop, way))


def _passed(marks: Marks, sample: int, direction: complex) -> Floats:
    """How many metres to the left of a sample the others passed, either way, in rising order."""
    return np.sort(np.concatenate(marks.streams(sample, direction, reach=0.8 * SPACING)))


def _in_traffic(passed: Floats) -> bool:
    """Whether the others drove over a place, or close by on both sides of it."""
    strays = int(_STRAYS * len(passed))
    if (np.abs(passed) < _BODY).sum() > strays:
        return True
    close = passed[np.abs(passed) < _NEXT_LANE]
    return bool(min((close < 0).sum(), (close > 0).sum()) > 4 * strays)


def _steers(grid: Grid, start: int, stop: int, way: complex) -> bool:
    """Whether the vehicle backed at an angle to the way that it came, or that it left."""
    low, high = grid.offsets[grid.stretch[start] :][:2]
    reach = round(20 / TICK)
    came = grid.position[start] - grid.position[max(start - reach, low) : start][::-1]
    left = grid.position[stop : min(stop + reach, high)] - grid.position[stop - 1]
    ways = [far[0] for moves in (came, left) if len(far := moves[np.abs(moves) > SPACING])]
    return any(abs(np.angle(other / way)) > _STEERING for other in ways)
