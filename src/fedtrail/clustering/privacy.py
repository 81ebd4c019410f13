"""What leaves a participant: means of groups of vehicles, turned by a secret, as int16."""

import hashlib

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import ndtri

from fedtrail.clustering.arrays import Floats, Integers, members_of, weighted_quantile
from fedtrail.errors import InputError

MIN_GROUP = 5

_DETAIL = 8  # int16 steps that the differences within a route should span
_FAR = 3  # times the median distance of a group's tracks from its middle
_LONGEST = 32_000  # int16 steps; no rotation can then take a value out of range


def form_groups(latents: Floats, vehicles: Integers, min_group: int) -> Integers:
    """A group for each track, of at least `min_group` distinct vehicles; -1 for none.

    Every group that is too small joins its nearest one, until none is. So a route with enough
    vehicles of its own is never cut up to fill other groups. A track that is far from the rest of
    its group is then left out, where the group can spare it: it would only shift the mean.
    """
    if len(np.unique(vehicles)) < min_group:
        return np.full(len(latents), -1)
    groups = np.unique(latents, axis=0, return_inverse=True)[1].ravel()
    while True:
        count = groups.max() + 1
        small = np.flatnonzero(np.bincount(_members(groups, vehicles)[1]) < min_group)
        if len(small) == 0:
            return trimmed(latents, vehicles, groups.astype(np.int64), min_group)
        centres = group_means(latents, vehicles, groups)
        found = KDTree(centres).query(centres[small], k=2, eps=0.2)[1]
        nearest = np.where(found[:, 0] == small, found[:, 1], found[:, 0])
        links = sparse.coo_array((np.ones(len(small)), (small, nearest)), shape=(count, count))
        groups = connected_components(links, directed=False)[1][groups]


def group_means(latents: Floats, vehicles: Integers, groups: Integers) -> Floats:
    """Each group's mean, in which a vehicle counts once however many tracks it has there."""
    rows, _, group_of_row = vehicle_means(latents, vehicles, groups)
    return _means(rows, group_of_row)


def vehicle_means(
    latents: Floats, vehicles: Integers, groups: Integers
) -> tuple[Floats, Integers, Integers]:
    """The mean of each vehicle's tracks in each of its groups, then that vehicle and that group."""
    vehicle, group, member_of_track = _members(groups, vehicles)
    return _means(latents, member_of_track), vehicle, group


def vehicle_shares(vehicles: Integers) -> Floats:
    """A weight for each row, such that the rows of one vehicle add up to 1."""
    return 1 / np.bincount(vehicles)[vehicles]


def rotation(secret: bytes, size: int) -> Floats:
    """An orthogonal matrix drawn uniformly by the secret, and by no library's random stream."""
    if len(secret) != 32:
        raise InputError(f"The rotation secret has {len(secret)} bytes. It must have 32.")
    stream = hashlib.shake_256(b"fedtrail rotation v1" + secret).digest(4 * size * size)
    normal = ndtri((np.frombuffer(stream, "<u4") + 0.5) / 2**32).reshape(size, size)
    q, r = np.linalg.qr(normal)
    matrix: Floats = q * np.sign(np.diag(r))
    return matrix


def magnified(latents: Floats, detail: float, reach: float) -> Floats:
    """The latents, with two more columns for each if int16 could not resolve a gap of `detail`.

    No 16 bits hold both a lane's width and the way to another town. So, like a clock's minute
    hand, the extra columns turn many times over that way, and near points lie further apart.
    """
    step = reach / _LONGEST
    if not 0 < detail < _DETAIL * step:
        return latents
    radius = reach / 2 / np.sqrt(latents.shape[1])
    angles = latents * (2 * _DETAIL * step / detail / radius)
    return np.hstack([latents, radius * np.cos(angles), radius * np.sin(angles)])


def quantise(latents: Floats, reach: float) -> NDArray[np.int16]:
    """Latents in int16 steps. One further than `reach` from the origin is drawn in to it."""
    lengths = np.linalg.norm(latents, axis=1, keepdims=True)
    steps: NDArray[np.int16] = np.rint(latents * _LONGEST / lengths.clip(reach)).astype(np.int16)
    return steps


def trimmed(latents: Floats, vehicles: Integers, groups: Integers, min_group: int) -> Integers:
    """The groups, with -1 for each track that is far from its group and can be spared."""
    kept = groups.copy()
    shares = vehicle_shares(_members(groups, vehicles)[2])
    for tracks in members_of(groups):
        middle = weighted_quantile(latents[tracks], shares[tracks], 0.5)
        gaps = np.linalg.norm(latents[tracks] - middle, axis=1)
        order = gaps.argsort()
        firsts = np.sort(np.unique(vehicles[tracks[order]], return_index=True)[1])
        needed = gaps[order[firsts[min_group - 1]]]
        usual = float(weighted_quantile(gaps, shares[tracks], 0.5))
        kept[tracks[gaps > max(needed, _FAR * usual)]] = -1
    return kept


def _members(groups: Integers, vehicles: Integers) -> tuple[Integers, Integers, Integers]:
    """The vehicle and the group of each distinct pair of them, and each track's pair."""
    width = int(vehicles.max()) + 1
    codes = groups.astype(np.int64) * width + vehicles
    pairs, pair_of_track = np.unique(codes, return_inverse=True)
    return pairs % width, pairs // width, pair_of_track


def _means(rows: Floats, groups: Integers) -> Floats:
    sums = np.column_stack([np.bincount(groups, column) for column in rows.T])
    return sums / np.bincount(groups)[:, None]
