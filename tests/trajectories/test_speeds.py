import numpy as np
import polars as pl
import pytest

from fedtrail.trajectories import ReadOptions, read

TRUE = np.repeat([10.5, 20.5], 20)


@pytest.mark.parametrize("per_metre_a_second", [1, 3.6, 2.23694, 1.94384, 3.28084])
def test_motion_shows_the_unit_of_a_speed_column(cars, per_metre_a_second):
    tracks = read(cars.with_columns(speed=TRUE * per_metre_a_second).reverse())
    assert tracks.take([1, 0]).speed == pytest.approx(TRUE, rel=1e-4)


@pytest.mark.parametrize("name", ["speed_kmh", "Speed (km/h)", "gpsSpeed_km_h"])
def test_sparse_points_need_the_unit_in_the_name(cars, name):
    sparse = cars.with_columns(pl.col("time", "x") * 60, speed=TRUE * 3.6)
    assert read(sparse).speed is None
    assert read(sparse.rename({"speed": name})).speed == pytest.approx(TRUE)


def test_speeds_that_the_motion_contradicts_are_left_out(cars):
    assert read(cars).speed is None
    assert read(cars.with_columns(speed=TRUE * 7)).speed is None
    assert read(cars.with_columns(speed_mph=TRUE * 3.6)).speed is None
    assert read(cars.with_columns(speed_limit=TRUE)).speed is None


def test_unknown_speeds_are_nan_and_drop_no_point(look, cars):
    cells = ["", "-1", "n/a", *map(str, TRUE[3:])]
    tracks = look(cars.with_columns(speed=pl.Series(cells))).tracks
    assert tracks.speed == pytest.approx([np.nan] * 3 + list(TRUE[3:]), nan_ok=True)


def test_speed_column_can_be_named_or_refused(cars):
    assert read(cars.with_columns(w=TRUE), ReadOptions(speed_column="5")).speed.tolist() == [*TRUE]
    assert read(cars.with_columns(speed=TRUE), ReadOptions(speed_column="none")).speed is None
