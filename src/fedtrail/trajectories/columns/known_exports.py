"""Well-known exports, whose units, frame rates and column orders are not in the files."""

from dataclasses import replace

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.dates import looks_like_dates, seconds_of_day
from fedtrail.trajectories.cells.headings import heading
from fedtrail.trajectories.cells.numbers import decimal_mark, parse_numbers
from fedtrail.trajectories.formats.table import Table, column_names
from fedtrail.trajectories.options import ReadOptions

NGSIM, PORTO = "NGSIM", "Porto taxi trips"
NGSIM_FRAME_RATE = 10.0
PORTO_STEP = 15.0  # Seconds between the points of a polyline.

_DRONE = ReadOptions(frame_rate=25.0, units="metres")
_AIS = ReadOptions(time_zone="UTC")
_NGSIM_KEYS = {"vehicleid", "localx", "localy"}
_SIGNATURES: list[tuple[str, set[str], ReadOptions]] = [
    (NGSIM, _NGSIM_KEYS | {"globaltime"}, ReadOptions(units="feet", time_unit="ms")),
    (NGSIM, _NGSIM_KEYS | {"frameid"}, ReadOptions(units="feet", frame_rate=NGSIM_FRAME_RATE)),
    (PORTO, {"tripid", "timestamp", "polyline"}, ReadOptions(units="degrees")),
    ("highD", {"frame", "id", "x", "y", "xvelocity", "frontsightdistance"}, _DRONE),
    ("inD, rounD or exiD", {"recordingid", "trackid", "frame", "tracklifetime", "xcenter"}, _DRONE),
    ("Danish AIS", {"timestamp", "typeofmobile", "mmsi"}, replace(_AIS, date_order="dmy")),
    ("MarineCadastre AIS", {"mmsi", "basedatetime"}, _AIS),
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
                rate = rate if counts_frames else None
                implied = replace(implied, time_unit=None, frame_rate=rate)
            return export, implied
    return None, ReadOptions()


def with_header(table: Table, given: ReadOptions) -> Table:
    """A table without a header, with its columns named where their values leave no doubt."""
    if table.headed:
        return table
    head = table.head
    mark = given.decimal or decimal_mark(*head) or "point"
    numbers = [parse_numbers(column, mark) for column in head]
    width = max((index for index, column in enumerate(head, 1) if column.count()), default=0)
    if width in _NGSIM_WIDTHS and _mostly(numbers[3].is_between(1e9, 1.2e12)):
        found = dict(enumerate(_NGSIM_COLUMNS)) | ({24: "Location"} if width == 25 else {})
    else:
        found = _gps_columns(head, numbers, given)
    new = column_names([found.get(index, name) for index, name in enumerate(head.columns)])
    old = dict(zip(new, head.columns, strict=True))
    return replace(
        table,
        head=head.rename(dict(zip(head.columns, new, strict=True))),
        load=lambda names: table.load([old[n] for n in names]).rename({old[n]: n for n in names}),
    )


def _gps_columns(
    head: pl.DataFrame, numbers: list[pl.Series], given: ReadOptions
) -> dict[int, str]:
    """Taxi traces, as of T-Drive and Shanghai: perhaps an id, then a time and a pair of degrees."""
    fine = [(values * 100 - (values * 100).round()).abs() > 1e-6 for values in numbers]
    dates = [index for index, column in enumerate(head) if looks_like_dates(column)]
    times = dates or [
        index
        for index, values in enumerate(numbers)
        if _mostly(values.is_between(9e8, 2.5e9) | values.is_between(9e11, 2.5e12))
        or _mostly(values.is_between(35_000, 60_000) & fine[index])  # A spreadsheet's days.
    ]
    if len(times) != 1:
        return {}
    found = {times[0]: "time"}
    if dates and any(seconds_of_day(after).count() for after in head[:, dates[0] + 1 :][:, :1]):
        found = {dates[0]: "date", dates[0] + 1: "time"}
    pair = [
        index
        for index, values in enumerate(numbers)
        if fine[index].sum() > len(values) / 4 and _mostly(values.abs() <= 180)
    ]
    if len(pair) == 2 and not (given.x_column or given.y_column):
        wide = [index for index in pair if _mostly(numbers[index].abs() > 90)]
        if len(wide) != 1:
            raise InputError(
                f"has no header, and columns {pair[0] + 1} and {pair[1] + 1} could each be the "
                "longitude. Give its number as --x-column, and the latitude's as --y-column."
            )
        found |= {index: "longitude" if index in wide else "latitude" for index in pair}
    return found if 0 in pair else {0: "id"} | found


def _mostly(flags: pl.Series) -> bool:
    return flags.sum() > len(flags) / 2
