"""Units that a file does not state, and the options that record them."""

import json
import shlex

import polars as pl
import pytest

from fedtrail.errors import InputError
from fedtrail.trajectories import ReadOptions, inspect, read


@pytest.fixture
def phones(buses):
    """The buses as x and y in degrees, on clocks that start near zero and never tick together."""
    time = pl.int_range(40) % 20 * 10 + pl.int_range(40) // 20 * 0.3 + 0.01
    return buses.select("vehicle_id", time=time, x="lon", y="lat")


@pytest.mark.parametrize("header", [True, False])
def test_folder_in_degrees_is_judged_file_by_file(tmp_path, phones, header):
    for number, rows in enumerate(phones.drop("vehicle_id").iter_slices(20)):
        rows.write_csv(tmp_path / f"{number}.csv", include_header=header)
    found = inspect(tmp_path, ReadOptions(time_column="1", x_column="2", y_column="3"))
    assert found.length_m == pytest.approx(422.53, abs=0.01)


def test_degrees_are_judged_vehicle_by_vehicle_where_trips_share_a_name(phones):
    assert inspect(phones.with_columns(trip_id=1)).length_m == pytest.approx(422.53, abs=0.01)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.with_columns(pl.col("x", "y") / 1000),  # Kilometres, or a scaled image.
        lambda d: d.with_columns(pl.col("x", "y") * 1000),  # Millimetres.
        lambda d: d.with_columns(x=31 + pl.col("x") / 1e5, y=121 + pl.col("y") / 1e5),  # Swapped.
    ],
)
def test_absurd_motion_in_guessed_metres_is_refused(cars, change):
    with pytest.raises(InputError, match=r"no unit.*--units"):
        inspect(change(cars))
    assert inspect(change(cars), ReadOptions(units="metres")).points == 40


def test_absurd_motion_in_guessed_seconds_is_refused(phones):
    hours = phones.with_columns(pl.col("time") / 3600).rename({"x": "lon", "y": "lat"})
    with pytest.raises(InputError, match=r"no unit.*--time-unit"):
        inspect(hours)
    assert inspect(hours, ReadOptions(time_unit="h")).duration_s == pytest.approx(380)
    assert "km/h" in inspect(hours, ReadOptions(time_unit="s")).warnings[0]


def test_parked_vehicle_is_not_absurd(cars):
    assert inspect(cars.with_columns(x=500 + pl.col("time") % 3 / 100, y=7)).points == 40


def test_pixels_are_never_called_metres(look, cars, caplog):
    boxes = cars.select(
        "time", pl.col("track_id").rle_id(), "x", "y", w=9, h=9, a=1, b=-1, c=-1, d=-1
    )
    for found in (
        look(cars, units="pixels"),
        look(cars.rename({"x": "pixel_x", "y": "pixel_y"}), x_column="3", y_column="4"),
        look(boxes.write_csv(include_header=False), frame_rate=1),
    ):
        assert (found.length_m, found.summary()["length_px"]) == (None, 589)
        assert found.facts()["length"] == "589 pixels"
        assert found.facts()["speed"] == "15.5 pixels a second (mean)"
    read(cars, ReadOptions(units="pixels"), need_time=True)
    assert "is in pixels" in caplog.text


@pytest.mark.parametrize(
    "typed", ["bus\xa012", "bus  12", "bus\u202f12", "\ufeffbus 12", "ｂus 12"]
)
def test_id_that_only_looks_the_same_is_the_same(cars, typed):
    assert read(cars.with_columns(track_id=pl.lit(typed)).head(3)).ids == (typed,)
    ids = pl.Series([typed] + ["bus 12"] * 19 + ["b"] * 20)
    assert read(cars.with_columns(track_id=ids)).ids == ("bus 12", "b")


@pytest.mark.parametrize("pair", [("Bus", "bus"), ("007", "7"), ("7.0", "7")])
def test_ids_that_may_be_one_get_a_warning(cars, pair):
    found = inspect(cars.with_columns(pl.col("track_id").replace(["007", "b"], list(pair))))
    assert found.warnings == (
        f"The ids {pair[0]!r} and {pair[1]!r} look alike, but are read as two tracks.",
    )


def test_what_one_file_shows_is_saved_and_settles_another(cli, tmp_path, buses):
    def write(name, first_day):
        times = pl.format("{}/03/2024 12:00:00", first_day + pl.int_range(40) % 2)
        rows = buses.with_columns(timestamp=times).gather_every(9).rename({"vehicle_id": "Bus no"})
        rows.write_csv(tmp_path / name)
        return tmp_path / name

    clear, unclear, saved = write("a.csv", 20), write("b.csv", 1), tmp_path / "fleet.toml"
    assert "--date-order" in cli("inspect", unclear, status=2).stderr
    shown = cli("inspect", clear, "--save-options", saved).stdout.split("options")[1]
    assert "--id-column 'Bus no'" in shown
    for options in shlex.split(shown), ["--read-options", saved]:
        assert (
            json.loads(cli("inspect", unclear, "--json", *options).stdout)["duration_s"] == 172_800
        )
    again = cli("inspect", unclear, "--read-options", saved, "--date-order", "mdy").stdout
    assert "from 2024-01-03" in again
    saved.write_text('frame_rate = "fast"')
    assert (
        "fleet.toml cannot be read"
        in cli("inspect", clear, "--read-options", saved, status=2).stderr
    )
    assert "stays as it is" in cli("inspect", clear, "--save-options", unclear, status=2).stderr
