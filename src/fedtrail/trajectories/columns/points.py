"""From a table's cells to points, counting each row that gives none."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.geometry import count_points, split_geometry
from fedtrail.trajectories.cells.headings import speed_unit
from fedtrail.trajectories.cells.numbers import as_text, is_missing, parse_numbers
from fedtrail.trajectories.cells.positions import Positions, parse_positions
from fedtrail.trajectories.cells.times import Times, parse_times
from fedtrail.trajectories.columns.ids import identify
from fedtrail.trajectories.columns.layout import ColumnLayout
from fedtrail.trajectories.formats.budget import CELL, ROW, Budget
from fedtrail.trajectories.formats.table import FILE, OVERLONG, PART, NoTracksError, Table
from fedtrail.trajectories.options import ReadOptions

_TOTAL = r"(?i)^\s*(grand |sub)?(totals?|sum|summe|gesamt|average|合计)\s*:?\s*$"
_X, _Y, _STEP = "\0x", "\0y", "\0step"  # What a geometry adds; a step counts a line's points.
_ADVICE = {
    "time": "Name the column with --time-column, or its form with --time-format.",
    "position": "Check --x-column, --y-column, --units and --crs; x is the longitude.",
    "id": "Name the column with --id-column.",
    "header": "Quote the fields that hold the separator.",
}


@dataclass(frozen=True)
class ParsedPoints:
    """The usable points of one table, in the file's order.

    `frame` has x, y, FILE and whichever apply of PART, time, later (see `Times`), order (frame
    numbers with no rate), name, vehicle, recording, label and speed.
    """

    frame: pl.DataFrame
    rows: int
    dropped: Counter[str]
    layout: ColumnLayout
    positions: Positions
    times: Times | None


@dataclass(frozen=True)
class _BadRows:
    reason: str
    column: pl.Series  # Its cells show the fault.
    rows: pl.Series


def extract(table: Table, layout: ColumnLayout, budget: Budget) -> ParsedPoints:
    """Parse the columns that have a meaning."""
    # The first column is where a row of totals says so.
    used = list(dict.fromkeys([table.head.columns[0], *layout.columns(), *table.extra.values()]))
    cells = _without_blank_rows(table.load(used), used)
    rows = len(cells)
    if not rows:
        raise NoTracksError("has a header but no rows. Export it again.")
    if len(layout.position) == 1:
        cells = _exploded(cells, layout.position[0], budget)
        x, y = (cells[axis].alias(layout.position[0]) for axis in (_X, _Y))
        x, y = (y, x) if layout.options.axis_order == "lat-lon" else (x, y)
        if _STEP in cells.columns and not layout.options.line_step:
            layout = replace(layout, time=(), frame=None)  # A line's one time is not its points'.
    else:
        x, y = (cells[name] for name in layout.position)
    positions = parse_positions(x, y, layout.options)
    times = _times(cells, layout)
    columns = {"x": positions.x, "y": positions.y}
    sources = [("position", x, positions.x), ("position", y, positions.y)]
    if times:
        columns |= {"time": times.seconds} | ({} if times.later is None else {"later": times.later})
        if layout.time:
            sources.append(("time", cells[layout.time[-1]], times.seconds))
    elif layout.frame:
        columns["order"] = parse_numbers(cells[layout.frame], layout.options.decimal)
        sources.append(("time", cells[layout.frame], columns["order"]))
    columns |= identify(cells, layout)
    if "name" in columns:
        sources.append(("id", columns["name"], columns["name"]))
    if layout.label:
        columns["label"] = as_text(cells[layout.label])
    if layout.speed and times:
        speed = parse_numbers(cells[layout.speed], layout.options.decimal or "point")
        columns["speed"] = speed * (speed_unit(layout.speed) or 1)
    columns |= {name: cells[name] for name in (FILE, PART) if name in cells.columns}
    columns |= {key: cells[name] for key, name in table.extra.items()}
    faults = [*_misshapen(cells, used), *_unparsed(sources)]
    faults.append(_BadRows("impossible position", y, positions.impossible()))
    if times and layout.time:
        faults.append(_BadRows("impossible time", cells[layout.time[-1]], times.impossible()))
    frame, dropped = _without(pl.DataFrame(columns), faults)
    return ParsedPoints(frame, rows, dropped, layout, positions, times)


def _without_blank_rows(cells: pl.DataFrame, used: list[str]) -> pl.DataFrame:
    def blank(name: str) -> pl.Expr:
        if cells.schema[name] != pl.String:
            return pl.col(name).is_null()
        return pl.col(name).str.strip_chars(" \t\r\x1a").fill_null("") == ""

    last = cells[used[-1]]
    if not (last.has_nulls() or (last.dtype == pl.String and (last == "").any())):
        return cells
    return cells.filter(~pl.all_horizontal(map(blank, used)))


def _exploded(cells: pl.DataFrame, geometry: str, budget: Budget) -> pl.DataFrame:
    """A row for each point of a geometry. Each line is a track of its own."""
    # A line's further points are rows that the table did not count.
    more = int(count_points(cells[geometry]).clip(1).sum()) - cells[geometry].count()
    budget.spend(more * (ROW + cells.width * CELL), f"{more:,} points in lines")
    cells = cells.hstack(split_geometry(cells[geometry]).rename({"x": _X, "y": _Y}))
    if not (cells[_X].list.len() > 1).any():
        return cells.with_columns(pl.col(_X, _Y).list.first())
    lines = cells.drop(PART, strict=False).with_row_index(PART)
    points = lines.explode(_X, _Y, empty_as_null=True, keep_nulls=True)
    budget.spend_on_text(points.drop(geometry))
    return points.with_columns(pl.int_range(pl.len()).over(PART).alias(_STEP))


def _times(cells: pl.DataFrame, layout: ColumnLayout) -> Times | None:
    if layout.time:
        date = cells[layout.time[0]] if len(layout.time) == 2 else None
        times = parse_times(cells[layout.time[-1]], date, layout.options)
        if _STEP in cells.columns:
            return replace(times, seconds=times.seconds + cells[_STEP] * layout.options.line_step)
        return times
    if not layout.options.frame_rate:
        return None
    track = [*layout.track, *layout.recording, layout.vehicle, FILE, PART]
    count = pl.int_range(pl.len()).over(name for name in cells.columns if name in track)
    rate = ReadOptions(frame_rate=layout.options.frame_rate)
    return parse_times(cells.select(count).to_series(), None, rate)


def _misshapen(cells: pl.DataFrame, used: list[str]) -> Iterator[_BadRows]:
    if OVERLONG in cells.columns and cells[OVERLONG].count():
        extra = cells[OVERLONG].alias("")
        yield _BadRows("more fields than the header", extra, extra.str.strip_chars() != "")
    for column in (cells[name] for name in used):
        if column.dtype == pl.String and column.tail(3).str.contains(_TOTAL).any():
            yield _BadRows("totals row", column, column.str.contains(_TOTAL))


def _unparsed(sources: Iterable[tuple[str, pl.Series, pl.Series]]) -> Iterator[_BadRows]:
    for what, cells, values in sources:
        if values.has_nulls():
            unparsed = values.is_null()
            empty = is_missing(cells.filter(unparsed))
            missing = unparsed.clone().scatter(unparsed.arg_true(), empty)
            yield _BadRows(f"no {what}", cells, missing)
            yield _BadRows(f"unreadable {what}", cells, unparsed)


def _without(frame: pl.DataFrame, faults: list[_BadRows]) -> tuple[pl.DataFrame, Counter[str]]:
    """Drop each faulty row under its first fault. A fault in most rows means a wrong reading."""
    dropped: Counter[str] = Counter()
    bad = pl.repeat(False, len(frame), eager=True)
    for fault in faults:
        new = fault.rows.fill_null(False) & ~bad
        if not (count := int(new.sum())):
            continue
        dropped[fault.reason] += count
        bad |= new
        if bad.all() or (count > len(frame) / 2 and not fault.reason.startswith("no ")):
            value = as_text(fault.column.filter(new).head(1))[0]
            example = f", such as {value[:60]!r}" if value else ""
            place = f" in column {fault.column.name!r}" if fault.column.name else ""
            raise InputError(
                f"has {fault.reason} in {count:,} of {len(frame):,} rows{example}{place}. "
                + _ADVICE.get(fault.reason.split()[-1], "Export it again.")
            )
    return (frame.filter(~bad) if dropped else frame), dropped
