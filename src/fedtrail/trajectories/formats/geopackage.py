"""GeoPackage, an SQLite database of geographic layers."""

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.formats.budget import Budget
from fedtrail.trajectories.formats.decoder import DecoderProcess
from fedtrail.trajectories.formats.table import NoTracksError, Table, column_names, table_of
from fedtrail.trajectories.options import ReadOptions

_LAYERS = """
    SELECT table_name, column_name, CASE
        WHEN srs_id <= 0 OR definition LIKE 'LOCAL_CS%' THEN NULL
        WHEN organization LIKE 'EPSG' THEN 'EPSG:' || organization_coordsys_id
        ELSE definition END
    FROM gpkg_geometry_columns LEFT JOIN gpkg_spatial_ref_sys USING (srs_id)
    WHERE geometry_type_name NOT LIKE '%POLYGON'
"""
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)  # By bits 1 to 3 of a geometry's flags.


def parse(content: bytes, options: ReadOptions, budget: Budget, decoder: DecoderProcess) -> Table:
    """The table of the chosen layer, or of the only layer with points or lines."""
    # A view or a computed column can run without end.
    refusal = "holds too much for its size, or is damaged. If you trust it, save it as plain CSV."
    name, frame, geometry, crs = decoder.run(
        _layer, content, options.sheet, memory=budget.left, refusal=refusal
    )
    return table_of(f"GeoPackage, layer {name}", frame, geometry=geometry, crs=crs)


def _layer(content: bytes, wanted: str | None) -> tuple[str, pl.DataFrame, str, str | None]:
    import sqlite3

    database = sqlite3.connect(":memory:")

    def select(layer: str) -> sqlite3.Cursor:
        return database.execute('SELECT * FROM "{}"'.format(layer.replace('"', '""')))

    try:
        # Bytes 18 and 19 may ask for a write-ahead log, which a database in memory cannot have.
        database.deserialize(content[:18] + b"\1\1" + content[20:])
        layers = {n: rest for n, *rest in database.execute(_LAYERS) if select(n).fetchone()}
        chosen = [name for name in layers if wanted in (None, name)]
        if len(chosen) != 1:
            raise InputError(
                f"has {len(layers)} layers with points or lines ({', '.join(layers)}). "
                "Name one with --sheet."
            )
        (geometry, crs), rows = layers[chosen[0]], select(chosen[0])
        names = [column[0] for column in rows.description]
        columns = list(zip(*rows, strict=True))
        at = {name.lower(): index for index, name in enumerate(names)}[geometry.lower()]
        columns[at] = tuple(g and g[8 + _ENVELOPE_BYTES[g[3] >> 1 & 7] :] for g in columns[at])
    except (
        sqlite3.Error,
        UnicodeError,
        LookupError,
        TypeError,
        AttributeError,
        MemoryError,
    ) as error:
        raise NoTracksError(f"is not a readable GeoPackage ({error}). Export it again.") from None
    frame = pl.DataFrame(dict(zip(column_names(names), columns, strict=True)), strict=False)
    return chosen[0], frame.drop("fid", strict=False), frame.columns[at], crs  # It numbers rows.
