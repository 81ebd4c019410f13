"""Tracks written down as formulas, so that the right answer is known."""

from pathlib import Path

import numpy as np
import polars as pl

from fedtrail.trajectories.tracks import Tracks

FILES = Path(__file__).with_name("files")
TIME = np.arange(0, 80, 0.1)


def ramp(start, duration):
    return np.clip((TIME - start) / duration, 0, 1)


def wave(start, period, count):
    return np.sin(2 * np.pi * count * ramp(start, period * count))


def path(speed, left=0.0):
    return np.cumsum(speed + 0 * TIME) * 0.1 + 1j * left


def halt(start, duration):
    """The speed of a car that brakes from 12 m/s, stands, and pulls away gently."""
    return 12 * (1 - ramp(start - 5, 5) + ramp(start + duration, 6))


def tracks_of(paths):
    """`paths` maps each id to (times, complex positions)."""
    place = np.concatenate([np.zeros(0), *(place for _, place in paths.values())])
    return Tracks(
        ids=tuple(paths),
        vehicles=tuple(paths),
        offsets=np.cumsum([0, *(len(time) for time, _ in paths.values())]),
        xy=np.column_stack([place.real, place.imag]),
        time=np.concatenate([np.zeros(0), *(time for time, _ in paths.values())]),
    )


def traffic(count=12, every=6.0):
    """Cars at 12 m/s in two lanes."""
    return {f"car{n}": (TIME + every * n, path(12, 3.6 * (n % 2))) for n in range(count)}


def among_traffic(place):
    return tracks_of({"subject": (TIME, place)} | traffic())


def frame_of(tracks):
    ids = np.repeat(tracks.ids, np.diff(tracks.offsets))
    x, y = tracks.xy.T
    return pl.DataFrame({"track_id": ids, "time": tracks.time, "x": x, "y": y})


# By label: a path, and the seconds within which its event starts and ends.
EVENTS = {
    "sudden_acceleration": (path(12 + 15 * (ramp(20, 2.5) - ramp(26, 10))), 20, 22.5),
    "long_stop": (path(halt(20, 30)), 20, 50),
    "frequent_shifting": (path(12 + 3 * wave(20, 4, 4)), 20, 36),
    "swerving": (path(12, 1.2 * wave(20, 4, 3)), 20, 32),
    "reverse_driving": (path(halt(20, 7) - 3 * (ramp(20, 1) - ramp(26, 1))), 20, 27),
}
