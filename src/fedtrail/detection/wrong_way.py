"""Who drove against the other traffic."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from fedtrail.detection.clarity import FEWEST_IN_STREAM, Clarity, edges, keep_apart
from fedtrail.detection.grid import TICK
from fedtrail.detection.marks import DRIVING, FEWEST_OTHERS, SPACING, Marks
from fedtrail.detection.votes import ODDS, Votes, careful_votes
from fedtrail.trajectories.arrays import Flags, Floats, Indices
from fedtrail.trajectories.ranges import joined_ranges, means

_MOST_MIXED = 0.1  # the share of marks whose lane has much traffic both ways
_REACH = 4  # marks either side that are judged together
_FEWEST_MARKS = 4
_OFF_SIDE = 1.3  # metres between a vehicle and the edge of its own direction's stream
_MUCH_OF_LEG = 1 / 3


class Opposition(NamedTuple):
    """Two values a sample."""

    opposed: Flags  # whether its lane runs the other way
    # Where the vehicle keeps on against its lane, the share of the lane's traffic that it opposes.
    share: Floats  # Elsewhere it is 0.


def find_opposition(marks: Marks, votes: Votes, clarity: Clarity) -> Opposition:
    """Find the vehicles whose marks are outvoted, one after another."""
    grid, count = marks.grid, len(marks)
    opposed, share = np.zeros(len(grid.time), bool), np.zeros(len(grid.time), np.float32)
    if not count:
        return Opposition(opposed, share)
    along, against, outvoted = _recounted(marks, votes, clarity)

    first, stop = marks.legs[marks.leg], marks.legs[marks.leg + 1]
    low = np.maximum(np.arange(count) - _REACH, first)
    high = np.minimum(np.arange(count) + _REACH + 1, stop)
    near_along, near_against, often = (means(v, low, high) for v in (along, against, outvoted))
    # A track that only crosses a small junction has few marks, and cross traffic hides one.
    needed = _FEWEST_MARKS - np.isin(stop - first, (_FEWEST_MARKS, _FEWEST_MARKS + 1))
    keeps_on = (often > 0.55) & (often * (high - low) > needed - 0.5)
    keeps_on &= near_against > ODDS * near_along
    if clarity == Clarity.SIDES:
        for suspect in np.unique(marks.leg[keeps_on]):
            own = slice(marks.legs[suspect], marks.legs[suspect + 1])
            keeps_on[own] &= _on_wrong_side(marks, own, outvoted)

    stretch = grid.stretch[marks.sample]
    ends = np.minimum(np.append(marks.sample[1:], len(grid.time)), grid.offsets[stretch + 1])
    # A vehicle that halts, and then goes on the wrong way, is still in the same event.
    goes_on = keeps_on & np.append(keeps_on[1:] & (np.diff(marks.leg) == 0), False)
    ends = np.where(goes_on, ends, np.minimum(ends, marks.sample + round(SPACING / DRIVING / TICK)))
    opposed[joined_ranges(marks.sample[outvoted], ends[outvoted])] = True
    starts, ends = marks.sample[keeps_on], ends[keeps_on]
    shares = near_against[keeps_on] / (near_against + near_along)[keeps_on]
    share[joined_ranges(starts, ends)] = np.repeat(shares, ends - starts)
    return Opposition(opposed, share)


def _recounted(marks: Marks, votes: Votes, clarity: Clarity) -> Votes:
    """The quick votes, checked as far as the positions allow."""
    along, against, outvoted = votes.along.copy(), votes.against.copy(), votes.outvoted.copy()
    mixed = (np.minimum(along, against) * 3 >= along + against) & (against > 1)
    if clarity == Clarity.ROADS or mixed.mean() > _MOST_MIXED:
        # Position errors put vehicles in the oncoming lane, so only one-way roads can be judged.
        outvoted[outvoted] = _unaccompanied(marks, np.flatnonzero(outvoted))
        return Votes(along, against, outvoted)

    # The few nearest marks may be those of cross traffic, or of another wrong-way driver.
    outnumbered = marks.share_of_leg((against >= FEWEST_OTHERS) & (against > along))
    doubtful = np.flatnonzero((outnumbered > _MUCH_OF_LEG) | (marks.share_of_leg(outvoted) > 0))
    trusted = outnumbered <= 0.5
    for batch in np.array_split(doubtful, len(doubtful) // 4_096 + 1):
        along[batch], against[batch], outvoted[batch] = careful_votes(marks, batch, trusted)
    return Votes(along, against, outvoted)


def _unaccompanied(marks: Marks, judged: Indices) -> Flags:
    """Whether no other track goes each mark's way anywhere across the road."""
    if not len(judged):
        return np.zeros(0, bool)
    heading = marks.direction * 2 * SPACING  # A right angle then counts for more than the reach.
    directed = np.column_stack([marks.tree.data, heading.real, heading.imag])
    _, near = KDTree(directed, balanced_tree=False).query(
        directed[judged], 8, distance_upper_bound=1.5 * SPACING
    )
    near = np.where(near < len(directed), near, judged[:, None])
    alone: Flags = (marks.track[near] == marks.track[judged, None]).all(axis=1)
    return alone


def _on_wrong_side(marks: Marks, leg: slice, outvoted: Flags) -> bool:
    """Whether a leg is clear of its own direction's stream, where lanes do not show.

    A receiver may stray into the oncoming traffic for a while, so a brief visit counts only on a
    one-way road.
    """
    judged = leg.start + np.flatnonzero(outvoted[leg])
    brief = len(judged) < _MUCH_OF_LEG * (leg.stop - leg.start)
    verdicts = []
    for one in judged[:: len(judged) // 6 + 1]:
        own, oncoming = marks.streams(marks.sample[one], marks.direction[one], outvoted)
        if brief or len(own) < FEWEST_IN_STREAM or not len(oncoming):
            verdicts.append(not len(own))
        else:
            low, high = edges(own)
            verdicts.append(max(low, -high) > _OFF_SIDE and keep_apart(own, oncoming))
    return bool(np.mean(verdicts) > 0.3)
