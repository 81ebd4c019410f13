"""Clocks that go back within a track: at midnight, and when daylight saving ends."""

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Floats, Indices
from fedtrail.trajectories.assembly.grouping import count_within
from fedtrail.trajectories.cells.times import DAY

_HOUR = 3_600


def across_midnight(track: Indices, time: Floats) -> Floats:
    """Times of day, in the file's order within each track, counted on past midnight."""
    step = np.where(track[1:] == track[:-1], np.diff(time), 0)
    if np.count_nonzero(step > 0) < 4 * np.count_nonzero(step < 0):
        return time  # The rows are not in order of time, so their order says nothing.
    return time + DAY * count_within(track, step < -DAY / 2)


def through_repeated_hour(track: Indices, early: Floats, late: Floats) -> Floats:
    """Choose between the two readings of times in the hour that daylight saving repeats.

    The file's order shows where the clock went back. A track that never shows it takes the
    reading that leaves the smaller gap to the rest of its points.
    """
    time = early.copy()
    for one in np.unique(track[early != late]):
        points = np.arange(*np.searchsorted(track, [one, one + 1]))
        if np.sign(np.diff(early[points])).sum() < 0:
            points = points[::-1]
        sure = early[points[early[points] == late[points]]]
        twice = points[early[points] != late[points]]
        for night in np.unique(np.round((early[twice] - early[twice[0]]) / (30 * DAY))):
            hour = twice[np.round((early[twice] - early[twice[0]]) / (30 * DAY)) == night]
            back = np.flatnonzero(np.diff(early[hour]) < 0)
            if len(back) > 1:
                raise InputError(
                    "has rows out of order in the hour that daylight saving repeats, so their "
                    "times are not clear. Export it with UTC times, or in the order recorded."
                )
            if len(back):
                hour = hour[back[0] + 1 :]
            elif (
                not len(sure)
                or np.abs(sure - early[hour[0]]).min() <= np.abs(sure - late[hour[-1]]).min()
            ):
                continue
            time[hour] = late[hour]
    return time


def refuse_clock_change(track: Indices, wall: Floats, step: Floats) -> None:
    """Sorting would shuffle two hours together if daylight saving ended within a track.

    `step` is the time from each point to the next, and is not negative between two tracks.
    """
    back = np.flatnonzero(step < 0)
    alone = np.bincount(track[back])[track[back]] == 1
    night = (wall[back] % DAY < 4 * _HOUR) & (wall[back] // DAY % 7 == 3)  # Day 3 was a Sunday.
    same_hour = wall[back] // _HOUR == wall[back + 1] // _HOUR
    if len(found := back[alone & night & same_hour & (step[back] < -_HOUR / 4)]):
        when = np.datetime64(int(wall[found[0]]), "s")
        raise InputError(
            f"has a clock that goes back after {when}, as when daylight saving ends. "
            "Give --time-zone, such as Europe/Berlin, or UTC if the clock never changes."
        )
