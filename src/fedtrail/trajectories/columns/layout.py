"""Which column holds what. Options come first, then known exports, then names, then values."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells import headings
from fedtrail.trajectories.cells.dates import days_in, looks_like_dates, seconds_of_day
from fedtrail.trajectories.cells.headings import best, heading, matches
from fedtrail.trajectories.cells.numbers import as_text, decimal_mark, is_missing
from fedtrail.trajectories.cells.times import RoundedTimesError, parse_times
from fedtrail.trajectories.formats.budget import CALL, Budget
from fedtrail.trajectories.formats.table import FILE, NoTracksError, Table
from fedtrail.trajectories.options import ReadOptions, flag

_LINE = r"(?i)line|\],"  # In WKT, or as several JSON pairs.


@dataclass(frozen=True)
class ColumnLayout:
    """The meaning of a table's columns, and the options under which to read them."""

    options: ReadOptions
    export: str | None  # The known export that the table comes from.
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
        every = [*self.position, *self.time, self.frame, *self.track, self.vehicle, *self.recording]
        every += [self.label, self.speed]
        return list(dict.fromkeys(name for name in every if name))


def find_layout(table: Table, given: ReadOptions, budget: Budget) -> ColumnLayout:
    """The only plausible meaning of the columns, or an error that names the option to give."""
    options = given.over(table.implied)
    position, degrees = _position(table, options)
    if degrees and not (options.units or options.crs):
        options = replace(options, units="degrees")
    head = table.head
    mark = decimal_mark(*head.select(position)) or decimal_mark(*head)
    options = replace(options, decimal=options.decimal or mark)
    free = [name for name in head.columns if name not in position]
    frame = _only(head, best(free, headings.FRAME), "time_column")
    time = _time(table, free, frame, options, budget)
    free = [name for name in free if name not in (*time, frame)]
    recording = best(free, headings.RECORDING)
    if not degrees:  # Beside degrees, a location is a street address.
        recording += best(free, headings.SITE)
    lines = len(position) == 1 and bool(as_text(head[position[0]]).str.contains(_LINE).any())
    track, vehicle = _track(table, [name for name in free if name not in recording], options, lines)
    if options.id_column and not table.export:
        recording = []
    if not track and not vehicle and recording and not options.id_column:
        track, recording = tuple(recording), []
    label = next(iter(best(free, headings.LABEL)), None)
    speeds = [] if options.speed_column == "none" else _named(table, options, "speed_column")
    speed = next(iter(speeds if options.speed_column else best(free, headings.SPEED)), None)
    frame = None if time else frame
    return ColumnLayout(
        options, table.export, position, time, frame, track, vehicle, tuple(recording), label, speed
    )


def _position(table: Table, options: ReadOptions) -> tuple[tuple[str, ...], bool]:
    head = table.head
    x = _named(table, options, "x_column")
    y = _named(table, options, "y_column")
    filled = [name for name in head.columns if head[name].count() or head.is_empty()]
    for among in filled, head.columns:
        for east, north in (headings.LONGITUDE, headings.LATITUDE), (headings.X, headings.Y):
            xs, ys = x or best(among, east), y or best(among, north)
            if xs and ys:
                pair = (_only(head, xs, "x_column") or "", _only(head, ys, "y_column") or "")
                if pair[0] == pair[1]:
                    raise InputError(f"cannot have x and y both in {pair[0]!r}. Name two columns.")
                return pair, bool(best(pair, [*headings.LONGITUDE, *headings.LATITUDE]))
    if geometry := best(head.columns, headings.GEOMETRY):
        return (geometry[0],), False
    raise NoTracksError(
        f"has no position columns ({_found(table)}). Name them with --x-column and --y-column."
    )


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
    if named := _named(table, options, "time_column"):
        tiers = [named] if len(named) == 1 else []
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
    return tuple(named) or unreadable or ((date,) if date else ())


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
            raise _rivals([finest[-1], columns[-1]], "time_column")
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
    if named := _named(table, options, "id_column"):
        # A trip's vehicle still matters for privacy; the user's columns alone tell tracks apart.
        return tuple(named), next(iter(vehicles), None)
    vehicle = _only(head, vehicles, "id_column")
    if track := _only(head, best(filled, headings.TRACK), "id_column"):
        return (track,), vehicle
    if vehicle:
        return (), vehicle
    for tier in matches(filled, headings.MAYBE_TRACK):
        repeated = [name for name in tier if lines or _could_name_tracks(table, name)]
        if track := _only(head, repeated, "id_column"):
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
    cells = table.load([name])
    values = cells.select(FILE, value=as_text(cells[name])).drop_nulls()
    return len(values) == 1 or values.n_unique() < 0.9 * len(values)


def _refuse_unknown_id(table: Table, name: str) -> None:
    """Ids mostly come first, so a first column that repeats must not be passed over unasked."""
    cells = table.load([name])
    values = cells.select(FILE, value=as_text(cells[name])).drop_nulls()
    repeats = values[FILE].n_unique() < values.n_unique() <= len(values) / 3
    if repeats and not looks_like_dates(values["value"]):
        raise InputError(
            f"has no id column that is known by name, but {name!r} may be one. Give --id-column "
            f"{shlex.quote(name)}, or --id-column none if it is all one track."
        )


def _named(table: Table, options: ReadOptions, option: str) -> list[str]:
    """The columns that an option gives, by name, by a name spelled alike, or by position."""
    value, columns = getattr(options, option), table.head.columns
    if not value:
        return []
    most = {"id_column": -1, "time_column": 1}.get(option, 0)
    found = []
    for wanted in [value] if value in columns else [v.strip() for v in value.split(",", most)]:
        alike = [name for name in columns if heading(name).key == heading(wanted).key]
        if wanted in columns or len(alike) == 1:
            found.append(wanted if wanted in columns else alike[0])
        elif wanted.isdecimal() and 1 <= int(wanted) <= len(columns):
            found.append(columns[int(wanted) - 1])
        else:
            raise NoTracksError(
                f"has no column {wanted!r} ({_found(table)}). Correct {flag(option)}."
            )
    return found


def _only(cells: pl.DataFrame, candidates: Sequence[str], option: str) -> str | None:
    """The one candidate, or the first of several that say the same."""
    for other in candidates[1:]:
        pair = pl.DataFrame([as_text(cells[candidates[0]]), as_text(cells[other])])
        if option == "id_column":
            same = pair.n_unique() == pair[:, 0].n_unique() == pair[:, 1].n_unique()
        else:
            same = pair[:, 0].equals(pair[:, 1])
        if not same:
            raise _rivals(candidates, option)
    return candidates[0] if candidates else None


def _rivals(candidates: Sequence[str], option: str) -> InputError:
    return InputError(
        f"has several columns that may be the {option.removesuffix('_column')} "
        f"({', '.join(candidates)}), and they differ. Choose one with {flag(option)}."
    )


def _found(table: Table) -> str:
    if table.headed or table.head.is_empty():
        listed = ", ".join(name[:40] for name in table.head.columns[:30])
        return f"found: {listed}{', …' if table.head.width > 30 else ''}"
    cells = ", ".join(str(cell)[:40] for cell in table.head.row(0)[:30])
    return f"it has no header, so count its columns from 1; the first row is: {cells}"
