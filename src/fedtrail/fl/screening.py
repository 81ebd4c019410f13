"""Screening, version 1: an input is rejected only for what an auditor can confirm."""

import math
from collections.abc import Sequence

import numpy as np

from fedtrail.fl import fusion
from fedtrail.fl.medoids import MAX_DIMENSIONS, MAX_POINTS, MAX_WEIGHT
from fedtrail.protocol.records import Record
from fedtrail.protocol.tensors import Tensors, is_float
from fedtrail.protocol.verdicts import Reason, Rejected


def screen_model(record: Record, model: Tensors, base: Tensors, names: Sequence[str]) -> float:
    """The length of an acceptable update's or area model's step. `names` are the fused tensors."""
    if model.keys() != base.keys() or any(
        (model[name].dtype, model[name].shape) != (tensor.dtype, tensor.shape)
        for name, tensor in base.items()
    ):
        raise Rejected(Reason.WRONG_LAYOUT, record)
    if record.digest == record.context:
        raise Rejected(Reason.UNCHANGED, record)
    fixed = [name for name in base.keys() - names if is_float(base[name])]
    length = fusion.distance(base, names, model)
    # Below this limit, the distance between any two accepted inputs is finite too.
    if not length < math.ldexp(1, 500) or any(
        model[name].tobytes() != base[name].tobytes() for name in fixed
    ):
        raise Rejected(Reason.NON_FINITE, record)
    return length


def screen_means(record: Record, content: Tensors, min_group: int, participants: int) -> int:
    """The dimensions of acceptable group means."""
    if content.keys() != {"means", "sizes"}:
        raise Rejected(Reason.WRONG_LAYOUT, record)
    means, sizes = content["means"], content["sizes"]
    if not (
        means.dtype == np.int16
        and sizes.dtype == np.int64
        and means.ndim == 2
        and sizes.shape == means.shape[:1]
        and 1 <= means.shape[1] <= MAX_DIMENSIONS
        and (sizes <= MAX_WEIGHT).all()
    ):
        raise Rejected(Reason.WRONG_LAYOUT, record)
    if len(means) > MAX_POINTS // participants:
        raise Rejected(Reason.OVERSIZED, record)
    if (sizes < min_group).any():
        raise Rejected(Reason.SMALL_GROUP, record)
    return int(means.shape[1])
