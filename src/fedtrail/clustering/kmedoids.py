"""k-medoids as a scikit-learn estimator."""

import warnings
from numbers import Integral
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from fedtrail.clustering import search
from fedtrail.clustering.arrays import Floats, Integers, blocks
from fedtrail.errors import InputError

MAX_MATRIX = 20_000  # points; their matrix takes 1.6 GB

_DIRECT = 2600  # Up to this many points, the matrix is the quicker way.
_FLOAT32_LIMIT = 0.01  # Clusters tighter than this share of the data's size need float64.


class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Chooses the `n_clusters` rows that keep the weighted sum of Euclidean distances low.

    It is a scikit-learn estimator. The order of the rows does not matter, and a weight of 2 equals
    a repeated row.

    Args:
        n_clusters: The number of medoids.
        method: "auto" uses FasterPAM on small inputs, and a search without an N × N matrix on
            large ones. "fasterpam" and the paper's "alternate" always build the matrix, so they
            take at most 20,000 distinct rows.
        n_init: The number of runs. The best is kept.
        max_iter: The most iterations of one run.
        random_state: Seeds the runs.

    Attributes:
        labels_: The nearest medoid of each row that was fitted.
        medoid_indices_: The positions of the medoids among those rows.
        cluster_centers_: The medoids themselves.
        inertia_: The weighted sum of distances to the nearest medoid.
        n_iter_: The iterations of the best run.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        method: Literal["auto", "fasterpam", "alternate"] = "auto",
        n_init: int = 1,
        max_iter: int = 100,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the medoids. Warns if fewer than `n_clusters` rows are distinct.

        Args:
            X: The points, a row each.
            y: Ignored.
            sample_weight: A weight of 0 or more for each row. A row of weight 0 is never a medoid.

        Returns:
            This estimator.

        Raises:
            ValueError: A parameter or a value is not valid, fewer than `n_clusters` rows have a
                weight, or the rows are too many for the method.
        """
        for name in "n_clusters", "n_init", "max_iter":
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        if self.method not in ("auto", "fasterpam", "alternate"):
            raise InputError(f"method is {self.method!r}. Use auto, fasterpam or alternate.")
        rows = validate_data(self, X, dtype=[np.float64, np.float32])
        weights = _weights(sample_weight, len(rows))
        usable = np.flatnonzero(weights)
        if len(usable) < self.n_clusters:
            raise InputError(
                f"n_samples={len(usable)} (of weight above 0) should be >= "
                f"n_clusters={self.n_clusters}. Ask for fewer clusters."
            )
        distinct, totals = _distinct(rows, weights, usable)
        if len(distinct) > self.n_clusters:
            medoids = distinct[self._search(rows, distinct, totals)]
        else:
            medoids = np.r_[distinct, np.setdiff1d(usable, distinct)][: self.n_clusters]
            self.n_iter_ = 1
        if len(distinct) < self.n_clusters:
            message = f"Only {len(distinct)} points are distinct, so some clusters are empty."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.medoid_indices_, self.cluster_centers_ = medoids, rows[medoids]
        self._n_features_out = self.n_clusters
        self.labels_, near = self._nearest(rows)
        self.inertia_ = float(weights @ near)
        return self

    def predict(self, X: ArrayLike) -> Integers:
        """The nearest medoid of each row."""
        return self._nearest(self._checked(X))[0]

    def transform(self, X: ArrayLike) -> Floats:
        """The distance from each row to each medoid."""
        table: Floats = cdist(self._checked(X), self.cluster_centers_)
        return table

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the weighted sum of distances to the nearest medoid."""
        near = self._nearest(self._checked(X))[1]
        return -float(_weights(sample_weight, len(near)) @ near)

    def _checked(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows: Floats = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return rows

    def _search(self, rows: Floats, distinct: Integers, weights: Floats) -> Integers:
        count, k = len(distinct), int(self.n_clusters)
        direct = self.method != "auto" or count <= max(_DIRECT, 20 * k)
        if direct and count > MAX_MATRIX:
            raise InputError(
                f"{count:,} points are too many for a matrix of distances; the limit is "
                f"{MAX_MATRIX:,}. Use the default k-medoids with at most {count // 20 - 1:,} "
                "clusters, or a sample."
            )
        seeds = check_random_state(self.random_state).randint(2**31, size=self.n_init).tolist()
        for precision in np.float32, np.float64:
            points = _centred(rows, distinct, precision)
            if direct:
                found = search.on_matrix(points, weights, k, seeds, self.max_iter, self.method)
            else:
                runs = (search.without_matrix(points, weights, k, s, self.max_iter) for s in seeds)
                found = min(runs, key=lambda run: run.loss)
            size = weights @ np.sqrt(np.einsum("ij,ij->i", points, points))
            if found.loss > _FLOAT32_LIMIT * size:
                break
        self.n_iter_ = max(1, found.iterations)
        return np.sort(found.medoids)

    def _nearest(self, rows: Floats) -> tuple[Integers, Floats]:
        centres = self.cluster_centers_.astype(np.float64)
        middle = np.median(centres, axis=0)
        labels, near = np.empty(len(rows), np.int64), np.empty(len(rows))
        for block in blocks(len(rows), rows.shape[1], 1 << 16):
            part = rows[block] - middle
            best, rough = search.assign(part, centres - middle)
            # A matrix product loses distances that are tiny beside the points' own lengths.
            close = np.flatnonzero(rough**2 < 1e-6 * np.einsum("ij,ij->i", part, part))
            table = cdist(rows[block][close], centres)
            best[close], rough[close] = table.argmin(axis=1), table.min(axis=1)
            labels[block], near[block] = best, rough
        return labels, near


def _weights(sample_weight: ArrayLike | None, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    weights: Floats = check_array(
        np.full(count, sample_weight) if np.isscalar(sample_weight) else sample_weight,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (count,):
        raise InputError(f"sample_weight has shape {weights.shape}. Give {count} weights.")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least one that is above 0.")
    return weights


def _distinct(rows: Floats, weights: Floats, usable: Integers) -> tuple[Integers, Floats]:
    """One index and the total weight of each distinct row, in the order of their hashes."""
    odd = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(rows), np.uint64)
    for block in blocks(len(rows), rows.shape[1], 1 << 15):
        bits = np.add(rows[block], 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0.
        bits ^= bits >> 31
        hashes[block] = np.einsum("ij,j->i", bits, odd)
    order = usable[np.argsort(hashes[usable])]
    repeats = np.flatnonzero(hashes[order[1:]] == hashes[order[:-1]]) + 1
    new = np.ones(len(order), bool)
    for block in blocks(len(repeats), rows.shape[1]):
        at = repeats[block]
        new[at] = (rows[order[at]] != rows[order[at - 1]]).any(axis=1)
    starts = np.flatnonzero(new)
    return np.minimum.reduceat(order, starts), np.add.reduceat(weights[order], starts)


def _centred(rows: Floats, chosen: Integers, precision: type[np.floating]) -> Floats:
    """The chosen rows, moved to the origin and scaled so that their squares cannot overflow."""
    middle = np.median(rows[chosen[:31]], axis=0).astype(np.float64)
    size = max(rows.max() - middle.min(), middle.max() - rows.min())
    points = np.empty((len(chosen), rows.shape[1]), precision)
    for block in blocks(len(points), points.shape[1], 1 << 15):
        np.divide(rows[chosen[block]] - middle, size, out=points[block])
    return points
