"""Finding medoids: FasterPAM on few points, and on many a search that needs no N × N matrix.

The large search takes turns at two moves. Sliding free centres to geometric medians is cheap, and
adjusts all clusters at once. Swapping among candidates lets a medoid leave for another cluster.
"""

from typing import NamedTuple

import kmedoids
import numpy as np
from scipy import sparse

from fedtrail.clustering.arrays import Floats, Integers, blocks, distances, members_of
from fedtrail.clustering.swaps import best_swaps

_START = 600  # points on which FasterPAM finds the first medoids
_WORKING = 50_000  # points on which the centres slide
_SWAP_ROWS = 3000  # points on which a swap is judged
_CELLS, _CANDIDATES = 4, 5  # extra cells for each cluster, and candidates from each cell
_FINALISTS = 32
_ROUNDS, _ROUND_GAIN = 4, 1.5e-3  # Both loops end early once the loss falls by less than the gain.
_STEPS, _STEP_GAIN = 12, 3e-4
_SLACK = 1.1  # Sliding goes on while medoids cost at most this many times what medians do.
_OVERSHOOT = 1.9  # Neighbouring clusters hold each other back, so a longer step converges sooner.


class Solution(NamedTuple):
    loss: float
    medoids: Integers
    iterations: int


def on_matrix(
    points: Floats, weights: Floats, k: int, seeds: list[int], max_iter: int, method: str
) -> Solution:
    """The best of one run a seed, by FasterPAM or the paper's "alternate", on shuffled points."""
    table = distances(points, points)
    np.fill_diagonal(table, 0)
    unit = weights.mean()
    weights = (weights / unit).astype(table.dtype)
    starts = [np.random.default_rng(seed).choice(len(table), k, replace=False) for seed in seeds]
    if method == "alternate":
        runs = [_alternate(table, weights, start, max_iter) for start in starts]
    else:
        if (weights != weights[0]).any():
            table *= weights
        # The library reads down columns, and charges each row for its distance to a column.
        swaps = (kmedoids.fasterpam(table.T, start, max_iter, n_cpu=1) for start in starts)
        runs = [Solution(run.loss, run.medoids.astype(np.int64), run.n_iter) for run in swaps]
    best = min(runs, key=lambda run: run.loss)
    return best._replace(loss=unit * best.loss)


def _alternate(table: Floats, weights: Floats, medoids: Integers, max_iter: int) -> Solution:
    """The paper's Algorithm 1. The library's version cannot take weights."""
    everyone, k, iterations = np.arange(len(table)), len(medoids), 0
    while iterations < max_iter:
        iterations += 1
        labels = table[medoids].argmin(axis=0)
        labels[medoids] = np.arange(k)
        costs = sparse.csr_array((weights, (labels, everyone))) @ table
        before, medoids = medoids, np.where(labels == everyone[:k, None], costs, np.inf).argmin(1)
        if (medoids == before).all():
            break
    return Solution(float(table[medoids].min(axis=0) @ weights), medoids, iterations)


class _Clusters(NamedTuple):
    loss: float
    medoids: Integers
    labels: Integers
    near: Floats


def without_matrix(points: Floats, weights: Floats, k: int, seed: int, max_iter: int) -> Solution:
    """Medoids of distinct, centred points, in time and memory that grow in line with N."""
    rng, unit = np.random.default_rng(seed), weights.mean()
    weights = (weights / unit).astype(points.dtype)
    first, shares = _draw(weights, np.ones_like(weights), max(_START, 6 * k + 100), rng)
    medoids = first[on_matrix(points[first], shares, k, [seed], 100, "fasterpam").medoids]
    some, shares, rows = np.arange(len(points)), weights, points
    if len(points) > (working := max(_WORKING, 100 * k)):
        some, shares = _draw(weights, assign(points, points[medoids])[1], working, rng)
        rows = points[some]
    best, bound = _slide(rows, shares, points[medoids])
    # In many dimensions no point lies near a median, and the medians say little about the loss.
    sliding, rounds = best.loss < _SLACK * bound, 0
    while rounds < min(_ROUNDS, max_iter):
        rounds += 1
        before, swapped = best.loss, _swap(rows, shares, best, rng)
        if (swapped != best.medoids).any():
            if sliding:
                new = _slide(rows, shares, rows[swapped])[0]
            else:
                new = _assigned(rows, shares, swapped)
            best = min(best, new, key=lambda clusters: clusters.loss)
        if best.loss >= (1 - _ROUND_GAIN) * before and (rounds > 1 or not sliding):
            break
    if rows is not points:
        best = _assigned(points, weights, some[best.medoids])
    best = _recentre(points, weights, best)
    return Solution(unit * best.loss, best.medoids, rounds)


def assign(points: Floats, centres: Floats) -> tuple[Integers, Floats]:
    """Each point's nearest centre, and its distance."""
    labels, near = np.empty(len(points), np.int64), np.empty(len(points), points.dtype)
    halves, across = np.einsum("ij,ij->i", centres, centres) / 2, np.ascontiguousarray(centres.T)
    for block in blocks(len(points), max(centres.shape)):
        rows = points[block]
        scores = rows @ across
        scores -= halves
        labels[block] = best = scores.argmax(axis=1)
        near[block] = np.einsum("ij,ij->i", rows, rows) - 2 * scores[np.arange(len(rows)), best]
    return labels, np.sqrt(np.abs(near))


