"""One owner's clustering, from a file to labels."""

import logging
from concurrent.futures import Executor
from numbers import Integral

import numpy as np

from fedtrail.clustering.arrays import Flags, Floats, Integers
from fedtrail.clustering.features import describe, stretch
from fedtrail.clustering.kmedoids import MAX_MATRIX
from fedtrail.clustering.methods import Clusterer, Preset, Reducer, method_for
from fedtrail.clustering.parts import partition, reduce
from fedtrail.clustering.paths import Paths, by_time, trace
from fedtrail.clustering.results import Clustering, assess
from fedtrail.clustering.sweeps import choose_k
from fedtrail.errors import InputError
from fedtrail.fl.rules.medoids_v1 import MAX_CLUSTERS
from fedtrail.trajectories import ReadOptions, Tracks, TrackSource, read
from fedtrail.trajectories.trips import into_trips

log = logging.getLogger(__name__)

_PAPER_POINTS = 2500  # two values each


def cluster(
    source: TrackSource,
    k: int | None = None,
    *,
    preset: Preset = "default",
    reducer: Reducer | None = None,
    clusterer: Clusterer | None = None,
    trips: bool | None = None,
    seed: int = 0,
    options: ReadOptions | None = None,
    executor: Executor | None = None,
) -> Clustering:
    """Group one owner's tracks into common routes.

    Args:
        source: A file, an archive, a folder, a polars or pandas frame, or `Tracks`.
        k: The number of clusters, from 1 to 1,000. With None, it is chosen from 2 to 29.
        preset: "paper" gives the features, the network and the k-medoids of the IKV paper.
        reducer: Replaces the preset's VAE.
        clusterer: Replaces the preset's k-medoids.
        trips: Whether to split tracks into trips. With None, only if they look like whole days.
        seed: Seeds the training and the search; from 0 to 2³² − 1.
        options: What the source does not say itself, such as its units.
        executor: Gets one call for each K while K is chosen. It changes no result.

    Returns:
        A cluster for each track or trip. Cluster 0 is the largest.

    Raises:
        InputError: The source cannot be read, an argument is out of range, there are fewer than
            `k` different tracks, or there are too many for the chosen method.
    """
    method = method_for(preset, reducer, clusterer)
    if k is not None and not (isinstance(k, Integral) and 1 <= k <= MAX_CLUSTERS):
        raise InputError(f"K is {k}. Choose a whole number from 1 to {MAX_CLUSTERS:,}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed is {seed}. Choose one from 0 to {2**32 - 1}.")
    tracks = into_trips(read(source, options), trips)
    paths = trace(tracks)
    first, copies = _distinct(paths)
    if k is not None and k > len(first):
        raise InputError(
            f"K is {k}, but only {len(first):,} of the {len(tracks):,} tracks are different. "
            f"Choose a K of at most {len(first):,}."
        )
    features, weights, stray = features_for(tracks, paths, preset)
    latents = reduce(features, method, seed)[first[copies]]  # Rounding must not part two copies.
    if k is None:
        k = choose_k(latents, weights, stray, copies, method, seed, executor)
        log.info("Chose K = %d.", k)
    labels = _by_size(copies if k == len(first) else partition(latents, k, method, seed, weights))
    if labels.max() + 1 < k:
        log.warning("Only %d of the %d clusters hold a track.", labels.max() + 1, k)
    return assess(tracks, labels, paths)


def features_for(tracks: Tracks, paths: Paths, preset: Preset) -> tuple[Floats, Floats, Flags]:
    """For each track: the reducer's input under a preset, a weight, and whether it is a stray."""
    if preset == "default":
        features = describe(paths, np.median(paths.waypoints, axis=(0, 1)), paths.usual_length)
        return features.smooth @ stretch(features.spread), features.weights, features.stray
    if len(tracks) > MAX_MATRIX:
        raise InputError(
            f"The paper's preset takes at most {MAX_MATRIX:,} tracks, and there are "
            f"{len(tracks):,}. Use the default preset, or a part of the file."
        )
    rows = by_time(tracks, _PAPER_POINTS).reshape(len(tracks), -1)
    return rows, np.ones(len(tracks)), np.zeros(len(tracks), np.bool_)


def _distinct(paths: Paths) -> tuple[Integers, Integers]:
    """The first track of each distinct kind, and each track's kind."""
    rows = np.column_stack([paths.flat / paths.usual_length, paths.pace]).round(6)
    _, first, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return first, copies.ravel()


def _by_size(labels: Integers) -> Integers:
    """The same clusters, numbered from the largest; of equal ones, the first seen comes first."""
    _, first, dense, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -sizes)))[dense]
