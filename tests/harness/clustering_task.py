"""A clustering task in memory: the participants' steps and a plain mean, with no chain."""

import copy
from dataclasses import dataclass

import numpy as np
import torch

from fedtrail.clustering import federated
from fedtrail.fl.rules.medoids_v1 import medoids_v1
from fedtrail.trajectories.split import split_by_vehicle

SECRET = bytes(range(32))


@dataclass(frozen=True)
class Task:
    settings: dict
    model: federated.ClusteringModel
    members: list[federated.PreparedTracks]

    def labels(self, k, min_group=5):
        """Each track's cluster by its id, after the round of group means."""
        sent = [federated.summarise(self.model, data, SECRET, min_group) for data in self.members]
        means, sizes = map(np.concatenate, zip(*sent, strict=True))
        medoids = means[medoids_v1(means, sizes, k, seed=0)]
        return {
            name: int(cluster)
            for data in self.members
            for name, cluster in zip(
                data.tracks.ids, federated.label(self.model, data, SECRET, medoids), strict=True
            )
        }

    def strays(self):
        """Whether each track fits no route, by its id."""
        marks = (zip(data.tracks.ids, data.completed.stray, strict=True) for data in self.members)
        return {name: bool(stray) for own in marks for name, stray in own}


def federate(*areas, participants=3, rounds=10, seed=0, min_group=5):
    """Train on each area's tracks, split by vehicle; the first area is the target."""
    torch.manual_seed(seed)
    settings = federated.plan(areas[0], min_group)
    parts = [part for area in areas for part in split_by_vehicle(area, [1] * participants, seed)]
    members = [federated.prepare(part, settings, min_group) for part in parts]
    model = federated.build(settings)
    for _ in range(rounds):
        updates = [copy.deepcopy(model) for _ in members]
        for update, data in zip(updates, members, strict=True):
            federated.train(update, data)
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor.copy_(torch.stack([u.state_dict()[name] for u in updates]).mean(0))
    return Task(settings, model, members)
