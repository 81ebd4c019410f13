"""Screening, version 1: an input is rejected only for what an auditor can confirm."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fedtrail.fl.rules import fusion_v1
from fedtrail.fl.rules.medoids_v1 import MAX_DIMENSIONS, MAX_POINTS, MAX_WEIGHT
from fedtrail.fl.rules.stages import ScreeningRule, StepSize
from fedtrail.protocol.records import Record
from fedtrail.protocol.tensors import Tensors, is_float, layout_of
from fedtrail.protocol.verdicts import Reason, Rejected


def for_base(base: Tensors) -> Callable[[Record, Tensors], StepSize]:
    """`screen_model`, for the inputs of a round that started from `base`."""
    return partial(screen_model, base=base, names=fusion_v1.fused_names(base))


def screen_model(record: Record, model: Tensors, base: Tensors, names: Sequence[str]) -> StepSize:
    """Accept or reject an update or an area model.

    Args:
        record: What its author signed.
        model: Its content, which has already been found to have the signed digest.
        base: The model that the round started from.
        names: The tensors that are fused. Any other float tensor must stay as it is.

    Raises:
        Rejected: `wrong_layout`, `unchanged` or `non_finite`, whichever applies first.
    """
    if layout_of(model) != layout_of(base):
        raise Rejected(Reason.WRONG_LAYOUT, record)
    if record.digest == record.context:
        raise Rejected(Reason.UNCHANGED, record)
    fixed = [name for name in base.keys() - names if is_float(base[name])]
    length = fusion_v1.distance(base, names, model)
    # Below this limit, the distance between any two accepted inputs is finite too.
    if not length < math.ldexp(1, 500) or any(
        model[name].tobytes() != base[name].tobytes() for name in fixed
    ):
        raise Rejected(Reason.NON_FINITE, record)
    return StepSize(length, names)


def screen_means(record: Record, content: Tensors, min_group: int, participants: int) -> int:
    """Accept or reject one participant's group means.

    Args:
        record: What the participant signed.
        content: Its `means` and their groups' `sizes`.
        min_group: The smallest size that the terms allow.
        participants: How many the task has. They share the limit on the number of means.

    Returns:
        The means' number of dimensions.

    Raises:
        Rejected: `wrong_layout`, `oversized` or `small_group`, whichever applies first.
    """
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


RULE = ScreeningRule(for_base, screen_means)
