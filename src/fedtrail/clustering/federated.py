"""Clustering as a federated task: the steps that the issuer and each participant run."""

import copy
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedtrail.clustering import network
from fedtrail.clustering.arrays import Floats, Integers, weighted_quantile
from fedtrail.clustering.completion import complete
from fedtrail.clustering.features import FEATURES, Features, describe_with_fragments, stretch
from fedtrail.clustering.groups import Groups, assign, is_far, summary
from fedtrail.clustering.paths import trace
from fedtrail.clustering.privacy import MIN_GROUP, magnified, quantise, rotation, vehicle_shares
from fedtrail.errors import InputError
from fedtrail.fl.rules.medoids_v1 import MAX_WEIGHT, nearest_v1
from fedtrail.trajectories.projection import reproject
from fedtrail.trajectories.tracks import Tracks
from fedtrail.trajectories.trips import into_trips

log = logging.getLogger(__name__)

VERSION = 1
LATENTS = network.Recipe.latents

_STEPS = 20  # batches a round
REACH = 8 * math.sqrt(LATENTS)  # eight times the RMS length of a latent
# A medoid is a mean of own features, and among an owner's few tracks smoothing mixes routes. So a
# whole track is labelled by a point this far from its smoothed features towards its own.
_OWN = 0.5
_DEFAULT_UNIT = 256.0
_LEAST_GRID = 4096.0  # metres

_Metres = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
_Longitude = Annotated[float, msgspec.Meta(ge=-180, le=180)]
_Latitude = Annotated[float, msgspec.Meta(ge=-90, le=90)]


class ClusteringSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The public part of a clustering task."""

    version: Literal[1]
    origin: tuple[_Longitude, _Latitude] | None  # None where positions are not in degrees
    centre: tuple[_Metres, _Metres]
    unit: Annotated[float, msgspec.Meta(ge=1e-9, le=1e12)]  # about a usual track's length
    timed: bool


@dataclass(frozen=True, eq=False)
class PreparedTracks:
    """One owner's tracks, ready for every round."""

    tracks: Tracks  # the tracks or trips that get labels
    features: Features
    vehicles: Integers  # a number for the vehicle of each track
    min_group: int  # the terms'
    groups: Groups  # Updates, scores and group means are computed from these, and from no track.
    planar: Tracks  # `tracks` on the task's plane; without times if the task has none

    @cached_property
    def completed(self) -> Features:
        """The features once fragments are completed, by a VAE that never leaves this owner."""
        return complete(self.planar, self.features)


class ClusteringModel(nn.Module):
    """The VAE, and the statistics that scale its input.

    Each participant overwrites the statistics with its own, so fusion averages them, and all
    participants then work out the same scaling from the global model.
    """

    version: Tensor
    mean: Tensor
    moment: Tensor  # the mean outer product of the group means, plus the spread
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.vae = network.Autoencoder(FEATURES, network.Recipe())
        self.register_buffer("version", torch.tensor([VERSION]))
        self.register_buffer("mean", torch.zeros(FEATURES, dtype=torch.float64))
        self.register_buffer("moment", torch.zeros(FEATURES, FEATURES, dtype=torch.float64))
        self.register_buffer("spread", torch.zeros(FEATURES, FEATURES, dtype=torch.float64))

    def scaling(self) -> tuple[Floats, Floats]:
        """The mean and matrix such that the VAE's input is `(features - mean) @ matrix`."""
        if self.version.item() != VERSION:
            raise InputError(
                f"The clustering model has format {self.version.item()}, and this fedtrail reads "
                f"format {VERSION}. Use the release that made the model."
            )
        mean, moment, spread = (b.cpu().numpy() for b in (self.mean, self.moment, self.spread))
        if not all(np.abs(b).max() < 1e100 for b in (mean, moment, spread)):
            raise InputError("The clustering model's statistics are damaged. Train it again.")
        matrix = stretch(spread)
        variance = np.trace(matrix.T @ (moment - np.outer(mean, mean)) @ matrix) / LATENTS
        return mean.copy(), matrix / math.sqrt(variance) if variance > 1e-12 else matrix

    def encoder(self) -> nn.Sequential:
        """A float64 copy, from rows of features to latents, with the scaling as its first layer."""
        mean, matrix = self.scaling()
        first = nn.Linear(FEATURES, FEATURES, device="meta")  # Draws no random numbers.
        first.weight = nn.Parameter(torch.tensor(matrix.T.copy()))
        first.bias = nn.Parameter(torch.tensor(-mean @ matrix))
        return nn.Sequential(first, copy.deepcopy(self.vae).cpu().double()).requires_grad_(False)


