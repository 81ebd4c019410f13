"""The adjusted Rand index on the CVRR sets and on synthetic scenes, with ablations.

FEDTRAIL_DATA=DIR python -m experiments.clustering.quality [cvrr] [federated] [scenes] [paper]
"""

import functools
import sys

import numpy as np
from sklearn.metrics import adjusted_rand_score

from experiments.clustering.datasets import CVRR, latents, tracks_of, truth_of
from experiments.clustering.output import print_table
from fedtrail.clustering import KMedoids, cluster
from fedtrail.clustering.methods import method_for
from fedtrail.clustering.parts import partition
from fedtrail.clustering.paths import trace
from tests.harness.clustering_task import federate
from tests.harness.route_scenes import SCENES

SEEDS = (100, 101, 102)
MORE_SEEDS = range(100, 108)  # A part of `labomni` is small, and its score varies widely.


@functools.lru_cache(maxsize=len(MORE_SEEDS))
def trained(tracks, seed):
    return federate(tracks, seed=seed)


def federated(tracks, k, seed, min_group=5):
    labels = trained(tracks, seed).labels(k, min_group)
    return np.array([labels[track] for track in tracks.ids])


WAYS = {
    "default": lambda tracks, k, seed: cluster(tracks, k, seed=seed).labels,
    "without the VAE": lambda tracks, k, seed: cluster(tracks, k, reducer="none", seed=seed).labels,
    "waypoints alone": lambda tracks, k, seed: KMedoids(k, n_init=5, random_state=seed).fit_predict(
        trace(tracks).flat
    ),
    "K not given": lambda tracks, k, seed: cluster(tracks, seed=seed).labels,
    "federated": federated,
    "federated, K not given": lambda tracks, k, seed: federated(tracks, None, seed),
    "federated, per track": lambda tracks, k, seed: federated(tracks, k, seed, min_group=1),
}


def agreement(truth, labels):
    """Strays belong to no route, so they are clustered but not scored."""
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def public_sets():
    return {name: lambda seed, name=name: (tracks_of(name), truth_of(name)) for name in CVRR}


def compare(ways, sets, seeds=SEEDS):
    """Print each way's mean score on each set. A set gives tracks and their truth for a seed."""

    def mean_score(way, draw):
        scores = []
        for seed in seeds:
            tracks, truth = draw(seed)
            scores.append(agreement(truth, way(tracks, truth.max() + 1, seed)))
        return np.mean(scores)

    show(ways, {name: [mean_score(way, sets[name]) for way in ways.values()] for name in sets})


def papers_score(name):
    truth, points = truth_of(name), latents(name, "paper", "vae")
    runs = [partition(points, truth.max() + 1, method_for("paper"), seed) for seed in SEEDS]
    return np.mean([agreement(truth, labels) for labels in runs])


def show(ways, results):
    results["mean"] = np.mean(list(results.values()), axis=0)
    print_table(["", *ways], [[name, *(f"{v:.3f}" for v in row)] for name, row in results.items()])


ALONE = ("default", "without the VAE", "waypoints alone", "K not given")
ON_SCENES = ("default", "waypoints alone", "K not given", "federated")
TABLES = {
    "cvrr": lambda: compare({name: WAYS[name] for name in ALONE}, public_sets()),
    "federated": lambda: compare(
        {name: way for name, way in WAYS.items() if name not in ALONE}, public_sets(), MORE_SEEDS
    ),
    "scenes": lambda: compare({name: WAYS[name] for name in ON_SCENES}, SCENES, SEEDS[:1]),
    "paper": lambda: show(["paper's preset"], {name: [papers_score(name)] for name in CVRR}),
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
