"""The NGSIM files: three areas to train on, and labelled tracks to score on."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from fedtrail.detection import scoring, training
from fedtrail.detection.events import find_events
from fedtrail.detection.flow import measure_flow
from fedtrail.detection.labels import NAMES, Behaviour
from fedtrail.trajectories import read
from fedtrail.trajectories.split import split_by_vehicle
from tests.harness import scores

AREAS = ("us101", "i80", "lankershim")  # The first is the target.
LABELLED = AREAS[:2]
SEEDS = tuple(range(int(os.environ.get("SEEDS", 3))))


def file(name):
    if not os.environ.get("FEDTRAIL_DATA"):
        raise SystemExit("Set FEDTRAIL_DATA to the folder that holds ngsim/.")
    return Path(os.environ["FEDTRAIL_DATA"]) / "ngsim" / name


@cache
def _parts(area):
    """An area's training tracks, and those kept back: the issuer's, or the ones to score on."""
    tracks = read(file(f"{area}-train.csv.gz"))
    return (tracks, None) if area == "i80" else split_by_vehicle(tracks, [4, 1], 0)


@cache
def participants(area, seed):
    return [training.prepare(part) for part in split_by_vehicle(_parts(area)[0], [1] * 3, seed)]


@cache
def labelled(area):
    """An area's labelled tracks, and the label of each."""
    tracks = read(file(f"{area}-labelled.csv.gz"))
    truth = dict(pl.read_csv(file("labelled-truth.csv")).select("track_id", "label").rows())
    return tracks, np.array([NAMES.index(truth[name]) for name in tracks.ids])


@cache
def test_sets(area):
    """Traffic, the tracks of each that count, and their labels.

    Lankershim has no labelled file, so its vehicles that were kept back stand in, altered.
    Its long stops do not count: among its signals, a stop cannot be told from a red light.
    """
    if area not in LABELLED:
        return [
            (flow, counted[truth != Behaviour.LONG_STOP], truth[truth != Behaviour.LONG_STOP])
            for flow, counted, truth in training.prepare(_parts(area)[1]).test_sets
        ]
    return [test_set(*labelled(area))]


def test_set(tracks, truth):
    return measure_flow(tracks), np.arange(len(truth)), truth


def all_test_sets(areas):
    return [part for area in areas for part in test_sets(area)]


def score(model, test_sets):
    counts = sum(
        scoring.confusion(
            truth, scoring.predicted_labels(flow.tracks, find_events(model, flow))[counted]
        )
        for flow, counted, truth in test_sets
    )
    return scores.score(counts)
