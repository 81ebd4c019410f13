import numpy as np
import polars as pl
import pyproj
import pytest

from fedtrail.errors import InputError
from fedtrail.trajectories import ReadOptions, inspect, read
from fedtrail.trajectories.projection import to_degrees


@pytest.mark.parametrize(
    "header",
    [
        "MMSI,BaseDateTime,LAT,LON",
        "Device ID,GPS Time,Latitude (°),Longitude (°)",
        "individual-local-identifier,timestamp,location-lat,location-long",
        "vehicle.vehicle.id,vehicle.timestamp,vehicle.position.latitude,vehicle.position.longitude",
        "Kennzeichen,Zeitstempel,Breitengrad,Längengrad",
        "unitId,seen,gpsLat,gpsLng",
        "collar_id,DateTime,Y,X",
    ],
)
def test_usual_names_are_known(look, buses, header):
    found = look(header + "\n" + buses.write_csv(include_header=False))
    assert (found.tracks.ids, found.duration_s) == (("12", "34"), 380)
    assert to_degrees(found.tracks.xy[0], found.tracks.origin) == pytest.approx([11.5012, 48.1001])


@pytest.mark.parametrize(
    ("header", "metres"),
    [
        ("id,t,x_ft,y_ft", 589 * 0.3048),
        ("id,t,X [km],Y [km]", 589_000),
        ("id,t,x,y\n,s,ft,ft", 589 * 0.3048),
        ("id,t,Easting,Northing", 589),
    ],
)
def test_units_in_the_header_count(look, cars, header, metres):
    text = header + "\n" + cars.write_csv(include_header=False)
    assert look(text).length_m == pytest.approx(metres)
    assert look(text, units="metres").length_m == pytest.approx(589)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ('"1,234.5"', 1234.5),
        ("1 234.5", 1234.5),
        ("1'234.5", 1234.5),
        ("−3.5", -3.5),
        ("(3.5)", -3.5),
        ("3.5-", -3.5),
        ("１２", 12),
        (" 1.5E+02 ", 150),
        ('"1,156"', 1156),
        ("10 ft", 3.048),
    ],
)
def test_spellings_of_a_number(look, cell, value):
    assert look(f"track_id,x,y\na,{cell},0.25\n").tracks.xy[0, 0] == pytest.approx(value)


def test_comma_that_may_be_either_mark_is_not_guessed(look):
    text = "track_id;x;y\na;1,234;7\na;2,345;8\n"
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        look(text)
    assert look(text, decimal="comma").tracks.xy[0, 0] == 1.234
    assert look(text, decimal="point").tracks.xy[0, 0] == 1234
    assert look("track_id;x;y\na;1.234;7,5\n").tracks.xy[0, 0] == 1234


@pytest.mark.parametrize(
    "text",
    [
        "lat,lon\n33.5 S,70.25W",
        "lat,lon\n33°30'00″S,W 70 15.0",
        "latitudeE7,longitudeE7\n-335000000,-702500000",
    ],
)
def test_spellings_of_degrees(look, text):
    tracks = look(text).tracks
    assert to_degrees(tracks.xy[0], tracks.origin) == pytest.approx([-70.25, -33.5])


def test_reference_system_gives_ground_metres(buses):
    x, y = pyproj.Transformer.from_crs(4326, 3857).transform(buses["lat"], buses["lon"])
    mercator = buses.drop("lat", "lon").with_columns(x=np.array(x), y=np.array(y))
    assert inspect(mercator, ReadOptions(crs="EPSG:3857")).length_m == pytest.approx(
        422.53, abs=0.01
    )
    with pytest.raises(InputError, match="no known reference system"):
        inspect(mercator, ReadOptions(crs="EPSG:1"))


@pytest.mark.parametrize(
    ("change", "option", "value"),
    [
        (lambda d: d.with_columns(latitude=pl.col("lat") + 1), "y_column", "lat"),
        (lambda d: d.with_columns(taxi_id=pl.lit("a")), "id_column", "vehicle_id"),
        (lambda d: d.with_columns(time=pl.col("timestamp").reverse()), "time_column", "timestamp"),
        (lambda d: d.rename({"vehicle_id": "who"}), "id_column", "who"),
        (lambda d: d.rename({"vehicle_id": "who"}).select(*d.columns[1:], "who"), "id_column", "4"),
        (lambda d: d.drop("timestamp").rename({"lat": "y", "lon": "x"}), "units", "degrees"),
        (lambda d: d.rename({"lat": "north_south"}), "y_column", "North South"),
    ],
)
def test_doubt_is_refused_and_the_named_option_settles_it(look, buses, change, option, value):
    with pytest.raises(InputError, match="--" + option.replace("_", "-")):
        look(change(buses))
    found = look(change(buses), **{option: value})
    assert (found.tracks.ids, found.length_m) == (("12", "34"), pytest.approx(422.53, abs=0.01))


