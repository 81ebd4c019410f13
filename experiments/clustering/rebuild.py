"""How well a curious server can rebuild Shanghai's trips from what participants send.

FEDTRAIL_DATA=DIR python -m experiments.clustering.rebuild
"""

from functools import partial
from itertools import product

import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree
from sklearn.linear_model import RidgeCV

from experiments.clustering import updates
from experiments.clustering.datasets import shanghai_trips
from experiments.clustering.output import print_table
from fedtrail.clustering import federated
from fedtrail.clustering.features import paths_of
from fedtrail.clustering.groups import assign
from fedtrail.clustering.paths import trace
from fedtrail.clustering.privacy import quantise, rotation
from fedtrail.trajectories.projection import reproject
from tests.harness.clustering_task import SECRET, federate

KNOWN = 300
NEAR = 500  # metres

TURN = rotation(SECRET, federated.LATENTS)
STEPS = quantise(np.ones((1, 1)), federated.REACH).item()  # int16 steps in a latent's unit


def seen(task, data, min_group):
    """For each trip, the row sent that stands for it; NaN if it is in no group."""
    sent = federated.summarise(task.model, data, SECRET, min_group)[0] / STEPS
    rows, groups = data.completed.smooth, np.arange(len(data.vehicles))
    if min_group > 1:
        rows, groups = data.groups.means, assign(data.features, data.vehicles, min_group)
    nearest = KDTree(sent).query(federated.encode(task.model, rows) @ TURN)[1]
    return np.where(groups[:, None] >= 0, sent[nearest][groups], np.nan)


def features_of(task, rows):
    mean, matrix = task.model.scaling()
    inputs = task.model.encoder()[1].decode(torch.tensor(rows)).numpy()
    return inputs @ np.linalg.inv(matrix) + mean


def waypoints_of(task, features):
    return paths_of(features).waypoints * task.settings["unit"] + np.array(task.settings["centre"])


def decode(task, rows):
    return waypoints_of(task, features_of(task, rows))


def turn_back(rows, own):
    """Guess the rotation from the cloud's shape, given latents of other trips in the same city."""
    rng, cloud = np.random.default_rng(0), np.unique(rows, axis=0)
    cloud = rng.permutation(cloud[np.linalg.norm(cloud, axis=1).argsort()])
    theirs, ours = (np.linalg.svd(x, full_matrices=False)[2] for x in (cloud, own))
    theirs *= np.sign(((cloud @ theirs.T) ** 3).mean(axis=0))[:, None]
    tree = KDTree(cloud[:4000])

    def misfit(guess):
        return tree.query(own @ guess)[0].mean()

    def refine(guess):
        for _ in range(15):
            guess = orthogonal_procrustes(own, cloud[tree.query(own @ guess)[1]])[0]
        return guess

    # The four main axes hold a trip's place and course; try them each way round.
    signs = [np.r_[main, np.ones(len(ours) - 4)] for main in product((1, -1), repeat=4)]
    return rows @ min((refine(ours.T * s @ theirs) for s in signs), key=misfit).T


def error(guess, truth):
    """The median over trips of the mean gap, and the share with both ends found."""
    gaps = np.linalg.norm(guess - truth, axis=2)
    found = (gaps[:, [0, -1]].max(axis=1) < NEAR).mean()
    return f"{np.median(gaps.mean(axis=1)) / 1000:.2f} km ({found:.1%})"


def main():
    task = federate(shanghai_trips())
    origin = tuple(task.settings["origin"])
    truth = np.concatenate([trace(reproject(d.tracks, origin)).waypoints for d in task.members])
    own = federated.encode(task.model, np.concatenate([d.features.own for d in task.members]))
    tracks, means = (np.concatenate([seen(task, d, g) for d in task.members]) for g in (1, 5))
    order = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(means[:, 0])))
    known, hidden = order[:KNOWN], order[KNOWN:]
    ways = {
        "per-track latents, not rotated (the paper)": tracks @ TURN.T,
        "per-track latents, rotated": tracks,
        "group means, rotated (the default)": means,
        "group means, if the secret leaks": means @ TURN.T,
    }
    rows = []
    for label, sent in ways.items():
        fit = RidgeCV(np.logspace(-4, 2, 7)).fit(sent[known], truth[known].reshape(KNOWN, -1))
        guesses = (
            decode(task, sent[hidden]),
            decode(task, turn_back(sent[hidden], own[known])),
            fit.predict(sent[hidden]).reshape(truth[hidden].shape),
        )
        rows.append([label, *(error(guess, truth[hidden]) for guess in guesses)])
    print_table(["Sent", "Decoder", "Decoder, rotation guessed", f"{KNOWN} known trips"], rows)
    print("Blind guess, the mean trip:", error(truth[known].mean(axis=0), truth[hidden]))
    print(f"{len(truth):,} trips, {len(order):,} of them in", end=" ")
    print(f"{len(np.unique(means[order], axis=0)):,} groups\n")
    updates.attack(
        task,
        shanghai_trips(),
        lambda sent: features_of(task, sent / STEPS @ TURN.T),
        partial(waypoints_of, task),
        error,
    )


if __name__ == "__main__":
    main()
