"""Data frames of polars and pandas."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from fedtrail.trajectories.formats.table import HEAD_ROWS, Table, column_names
from fedtrail.trajectories.options import ReadOptions


def from_polars(frame: pl.DataFrame | pl.LazyFrame, format: str = "polars frame") -> Table:
    """A table that reads only the columns asked for."""
    given = frame.collect_schema().names()
    lazy = frame.lazy().rename(dict(zip(given, column_names(given), strict=True)))
    return Table(format, lazy.head(HEAD_ROWS).collect(), lambda names: lazy.select(names).collect())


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

    crs = getattr(frame, "crs", None) if "crs" not in frame.columns else None
    implied = ReadOptions(crs=str(crs) if crs and "geometry" in named else None)
    return Table("pandas frame", load(list(named), HEAD_ROWS), load, implied=implied)


def _series(column: Any) -> pl.Series:
    # polars' own conversion needs pyarrow for any column that NumPy does not back.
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
