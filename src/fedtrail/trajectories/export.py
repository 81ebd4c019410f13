"""Writing result tables as CSV and GeoJSON, whole or not at all."""

import logging
import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from fedtrail.errors import InputError
from fedtrail.files import atomic_file, write_file
from fedtrail.trajectories.projection import Origin, to_degrees
from fedtrail.trajectories.tracks import Clock, Tracks

log = logging.getLogger(__name__)

_ISO = "%Y-%m-%dT%H:%M:%S%.f"
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
# Signs and digits alone, such as -7 or its namesake -7#2, can call nothing.
_HARMLESS = r"^[+\-][0-9.\-@#/:]*([0-9][eE][+\-]?[0-9]+)?$"


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse to write `path` if it is one of `inputs`, or a file in an input folder."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    for source in inputs:
        if path.resolve() == source.resolve() or (
            path.exists() and source.exists() and path.samefile(source)
        ):
            raise InputError(f"Writing {path} would overwrite {source}. Name another file.")
        if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{path} is inside the input {source}. Name a file outside it.")


def write_csv(path: Path, table: pl.DataFrame) -> None:
    """Write `table`. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = [n for n, kind in table.schema.items() if kind in (pl.String, pl.Categorical, pl.Enum)]
    safe = table.with_columns(_defused(pl.col(name).cast(pl.String)).alias(name) for name in text)
    with atomic_file(path) as file:
        safe.write_csv(file)


def write_geojson(
    path: Path, table: pl.DataFrame, lines: Sequence[NDArray[np.float64]], origin: Origin | None
) -> None:
    """Write a feature for each row of `table`, shaped as its (points, 2) line in `Tracks.xy`.

    Without an origin the coordinates stay in the input's plane, and the file says so.
    """
    points = np.concatenate([np.empty((0, 2)), *lines])
    points = points.round(3) if origin is None else to_degrees(points, origin).round(7)
    ends = np.cumsum([len(line) for line in lines], dtype=np.int64)
    features = [
        {"type": "Feature", "properties": row, "geometry": _geometry(points[end - len(line) : end])}
        for row, line, end in zip(table.iter_rows(named=True), lines, ends, strict=True)
    ]
    collection: dict[str, object] = {"type": "FeatureCollection"}
    if origin is None:
        log.warning("The input has no longitude and latitude, so %s keeps its x and y.", path)
        collection["units"] = "metres"
    write_file(path, msgspec.json.encode(collection | {"features": features}) + b"\n")


def times_as_read(tracks: Tracks, seconds: ArrayLike) -> pl.Series:
    """Values of `Tracks.time` as the input had them: numbers in its unit, or ISO 8601 text."""
    values = pl.Series("time", np.asarray(seconds, dtype=np.float64), nan_to_null=True)
    clock = tracks.clock
    if clock.per_second is None:
        return _calendar_text((values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")), clock)
    # Seconds since 1970 are exact to a microsecond; finer digits would be noise.
    steps = (values * clock.per_second).round(max(0, 6 - math.ceil(math.log10(clock.per_second))))
    whole = clock.per_second > 1 and (steps == steps.round()).all()
    return steps.cast(pl.Int64) if whole else steps


def _calendar_text(moments: pl.Series, clock: Clock) -> pl.Series:
    if clock.zone is None:
        return moments.dt.to_string(clock.pattern or _ISO)
    if clock.zone.startswith(("+", "-")):
        offset = datetime.strptime(clock.zone, "%z").utcoffset() or timedelta()
        return (moments + offset).dt.to_string(_ISO + clock.zone)
    zoned = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(clock.zone)
    return zoned.dt.to_string(clock.pattern or _ISO + ("Z" if clock.zone == "UTC" else "%:z"))


def _defused(text: pl.Expr) -> pl.Expr:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return pl.when(runs).then("'" + text).otherwise(text)


def _geometry(points: NDArray[np.float64]) -> dict[str, object] | None:
    if len(points) == 1:
        return {"type": "Point", "coordinates": points[0].tolist()}
    return {"type": "LineString", "coordinates": points.tolist()} if len(points) else None
