"""NMEA 0183, the sentences that GPS receivers send."""

import re

import polars as pl

from fedtrail.trajectories.formats.budget import OBJECT, Budget
from fedtrail.trajectories.formats.table import Table, table_of
from fedtrail.trajectories.options import ReadOptions

_FIX = rb"\$[A-Z]{2}(?:RMC|GGA|GLL),"
_SENTENCE = re.compile(_FIX + rb"[\w,.+-]{0,150}(?:\*\w\w)?")
_SCHEMA = {"clock": pl.Time, "date": pl.Date} | dict.fromkeys(["lon", "lat", "knots"], pl.Float64)


def is_nmea(text: bytes) -> bool:
    """Whether text has sentences with positions, other than as cells of a table."""
    starts = (text[: found.start()][-100:] for found in re.finditer(_FIX, text[:16_000]))
    return any(re.search(rb"(^|[\r\n])(NMEA,)?[^,;|\t\r\n]*\Z", start) for start in starts)


def parse(text: bytes, budget: Budget) -> Table:
    """A row for each fix, from all the sentences that share its time."""
    budget.spend(text.count(b"$") * 20 * OBJECT, "too many sentences")
    sentences = _SENTENCE.findall(text)
    checksums = 2 * sum(b"*" in sentence for sentence in sentences) > len(sentences)
    rows = [row for sentence in sentences if (row := _row(sentence.decode(), checksums))]
    clock = pl.col("clock")
    fixes = pl.DataFrame(rows, _SCHEMA, orient="row").group_by(fix=clock.rle_id())
    frame = fixes.agg(pl.all().drop_nulls().first()).sort("fix")
    # Only RMC has the date. Another sentence is within half a day of the nearest one.
    dated = pl.col("date").dt.combine(clock).forward_fill().backward_fill()
    same_day = dated.dt.combine(clock)
    days = ((dated - same_day).dt.total_seconds() / 86_400).round().cast(pl.Int64)
    time = same_day + pl.duration(days=days) if frame["date"].count() else clock.dt.to_string()
    frame = frame.select("lon", "lat", speed_knots="knots", time=time)
    damaged = len(sentences) - len(rows)
    notes = (f"{damaged:,} sentences are damaged, and are not read.",) if damaged else ()
    implied = ReadOptions(id_column="none", time_zone="UTC")
    return table_of("NMEA", frame, implied=implied, notes=notes)


def _row(sentence: str, checksum: bool) -> tuple[object, ...] | None:
    import pynmea2

    try:
        fix = pynmea2.parse(sentence, check=checksum)
        clock = fix.timestamp and fix.timestamp.replace(tzinfo=None)
        # pynmea2's `is_valid` would refuse every RMC of a receiver that speaks NMEA 4.1.
        valid = fix.gps_qual in range(1, 9) if fix.sentence_type == "GGA" else fix.status == "A"
        if not (valid and fix.lat and fix.lat_dir and fix.lon and fix.lon_dir):
            return clock, None, None, None, None
        day, knots = getattr(fix, "datestamp", None), getattr(fix, "spd_over_grnd", None)
        if isinstance(day, str):
            return None
        return clock, day, fix.longitude, fix.latitude, knots and float(knots)
    except (ValueError, TypeError, AttributeError):  # pynmea2 leaves a bad field as text.
        return None