def plan(tracks: Tracks, min_group: int = MIN_GROUP) -> dict[str, Any]:
    """Settings for the public terms. They place the area no closer than 4 km or 8 track lengths.

    Each vehicle counts once. Fewer than `min_group` of them, or than 5, give only the origin, in
    whole degrees, and whether there are times.
    """
    origin = tracks.origin and (float(round(tracks.origin[0])), float(round(tracks.origin[1])))
    unit, centre = _DEFAULT_UNIT, [0.0, 0.0]
    if len(set(tracks.vehicles)) >= max(min_group, MIN_GROUP):
        trips = into_trips(reproject(tracks, origin))
        paths, shares = trace(trips), vehicle_shares(_numbered(trips))
        if (moving := paths.length > 0).any():
            usual_length = weighted_quantile(paths.length[moving], shares[moving], 0.5)
            unit = 2.0 ** round(math.log2(usual_length))
        grid = max(8 * unit, _LEAST_GRID)
        middle = weighted_quantile(np.median(paths.waypoints, axis=1), shares, 0.5)
        centre = [grid * round(v / grid) for v in middle]
    place = {"origin": origin and list(origin), "centre": centre, "unit": unit}
    return {"version": VERSION, **place, "timed": tracks.time is not None}


def build(settings: Mapping[str, Any]) -> ClusteringModel:
    """An untrained model for a task with these settings."""
    _parse(settings)
    return ClusteringModel()


def prepare(
    tracks: Tracks, settings: Mapping[str, Any], min_group: int = MIN_GROUP
) -> PreparedTracks:
    """Split `tracks` into trips where that applies, describe them, and group their vehicles.

    `settings` and `min_group` are those of the task's terms. Raises `InputError` if the tracks
    do not fit the task.
    """
    terms = _parse(settings)
    if len(tracks) == 0:
        raise InputError("There are no tracks to cluster. Give a file that holds some.")
    if terms.timed and tracks.time is None:
        raise InputError(
            "The task compares speeds, and these tracks have no times. "
            "Name the column with --time-column, or give --frame-rate."
        )
    trips = into_trips(tracks)
    planar = replace(reproject(trips, terms.origin), time=trips.time if terms.timed else None)
    features = describe_with_fragments(trace(planar), np.array(terms.centre), terms.unit)
    vehicles = _numbered(trips)
    # Consent to per-track latents covers the last round, and not the updates.
    least = MIN_GROUP if min_group == 1 else min_group
    groups = _grouped(features, vehicles, least)
    if len(groups.means) == 0:
        log.warning(
            "These tracks come from too few vehicles to hide one: %d, where the task needs %d. "
            "They get labels, but %s. To take part, add the tracks of more vehicles.",
            vehicles.max() + 1,
            least,
            "do not train the model" if min_group == 1 else "nothing made from them is sent",
        )
    return PreparedTracks(trips, features, vehicles, min_group, groups, planar)


def train(model: ClusteringModel, data: PreparedTracks) -> None:
    """One round on the group means, in place. With no group, the model stays as it is."""
    groups = data.groups
    if len(groups.means) == 0:
        return
    usual = ~is_far(groups.means, groups.weights)
    rows, weights = groups.means[usual], groups.weights[usual]
    first = not model.moment.any()
    if first:
        _set_statistics(model, rows, weights, groups.spread)
    mean, matrix = model.scaling()
    like = model.vae.mean.weight
    inputs = like.new_tensor((rows - mean) @ matrix)
    network.fit(model.vae, inputs, _STEPS, like.new_tensor(weights))
    if not first:
        _set_statistics(model, rows, weights, groups.spread)


