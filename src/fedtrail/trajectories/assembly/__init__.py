"""Step 3 of reading: from points in the file's order to clean tracks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.assembly import clocks, grouping
from fedtrail.trajectories.assembly.jumps import Floats, Indices, find_jumps, path_of
from fedtrail.trajectories.cells.times import Times
from fedtrail.trajectories.columns.points import Points
from fedtrail.trajectories.formats.budget import TRACK, Budget
from fedtrail.trajectories.formats.table import FILE, PART
from fedtrail.trajectories.projection import centre, to_metres
from fedtrail.trajectories.tracks import Clock, Tracks

_LABEL_LENGTH = 64  # Every point gets room for the longest label.


@dataclass(frozen=True)
class _Ordered:
    """Points in order of track; `row` is each one's row in the frame."""

    row: Indices
    track: Indices
    xy: Floats
    time: Floats
    reuse: Indices | None = None

    def take(self, points: Indices) -> "_Ordered":
        reuse = None if self.reuse is None else self.reuse[points]
        return _Ordered(
            self.row[points],
            self.track[points],
            self.xy.take(points, axis=0),
            self.time[points],
            reuse,
        )


def assemble(
    parts: Sequence[Points], files: Sequence[str], budget: Budget
) -> tuple[Tracks, Counter[str]]:
    """The tracks in the points of all tables, and the points dropped on the way, by reason."""
    first = parts[0]
    frame = pl.concat([_named(part, files) for part in parts], how="diagonal_relaxed")
    xy = np.column_stack([frame["x"].to_numpy(), frame["y"].to_numpy()])
    origin = centre(xy) if first.positions.units == "degrees" else None
    recording = [name for name in ("recording",) if name in frame.columns]
    named = all(
        part.layout.track or part.layout.vehicle or part.layout.options.id_column for part in parts
    )
    if named and grouping.files_are_recordings(frame, bool(first.times and first.times.dated)):
        recording.append(FILE)
    keys = ["name", *recording, *([PART, FILE] if PART in frame.columns else [])]
    if "vehicle" in frame.columns and not first.layout.options.id_column:
        keys.append("vehicle")
    track = grouping.codes(frame.select(*dict.fromkeys(keys)))
    _spend_on_tracks(int(track.max()) + 1, budget)
    clock = next((name for name in ("time", "order") if name in frame.columns), None)
    time = frame[clock].to_numpy() if clock else np.zeros(len(frame))
    points = _Ordered(np.arange(len(frame)), track, to_metres(xy, origin) if origin else xy, time)
    if (track[1:] < track[:-1]).any():
        points = points.take(grouping.sort_order(track))
    dropped: Counter[str] = Counter()
    if clock:
        points = _by_time(points, frame, first.times, named)
        if points.reuse is not None:
            _spend_on_tracks(int(points.track[-1]) + 1, budget)
    if first.times:
        pixels = first.positions.units == "pixels"
        max_speed = np.inf if pixels else first.layout.options.max_speed
        points, dropped = _cleaned(points, max_speed, named)
    starts = np.flatnonzero(np.diff(points.track, prepend=-1))
    firsts = frame.drop("x", "y")[points.row[starts]]
    shared = firsts.select(recording)
    if points.reuse is not None:
        shared = pl.DataFrame([*shared, pl.Series("reuse", points.reuse[starts])])
    vehicles = (
        firsts["vehicle"].fill_null(firsts["name"])
        if "vehicle" in firsts.columns
        else firsts["name"]
    )
    ids = grouping.track_ids(firsts, files)
    kinds = {part.times.clock if part.times else Clock() for part in parts}
    tracks = Tracks(
        ids=ids,
        # Tracks that a format keeps apart, such as GPX's, may share a name by chance.
        vehicles=ids
        if PART in frame.columns and "vehicle" not in frame.columns
        else tuple(vehicles),
        offsets=np.append(starts, len(points.track)),
        xy=points.xy,
        time=np.require(points.time, requirements="W") if first.times else None,
        labels=_labels(frame["label"].gather(points.row), budget)
        if "label" in frame.columns
        else None,
        origin=origin,
        recordings=grouping.codes(shared) if shared.width else None,
        clock=kinds.pop() if len(kinds) == 1 else _common_clock(parts),
    )
    return tracks, dropped


