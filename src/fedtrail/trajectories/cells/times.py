"""A time column as seconds, with the notation in which the file wrote them."""

import re
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells import dates, headings
from fedtrail.trajectories.cells.numbers import as_text, parse_numbers, unit_in_cells
from fedtrail.trajectories.options import ReadOptions
from fedtrail.trajectories.tracks import TimeNotation

DAY = 86_400
_EXCEL_DAY_OF_1970 = 25_569
_EPOCH_SECONDS = (1e8, 5e9)  # 1973 to 2128
_FARTHEST = 9e9  # Seconds; as nanoseconds, more would overflow.
_SAMPLE = 2_000


class RoundedTimesError(InputError):
    """A spreadsheet kept six digits of each time. Another column may still give it."""


@dataclass(frozen=True)
class Times:
    """Seconds for each row, null where a cell holds no time."""

    seconds: pl.Series
    notation: TimeNotation
    meaning: str  # For the user.
    later: pl.Series | None = None  # The second reading of times in the hour that a zone repeats.
    dated: bool = False  # Counted from 1970, not from the start of a recording.
    assumed: bool = False  # Plain numbers, taken as seconds for want of a unit.
    of_day: bool = False  # They start again at midnight.
    inferred: dict[str, str | None] = field(default_factory=dict)  # As options, by name.

    def impossible(self) -> pl.Series:
        """Where a time is centuries away, or the 1970 of a clock that was never set."""
        seconds = self.seconds
        unset = self.dated and (seconds > _EPOCH_SECONDS[0]).any()
        return ~seconds.is_between(2 * DAY if unset else -_FARTHEST, _FARTHEST)


def parse_times(column: pl.Series, date: pl.Series | None, options: ReadOptions) -> Times:
    """The times in `column`, on the days in `date` if that is a column of its own."""
    if isinstance(column.dtype, pl.Datetime):
        if zone := column.dtype.time_zone:
            return Times(_seconds(column), TimeNotation(None, zone), "times", dated=True)
        return _calendar(dates.Dates(column.dt.cast_time_unit("us")), options)
    if column.dtype == pl.Duration and date is None:
        return Times(column.dt.total_microseconds() / 1e6, TimeNotation(), "seconds")
    if date is not None:
        clock = as_text(column).str.strip_chars().str.replace(r"^\d{4}-\d\d-\d\d ", "")
        both = (dates.days_in(date) + " " + clock).alias(f"{date.name}, {column.name}")
        return _calendar(dates.parse_dates(both, options), options)
    sample = as_text(column.drop_nulls().head(50))
    if options.time_format and re.search("%[YyFDs]", options.time_format):
        return _calendar(dates.parse_dates(as_text(column), options), options)
    if options.time_format or dates.seconds_of_day(sample).count() > len(sample) / 2:
        if not options.time_format and sample.str.contains(r"^\d+:\d\d$").all():
            raise InputError(
                f"has times such as {sample[0]!r} in column {column.name!r}, which may start with "
                "hours or minutes. Give --time-format %H:%M or --time-format %M:%S."
            )
        seconds = dates.seconds_of_day(as_text(column), options.time_format)
        return Times(seconds, TimeNotation(), "times of day", of_day=True)
    if not (options.time_unit or options.frame_rate) and dates.looks_like_dates(sample):
        return _calendar(dates.parse_dates(as_text(column), options), options)
    return _counted(column, options)


def _counted(column: pl.Series, options: ReadOptions) -> Times:
    suffix = unit_in_cells(column.head(50), headings.STEPS_PER_SECOND)
    values = parse_numbers(column, options.decimal, suffix)
    sample = values.gather_every(max(1, len(values) // _SAMPLE)).drop_nulls().to_numpy()
    size = float(np.median(np.abs(sample))) if len(sample) else 0.0
    if size >= 1e9 and np.mean(sample % 10 ** (np.floor(np.log10(size)) - 5) == 0) > 0.9:
        raise RoundedTimesError(
            f"has times that a spreadsheet has rounded to six digits, such as {sample[0]:.5E} in "
            f"column {column.name!r}; the rest is lost. Export the file again without saving it "
            "from a spreadsheet, or name another column with --time-column."
        )
    if options.frame_rate:
        rate = options.frame_rate
        return Times(_divided(values, rate), TimeNotation(rate), f"frames, {rate:g} a second")
    if options.time_unit == "excel":
        # A float of days is exact to a microsecond, but spreadsheets keep milliseconds.
        milliseconds = ((values - _EXCEL_DAY_OF_1970) * (DAY * 1e3)).round()
        wall = milliseconds.set(~milliseconds.is_between(-3e12, 1e13).fill_null(True), None)
        moments = (wall.cast(pl.Int64) * 1000).cast(pl.Datetime("us"))
        return _calendar(dates.Dates(moments), options)
    unit = options.time_unit or suffix or headings.heading(column.name).unit
    low, high = _EPOCH_SECONDS
    stated = unit in headings.STEPS_PER_SECOND
    if not stated:
        fits = (u for u in ("s", "ms", "us") if size < high * headings.STEPS_PER_SECOND[u])
        unit = next(fits, "ns")
    per_second = headings.STEPS_PER_SECOND[unit or "s"]
    dated = size / per_second >= low
    if not stated and not dated and per_second > 1:
        raise InputError(
            f"has times such as {sample[0]:.0f} in column {column.name!r}, whose unit is not "
            "clear. Give --time-unit or --time-format."
        )
    seconds, assumed = _divided(values, per_second), not (stated or dated)
    meaning = f"{unit} since 1970" if dated else f"in {unit}"
    times = Times(seconds, TimeNotation(per_second), meaning, dated=dated, assumed=assumed)
    return times if stated else replace(times, inferred={"time_unit": unit})


def _calendar(parsed: dates.Dates, options: ReadOptions) -> Times:
    wall, offset, zone = parsed.wall, parsed.offset, options.time_zone
    if zone is None and headings.heading(wall.name).unit == "utc":
        zone = "UTC"
    times = partial(Times, dated=True, inferred={"date_order": parsed.order})
    written = _seconds(wall) - offset if offset.count() else None
    if written is not None and written.count() == wall.count():
        shown = zone or _zone_of(offset.drop_nulls().unique().to_list())
        return times(written, TimeNotation(None, shown), "calendar times with a zone")
    if zone is None and written is not None:
        raise InputError(
            "has times with a zone and times without one. Give --time-zone for those without."
        )
    notation = TimeNotation(None, zone, parsed.pattern)
    if zone is None:
        return times(_seconds(wall), notation, "calendar times with no zone")
    early, late = (
        _seconds(wall.dt.replace_time_zone(zone, ambiguous=choice, non_existent="null"))
        for choice in ("earliest", "latest")
    )
    if written is not None:
        early, late = written.fill_null(early), written.fill_null(late)
    later = None if early.equals(late) else late
    return times(early, notation, f"calendar times in {zone}", later)


def _zone_of(offsets: list[int]) -> str:
    if len(offsets) > 1 or not offsets[0]:
        return "UTC"
    hours, minutes = divmod(abs(offsets[0]) // 60, 60)
    return f"{'-' if offsets[0] < 0 else '+'}{hours:02}:{minutes:02}"


def _seconds(moments: pl.Series) -> pl.Series:
    return _divided(moments.dt.epoch("us"), 1e6)


def _divided(values: pl.Series, by: float) -> pl.Series:
    # polars multiplies by the reciprocal, which makes 0.30000000000000004 of 300 / 1000.
    return values if by == 1 else pl.Series(values.name, values.to_numpy() / by, nan_to_null=True)
