"""The three stages that a rule can serve: screening, fusion and medoids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedtrail.protocol.records import Record
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Policy


@dataclass(frozen=True)
class StepSize:
    """What screening measured of a model: how it differs from the base."""

    length: float
    names: Sequence[str]  # The float tensors to fuse. A fusion's inputs all get the same.


@dataclass(frozen=True)
class Accepted:
    """An update or an area model that passed screening."""

    step: StepSize
    samples: int  # As they were declared, up to the cap. An area model's are its updates'.
    read: Callable[[], Tensors]  # It may fetch the model again, so keep only what you need.
    participants: int = 1  # The accepted updates behind it.
    cut: int = 0  # Of those, the ones whose steps the area's server cut down.


@dataclass(frozen=True)
class Fused:
    """A fusion's outcome. The lists follow the order of its inputs."""

    model: Tensors
    weights: Sequence[float]  # From 0 to 1: the factor on each input's step.
    bounded: Sequence[bool]  # Whether each step was cut down.


@dataclass(frozen=True)
class ScreeningRule:
    """Decides which inputs are used. Both checks raise `Rejected`, with the reason.

    Attributes:
        models: Given the base, makes the check of one update or area model.
        means: Checks group means, given `min_group` and the number of participants. It returns
            their number of dimensions.
    """

    models: Callable[[Tensors], Callable[[Record, Tensors], StepSize]]
    means: Callable[[Record, Tensors, int, int], int]


@dataclass(frozen=True)
class FusionRule:
    """Makes one model of several. Each function is given the base, its inputs and the terms.

    Attributes:
        within_areas: Fuses an area's updates.
        across_areas: Fuses the area models, in the order of the terms. Any target's is first.
    """

    within_areas: Callable[[Tensors, Sequence[Accepted], Policy], Fused]
    across_areas: Callable[[Tensors, Sequence[Accepted], Policy], Fused]


@dataclass(frozen=True)
class MedoidsRule:
    """Chooses the medoids.

    Attributes:
        choose: Given the points, their weights, K or None, and a seed, returns rising indexes.
    """

    choose: Callable[[NDArray[np.int16], NDArray[np.int64], int | None, int], NDArray[np.int64]]


Rule = ScreeningRule | FusionRule | MedoidsRule
