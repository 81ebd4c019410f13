"""Degrees to metres and back, on a stereographic plane that touches the Earth at an origin.

The projection is conformal: it keeps angles and shapes everywhere. It stretches lengths by 0.006%
at 100 km from the origin, and by 0.6% at 1,000 km.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.tracks import Tracks

Origin = tuple[float, float]  # longitude, latitude

_EARTH_RADIUS = 6_371_008.8
_BLOCK = 50_000


def centre(degrees: Floats) -> Origin:
    """An origin amid the points, also across the 180th meridian, rounded to whole degrees.

    The rounding keeps the origin from giving a position away; its cost is north turning by up to
    half a degree.
    """
    longitude, latitude = np.radians(degrees[:: max(1, len(degrees) // 10_000)]).T
    east = np.arctan2(np.median(np.sin(longitude)), np.median(np.cos(longitude)))
    return float(round(np.degrees(east))), float(round(np.degrees(np.median(latitude))))


def to_metres(degrees: Floats, origin: Origin) -> Floats:
    """Metres east and north of `origin`, for (..., 2) longitudes and latitudes."""
    return _project(degrees, origin, inverse=False)


def to_degrees(xy: Floats, origin: Origin) -> Floats:
    """Longitudes and latitudes, for (..., 2) metres east and north of `origin`."""
    return _project(xy, origin, inverse=True)


def reproject(tracks: Tracks, origin: Origin | None) -> Tracks:
    """The same tracks on the plane of another origin; None stands for a file's own plane."""
    if tracks.origin == origin:
        return tracks
    if tracks.origin is None or origin is None:
        raise InputError(
            "Tracks in degrees and tracks in a plane of their own cannot share a map. "
            "Give all of them in degrees, or name the plane with --crs."
        )
    return replace(
        tracks, xy=to_metres(to_degrees(tracks.xy, tracks.origin), origin), origin=origin
    )


def scale_factor(xy: Floats) -> Floats:
    """How many times longer than on the ground a short step is, at each (n, 2) point."""
    squared: Floats = np.einsum("ij,ij->i", xy, xy)
    return 1 + squared / (2 * _EARTH_RADIUS) ** 2


def _project(points: Floats, origin: Origin, *, inverse: bool) -> Floats:
    import pyproj  # Files in metres need not wait for it to load.

    plane = pyproj.Transformer.from_pipeline(
        f"+proj=sterea +ellps=WGS84 +lon_0={origin[0]} +lat_0={origin[1]}"
    )
    source = np.asarray(points, dtype=np.float64).reshape(-1, 2)
    result = np.empty(source.shape)

    def convert(start: int) -> None:
        block = slice(start, start + _BLOCK)
        result[block, 0], result[block, 1] = plane.transform(
            source[block, 0], source[block, 1], direction="INVERSE" if inverse else "FORWARD"
        )

    if len(source) <= _BLOCK:
        convert(0)
    else:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(convert, range(0, len(source), _BLOCK)))
    return result.reshape(np.shape(points))
