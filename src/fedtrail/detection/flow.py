"""All that can be worked out about tracks without a model."""

from dataclasses import dataclass
from functools import cached_property

from fedtrail.detection.clarity import Clarity, measure_clarity
from fedtrail.detection.grid import Grid, resample
from fedtrail.detection.marks import Marks, mark
from fedtrail.detection.votes import Votes, quick_votes
from fedtrail.detection.wrong_way import Opposition, find_opposition
from fedtrail.trajectories.tracks import Tracks


@dataclass(frozen=True, eq=False)
class Flow:
    """Tracks, resampled, with where and which way their vehicles drove."""

    tracks: Tracks
    grid: Grid
    marks: Marks

    @cached_property
    def votes(self) -> Votes:
        """Which way each mark's lane runs."""
        return quick_votes(self.marks)

    @cached_property
    def clarity(self) -> Clarity:
        """How clearly the positions show where on the road a vehicle is."""
        return measure_clarity(self.marks, self.votes.outvoted)

    @cached_property
    def opposition(self) -> Opposition:
        """Who drove against the others."""
        return find_opposition(self.marks, self.votes, self.clarity)


def measure_flow(tracks: Tracks) -> Flow:
    """Resample the tracks, and mark where, when and which way the vehicles drove."""
    grid = resample(tracks)
    return Flow(tracks, grid, mark(grid, tracks.recordings))
