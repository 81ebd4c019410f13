"""Calendar times in text: ISO 8601 quickly, and other spellings without guessing."""

import re
from dataclasses import dataclass, field

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.numbers import as_text
from fedtrail.trajectories.options import DateOrder, ReadOptions

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_CLOCK = r"(?<hour>\d{1,2})[:.](?<minute>\d\d)(?:[:.](?<second>\d\d)(?:[.,:](?<fraction>\d+))?)?"
_SPELLED = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>\d{{1,4}}|{_MONTH})(?<mark>[-/. ]) ?(?<b>\d{{1,2}}|{_MONTH})[-/., ] ?(?<c>\d{{1,4}})"
    rf"(?:(?:t|,? |_|:){_CLOCK} ?(?<half>am|pm)?)? ?(?<zone>[a-z]{{1,4}})? ?"
    r"(?:(?<sign>[-+])(?<hours>\d\d?):?(?<minutes>\d\d)?)?(?: utc|\[.*\])?$"
)
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)[t _]?(\d\d):?(\d\d):?(\d\d)"
_FIELDS: dict[DateOrder, str] = {"ymd": "abc", "dmy": "cba", "mdy": "cab"}  # year, month, day
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?(Z| UTC|[-+]\d\d:?(\d\d)?)?")


@dataclass(frozen=True)
class Dates:
    """What the clock on the wall showed, and how far it was ahead of UTC where a cell says so."""

    wall: pl.Series  # Datetime in microseconds, with no zone.
    offset: pl.Series = field(default_factory=pl.Series)  # Seconds; one may stand for all cells.
    pattern: str | None = None  # Set if day and month could not be told apart, and need not be.
    order: DateOrder | None = None  # Set if the dates themselves showed it.


def looks_like_dates(text: pl.Series) -> bool:
    """Whether most cells that hold anything are spelled like a date."""
    sample = text.head(100).drop_nulls()
    return _parts(sample)["a"].count() > len(sample) / 2


def parse_dates(text: pl.Series, options: ReadOptions) -> Dates:
    """Parse a column of text; a cell that is no date becomes null."""
    if options.time_format:
        return _by_pattern(text, options.time_format)
    sample = text.head(100).drop_nulls()
    if sample.str.contains(r"^\s|\s$").any():
        text, sample = text.str.strip_chars(), sample.str.strip_chars()
    if not len(sample) or not (iso := _ISO.fullmatch(sample[0])):
        return _spelled(text, options)
    # With the first cell's zone as literal text, polars takes its fastest way.
    fraction = "%.f" if sample.str.contains(".", literal=True).any() else ""
    wall = _strptime(text, f"%Y-%m-%d{iso[1]}%H:%M:%S{fraction}{iso[3] or ''}")
    offset = _parts(sample.head(1)).select(_offset()).to_series()
    if wall.null_count() <= text.null_count():
        return Dates(wall, offset)
    odd = wall.is_null().arg_true()
    rest = _spelled(text.gather(odd), options)
    if rest.pattern:
        raise _order_needed(text.gather(odd).drop_nulls())
    offsets = offset.new_from_index(0, len(wall)).scatter(odd, rest.offset)
    return Dates(wall.scatter(odd, rest.wall), offsets)


def seconds_of_day(text: pl.Series, pattern: str | None = None) -> pl.Series:
    """Seconds for times with no date, such as `14:05:09.5` or `1 days 02:00:00`."""
    text = text.str.strip_chars()
    if pattern:
        digits = re.sub(r"%[HMS]", "00", pattern)
        if digits.isdecimal():  # As a number, 09:05:00 has lost its first zero.
            text = text.str.replace(r"\.0+$", "").str.zfill(len(digits))
        if not re.search("%[HIT]", pattern):
            text, pattern = "00 " + text, "%H " + pattern
        return _by_pattern("1970-01-01 " + text, "%Y-%m-%d " + pattern).wall.dt.epoch("us") / 1e6
    # A workbook puts its day zero before such times.
    day = r"(?:1899-12-3[01] |190[04]-01-01 |(?<days>\d{1,4})(?: days?,? |:))??"
    parts = text.str.to_lowercase().str.extract_groups(rf"^{day}{_CLOCK}\s?(?<half>am|pm)?z?$")
    clock = text.str.contains(r"\d:\d\d(:|\s|$)")  # Not 12.34, and not Excel's minutes 57:02.0.
    seconds = _integer("days").fill_null(0) * 86_400 + _microseconds(hours=99) / 1e6
    return parts.struct.unnest().select(pl.when(clock).then(seconds)).to_series()


def days_in(column: pl.Series) -> pl.Series:
    """A column of dates with no time, as text that a time can follow."""
    day = as_text(column).str.strip_chars().str.replace(r"[ T]00:00:00(\.0+)?$", "")
    return day.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3")


