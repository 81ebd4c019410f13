"""Better groups for an owner whose tracks follow routes.

Joining each small group to its nearest hides a rare route inside a busy one, and leaves a busy one
in many parts. Here three vehicles on a rare route can take two from a route that can spare them,
rare routes can share a group, and the parts of a busy route are joined.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from fedtrail.clustering.arrays import Floats, Integers
from fedtrail.clustering.privacy import group_means, trimmed, vehicle_shares

_TRIES, _ITERATIONS = 150, 3
_MOST_JOINED = 5000  # groups; joining needs the distance between every two


class _Grouping(NamedTuple):
    groups: Integers
    centres: Floats
    gaps: Floats  # from each track to its group's centre, times its share of its vehicle


def regroup(
    rows: Floats, vehicles: Integers, groups: Integers, min_group: int, price: float
) -> Integers:
    """Groups of at least `min_group` distinct vehicles that lie closer around their means.

    The search starts from `groups`, and opens, closes or moves one at a time. A group must save
    `price` in summed distances, so a busy route is not cut into many small groups.
    """
    vehicles = np.unique(vehicles, return_inverse=True)[1]
    most, kept = (vehicles.max() + 1) // min_group, groups >= 0
    if groups.max() >= most:  # Vehicles are in several groups, which the search cannot arrange.
        return groups
    rng = np.random.default_rng(0)  # The same file must always give the same groups.
    best = _settle(rows, vehicles, group_means(rows[kept], vehicles[kept], groups[kept]), min_group)
    for move in rng.choice(["open", "close", "move"], _TRIES):
        centres = best.centres
        if move != "open":
            centres = np.delete(centres, rng.integers(len(centres)), axis=0)
        if move != "close" and best.gaps.any():
            centres = np.vstack([centres, rng.choice(rows, p=best.gaps / best.gaps.sum())])
        if 0 < len(centres) <= most:
            tried = _settle(rows, vehicles, centres, min_group)
            best = min(best, tried, key=lambda g: g.gaps.sum() + price * len(g.centres))
    return trimmed(rows, vehicles, best.groups, min_group)


def joined(rows: Floats, vehicles: Integers, groups: Integers, within: float) -> Integers:
    """The groups, with those joined whose means all lie within this distance of each other.

    They are on one route. Their common mean is more exact, and says less about any one vehicle.
    """
    kept = groups >= 0
    centres = group_means(rows[kept], vehicles[kept], groups[kept])
    if not 1 < len(centres) <= _MOST_JOINED:
        return groups
    larger = fcluster(linkage(centres, "complete"), within, "distance") - 1
    return np.where(kept, larger[groups], -1).astype(np.int64)


def _settle(rows: Floats, vehicles: Integers, centres: Floats, min_group: int) -> _Grouping:
    """k-means, in which each centre has `min_group` places and a vehicle can fill only one."""
    for _ in range(_ITERATIONS):
        table = cdist(rows, centres)
        groups, detours = table.argmin(axis=1), table - table.min(axis=1, keepdims=True)
        least = np.full((vehicles.max() + 1, len(centres)), np.inf)
        np.minimum.at(least, vehicles, detours)
        chosen, places = linear_sum_assignment(np.repeat(least, min_group, axis=1))
        owed = np.full(len(least), -1)
        owed[chosen] = places // min_group
        # Of a vehicle's tracks, the one that is nearest to its place goes there.
        goal = owed[vehicles]
        goes = (goal >= 0) & (detours[np.arange(len(rows)), goal] == least[vehicles, goal])
        groups[goes] = goal[goes]
        centres = group_means(rows, vehicles, groups)
    gaps = np.linalg.norm(rows - centres[groups], axis=1) * vehicle_shares(vehicles)
    return _Grouping(groups, centres, gaps)
