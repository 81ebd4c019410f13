"""Whose point each row is: its track's name, its vehicle and its recording, as text."""

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.numbers import as_text
from fedtrail.trajectories.columns.layout import ColumnLayout
from fedtrail.trajectories.formats.table import PART

_ROUNDED_ID = r"^\d[.,]\d{1,5}E\+[1-9]\d$"
_NO_ID = ["", "NaN", "nan", "NULL", "null", "N/A", "#N/A", "\\N"]


def identify(cells: pl.DataFrame, layout: ColumnLayout) -> dict[str, pl.Series]:
    """The columns name, vehicle and recording, as far as the layout has them."""
    found = {}
    if layout.track:
        found["name"] = concatenated([_identifier(cells[name]) for name in layout.track], "/")
    if layout.vehicle:
        vehicle = _identifier(cells[layout.vehicle])
        if layout.track or PART in cells.columns:
            found["vehicle"] = vehicle
        # Between trips, a vehicle's points have no trip.
        found["name"] = found["name"].fill_null(vehicle) if layout.track else vehicle
    if layout.recording:
        names = [_identifier(cells[name], typed=True) for name in layout.recording]
        found["recording"] = concatenated(names, "/")
    return found


def concatenated(parts: list[pl.Series], separator: str) -> pl.Series:
    """Each row's parts as one text; null where all are."""
    if len(parts) == 1:
        return parts[0].cast(pl.String)
    joined = pl.concat_str(parts, separator=separator, ignore_nulls=True)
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
    if tidy.str.contains("[^ -~]|  ").any():
        tidy = _one_spelling(tidy)
    return text if tidy.equals(distinct) else text.replace(distinct, tidy)


def _one_spelling(ids: pl.Series) -> pl.Series:
    """Ids that differ only in their spaces, invisible marks or letter widths, as the shortest."""
    text = pl.col("id")
    visible = text.str.normalize("NFKC").str.replace_all(r"\p{Cf}", "")
    look = visible.str.replace_all(r"\s+", " ").str.strip_chars().alias("look")
    shortest = text.sort_by(text.str.len_bytes(), text).first().over("look")
    return ids.to_frame("id").with_columns(look).select(shortest).to_series()
