"""Sharing tracks out so that no vehicle is in two parts."""

from collections.abc import Sequence

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.tracks import Tracks


def split_by_vehicle(tracks: Tracks, shares: Sequence[float], seed: int) -> list[Tracks]:
    """One part for each share, holding about that share of the vehicles and at least one.

    Shares are relative. Tracks keep their order, and the draw does not depend on that order.
    """
    weights = np.asarray(shares, dtype=np.float64)
    if not len(weights) or not np.all(np.isfinite(weights) & (weights > 0)):
        raise InputError(f"The shares {list(shares)} must be one or more numbers above 0.")
    names = sorted(set(tracks.vehicles))
    if len(names) < len(weights):
        raise InputError(
            f"Splitting by vehicle into {len(weights)} parts needs at least {len(weights)} "
            f"vehicles, and the data has {len(names)}. Use fewer participants or more data."
        )
    due = weights / weights.sum() * len(names)
    counts = np.maximum(1, np.floor(due)).astype(np.int64)
    while counts.sum() < len(names):
        counts[np.argmax(due - counts)] += 1
    while counts.sum() > len(names):
        counts[np.argmax(np.where(counts > 1, counts - due, -np.inf))] -= 1
    drawn = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(weights)), counts))
    part_of = dict(zip(names, drawn.tolist(), strict=True))
    parts = np.array([part_of[vehicle] for vehicle in tracks.vehicles])
    return [tracks.take(np.flatnonzero(parts == part)) for part in range(len(weights))]
