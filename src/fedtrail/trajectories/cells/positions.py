"""Position columns as metres, or as longitudes and latitudes."""

import math
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.headings import DEGREES, LENGTH_UNITS, PIXELS, heading
from fedtrail.trajectories.cells.numbers import as_text, parse_numbers, unit_in_cells
from fedtrail.trajectories.options import ReadOptions

_SEXAGESIMAL = (
    r"^(?<before>[-NSEW])?\s*(?<degrees>\d{1,3}(?:[.,]\d+)?)\s*[°º]?"
    r"(?:[°º ]\s*(?<minutes>\d\d?(?:[.,]\d+)?)\s*['′’]?"
    r"""(?:['′’ ]\s*(?<seconds>\d\d?(?:[.,]\d+)?)\s*(?:["″”]|'')?)?)?\s*(?<after>[NSEW])?$"""
)
_IN_IMAGE = re.compile(r"(?i)pixel|^(px|img|image|bb|bbox)[\W_]|[\W_](img|image)$")
_MAX_METRES = 1e9
_DEGREES_PER_STEP = {"e7": 1e-7, "semicircles": 180 / 2**31, "rad": 180 / math.pi}


@dataclass(frozen=True)
class Positions:
    """A position for each row, null where a cell holds no number."""

    x: pl.Series
    y: pl.Series
    units: str  # "degrees", "pixels", or the file's unit of length; x and y are then in metres.
    assumed: bool = False  # Taken as metres for want of a unit.

    def impossible(self) -> pl.Series:
        """Where a position is off the globe, or the 0°, 0° that receivers send with no fix."""
        x, y = self.x, self.y
        if self.units != "degrees":
            return (x.abs() > _MAX_METRES) | (y.abs() > _MAX_METRES)
        impossible = ~(x.is_between(-180, 360) & y.is_between(-90, 90))
        zero = (x == 0) & (y == 0)
        if zero.any() and not ((x.abs() <= 0.1) & (y.abs() <= 0.1) & ~zero).any():
            impossible |= zero
        return impossible


def parse_positions(x: pl.Series, y: pl.Series, options: ReadOptions) -> Positions:
    """Read two columns; `options.units` is set if their names or the user gave it."""
    suffixes = [unit_in_cells(column.head(50), LENGTH_UNITS) for column in (x, y)]
    named = [heading(c.name).unit or (_IN_IMAGE.search(c.name) and "px") for c in (x, y)]
    units = [options.units or suffix or unit for suffix, unit in zip(suffixes, named, strict=True)]
    degrees = not options.crs and any(unit in DEGREES for unit in units)

    def parse(column: pl.Series, suffix: str | None) -> pl.Series:
        values = parse_numbers(column, options.decimal, suffix)
        if degrees and values.null_count() > column.null_count():
            odd = values.is_null().arg_true()
            values = values.scatter(odd, _sexagesimal(as_text(column.gather(odd))))
        return values

    with ThreadPoolExecutor(2) as pool:  # One cast keeps to one core.
        east, north = pool.map(parse, (x, y), suffixes)
    if options.crs:
        return Positions(*_from_crs(east, north, options.crs), "degrees")
    if degrees:
        return Positions(_in_degrees(east, x.name), _in_degrees(north, y.name), "degrees")
    lengths = [unit for unit in units if unit in LENGTH_UNITS]
    if not lengths:
        return Positions(east, north, "metres", assumed=True)
    east, north = east * LENGTH_UNITS[lengths[0]], north * LENGTH_UNITS[lengths[-1]]
    return Positions(east, north, "pixels" if lengths[0] in PIXELS else lengths[0])


def _in_degrees(values: pl.Series, name: str) -> pl.Series:
    unit = "e7" if heading(name).key.endswith("e7") else heading(name).unit
    return values * _DEGREES_PER_STEP[unit] if unit in _DEGREES_PER_STEP else values


def _sexagesimal(text: pl.Series) -> pl.Series:
    """Degrees from `53°26'40.2"N` or `2.925 W`."""
    parts = text.str.strip_chars().str.extract_groups(_SEXAGESIMAL).struct.unnest()
    degrees, minutes, seconds = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False)
        for name in ("degrees", "minutes", "seconds")
    )
    size = degrees + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600
    negative = pl.coalesce("after", "before").is_in(["-", "S", "W"])
    return parts.select(pl.when(negative).then(-size).otherwise(size)).to_series()


def _from_crs(x: pl.Series, y: pl.Series, crs: str) -> tuple[pl.Series, pl.Series]:
    import pyproj

    try:
        transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"is said to be in {crs[:80]!r}, which is no known reference system. "
            "Give --crs, such as EPSG:3857."
        ) from None
    longitude, latitude = transformer.transform(x.to_numpy(), y.to_numpy())
    return pl.Series(longitude, nan_to_null=True), pl.Series(latitude, nan_to_null=True)
