"""Fusion, version 1: bounding, weights and the weighted sum, in exact arithmetic.

Every result is a fixed sequence of IEEE 754 float64 operations, so it has the same bits on any
machine and thread count. Nothing here may call BLAS, `np.sum` or a fused multiply-add.
Released: a change to any result is a new version, beside this one.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedtrail.fl.rules.stages import Accepted, Fused, FusionRule
from fedtrail.protocol.tensors import Tensors, is_float
from fedtrail.protocol.terms import Policy

LANES = 1 << 15  # Part of the rule: the partial sums that a squared length is gathered in.
_BLOCK = 1 << 16  # Not part of it: values worked on at once, so that they stay in the cache.
_PIECE = 1 << 20  # Values given to a thread at once.
HELD_BYTES = 160 << 20  # Inputs held at once, however many there are.


def within_areas(base: Tensors, inputs: Sequence[Accepted], policy: Policy) -> Fused:
    """Fuse an area's updates by FedAvg, after cutting long steps down to the bound.

    Args:
        base: The model that the round started from.
        inputs: The accepted updates, in the order of the terms.
        policy: Gives `bound`, and whether updates weigh the same or by their samples.
    """
    by_samples = policy.within_areas == "samples"
    counts = [max(1, update.samples) if by_samples else 1 for update in inputs]
    return _weighted_sum(base, inputs, proportional_shares(counts), _scales(inputs, policy))


def across_areas(base: Tensors, inputs: Sequence[Accepted], policy: Policy) -> Fused:
    """Fuse the area models, after cutting long steps down to the bound.

    Args:
        base: The model that the round started from.
        inputs: The accepted area models, the target's first.
        policy: Gives `bound`, and whether areas weigh the same or by their distance from the
            target, with `delta` for all the others together.
    """
    scales, shares = _scales(inputs, policy), proportional_shares([1] * len(inputs))
    if policy.across_areas == "distance":
        models = zip((model.read() for model in inputs), scales, strict=True)
        target, names = next(models), inputs[0].step.names
        distances = [distance(base, names, *other, target) for other in models]
        shares = distance_shares(distances, policy.delta)
    return _weighted_sum(base, inputs, shares, scales)


RULE = FusionRule(within_areas, across_areas)


def _scales(inputs: Sequence[Accepted], policy: Policy) -> list[float]:
    return bounding_scales([model.step.length for model in inputs], policy.bound)


def _weighted_sum(
    base: Tensors, inputs: Sequence[Accepted], shares: Sequence[float], scales: Sequence[float]
) -> Fused:
    weights = [share * scale for share, scale in zip(shares, scales, strict=True)]
    model = combine(base, inputs[0].step.names, (model.read() for model in inputs), weights)
    return Fused(model, weights, [scale < 1 for scale in scales])


def fused_names(base: Tensors) -> list[str]:
    """The float tensors that are fused. One with infinities in the base, a mask say, is fixed."""
    return [name for name in sorted(base) if is_float(base[name]) and np.isfinite(base[name]).all()]


def distance(
    base: Tensors,
    names: Sequence[str],
    model: Tensors,
    scale: float = 1.0,
    other: tuple[Tensors, float] | None = None,
) -> float:
    """The length of `model`'s scaled step from `base`, or its distance from another such step."""
    lanes = np.zeros(LANES)
    with np.errstate(all="ignore"):  # Screening looks for a result that is not finite.
        for name in names:
            origins, values = base[name].reshape(-1), model[name]
            for start in range(0, origins.size, LANES):
                block = slice(start, start + LANES)
                origin = origins[block].astype(np.float64)
                step = _step(values, block, origin, scale)
                if other is not None:
                    step -= _step(other[0][name], block, origin, other[1])
                step *= step
                lanes[: step.size] += step
        while (half := lanes.size // 2) > 0:
            lanes = lanes[:half] + lanes[half:]
    return math.sqrt(lanes[0])


def bounding_scales(lengths: Sequence[float], multiple: float | None) -> list[float]:
    """The factor that cuts each step down to `multiple` times the lower median step."""
    if multiple is None:
        return [1.0] * len(lengths)
    bound = multiple * sorted(lengths)[(len(lengths) - 1) // 2]
    return [bound / length if length > bound else 1.0 for length in lengths]


def proportional_shares(counts: Sequence[int]) -> list[float]:
    """FedAvg: shares in proportion to the counts."""
    total = sum(counts)
    return [count / total for count in counts]


def distance_shares(distances: Sequence[float], delta: float) -> list[float]:
    """The target's share, then those of the areas at these distances from it.

    The target keeps 1 − δ, and the others split δ by inverse distance.
    """
    if not distances:
        return [1.0]
    if 0.0 in distances:
        pulls = [float(length == 0.0) for length in distances]
    else:
        pulls = [1.0 / length for length in distances]
    total = math.fsum(pulls)
    return [1.0 - delta] + [delta * (pull / total) if pull else 0.0 for pull in pulls]


def combine(
    base: Tensors, names: Sequence[str], models: Iterable[Tensors], weights: Sequence[float]
) -> Tensors:
    """base + Σ weightᵢ · (modelᵢ − base), in the given order; integers take the lower median.

    Summing steps leaves a frozen tensor exactly as it was. An iterator is consumed in batches.
    """
    if list(weights) == [1.0]:
        return next(iter(models))
    fused = dict(base) | {name: np.empty(base[name].shape, base[name].dtype) for name in names}
    integers: dict[str, list[NDArray[Any]]] = {n: [] for n in base if not is_float(base[n])}
    sums = {name: np.empty(base[name].size) for name in names}  # Touched only between batches.
    pieces = [(name, at) for name in names for at in range(0, base[name].size, _PIECE)]
    done = 0
    for batch in _batches(models, sum(tensor.nbytes for tensor in base.values())):
        for name, seen in integers.items():
            seen.extend(model[name].copy() for model in batch)  # A view would keep all of it.
        terms = list(zip(batch, weights[done:], strict=False))
        first, done = done == 0, done + len(batch)
        _add_batch(base, terms, pieces, sums, first, fused if done == len(weights) else None)
        batch.clear()
        del terms
    for name, seen in integers.items():
        fused[name] = np.asarray(np.sort(np.stack(seen), axis=0)[(len(seen) - 1) // 2])
    return fused


def _add_batch(
    base: Tensors,
    terms: Sequence[tuple[Tensors, float]],
    pieces: Sequence[tuple[str, int]],
    sums: Tensors,
    first: bool,
    fused: Tensors | None,
) -> None:
    """Add the terms to `sums` or, when they are the last ones, finish into `fused`."""

    def add(piece: tuple[str, int]) -> None:
        name, at = piece
        for start in range(at, min(at + _PIECE, base[name].size), _BLOCK):
            block = slice(start, start + _BLOCK)
            origin = base[name].reshape(-1)[block].astype(np.float64)
            total = np.zeros(origin.size) if first else sums[name][block]
            for model, weight in terms:
                total += _step(model[name], block, origin, weight)
            if fused is None:
                sums[name][block] = total
            else:
                total += origin
                # 16-bit floats round through float32, as every library can.
                narrow = fused[name].dtype.itemsize < 8
                fused[name].reshape(-1)[block] = total.astype(np.float32) if narrow else total

    if sum(total.size for total in sums.values()) <= _PIECE:
        for piece in pieces:
            add(piece)
    else:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            list(pool.map(add, pieces))


def _step(
    tensor: NDArray[Any], block: slice, origin: NDArray[np.float64], scale: float
) -> NDArray[np.float64]:
    step = tensor.reshape(-1)[block].astype(np.float64)
    step -= origin
    if scale != 1.0:
        step *= scale
    return step


def _batches(models: Iterable[Tensors], model_bytes: int) -> Iterator[list[Tensors]]:
    if isinstance(models, Sequence):  # They are all in memory already.
        yield list(models)
        return
    batch: list[Tensors] = []
    for model in models:
        batch.append(model)
        if (len(batch) + 1) * model_bytes > HELD_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch
