"""Which way a mark's lane runs, by the votes of the other tracks' marks around it."""

from typing import NamedTuple

import numpy as np

from fedtrail.detection.marks import ALIGNED, FEWEST_OTHERS, HALF_LANE, NEARBY, Marks, offset
from fedtrail.trajectories.arrays import Flags, Floats, Indices

ODDS = 4  # votes against for each one along

_VOTERS, _MOST_VOTERS = 12, 64  # nearest marks
_STRIDE = 3  # marks
_LINE = 1.3  # metres to one side at which a vote has lost two thirds of its weight
_IN_LANE = 0.3  # the mean weight of the votes against, at least; less means beside their lane


class Votes(NamedTuple):
    """One value a mark."""

    along: Floats
    against: Floats
    outvoted: Flags


def quick_votes(marks: Marks) -> Votes:
    """For every mark, how many of the few nearest in its lane point its way, and the other way.

    On a long leg most marks borrow an earlier one's votes, unless one of those is outnumbered.
    """
    every = np.arange(len(marks))
    long = np.diff(marks.legs)[marks.leg] > 2 * _STRIDE
    lender = every - long * ((every - marks.legs[marks.leg]) % _STRIDE)
    tally = np.zeros((2, len(marks)))
    _count(marks, lender == every, tally)
    along, against = tally = tally[:, lender]
    _count(marks, (lender != every) & (marks.share_of_leg(against > along) > 0), tally)
    return Votes(along, against, (against >= FEWEST_OTHERS) & (against > ODDS * along))


def careful_votes(marks: Marks, judged: Indices, trusted: Flags) -> Votes:
    """For some marks, the votes of many `trusted` ones. Those nearer its line weigh more."""
    near, counts = _nearest(marks, judged, _MOST_VOTERS)
    here, direction = marks.position[judged, None], marks.direction[judged, None]
    cosine = (marks.direction[near] * direction.conj()).real
    aside = np.abs(offset(here, direction, marks.position[near], marks.direction[near]).imag)
    counts &= trusted[near] & (aside < HALF_LANE)
    weight = counts * np.exp(-np.square(aside / _LINE))
    along, against = (weight * (cosine > ALIGNED)).sum(1), (weight * (cosine < -ALIGNED)).sum(1)
    opponents = (counts & (cosine < -ALIGNED)).sum(1)
    outvoted = (opponents >= FEWEST_OTHERS) & (against > _IN_LANE * opponents)
    return Votes(along, against, outvoted & (against > ODDS * along))


def _count(marks: Marks, chosen: Flags, tally: Floats) -> None:
    """Write the chosen marks' votes along and against into the two rows of `tally`."""
    # In the tree's own order, one query finds the last one's nodes still in the cache.
    order = marks.tree.indices[chosen[marks.tree.indices]]
    for judged in np.array_split(order, len(order) // 16_384 + 1):
        near, counts = _nearest(marks, judged, _VOTERS)
        here, back = marks.position[judged, None], marks.direction[judged, None].conj()
        counts &= np.abs(((marks.position[near] - here) * back).imag) < HALF_LANE
        cosine = (marks.direction[near] * back).real * counts
        tally[:, judged] = (cosine > ALIGNED).sum(1), (cosine < -ALIGNED).sum(1)


def _nearest(marks: Marks, judged: Indices, count: int) -> tuple[Indices, Flags]:
    """A row of the nearest marks for each, and which of those are another track's."""
    _, near = marks.tree.query(marks.tree.data[judged], count, distance_upper_bound=NEARBY)
    near = np.where(near < len(marks), near, judged[:, None])
    return near, marks.track[near] != marks.track[judged, None]
