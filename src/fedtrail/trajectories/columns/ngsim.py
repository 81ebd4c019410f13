"""NGSIM's trajectories: feet, milliseconds, and recordings that reuse vehicle ids."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fedtrail.trajectories.cells.headings import FRAME, best, heading
from fedtrail.trajectories.cells.numbers import mostly, parse_numbers
from fedtrail.trajectories.cells.times import RoundedTimesError
from fedtrail.trajectories.columns.ids import concatenated
from fedtrail.trajectories.columns.plausibility import implied_motion, plausible_points
from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.formats.budget import Budget
from fedtrail.trajectories.formats.table import Table
from fedtrail.trajectories.options import ReadOptions

_COLUMNS = ["Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y"]
_WIDTHS = (18, 24, 25)  # Freeways, streets, and the combined export.
_FRAME_RATE = 10.0
_LONGEST_GAP = 120.0  # Seconds; NGSIM never loses a vehicle for this long.
_FRAME, _TOTAL = "\0frame", "\0total frames"


def header(numbers: Sequence[pl.Series]) -> dict[int, str]:
    """The names of the columns, by position, if a table with no header is NGSIM's."""
    if len(numbers) in _WIDTHS and mostly(numbers[3].is_between(1e9, 1.2e12)):
        return dict(enumerate(_COLUMNS)) | {24: "Location"}
    return {}


def is_ngsim(table: Table) -> bool:
    """Whether a table has NGSIM's headings."""
    keys = {heading(name).key for name in table.head.columns}
    return keys >= {"vehicleid", "localx", "localy"} and bool(keys & {"globaltime", "frameid"})


def read(table: Table, given: ReadOptions, budget: Budget) -> ParsedPoints:
    """The points of an NGSIM table, also after others have converted, rounded or thinned it."""
    names = {heading(name).key: name for name in table.head.columns}
    frame = next(iter(best(table.head.columns, FRAME)), None)
    clock = heading(given.time_column or names.get("globaltime", "frame")).key
    implied = ReadOptions(
        units=None if heading(names["localx"]).unit else "feet",
        time_unit="ms" if clock == "globaltime" else None,
        frame_rate=_FRAME_RATE if clock in ("frame", "frameid") else None,
    )
    extra = {_FRAME: frame, _TOTAL: names.get("totalframes")}
    table = replace(table, export="NGSIM", implied=table.implied.over(implied))
    table = replace(table, extra={key: name for key, name in extra.items() if name})
    try:
        points = plausible_points(table, given, budget)
    except RoundedTimesError:
        if not frame:
            raise
        given = ReadOptions(time_column=frame, frame_rate=_FRAME_RATE).over(given)
        points = plausible_points(table, given, budget)
    in_milliseconds = points.layout.options.time_unit == "ms" and not given.time_unit
    if in_milliseconds and (motion := implied_motion(points)) and motion.tick:
        # There are ten frames a second, so other steps mean that someone converted the times.
        if motion.tick < 0.01:
            points = plausible_points(table, replace(given, time_unit="s"), budget)
        elif motion.tick >= 100 and motion.speed < 0.05:
            points = plausible_points(table, replace(given, time_unit="us"), budget)
    rows = points.frame
    if points.times and "name" in rows.columns:
        numbers = _recordings(rows, timed_by_frames=points.layout.time == (frame,))
        if numbers.n_unique() > 1:
            sites = [rows["recording"]] if points.layout.recording else []
            rows = rows.with_columns(recording=concatenated([*sites, numbers], "-"))
    return replace(points, frame=rows.drop(*table.extra))


def _recordings(rows: pl.DataFrame, *, timed_by_frames: bool) -> pl.Series:
    """NGSIM numbers vehicles and frames anew in each recording, but has no column for those."""
    vehicle = [name for name in ("name", "vehicle", "recording") if name in rows.columns]
    if timed_by_frames and _TOTAL in rows.columns:
        # The length of its track is then all that tells a vehicle apart.
        totals = rows.with_columns(total=parse_numbers(rows[_TOTAL], "point"))
        return totals.select(pl.col("total").rank("dense").over(vehicle)).to_series()
    if not timed_by_frames and _FRAME in rows.columns:
        start = rows["time"] * _FRAME_RATE - parse_numbers(rows[_FRAME], "point")
        starts = rows.select(*vehicle, start=start.round())
        # Files thinned by others count frames at another rate, so their starts drift.
        if start.count() and starts.n_unique() <= len(starts) / 2:
            filled = pl.col("start").forward_fill().backward_fill().over(vehicle)
            return starts.select(filled.rank("dense")).to_series()
    gaps = (pl.col("time").diff() > _LONGEST_GAP).fill_null(False).cum_sum()
    return rows.select(gaps.over(vehicle, order_by="time") + 1).to_series()
