"""Which tracks take the same route.

Two tracks in one lane can start 50 m apart while the next lane is 3.6 m away. So a gap across the
direction of travel counts in full, and a gap along it hardly at all, until it nears the track's
length. Every constant is a share of the track's own length: no unit, scale or heading matters.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fedtrail.clustering.arrays import Flags, Floats, Integers, blocks, squared_distances
from fedtrail.clustering.paths import WAYPOINTS, Paths

_NEIGHBOURS = 12
_REFERENCES = 4000  # Beyond this many tracks, neighbours are sought among a sample.
_ALONG = 0.0003  # the least weight of a squared gap along the route
_PACE = 0.012  # the gap that a pace e times slower counts as
_HEADING = 0.03  # the gap that a heading one radian off counts as
_REACH = 0.035  # Tracks much further apart than this do not share a route.
_ALONE, _LONE_WEIGHT = 0.15, 0.25  # A track this far from its second-nearest has no company.
_UNUSUAL = 10  # times the median distance to the second-nearest track
# Among many tracks, even strays find a like or two by chance. So a route needs more of them.
_COMPANIONS, _TRACKS_A_COMPANION = (2, 6), 300
_LONE = 5.0  # times the median distance to the last companion
# All strays together weigh this many tracks, where routes are this narrow or wide, or this share.
_STRAYS_WEIGHTS, _WIDTHS, _STRAYS_SHARE = (3, 10), (0.005, 0.015), 0.005
_WIDTH = 1.5  # of the kernel, in distances to the second-nearest track


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A row a track."""

    nearest: Integers  # other tracks, the nearest first
    likeness: sparse.csr_array  # to itself and to those; a row sums to 1
    usual: Flags  # about as near to its neighbours as most tracks are to theirs
    stray: Flags  # without company: unusually far from its neighbours, and out of their reach
    weights: Floats  # 1 on a route that others take, and less without company


def find_neighbours(paths: Paths) -> Neighbours:
    """The tracks that go most nearly the same way as each."""
    count = len(paths)
    references = np.sort(np.random.default_rng(0).permutation(count)[:_REFERENCES])
    others, squares = _nearest(paths, references)
    second = squares[:, :2].max(axis=1, initial=0)
    width = np.minimum(_WIDTH**2 * second, (_REACH * paths.length) ** 2)
    floor = (1e-6 * paths.usual_length) ** 2
    kernel = np.column_stack([np.ones(count), np.exp(-squares / (width[:, None] + floor))])
    kernel /= kernel.sum(axis=1, keepdims=True)
    columns = np.column_stack([np.arange(count), others])
    starts = columns.shape[1] * np.arange(count + 1)
    matrix = sparse.csr_array((kernel.ravel(), columns.ravel(), starts), shape=(count, count))
    apart = np.sqrt(second / (paths.length**2 + floor))
    company = squares[:, : np.clip(count // _TRACKS_A_COMPANION, *_COMPANIONS)]
    lone = np.sqrt(company.max(axis=1, initial=0) / (paths.length**2 + floor))
    # Where even the usual track is out of its neighbours' reach, as in a city, it takes more.
    typical = float(np.median(lone))
    limit = max(typical * np.clip(_LONE * typical / _REACH, _LONE, _UNUSUAL), _REACH)
    stray = lone > limit
    usual = ~stray & (apart <= _UNUSUAL * np.median(apart))
    weights = _LONE_WEIGHT + (1 - _LONE_WEIGHT) * np.exp(-((apart / _ALONE) ** 2))
    # A few strays may have clusters of their own, but a crowd of them must not outweigh lanes.
    total = max(float(np.interp(typical, _WIDTHS, _STRAYS_WEIGHTS)), _STRAYS_SHARE * count)
    weights[stray] *= min(1, total / max(1, stray.sum()))
    return Neighbours(others, matrix, usual, stray, weights)


def _nearest(paths: Paths, references: Integers) -> tuple[Integers, Floats]:
    """The other references nearest to each track, in order, and their squared distances."""
    count, wanted = len(paths), min(_NEIGHBOURS, len(references) - 1)
    points = (paths.waypoints - np.median(paths.waypoints, axis=(0, 1))) / np.sqrt(WAYPOINTS)
    places = points.reshape(count, -1)
    headings = _unit(np.diff(points[:, ::3], axis=1))
    manners = np.column_stack(
        [_PACE * paths.pace, _HEADING * headings.reshape(count, -1) / np.sqrt(headings.shape[1])]
    )
    their_form, their_terms = _across(points[references])
    theirs = np.hstack([their_terms, their_form]).T
    others, squares = np.zeros((count, wanted), np.int64), np.zeros((count, wanted))
    for block in blocks(count, len(references)):
        scale = paths.length[block, None] ** 2
        plain = squared_distances(places[block], places[references])
        share = np.square(plain / (scale + 1e-12)) + _ALONG
        table = np.abs(np.hstack(_across(points[block])) @ theirs) / 2
        table += plain * np.minimum(share, 1, out=share)
        table += scale * squared_distances(manners[block], manners[references])
        table[np.arange(count)[block, None] == references] = np.inf
        best = np.argpartition(table, wanted, axis=1)[:, :wanted]
        others[block], squares[block] = references[best], np.take_along_axis(table, best, axis=1)
    order = squares.argsort(axis=1)
    return np.take_along_axis(others, order, axis=1), np.take_along_axis(squares, order, axis=1)


def _across(points: Floats) -> tuple[Floats, Floats]:
    """Rows such that `form[i] @ terms[j]` is the squared gap to j across the direction of i.

    With i's normal (a, b) and c = -(a, b)·p at a waypoint p, the gap to (x, y) is ax + by + c.
    """
    x, y = np.moveaxis(points, -1, 0)
    b, a = np.moveaxis(_unit(np.gradient(points, axis=1)) * [1, -1], -1, 0)
    c = -(a * x + b * y)
    form = [a * a, b * b, 2 * a * b, 2 * a * c, 2 * b * c, (c * c).sum(axis=1, keepdims=True)]
    return np.hstack(form), np.hstack([x * x, y * y, x * y, x, y, np.ones((len(x), 1))])


def _unit(vectors: Floats) -> Floats:
    units: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
    return units