def _spend_on_tracks(count: int, budget: Budget) -> None:
    budget.spend(count * TRACK, f"{count:,} tracks")


def _named(part: Points, files: Sequence[str]) -> pl.DataFrame:
    """Without an id, a file is one track, and a line is one track with its number for a name."""
    frame = part.frame
    if "name" in frame.columns:
        return frame
    if PART in frame.columns and frame[PART].n_unique() > 1 and len(part.layout.position) == 1:
        return frame.with_columns(name=(frame[PART] + 1).cast(pl.String))
    return frame.with_columns(name=pl.Series(files).gather(frame[FILE]))


def _by_time(points: _Ordered, frame: pl.DataFrame, times: Times | None, named: bool) -> _Ordered:
    track, time = points.track, points.time
    if "later" in frame.columns:
        later = frame["later"].fill_null(frame["time"]).to_numpy()[points.row]
        time = clocks.through_repeated_hour(track, time, later)
    elif times and times.of_day:
        time = clocks.across_midnight(track, time)
    points = _Ordered(points.row, track, points.xy, time)
    if not ((time[1:] < time[:-1]) & (track[1:] == track[:-1])).any():
        return points
    if times and times.clock.per_second is None and times.clock.zone is None:
        clocks.refuse_clock_change(track, time)
    order = grouping.sort_order(track, time)
    reuse = grouping.reuses(track, time, points.xy, order)
    if not reuse.any():
        return points.take(order)
    if not named:
        raise _several_vehicles(named)
    restarts = (np.diff(track, prepend=0) != 0) | (np.diff(reuse, prepend=0) != 0)
    points = _Ordered(points.row, np.cumsum(restarts), points.xy, time, reuse)
    return points.take(grouping.sort_order(points.track, time))


def _cleaned(
    points: _Ordered, max_speed: float | None, named: bool
) -> tuple[_Ordered, Counter[str]]:
    dropped: Counter[str] = Counter()
    path = path_of(points.track, points.time, points.xy)
    repeats = int(np.count_nonzero(path.seconds == 0))
    doubtful = not named or (repeats and max_speed != np.inf)
    if doubtful and grouping.share_in_two_places(path, named=named) > 0.2:
        raise _several_vehicles(named)
    if repeats:
        dropped["repeated time"] = repeats
        points = points.take(np.flatnonzero(np.append(True, path.seconds != 0)))
        path = path_of(points.track, points.time, points.xy)
    if (jumps := find_jumps(path, max_speed)).any():
        dropped["GPS jump"] = int(np.count_nonzero(jumps))
        points = points.take(np.flatnonzero(~jumps))
    return points, dropped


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


def _labels(text: pl.Series, budget: Budget) -> np.ndarray:
    code = grouping.codes(text.to_frame())
    distinct = text.unique(maintain_order=True).fill_null("").str.strip_chars()
    labels = np.array(distinct.str.head(_LABEL_LENGTH).to_list(), dtype=np.str_)
    budget.spend(len(code) * labels.itemsize, f"{len(code):,} labels")
    return labels[code]


def _common_clock(parts: Sequence[Points]) -> Clock:
    times = [part.times for part in parts if part.times]
    unzoned = [one.clock.per_second is None and one.clock.zone is None for one in times]
    if len({one.dated for one in times}) > 1 or any(one.clock.pattern for one in times):
        raise InputError("holds files whose times cannot be compared. Read them one by one.")
    if any(unzoned):
        raise InputError("holds times with a zone and without. Give --time-zone for those without.")
    return Clock(None, "UTC") if times[0].dated else Clock()
