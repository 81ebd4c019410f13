"""`detect`: from a file and a model to alerts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from torch import nn

from fedtrail.detection import models
from fedtrail.detection.events import find_events, observe
from fedtrail.detection.flow import FEWEST_WITNESSES, ROUGH
from fedtrail.detection.grid import times
from fedtrail.detection.sparsity import blind_spots
from fedtrail.trajectories import ReadOptions, Source, Tracks, read


@dataclass(frozen=True, eq=False)
class Detection:
    """What was found, and what could not have been."""

    events: pl.DataFrame  # track_id, label, start, end, score; times as in `tracks.time`
    notes: list[str]
    tracks: Tracks

    def paths(self) -> list[NDArray[np.float64]]:
        """The recorded positions of each event, from the point before it to the point after."""
        number = {name: track for track, name in enumerate(self.tracks.ids)}
        paths = []
        for name, start, end in self.events.select("track_id", "start", "end").iter_rows():
            span = self.tracks.span(number[name])
            time = times(self.tracks)[span]
            first = max(int(np.searchsorted(time, start, side="right")) - 1, 0)
            paths.append(self.tracks.xy[span][first : np.searchsorted(time, end) + 1])
        return paths


def detect(
    source: Source | Tracks, model: nn.Module | str | Path, options: ReadOptions | None = None
) -> Detection:
    """Find the anomalies in a file, folder, frame or `Tracks`, with a detector or its file."""
    detector = models.as_detector(model) if isinstance(model, nn.Module) else models.load(model)
    tracks = source if isinstance(source, Tracks) else read(source, options, need_time=True)
    scene, notes = observe(tracks), blind_spots(tracks)
    if len(tracks) <= FEWEST_WITNESSES:
        notes.append(
            "Too few tracks to show long_stop or driving against the traffic: both are judged "
            f"against at least {FEWEST_WITNESSES} other tracks on the same road."
        )
    if scene.flow.roughness > ROUGH:
        notes.append(
            "The positions are too rough to tell lanes apart. Mild events may be missed, and "
            "driving against the traffic is judged only on one-way roads."
        )
    return Detection(find_events(detector, scene), notes, tracks)
