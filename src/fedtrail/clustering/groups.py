"""An owner's tracks as groups of vehicles, from which everything that it sends is computed."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial import KDTree

from fedtrail.clustering.arrays import Flags, Floats, Integers, weighted_quantile
from fedtrail.clustering.features import FEATURES, Features, describe, paths_of, stretch
from fedtrail.clustering.paths import WAYPOINTS
from fedtrail.clustering.privacy import form_groups, group_means, vehicle_means, vehicle_shares
from fedtrail.clustering.regrouping import joined, regroup

_COMPARED = 16  # Tracks are grouped by their coarsest features.
_MANY = 100  # vehicles; among fewer, a lone track may be on a route that other owners have
_MANY_FRAGMENTS = 0.2  # of the tracks; fewer may be a small owner's tracks on short routes
_FEW = 300  # vehicles; with more, a route that matters has enough for a group of its own
_JOIN = 0.4  # of the scatter, within which two groups are on one route
_ON_ROUTES = 0.8  # the usual track's weight, which is 1 where it has close company
_FAR = 10  # times the distance from the middle within which nine vehicles in ten stay
_VEHICLES_A_COEFFICIENT, _MOST_FULL = 30, 8
_FALL = 1 / (1 + np.arange(WAYPOINTS) ** 2)  # A route's tracks differ less in finer coefficients.


@dataclass(frozen=True, eq=False)
class Groups:
    """A row a group. With too few vehicles there is none."""

    means: Floats  # of the features; each of the group's vehicles counts once
    sizes: Integers  # distinct vehicles
    weights: Floats  # Each vehicle has a weight of 1, and splits it among its groups.
    spread: Floats  # (FEATURES, FEATURES): how vehicles on one route differ


def assign(features: Features, vehicles: Integers, min_group: int) -> Integers:
    """A group of at least `min_group` distinct vehicles for each track; -1 for none.

    No model has a say. So the groups are the same in every round, and comparing two rounds shows
    no vehicle that one of them lacks.
    """
    chosen = np.ones(len(vehicles), np.bool_)
    groups = np.full(len(vehicles), -1)
    if len(np.unique(vehicles)) < min_group:
        return groups
    # Groups of fragments or strays would stand for no route, and take medoids from those that do.
    if (
        features.fragment.mean() > _MANY_FRAGMENTS
        and len(np.unique(vehicles[~features.fragment])) >= min_group
    ):
        chosen = ~features.fragment
    if len(np.unique(vehicles[~features.stray])) >= _MANY and (
        len(np.unique(vehicles[features.whole])) >= min_group
    ):
        chosen = features.whole
    far = is_far(features.own, vehicle_shares(vehicles))
    if len(np.unique(vehicles[far])) < min_group <= len(np.unique(vehicles[chosen & ~far])):
        chosen &= ~far
    matrix = stretch(_cut_down(features.spread, vehicles))[:, :_COMPARED]
    rows, vehicles = features.smooth[chosen] @ matrix, vehicles[chosen]
    found = form_groups(rows, vehicles, min_group)
    # Where tracks share no routes, as in a city, closer groups would only give more of each away.
    company = weighted_quantile(features.weights[chosen], vehicle_shares(vehicles), 0.5)
    if company > _ON_ROUTES and (count := len(np.unique(vehicles))) >= 2 * min_group:
        own = features.own[chosen] @ matrix
        # How far a track usually is from its second-nearest.
        scatter = float(np.median(KDTree(own).query(own[:: 1 + len(own) // 1000], k=[3])[0]))
        if count < _FEW:
            found = regroup(rows, vehicles, found, min_group, price=scatter)
        found = joined(rows, vehicles, found, _JOIN * scatter)
    groups[chosen] = found
    return groups


def summary(features: Features, vehicles: Integers, groups: Integers) -> Groups:
    """What may be known of the groups that `assign` gave."""
    kept = groups >= 0
    if not kept.any():
        none = np.zeros(0, np.int64)
        return Groups(features.own[:0], none, np.zeros(0), np.zeros((FEATURES, FEATURES)))
    # Not the smoothed features: smoothing mixes tracks unevenly, so one vehicle could dominate.
    tracks = features.own[kept], vehicles[kept], groups[kept]
    rows, vehicle, group = vehicle_means(*tracks)
    shares = vehicle_shares(vehicle)
    spread = describe(paths_of(rows), np.zeros(2), 1.0, shares).spread
    sizes, weights = np.bincount(group), np.bincount(group, shares).astype(np.float64)
    return Groups(group_means(*tracks), sizes, weights, _cut_down(spread, vehicle))


def is_far(rows: Floats, weights: Floats) -> Flags:
    """The odd rows from far away, such as a wrong GPS fix gives, which would set the scale."""
    gaps = np.linalg.norm(rows - weighted_quantile(rows, weights, 0.5), axis=1)
    # With few vehicles, the furthest one must not be its own measure.
    share = 0.9 * max(0.0, 1 - 1 / weights.sum())
    far: Flags = gaps > _FAR * weighted_quantile(gaps, weights, share)
    return far


def _cut_down(spread: Floats, vehicles: Integers) -> Floats:
    """The spread in full for one coefficient in 30 vehicles; the finer ones share a 2 × 2 block.

    In full, the covariance of a few gaps would span the very tracks that they join.
    """
    full = min(_MOST_FULL, len(np.unique(vehicles)) // _VEHICLES_A_COEFFICIENT)
    end, fall = 1 + 2 * full, _FALL[full:] / _FALL[full:].sum()
    shared = np.einsum("iaib->ab", spread[end:, end:].reshape(len(fall), 2, len(fall), 2))
    cut: Floats = block_diag(spread[0, 0], spread[1:end, 1:end], np.kron(np.diag(fall), shared))
    return cut
