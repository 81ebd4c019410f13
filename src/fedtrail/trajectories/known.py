"""Well-known exports, whose units, frame rates and column orders are not in the files."""

from dataclasses import replace

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.dates import looks_like_dates
from fedtrail.trajectories.names import heading
from fedtrail.trajectories.numbers import as_text
from fedtrail.trajectories.options import ReadOptions
from fedtrail.trajectories.table import Table, column_names

NGSIM, PORTO = "NGSIM", "Porto taxi trips"
NGSIM_FRAME_RATE = 10.0
PORTO_STEP = 15.0  # Seconds between the points of a polyline.

_DRONE = ReadOptions(frame_rate=25.0, units="metres")
_SIGNATURES: list[tuple[str, set[str], ReadOptions]] = [
    (
        NGSIM,
        {"vehicleid", "localx", "localy", "globaltime"},
        ReadOptions(units="feet", time_unit="ms"),
    ),
    (
        NGSIM,
        {"vehicleid", "localx", "localy", "frameid"},
        ReadOptions(units="feet", frame_rate=NGSIM_FRAME_RATE),
    ),
    (PORTO, {"tripid", "timestamp", "polyline"}, ReadOptions(units="degrees")),
    ("highD", {"frame", "id", "x", "y", "xvelocity", "frontsightdistance"}, _DRONE),
    ("inD, rounD or exiD", {"recordingid", "trackid", "frame", "tracklifetime", "xcenter"}, _DRONE),
    (
        "Danish AIS",
        {"timestamp", "typeofmobile", "mmsi"},
        ReadOptions(date_order="dmy", time_zone="UTC"),
    ),
    ("MarineCadastre AIS", {"mmsi", "basedatetime"}, ReadOptions(time_zone="UTC")),
]
_NGSIM_COLUMNS = ["Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y"]
_NGSIM_WIDTHS = (18, 24, 25)  # Freeways, streets, and the combined export.


def recognise(table: Table, given: ReadOptions) -> tuple[str | None, ReadOptions]:
    """The export that a table comes from, and the options that it implies."""
    headings = {heading(name).key: heading(name) for name in table.head.columns}
    for export, signature, implied in _SIGNATURES:
        if signature <= headings.keys():
            if export == NGSIM and headings["localx"].unit:
                implied = replace(implied, units=None)
            if given.time_column and heading(given.time_column).key != "globaltime":
                counts_frames = heading(given.time_column).key in ("frame", "frameid")
                rate = NGSIM_FRAME_RATE if export == NGSIM else implied.frame_rate
                implied = replace(
                    implied, time_unit=None, frame_rate=rate if counts_frames else None
                )
            return export, implied
    return None, ReadOptions()


def with_header(table: Table, given: ReadOptions) -> Table:
    """A table without a header, with its columns named where their values leave no doubt."""
    if table.headed:
        return table
    head = table.head
    numbers = pl.DataFrame(
        as_text(column).str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
        for column in head
    )
    if head.width in _NGSIM_WIDTHS and _mostly(numbers[:, 3].is_between(1e9, 1.2e12)):
        found = dict(enumerate(_NGSIM_COLUMNS))
        found |= {24: "Location"} if head.width == 25 else {}
    else:
        found = _gps_columns(head, numbers, given)
    new = column_names([found.get(index, name) for index, name in enumerate(head.columns)])
    old = dict(zip(new, head.columns, strict=True))
    return replace(
        table,
        head=head.rename(dict(zip(head.columns, new, strict=True))),
        load=lambda names: table.load([old[n] for n in names]).rename({old[n]: n for n in names}),
    )


def _gps_columns(head: pl.DataFrame, numbers: pl.DataFrame, given: ReadOptions) -> dict[int, str]:
    """Taxi traces, as of T-Drive and Shanghai: perhaps an id, then a time and a pair of degrees."""
    times = [
        index
        for index, column in enumerate(head)
        if looks_like_dates(as_text(column)) or _mostly(numbers[:, index].is_between(9e8, 2.5e9))
    ]
    fine = [
        index
        for index, column in enumerate(head)
        if _mostly(as_text(column).str.contains(r"^\s*-?\d{1,3}[.,]\d{3,}\s*$"), share=0.3)
        and _mostly(numbers[:, index].abs() <= 180)
    ]
    found = {times[0]: "time"} if len(times) == 1 else {}
    if (
        len(times) == 1
        and times[0] + 1 < head.width
        and not as_text(head[:, times[0]]).str.contains(":").any()
    ):
        if _mostly(as_text(head[:, times[0] + 1]).str.contains(r"^\s*\d+:\d\d")):
            found = {times[0]: "date", times[0] + 1: "time"}
    if found and len(fine) == 2 and not (given.x_column or given.y_column):
        wide = [index for index in fine if _mostly(numbers[:, index].abs() > 90)]
        if len(wide) != 1:
            raise InputError(
                f"has no header, and columns {fine[0] + 1} and {fine[1] + 1} could each be the "
                "longitude. Give its number as --x-column, the latitude's as --y-column, and "
                "--units degrees."
            )
        found |= {index: "longitude" if index in wide else "latitude" for index in fine}
    if found and 0 not in found and 0 not in fine:
        found[0] = "id"
    return found


def _mostly(flags: pl.Series, share: float = 0.5) -> bool:
    return int(flags.sum()) > share * len(flags)