def evaluate(model: ClusteringModel, data: PreparedTracks) -> float:
    """The share of the scaled group means' squares that the decoder rebuilds, from 0 to 1.

    A score is public, so with no group it is 0.
    """
    scale, vae = model.encoder()
    assert isinstance(vae, network.Autoencoder)
    inputs, weights = scale(torch.tensor(data.groups.means)), torch.tensor(data.groups.weights)
    error = weights @ (vae.decode(vae(inputs)) - inputs).square().sum(dim=1)
    share = float(1 - error / (weights @ inputs.square().sum(dim=1)))
    return max(0.0, share) if math.isfinite(share) else 0.0


def summarise(
    model: ClusteringModel, data: PreparedTracks, secret: bytes, min_group: int
) -> tuple[NDArray[np.int16], Integers]:
    """The rotated means of groups of at least `min_group` vehicles, and their counts of vehicles.

    With `min_group` 1, each track is a group. Give `prepare` the same `min_group`: means of other
    groups than those behind the updates could be subtracted from them.
    """
    if min_group == 1:
        rows, sizes = data.completed.smooth, np.ones(len(data.vehicles), np.int64)
    else:
        groups = data.groups
        if min_group != data.min_group:
            groups = _grouped(data.features, data.vehicles, min_group)
        rows, sizes = groups.means, groups.sizes.clip(max=MAX_WEIGHT)
    means = _to_send(model, rows, secret)
    order = np.lexsort(means.T)  # The order of the file must not show through.
    return means[order], sizes[order]


def label(
    model: ClusteringModel, data: PreparedTracks, secret: bytes, medoids: NDArray[np.int16]
) -> Integers:
    """For each of `data.tracks`, the position of its nearest medoid."""
    features = data.completed
    rows = features.smooth + _OWN * features.whole[:, None] * (features.own - features.smooth)
    points = _to_send(model, rows, secret)
    if medoids.dtype != np.int16 or medoids.shape[1:] != points.shape[1:] or len(medoids) == 0:
        raise InputError(
            f"The medoids are {medoids.dtype} of shape {medoids.shape}. "
            f"This model needs one or more int16 rows of {points.shape[1]} values."
        )
    return nearest_v1(points, medoids)


def encode(model: ClusteringModel, features: Floats) -> Floats:
    """The latent of each row of features, before rotation."""
    latents: Floats = model.encoder()(torch.tensor(features)).numpy()
    if not np.isfinite(latents).all():
        raise InputError("The clustering model's weights are damaged. Train it again.")
    return latents


def _to_send(model: ClusteringModel, features: Floats, secret: bytes) -> NDArray[np.int16]:
    latents, matrix = encode(model, features), model.scaling()[1]
    spread = np.linalg.norm(matrix.T @ model.spread.cpu().numpy() @ matrix, 2)
    latents = magnified(latents, math.sqrt(spread), REACH)
    return quantise(latents @ rotation(secret, latents.shape[1]), REACH)


def _numbered(tracks: Tracks) -> Integers:
    return np.unique(tracks.vehicles, return_inverse=True)[1]


def _grouped(features: Features, vehicles: Integers, min_group: int) -> Groups:
    if min_group < 1:
        raise InputError(f"A group cannot have {min_group} vehicles. Ask for 1 or more.")
    return summary(features, vehicles, assign(features, vehicles, min_group))


def _set_statistics(model: ClusteringModel, rows: Floats, weights: Floats, spread: Floats) -> None:
    shares = weights / weights.sum()
    model.mean.copy_(torch.tensor(shares @ rows))
    model.moment.copy_(torch.tensor(rows.T * shares @ rows + spread))
    model.spread.copy_(torch.tensor(spread))


def _parse(settings: Mapping[str, Any]) -> ClusteringSettings:
    try:
        return msgspec.convert(settings, ClusteringSettings)
    except msgspec.ValidationError as error:
        raise InputError(
            f"The task's clustering settings cannot be used: {error}. Ask its issuer which "
            "release of fedtrail opened it."
        ) from None
