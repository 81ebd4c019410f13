"""Checking assumed units against the motion that they imply."""

from dataclasses import replace

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.options import ReadOptions
from fedtrail.trajectories.points import Points

_SAMPLE = 200_000
_EXCEL_DAYS = (25_000, 75_000)  # 1968 to 2105
_FASTEST_IN_DEGREES = 0.005  # A second; an airliner, or in metres a snail.


def revised(points: Points) -> ReadOptions | None:
    """Other options, if the assumed metres or seconds are absurd and just one other unit fits.

    Raises an error if the assumption is absurd and several units fit.
    """
    options, times = points.layout.options, points.times
    if not (points.positions.assumed or (times and times.assumed)):
        return None
    frame = points.frame.head(_SAMPLE)
    keys = [name for name in ("recording", "name", "time") if name in frame.columns]
    frame = frame.sort(keys) if keys else frame
    xy = frame.select("x", "y").to_numpy()
    globe = points.positions.assumed and bool(np.median(np.abs(xy) <= (180, 90), axis=0).all())
    # Scaled image coordinates are small too, but lie around zero.
    globe = globe and np.abs(np.median(xy, axis=0)).max() > 2
    if globe and len(points.layout.position) == 1:
        return replace(options, units="degrees")
    same = np.ones(len(frame) - 1, dtype=np.bool_)
    for name in {"recording", "name"} & set(keys):
        same &= frame[name].eq_missing(frame[name].shift()).to_numpy()[1:]
    steps = np.hypot(*np.diff(xy, axis=0).T)
    if points.positions.units == "degrees":
        steps *= 100_000
    if times is None:
        moves = steps[same & (steps > 0)]
        if (
            globe
            and len(moves)
            and np.median(moves) < 0.01
            and np.ptp(np.percentile(xy, [5, 95], axis=0), axis=0).max() < 2
        ):
            raise InputError(
                f"has positions such as {xy[0, 0]:g}, {xy[0, 1]:g}, which may be degrees or metres. "
                "Give --units."
            )
        return None
    time = frame["time"].to_numpy()
    seconds = np.diff(time)
    moving = same & (seconds > 0) & (steps > 0)
    if not moving.any():
        return None
    speed, tick = np.percentile(steps[moving] / seconds[moving], 75), np.median(seconds[moving])
    serial = _EXCEL_DAYS[0] < np.median(time) < _EXCEL_DAYS[1]
    if times.assumed and serial and (tick < 1e-3 or (tick < 1 and speed > 2_000)):
        return replace(options, time_unit="excel")
    milliseconds = times.assumed and tick >= 10 and bool((time == time.round()).all())
    if globe and speed < _FASTEST_IN_DEGREES and not (milliseconds and speed > 1e-3):
        return replace(options, units="degrees")
    if milliseconds and 3e-4 < speed < 0.1:
        raise InputError(
            f"has times {tick:g} apart in column {points.layout.time[-1]!r}; if those are seconds, "
            "hardly anything moves. Give --time-unit ms or --time-unit s."
        )
    return None
