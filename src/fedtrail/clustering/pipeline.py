"""One owner's clustering, from a file to labels."""

import logging
from concurrent.futures import Executor
from numbers import Integral

import numpy as np

from fedtrail.clustering.arrays import Flags, Floats, Integers
from fedtrail.clustering.borders import redraw
from fedtrail.clustering.inputs import Inputs, inputs_for
from fedtrail.clustering.methods import Clusterer, Method, Preset, Reducer, method_for
from fedtrail.clustering.parts import partition, reduce
from fedtrail.clustering.paths import Paths, trace
from fedtrail.clustering.results import Clustering, assess
from fedtrail.clustering.sweeps import choose_k
from fedtrail.errors import InputError
from fedtrail.fl.rules.medoids_v1 import MAX_CLUSTERS
from fedtrail.trajectories import ReadOptions, TrackSource, read
from fedtrail.trajectories.trips import into_trips

log = logging.getLogger(__name__)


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
        reducer: Replaces the preset's VAE. Only "vae" and "ae" complete fragments.
        clusterer: Replaces the preset's k-medoids.
        trips: Whether to split tracks into trips. With None, only if they look like whole days.
        seed: Seeds the training and the search; from 0 to 2³² − 1.
        options: What the source does not say itself, such as its units.
        executor: Gets one call for each K while K is chosen. It changes no result.

    Returns:
        The nearest cluster of each track or trip, and whether it is a stray. Cluster 0 is the
        largest.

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
    inputs = inputs_for(tracks, paths, method, seed)
    latents = reduce(inputs.rows, method, seed)[first[copies]]  # Rounding must not part copies.
    if k is None:
        k = choose_k(latents, inputs, copies, method, seed, executor)
        log.info("Chose K = %d.", k)
    labels = copies if k == len(first) else _partition(latents, k, inputs, method, seed)
    labels = _by_size(labels, inputs.stray)
    if labels.max() + 1 < k:
        log.warning("Only %d of the %d clusters hold a track.", labels.max() + 1, k)
    return assess(tracks, labels, paths, stray=inputs.stray, fragment=inputs.fragment)


def _partition(latents: Floats, k: int, inputs: Inputs, method: Method, seed: int) -> Integers:
    labels = partition(latents, k, method, seed, inputs.weights)
    if inputs.own is not None:
        labels[inputs.whole] = redraw(inputs.own[inputs.whole], labels[inputs.whole])
    return labels


def _distinct(paths: Paths) -> tuple[Integers, Integers]:
    """The first track of each distinct kind, and each track's kind."""
    rows = np.column_stack([paths.flat / paths.usual_length, paths.pace]).round(6)
    _, first, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return first, copies.ravel()


def _by_size(labels: Integers, stray: Flags) -> Integers:
    """The same clusters, numbered from the largest without its strays, then by the first seen."""
    _, first, dense = np.unique(labels, return_index=True, return_inverse=True)
    sizes = np.bincount(dense, ~stray)
    return np.argsort(np.lexsort((first, -sizes)))[dense]
