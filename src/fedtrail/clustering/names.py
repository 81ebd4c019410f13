"""A route in a few words: which way it goes, and how far and how long."""

import numpy as np

from fedtrail.clustering.paths import trace
from fedtrail.trajectories.tracks import Tracks

_COMPASS = ("east", "north-east", "north", "north-west",
            "west", "south-west", "south", "south-east")  # fmt: skip
# A plane of the input's own has no north, so its directions are named by its axes.
_AXES = ("+x", "+x +y", "+y", "−x +y", "−x", "−x −y", "−y", "+x −y")
_TURN = np.radians(35)


def route_names(typical: Tracks) -> list[str]:
    """For each route's typical track, words such as "Heads north, then east · 1.2 km · 3 min"."""
    paths, names = trace(typical), []
    directions = _COMPASS if typical.origin else _AXES
    for track, places in enumerate(paths.places):
        first, last = places[3] - places[0], places[-1] - places[-4]
        turns = abs(np.angle(last * np.conj(first))) > _TURN
        legs = (first, last) if turns else (places[-1] - places[0],)
        ways = dict.fromkeys(directions[round(np.angle(leg) * 4 / np.pi) % 8] for leg in legs)
        parts = ["Heads " + ", then ".join(ways) if paths.length[track] else "Stands still"]
        if typical.origin and paths.length[track]:
            metres = float(paths.length[track])
            parts.append(f"{metres:.0f} m" if metres < 1000 else f"{metres / 1000:,.1f} km")
        if typical.time is not None:
            parts.append(_duration(float(np.ptp(typical.time[typical.span(track)]))))
        names.append(" · ".join(parts))
    return names


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
