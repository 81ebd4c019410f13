"""Geometries and their reference systems: GeoPandas, GeoParquet, GeoPackage and text."""

import contextlib
import json
import sqlite3
import struct

import geopandas
import numpy as np
import polars as pl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.trajectories import ReadOptions, inspect
from fedtrail.trajectories.cells.geometry import count_points, split_geometry
from tests.trajectories.test_formats import assert_buses, assert_cars


@pytest.fixture
def mercator(buses):
    rows = buses.drop("lon", "lat").to_dict(as_series=False)
    points = geopandas.points_from_xy(buses["lon"], buses["lat"])
    return geopandas.GeoDataFrame(rows, geometry=points, crs=4326).to_crs(3857)


def as_polars(frame, geometry):
    return pl.DataFrame(frame.drop(columns="geometry").to_dict("list")).with_columns(geometry)


def test_a_frames_reference_system_belongs_to_its_geometry(mercator, buses):
    assert_buses(inspect(mercator.rename_geometry("where")))
    assert_buses(inspect(mercator.assign(area=mercator.buffer(9).to_crs(4326)).iloc[:, ::-1]))
    for x, y in ("lon", "lat"), ("x", "y"):
        assert_buses(inspect(mercator.assign(**{x: list(buses["lon"]), y: list(buses["lat"])})))


@pytest.mark.parametrize("stated", ["by code", "in full", "by default"])
def test_geoparquet_is_read_in_its_reference_system(tmp_path, mercator, stated):
    about = {"crs": mercator.crs.to_json_dict()}
    if stated == "in full":
        del about["crs"]["id"]
    if stated == "by default":
        mercator, about = mercator.to_crs(4326), {}
    geo = {"primary_column": "where", "columns": {"where": about}}
    frame = as_polars(mercator, pl.Series("where", list(mercator.geometry.to_wkb())))
    frame.write_parquet(tmp_path / "a.parquet", metadata={"geo": json.dumps(geo)})
    assert_buses(inspect(tmp_path / "a.parquet"))


def test_geoarrow_column_is_read_in_its_reference_system(tmp_path, mercator):
    kind = pl.Extension("geoarrow.wkb", pl.Binary, '{"crs": "EPSG:3857"}')
    frame = as_polars(mercator, pl.Series("where", list(mercator.geometry.to_wkb())).ext.to(kind))
    frame.write_parquet(tmp_path / "a.parquet")
    assert_buses(inspect(frame))
    assert_buses(inspect(tmp_path / "a.parquet"))


def test_text_may_give_its_reference_system_as_a_code(look, mercator):
    postgis = as_polars(
        mercator, pl.Series("geom", list("SRID=3857;" + mercator.geometry.to_wkt()))
    )
    assert_buses(look(postgis))
    with pytest.raises(InputError, match="several reference systems"):
        look(postgis.write_csv().replace("3857", "4326", 1))
    plane = as_polars(mercator, []).hstack(pl.DataFrame(mercator.get_coordinates().to_dict("list")))
    assert_buses(look(plane.with_columns(epsg=3857)))
    assert "Web Mercator" in look(plane).warnings[0]


def test_a_reference_system_may_not_name_a_file(look):
    crs = {"properties": {"name": "+proj=longlat +ellps=bessel +nadgrids=shift.gsb"}}
    with pytest.raises(InputError, match="refers to other files"):
        look(json.dumps({"type": "Point", "coordinates": [11, 48], "crs": crs}))


def test_geopackage_with_several_layers(tmp_path, mercator):
    path = tmp_path / "fleet.gpkg"
    mercator.to_file(path, layer="fixes")
    mercator.set_geometry(mercator.buffer(9)).to_file(path, layer="areas")
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")  # As QGIS leaves it.
    assert_buses(inspect(path))
    lines = shapely.linestrings(mercator.get_coordinates().to_numpy().reshape(2, 20, 2))
    geopandas.GeoSeries(lines, crs=3857).force_3d(5).to_file(path, layer="routes")
    with pytest.raises(InputError, match=r"2 layers .*fixes, routes.*--sheet"):
        inspect(path)
    found = inspect(path, ReadOptions(sheet="routes"))
    assert (found.tracks.ids, found.length_m) == (("1", "2"), pytest.approx(422.53, abs=0.01))


def test_geopackage_whose_layer_has_no_end_is_refused(tmp_path, mercator):
    mercator.to_file(path := tmp_path / "fleet.gpkg", layer="fixes")
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(
            """DROP TABLE fixes; CREATE VIEW fixes AS WITH RECURSIVE n(geom) AS
            (SELECT zeroblob(1e6) UNION ALL SELECT geom FROM n) SELECT * FROM n"""
        )
    with pytest.raises(InputError, match="too much for its size"):
        inspect(path)


@pytest.mark.parametrize("cell", ["POINT({} {})", '"({}, {})"', '"{},{}"'])
def test_order_of_coordinates_in_one_cell_is_asked_for(look, buses, cell):
    text = "".join(f"{bus};{at};{cell.format(lat, lon)}\n" for bus, at, lat, lon in buses.rows())
    with pytest.raises(InputError, match="--axis-order lat-lon"):
        look(text)
    assert_buses(look(text, axis_order="lat-lon"))


def test_points_beside_unnamed_numbers_need_their_columns_named(look, cars):
    text = "".join(f"{car},{time},POINT ({x + 500} {y})\n" for car, time, x, y in cars.rows())
    with pytest.raises(InputError, match="--x-column and --y-column"):
        look(text)
    assert_cars(look(text, id_column="1", time_column="2", x_column="3", y_column="3"))


@given(st.integers(0, 1000), st.sampled_from(["iso", "extended"]), st.integers(0, 1))
def test_well_known_binary_gives_the_points_that_geos_wrote(seed, flavor, byte_order):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rng.integers(2, 6), rng.integers(2, 4)))
    shapes = [shapely.Point(a[0]), shapely.LineString(a), shapely.MultiLineString([a, b])]
    shapes.append(shapely.MultiPoint(b))
    cells = pl.Series(list(shapely.to_wkb(shapes, flavor=flavor, byte_order=byte_order)))
    expected = [shapely.get_coordinates(shape).T.tolist() for shape in shapes]
    assert [list(row) for row in split_geometry(cells).rows()] == expected
    assert (count_points(cells) >= pl.Series([len(x) for x, _ in expected])).all()


def test_polygons_and_damaged_binary_have_no_points():
    nested, endless = struct.pack("<BII", 1, 5, 1) * 20_000, struct.pack("<BII", 1, 2, 2**31)
    cells = pl.Series([shapely.box(0, 0, 1, 1).wkb, nested, endless, b"\1", None])
    assert split_geometry(cells)["x"].list.len().to_list() == [0] * 5
