"""The paper's three indices, for many labelings of the same points at once."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score

from fedtrail.clustering.arrays import Floats, Integers, blocks, distances

SAMPLE = 5000  # The silhouette is quadratic, so beyond this many points it is that of a sample.

_OTHERS = {"davies_bouldin": davies_bouldin_score, "calinski_harabasz": calinski_harabasz_score}

QualityIndices = dict[str, float | None]


def score(points: Floats, labelings: Sequence[Integers]) -> list[QualityIndices]:
    """Each labeling's indices; None with one cluster, or with every point in one of its own."""
    points = points - points.mean(axis=0, dtype=np.float64)
    sample = np.random.default_rng(0).permutation(len(points))[:SAMPLE]
    widths = _silhouettes(points[sample], [labels[sample] for labels in labelings])
    scores: list[QualityIndices] = [{"silhouette": width} for width in widths]
    for found, labels in zip(scores, labelings, strict=True):
        defined = _is_defined(labels)
        for name, index in _OTHERS.items():
            found[name] = float(index(points, labels)) if defined else None
    return scores


def _is_defined(labels: Integers) -> bool:
    return 1 < len(np.unique(labels)) < len(labels)


def _silhouettes(points: Floats, labelings: list[Integers]) -> list[float | None]:
    """Each block of distances is worked out once, and summed by every labeling's clusters."""
    dense = [np.unique(labels, return_inverse=True)[1] for labels in labelings]
    sizes = [np.bincount(labels) for labels in dense]
    starts = np.cumsum([0, *map(len, sizes)])
    members = np.zeros((len(points), starts[-1]))
    for labels, start in zip(dense, starts, strict=False):
        members[np.arange(len(points)), start + labels] = 1
    sums = np.empty_like(members)
    for block in blocks(len(points), len(points), 1 << 21):
        table = distances(points[block], points)
        np.fill_diagonal(table[:, block], 0)
        sums[block] = table @ members
    return list(map(_silhouette, np.hsplit(sums, starts[1:-1]), dense, sizes))


def _silhouette(sums: Floats, labels: Integers, sizes: Integers) -> float | None:
    if not _is_defined(labels):
        return None
    own = np.arange(len(labels)), labels
    within = sums[own] / np.maximum(sizes[labels] - 1, 1)
    means = sums / sizes
    means[own] = np.inf
    between = means.min(axis=1)
    widths = (between - within) / np.maximum(np.maximum(within, between), 1e-300)
    return float(np.mean(widths * (sizes[labels] > 1)))
