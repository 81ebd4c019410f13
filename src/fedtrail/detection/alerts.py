"""`detect`: from a file and a model to alerts."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from torch import nn

from fedtrail.detection import models
from fedtrail.detection.clarity import Clarity
from fedtrail.detection.events import find_events
from fedtrail.detection.flow import measure_flow
from fedtrail.detection.grid import times
from fedtrail.detection.marks import FEWEST_OTHERS
from fedtrail.detection.sparsity import sparsity_notes
from fedtrail.trajectories import ReadOptions, Tracks, TrackSource, read
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.export import times_as_read, write_table


@dataclass(frozen=True, eq=False)
class Detection:
    """What `detect` found, and what it could not have found.

    Attributes:
        events: A row for each event, with the columns `track_id`, `label`, `start`, `end`,
            `score`, `severity` and `reason`. Times are seconds, as in `tracks.time`. The score
            is the detector's confidence from 0 to 1, and not the chance that an alert is right.
            The severity ranks the events of one label, in that label's own unit. The reason is
            a sentence.
        notes: Sentences on what these tracks cannot show, such as when they are too sparse.
        tracks: The tracks that were searched.
    """

    events: pl.DataFrame
    notes: list[str]
    tracks: Tracks

    def table(self) -> pl.DataFrame:
        """The events, with their times written as the input wrote them."""
        return self.events.with_columns(
            times_as_read(self.tracks, self.events[end]).alias(end) for end in ("start", "end")
        )

    def write(self, path: str | Path) -> None:
        """Write the rows of `table`.

        Args:
            path: Ending in .geojson or .json, it gets GeoJSON with each event's path. Otherwise it
                gets CSV. A file that is there is replaced.

        Raises:
            InputError: The name promises another format, such as .xlsx.
        """
        write_table(
            Path(path),
            self.table(),
            self._paths(),
            self.tracks.origin,
            in_pixels=self.tracks.in_pixels,
        )

    def _paths(self) -> Iterator[Floats]:
        """The recorded positions of each event, from the point before it to the point after."""
        number = {name: track for track, name in enumerate(self.tracks.ids)}
        for name, start, end in self.events.select("track_id", "start", "end").iter_rows():
            span = self.tracks.span(number[name])
            time = times(self.tracks)[span]
            first = max(int(np.searchsorted(time, start, side="right")) - 1, 0)
            yield self.tracks.xy[span][first : np.searchsorted(time, end) + 1]


def detect(
    source: TrackSource, model: nn.Module | str | Path, options: ReadOptions | None = None
) -> Detection:
    """Find dangerous driving in tracks.

    Args:
        source: A file, an archive, a folder, a polars or pandas frame, or `Tracks`.
        model: A detector, its safetensors file, or the run folder that holds that file.
        options: What the source does not say itself, such as its units.

    Returns:
        The events, and notes on what these tracks cannot show.

    Raises:
        InputError: The model is not a detector. Or the source cannot be read, has no times, or
            holds over 5,000 hours of driving.
    """
    detector = models.as_detector(model) if isinstance(model, nn.Module) else models.load(model)
    tracks = read(source, options, need_time=True)
    flow, notes = measure_flow(tracks), sparsity_notes(tracks)
    if len(tracks) <= FEWEST_OTHERS:
        notes.append(
            "Too few tracks to show long_stop or driving against the traffic: both are judged "
            f"against at least {FEWEST_OTHERS} other tracks on the same road."
        )
    if flow.clarity == Clarity.ROADS:
        notes.append(
            "The positions are too rough, or the drivers too spread out, to tell lanes apart. "
            "Mild events may be missed, and driving against the traffic is judged only on "
            "one-way roads."
        )
    return Detection(find_events(detector, flow), notes, tracks)
