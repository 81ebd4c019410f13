"""Step 3 of reading: from points in the file's order to clean tracks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Floats, Indices
from fedtrail.trajectories.assembly import clocks, grouping, speeds
from fedtrail.trajectories.assembly.jumps import OrderedPoints, find_jumps
from fedtrail.trajectories.cells.headings import speed_unit
from fedtrail.trajectories.cells.times import Times
from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.formats.budget import TRACK, Budget
from fedtrail.trajectories.formats.table import FILE, PART
from fedtrail.trajectories.projection import centre, to_metres
from fedtrail.trajectories.ranges import changes
from fedtrail.trajectories.tracks import TimeNotation, Tracks

_LABEL_LENGTH = 64  # Every point gets room for the longest label.


def assemble(
    parts: Sequence[ParsedPoints], files: Sequence[str], budget: Budget
) -> tuple[Tracks, Counter[str]]:
    """The tracks in the points of all tables, and the points dropped on the way, by reason."""
    first = parts[0]
    frame = pl.concat([_named(part, files) for part in parts], how="diagonal_relaxed")
    xy = np.column_stack([frame["x"].to_numpy(), frame["y"].to_numpy()])
    origin = centre(xy) if first.positions.units == "degrees" else None
    xy = to_metres(xy, origin) if origin else xy
    recording = ["recording"] if "recording" in frame.columns else []
    named = all(p.layout.track or p.layout.vehicle or p.layout.options.id_column for p in parts)
    clock = next((name for name in ("time", "order") if name in frame.columns), None)
    dated = bool(first.times and first.times.dated)
    if named and grouping.files_are_recordings(frame, clock, dated):
        recording.append(FILE)
    keys = ["name", *recording, *([PART, FILE] if PART in frame.columns else [])]
    if "vehicle" in frame.columns and not first.layout.options.id_column:
        keys.append("vehicle")
    track = grouping.codes(frame.select(*dict.fromkeys(keys)))
    _spend_on_tracks(int(track.max()) + 1, budget)
    time = frame[clock].to_numpy() if clock else np.zeros(len(frame))
    points = OrderedPoints(np.arange(len(frame)), track, time, xy)
    if (track[1:] < track[:-1]).any():
        points = points.take(grouping.sort_order(track))
    dropped: Counter[str] = Counter()
    reuse = None
    if clock:
        points, reuse = _by_time(points, frame, first.times, named)
        if reuse is not None:
            _spend_on_tracks(int(points.track[-1]) + 1, budget)
    if first.times:
        max_speed = np.inf if first.positions.units == "pixels" else first.layout.options.max_speed
        points = _cleaned(points, max_speed, named, dropped)
    starts = np.flatnonzero(changes(points.track))
    firsts = frame.drop("x", "y")[points.row[starts]]
    shared = firsts.select(recording)
    if reuse is not None:
        shared = pl.DataFrame([*shared, pl.Series("reuse", reuse[points.track[starts]])])
    ids = grouping.track_ids(firsts, files)
    if "vehicle" in frame.columns:
        vehicles = tuple(firsts["vehicle"].fill_null(firsts["name"]))
    else:
        # Tracks that a format keeps apart, such as GPX's, may share a name by chance.
        vehicles = ids if PART in frame.columns else tuple(firsts["name"])
    tracks = Tracks(
        ids=ids,
        vehicles=vehicles,
        offsets=np.append(starts, len(points.track)),
        xy=points.xy,
        time=np.require(points.time, requirements="W") if first.times else None,
        labels=_labels(frame, points.row, budget) if "label" in frame.columns else None,
        origin=origin,
        recordings=grouping.codes(shared) if shared.width else None,
        notation=_common_notation(parts),
        speed=_speeds(frame, points, parts),
        in_pixels=first.positions.units == "pixels",
    )
    return tracks, dropped


def _spend_on_tracks(count: int, budget: Budget) -> None:
    budget.spend(count * TRACK, f"{count:,} tracks")


def _named(part: ParsedPoints, files: Sequence[str]) -> pl.DataFrame:
    """Without an id, a file is one track, and a line is one track with its number for a name."""
    frame = part.frame
    if "name" in frame.columns:
        return frame
    if PART in frame.columns and frame[PART].n_unique() > 1 and len(part.layout.position) == 1:
        return frame.with_columns(name=(frame[PART] + 1).cast(pl.String))
    return frame.with_columns(name=pl.Series(files).gather(frame[FILE]))


def _by_time(
    points: OrderedPoints, frame: pl.DataFrame, times: Times | None, named: bool
) -> tuple[OrderedPoints, Indices | None]:
    """Sort each track by time. If ids are reused, split them, and give each track's `reuses`."""
    track, time = points.track, points.time
    if "later" in frame.columns:
        later = frame["later"].fill_null(frame["time"]).to_numpy()[points.row]
        time = clocks.through_repeated_hour(track, time, later)
    elif times and times.of_day:
        time = clocks.across_midnight(track, time)
    points = replace(points, time=time)
    if not (points.seconds < 0).any():
        return points, None
    if times and times.notation.unzoned:
        clocks.refuse_clock_change(track, time, points.seconds)
    order = grouping.sort_order(track, time)
    reuse = grouping.reuses(points, order)
    if not reuse.any():
        return points.take(order), None
    if not named:
        raise _several_vehicles(named)
    restarts = changes(track) | changes(reuse)
    points = replace(points, track=np.cumsum(restarts) - 1)
    return points.take(grouping.sort_order(points.track, time)), reuse[restarts]


