"""Position columns as metres, or as longitudes and latitudes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.trajectories import names
from fedtrail.trajectories.numbers import as_text, parse_numbers, unit_in_cells
from fedtrail.trajectories.options import ReadOptions

_SEXAGESIMAL = (
    r"^(?<before>[-NSEW])?\s*(?<degrees>\d{1,3}(?:[.,]\d+)?)\s*[°º ]?\s*"
    r"(?:(?<minutes>\d\d?(?:[.,]\d+)?)\s*['′’ ]\s*)?(?:(?<seconds>\d\d?(?:[.,]\d+)?)\s*(?:[\"″”]|'')?)?"
    r"\s*(?<after>[NSEW])?$"
)
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_MAX_METRES = 1e9


@dataclass(frozen=True)
class Positions:
    """A position for each row, NaN where a cell holds no number."""

    xy: NDArray[np.float64]
    units: str  # "degrees", "pixels", or the file's unit of length; `xy` is then in metres.
    assumed: bool = False  # Taken as metres for want of a unit.

    def impossible(self) -> NDArray[np.bool_]:
        """Where a position is off the globe, or the 0°, 0° that receivers send with no fix."""
        x, y = self.xy.T
        if self.units != "degrees":
            return (np.abs(x) > _MAX_METRES) | (np.abs(y) > _MAX_METRES)
        impossible: NDArray[np.bool_] = (x < -180) | (x > 360) | (np.abs(y) > 90)
        null = (x == 0) & (y == 0)
        if null.any() and not ((np.hypot(x, y) < 0.1) & ~null).any():
            impossible |= null
        return impossible


def parse_positions(x: pl.Series, y: pl.Series, options: ReadOptions) -> Positions:
    """Read two columns; `options.units` is set if their names or the user gave it."""
    suffixes = [unit_in_cells(column.head(50)) for column in (x, y)]
    units = [
        options.units or suffix or names.heading(column.name).unit
        for column, suffix in zip((x, y), suffixes, strict=True)
    ]
    degrees = not options.crs and any(unit in names.DEGREES for unit in units)
    xy = np.empty((len(x), 2))
    for axis, column in enumerate((x, y)):
        values = parse_numbers(column, options.decimal, suffixes[axis])
        if degrees and values.null_count() > column.null_count():
            odd = values.is_null().arg_true()
            values = values.scatter(odd, _sexagesimal(as_text(column.gather(odd))))
        xy[:, axis] = values.to_numpy()
    if options.crs:
        return Positions(_from_crs(xy, options.crs), "degrees")
    if degrees:
        if (scale := _degrees_per_step(x.name)) != 1:
            xy *= scale
        return Positions(xy, "degrees")
    known = [unit for unit in units if unit in names.LENGTH_UNITS]
    if not known:
        return Positions(xy, "metres", assumed=True)
    xy *= [names.LENGTH_UNITS[known[0]], names.LENGTH_UNITS[known[-1]]]
    return Positions(xy, "pixels" if known[0] in names.PIXELS else known[0])


def split_geometry(column: pl.Series) -> pl.DataFrame:
    """Lists `x` and `y` for each row of WKT, of JSON pairs, or of GeoParquet's points."""
    if column.dtype == pl.Binary:
        point = column.bin.starts_with(b"\x01\x01\0\0\0")  # Well-known binary, little-endian.
        x, y = (column.bin.slice(start, 8).bin.reinterpret(dtype=pl.Float64) for start in (5, 13))
        return pl.select(
            x=pl.concat_list(pl.when(point).then(x)), y=pl.concat_list(pl.when(point).then(y))
        )
    text = as_text(column)
    text = text.set(text.str.contains("(?i)polygon").fill_null(False), None)
    points = text.str.extract_all(rf"\[\s*{_NUMBER}\s*,\s*{_NUMBER}|[(,]\s*{_NUMBER} +{_NUMBER}")
    x, y = (
        points.list.eval(pl.element().str.extract(rf"({_NUMBER})[,\s]+({_NUMBER})", group))
        for group in (1, 2)
    )
    return pl.DataFrame({"x": x, "y": y})


def _degrees_per_step(name: str) -> float:
    heading = names.heading(name)
    if heading.key.endswith("e7"):
        return 1e-7
    return {"semicircles": 180 / 2**31, "rad": 180 / np.pi}.get(heading.unit or "", 1.0)


def _sexagesimal(text: pl.Series) -> pl.Series:
    """Degrees from `53°26'40.2"N` or `2.925 W`."""
    parts = text.str.strip_chars().str.extract_groups(_SEXAGESIMAL).struct.unnest()
    degrees, minutes, seconds = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False)
        for name in ("degrees", "minutes", "seconds")
    )
    size = degrees + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600
    negative = pl.coalesce("after", "before").is_in(["-", "S", "W"])
    # Without a mark after the degrees, 5326.67N is NMEA's ddmm.mm, which this pattern would mangle.
    clear = pl.col("seconds").is_null() & pl.col("minutes").is_null() | text.str.contains(
        r"\d[°º ]\s*\d"
    )
    return parts.select(
        pl.when(clear).then(pl.when(negative).then(-size).otherwise(size))
    ).to_series()


def _from_crs(xy: NDArray[np.float64], crs: str) -> NDArray[np.float64]:
    import pyproj

    try:
        transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"is said to be in {crs[:80]!r}, which is no known reference system. "
            "Give --crs, such as EPSG:3857."
        ) from None
    return np.column_stack(transformer.transform(*xy.T))
