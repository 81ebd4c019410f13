import numpy as np
import polars as pl
import pytest

from fedtrail.trajectories import ReadOptions, inspect


@pytest.fixture
def look(tmp_path):
    """Inspect a file with the given text, bytes or frame in it."""

    def run(content, name="tracks.csv", **options):
        if isinstance(content, pl.DataFrame):
            content = content.write_csv()
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return inspect(path, ReadOptions(**options))

    return run


@pytest.fixture
def cars():
    """Two cars for 19 s each, at 10.5 and 20.5 m/s: 589 m and 38 s in all."""
    time = np.arange(20.0)
    return pl.DataFrame(
        {
            "track_id": ["007"] * 20 + ["b"] * 20,
            "time": np.tile(time, 2),
            "x": np.concatenate([10.5 * time, 20.5 * time]),
            "y": np.repeat([1.5, 5.25], 20),
        }
    )


@pytest.fixture
def buses():
    """Two buses that go 0.0019° north at 48° N, which is 211.26 m, in 190 s each."""
    step = np.tile(np.arange(20), 2)
    return pl.DataFrame(
        {
            "vehicle_id": ["12"] * 20 + ["34"] * 20,
            "timestamp": np.datetime64("2024-03-15T12:58:00", "us")
            + step * np.timedelta64(10, "s"),
            "lat": (48.1001 + step / 10_000).round(4),
            "lon": np.repeat([11.5012, 11.5134], 20),
        }
    )
