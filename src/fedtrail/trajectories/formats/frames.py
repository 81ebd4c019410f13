"""Data frames of polars, pandas and GeoPandas."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from fedtrail.trajectories.formats.budget import Budget
from fedtrail.trajectories.formats.records import decode
from fedtrail.trajectories.formats.table import HEAD_ROWS, Table, column_names


def from_polars(frame: pl.DataFrame | pl.LazyFrame, budget: Budget) -> Table:
    """A table that reads only the columns asked for."""
    given = frame.collect_schema()
    names = dict(zip(given, column_names(given.names()), strict=True))
    extended = {names[n]: kind for n, kind in given.items() if isinstance(kind, pl.Extension)}
    lazy = frame.lazy().rename(names).with_columns(pl.col(n).ext.storage() for n in extended)
    geometry = next((n for n, kind in extended.items() if "geoarrow" in kind.ext_name()), None)
    about = decode((extended[geometry].ext_metadata() or "{}").encode(), budget) if geometry else {}
    head = lazy.head(HEAD_ROWS).collect()
    return Table(
        "polars frame", head, lambda n: lazy.select(n).collect(), geometry, crs_name(about)
    )


def crs_name(about: Any) -> str | None:
    """The reference system in GeoArrow's or GeoParquet's account of a column."""
    match about:
        case {"crs": {"id": {"authority": authority, "code": code}}}:
            return f"{authority}:{code}"
        case {"crs": dict(projjson)}:
            return json.dumps(projjson)
        case {"crs": str(name)}:
            return name
    return None


def from_pandas(frame: Any) -> Table:
    """A table of a pandas or GeoPandas frame; its index counts as columns if it means something."""
    index = frame.index
    columns = [(str(name), frame.iloc[:, i]) for i, name in enumerate(frame.columns)]
    for level, name in enumerate(index.names):
        values = index.get_level_values(level)
        name = name or ("timestamp" if values.dtype.kind in "Mm" else None)
        if name is not None and name not in frame.columns:
            columns.append((str(name), values.to_series()))
    named = dict(zip(column_names([n for n, _ in columns]), (c for _, c in columns), strict=True))

    def load(names: Sequence[str], rows: int | None = None) -> pl.DataFrame:
        return pl.DataFrame({name: _series(named[name].iloc[:rows]) for name in names})

    shapes = [name for name, column in named.items() if column.dtype.name == "geometry"]
    active = getattr(frame, "active_geometry_name", None)
    geometry = active if active in shapes else next(iter(shapes), None)
    crs = geometry and named[geometry].array.crs
    return Table("pandas frame", load(list(named), HEAD_ROWS), load, geometry, crs and crs.srs)


def _series(column: Any) -> pl.Series:
    # polars' own conversion needs pyarrow for any column that NumPy does not back.
    if column.dtype.name == "geometry":
        return pl.Series([getattr(shape, "wkb", None) for shape in column], dtype=pl.Binary)
    if zone := getattr(column.dtype, "tz", None):
        utc = pl.Series(column.dt.tz_convert(None).dt.as_unit("us").to_numpy())
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(getattr(zone, "key", "UTC"))
    if column.dtype.kind in "Mm":
        return pl.Series(column.dt.as_unit("us").to_numpy())
    if column.dtype.kind == "f":
        return pl.Series(column.to_numpy(dtype="float64", na_value=float("nan")), nan_to_null=True)
    if column.dtype.kind in "iu" and not column.hasnans:
        return pl.Series(column.to_numpy())
    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return pl.Series([None if missing else str(cell) for cell, missing in cells], dtype=pl.String)