def _cleaned(
    points: OrderedPoints, max_speed: float | None, named: bool, dropped: Counter[str]
) -> OrderedPoints:
    """The points without repeated times and GPS jumps, which are counted in `dropped`."""
    repeats = int(np.count_nonzero(points.seconds == 0))
    doubtful = not named or (repeats and max_speed != np.inf)
    if doubtful and grouping.share_in_two_places(points, named=named) > 0.2:
        raise _several_vehicles(named)
    if repeats:
        dropped["repeated time"] = repeats
        points = points.take(np.flatnonzero(np.append(True, points.seconds != 0)))
    if (jumps := find_jumps(points, max_speed)).any():
        dropped["GPS jump"] = int(np.count_nonzero(jumps))
        points = points.take(np.flatnonzero(~jumps))
    return points


def _several_vehicles(named: bool) -> InputError:
    if named:
        return InputError(
            "has ids that are in two places at once, so one id is several vehicles. Name the "
            "columns that together tell them apart, such as --id-column site,id."
        )
    return InputError(
        "has no id column that is known by name, yet its rows seem to be of several vehicles. "
        "Name the column with --id-column, or give --id-column none if it is all one track."
    )


def _speeds(
    frame: pl.DataFrame, points: OrderedPoints, parts: Sequence[ParsedPoints]
) -> Floats | None:
    stated = {bool(speed_unit(part.layout.speed)) for part in parts if part.layout.speed}
    if "speed" not in frame.columns or len(stated) > 1 or parts[0].positions.units == "pixels":
        return None
    speed = frame["speed"].to_numpy()[points.row]
    speed[speed < 0] = np.nan  # Phones write -1 when they do not know.
    return speeds.in_metres_a_second(speed, points, stated=stated.pop())


def _labels(frame: pl.DataFrame, rows: Indices, budget: Budget) -> np.ndarray:
    text = frame["label"].gather(rows)
    code = grouping.codes(text.to_frame())
    distinct = text.unique(maintain_order=True).fill_null("").str.strip_chars()
    labels = np.array(distinct.str.head(_LABEL_LENGTH).to_list(), dtype=np.str_)
    budget.spend(len(code) * labels.itemsize, f"{len(code):,} labels")
    return labels[code]


def _common_notation(parts: Sequence[ParsedPoints]) -> TimeNotation:
    kinds = {part.times.notation if part.times else TimeNotation() for part in parts}
    if len(kinds) == 1:
        return kinds.pop()
    times = [part.times for part in parts if part.times]
    if len({one.dated for one in times}) > 1 or any(one.notation.pattern for one in times):
        raise InputError("holds files whose times cannot be compared. Read them one by one.")
    if any(one.notation.unzoned for one in times):
        raise InputError("holds times with a zone and without. Give --time-zone for those without.")
    return TimeNotation(None, "UTC") if times[0].dated else TimeNotation()
