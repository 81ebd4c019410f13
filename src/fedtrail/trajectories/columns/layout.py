"""Which column holds what. Options come first, then known exports, then names, then values."""

import re
import shlex
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells import headings
from fedtrail.trajectories.cells.dates import days_in, looks_like_dates, seconds_of_day
from fedtrail.trajectories.cells.geometry import count_points
from fedtrail.trajectories.cells.headings import best, heading, matches
from fedtrail.trajectories.cells.numbers import as_text, decimal_mark, is_missing
from fedtrail.trajectories.cells.times import RoundedTimesError, parse_times
from fedtrail.trajectories.columns.choice import named, only, rivals
from fedtrail.trajectories.columns.positions import find_position, in_degrees, with_system
from fedtrail.trajectories.formats.budget import CALL, Budget
from fedtrail.trajectories.formats.table import FILE, Table
from fedtrail.trajectories.options import ReadOptions


@dataclass(frozen=True)
class ColumnLayout:
    """The meaning of a table's columns, and the options under which to read them."""

    options: ReadOptions
    export: str | None  # The known export that the table comes from.
    header: list[str]
    position: tuple[str, ...]  # x and y, or one geometry.
    time: tuple[str, ...]  # A time, a date and a time, or nothing.
    frame: str | None  # Frame numbers. With no rate, they only order the rows.
    track: tuple[str, ...]  # Together they name the track.
    vehicle: str | None
    recording: tuple[str, ...]
    label: str | None
    speed: str | None

    def columns(self) -> list[str]:
        """Every column that has a meaning."""
        every = [self.speed, *self.position, *self.time, self.frame, *self.track, self.vehicle]
        every += [*self.recording, self.label]
        return list(dict.fromkeys(name for name in every if name))


def find_layout(table: Table, given: ReadOptions, budget: Budget) -> ColumnLayout:
    """The only plausible meaning of the columns, or an error that names the option to give."""
    head = table.head
    position = find_position(table, given.over(table.implied))
    options = with_system(table, position, given)
    mark = decimal_mark(*head.select(position)) or decimal_mark(*head)
    options = replace(options, decimal=options.decimal or mark)
    free = [name for name in head.columns if name not in position]
    frame = only(head, best(free, headings.FRAME), "time_column")
    time = _time(table, free, frame, options, budget)
    free = [name for name in free if name not in (*time, frame)]
    recording = best(free, headings.RECORDING)
    if not in_degrees(position):  # Beside degrees, a location is a street address.
        recording += best(free, headings.SITE)
    lines = len(position) == 1 and (count_points(head[position[0]]) > 1).any()
    track, vehicle = _track(table, [name for name in free if name not in recording], options, lines)
    if options.id_column and not table.export:
        recording = []
    if not track and not vehicle and recording and not options.id_column:
        track, recording = tuple(recording), []
    label = next(iter(best(free, headings.LABEL)), None)
    speeds = named(table, options, "speed_column") if options.speed_column else None
    speed = next(iter(best(free, headings.SPEED) if speeds is None else speeds), None)
    roles = position, time, None if time else frame, track, vehicle, tuple(recording), label, speed
    return ColumnLayout(options, table.export, head.columns, *roles)


def _time(
    table: Table, free: list[str], frame: str | None, options: ReadOptions, budget: Budget
) -> tuple[str, ...]:
    head = table.head
    if options.time_column == "none":
        return ()
    if options.frame_rate and frame and not options.time_column:
        return (frame,)
    dates = best(free, headings.DATE)
    budget.spend(len(dates) * 10 * CALL, "too many columns that may be the date")
    date = next((name for name in dates if looks_like_dates(days_in(head[name]))), None)
    if chosen := named(table, options, "time_column"):
        tiers = [chosen] if len(chosen) == 1 else []
    else:
        stamped = [name for name in best(free, headings.OF_A_FIX) if _is_stamp(head[name], budget)]
        tiers = [*matches(free, headings.TIME), stamped]
    rounded = None
    unreadable: tuple[str, ...] = ()
    for tier in tiers:
        readings: dict[tuple[str, ...], pl.Series] = {}
        budget.spend(len(tier) * 50 * CALL, "too many columns that may be the time")
        for name in tier:
            clock = as_text(head[name])
            of_day = seconds_of_day(clock).count() > clock.count() / 2
            columns = (date, name) if date and date != name and of_day else (name,)
            try:
                days = head[columns[0]] if len(columns) == 2 else None
                seconds = parse_times(head[name], days, options).seconds
            except RoundedTimesError as error:
                rounded = error
                continue
            except InputError:  # The first rows may not settle what the whole column does.
                seconds = pl.Series([0.0] * len(head))
            if seconds.count():
                readings[columns] = seconds
            else:
                unreadable = unreadable or columns
        if readings:
            return _finest(readings)
    if rounded:
        raise rounded
    return tuple(chosen) or unreadable or ((date,) if date else ())


