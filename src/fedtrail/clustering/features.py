"""The vector that describes a track, and the stretch that makes its distances meaningful."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct

from fedtrail.clustering.arrays import Flags, Floats
from fedtrail.clustering.fragments import find_fragments
from fedtrail.clustering.neighbours import Neighbours, find_neighbours
from fedtrail.clustering.paths import WAYPOINTS, Paths

FEATURES = 1 + 2 * WAYPOINTS
FRAGMENT_WEIGHT = 0.3

_PACE = 0.01  # the share of a usual track's length that a pace e times slower counts as
_STEPS = 20
_OWN = 0.05  # of a track's own features is kept, so that different tracks stay different
_SPREAD_TRACKS, _SPREAD_NEIGHBOURS = 4000, 4
_OWN_SPREAD = 0.15  # Smoothing clumps a route, so clumps differ more than their members do.
_LOOSE = 0.06  # of a track's length; the spread from which routes count as loose
_FINE = 6  # This coefficient counts half, and finer ones less: they are mostly jitter.
_FLOOR = 0.002  # of the largest spread, so no direction is stretched over 23 times another


@dataclass(frozen=True, eq=False)
class Features:
    """A row a track: its pace, then its waypoints' cosine coefficients from coarse to fine."""

    paths: Paths
    centre: Floats  # metres; positions count from here
    unit: float  # metres; and in these lengths
    own: Floats
    smooth: Floats  # averaged with the tracks on the same route
    spread: Floats  # (FEATURES, FEATURES): how tracks on one route differ
    weights: Floats  # which keep strays and fragments from taking the routes' clusters
    stray: Flags  # fits no route
    fragment: Flags  # follows a part of a route

    @property
    def whole(self) -> Flags:
        """The tracks that show a route from end to end."""
        return ~(self.stray | self.fragment)


def describe(paths: Paths, centre: Floats, unit: float, shares: Floats | None = None) -> Features:
    """Features with positions counted from `centre`, in lengths of `unit` metres.

    Every track is taken to be whole. `shares` says how much each counts in the spread; by default
    all count alike.
    """
    own = _own(paths, centre, unit)
    smooth = own[:, 1:]
    neighbours = find_neighbours(paths)
    for _ in range(_STEPS):
        smooth = neighbours.likeness @ smooth
    # The pace is not averaged: fast and slow traffic may share a lane.
    smooth = np.column_stack([own[:, 0], smooth + _OWN * (own[:, 1:] - smooth)])
    shares = np.ones(len(own)) if shares is None else shares
    spread = _spread(smooth, neighbours, shares) + _OWN_SPREAD * _spread(own, neighbours, shares)
    fragment = np.zeros(len(own), np.bool_)
    weights, stray = neighbours.weights, neighbours.stray
    return Features(paths, centre, unit, own, smooth, spread, weights, stray, fragment)


def describe_with_fragments(paths: Paths, centre: Floats, unit: float) -> Features:
    """As `describe`, but fragments are marked, and have no say in other tracks' features."""
    fragment = find_fragments(paths)
    whole, own = describe(paths.take(~fragment), centre, unit), _own(paths, centre, unit)
    smooth, weights, stray = own.copy(), np.full(len(own), FRAGMENT_WEIGHT), np.zeros_like(fragment)
    smooth[~fragment], weights[~fragment] = whole.smooth, whole.weights
    stray[~fragment] = whole.stray
    return Features(paths, centre, unit, own, smooth, whole.spread, weights, stray, fragment)


def paths_of(rows: Floats, centre: Floats | float = 0.0, unit: float = 1.0) -> Paths:
    """The paths that have these features."""
    coefficients = rows[:, 1:].reshape(-1, WAYPOINTS, 2) * np.sqrt(WAYPOINTS)
    waypoints = idct(coefficients, axis=1, norm="ortho") * unit + centre
    length = np.linalg.norm(np.diff(waypoints, axis=1), axis=2).sum(axis=1)
    seen = np.ones(waypoints.shape[:2], np.bool_)
    return Paths(waypoints, rows[:, 0] / _PACE, np.where(length < 1e-9, 0, length), seen)


def stretch(spread: Floats) -> Floats:
    """The matrix that, multiplied on the right, evens out `spread`."""
    variances, axes = np.linalg.eigh((spread + spread.T) / 2)
    if variances[-1] < 1e-20:
        return np.eye(len(spread))
    shares = variances.clip(0) / variances[-1]
    matrix: Floats = axes * np.sqrt((1 + _FLOOR) / (shares + _FLOOR)) @ axes.T
    # Where even neighbours differ widely, as in a city, clusters would be mere districts. So the
    # two coefficients that lead from start to end then count up to double.
    matrix[:, 3:5] *= 1 + min(1, variances[-1] / _LOOSE**2)
    matrix[:, 1:] /= np.repeat(1 + (np.arange(WAYPOINTS) / _FINE) ** 2, 2)
    return matrix


def _own(paths: Paths, centre: Floats, unit: float) -> Floats:
    coefficients = dct((paths.waypoints - centre) / unit, axis=1, norm="ortho") / np.sqrt(WAYPOINTS)
    return np.column_stack([_PACE * paths.pace, coefficients.reshape(len(paths), -1)])


def _spread(rows: Floats, neighbours: Neighbours, shares: Floats) -> Floats:
    """Only usual tracks count: a stray's gaps run across the lanes, and would blur them."""
    chosen = np.flatnonzero(neighbours.usual)[:: max(1, len(rows) // _SPREAD_TRACKS)]
    nearest = neighbours.nearest[chosen, :_SPREAD_NEIGHBOURS]
    gaps = (rows[chosen, None] - rows[nearest])[neighbours.usual[nearest]]
    if len(gaps) == 0:
        return np.zeros((FEATURES, FEATURES))
    sizes = np.linalg.norm(gaps, axis=1, keepdims=True)
    gaps *= np.minimum(1, 2 * np.median(sizes) / (sizes + 1e-30))  # Wide gaps count no more.
    weights = np.repeat(shares[chosen], neighbours.usual[nearest].sum(axis=1))
    gaps *= np.sqrt(weights)[:, None]
    spread: Floats = gaps.T @ gaps / weights.sum()
    return spread
