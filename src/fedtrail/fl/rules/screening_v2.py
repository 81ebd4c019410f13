"""Screening, version 2: it judges a step by its length, and names the tensor at fault."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fedtrail.fl.rules import fusion_v1, screening_v1
from fedtrail.fl.rules.stages import ScreeningRule, StepSize
from fedtrail.protocol.records import Record
from fedtrail.protocol.tensors import Tensors, first_difference, is_float, is_same, layout_of
from fedtrail.protocol.verdicts import Reason, Rejected

_LONGEST = 2.0**500  # Below this, the distance between any two accepted inputs is finite too.


def for_base(base: Tensors) -> Callable[[Record, Tensors], StepSize]:
    """`screen_model`, for the inputs of a round that started from `base`."""
    return partial(screen_model, base=base)


def screen_model(record: Record, model: Tensors, base: Tensors) -> StepSize:
    """Accept or reject an update or an area model.

    A float tensor whose base is not finite, such as a mask, is fixed. No step that changes it is
    finite.

    Args:
        record: What its author signed.
        model: Its content, which has already been found to have the signed digest.
        base: The model that the round started from.

    Returns:
        The step's length, and the float tensors that it changes.

    Raises:
        Rejected: `wrong_layout`, `non_finite` or `unchanged`, whichever applies first.
    """
    if difference := first_difference(layout_of(model), layout_of(base)):
        raise Rejected(Reason.WRONG_LAYOUT, record, difference[0])
    names = [n for n in sorted(base) if is_float(base[n]) and not is_same(model[n], base[n])]
    if not (length := fusion_v1.distance(base, names, model)) < _LONGEST:
        raise Rejected(Reason.NON_FINITE, record, _longest(base, names, model))
    if length == 0:
        raise Rejected(Reason.UNCHANGED, record)
    return StepSize(length, names)


def _longest(base: Tensors, names: list[str], model: Tensors) -> str:
    """The first tensor whose step is not finite, or else the first with the longest."""
    lengths = (fusion_v1.distance(base, [name], model) for name in names)
    return names[int(np.argmax([np.inf if np.isnan(length) else length for length in lengths]))]


RULE = ScreeningRule(for_base, screening_v1.screen_means)
