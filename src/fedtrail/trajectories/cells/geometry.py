"""Cells that hold a point or a whole line: WKT, JSON pairs and well-known binary."""

import polars as pl

from fedtrail.trajectories.cells.numbers import as_text

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_POINT = rf"\[\s*{_NUMBER}\s*,\s*{_NUMBER}|[(,]\s*{_NUMBER} +{_NUMBER}"


def count_points(column: pl.Series) -> pl.Series:
    """The points in each row of WKT or of JSON pairs, without the memory that they would take."""
    return as_text(column).str.count_matches(_POINT).cast(pl.Int64)


def split_geometry(column: pl.Series) -> pl.DataFrame:
    """Lists `x` and `y` for each row of WKT, of JSON pairs, or of GeoParquet's points."""
    if column.dtype == pl.Binary:
        point = column.bin.starts_with(b"\x01\x01\0\0\0")  # Well-known binary, little-endian.
        axes = (column.bin.slice(start, 8).bin.reinterpret(dtype=pl.Float64) for start in (5, 13))
        east, north = (pl.concat_list(pl.when(point).then(axis)) for axis in axes)
        return pl.select(x=east, y=north)
    text = as_text(column)
    text = text.set(text.str.contains("(?i)polygon").fill_null(False), None)
    points = text.str.extract_all(_POINT)
    x, y = (
        points.list.eval(pl.element().str.extract(rf"({_NUMBER})[,\s]+({_NUMBER})", group))
        for group in (1, 2)
    )
    return pl.DataFrame({"x": x, "y": y})
