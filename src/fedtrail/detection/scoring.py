"""Scores at the paper's mix of classes: 95% normal, and 1% of each anomaly."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fedtrail.detection.grid import Floats, Indices
from fedtrail.detection.labels import ANOMALIES, NAMES, Label, point_labels
from fedtrail.trajectories.tracks import Tracks

_MIX = np.array([0.95, 0.01, 0.01, 0.01, 0.01, 0.01])


@dataclass(frozen=True)
class Score:
    """Means are over the classes that the truth holds."""

    macro_f1: float
    accuracy: float
    recall: float
    false_alarms: float


def verdicts(tracks: Tracks, events: pl.DataFrame) -> Indices:
    """Each track's label: that of its highest-scoring event, or normal."""
    best = dict(events.sort("score").select("track_id", "label").iter_rows())
    return np.array([NAMES.index(best.get(track, NAMES[0])) for track in tracks.ids], np.int64)


def marked(tracks: Tracks) -> Indices:
    """Each track's label by its own points' labels."""
    truth, given = np.zeros(len(tracks), np.int64), point_labels(tracks)
    for label in ANOMALIES:
        points = np.flatnonzero(given == label)
        truth[np.searchsorted(tracks.offsets, points, side="right") - 1] = label
    return truth


def confusion(truth: Indices, predicted: Indices) -> Floats:
    """Counts of tracks, with the true label as the row."""
    counts = np.zeros((len(Label), len(Label)))
    np.add.at(counts, (truth, predicted), 1)
    return counts


def score(counts: Floats) -> Score:
    """Score a confusion matrix, whatever mix of classes it was counted on."""
    sizes = counts.sum(axis=1)
    seen = sizes > 0
    rates = counts / np.maximum(sizes, 1)[:, None]
    mass = _MIX[:, None] * rates
    f1 = 2 * mass.diagonal() / (_MIX + mass.sum(axis=0))
    return Score(
        macro_f1=float(f1[seen].mean()),
        accuracy=float(mass.trace() / mass.sum()),
        recall=float(rates.diagonal()[seen].mean()),
        false_alarms=float(rates[0, 1:].sum()),
    )
