"""Where and which way a file's vehicles drove, and who drove against the others.

The file's own traffic is the only map. With too little of it, nothing is held against a vehicle.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from fedtrail.detection.grid import TICK, Grid, resample
from fedtrail.trajectories.arrays import Complexes, Flags, Floats, Indices
from fedtrail.trajectories.ranges import changes, joined_ranges, means
from fedtrail.trajectories.tracks import Tracks

FEWEST_OTHERS = 3  # tracks on the same road
SPACING = 10.0  # metres between a track's marks
HALF_LANE = 1.8  # metres
ALIGNED = 0.8  # the cosine between two directions that count as one

_ROUGH = 0.12  # metres of jitter, beyond which lanes cannot be told apart
_SMEARED = 0.2  # neighbours on the line between two lanes, for each one straight ahead
_PROBES, _MOST_PAIRS = 2_000, 200_000
_NEARBY = 0.6 * SPACING  # metres; a track that passes has a mark within this reach
_CHORD = 6  # samples over which a direction is taken
_DRIVING = 1.3  # m/s
_APART = 1e6  # metres between recordings, so that they never meet in a tree
_ODDS = 4  # marks against for each one along
_REACH = 4  # marks either side that are judged together
_FEWEST_MARKS = 4


@dataclass(frozen=True, eq=False)
class Flow:
    """All that can be worked out about tracks without a model.

    It has a mark for every `SPACING` that any vehicle drove.
    """

    tracks: Tracks
    grid: Grid
    recording: Indices  # one a stretch
    sample: Indices  # one a mark, like the next three
    track: Indices
    position: Complexes
    direction: Complexes
    tree: KDTree  # of the marks' `places`

    @cached_property
    def blurred(self) -> bool:
        """Whether jitter or slow drift in the positions hides which lane a vehicle is in."""
        return _jitter(self) > _ROUGH or _smear(self) > _SMEARED

    @cached_property
    def opposition(self) -> tuple[Flags, Floats]:
        """Two values a sample. The first is whether its lane runs the other way.

        Where the vehicle keeps on against its lane, the second is the share of the lane's traffic
        that it opposes. Elsewhere it is 0.
        """
        return _opposition(self)


def places(grid: Grid, recording: Indices, samples: Indices) -> Floats:
    """Coordinates for a tree, in which only samples of one recording lie near each other."""
    position = grid.position[samples]
    layer = recording[grid.stretch[samples]] * _APART
    return np.column_stack([position.real, position.imag, layer])


def measure_flow(tracks: Tracks) -> Flow:
    """Resample the tracks, and mark where, when and which way the vehicles drove."""
    grid = resample(tracks)
    chord = grid.position[_CHORD:] - grid.position[:-_CHORD]
    length = np.abs(chord) * (grid.stretch[_CHORD:] == grid.stretch[:-_CHORD])
    moving = np.flatnonzero(length > _CHORD * TICK * _DRIVING)
    sets_off = changes(moving - np.arange(len(moving)))
    travelled = np.cumsum(length[moving] / _CHORD)
    travelled -= np.maximum.accumulate(travelled * sets_off)
    marked = moving[sets_off | changes((travelled / SPACING).astype(np.int64))]

    sample, direction = marked + _CHORD // 2, chord[marked] / length[marked]
    recordings = np.zeros(len(tracks), np.int64) if tracks.recordings is None else tracks.recordings
    recording = np.unique(recordings, return_inverse=True)[1][grid.track]
    track, position = grid.track[grid.stretch[sample]], grid.position[sample]
    tree = KDTree(places(grid, recording, sample), balanced_tree=False, compact_nodes=False)
    return Flow(tracks, grid, recording, sample, track, position, direction, tree)


def _jitter(flow: Flow) -> float:
    """The median sideways error, by third differences, which a steady bend leaves at zero."""
    grid, sample, direction = flow.grid, flow.sample, flow.direction
    seconds = np.clip(sample[:, None] + np.arange(-6, 7, 4), 0, len(grid.time) - 1)
    whole = grid.stretch[seconds[:, 0]] == grid.stretch[seconds[:, -1]]
    error = np.diff(grid.position[seconds], 3)[:, 0] * direction.conj() / np.sqrt(20)
    return float(np.median(np.abs(error.imag[whole]))) if whole.any() else 0.0


def _smear(flow: Flow) -> float:
    """How evenly the traffic covers the road's width: near 0 in crisp lanes, near 1 in none.

    A satellite receiver draws a smooth path, but metres off, and each one off in its own way.
    """
    probes = np.random.default_rng(0).permutation(len(flow.sample))[:_PROBES]
    sizes = flow.tree.query_ball_point(flow.tree.data[probes], _NEARBY, return_length=True)
    probes = probes[np.cumsum(sizes) - sizes < _MOST_PAIRS]
    pairs = KDTree(flow.tree.data[probes]).sparse_distance_matrix(
        flow.tree, _NEARBY, output_type="ndarray"
    )
    own, other = probes[pairs["i"]], pairs["j"]
    way = (flow.direction[own] + flow.direction[other]) / 2
    alike = (np.abs(way) > 0.99) & (flow.track[own] != flow.track[other])
    aside = np.abs(((flow.position[other] - flow.position[own]) * way.conj()).imag)[alike]
    astride, ahead = np.abs(aside - HALF_LANE) < 0.25, aside < 0.5
    return float(astride.sum() / (ahead.sum() + 10))  # A few pairs prove nothing.


def _opposition(flow: Flow) -> tuple[Flags, Floats]:
    grid, count = flow.grid, len(flow.sample)
    opposed, share = np.zeros(len(grid.time), bool), np.zeros(len(grid.time), np.float32)
    if not count:
        return opposed, share
    along, against = _votes(flow)
    outvoted = (against >= FEWEST_OTHERS) & (against > _ODDS * along)
    mixed = (np.minimum(along, against) * 3 >= along + against) & (against > 1)
    if outvoted.any() and (flow.blurred or mixed.mean() > 0.1):
        # Position errors put vehicles in the oncoming lane, so only one-way roads can be judged.
        outvoted[outvoted] = _unaccompanied(flow, np.flatnonzero(outvoted))

    stretch = grid.stretch[flow.sample]
    new_leg = changes(stretch) | ((flow.direction * np.roll(flow.direction, 1).conj()).real < 0)
    bounds, leg = np.append(np.flatnonzero(new_leg), count), np.cumsum(new_leg) - 1
    low = np.maximum(np.arange(count) - _REACH, bounds[leg])
    high = np.minimum(np.arange(count) + _REACH + 1, bounds[leg + 1])
    near_along, near_against, often = (means(v, low, high) for v in (along, against, outvoted))
    keeps_on = (often > 0.55) & (often * (high - low) > _FEWEST_MARKS - 0.5)
    keeps_on &= near_against > _ODDS * near_along

    ends = np.minimum(np.append(flow.sample[1:], len(grid.time)), grid.offsets[stretch + 1])
    ends = np.minimum(ends, flow.sample + round(SPACING / _DRIVING / TICK))
    opposed[joined_ranges(flow.sample[outvoted], ends[outvoted])] = True
    starts, ends = flow.sample[keeps_on], ends[keeps_on]
    shares = near_against[keeps_on] / (near_against + near_along)[keeps_on]
    share[joined_ranges(starts, ends)] = np.repeat(shares, ends - starts)
    return opposed, share


def _votes(flow: Flow) -> tuple[Indices, Indices]:
    """How many of the nearest marks in each mark's lane point its way, and the opposite way."""
    count = len(flow.sample)
    along, against = np.zeros((2, count), np.int64)
    # In the tree's own order, one query finds the last one's nodes still in the cache.
    for marks in np.array_split(flow.tree.indices, count // 16_384 + 1):
        _, near = flow.tree.query(flow.tree.data[marks], 12, distance_upper_bound=_NEARBY)
        own = marks[:, None]
        near, back = np.where(near < count, near, own), flow.direction[own].conj()
        counts = flow.track[near] != flow.track[own]
        counts &= np.abs(((flow.position[near] - flow.position[own]) * back).imag) < HALF_LANE
        cosine = (flow.direction[near] * back).real * counts
        along[marks], against[marks] = (cosine > ALIGNED).sum(1), (cosine < -ALIGNED).sum(1)
    return along, against


def _unaccompanied(flow: Flow, marks: Indices) -> Flags:
    """Whether no other track goes each mark's way anywhere across the road."""
    heading = flow.direction * 2 * SPACING  # A right angle then counts for more than the reach.
    directed = np.column_stack([flow.tree.data, heading.real, heading.imag])
    _, near = KDTree(directed, balanced_tree=False).query(
        directed[marks], 8, distance_upper_bound=1.5 * SPACING
    )
    near = np.where(near < len(directed), near, marks[:, None])
    alone: Flags = (flow.track[near] == flow.track[marks, None]).all(axis=1)
    return alone
