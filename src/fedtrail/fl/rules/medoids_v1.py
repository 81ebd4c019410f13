"""The k-medoids rule that goes on the record. docs/clustering.md specifies it.

Every value is an exact integer. Matrix products run in float64, but on integers whose sums stay
below 2^53, so their order cannot matter. A distance is below 2^21, a weight at most 2^20 and the
count below 2^18, so weighted sums of distances fit in int64.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.fl.rules.stages import MedoidsRule

MAX_POINTS = 200_000
MAX_DIMENSIONS = 1024
MAX_WEIGHT = 1 << 20
MAX_CLUSTERS = 1000

_SAMPLE = 1500
_LARGEST_AUTOMATIC_K = 29
_SWAPS = 16
_PASSES = 2
_CANDIDATES = 32
_ONE = 1 << 16  # a silhouette of 1
_FAR = 1 << 21  # beyond any distance
_BLOCK = 1024  # rows at a time; bounds memory and changes no result

Points = NDArray[np.int16]
Integers = NDArray[np.int64]


def medoids_v1(points: Points, weights: Integers, k: int | None, seed: int) -> Integers:
    """The rising indices of at most `k` medoids, the same on any machine.

    Fewer than `k` come back only if the points, or the sample of many, hold fewer distinct ones.

    Args:
        points: A row for each group mean.
        weights: Each group's size.
        k: The number of clusters. With None, it is chosen by the silhouette.
        seed: Chooses the sample, where there are many points.

    Raises:
        InputError: An argument is past one of this file's limits.
    """
    _check(points, weights, k)
    if len(points) == 0:
        return np.zeros(0, np.int64)
    sample, counts = _sample(weights, seed)
    search = _Search(_distances(points[sample], points[sample]), counts)
    medoids = sample[_choose(search) if k is None else _reach(search, k)]
    if len(points) > _SAMPLE:
        for _ in range(_PASSES):
            medoids = _recentre(points, weights, medoids)
    return np.sort(medoids)


RULE = MedoidsRule(medoids_v1)


def nearest_v1(points: Points, medoids: Points) -> Integers:
    """For each point, the position of its nearest medoid; the first of those equally near."""
    labels = np.zeros(len(points), np.int64)
    for block in _blocks(len(points)):
        labels[block] = _distances(points[block], medoids).argmin(axis=1)
    return labels


def _check(points: Points, weights: Integers, k: int | None) -> None:
    if points.dtype != np.int16 or points.ndim != 2:
        raise InputError("The points to cluster must be an int16 matrix, a row a point.")
    if len(points) > MAX_POINTS or not 1 <= points.shape[1] <= MAX_DIMENSIONS:
        raise InputError(
            f"Cannot cluster {len(points):,} points of {points.shape[1]:,} values on the record. "
            f"The limits are {MAX_POINTS:,} points of 1 to {MAX_DIMENSIONS:,} values."
        )
    if (
        weights.dtype != np.int64
        or weights.shape != (len(points),)
        or ((weights < 1) | (weights > MAX_WEIGHT)).any()
    ):
        raise InputError(f"Each point needs one int64 weight from 1 to {MAX_WEIGHT:,}.")
    if k is not None and not 1 <= k <= MAX_CLUSTERS:
        raise InputError(f"K is {k}. Choose a number from 1 to {MAX_CLUSTERS:,}.")


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def _distances(rows: Points, columns: Points) -> Integers:
    """Euclidean distances, rounded down. IEEE 754 square roots are exact enough below 2^52."""
    a, b = rows.astype(np.float64), columns.astype(np.float64)
    squares = a @ (-2 * b).T
    squares += (a * a).sum(axis=1)[:, None]
    squares += (b * b).sum(axis=1)
    distances: Integers = np.sqrt(squares, out=squares).astype(np.int64)
    return distances


def _sample(weights: Integers, seed: int) -> tuple[Integers, Integers]:
    """Rising indices and their weights: all points, or evenly spaced draws from a shuffle."""
    if len(weights) <= _SAMPLE:
        return np.arange(len(weights)), weights
    stream = hashlib.shake_256(f"fedtrail medoids v1 {seed}".encode()).digest(8 * len(weights))
    order = np.argsort(np.frombuffer(stream, "<u8"), kind="stable")
    ends = np.cumsum(weights[order])
    draws = (2 * np.arange(_SAMPLE) + 1) * ends[-1] // (2 * _SAMPLE)
    return np.unique(order[np.searchsorted(ends, draws, side="right")], return_counts=True)


class _Search:
    """Adds medoids one at a time, and makes the best swaps after each.

    `_added[c]` is the loss once c is added, and `_added[c] + _removed[m, c]` the loss once c
    replaces medoid m. A move changes few points' two nearest medoids, so only their share of
    these tables is worked out again.
    """

    def __init__(self, distances: Integers, weights: Integers) -> None:
        count = len(weights)
        self.medoids: list[int] = []
        self._distances, self._weights = distances, weights
        self._label = np.zeros(count, np.int64)
        self._near, self._second = np.full((2, count), _FAR, np.int64)
        self._added = weights @ distances
        self._removed = np.zeros((min(count, MAX_CLUSTERS), count), np.int64)

    def grow(self) -> bool:
        """Add one medoid, unless every point already lies on one."""
        if not self._near.any():
            return False
        self.medoids.append(int(self._added.argmin()))
        self._assign()
        for _ in range(_SWAPS):
            losses = self._removed[: len(self.medoids)] + self._added
            slot, point = divmod(int(losses.argmin()), len(self._weights))
            if losses[slot, point] >= self._weights @ self._near:
                break
            self.medoids[slot] = point
            self._assign()
        return True

    def silhouette(self) -> int:
        """The weighted mean silhouette, in units of 1/_ONE; a point alone scores 0."""
        slots, points = len(self.medoids), np.arange(len(self._weights))
        if slots == 1:
            return 0
        members = [self._label == slot for slot in range(slots)]
        sums = np.stack([self._weighted(self._weights[m], self._distances[m]) for m in members])
        sizes = np.array([self._weights[m].sum() for m in members])
        others = sizes[self._label] - self._weights
        own = sums[self._label, points] // np.maximum(others, 1)
        means = sums // sizes[:, None]
        means[self._label, points] = _FAR
        other = means.min(axis=0)
        scores = (other - own) * _ONE // np.maximum(np.maximum(own, other), 1)
        return int(self._weights @ (scores * (others > 0)) // self._weights.sum())

    def _assign(self) -> None:
        table, points = self._distances[self.medoids], np.arange(len(self._weights))
        label = table.argmin(axis=0)
        near = table[label, points]
        table[label, points] = _FAR
        second = table.min(axis=0)
        moved = (label != self._label) | (near != self._near) | (second != self._second)
        self._tally(np.flatnonzero(moved), -1)
        self._label, self._near, self._second = label, near, second
        self._tally(np.flatnonzero(moved), +1)

    def _tally(self, points: Integers, sign: int) -> None:
        for slot in np.unique(self._label[points]):
            rows = points[self._label[points] == slot]
            table, weights = self._distances[rows], sign * self._weights[rows]
            without = self._weighted(
                weights, np.minimum(table, self._second[rows, None], out=table)
            )
            kept = self._weighted(weights, np.minimum(table, self._near[rows, None], out=table))
            self._added += kept
            self._removed[slot] += without - kept

    @staticmethod
    def _weighted(weights: Integers, table: Integers) -> Integers:
        sums: Integers = np.einsum("i,ij->j", weights, table)  # Quicker than @ on integers.
        return sums


def _reach(search: _Search, k: int) -> list[int]:
    while len(search.medoids) < k and search.grow():
        pass
    return search.medoids


def _choose(search: _Search) -> list[int]:
    """The medoids with the best silhouette, after a bonus of about ln(K) / 5 for finer ones."""
    merits, found, bonus = [], [], 0
    while len(search.medoids) < _LARGEST_AUTOMATIC_K and search.grow():
        bonus += _ONE // (5 * len(search.medoids))
        silhouette = search.silhouette()
        merits.append(silhouette + bonus if silhouette > 0 else 0)
        found.append(search.medoids.copy())
    return found[merits.index(max(merits))]


def _recentre(points: Points, weights: Integers, medoids: Integers) -> Integers:
    """Replace each medoid by the best of the members that lie nearest to its cluster's mean."""
    labels = nearest_v1(points, points[medoids])
    better = medoids.copy()
    for slot, medoid in enumerate(medoids):
        members = np.flatnonzero(labels == slot)
        parts = [members[block] for block in _blocks(len(members))]
        total = np.sum([weights[part] @ points[part].astype(np.float64) for part in parts], axis=0)
        mean = (total.astype(np.int64) // weights[members].sum()).astype(np.int16)[None]
        offsets = np.concatenate([_distances(points[part], mean)[:, 0] for part in parts])
        candidates = np.r_[medoid, members[np.argsort(offsets, kind="stable")[:_CANDIDATES]]]
        losses = [weights[part] @ _distances(points[part], points[candidates]) for part in parts]
        better[slot] = candidates[np.sum(losses, axis=0).argmin()]
    return better
