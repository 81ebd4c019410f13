"""The real data of the experiments, and a cache that lets them share the slow runs."""

import functools
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
from platformdirs import user_cache_path

from fedtrail.clustering.inputs import inputs_for
from fedtrail.clustering.methods import method_for
from fedtrail.clustering.parts import reduce
from fedtrail.clustering.paths import by_time, trace
from fedtrail.trajectories import read
from fedtrail.trajectories.trips import into_trips

CACHE = user_cache_path("fedtrail-experiments")
CVRR = ("cross", "i5", "labomni", "i5sim3")
ROADS = ("Shanghai", "I-80", "Lankershim")


def data_file(name):
    if not os.environ.get("FEDTRAIL_DATA"):
        sys.exit("Set FEDTRAIL_DATA to the folder of real trajectories.")
    return Path(os.environ["FEDTRAIL_DATA"]) / name


@functools.cache
def shanghai_trips():
    """Every trip of the day, without the taxis that stayed parked."""
    trips = into_trips(read(data_file("shanghai/taxis.csv.gz")))
    gone = trips.xy[trips.offsets[1:] - 1] - trips.xy[trips.offsets[:-1]]
    return trips.take(np.flatnonzero(np.hypot(*gone.T) >= 300))


@functools.cache
def tracks_of(name):
    if name == "Shanghai":
        trips = shanghai_trips()
        return trips.take(np.random.default_rng(0).permutation(len(trips))[:1000])
    files = {"I-80": "ngsim/i80-train", "Lankershim": "ngsim/lankershim-train"}
    return read(data_file(files.get(name, f"cvrr/{name}") + ".csv.gz"))


def truth_of(name):
    truth = dict(pl.read_csv(data_file(f"cvrr/{name}-truth.csv"), infer_schema=False).rows())
    return np.unique([truth[track] for track in tracks_of(name).ids], return_inverse=True)[1]


def cached(compute):
    """Keep a function's array on disk, by its arguments. Delete CACHE after changing the code."""

    @functools.wraps(compute)
    def load(*arguments):
        path = CACHE / f"{'-'.join(map(str, (compute.__name__, *arguments)))}.npy"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            np.save(path, compute(*arguments))
        return np.load(path)

    return load


@cached
def positions(name):
    """The paper's input, thinned from 2,500 to 100 points: the space in which all are scored."""
    return by_time(tracks_of(name), 100).reshape(len(tracks_of(name)), -1)


@cached
def latents(name, preset, reducer):
    tracks, method = tracks_of(name), method_for(preset, reducer)
    return reduce(inputs_for(tracks, trace(tracks), method, 0).rows, method, 0)
