import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.trajectories import ReadOptions, inspect, read


def drive(x, y=0.0, rate=1.0):
    return pl.DataFrame({"track_id": "a", "time": np.arange(len(x)) / rate, "x": x, "y": y})


def test_each_dropped_row_is_counted_under_its_reason(look, buses):
    extra = [
        "12,2024-03-15 12:58:00,48.1001,11.5012",
        "12,2024-03-15 12:58:01,,11.5",
        "12,2024-03-15 12:58:02,#VALUE!,11.5",
        "12,2024-03-15 12:58:03,0,0",
        "12,2024-03-15 12:58:04,48.3,11.5",
        "12,2024-03-15 12:58:05,48,1001,11.5012",
        "12,N/A,48.1,11.5",
        "12,1970-01-01 00:00:00,48.1,11.5",
        "12,2024-02-30 12:00:00,48.1,11.5",
        ",2024-03-15 12:58:06,48.1,11.5",
        "Total,,1924.0,460.3",
    ]
    found = look(buses.write_csv() + "\n".join(extra))
    reasons = ["repeated time", "no position", "unreadable position", "impossible position"]
    reasons += ["GPS jump", "more fields than the header", "no time", "unreadable time", "no id"]
    assert found.dropped == dict.fromkeys([*reasons, "impossible time", "totals row"], 1)
    assert (found.rows, found.points, round(found.length_m)) == (51, 40, 423)


@given(st.integers(0, 1000))
def test_row_order_and_repeated_rows_change_nothing(seed):
    rng = np.random.default_rng(seed)
    frame = pl.concat(
        drive(rng.uniform(0, 30, size).cumsum()).with_columns(track_id=pl.lit(str(index)))
        for index, size in enumerate(rng.integers(1, 30, 4))
    )
    messy = pl.concat([frame, frame.sample(3, seed=seed)]).sample(
        fraction=1, shuffle=True, seed=seed
    )
    found = inspect(messy)
    assert found.dropped == {"repeated time": 3}
    assert found.tracks.take(np.argsort(found.tracks.ids)).xy[:, 0].tolist() == list(frame["x"])


@pytest.mark.parametrize(
    ("rate", "strays"),
    [
        (1, {20: 5000}),
        (1, {20: 40}),
        (10, {20: 6}),
        (1, {0: 900, 39: 900}),
        (1, {1: 900}),
        (1, {10: 900, 11: -4000, 12: 2000}),
        (1, dict.fromkeys(range(20, 28), 3000)),
        (1 / 60, dict.fromkeys(range(5, 35, 2), 20_000)),
    ],
)
def test_gps_jumps_are_dropped_and_nothing_else(rate, strays):
    frame = drive(np.arange(40) * 12 / rate, [float(strays.get(i, 0)) for i in range(40)], rate)
    found = inspect(frame)
    assert found.dropped == {"GPS jump": len(strays)}
    assert not found.tracks.xy[:, 1].any()
    for keep in ReadOptions(max_speed=math.inf), ReadOptions(units="pixels"):
        assert inspect(frame, keep).points == 40
    assert inspect(frame.drop("time")).points == 40


@given(st.integers(0, 1000), st.sampled_from([0.2, 1, 5, 10, 30]), st.sampled_from([0, 0.1, 1]))
def test_wild_driving_is_never_a_jump(seed, rate, noise):
    rng = np.random.default_rng(seed)
    push = np.repeat(rng.uniform(-1, 1, (30, 2)) * (12, 8), 60, axis=0)
    velocity = np.clip(push.cumsum(axis=0) / 30 + (20, 0), -45, 45)
    xy = (velocity.cumsum(axis=0) / 30)[:: round(30 / rate)]
    xy = xy + rng.normal(0, noise, xy.shape)
    assert not inspect(drive(*xy.T, rate)).dropped


def test_fast_vehicles_gaps_and_lasting_shifts_keep_their_points():
    turn = np.arange(40) * 0.3
    assert not inspect(drive(8e3 * np.cos(turn), 8e3 * np.sin(turn), rate=0.1)).dropped
    assert not inspect(drive(np.arange(40.0) * 10 + 5000 * (np.arange(40) > 20))).dropped
    with_gap = inspect(drive(np.arange(400.0) * 30).filter(~pl.col("time").is_between(5, 390)))
    assert (len(with_gap.tracks), with_gap.points, with_gap.duration_s) == (1, 14, 399)


def test_reused_id_is_two_tracks(tmp_path, cars):
    again = cars.head(20).with_columns(y=pl.lit(300.0))
    named = pl.concat([cars.with_columns(recording=1), again.with_columns(recording=2)])
    assert read(named).ids == ("007@1", "b", "007@2")
    assert read(named).recordings.tolist() == [0, 0, 1]
    joined = inspect(pl.concat([cars, again]))
    assert (joined.tracks.ids, joined.points) == (("007#1", "007#2", "b"), 60)
    cars.write_csv(tmp_path / "am.csv")
    again.write_csv(tmp_path / "pm.csv")
    assert read(tmp_path).ids == ("007@am", "b", "007@pm")
    with pytest.raises(InputError, match=r"two places at once.*--id-column"):
        read(pl.concat([cars, again]).sort("time"))


def test_recording_cut_into_files_stays_whole(tmp_path, cars):
    cars[:30].write_csv(tmp_path / "0.csv")
    cars[30:].write_csv(tmp_path / "1.csv")
    assert read(tmp_path).ids == ("007", "b")
