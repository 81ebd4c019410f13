"""What the VAE contributes: completing fragments, and telling which tracks fit no route.

FEDTRAIL_DATA=DIR python -m experiments.clustering.fragments [pieces] [kinds] [scenes] [strays]
"""

import sys
from functools import partial
from unittest.mock import patch

import numpy as np

from experiments.clustering.output import print_table
from experiments.clustering.quality import MORE_SEEDS, SEEDS, WAYS, compare, public_sets
from fedtrail.clustering import cluster, completion
from fedtrail.clustering.alignment import find_hosts
from tests.harness.clustering_task import federate
from tests.harness.route_scenes import SCENES, STRAYS, damaged, with_strays

STRAYS_SEED = 20  # for the first kind of stray; each further kind takes the next


def by_best_host(tracks, features, **_):
    """A control with no network: a fragment takes the shape of the whole track it fits best."""
    found = find_hosts(features.paths)
    misfit = np.where(features.whole[found.hosts], found.misfit, np.inf)
    done = np.flatnonzero(features.fragment & np.isfinite(misfit.min(axis=1)))
    return completion.with_templates(features, done, found.hosts[done, misfit[done].argmin(axis=1)])


def completed_by(complete, tracks, k, seed):
    with patch.object(completion, "complete", complete):
        return cluster(tracks, k, seed=seed).labels


ABLATION = {
    "without the VAE": WAYS["without the VAE"],
    "found, not completed": partial(completed_by, lambda tracks, features, **_: features),
    "completed by the best-fitting track": partial(completed_by, by_best_host),
    "completed by the VAE": WAYS["default"],
}
BEFORE_AND_AFTER = {name: WAYS[name] for name in ("without the VAE", "default")}


def cut(sets, kind):
    def draw(whole, seed):
        tracks, truth = whole(seed)
        return damaged(tracks, seed, kind)[0], truth

    return {name: partial(draw, whole) for name, whole in sets.items()}


def pieces():
    compare(ABLATION, cut(public_sets(), "piece"), MORE_SEEDS)


def kinds():
    ways = {way: WAYS[way] for way in ("K not given", "federated")}
    compare(ways, cut(public_sets(), "piece"), SEEDS[:1])
    for kind in "end", "gap":
        print(kind)
        compare(BEFORE_AND_AFTER, cut(public_sets(), kind), SEEDS[:1])


def marks(tracks, k, seed):
    federated = federate(tracks, seed=seed, rounds=0).strays()
    return (
        cluster(tracks, k, reducer="none", seed=seed).stray,
        cluster(tracks, k, seed=seed).stray,
        np.array([federated[track] for track in tracks.ids]),
    )


def strays():
    """Each cell: the share of the added strays that are marked, and of the other tracks."""
    for share in 0, 0.5:
        rows = {}
        for name, draw in public_sets().items():
            shares = []
            for seed, kind in enumerate(STRAYS, STRAYS_SEED):
                tracks, truth = draw(seed)
                tracks, truth = with_strays(
                    damaged(tracks, seed, share=share)[0], truth, seed, kind
                )
                found = marks(tracks, truth.max() + 1, seed)
                shares.append([(m[truth < 0].mean(), m[truth >= 0].mean()) for m in found])
            rows[name] = np.mean(shares, axis=0)
        rows["mean"] = np.mean(list(rows.values()), axis=0)
        print_table(
            [f"{share:.0%} cut", "without the VAE", "default", "federated"],
            [[name, *(f"{a:.1%} / {b:.1%}" for a, b in row)] for name, row in rows.items()],
        )


TABLES = {
    "pieces": pieces,
    "kinds": kinds,
    "scenes": lambda: compare(BEFORE_AND_AFTER, cut(SCENES, "piece"), SEEDS[:1]),
    "strays": strays,
}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
