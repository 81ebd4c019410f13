"""The last check on units: no traffic could move as the tracks do."""

from collections.abc import Sequence

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.tracks import Tracks

_SAMPLE = 10_000
_FEWEST_STEPS = 20
_FASTEST = 400.0  # m/s, as the usual speed: beyond any airliner.
_SLOWEST = 0.05  # m/s, as the top speed.
_WIDEST_GRID = 1e6  # Metres. The eastings of UTM and most national grids stay below this.
_SMALLEST = 2.0  # Metres across all tracks: the width of a car, or of a scaled image.


def check_motion(tracks: Tracks, parts: Sequence[ParsedPoints]) -> list[str]:
    """Refuse absurd motion in guessed units, and return a warning for it in stated ones."""
    first = np.arange(0, len(tracks.xy) - 1, 1 + len(tracks.xy) // _SAMPLE)
    metres = np.hypot(*(tracks.xy[first + 1] - tracks.xy[first]).T)
    moving = (metres > 0) & ~np.isin(first + 1, tracks.offsets)
    first, metres = first[moving], metres[moving]
    if len(first) < _FEWEST_STEPS or tracks.in_pixels:
        return []
    usual = top = np.nan
    if (time := tracks.time) is not None:
        usual, top = np.percentile(metres / (time[first + 1] - time[first]), [50, 99])
    step, extent = np.median(metres), np.ptp(tracks.xy[first], axis=0).max()
    in_metres = any(part.positions.assumed for part in parts)
    # A parked vehicle's noise is small too, but it gets nowhere.
    if in_metres and step < min(0.2, extent / 15) and (extent <= _SMALLEST or top < _SLOWEST):
        raise InputError(
            f"has positions with no unit, which as metres hardly move: {step:.2g} m a step. "
            "Give --units or --crs. With degrees, x must be the longitude."
        )
    if not usual > _FASTEST or parts[0].layout.options.max_speed:
        far = in_metres and abs(tracks.xy[0, 0]) > _WIDEST_GRID
        return ["So large an x may be Web Mercator or feet, not metres. See --crs."] if far else []
    speed = f"{3.6 * usual:,.0f} km/h"
    if in_metres:
        raise InputError(
            f"has positions with no unit, which as metres move at {speed}. Give --units or --crs, "
            "and --time-unit if the times are not seconds."
        )
    if tracks.origin and any(part.times and part.times.assumed for part in parts):
        raise InputError(
            f"has times with no unit, which as seconds give {speed}. Give --time-unit."
        )
    return [f"The tracks move at {speed}. Check --units and --time-unit."]
