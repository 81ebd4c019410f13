"""Trajectory files as `Tracks`, and what both jobs do with tracks.

`reader` takes every source through three steps, which share the parsers in `cells`:

1. `formats`: a file, archive, folder or frame becomes a `Table` of named columns.
2. `columns`: the columns get a meaning, and each usable row becomes a point of `ParsedPoints`.
3. `assembly`: the points are grouped, ordered and cleaned into `Tracks`.

`inspection` accounts for the result. `projection`, `trips`, `split` and `export` work on tracks,
and `traffic` simulates them. The reader loads on first use, so that submodules stay light.
"""

from typing import TYPE_CHECKING

from fedtrail.support.lazy import lazy_names
from fedtrail.trajectories.options import ReadOptions

if TYPE_CHECKING:
    from fedtrail.trajectories.inspection import Inspection
    from fedtrail.trajectories.reader import TrackSource, inspect, read
    from fedtrail.trajectories.tracks import Tracks

__all__ = ["Inspection", "ReadOptions", "TrackSource", "Tracks", "inspect", "read"]


_HOMES = dict.fromkeys(["TrackSource", "inspect", "read"], ".reader")
__getattr__ = lazy_names(__name__, _HOMES | {"Inspection": ".inspection", "Tracks": ".tracks"})
