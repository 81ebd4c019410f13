"""From a table's cells to points, counting each row that gives none."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories import known
from fedtrail.trajectories.layout import Layout
from fedtrail.trajectories.numbers import as_text, is_missing, parse_numbers
from fedtrail.trajectories.options import ReadOptions
from fedtrail.trajectories.positions import Positions, parse_positions, split_geometry
from fedtrail.trajectories.table import FILE, OVERLONG, PART, NoTracksError, Table
from fedtrail.trajectories.times import Times, parse_times

_TOTAL = r"(?i)^\s*(grand |sub)?(totals?|sum|summe|gesamt|average|合计)\s*:?\s*$"
_ROUNDED_ID = r"^\d[.,]\d{1,5}E\+[1-9]\d$"
_NGSIM_GAP = 120.0  # Seconds; NGSIM never loses a vehicle for this long.


@dataclass(frozen=True)
class Points:
    """The usable points of one table, in the file's order.

    `frame` has x, y, FILE and whichever apply of PART, time, later (see `Times`), order (frame
    numbers with no rate), name, vehicle, recording and label.
    """

    frame: pl.DataFrame
    rows: int
    dropped: Counter[str]
    layout: Layout
    positions: Positions
    times: Times | None


def extract(table: Table, layout: Layout) -> Points:
    """Parse the columns that have a meaning."""
    cells = table.load(layout.columns())
    cells = _without_blank_rows(cells, layout.columns())
    rows = len(cells)
    if not rows:
        raise NoTracksError("has a header but no rows. Export it again.")
    layout_is_porto = layout.export == known.PORTO
    if len(layout.position) == 1:
        cells = _exploded(cells, layout)
    x, y = (cells[name] for name in (layout.position * 2)[:2])
    if len(layout.position) == 1:
        x, y = cells["\0x"].alias(x.name), cells["\0y"].alias(y.name)
    positions = parse_positions(x, y, layout.options)
    columns = {"x": pl.Series(positions.xy[:, 0]), "y": pl.Series(positions.xy[:, 1])}
    times = None
    if layout.time and ("\0step" not in cells.columns or layout_is_porto):
        date = cells[layout.time[0]] if len(layout.time) == 2 else None
        times = parse_times(cells[layout.time[-1]], date, layout.options)
        columns["time"] = times.seconds
        if layout_is_porto and "\0step" in cells.columns:
            columns["time"] += cells["\0step"] * known.PORTO_STEP
        if times.later is not None:
            columns["later"] = times.later
    elif rate := layout.options.frame_rate:
        groups = [*layout.track, *layout.recording, *filter(None, [layout.vehicle]), FILE]
        groups += [PART] if PART in cells.columns else []
        count = cells.select(pl.int_range(pl.len()).over(groups)).to_series()
        times = parse_times(count.alias("row"), None, ReadOptions(frame_rate=rate))
        columns["time"], layout = times.seconds, replace(layout, time=())
    elif layout.frame:
        columns["order"] = parse_numbers(cells[layout.frame], layout.options.decimal)
    else:
        layout = replace(layout, time=())
    frame = pl.DataFrame(columns | _identities(cells, layout))
    frame = frame.hstack(cells.select(pl.selectors.by_name(FILE, PART, require_all=False)))
    if layout.export == known.NGSIM and times:
        frame = _ngsim_recordings(frame, cells, layout)
    faults = _faults(frame, cells, layout, positions, (x, y))
    dropped: Counter[str] = Counter()
    bad = np.zeros(len(frame), dtype=np.bool_)
    for reason, column, flags in faults:
        if count := int(np.count_nonzero(new := flags & ~bad)):
            dropped[reason] += count
            bad |= new
            mostly = count > len(frame) / 2 and not reason.startswith("no ")
            if mostly or bad.all():
                raise _mostly_bad(reason, column.gather(np.flatnonzero(new)[:1]), count, len(frame))
    if dropped:
        frame = frame.filter(pl.Series(~bad))
    return Points(frame, rows, dropped, layout, positions, times)


def _without_blank_rows(cells: pl.DataFrame, used: list[str]) -> pl.DataFrame:
    if not any(cells[name].has_nulls() for name in used):
        return cells
    empty = (
        pl.col(name).str.strip_chars(" \t\r\x1a").fill_null("") == ""
        if cells.schema[name] == pl.String
        else pl.col(name).is_null()
        for name in used
    )
    return cells.filter(~pl.all_horizontal(empty))


def _exploded(cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """A row for each point of a geometry. Each line is a track of its own."""
    lists = split_geometry(cells[layout.position[0]]).rename({"x": "\0x", "y": "\0y"})
    cells = cells.hstack(lists).drop(PART, strict=False)
    if not (lists["\0x"].list.len() > 1).any():
        return cells.with_columns(pl.col("\0x", "\0y").list.first())
    points = cells.with_row_index(PART).explode("\0x", "\0y", empty_as_null=True, keep_nulls=True)
    return points.with_columns(pl.int_range(pl.len()).over(PART).alias("\0step"))


def _identities(cells: pl.DataFrame, layout: Layout) -> dict[str, pl.Series]:
    def joined(columns: tuple[str, ...]) -> pl.Series:
        texts = [_identifier(cells[name]) for name in columns]
        if len(texts) == 1:
            return texts[0]
        return pl.select(
            pl.concat_str(texts, separator="/", ignore_nulls=True).replace("", None)
        ).to_series()

    found = {}
    if layout.vehicle:
        found["name"] = found["vehicle"] = joined((layout.vehicle,))
    if layout.track:
        name = joined(layout.track)
        # Between trips, a vehicle's points have no trip.
        found["name"] = (
            name.fill_null(found["vehicle"]) if layout.vehicle and name.has_nulls() else name
        )
    elif PART not in cells.columns:
        found.pop("vehicle", None)
    if layout.recording:
        found["recording"] = joined(layout.recording)
    if layout.label:
        found["label"] = as_text(cells[layout.label])
    return found


def _identifier(column: pl.Series) -> pl.Series:
    """Ids stay the text that they were, less the spaces around them."""
    text = as_text(column)
    distinct = text.rle().struct.field("value").unique().drop_nulls()
    if len(rounded := distinct.filter(distinct.str.contains(_ROUNDED_ID))):
        raise InputError(
            f"has ids that a spreadsheet has rounded, such as {rounded[0]} in column "
            f"{column.name!r}, so tracks cannot be told apart. Export it again with ids as text."
        )
    if len(garbled := distinct.filter(distinct.str.contains("\ufffd"))):
        raise InputError(
            f"has ids that are not UTF-8, such as {garbled[0]!r}. Give --encoding, such as cp1252."
        )
    tidy = distinct.str.strip_chars(" \t\r\n\0\xa0").str.normalize("NFC")
    tidy = tidy.set(tidy.is_in(["", "NaN", "nan", "NULL", "null", "N/A", "#N/A", "\\N"]), None)
    return text if tidy.equals(distinct) else text.replace(distinct, tidy)


def _ngsim_recordings(frame: pl.DataFrame, cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """NGSIM numbers vehicles and frames anew in each recording, but has no column for those."""
    if "name" not in frame.columns:
        return frame
    site = pl.col("recording") if "recording" in frame.columns else pl.lit(None, pl.String)
    vehicle = ["name", "recording"] if "recording" in frame.columns else ["name"]
    numbered = None
    if layout.frame and layout.frame not in layout.time:
        frames = parse_numbers(cells[layout.frame], "point")
        start = (frame["time"] * known.NGSIM_FRAME_RATE - frames).round().alias("start")
        marked = frame.select(*vehicle).with_columns(start)
        # Files thinned by others count frames at another rate, so their starts drift.
        if marked.n_unique() <= len(frame) / 2 and start.count():
            filled = pl.col("start").forward_fill().backward_fill().over(vehicle)
            numbered = marked.select(filled.rank("dense")).to_series()
    if numbered is None:
        gaps = (pl.col("time").diff() > _NGSIM_GAP).fill_null(False).cum_sum()
        numbered = frame.select(gaps.over(vehicle, order_by="time") + 1).to_series()
        if layout.span and layout.frame in layout.time:
            # With only frames for time, the length of its track is all that tells a vehicle apart.
            spans = frame.select(*vehicle).with_columns(
                span=parse_numbers(cells[layout.span], "point")
            )
            numbered = spans.select(pl.col("span").rank("dense").over(vehicle)).to_series()
    if numbered.n_unique() == 1:
        return frame
    return frame.with_columns(
        recording=pl.concat_str(site, numbered, separator="-", ignore_nulls=True)
    )


def _faults(
    frame: pl.DataFrame,
    cells: pl.DataFrame,
    layout: Layout,
    positions: Positions,
    sources: tuple[pl.Series, pl.Series],
) -> list[tuple[str, pl.Series, np.ndarray]]:
    """Each reason to drop a row, the column that shows it, and the rows, in order of precedence."""
    faults = []

    def add_unparsed(what: str, source: pl.Series, unparsed: np.ndarray) -> None:
        if unparsed.any():
            missing = np.zeros_like(unparsed)
            missing[unparsed] = is_missing(source.gather(np.flatnonzero(unparsed))).to_numpy()
            faults.extend(
                [(f"no {what}", source, missing), (f"unreadable {what}", source, unparsed)]
            )

    if OVERLONG in cells.columns and cells[OVERLONG].count():
        overlong = (cells[OVERLONG].str.strip_chars() != "").fill_null(False)
        faults.append(("more fields than the header", cells[OVERLONG], overlong.to_numpy()))
    for column in cells.select(layout.columns()).select(pl.col(pl.String)):
        if (
            len(cells) > 1
            and (totals := column.tail(2).str.contains(_TOTAL).fill_null(False)).any()
        ):
            faults.append(("totals row", column, np.pad(totals.to_numpy(), (len(cells) - 2, 0))))
    for axis, source in enumerate(sources):
        add_unparsed("position", source, np.isnan(positions.xy[:, axis]))
    faults.append(("impossible position", sources[1], positions.impossible()))
    for name, column_name in ("time", layout.time[-1:]), ("order", (layout.frame,)):
        if name in frame.columns and column_name:
            add_unparsed("time", cells[column_name[0] or ""], frame[name].is_null().to_numpy())
    if "name" in frame.columns and frame["name"].has_nulls():
        faults.append(("no id", frame["name"], frame["name"].is_null().to_numpy()))
    return faults


def _mostly_bad(reason: str, example: pl.Series, count: int, total: int) -> InputError:
    advice = {
        "time": "Name the column with --time-column, or its form with --time-format.",
        "position": "Check --x-column, --y-column, --units and --crs; x is the longitude.",
        "id": "Name the column with --id-column.",
    }.get(reason.split()[-1], "Quote the fields that hold the separator.")
    value = as_text(example)[0]
    shown = f", such as {value[:60]!r}" if value else ""
    if value and example.name != OVERLONG:
        shown += f" in column {example.name!r}"
    return InputError(f"has {count:,} of {total:,} rows with the fault '{reason}'{shown}. {advice}")
