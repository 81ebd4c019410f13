"""The tables and figures of Tian et al. (2024), on Shanghai, I-80 and Lankershim.

FEDTRAIL_DATA=DIR python -m experiments.clustering.paper {table1,fig5,table2,fig6,fig7,fig8,times}
"""

import argparse
import time
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from experiments.clustering.datasets import ROADS, cached, latents, positions, tracks_of
from experiments.clustering.output import plot, print_table
from fedtrail.clustering import KMedoids, sweep
from fedtrail.clustering.methods import method_for
from fedtrail.clustering.parts import partition
from fedtrail.clustering.paths import by_time
from fedtrail.clustering.sweeps import PAPER_KS

INDICES = ("Silhouette ↑", "Davies–Bouldin ↓", "Calinski–Harabasz ↑")
FEW_KS = (5, 10, 15, 20, 25)

# A line of a table: the reducer, or "raw" for none, and the clusterer.
IKV = ("vae", "alternating")
CLUSTERERS = {
    "IKV": IKV,
    "k-means": ("raw", "kmeans"),
    "mini-batch k-means": ("raw", "minibatch-kmeans"),
    "k-medoids": ("raw", "kmedoids"),
    "spectral": ("raw", "spectral"),
    "biclustering": ("raw", "biclustering"),
    "BIRCH": ("raw", "birch"),
    "fuzzy c-means": ("raw", "fuzzy-cmeans"),
    "IKV, scored on its latents": (*IKV, "own"),
}
REDUCERS = {
    "VAE": IKV,
    "AE": ("ae", "alternating"),
    "PCA": ("pca", "alternating"),
    "incremental PCA": ("incremental-pca", "alternating"),
    "SVD": ("svd", "alternating"),
    "dictionary learning": ("dictionary", "alternating"),
}
VARIANTS = {"alternating": IKV, "FasterPAM": ("vae", "kmedoids"), "k-means": ("vae", "kmeans")}


def indices(name, reducer, clusterer, ks, restarts, own=False):
    points = positions(name) if reducer == "raw" else latents(name, "paper", reducer)
    method = replace(method_for("paper", clusterer=clusterer), restarts=restarts)
    trials = sweep(points, ks, method=method, space=None if own else positions(name))
    return np.array([list(trial.indices.values()) for trial in trials], float)


@cached
def by_k(name, reducer, clusterer, space="shared"):
    restarts = 2 if clusterer in ("biclustering", "fuzzy-cmeans") else 10  # These two are slow.
    return indices(name, reducer, clusterer, PAPER_KS, restarts, own=space == "own")


@cached
def by_restarts(name, reducer, clusterer):
    runs = [indices(name, reducer, clusterer, FEW_KS, restarts) for restarts in range(1, 11)]
    return np.nanmean(runs, axis=1)


def table(lines):
    rows = []
    for label, line in lines.items():
        means = [np.nanmean(by_k(name, *line), axis=0) for name in ROADS]
        rows.append([label, *("{:.2f} / {:.2f} / {:,.0f}".format(*mean) for mean in means)])
    print_table(["", *ROADS], rows)


def figure(file, lines, measure=by_k, across="K", ticks=PAPER_KS):
    panels = {}
    for name in ROADS:
        values = {label: measure(name, *line) for label, line in lines.items() if len(line) == 2}
        panels[name] = {
            index: {label: curve[:, column] for label, curve in values.items()}
            for column, index in enumerate(INDICES)
        }
    plot(file, across, ticks, panels)


def fig7():
    figure("fig7", VARIANTS)
    table(VARIANTS)
    for name in ROADS:
        points, excess = latents(name, "paper", "vae"), []
        for k in FEW_KS:
            model = partial(KMedoids, k, n_init=10, max_iter=25, random_state=0)
            losses = [model(method=way).fit(points).inertia_ for way in ("alternate", "fasterpam")]
            excess.append(losses[0] / losses[1] - 1)
        print(f"{name}: the alternating loss is {np.mean(excess):.1%} above FasterPAM's")


def fig8():
    figure("fig8", REDUCERS, by_restarts, "restarts", range(1, 11))
    ranges = [
        [label, *(f"{np.ptp(by_restarts(name, *line)[:, 0]):.3f}" for name in ROADS)]
        for label, line in REDUCERS.items()
    ]
    print_table(["Range of the silhouette", *ROADS], ranges)


def times():
    """The paper's Fig. 9: the clustering step alone, with and without the VAE."""
    panels = {}
    for name in ROADS:
        raw = by_time(tracks_of(name), 2500).reshape(-1, 5000)
        encoded = latents(name, "paper", "vae")
        ways = {"IK": (raw, "alternating"), "KV": (encoded, "kmeans"), "IKV": (encoded, IKV[1])}
        seconds = {label: [] for label in ways}
        for label, (points, clusterer) in ways.items():
            method = method_for("paper", clusterer=clusterer)
            partition(points, 2, method, 0)  # Loads the libraries.
            for k in FEW_KS:
                with threadpool_limits(1):
                    start = time.process_time()
                    partition(points, k, method, 0)
                    seconds[label].append(time.process_time() - start)
        unit = seconds["IKV"][0]
        panels[name] = {"relative CPU time": {k: np.divide(v, unit) for k, v in seconds.items()}}
        print(name, *(f"{label} {1000 * np.mean(v):.0f} ms" for label, v in seconds.items()))
    plot("times", "K", FEW_KS, panels)


EXPERIMENTS = {
    "table1": partial(table, CLUSTERERS),
    "fig5": partial(figure, "fig5", CLUSTERERS),
    "table2": partial(table, REDUCERS),
    "fig6": partial(figure, "fig6", REDUCERS),
    "fig7": fig7,
    "fig8": fig8,
    "times": times,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", nargs="+", choices=EXPERIMENTS)
    for chosen in parser.parse_args().experiment:
        EXPERIMENTS[chosen]()
