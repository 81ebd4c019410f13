"""Scores at the paper's mix of classes: 95% normal, and 1% of each anomaly."""

import numpy as np
import polars as pl

from fedtrail.detection.labels import NAMES, Behaviour, point_labels
from fedtrail.trajectories.arrays import Floats, Indices
from fedtrail.trajectories.tracks import Tracks

_MIX = np.array([0.95, 0.01, 0.01, 0.01, 0.01, 0.01])


def predicted_labels(tracks: Tracks, events: pl.DataFrame) -> Indices:
    """Each track's label: that of its highest-scoring event, or normal."""
    best = dict(events.sort("score").select("track_id", "label").iter_rows())
    return np.array([NAMES.index(best.get(track, NAMES[0])) for track in tracks.ids], np.int64)


def true_labels(tracks: Tracks) -> Indices:
    """Each track's label by its own points' labels; of several anomalies, the last in order."""
    truth, given = np.zeros(len(tracks), np.int64), point_labels(tracks)
    points = np.flatnonzero(given)
    np.maximum.at(truth, np.searchsorted(tracks.offsets, points, side="right") - 1, given[points])
    return truth


def confusion(truth: Indices, predicted: Indices) -> Floats:
    """Counts of tracks, with the true label as the row."""
    counts = np.zeros((len(Behaviour), len(Behaviour)))
    np.add.at(counts, (truth, predicted), 1)
    return counts


def at_paper_mix(counts: Floats) -> Floats:
    """A confusion matrix as shares of the traffic, whatever mix of classes it was counted on."""
    shares: Floats = _MIX[:, None] * (counts / np.maximum(counts.sum(axis=1), 1)[:, None])
    return shares


def macro_f1(counts: Floats) -> float:
    """The mean F1 at the paper's mix, over the classes that the truth holds."""
    shares = at_paper_mix(counts)
    f1 = 2 * shares.diagonal() / (_MIX + shares.sum(axis=0))
    return float(f1[counts.any(axis=1)].mean())
