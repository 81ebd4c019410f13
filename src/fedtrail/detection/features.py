"""What the network sees: motion along and across the way that the vehicle faces.

Nothing here depends on the road's direction or origin. Arrays hold one stretch a row.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from fedtrail.detection.grid import TICK
from fedtrail.trajectories.arrays import Complexes, Flags, Floats, Indices
from fedtrail.trajectories.ranges import joined_ranges, means, runs

Values = TypeVar("Values", Floats, Complexes)

CHANNELS = 11  # The last is 1 on a stretch and 0 on padding.

_TREND = 2.0  # seconds; averages out a swerve, yet follows a bend
_MOVING = 0.7  # m/s
_WALKING = 2.0  # m/s
_ABOUT = 6  # samples either side of a cusp
_END = 7.0  # metres at either end of a move, which give its direction there
_SHORTEST_MOVE = 2.0  # metres
_TELLING_MOVE = 8.0  # metres; a shorter move may be a standing receiver's drift
_UNSEEN = 10.0  # seconds
_LONGEST_BACKING = 150.0  # metres
_FASTEST_BACKING = 11.0  # m/s, on average


@dataclass(frozen=True, eq=False)
class Motion:
    """Velocity in the vehicle's own frame."""

    along: Floats  # m/s, negative when backing
    across: Floats  # m/s, to the left
    turn: Floats  # rad/s, of the frame
    trend: Floats  # `along`, without its swings
    shake: Floats  # (2, rows, samples): the size of the swings along and across, in m/s
    support: Floats  # the share of a trend's window that lies on the stretch


def smooth(values: Values, seconds: float) -> Values:
    """A Gaussian mean along each row, with zeros beyond its ends."""
    smoothed: Values = gaussian_filter1d(values, seconds / TICK, mode="constant", truncate=2.5)
    return smoothed


def own_frame(velocity: Complexes, valid: Flags, opposed: Flags | None = None) -> Motion:
    """Resolve `velocity`. Samples that are `opposed` by other traffic are likelier backing."""
    velocity = velocity * valid
    facing = smooth(velocity * _gears(smooth(velocity, 0.5) * valid, opposed), _TREND)
    # A standing vehicle keeps facing the way it last moved, or will first move.
    known = np.abs(facing) > 0.02
    source = np.where(known, np.arange(known.shape[1]), known.argmax(axis=1)[:, None])
    facing = np.take_along_axis(facing, np.maximum.accumulate(source, axis=1), axis=1)
    facing[~known.any(axis=1)] = 1
    facing /= np.abs(facing)
    own = velocity * facing.conj()
    turn = np.zeros_like(own.real)
    turn[:, 1:] = (facing[:, 1:] * facing[:, :-1].conj()).imag / TICK
    support = np.maximum(smooth(valid.astype(np.float32), _TREND), 1e-6)
    trend = smooth(own.real, _TREND) / support * valid
    shake = np.abs(smooth(np.stack([own.real - trend, own.imag]), 0.4)) * valid
    return Motion(own.real, own.imag, turn * valid, trend, shake, support)


def channels(motion: Motion, step: Floats, valid: Flags) -> NDArray[np.float32]:
    """The network's input, shaped (rows, samples, `CHANNELS`)."""
    mask, trend = valid.astype(np.float32), motion.trend
    speed = trend + smooth(motion.along - trend, 0.3)
    acceleration = np.diff(speed, axis=1, prepend=speed[:, :1]) * mask / TICK
    gain = uniform_filter1d(acceleration, 9, mode="constant")  # m/s², over about 2 s
    offset = np.cumsum(motion.across, axis=1) * mask * TICK
    unbounded = [
        trend / 15,
        acceleration / 3,
        np.maximum(gain - 2.5, 0),
        (motion.along - trend) / 1.5,
        motion.across,
        (offset - smooth(offset, _TREND) / motion.support) * 2,
        motion.turn * trend / 1.5,
    ]
    bounded = [np.clip(gain / 2.5, -3, 3), np.tanh(speed / 2), np.log(step / TICK) / 2, mask]
    # The arcsinh keeps a tracking glitch from swamping its neighbours.
    stacked = np.stack([*map(np.arcsinh, unbounded), *bounded], axis=-1, dtype=np.float32)
    return stacked * mask[..., None]


def _gears(velocity: Complexes, opposed: Flags | None) -> NDArray[np.int8]:
    """1 where a vehicle drives forwards, -1 where it backs, and 0 where it stands.

    Backing starts with a cusp in the path, whereas a U-turn swings round at speed.
    """
    width, flat = velocity.shape[1], velocity.ravel()
    breaks = (flat * np.roll(flat, 1).conj()).real < 0
    breaks[::width] = True
    speed = np.abs(flat)
    # Noise can round a cusp off, but no vehicle turns about within seconds at a walking pace.
    turning_about = (np.roll(flat, _ABOUT) * np.roll(flat, -_ABOUT).conj()).real < -1
    starts, stops = runs(speed > np.where(turning_about, _WALKING, _MOVING), breaks)
    driven = np.append(0, np.cumsum(speed, dtype=np.float64)) * TICK
    length = driven[stops] - driven[starts]
    moves = length >= _SHORTEST_MOVE
    starts, stops, length = starts[moves], stops[moves], length[moves]

    path = np.append(0, np.cumsum(flat, dtype=np.complex128))
    end = np.minimum(length, _END)
    entry = path[np.searchsorted(driven, driven[starts] + end - 1e-6)] - path[starts]
    leave = path[stops] - path[np.searchsorted(driven, driven[stops] - end + 1e-6) - 1]
    entry, leave = (way / np.maximum(np.abs(way), 1e-9) for way in (entry, leave))
    row = starts // width
    cusp = (row[1:] == row[:-1]) & ((entry[1:] * leave[:-1].conj()).real < -0.3)
    forwards = (length > _LONGEST_BACKING) | (length > _FASTEST_BACKING * TICK * (stops - starts))
    credit = length
    if opposed is not None:
        # In a recording, a vehicle that comes into view moving has been driving for a while.
        credit = length * (1 + (starts % width == 0) * _UNSEEN / TICK / (stops - starts))
        credit /= np.where(means(opposed.ravel(), starts, stops) > 0.3, 100, 1)
    gear = np.ones(len(starts), np.int8)
    doubtful = np.unique(row[1:][cusp])
    for first, stop in np.searchsorted(row, np.column_stack([doubtful, doubtful + 1])):
        surest = first + credit[first:stop].argmax()
        later, earlier = np.arange(surest, stop), np.arange(surest, first - 1, -1)
        gear[later] = _follow(later, entry, leave, length, forwards)
        gear[earlier] = _follow(earlier, leave, entry, length, forwards)
    gears = np.zeros(len(flat), np.int8)
    gears[joined_ranges(starts, stops)] = np.repeat(gear, stops - starts)
    return gears.reshape(velocity.shape)


def _follow(
    moves: Indices, near: Complexes, far: Complexes, length: Floats, forwards: Flags
) -> list[int]:
    """The gear of each move, given that the first is forwards."""
    gears, facing = [1], far[moves[0]]
    for move in moves[1:]:
        backing = not forwards[move] and (near[move] * facing.conjugate()).real < -0.5
        gears.append(-1 if backing else 1)
        if length[move] >= _TELLING_MOVE:
            facing = far[move] * gears[-1]
    return gears
