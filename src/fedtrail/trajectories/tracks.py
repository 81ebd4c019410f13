"""Tracks: the one form that trajectories take once they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Clock:
    """How a file wrote its times, so that results can write them the same way."""

    per_second: float | None = 1.0  # A number's steps in a second; None for calendar times.
    zone: str | None = None  # The zone in which calendar times are shown; None if they had none.
    pattern: str | None = None  # strftime, for dates that cannot be written as ISO 8601 unguessed.


@dataclass(frozen=True, eq=False)
class Tracks:
    """Tracks stored end to end: track i owns the points `offsets[i]:offsets[i + 1]`."""

    ids: tuple[str, ...]
    vehicles: tuple[str, ...]  # Who drove each track; a taxi's trips share one.
    offsets: NDArray[np.int64]
    xy: NDArray[np.float64]  # (points, 2), metres
    time: NDArray[np.float64] | None  # seconds, strictly rising within a track
    labels: NDArray[np.str_] | None = None  # one a point, from the file's `label` column
    origin: tuple[float, float] | None = None  # longitude, latitude of (0, 0), if read as degrees
    recordings: NDArray[np.int64] | None = None  # one a track; only equal ones shared a road
    clock: Clock = Clock()

    def __len__(self) -> int:
        return len(self.ids)

    def span(self, track: int) -> slice:
        """The points of one track."""
        return slice(int(self.offsets[track]), int(self.offsets[track + 1]))

    def take(self, tracks: Sequence[int] | NDArray[np.int64]) -> "Tracks":
        """The given tracks, in the given order."""
        chosen = np.asarray(tracks, dtype=np.int64)
        sizes = np.diff(self.offsets)[chosen]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        points = np.arange(offsets[-1]) + np.repeat(self.offsets[chosen] - offsets[:-1], sizes)
        return replace(
            self,
            ids=tuple(self.ids[i] for i in chosen),
            vehicles=tuple(self.vehicles[i] for i in chosen),
            offsets=offsets,
            xy=self.xy[points],
            time=None if self.time is None else self.time[points],
            labels=None if self.labels is None else self.labels[points],
            recordings=None if self.recordings is None else self.recordings[chosen],
        )