def _assigned(points: Floats, weights: Floats, medoids: Integers) -> _Clusters:
    labels, near = assign(points, points[medoids])
    labels[medoids], near[medoids] = np.arange(len(medoids)), 0  # whatever the rounding
    return _Clusters(float(np.sum(weights * near, dtype=np.float64)), medoids, labels, near)


def _draw(
    weights: Floats,
    near: Floats,
    count: int,
    rng: np.random.Generator,
    order: Integers | None = None,
) -> tuple[Integers, Floats]:
    """About `count` points, evenly spaced along `order`, with weights that stand for them all.

    Heavy and far points are likelier, so a small, remote cluster is not missed.
    """
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    order = np.arange(len(weights)) if order is None else order
    cost = weights * near + 1e-30
    chances = count / 3 * (1 / len(weights) + weights / weights.sum() + cost / cost.sum())
    chances = np.minimum(chances, 1, dtype=np.float64)
    drawn = order[np.diff(np.floor(np.cumsum(np.r_[rng.random(), chances[order]]))) > 0]
    return drawn, (weights[drawn] / chances[drawn]).astype(weights.dtype)


def _towards_medians(
    points: Floats, weights: Floats, centres: Floats, labels: Integers, near: Floats
) -> Floats:
    """One step of Weiszfeld's algorithm. The floor frees a centre that sits on a point."""
    pulls = weights / np.maximum(near, 0.2 * near.mean() + 1e-12)
    shape = len(centres), len(points)
    sums = sparse.csc_array((pulls, labels, np.arange(len(points) + 1)), shape=shape) @ points
    totals = np.bincount(labels, pulls, len(centres))[:, None]
    moved: Floats = np.divide(sums, totals, out=centres.copy(), where=totals > 0)
    return moved


def _slide(points: Floats, weights: Floats, centres: Floats) -> tuple[_Clusters, float]:
    """The points nearest to the geometric medians that `centres` slide to; the medians' loss."""
    loss = np.inf
    for step in range(_STEPS):
        labels, near = assign(points, centres)
        before, loss = loss, float(weights @ near)
        hollow = step > 1 and near.min() > near.mean() / 2  # No point would follow a finer step.
        if hollow or loss >= (1 - _STEP_GAIN) * before:
            break
        move = _towards_medians(points, weights, centres, labels, near) - centres
        centres = centres + (_OVERSHOOT if step > 1 else 1) * move
    medoids = np.array([m[0] for m in _nearest_members(labels, near, len(centres)) if len(m)])
    if empty := len(centres) - len(medoids):
        costliest = np.argsort(-weights * near)
        medoids = np.r_[medoids, costliest[~np.isin(costliest, medoids)][:empty]]
    return _assigned(points, weights, medoids), loss


def _swap(
    points: Floats, weights: Floats, clusters: _Clusters, rng: np.random.Generator
) -> Integers:
    """Cut the points into finer cells, whose middles are the candidates and the sample's strata."""
    k = len(clusters.medoids)
    count = max(_SWAP_ROWS, 20 * k)
    spare = _draw(
        weights, clusters.near, _CELLS * k, rng, np.concatenate(members_of(clusters.labels))
    )[0]
    some, shares = _draw(weights, clusters.near, count, rng)
    rows, centres = points[some], points[np.r_[clusters.medoids, spare]]
    for _ in range(2):
        centres = _towards_medians(rows, shares, centres, *assign(rows, centres))
    cells = _nearest_members(*assign(points, centres), len(centres))
    candidates = np.unique(np.concatenate([clusters.medoids, *(c[:_CANDIDATES] for c in cells)]))
    some, shares = _draw(weights, clusters.near, count, rng, np.concatenate(cells))
    table = distances(points[some], points[candidates])
    return candidates[best_swaps(table, shares, np.searchsorted(candidates, clusters.medoids))]


def _recentre(points: Floats, weights: Floats, clusters: _Clusters) -> _Clusters:
    """In each cluster, take the member near the median with the least summed distance."""
    medoids = clusters.medoids.copy()
    centres = _towards_medians(points, weights, points[medoids], clusters.labels, clusters.near)
    for slot, members in enumerate(members_of(clusters.labels)):
        parts = [members[block] for block in blocks(len(members), points.shape[1])]
        offsets = np.concatenate([assign(points[p], centres[slot, None])[1] for p in parts])
        finalists = np.r_[medoids[slot], members[np.argsort(offsets)[:_FINALISTS]]]
        losses = [distances(points[finalists], points[p]) @ weights[p] for p in parts]
        medoids[slot] = finalists[np.sum(losses, axis=0).argmin()]
    return _assigned(points, weights, medoids)


def _nearest_members(labels: Integers, near: Floats, count: int) -> list[Integers]:
    """Each cluster's members, nearest first."""
    order = np.argsort(labels + near / np.float64(2 * near.max() + 1e-30))
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])
