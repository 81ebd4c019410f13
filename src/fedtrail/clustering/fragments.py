"""Which tracks are fragments: they follow a route, but start or end midway, or have a gap.

Being shorter than its hosts does not make a track a fragment. A route can be a part of a longer
one, as when some buses turn early. But whole tracks start and end where others do, while fragments
start and end anywhere. Expectation-maximisation weighs those two explanations for each track.
"""

import numpy as np
from scipy.special import ndtr

from fedtrail.clustering.alignment import find_hosts
from fedtrail.clustering.arrays import Flags, Floats
from fedtrail.clustering.paths import WAYPOINTS, Paths

_LEAST = 8  # Among fewer tracks, none can be told from a fragment.
_ENDS = 0.05  # of a route's length: how far the ends of its whole tracks scatter
_WIDTH = 1.25  # of a route, in misfits to the third-best host
_NARROWEST, _WIDEST = 0.006, 0.03  # of a route's length
# Densities over where a track starts and ends on a host; a whole track's peaks at 64. They are for
# a track that is cut at both ends, one that is cut at one end, and one that no host explains.
_CUT, _CUT_AT_ONE_END = 12.0, 2.5
_NO_ROUTE = 4.0
_ITERATIONS = 20


def find_fragments(paths: Paths) -> Flags:
    """The tracks that are likelier a piece of other tracks' route than the whole of their own."""
    if len(paths) < _LEAST:
        return np.zeros(len(paths), np.bool_)
    found = find_hosts(paths)
    hosts, before, after = found.hosts, found.start, 1 - found.end
    third = np.sort(found.misfit, axis=1)[:, 2]
    width = _WIDTH * third.clip(np.median(third), 2 * np.median(third))
    width = width.clip(_NARROWEST * paths.length, _WIDEST * paths.length) + 1e-12
    follows = np.exp(-((found.misfit / width[hosts]) ** 2) / 2)
    as_whole = follows * _at_the_end(before) * _at_the_end(after)
    starts_on, ends_on = ndtr(before / _ENDS + 2), ndtr(after / _ENDS + 2)
    one_end = _at_the_end(before) * ends_on + _at_the_end(after) * starts_on
    shorter = ndtr((before + after) / _ENDS - 2.5)
    as_piece = follows * shorter * _CUT * starts_on * ends_on
    as_end = follows * shorter * _CUT_AT_ONE_END * one_end
    # A gap makes a fragment only where the host has none. In a tunnel every track has one.
    gapped = paths.seen.sum(axis=1) < WAYPOINTS
    filled = gapped[:, None] & ~gapped[hosts]
    densities = np.array([as_whole * ~filled, as_piece + as_whole * filled, as_end])
    # Row 0 is "whole". A host counts only as far as it is whole itself.
    chances, shares = np.ones((3, len(paths))), np.full((3, 1), 1 / 3)
    for _ in range(_ITERATIONS):
        chances = shares * np.einsum("kij,ij->ki", densities, chances[0, hosts])
        chances /= chances.sum(axis=0) + _NO_ROUTE
        totals = chances.sum(axis=1, keepdims=True) + 0.1
        shares = totals / totals.sum()
    fragment: Flags = chances[1:].sum(axis=0) > 0.5
    return fragment & ~fragment.all()  # Without a whole track there is no route to be a part of.


def _at_the_end(offsets: Floats) -> Floats:
    density: Floats = np.exp(-((offsets / _ENDS) ** 2) / 2) / (_ENDS * np.sqrt(2 * np.pi))
    return density
