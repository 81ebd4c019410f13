"""Clustering with every K in a range, and choosing one."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from fedtrail.clustering.arrays import Flags, Floats, Integers, members_of
from fedtrail.clustering.borders import are_apart
from fedtrail.clustering.indices import QualityIndices, score
from fedtrail.clustering.inputs import Inputs
from fedtrail.clustering.methods import Method
from fedtrail.clustering.parts import partition
from fedtrail.errors import InputError

PAPER_KS = range(2, 30)

_ONE_RUN = Method(restarts=1)
_FINER = 0.1
_SAMPLE = 4000


@dataclass(frozen=True, eq=False)
class Partition:
    """The clusters for one K."""

    k: int
    labels: Integers
    indices: QualityIndices


def sweep(
    latents: ArrayLike,
    ks: Iterable[int] = PAPER_KS,
    *,
    method: Method = _ONE_RUN,
    weights: Floats | None = None,
    space: Floats | None = None,
    scored: Flags | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> list[Partition]:
    """Cluster the same points with each of several values of K, and score each result.

    Args:
        latents: The points, a row each.
        ks: The values of K; by default 2 to 29.
        method: Its `clusterer` and `restarts` are used; by default, one run of k-medoids.
        weights: A weight for each row. Only k-medoids uses them.
        space: Other coordinates for the same rows, in which to measure the indices.
        scored: Which rows count for the indices; by default, all.
        seed: Seeds each search.
        executor: Gets one call for each K. It changes no result.

    Returns:
        For each of `ks` in order, its `k`, `labels` and `indices`.

    Raises:
        InputError: `ks` is empty, or holds a K below 1 or above the number of rows.
        ValueError: `latents` is not a table of finite numbers.
    """
    points, counts = check_array(latents, dtype=[np.float64, np.float32]), list(ks)
    if not counts or not 1 <= min(counts) <= max(counts) <= len(points):
        raise InputError(f"Give one or more values of K from 1 to {len(points):,}, not {counts}.")
    one = partial(partition, points, method=method, seed=seed, weights=weights)
    labelings = list(executor.map(one, counts) if executor else map(one, counts))
    rows = slice(None) if scored is None else scored
    space = points if space is None else space
    scores = score(space[rows], [labels[rows] for labels in labelings])
    return [Partition(*found) for found in zip(counts, labelings, scores, strict=True)]


def choose_k(
    latents: Floats,
    inputs: Inputs,
    copies: Integers,
    method: Method,
    seed: int,
    executor: Executor | None,
) -> int:
    """The K with the best silhouette on a sample, plus one for each clear gap inside a cluster.

    Routes nest, lanes within directions, and the silhouette prefers a coarse level.
    Tracks that are the same have the same number in `copies`.
    """
    sample = np.random.default_rng(seed).permutation(len(latents))[:_SAMPLE]
    most = min(len(np.unique(copies[sample])), len(sample) - 1)
    ks = [k for k in PAPER_KS if k <= most]
    if not ks:
        return 1

    def merit(found: Partition) -> float:
        width = found.indices["silhouette"]
        return -math.inf if width is None else width + _FINER * math.log(found.k)

    quick = method if method.preset == "paper" else replace(method, restarts=1)
    # One far stray in a cluster would spoil the silhouette of all its members.
    points, weights, scored = latents[sample], inputs.weights[sample], inputs.whole[sample]
    partitions = sweep(
        points, ks, method=quick, weights=weights, scored=scored, seed=seed, executor=executor
    )
    best = max(partitions, key=merit)
    if inputs.own is None:
        return best.k
    whole = sample[scored]
    clusters = (whole[members] for members in members_of(best.labels[scored]))
    gaps = sum(_gaps(latents[cluster], inputs.own[cluster], seed) for cluster in clusters)
    return min(best.k + gaps, max(ks))


def _gaps(latents: Floats, own: Floats, seed: int) -> int:
    """How often a cluster can be cut in two along a clear gap."""
    if len(np.unique(latents, axis=0)) < 2:
        return 0
    first = partition(latents, 2, _ONE_RUN, seed) == 0
    if not are_apart(own[first], own[~first]):
        return 0
    return 1 + sum(_gaps(latents[half], own[half], seed) for half in (first, ~first))
