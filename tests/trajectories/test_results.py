import csv
import json
import os

import numpy as np
import polars as pl
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.console.page import write_page
from fedtrail.errors import InputError
from fedtrail.support.tables import write_csv
from fedtrail.trajectories import inspect, read
from fedtrail.trajectories.export import check_output, write_geojson, write_table
from fedtrail.trajectories.projection import reproject, to_degrees
from fedtrail.trajectories.split import split_by_vehicle


@given(st.floats(-180, 180), st.floats(-85, 85), st.floats(0, 360), st.sampled_from([50, 2e6]))
def test_lengths_match_the_ellipsoid_anywhere(longitude, latitude, heading, metres):
    geod = pyproj.Geod(ellps="WGS84")
    line = geod.fwd_intermediate(
        longitude, latitude, heading, 100, metres / 100, return_back_azimuth=True
    )
    found = inspect(pl.DataFrame({"lon": list(line.lons), "lat": list(line.lats)}))
    assert found.length_m == pytest.approx(0.99 * metres, rel=5e-4)
    assert to_degrees(found.tracks.xy, found.tracks.origin)[:, 1] == pytest.approx(
        line.lats, abs=1e-7
    )


def test_reprojection_keeps_places(buses, cars):
    moved = reproject(read(buses), (11.5012, 48.1001))
    assert moved.xy[[0, 19]] == pytest.approx(np.array([[0, 0], [0, 211.26]]), abs=0.01)
    with pytest.raises(InputError, match="cannot share a map"):
        reproject(read(cars), (11.0, 48.0))


@given(st.integers(1, 30), st.lists(st.floats(0.01, 5), min_size=1, max_size=5), st.integers(0, 9))
def test_split_gives_each_vehicle_to_one_part(vehicles, shares, seed):
    trips = np.arange(3 * vehicles)
    tracks = read(pl.DataFrame({"trip_id": trips, "taxi_id": trips % vehicles, "x": 0, "y": 0}))
    if vehicles < len(shares):
        with pytest.raises(InputError, match=f"at least {len(shares)} vehicles"):
            split_by_vehicle(tracks, shares, seed)
        return
    parts = split_by_vehicle(tracks, shares, seed)
    assert sorted(name for part in parts for name in part.ids) == sorted(tracks.ids)
    counts = np.array([len(set(part.vehicles)) for part in parts])
    assert counts.sum() == vehicles
    assert counts.min() >= 1
    due = vehicles * np.array(shares) / sum(shares)
    assert due.min() < 1 or np.abs(counts - due).max() < 1
    assert split_by_vehicle(tracks, shares, seed)[0].ids == parts[0].ids


def test_formulas_stay_text_and_ordinary_ids_stay_as_they_are(tmp_path):
    ordinary = ["007", "-12", "-1.5", "+4915112345", "a=b", "us101-0-1002", 'a,"b"', "-7@2", "-7#2"]
    formulas = ["=1+1", "+SUM(A1)", "-2+3*A1", "@A1", " =1"]
    write_csv(tmp_path / "out.csv", pl.DataFrame({"track_id": ordinary + formulas, "score": -0.5}))
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["track_id"] for row in rows] == ordinary + ["'" + text for text in formulas]
    assert {row["score"] for row in rows} == {"-0.5"}


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
@pytest.mark.parametrize("name", ["out.csv", "out.geojson"])
def test_hidden_characters_are_spelled_out_and_ids_stay_distinct(tmp_path, name, kind):
    written = {
        "a\x1b[2J": r"a\x1b[2J",
        "\t=1\n": r"\t=1\n",
        "b\u202e": r"b\u202e'",
        r"b\u202e": r"b\u202e",
        "沪A\xa0ü": "沪A\xa0ü",
        "'=1": "'=1",
        "=1": "'=1'" if name == "out.csv" else "=1",
    }
    table = pl.DataFrame({"track_id": pl.Series([*written, *written], dtype=kind)})
    write_table(tmp_path / name, table, [np.zeros((1, 2))] * len(table), None)
    with (tmp_path / name).open(newline="") as file:
        if name == "out.csv":
            rows = list(csv.DictReader(file))
        else:
            rows = [feature["properties"] for feature in json.load(file)["features"]]
    assert [row["track_id"] for row in rows] == 2 * list(written.values())


def test_geojson_is_in_degrees_and_reads_back(tmp_path, buses, cars):
    for frame, first in (buses, [11.5012, 48.1001]), (cars, [0, 1.5]):
        tracks, path = read(frame), tmp_path / "out.geojson"
        lines = [tracks.xy[:20], tracks.xy[20:]]
        write_geojson(path, pl.DataFrame({"track_id": tracks.ids}), lines, tracks.origin)
        assert json.loads(path.read_text())["features"][0]["geometry"]["coordinates"][0] == first
        assert read(path).ids == tracks.ids
        assert read(path).xy == pytest.approx(tracks.xy, abs=0.02)


def test_geojson_in_pixels_says_so_and_reads_back(tmp_path, cars):
    tracks, path = read(cars.rename({"x": "x_px", "y": "y_px"})), tmp_path / "out.geojson"
    table, lines = pl.DataFrame({"track_id": tracks.ids}), [tracks.xy[:20], tracks.xy[20:]]
    write_table(path, table, lines, tracks.origin, in_pixels=tracks.in_pixels)
    assert json.loads(path.read_text())["units"] == "pixels"
    assert read(path).in_pixels
    assert read(path).xy == pytest.approx(tracks.xy)


def test_output_never_replaces_the_input(tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    check_output(tmp_path / "out.csv", tmp_path / "in.csv")
    with pytest.raises(InputError, match="would overwrite"):
        check_output(tmp_path / "link.csv", tmp_path / "in.csv")
    with pytest.raises(InputError, match="inside the input"):
        check_output(tmp_path / "out.csv", tmp_path)


def test_only_an_earlier_result_is_replaced(tmp_path, cars):
    source, out = tmp_path / "in.csv", tmp_path / "out"
    labels = pl.DataFrame({"track_id": ["a"], "cluster": [0]})
    for write in (
        out.touch,
        lambda: write_csv(out, labels),
        lambda: write_geojson(out, labels, [np.zeros((2, 2))], None),
        lambda: write_page(out, "Common routes", private=True),
    ):
        write()
        check_output(out, source)
    for text in cars.write_csv(), "track_id,cluster,x,y\n", '{"type":"FeatureCollection"}':
        out.write_text(text)
        with pytest.raises(InputError, match="not an earlier result"):
            check_output(out, source)
    with pytest.raises(InputError, match="not a folder that you can write in"):
        check_output(out / "new" / "alerts.csv", source)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not an earlier result"):
        check_output(tmp_path / "pipe", source)


def test_a_table_is_not_written_under_another_format_s_name(tmp_path):
    with pytest.raises(InputError, match=r"End it in \.csv or \.geojson"):
        write_table(tmp_path / "alerts.xlsx", pl.DataFrame({"track_id": ["a"]}), [], None)


def test_geojson_line_is_cut_at_the_180th_meridian(tmp_path):
    ship = read(pl.DataFrame({"lon": [179.7, 179.9, -179.7], "lat": [10.0, 10.0, 10.4]}))
    write_geojson(tmp_path / "out.json", pl.DataFrame({"track_id": ["a"]}), [ship.xy], ship.origin)
    (feature,) = json.loads((tmp_path / "out.json").read_text())["features"]
    assert feature["geometry"] == {
        "type": "MultiLineString",
        "coordinates": [[[179.7, 10], [179.9, 10], [180, 10.1]], [[-180, 10.1], [-179.7, 10.4]]],
    }
