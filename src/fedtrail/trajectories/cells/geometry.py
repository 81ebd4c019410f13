"""Cells that hold a point or a whole line: WKT, pairs of numbers, and well-known binary (WKB)."""

import struct

import numpy as np
import polars as pl

from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.cells.numbers import as_text

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
PAIR = r"^\(?[-+]?\d+\.\d+, *[-+]?\d+\.\d+\)?$"
_POINT = rf"\[\s*{_NUMBER}\s*,\s*{_NUMBER}|[(,]\s*{_NUMBER}\s+{_NUMBER}|{PAIR}"
GEOMETRY_CELL = rf"(?i)(?:srid=\d+;)?(?:multi)?(?:point|linestring)[ zm]*\(.*|{PAIR}"
_WKB_POINT = b"\x01\x01\0\0\0"  # Little-endian, in two dimensions: by far the most common.


def count_points(column: pl.Series) -> pl.Series:
    """At least the points in each row, without the memory that they would take."""
    if column.dtype == pl.Binary:
        return ((column.bin.size().cast(pl.Int64) - 9) // 16).clip(1)  # After a line's header.
    return as_text(column).str.count_matches(_POINT).cast(pl.Int64)


def split_geometry(column: pl.Series) -> pl.DataFrame:
    """Lists `x` and `y` for each row. Polygons have no points."""
    if column.dtype == pl.Binary:
        if column.bin.starts_with(_WKB_POINT).all():
            x, y = (column.bin.slice(at, 8).bin.reinterpret(dtype=pl.Float64) for at in (5, 13))
            return pl.select(x=pl.concat_list(x), y=pl.concat_list(y))
        lines = [_wkb_points(cell or b"").T.tolist() for cell in column]
        return pl.DataFrame(lines, dict.fromkeys("xy", pl.List(pl.Float64)), orient="row")
    text = as_text(column)
    text = text.set(text.str.contains("(?i)polygon").fill_null(False), None)
    points = text.str.extract_all(_POINT)
    x, y = (
        points.list.eval(pl.element().str.extract(rf"({_NUMBER})[,\s]+({_NUMBER})", group))
        for group in (1, 2)
    )
    return pl.DataFrame({"x": x, "y": y})


def _wkb_points(cell: bytes) -> Floats:
    """The (n, 2) points. GEOS would read parts by recursion, which a crafted cell overflows."""
    parts, at = [np.empty((0, 2))], 0
    try:
        while at < len(cell):
            order = "<" if cell[at] else ">"
            code, count = struct.unpack_from(order + "II", cell, at + 1)
            extras, kind = divmod(code % 2**30, 1000)  # The thousands or the top bits add Z and M.
            width = (2, 3, 3, 4)[extras] + (code >> 30).bit_count()
            count = {1: 1, 2: count, 4: 0, 5: 0}[kind]  # A point, a line, or several to follow.
            at += 5 if kind == 1 else 9
            parts.append(np.frombuffer(cell, order + "f8", count * width, at).reshape(-1, width))
            at += 8 * count * width
    except (struct.error, LookupError, ValueError):
        return parts[0]
    return np.concatenate([part[:, :2] for part in parts])