def test_file_without_header_is_read_only_if_one_column_must_be_the_longitude(look, buses):
    assert (
        look(buses.with_columns(pl.col("lon") + 100).write_csv(include_header=False)).points == 40
    )
    with pytest.raises(InputError, match="columns 3 and 4 could each be the longitude"):
        look(buses.write_csv(include_header=False))
    found = look(buses.write_csv(include_header=False), x_column="4", y_column="3")
    assert (found.tracks.ids, found.length_m) == (("12", "34"), pytest.approx(422.53, abs=0.01))


def test_swapped_degrees_are_refused(look):
    with pytest.raises(InputError, match=r"impossible position in 2 of 2 rows.*x is the longitude"):
        look("lat,lon\n121.4,31.2\n121.5,31.2\n")


def test_trips_are_tracks_and_keep_their_vehicle(buses):
    trips = pl.Series(["a"] * 10 + ["b"] * 10 + ["a"] * 15 + [None] * 5)
    tracks = read(buses.with_columns(trip_id=trips).with_row_index("id"))
    assert tracks.ids == ("a@12", "b", "a@34", "34")
    assert tracks.vehicles == ("12", "12", "34", "34")


def test_phone_export_without_id_is_one_track_named_after_its_file(look, buses):
    found = look(buses.head(20).drop("vehicle_id").with_columns(x=0.1, y=9.8), name="walk.csv")
    assert (found.tracks.ids, found.length_m) == (("walk",), pytest.approx(211.26, abs=0.01))


def test_frames_give_time_only_with_a_rate(cars):
    frames = cars.rename({"time": "frame"}).sample(fraction=1, shuffle=True, seed=1)
    assert (inspect(frames).length_m, inspect(frames).duration_s) == (589, None)
    with pytest.raises(InputError, match="--frame-rate"):
        read(frames, need_time=True)
    assert inspect(frames, ReadOptions(frame_rate=2)).duration_s == 19
    assert inspect(cars.drop("time"), ReadOptions(frame_rate=2)).duration_s == 19
    drone = frames.rename({"track_id": "id"}).with_columns(xVelocity=1, frontSightDistance=1)
    assert inspect(drone).duration_s == pytest.approx(38 / 25)


def test_danish_ais(look):
    found = look(
        "# Timestamp,Type of mobile,MMSI,Latitude,Longitude,IMO,Name,ETA\n"
        "01/03/2024 23:59:50,Class A,219000001,55.5,12.5,Unknown,,02/03/2024 10:00:00\n"
        "01/03/2024 23:59:50,Class A,219000001,55.5,12.5,Unknown,,\n"
        "02/03/2024 00:00:00,Class A,219000001,91.0,0.0,Unknown,,\n"
        "02/03/2024 00:00:20,Class A,219000001,55.501,12.5,9000001,ANNA,\n"
    )
    assert (found.tracks.ids, found.duration_s) == (("219000001",), 30)
    assert found.dropped == {"impossible position": 1, "repeated time": 1}


def test_rounded_ids_are_refused(look):
    with pytest.raises(InputError, match=r"rounded, such as 1.37264E\+18"):
        look("trip_id,x,y\n1.37264E+18,0,0\n")


def test_labels_follow_their_points(cars):
    labelled = cars.with_columns(label=pl.when(pl.col("time") == 3).then(pl.lit("swerving")))
    labels = read(labelled.reverse()).labels
    assert np.flatnonzero(labels == "swerving").tolist() == [3, 23]
    assert set(labels) == {"", "swerving"}


def test_routes_follow_their_sequence_and_a_trips_start_is_no_time(cars):
    routes = cars.rename({"time": "seq"}).with_columns(
        start_time=pl.format("2024-01-01 10:0{}:00", pl.col("track_id").str.len_chars())
    )
    found = inspect(routes.sample(fraction=1, shuffle=True, seed=1))
    assert (found.points, found.length_m, found.duration_s) == (40, 589, None)
