"""Checking assumed units against the motion that they imply.

An assumption that is absurd gives way if just one other unit fits, and is an error otherwise.
"""

from dataclasses import dataclass, replace

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.columns.layout import find_layout
from fedtrail.trajectories.columns.points import ParsedPoints, extract
from fedtrail.trajectories.formats.budget import Budget
from fedtrail.trajectories.formats.table import FILE, PART, Table
from fedtrail.trajectories.options import ReadOptions

_SAMPLE = 100_000
_EXCEL_DAYS = (25_000, 75_000)  # 1968 to 2105
_FASTEST_IN_DEGREES = 0.005  # A second: an airliner, or in metres a snail.
_METRES_IN_A_DEGREE = 100_000


@dataclass(frozen=True)
class Motion:
    """How a table's first points move."""

    xy: Floats
    time: Floats
    step: float  # The usual distance from point to point.
    tick: float = 0  # The usual time for that; 0 if no time passes.
    speed: float = 0  # A brisk one, for this table.


def plausible_points(table: Table, given: ReadOptions, budget: Budget) -> ParsedPoints:
    """The table's points, in the units that their motion bears out."""
    layout = find_layout(table, given, budget)
    points = extract(table, layout, budget)
    while better := _revised(points):  # Each revision settles a unit, so this ends.
        points = extract(table, replace(layout, options=better), budget)
    return points


def implied_motion(points: ParsedPoints) -> Motion | None:
    """The motion within tracks, or None if nothing moves."""
    frame = points.frame.head(_SAMPLE)
    ids: list[str] = [name for name in ("recording", "vehicle", "name") if name in frame.columns]
    order = [name for name in (*ids, FILE, PART, "time", "order") if name in frame.columns]
    frame = frame.sort(order, maintain_order=True)
    xy = frame.select("x", "y").to_numpy()
    steps = np.hypot(*np.diff(xy, axis=0).T)
    if points.positions.units == "degrees":
        steps *= _METRES_IN_A_DEGREE
    moving = steps > 0
    for name in ids or [FILE]:  # An id may go on in the next file.
        moving &= frame[name].eq_missing(frame[name].shift()).to_numpy()[1:]
    if not moving.any():
        return None
    time = frame["time"].to_numpy() if points.times else np.zeros(len(frame))
    motion, seconds = Motion(xy, time, float(np.median(steps[moving]))), np.diff(time)
    moving &= seconds > 0
    if not moving.any():
        return motion
    speed = np.percentile(steps[moving] / seconds[moving], 75)
    return replace(motion, tick=float(np.median(seconds[moving])), speed=float(speed))


def _revised(points: ParsedPoints) -> ReadOptions | None:
    """Other options to read the same columns with, or None if the reading is plausible."""
    layout, time_assumed = points.layout, bool(points.times and points.times.assumed)
    if not (points.positions.assumed or time_assumed) or not (motion := implied_motion(points)):
        return None
    on_globe = points.positions.assumed and _could_be_degrees(motion)
    if not motion.tick:
        if on_globe and len(layout.position) == 1:
            return replace(layout.options, units="degrees")
        if on_globe and (motion.step < 0.01 or np.ptp(motion.xy, axis=0).max() < 5):
            raise InputError(
                f"has positions such as {motion.xy[0, 0]:g}, {motion.xy[0, 1]:g}, which may be "
                "degrees or metres. Give --units."
            )
        return None
    if time_assumed and _is_excel(motion):
        return replace(layout.options, time_unit="excel")
    if time_assumed:
        _refuse_clock_digits(motion.time, layout.time[-1])
    milliseconds = time_assumed and motion.tick >= 10 and (motion.time % 1 == 0).all()
    if on_globe and motion.speed < (3e-4 if milliseconds else _FASTEST_IN_DEGREES):
        return replace(layout.options, units="degrees")
    if milliseconds and motion.speed < 0.1:
        raise InputError(
            f"has times {motion.tick:g} apart in column {layout.time[-1]!r}; if those are "
            "seconds, hardly anything moves. Give --time-unit, such as ms or s."
        )
    return None


def _could_be_degrees(motion: Motion) -> bool:
    # Scaled image coordinates are small too, but lie around zero.
    within = (np.abs(motion.xy) <= (180, 90)).all(axis=1).mean() > 0.9
    return bool(within and motion.step < 0.2 and np.abs(np.median(motion.xy, axis=0)).max() > 2)


def _is_excel(motion: Motion) -> bool:
    fleeting = motion.tick < 1e-3 or (motion.tick < 1 and motion.speed > 2_000)
    return bool(fleeting and _EXCEL_DAYS[0] < np.median(motion.time) < _EXCEL_DAYS[1])


def _refuse_clock_digits(time: Floats, column: str) -> None:
    """Loggers write 14:05:09 as 140509, which as seconds would skip 40 in every 100."""
    last = np.unique(np.floor(time) % 100)
    spanned = np.ptp(time) > 100 and time.min() >= 100 and time.max() < 240_000
    if spanned and len(last) > 25 and last.max() < 60:
        raise InputError(
            f"has times such as {time[0]:g} in column {column!r}, which may be hours, "
            "minutes and seconds run together. Give --time-format %H%M%S or --time-unit s."
        )
