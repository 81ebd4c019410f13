"""How clearly a file's positions show where on the road a vehicle is."""

from enum import Enum, auto

import numpy as np
from scipy.spatial import KDTree

from fedtrail.detection.marks import HALF_LANE, NEARBY, PARALLEL, Marks
from fedtrail.trajectories.arrays import Flags, Floats, Indices

FEWEST_IN_STREAM = 5  # tracks that show where one direction's side of the road ends

_ROUGH = 0.12  # metres of jitter, beyond which lanes cannot be told apart
_SMEARED = 0.2  # neighbours on the line between two lanes, for each one straight ahead
_PROBES, _MOST_PAIRS = 2_000, 50_000
_CANDIDATES, _PLACES = 300, 24
_STRAYS = 0.06  # the share of a stream that may be outside it
_CLEARANCE = 1.1  # metres between two streams that keep apart
_SUSPECT = 0.3  # the share of a track's marks that are outvoted
_MOSTLY = 0.55


class Clarity(Enum):
    """The finest thing that the positions show."""

    LANES = auto()
    SIDES = auto()  # Drivers spread across their lanes, but the two directions keep apart.
    ROADS = auto()


def measure_clarity(marks: Marks, outvoted: Flags) -> Clarity:
    """Tell drivers who spread across their lanes from a sensor that smears them.

    Both cover the lane lines with tracks. But drivers keep out of the oncoming traffic, and a
    sensor's error does not. The `outvoted` marks may be wrong-way drivers', and do not count.
    """
    probes = np.random.default_rng(0).permutation(len(marks))[:_PROBES]
    if not len(probes):
        return Clarity.LANES
    if _jitter(marks, probes) > _ROUGH:
        return Clarity.ROADS
    if _smear(marks, probes) <= _SMEARED:
        return Clarity.LANES
    apart = _directions_keep_apart(marks, probes[:_CANDIDATES], outvoted)
    return Clarity.SIDES if apart else Clarity.ROADS


def keep_apart(along: Floats, against: Floats) -> bool:
    """Whether there is clear road between two streams, as `Marks.streams` gives them."""
    (low, high), (other_low, other_high) = edges(along), edges(against)
    return max(low - other_high, other_low - high) > _CLEARANCE


def edges(stream: Floats) -> tuple[float, float]:
    """The metres across the road between which a stream runs, without its strays."""
    strays = int(_STRAYS * len(stream))
    return float(stream[strays]), float(stream[-1 - strays])


def _jitter(marks: Marks, probes: Indices) -> float:
    """The median sideways error, by third differences, which a steady bend leaves at zero."""
    grid = marks.grid
    seconds = np.clip(marks.sample[probes, None] + np.arange(-6, 7, 4), 0, len(grid.time) - 1)
    whole = grid.stretch[seconds[:, 0]] == grid.stretch[seconds[:, -1]]
    error = np.diff(grid.position[seconds], 3)[:, 0] / marks.direction[probes] / np.sqrt(20)
    return float(np.median(np.abs(error.imag[whole]))) if whole.any() else 0.0


def _smear(marks: Marks, probes: Indices) -> float:
    """How evenly the traffic covers the road's width: near 0 in crisp lanes, near 1 in none.

    A satellite receiver draws a smooth path, but metres off, and each one off in its own way.
    """
    tree = marks.tree
    crowd = tree.query_ball_point(tree.data[probes[:100]], NEARBY, return_length=True).mean()
    probes = probes[: int(_MOST_PAIRS / crowd) + 1]
    pairs = KDTree(tree.data[probes]).sparse_distance_matrix(tree, NEARBY, output_type="ndarray")
    own, other = probes[pairs["i"]], pairs["j"]
    way = (marks.direction[own] + marks.direction[other]) / 2
    alike = (np.abs(way) > 0.99) & (marks.track[own] != marks.track[other])
    aside = np.abs(((marks.position[other] - marks.position[own]) * way.conj()).imag)[alike]
    astride, ahead = np.abs(aside - HALF_LANE) < 0.25, aside < 0.5
    return float(astride.sum() / (ahead.sum() + 10))  # A few pairs prove nothing.


def _directions_keep_apart(marks: Marks, probes: Indices, outvoted: Flags) -> bool:
    """Whether they do at most of the places where both have enough traffic to tell."""
    # Inside a junction the two directions rightly mix, so places with cross traffic come last.
    _, near = marks.tree.query(marks.tree.data[probes], min(len(marks), 32))
    crossing = np.abs((marks.direction[near] / marks.direction[probes, None]).real) < PARALLEL
    tally = np.bincount(marks.track, outvoted) / np.maximum(np.bincount(marks.track), 1)
    ignored, apart = outvoted | (tally[marks.track] > _SUSPECT), []
    for probe in probes[np.argsort(crossing.sum(axis=1), kind="stable")][:_PLACES]:
        streams = marks.streams(marks.sample[probe], marks.direction[probe], ignored)
        if min(map(len, streams)) >= FEWEST_IN_STREAM:
            apart.append(keep_apart(*streams))
    return len(apart) > 2 and bool(np.mean(apart) >= _MOSTLY)
