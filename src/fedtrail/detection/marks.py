"""Where and which way a file's vehicles drove: a mark for every few metres of every track.

The file's own traffic is the only map. With too little of it, nothing is held against a vehicle.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from fedtrail.detection.grid import TICK, Grid
from fedtrail.trajectories.arrays import Complexes, Flags, Floats, Indices
from fedtrail.trajectories.ranges import changes, means

FEWEST_OTHERS = 3  # tracks on the same road
SPACING = 10.0  # metres between a track's marks
NEARBY = 0.6 * SPACING  # metres; a track that passes has a mark within this reach
HALF_LANE = 1.8  # metres
ALIGNED = 0.8  # the cosine between two directions that count as one
PARALLEL = 0.9  # the same, on a straight piece of road
DRIVING = 1.3  # m/s

_CHORD = 6  # samples over which a direction is taken
_APART = 1e6  # metres between recordings, so that they never meet in a tree
_ROAD = 22.0  # metres either side within which traffic is on the same road


@dataclass(frozen=True, eq=False)
class Marks:
    """A mark for every `SPACING` that any vehicle drove."""

    grid: Grid
    recording: Indices  # one a stretch
    # A leg is a part of a stretch in which the vehicle does not turn back.
    legs: Indices  # Leg i owns the marks `legs[i]:legs[i + 1]`.
    sample: Indices  # one a mark, like the next four
    leg: Indices
    track: Indices
    position: Complexes
    direction: Complexes
    tree: KDTree  # of the marks' `places`

    def __len__(self) -> int:
        return len(self.sample)

    def places(self, samples: Indices) -> Floats:
        """Coordinates for a tree, in which only samples of one recording lie near each other."""
        return _places(self.grid, self.recording, samples)

    def others_near(self, sample: int, reach: float) -> Indices:
        """The marks of other tracks within `reach` metres of a sample."""
        (place,) = self.places(np.array([sample]))
        near = np.array(self.tree.query_ball_point(place, reach), np.int64)
        others: Indices = near[self.track[near] != self.grid.track[self.grid.stretch[sample]]]
        return others

    def streams(
        self, sample: int, direction: complex, ignored: Flags | None = None, reach: float = _ROAD
    ) -> tuple[Floats, Floats]:
        """How many metres to the left of a sample each other track passed, in rising order.

        Returns those that went in `direction`, and those that went the opposite way.
        """
        near = self.others_near(sample, reach)
        near = near if ignored is None else near[~ignored[near]]
        here, ways = self.grid.position[sample], self.direction[near]
        gap, cosine = offset(here, direction, self.position[near], ways), (ways / direction).real
        abreast = np.flatnonzero((np.abs(gap.real) < NEARBY) & (np.abs(cosine) > PARALLEL))
        abreast = abreast[np.unique(self.track[near[abreast]], return_index=True)[1]]
        left, along = gap.imag[abreast], cosine[abreast] > 0
        return np.sort(left[along]), np.sort(left[~along])

    def share_of_leg(self, flags: Flags) -> Floats:
        """For each mark, the share of its leg's marks that are flagged."""
        return means(flags, self.legs[:-1], self.legs[1:])[self.leg]

    def vehicles(self, marks: Indices) -> int:
        """How many tracks these marks belong to."""
        return len(np.unique(self.track[marks]))


def mark(grid: Grid, recordings: Indices | None) -> Marks:
    """Mark the resampled tracks. `recordings` is as in `Tracks`."""
    chord = grid.position[_CHORD:] - grid.position[:-_CHORD]
    length = np.abs(chord) * (grid.stretch[_CHORD:] == grid.stretch[:-_CHORD])
    moving = np.flatnonzero(length > _CHORD * TICK * DRIVING)
    sets_off = changes(moving - np.arange(len(moving)))
    travelled = np.cumsum(length[moving] / _CHORD)
    travelled -= np.maximum.accumulate(travelled * sets_off)
    marked = moving[sets_off | changes((travelled / SPACING).astype(np.int64))]

    sample, direction = marked + _CHORD // 2, chord[marked] / length[marked]
    recording = np.zeros(len(grid.track), np.int64)
    if recordings is not None:
        recording = np.unique(recordings, return_inverse=True)[1][grid.track]
    track, position = grid.track[grid.stretch[sample]], grid.position[sample]
    tree = KDTree(_places(grid, recording, sample), balanced_tree=False, compact_nodes=False)
    turns_back = (direction * np.roll(direction, 1).conj()).real < 0
    new_leg = changes(grid.stretch[sample]) | turns_back
    legs, leg = np.append(np.flatnonzero(new_leg), len(sample)), np.cumsum(new_leg) - 1
    return Marks(grid, recording, legs, sample, leg, track, position, direction, tree)


def offset(
    here: Complexes | complex, facing: Complexes | complex, there: Complexes, way: Complexes
) -> Complexes:
    """Metres ahead + i × metres to the left, of traffic that passes `there` along `way`.

    It follows a bend: two points of one lane lie along the mean of their directions.
    """
    mean = facing + np.where((way * np.conj(facing)).real < 0, -way, way)
    gap: Complexes = (there - here) * np.exp(-1j * np.angle(mean))
    return gap


def _places(grid: Grid, recording: Indices, samples: Indices) -> Floats:
    position = grid.position[samples]
    layer = recording[grid.stretch[samples]] * _APART
    return np.column_stack([position.real, position.imag, layer])
