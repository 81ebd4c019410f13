"""What one participant's updates give away about one of its trips. `rebuild` runs this."""

import copy
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_similarity

from experiments.clustering.output import print_table
from fedtrail.clustering import federated, network
from fedtrail.clustering.paths import trace
from fedtrail.trajectories.projection import reproject
from tests.harness.clustering_task import SECRET

TRIALS = 100
CANDIDATES = 100
JITTER = 5  # metres between two days' fixes of one commute

# How often the wanted trip is driven, how many other vehicles there are, and their trips each.
OWNERS = {
    "a car's 50 commutes, and 4 other trips": (50, 4, 1),
    "5 vehicles, a trip each": (1, 4, 1),
    "8 vehicles, a trip each": (1, 7, 1),
    "30 vehicles, a trip each": (1, 29, 1),
    "20 vehicles, 10 trips each": (1, 19, 10),
}


@dataclass(frozen=True)
class Seen:
    """What the attacker holds: more than any one server does."""

    base: federated.ClusteringModel
    update: federated.ClusteringModel
    means: np.ndarray  # the group means, as features: the secret has leaked
    sizes: np.ndarray


def draw_owner(trips, rng, repeats, others, each):
    """One owner's tracks. The first `repeats` are the wanted trip."""
    chosen = rng.choice(len(trips), 1 + others * each, replace=False)
    tracks = trips.take(np.r_[np.repeat(chosen[0], repeats), chosen[1:]])
    vehicles = np.r_[np.zeros(repeats, int), 1 + np.arange(others).repeat(each)]
    return replace(
        tracks,
        ids=tuple(map(str, range(len(tracks)))),
        vehicles=tuple(map(str, vehicles)),
        xy=tracks.xy + rng.normal(0, JITTER, tracks.xy.shape),
    )


def observe(task, data, features_of):
    update = copy.deepcopy(task.model)
    federated.train(update, data)
    means, sizes = federated.summarise(task.model, data, SECRET, 5)
    return Seen(task.model, update, features_of(means), sizes)


def without_groups(seen, data):
    """A control, to show that the attacks work: an update made from the tracks themselves."""
    rows, update = data.features.own, copy.deepcopy(seen.base)
    mean, matrix = update.scaling()
    network.fit(update.vae, torch.tensor((rows - mean) @ matrix).float(), 20)
    update.mean.copy_(torch.tensor(rows.mean(axis=0)))
    update.moment.copy_(torch.tensor(rows.T @ rows / len(rows)))
    return replace(seen, update=update)


def rebuilt(seen):
    """Each attack's guess at the wanted trip's features."""
    mean, count = seen.update.mean.numpy(), seen.sizes.sum()
    # If one trip is in the mean and in no group, the second guess is that trip.
    return {"Mean": mean, "Mean less the groups": (count + 1) * mean - seen.sizes @ seen.means}


def rebuilt_with_help(seen, wanted, others):
    """The guesses of an attacker who is told the nearest group, or all the owner's other trips."""
    mean = seen.update.mean.numpy()
    return {
        "Nearest group mean": seen.means[np.linalg.norm(seen.means - wanted, axis=1).argmin()],
        "Mean less the other trips": (len(others) + 1) * mean - others.sum(axis=0),
    }


def suspicion(seen, candidates, city):
    """How strongly each attack takes each candidate for one of the owner's trips."""
    mean, moment = seen.update.mean.numpy(), seen.update.moment.numpy()
    # A trip's turns are still in a mean of a few trips, and whitening brings them out.
    likeness = cosine_similarity(city.transform(candidates), city.transform([mean]))[:, 0]
    # The covariance of a few trips is flat in every direction that does not join two of them.
    variances, axes = np.linalg.eigh(moment - np.outer(mean, mean))
    offsets = (candidates - mean) @ axes / np.sqrt(variances.clip(0) + 1e-6 * variances[-1] + 1e-30)
    # Training lowers the error most on what it was given.
    centre, matrix = seen.base.scaling()
    inputs = torch.tensor((candidates - centre) @ matrix).float()
    with torch.no_grad():
        before, after = (
            (model.vae.decode(model.vae(inputs)) - inputs).square().sum(dim=1).numpy()
            for model in (seen.base, seen.update)
        )
    return {"Mean": likeness, "Moment": -np.linalg.norm(offsets, axis=1), "Weights": before / after}


def attack(task, trips, features_of, waypoints_of, error):
    """Print what each attack achieves against each kind of owner, with and without groups."""
    trips = reproject(trips, tuple(task.settings["origin"]))
    pool = np.concatenate([data.features.own for data in task.members])
    city, rebuilds, picks = PCA(whiten=True).fit(pool), [], []
    torch.manual_seed(0)
    for label, shape in OWNERS.items():
        rng, truths = np.random.default_rng(0), []
        guesses, hits = defaultdict(list), defaultdict(list)
        for _ in range(TRIALS):
            tracks = draw_owner(trips, rng, *shape)
            data = federated.prepare(tracks, task.settings)
            own, seen = data.features.own, observe(task, data, features_of)
            candidates = np.vstack([rng.choice(pool, CANDIDATES - 1), own[0]])
            truths.append(trace(tracks.take([0])).waypoints[0])
            for way, held in ("", seen), (", no groups", without_groups(seen, data)):
                for name, guess in rebuilt(held).items():
                    guesses[name + way].append(guess)
                for name, scores in suspicion(held, candidates, city).items():
                    hits[name + way].append(scores.argmax() == CANDIDATES - 1)
            for name, guess in rebuilt_with_help(seen, own[0], own[shape[0] :]).items():
                guesses[name].append(guess)
        rebuilds.append(
            [label, *(error(waypoints_of(np.array(g)), np.array(truths)) for g in guesses.values())]
        )
        picks.append([label, *(f"{np.mean(hit):.0%}" for hit in hits.values())])
    print_table(["Rebuilt from", *guesses], rebuilds)
    print_table([f"Picked out of {CANDIDATES} by", *hits], picks)
