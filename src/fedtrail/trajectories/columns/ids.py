"""Whose point each row is: its track's name, its vehicle and its recording, as text."""

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.numbers import as_text, parse_numbers
from fedtrail.trajectories.columns.known_exports import NGSIM, NGSIM_FRAME_RATE
from fedtrail.trajectories.columns.layout import ColumnLayout
from fedtrail.trajectories.formats.table import PART

_ROUNDED_ID = r"^\d[.,]\d{1,5}E\+[1-9]\d$"
_NO_ID = ["", "NaN", "nan", "NULL", "null", "N/A", "#N/A", "\\N"]
_NGSIM_GAP = 120.0  # Seconds; NGSIM never loses a vehicle for this long.


def identify(
    cells: pl.DataFrame, layout: ColumnLayout, time: pl.Series | None
) -> dict[str, pl.Series]:
    """The columns name, vehicle and recording, as far as the layout has them."""
    found = {}
    if layout.track:
        found["name"] = _joined(cells, layout.track)
    if layout.vehicle:
        vehicle = _identifier(cells[layout.vehicle])
        if layout.track or PART in cells.columns:
            found["vehicle"] = vehicle
        # Between trips, a vehicle's points have no trip.
        found["name"] = found["name"].fill_null(vehicle) if layout.track else vehicle
    if layout.recording:
        found["recording"] = _joined(cells, layout.recording, typed=True)
    if layout.export == NGSIM and time is not None and "name" in found:
        numbers = _ngsim_recordings(pl.DataFrame(found), time, cells, layout)
        if numbers.n_unique() > 1:
            parts = [found["recording"], numbers] if layout.recording else [numbers]
            found["recording"] = _concatenated(parts, "-")
    return found


def _joined(cells: pl.DataFrame, columns: tuple[str, ...], *, typed: bool = False) -> pl.Series:
    texts = [_identifier(cells[name], typed=typed) for name in columns]
    return texts[0] if len(texts) == 1 else _concatenated(texts, "/")


def _concatenated(texts: list[pl.Series], separator: str) -> pl.Series:
    joined = pl.concat_str(texts, separator=separator, ignore_nulls=True)
    return pl.select(joined.replace("", None)).to_series()


def _identifier(column: pl.Series, *, typed: bool = False) -> pl.Series:
    """Ids stay the text that they were, less the spaces around them.

    The name of a site is `typed` by hand, so its case and a full stop do not count.
    """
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
    tidy = distinct.str.strip_chars(" \t\r\n\0\xa0").str.normalize("NFKC" if typed else "NFC")
    tidy = tidy.set(tidy.is_in(_NO_ID), None)
    if typed:
        tidy = tidy.str.to_lowercase().str.strip_suffix(".")
    return text if tidy.equals(distinct) else text.replace(distinct, tidy)


def _ngsim_recordings(
    vehicles: pl.DataFrame, time: pl.Series, cells: pl.DataFrame, layout: ColumnLayout
) -> pl.Series:
    """NGSIM numbers vehicles and frames anew in each recording, but has no column for those."""
    vehicle = vehicles.columns
    if layout.span:
        # With only frames for time, the length of its track is all that tells a vehicle apart.
        spans = vehicles.with_columns(span=parse_numbers(cells[layout.span], "point"))
        return spans.select(pl.col("span").rank("dense").over(vehicle)).to_series()
    if layout.frame and layout.frame not in layout.time:
        frames = parse_numbers(cells[layout.frame], "point")
        starts = vehicles.with_columns(start=(time * NGSIM_FRAME_RATE - frames).round())
        # Files thinned by others count frames at another rate, so their starts drift.
        if starts["start"].count() and starts.n_unique() <= len(starts) / 2:
            filled = pl.col("start").forward_fill().backward_fill().over(vehicle)
            return starts.select(filled.rank("dense")).to_series()
    gaps = (pl.col("time").diff() > _NGSIM_GAP).fill_null(False).cum_sum()
    timed = vehicles.with_columns(time=time)
    return timed.select(gaps.over(vehicle, order_by="time") + 1).to_series()
