"""Well-known exports, whose units and frame rates are not in the files. NGSIM has its own file."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fedtrail.trajectories.cells.headings import heading
from fedtrail.trajectories.cells.numbers import mostly
from fedtrail.trajectories.formats.table import Table
from fedtrail.trajectories.options import ReadOptions

_DRONE = ReadOptions(frame_rate=25.0, units="metres")
_AIS = ReadOptions(time_zone="UTC")
# Each export's name, the headings that mark it, and what it does not say itself.
_EXPORTS = [
    ("Porto taxi trips", "tripid timestamp polyline", ReadOptions(units="degrees", line_step=15)),
    ("highD", "frame id x y xvelocity frontsightdistance", _DRONE),
    ("inD, rounD or exiD", "recordingid trackid frame tracklifetime xcenter", _DRONE),
    ("Danish AIS", "timestamp typeofmobile mmsi", replace(_AIS, date_order="dmy")),
    ("MarineCadastre AIS", "mmsi basedatetime", _AIS),
]


def recognised(table: Table, given: ReadOptions) -> Table:
    """The table with what its export implies, if its headings mark one."""
    keys = {heading(name).key for name in table.head.columns}
    for export, signature, implied in _EXPORTS:
        if keys.issuperset(signature.split()):
            if given.time_column and heading(given.time_column).key not in ("frame", "frameid"):
                implied = replace(implied, frame_rate=None)
            return replace(table, export=export, implied=table.implied.over(implied))
    return table


def tracker_header(numbers: Sequence[pl.Series]) -> dict[int, str]:
    """Video trackers write MOTChallenge's ten columns: a box in pixels, and at last three -1."""
    if len(numbers) == 10 and all(mostly(column == -1) for column in numbers[7:]):
        return dict(enumerate(["frame", "track_id", "x_px", "y_px"]))
    return {}
