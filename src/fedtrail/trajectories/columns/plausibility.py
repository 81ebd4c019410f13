"""Checking assumed units against the motion that they imply.

An assumption that is absurd gives way if just one other unit fits, and is an error otherwise.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.columns import known_exports
from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.options import ReadOptions

_SAMPLE = 100_000
_EXCEL_DAYS = (25_000, 75_000)  # 1968 to 2105
_FASTEST_IN_DEGREES = 0.005  # A second: an airliner, or in metres a snail.
_METRES_IN_A_DEGREE = 100_000


@dataclass(frozen=True)
class _ImpliedMotion:
    time: Floats
    tick: float  # The usual time from point to point.
    speed: float  # A brisk one, for this file.


def revised(points: ParsedPoints, given: ReadOptions) -> ReadOptions | None:
    """Other options to read the same columns with, or None if the reading is plausible."""
    options, times = points.layout.options, points.times
    ngsim = points.layout.export == known_exports.NGSIM and options.time_unit == "ms"
    time_assumed = times is not None and (times.assumed or (ngsim and not given.time_unit))
    if not (points.positions.assumed or time_assumed):
        return None
    frame = points.frame.head(_SAMPLE)
    keys = [name for name in ("recording", "name") if name in frame.columns]
    if order := [*keys, "time"] if times else keys:
        frame = frame.sort(order, maintain_order=True)
    xy = frame.select("x", "y").to_numpy()
    steps = np.hypot(*np.diff(xy, axis=0).T)
    if points.positions.units == "degrees":
        steps *= _METRES_IN_A_DEGREE
    moving = steps > 0
    for name in keys:
        moving &= frame[name].eq_missing(frame[name].shift()).to_numpy()[1:]
    if not moving.any():
        return None
    step = np.median(steps[moving])
    on_globe = points.positions.assumed and step < 0.2 and _could_be_degrees(xy)
    if times is None:
        if on_globe and len(points.layout.position) == 1:
            return replace(options, units="degrees")
        if on_globe and step < 0.01:
            raise InputError(
                f"has positions such as {xy[0, 0]:g}, {xy[0, 1]:g}, which may be degrees or "
                "metres. Give --units."
            )
        return None
    time = frame["time"].to_numpy()
    seconds = np.diff(time)
    moving &= seconds > 0
    if not moving.any():
        return None
    speed = np.percentile(steps[moving] / seconds[moving], 75)
    motion = _ImpliedMotion(time, float(np.median(seconds[moving])), float(speed))
    if time_assumed and ngsim:
        return _ngsim_time(motion, options)
    if time_assumed and _is_excel(motion):
        return replace(options, time_unit="excel")
    if time_assumed:
        _refuse_clock_digits(motion, points.layout.time[-1])
    milliseconds = time_assumed and motion.tick >= 10 and (time == time.round()).all()
    if on_globe and motion.speed < (3e-4 if milliseconds else _FASTEST_IN_DEGREES):
        return replace(options, units="degrees")
    if milliseconds and motion.speed < 0.1:
        raise InputError(
            f"has times {motion.tick:g} apart in column {points.layout.time[-1]!r}; if those are "
            "seconds, hardly anything moves. Give --time-unit, such as ms or s."
        )
    return None


def _could_be_degrees(xy: Floats) -> bool:
    # Scaled image coordinates are small too, but lie around zero.
    within = (np.abs(xy) <= (180, 90)).all(axis=1).mean() > 0.9
    return bool(within and np.abs(np.median(xy, axis=0)).max() > 2)


def _is_excel(motion: _ImpliedMotion) -> bool:
    fleeting = motion.tick < 1e-3 or (motion.tick < 1 and motion.speed > 2_000)
    return bool(fleeting and _EXCEL_DAYS[0] < np.median(motion.time) < _EXCEL_DAYS[1])


def _ngsim_time(motion: _ImpliedMotion, options: ReadOptions) -> ReadOptions | None:
    """NGSIM has ten frames a second, so other steps mean that someone converted its times."""
    if motion.tick < 0.01:
        return replace(options, time_unit="s")
    if motion.tick >= 100 and motion.speed < 0.05:
        return replace(options, time_unit="us")
    return None


def _refuse_clock_digits(motion: _ImpliedMotion, column: str) -> None:
    """Loggers write 14:05:09 as 140509, which as seconds would skip 40 in every 100."""
    last = np.unique(np.floor(motion.time) % 100)
    spanned = np.ptp(motion.time) > 100 and motion.time.max() < 240_000
    if spanned and len(last) > 25 and last.max() < 60 and motion.time.min() >= 100:
        raise InputError(
            f"has times such as {motion.time[0]:g} in column {column!r}, which may be hours, "
            "minutes and seconds run together. Give --time-format %H%M%S or --time-unit s."
        )
