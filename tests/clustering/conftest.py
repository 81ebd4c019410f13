import numpy as np
import polars as pl
import pytest
import torch
from threadpoolctl import threadpool_limits

from fedtrail.trajectories import Tracks, read


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """These arrays are small, and idle threads only spin."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def tracks_of():
    """Tracks from lists of (x, y), or of (x, y, time)."""

    def make(*paths, ids=None):
        ids = tuple(ids or map(str, range(len(paths))))
        points = np.concatenate(paths).astype(float)
        time = points[:, 2].copy() if points.shape[1] > 2 else None
        return Tracks(ids, ids, np.cumsum([0, *map(len, paths)]), points[:, :2].copy(), time)

    return make


@pytest.fixture(scope="session")
def cvrr(data):
    """A CVRR set's tracks, and the cluster of each."""

    def load(name):
        tracks = read(data / "cvrr" / f"{name}.csv.gz")
        truth = dict(pl.read_csv(data / "cvrr" / f"{name}-truth.csv", infer_schema=False).rows())
        return tracks, [truth[track] for track in tracks.ids]

    return load
