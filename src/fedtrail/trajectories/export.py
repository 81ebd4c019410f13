"""Writing result tables as CSV and GeoJSON, whole or not at all."""

import logging
import math
import os
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fedtrail.errors import InputError
from fedtrail.support.files import write_file
from fedtrail.support.tables import respelled, write_csv
from fedtrail.support.text import printable
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.projection import Origin, to_degrees
from fedtrail.trajectories.tracks import TimeNotation, Tracks

log = logging.getLogger(__name__)

_ISO = "%Y-%m-%dT%H:%M:%S%.f"
_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".parquet", ".gpx", ".kml", ".shp", ".gpkg", ".html"}
_OTHER_FORMATS |= {".gz", ".zip"}
# How fedtrail's alerts, labels, GeoJSON, saved options and pages begin.
_RESULT = re.compile(
    rb"track_id,(label,start,end,score(,severity,reason)?"
    rb"|cluster(,stray|,vehicle|,start|,end|,area)*)\n"
    rb'|\{"type":"FeatureCollection","generator":"fedtrail"'
    rb"|# Reading options for fedtrail\n"
    rb"|(?s:<!doctype html>.* fedtrail</title>)"
)


def check_outputs(table: Path, *others: Path | None, source: Path) -> None:
    """Refuse, before any work, to write results of `source` where something would be lost.

    `table` is for `write_table`. Of the `others`, None is a result that was not asked for.
    """
    _check_table_name(table)
    paths = [table, *filter(None, others)]
    for path in paths:
        check_output(path, source)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two results would go to the same file. Give each its own.")


def check_output(path: Path, source: Path) -> None:
    """Refuse a place that cannot be written, or that holds anything but an earlier result."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"Writing {path} would overwrite {source}. Name another file.")
    if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{path} is inside the input {source}. Name a file outside it.")
    if path.exists() and not _is_replaceable(path):
        raise InputError(
            f"{path} exists and is not an earlier result of fedtrail, so it stays as it is. "
            "Name another file."
        )
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{folder} is not a folder that you can write in. Name another file.")


def _check_table_name(path: Path) -> None:
    """Refuse a name that promises a format which `write_table` does not write."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} would not be a {path.suffix} file. End it in .csv or .geojson.")


def write_table(
    path: Path,
    table: pl.DataFrame,
    lines: Iterable[Floats],
    origin: Origin | None,
    *,
    in_pixels: bool = False,
) -> None:
    """Write GeoJSON if the name ends in .geojson or .json, and otherwise CSV without `lines`."""
    _check_table_name(path)
    if path.suffix.lower() in (".geojson", ".json"):
        write_geojson(path, table, list(lines), origin, in_pixels=in_pixels)
    else:
        write_csv(path, table)


def write_geojson(
    path: Path,
    table: pl.DataFrame,
    lines: Sequence[Floats],
    origin: Origin | None,
    *,
    in_pixels: bool = False,
) -> None:
    """Write a feature for each row of `table`, shaped as its (points, 2) line in `Tracks.xy`.

    Without an origin the coordinates stay in the input's plane, and the file gives their unit:
    metres, or pixels if the tracks are `in_pixels`. Text is made `printable`.
    """
    table = respelled(table, printable)
    points = np.concatenate([np.empty((0, 2)), *lines])
    points = points.round(3) if origin is None else to_degrees(points, origin).round(7)
    shape = _geometry if origin is None else _geometry_on_globe
    ends = np.cumsum([len(line) for line in lines], dtype=np.int64)
    features = [
        {"type": "Feature", "properties": row, "geometry": shape(points[end - len(line) : end])}
        for row, line, end in zip(table.iter_rows(named=True), lines, ends, strict=True)
    ]
    collection: dict[str, object] = {"type": "FeatureCollection", "generator": "fedtrail"}
    if origin is None:
        log.warning("The input has no longitude and latitude, so %s keeps its x and y.", path)
        collection["units"] = "pixels" if in_pixels else "metres"
    write_file(path, msgspec.json.encode(collection | {"features": features}) + b"\n")


def times_as_read(tracks: Tracks, seconds: ArrayLike) -> pl.Series:
    """Values of `Tracks.time` as the input had them: numbers in its unit, or ISO 8601 text."""
    values = pl.Series("time", np.asarray(seconds, dtype=np.float64), nan_to_null=True)
    if (per_second := tracks.notation.per_second) is None:
        moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return _calendar_text(moments, tracks.notation)
    # Seconds since 1970 are exact to a microsecond; finer digits would be noise.
    steps = (values * per_second).round(max(0, 6 - math.ceil(math.log10(per_second))))
    whole = per_second > 1 and (steps == steps.round()).all()
    return steps.cast(pl.Int64) if whole else steps


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    return not start or bool(_RESULT.match(start))


def _calendar_text(moments: pl.Series, notation: TimeNotation) -> pl.Series:
    if notation.zone is None:
        return moments.dt.to_string(notation.pattern or _ISO)
    if notation.zone.startswith(("+", "-")):
        offset = datetime.strptime(notation.zone, "%z").utcoffset() or timedelta()
        return (moments + offset).dt.to_string(_ISO + notation.zone)
    zoned = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(notation.zone)
    return zoned.dt.to_string(notation.pattern or _ISO + ("Z" if notation.zone == "UTC" else "%:z"))


def _geometry(points: Floats) -> dict[str, object] | None:
    if len(points) == 1:
        return {"type": "Point", "coordinates": points[0].tolist()}
    return {"type": "LineString", "coordinates": points.tolist()} if len(points) else None


def _geometry_on_globe(degrees: Floats) -> dict[str, object] | None:
    """RFC 7946 cuts a line at the 180th meridian, or a map would draw it around the Earth."""
    cuts = np.flatnonzero(np.abs(np.diff(degrees[:, 0])) > 180) + 1
    if not len(cuts):
        return _geometry(degrees)
    parts = [part.tolist() for part in np.split(degrees, cuts)]
    for before, after in pairwise(parts):
        (x, y), (next_x, next_y) = before[-1], after[0]
        edge = math.copysign(180, x)
        crossing = round(y + (next_y - y) * (edge - x) / (next_x + 2 * edge - x or 1), 7)
        before.append([edge, crossing])
        after.insert(0, [-edge, crossing])
    return {"type": "MultiLineString", "coordinates": parts}
