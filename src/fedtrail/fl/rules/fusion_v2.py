"""Fusion, version 2: FedAvg by default, with limits on what a few participants can do.

The sum and the lengths are version 1's exact arithmetic. What changes is who weighs how much.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedtrail.fl.rules import fusion_v1
from fedtrail.fl.rules.stages import Accepted, Fused, FusionRule
from fedtrail.protocol.tensors import Tensors, is_float, is_same
from fedtrail.protocol.terms import Policy

_LEAST_DISTANCE = 0.25  # × the median distance from the target


def within_areas(base: Tensors, inputs: Sequence[Accepted], policy: Policy) -> Fused:
    """Fuse an area's updates by FedAvg, after cutting long steps down to the bound.

    Args:
        base: The model that the round started from.
        inputs: The accepted updates, in the order of the terms.
        policy: Gives `bound`, and whether updates weigh the same or by their samples.
    """
    return _fuse(base, inputs, _fedavg_shares(inputs, policy), _scales(inputs, policy.bound))


def across_areas(base: Tensors, inputs: Sequence[Accepted], policy: Policy) -> Fused:
    """Fuse the area models, after cutting long steps down to the bound.

    Args:
        base: The model that the round started from.
        inputs: The accepted area models, in the order of the terms. Any target's is the first.
        policy: Gives `bound`, and whether areas weigh by their participants or samples, the same,
            or by their distance from the target, with `delta` for all the others together.
    """
    scales = _scales(inputs, policy.bound)
    if policy.across_areas == "distance":
        models = zip((model.read() for model in inputs), scales, strict=True)
        target, names = next(models), inputs[0].step.names
        distances = [fusion_v1.distance(base, names, *other, target) for other in models]
        shares = distance_shares(distances, policy.delta)
    elif policy.across_areas == "mean":
        shares = fusion_v1.proportional_shares([1] * len(inputs))
    else:
        shares = _fedavg_shares(inputs, policy)
    return _fuse(base, inputs, shares, scales)


RULE = FusionRule(within_areas, across_areas)


def distance_shares(distances: Sequence[float], delta: float) -> list[float]:
    """The target's share, then those of the areas at these distances from it.

    A distance counts as at least a quarter of the upper median, so that copying the target does
    not take all of δ. If that median is 0, they all count the same.
    """
    least = _LEAST_DISTANCE * sorted(distances)[len(distances) // 2] if distances else 0.0
    return fusion_v1.distance_shares([max(d, least) if least else 1.0 for d in distances], delta)


def middle_value(
    base: NDArray[Any], tensors: Sequence[NDArray[Any]], counts: Sequence[int]
) -> NDArray[Any]:
    """Each value's median, where each tensor stands `counts` times.

    Of two middle values it is the one nearer the base, and of two equally near the lower.
    """
    values = np.stack([tensor.reshape(-1) for tensor in tensors])
    order = np.argsort(values, axis=0, kind="stable")
    twice_below, total = 2 * np.cumsum(np.array(counts)[order], axis=0), sum(counts)
    ranks = np.stack([(twice_below >= total).argmax(axis=0), (twice_below > total).argmax(axis=0)])
    low, high = np.take_along_axis(values, np.take_along_axis(order, ranks, axis=0), axis=0)
    origin = base.reshape(-1)
    is_nearer = _gap(high, origin) < _gap(low, origin)
    return np.asarray(np.where(is_nearer, high, low)).reshape(base.shape)


def _gap(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.uint64]:
    """The distance between integers, which can be too large for their own type."""
    larger, smaller = np.maximum(first, second), np.minimum(first, second)
    return np.asarray(larger.astype(np.uint64) - smaller.astype(np.uint64))


def _fedavg_shares(inputs: Sequence[Accepted], policy: Policy) -> list[float]:
    by_samples = policy.within_areas == "samples"
    counts = [max(1, model.samples) if by_samples else model.participants for model in inputs]
    return fusion_v1.proportional_shares(counts)


def _scales(inputs: Sequence[Accepted], multiple: float | None) -> list[float]:
    """The factor that cuts each step down to `multiple` times the lower median step.

    An area's step counts once for each of its participants. One whose own step was cut counts as
    the longest of all: else a short step, by cutting its neighbour's, would count twice.
    """
    if multiple is None:
        return [1.0] * len(inputs)
    lengths = sorted(m.step.length for m in inputs for _ in range(m.participants - m.cut))
    lengths += [math.inf] * sum(model.cut for model in inputs)
    finite = max(model.step.length for model in inputs)
    bound = multiple * min(finite, lengths[(len(lengths) - 1) // 2])
    return [bound / m.step.length if m.step.length > bound else 1.0 for m in inputs]


def _fuse(
    base: Tensors, inputs: Sequence[Accepted], shares: Sequence[float], scales: Sequence[float]
) -> Fused:
    """A tensor that no input changes stays the base's own, and costs nothing."""
    weights = [share * scale for share, scale in zip(shares, scales, strict=True)]
    bounded, names = [scale < 1 for scale in scales], inputs[0].step.names
    if weights == [1.0]:
        return Fused(inputs[0].read(), weights, bounded)
    integers: dict[str, list[NDArray[Any]]] = {n: [] for n in base if not is_float(base[n])}

    def models() -> Iterator[Tensors]:
        for model in (accepted.read() for accepted in inputs):
            for name, seen in integers.items():
                seen.append(model[name])
            yield model

    floats = {name: base[name] for name in names}
    fused = {**base, **fusion_v1.combine(floats, names, models(), weights)}
    for name, seen in integers.items():
        if not all(is_same(tensor, base[name]) for tensor in seen):
            fused[name] = middle_value(base[name], seen, [m.participants for m in inputs])
    return Fused(fused, weights, bounded)
