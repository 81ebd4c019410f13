"""One owner's clustering, from a file to labels."""

import logging
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from fedtrail.clustering.arrays import Floats, Integers
from fedtrail.clustering.features import describe, stretch
from fedtrail.clustering.kmedoids import MAX_MATRIX
from fedtrail.clustering.methods import Clusterer, Method, Preset, Reducer, method_for
from fedtrail.clustering.parts import partition, reduce
from fedtrail.clustering.paths import Paths, by_time, trace
from fedtrail.clustering.results import Clustering, assess
from fedtrail.clustering.sweeps import PAPER_KS, best_k, sweep
from fedtrail.errors import InputError
from fedtrail.fl.rules.medoids_v1 import MAX_CLUSTERS
from fedtrail.trajectories import ReadOptions, Source, Tracks, read
from fedtrail.trajectories.trips import into_trips

log = logging.getLogger(__name__)

_PAPER_POINTS = 2500  # two values each
_SWEEP_SAMPLE = 4000


def cluster(
    source: Source,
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
    """Group the tracks of a file, folder or data frame into routes; cluster 0 is the largest.

    With `k` None, K is chosen from 2 to 29, on `executor` if there is one. With `trips` None,
    tracks are split into trips if they look like whole days.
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
        k = _choose_k(latents, weights, stray, copies, method, seed, executor)
        log.info("Chose K = %d.", k)
    labels = _by_size(copies if k == len(first) else partition(latents, k, method, seed, weights))
    if labels.max() + 1 < k:
        log.warning("Only %d of the %d clusters hold a track.", labels.max() + 1, k)
    return assess(tracks, labels, paths)


def features_for(
    tracks: Tracks, paths: Paths, preset: Preset
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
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


def _choose_k(
    latents: Floats,
    weights: Floats,
    stray: NDArray[np.bool_],
    copies: Integers,
    method: Method,
    seed: int,
    executor: Executor | None,
) -> int:
    sample = np.random.default_rng(seed).permutation(len(latents))[:_SWEEP_SAMPLE]
    most = min(len(np.unique(copies[sample])), len(sample) - 1)
    ks = [k for k in PAPER_KS if k <= most]
    if not ks:
        return 1
    quick = method if method.preset == "paper" else replace(method, restarts=1)
    # One far stray in a cluster would spoil the silhouette of all its members.
    partitions = sweep(
        latents[sample],
        ks,
        method=quick,
        weights=weights[sample],
        scored=~stray[sample],
        seed=seed,
        executor=executor,
    )
    return best_k(partitions)


def _by_size(labels: Integers) -> Integers:
    """The same clusters, numbered from the largest; of equal ones, the first seen comes first."""
    _, first, dense, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -sizes)))[dense]
