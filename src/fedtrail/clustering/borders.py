"""The border between two clusters, judged by the tracks' own features.

Averaging a track with its neighbours makes routes stand out. It also drags a few tracks over to
the next route, and makes clumps where there are none. A track's own features do neither.
"""

import numpy as np
from scipy.spatial.distance import cdist

from fedtrail.clustering.arrays import Floats, Integers, members_of

_KNOWN = 30  # tracks; with fewer, a cluster's shape is too uncertain to move its border
_SHRINK = 0.3  # of the mean variance is added to each, since few tracks give a poor covariance
# Cut in two, one bell curve has halves 2.7 of their standard deviations apart, and an even spread
# 3.5. Chance adds to that, and more among few tracks.
_APART, _CHANCE = 4.8, 4.0
_LEAST = 10  # tracks on each side


def are_apart(first: Floats, second: Floats) -> bool:
    """Whether a clear gap lies between two sets of rows, so that they are not halves of one."""
    if (fewest := min(len(first), len(second))) < _LEAST:
        return False
    axis = _axis(first, second)
    ours, theirs = first @ axis, second @ axis
    deviation = np.sqrt((ours.var() + theirs.var()) / 2)
    return bool(ours.mean() - theirs.mean() > (_APART + _CHANCE / np.sqrt(fewest)) * deviation)


def redraw(rows: Floats, labels: Integers) -> Integers:
    """The labels, once each large cluster has traded rows with its nearest large neighbour."""
    members = members_of(labels)
    large = [cluster for cluster, own in enumerate(members) if len(own) >= _KNOWN]
    if len(large) < 2:
        return labels
    centres = np.array([rows[members[cluster]].mean(axis=0) for cluster in large])
    table = cdist(centres, centres)
    np.fill_diagonal(table, np.inf)
    redrawn = labels.copy()
    for a, b in enumerate(table.argmin(axis=1)):
        ours, theirs = members[large[a]], members[large[b]]
        side = (rows[ours] - (centres[a] + centres[b]) / 2) @ _axis(rows[ours], rows[theirs])
        redrawn[ours[side < 0]] = large[b]
    return redrawn


def _axis(first: Floats, second: Floats) -> Floats:
    """Fisher's direction, from the second set to the first: along it, they differ most clearly."""
    gaps = np.vstack([first - first.mean(axis=0), second - second.mean(axis=0)])
    scatter = gaps.T @ gaps / len(gaps)
    shrink = _SHRINK + len(scatter) / len(gaps)
    scatter += (shrink * np.trace(scatter) / len(scatter) + 1e-18) * np.eye(len(scatter))
    axis: Floats = np.linalg.solve(scatter, first.mean(axis=0) - second.mean(axis=0))
    return axis