def _is_stamp(column: pl.Series, budget: Budget) -> bool:
    if not column.count():
        return False
    text = as_text(column.drop_nulls().head(5))
    if not all(re.search(r"\d:\d\d", cell or "") for cell in text):
        return False
    budget.spend(10 * CALL, "too many columns that may be the time")
    return looks_like_dates(text) and column.n_unique() > 1


def _finest(readings: dict[tuple[str, ...], pl.Series]) -> tuple[str, ...]:
    finest = max(readings, key=lambda columns: readings[columns].n_unique())
    for columns, seconds in readings.items():
        apart = (seconds - readings[finest]).drop_nulls().to_numpy()
        tick = np.diff(np.unique(seconds.drop_nulls())).min(initial=60)  # It may lack the seconds.
        if len(apart) and np.ptp(apart) > tick + 1:
            raise rivals([finest[-1], columns[-1]], "time_column")
    return finest


def _track(
    table: Table, free: list[str], options: ReadOptions, lines: bool
) -> tuple[tuple[str, ...], str | None]:
    if options.id_column == "none":
        return (), None
    head = table.head
    tiers = [*headings.VEHICLE, *headings.TRACK, *headings.MAYBE_TRACK]
    ids = {name for tier in matches(free, tiers) for name in tier}
    filled = [n for n in free if n in ids and (head.is_empty() or not is_missing(head[n]).all())]
    vehicles = best(filled, headings.VEHICLE)
    if chosen := named(table, options, "id_column"):
        # A trip's vehicle still matters for privacy; the user's columns alone tell tracks apart.
        return tuple(chosen), next(iter(vehicles), None)
    vehicle = only(head, vehicles, "id_column")
    if track := only(head, best(filled, headings.TRACK), "id_column"):
        return (track,), vehicle
    if vehicle:
        return (), vehicle
    for tier in matches(filled, headings.MAYBE_TRACK):
        repeated = [name for name in tier if lines or _could_name_tracks(table, name)]
        if track := only(head, repeated, "id_column"):
            return (track,), None
    # The first rows may be the only ones that lack an id.
    for name in best(free, [*headings.TRACK, *headings.VEHICLE]):
        if not is_missing(table.load([name])[name]).all():
            return (name,), None
    if not lines and head.columns[0] in free:
        _refuse_unknown_id(table, head.columns[0])
    return (), None


def _could_name_tracks(table: Table, name: str) -> bool:
    """Whether a column's values repeat. Row numbers repeat only where whole rows do."""
    first = as_text(table.head[name])
    if heading(name).key == "track" and first.str.contains(r"^\d+\.\d*[1-9]").any():
        return False  # In aviation and gpsd, the track is the course in degrees.
    if (first == first.shift()).sum() > 0.6 * len(first):
        return True
    values = _values_by_file(table, name)
    return len(values) == 1 or values.n_unique() < 0.9 * len(values)


def _values_by_file(table: Table, name: str) -> pl.DataFrame:
    cells = table.load([name])
    return cells.select(FILE, value=as_text(cells[name])).drop_nulls()


def _refuse_unknown_id(table: Table, name: str) -> None:
    """Ids mostly come first, so a first column that repeats must not be passed over unasked."""
    values = _values_by_file(table, name)
    repeats = values[FILE].n_unique() < values.n_unique() <= len(values) / 3
    if repeats and not looks_like_dates(values["value"]):
        raise InputError(
            f"has no id column that is known by name, but {name!r} may be one. Give --id-column "
            f"{shlex.quote(name)}, or --id-column none if it is all one track."
        )
