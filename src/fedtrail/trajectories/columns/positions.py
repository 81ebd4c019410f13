"""Which columns hold the positions, and in which reference system."""

import re
from dataclasses import replace

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells import headings
from fedtrail.trajectories.cells.geometry import GEOMETRY_CELL, PAIR, split_geometry
from fedtrail.trajectories.cells.headings import best
from fedtrail.trajectories.cells.numbers import as_text, mostly
from fedtrail.trajectories.columns.choice import found, named, only
from fedtrail.trajectories.formats.table import NoTracksError, Table
from fedtrail.trajectories.options import ReadOptions

_EPSG = r"(?i)^(?:srid=|epsg:)?(\d{4,5})(?:;|$)"
_NAMES_A_FILE = r"(?i)grids(?!=@null)|file|init=(?!epsg:)"  # PROJ would open it.


def find_position(table: Table, options: ReadOptions) -> tuple[str, ...]:
    """The columns of x and y, or one geometry."""
    head = table.head
    x, y = named(table, options, "x_column"), named(table, options, "y_column")
    if x and x == y and _holds_geometry(head[x[0]]):
        return (x[0],)
    pairs = [(headings.LONGITUDE, headings.LATITUDE), (headings.X, headings.Y)]
    if table.geometry and table.crs and not (x or y) and len(_first_xs(head[table.geometry])):
        pairs.pop()  # Columns x and y stay as they were when a geometry is reprojected.
    filled = [name for name in head.columns if head[name].count() or head.is_empty()]
    for among in filled, head.columns:
        for east, north in pairs:
            if (xs := x or best(among, east)) and (ys := y or best(among, north)):
                pair = (only(head, xs, "x_column") or "", only(head, ys, "y_column") or "")
                if pair[0] == pair[1]:
                    raise InputError(f"cannot have x and y both in {pair[0]!r}. Name two columns.")
                return pair
    shapes = [table.geometry] if table.geometry else best(head.columns, headings.GEOMETRY)[:1]
    # With no header and no plain time, too little is known of the other columns to go on unasked.
    if not shapes and (table.headed or "time" in head.columns):
        shapes = [column.name for column in head if _holds_geometry(column)]
    if geometry := only(head, shapes, "x_column"):
        return (geometry,)
    raise NoTracksError(
        f"has no position columns ({found(table)}). Name them with --x-column and --y-column."
    )


def in_degrees(position: tuple[str, ...]) -> bool:
    """Whether the columns' names say that they are a longitude and a latitude."""
    return bool(best(position, [*headings.LONGITUDE, *headings.LATITUDE]))


def with_system(table: Table, position: tuple[str, ...], given: ReadOptions) -> ReadOptions:
    """The options, with the units or the reference system that the table states."""
    options = given.over(table.implied)
    if not (options.units or options.crs):
        crs = None if in_degrees(position) else table.crs or _epsg_code(table, position)
        options = replace(options, crs=crs, units="degrees" if in_degrees(position) else None)
    if not given.crs and re.search(_NAMES_A_FILE, options.crs or ""):
        raise InputError("has a reference system that refers to other files. Give --crs.")
    if len(position) == 1 and not (options.axis_order or options.crs or table.geometry):
        _require_clear_order(table.head[position[0]])
    return options


def _holds_geometry(column: pl.Series) -> bool:
    text = column.dtype == pl.String
    return text and mostly(column.drop_nulls().str.contains(f"^(?:{GEOMETRY_CELL})"))


def _first_xs(column: pl.Series) -> pl.Series:
    return split_geometry(column)["x"].list.first().cast(pl.Float64, strict=False).drop_nulls()


def _epsg_code(table: Table, position: tuple[str, ...]) -> str | None:
    """The code in a column of its own, or before each geometry, as PostGIS writes it."""
    for name in [*best(table.head.columns, headings.CRS), *([] if position[1:] else position)]:
        if as_text(table.head[name]).str.contains(_EPSG).any():
            codes = as_text(table.load([name])[name]).str.extract(_EPSG).drop_nulls().unique()
            if len(codes) > 1:
                raise InputError(f"has several reference systems in {name!r}. Read each apart.")
            return f"EPSG:{codes[0]}"
    return None


def _require_clear_order(column: pl.Series) -> None:
    """A GIS writes the longitude first, and names the column. Others may do neither."""
    by_gis = best([column.name], headings.GEOMETRY) and not as_text(column).str.contains(PAIR).any()
    if not by_gis and mostly(_first_xs(column).abs() <= 90):
        raise NoTracksError(
            f"has both coordinates in {column.name!r}, where the latitude or the longitude may "
            "come first. Give --axis-order lat-lon or --axis-order lon-lat."
        )
