"""Tracks: the one form that trajectories take once they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedtrail.trajectories.arrays import Floats, Indices
from fedtrail.trajectories.ranges import joined_ranges


@dataclass(frozen=True)
class TimeNotation:
    """How a file wrote its times, so that results can write them the same way."""

    per_second: float | None = 1.0  # A number's steps in a second; None for calendar times.
    zone: str | None = None  # The zone in which calendar times are shown; None if they had none.
    pattern: str | None = None  # strftime, for dates that cannot be written as ISO 8601 unguessed.

    @property
    def unzoned(self) -> bool:
        """Whether these are calendar times with no zone."""
        return self.per_second is None and self.zone is None


@dataclass(frozen=True, eq=False)
class Tracks:
    """Tracks stored end to end. `tracks.xy[tracks.span(i)]` is the path of track i.

    Attributes:
        ids: A distinct name for each track.
        vehicles: Who drove each track. A taxi's trips share one vehicle.
        offsets: Track i owns the points `offsets[i]:offsets[i + 1]`.
        xy: The position of each point in metres, shaped (points, 2).
        time: The time of each point in seconds, strictly rising within a track; None if the source
            has no times.
        labels: Each point's text in the source's `label` column, if it has one.
        origin: The longitude and latitude of (0, 0), if the positions were read as degrees.
        recordings: A number for each track, if the source holds several recordings. Only tracks
            with the same number shared a road.
        notation: How the source wrote its times.
        speed: Each point's speed in m/s as the source itself gives it, and NaN where it gives
            none. None if the source has no speeds, or if their unit is not certain.
        in_pixels: Whether `xy` is in an image's pixels, and so not in metres.
    """

    ids: tuple[str, ...]
    vehicles: tuple[str, ...]
    offsets: NDArray[np.int64]
    xy: Floats
    time: Floats | None
    labels: NDArray[np.str_] | None = None
    origin: tuple[float, float] | None = None
    recordings: Indices | None = None
    notation: TimeNotation = TimeNotation()
    speed: Floats | None = None
    in_pixels: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    def span(self, track: int) -> slice:
        """The points of one track, as a slice of `xy`, `time`, `speed` and `labels`.

        Args:
            track: Its position in `ids`.
        """
        return slice(int(self.offsets[track]), int(self.offsets[track + 1]))

    def take(self, tracks: Sequence[int] | Indices) -> "Tracks":
        """A copy with only some of the tracks.

        Args:
            tracks: Their positions in `ids`, in the order wanted.
        """
        chosen = np.asarray(tracks, dtype=np.int64)
        return self.cut(chosen, self.offsets[:-1][chosen], self.offsets[1:][chosen])

    def cut(self, chosen: Indices, starts: Indices, stops: Indices) -> "Tracks":
        """Pieces as tracks of their own: the points `starts[i]:stops[i]` of track `chosen[i]`."""
        points = joined_ranges(starts, stops)
        return replace(
            self,
            ids=tuple(self.ids[i] for i in chosen),
            vehicles=tuple(self.vehicles[i] for i in chosen),
            offsets=np.concatenate([[0], np.cumsum(stops - starts)]),
            xy=self.xy[points],
            time=None if self.time is None else self.time[points],
            speed=None if self.speed is None else self.speed[points],
            labels=None if self.labels is None else self.labels[points],
            recordings=None if self.recordings is None else self.recordings[chosen],
        )