def _strptime(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)


def _by_pattern(text: pl.Series, pattern: str) -> Dates:
    try:
        moments = _strptime(text.str.strip_chars(), pattern.replace(".%f", "%.f"))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot be read with --time-format {pattern!r}: {error}") from None
    offset = pl.Series([0 if getattr(moments.dtype, "time_zone", None) else None])
    return Dates(moments.dt.replace_time_zone(None), offset)


def _parts(text: pl.Series) -> pl.DataFrame:
    tidy = text.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    tidy = tidy.str.strip_chars().str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6")
    tidy = tidy.str.replace_all("[年月]", "-").str.replace("日", "")
    return tidy.str.extract_groups(_SPELLED).struct.unnest()


def _spelled(text: pl.Series, options: ReadOptions) -> Dates:
    distinct = text.drop_nulls().unique(maintain_order=True)
    parts = _parts(distinct)
    orders = [options.date_order] if options.date_order else _orders(parts)
    readings = {order: parts.select(_wall(order)).to_series() for order in orders}
    order = max(orders, key=lambda order: readings[order].count())
    wall, *others = (one for one in readings.values() if one.count() == readings[order].count())
    offsets, pattern = parts.select(_offset()).to_series(), None
    if any(not wall.equals(other) for other in others):
        # Within one day every reading gives the same tracks, and results repeat the date as it is.
        dates = parts.select("a", "mark", "b", "c").drop_nulls().unique()
        zoned = options.time_zone not in (None, "UTC") or offsets.count()
        if len(dates) > 1 or zoned:
            raise _order_needed(distinct.filter(wall.ne_missing(others[0])))
        first, mark, second, third = dates.row(0)
        pattern = mark.join([first, second, third]) + " %H:%M:%S%.f"
    known = pl.DataFrame({"text": distinct, "wall": wall, "offset": offsets})
    joined = text.to_frame("text").join(known, on="text", how="left", maintain_order="left")
    return Dates(joined["wall"], joined["offset"], pattern, None if others else order)


def _orders(parts: pl.DataFrame) -> list[DateOrder]:
    if (parts["mark"] == ".").all() or parts["b"].str.contains("[a-z]").all():
        return ["dmy"]  # Nobody writes the month first with dots.
    return ["dmy", "mdy", "ymd"]


def _order_needed(text: pl.Series) -> InputError:
    return InputError(
        f"has dates such as {text[0]!r} in column {text.name!r}, where the day or the month may "
        "come first. Give --date-order dmy, mdy or ymd."
    )


def _wall(order: DateOrder) -> pl.Expr:
    """The moment under one order; a four-digit year or a month's name in front overrides it."""

    def part(index: int) -> pl.Expr:
        return (
            pl.when(pl.col("a").str.contains(r"^\d{4}$"))
            .then(pl.col(_FIELDS["ymd"][index]))
            .when(pl.col("a").str.contains("[a-z]"))
            .then(pl.col(_FIELDS["mdy"][index]))
            .otherwise(pl.col(_FIELDS[order][index]))
        )

    year = part(0).cast(pl.Int32, strict=False)
    year = year + pl.when(year < 70).then(2000).when(year < 100).then(1900).otherwise(0)
    month = part(1).str.head(3).replace({name: str(n) for n, name in enumerate(_MONTHS, 1)})
    day = pl.when(part(2).str.len_bytes() <= 2).then(part(2))
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
    zone_known = pl.col("zone").is_null() | pl.col("zone").is_in(list(_ZONE_HOURS))
    clock = pl.when(pl.col("hour").is_null()).then(0).otherwise(_microseconds())
    moment = date.cast(pl.Datetime("us")) + pl.duration(microseconds=clock)
    return pl.when(zone_known).then(moment).alias("wall")


def _integer(group: str) -> pl.Expr:
    return pl.col(group).cast(pl.Int64, strict=False)


def _microseconds(hours: int = 24) -> pl.Expr:
    hour, minute, second = _integer("hour"), _integer("minute"), _integer("second").fill_null(0)
    digits = pl.col("fraction").str.pad_end(6, "0").str.head(6)
    fraction = digits.cast(pl.Int64, strict=False).fill_null(0)
    valid = (hour <= hours) & (minute < 60) & (second <= 60)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    return pl.when(valid).then(((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction)


def _offset() -> pl.Expr:
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    written = sign * (_integer("hours") * 3600 + _integer("minutes").fill_null(0) * 60)
    named = pl.col("zone").replace_strict(_ZONE_HOURS, default=None, return_dtype=pl.Int32) * 3600
    return pl.coalesce(written, named).cast(pl.Int32).alias("offset")
