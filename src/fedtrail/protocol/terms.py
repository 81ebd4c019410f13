"""A task's terms, frozen when it opens."""

import math
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from fedtrail.errors import InputError
from fedtrail.protocol.round_types import CLUSTERING, FUSION, RoundType
from fedtrail.support.documents import parse_json

MAX_AREAS = 256
MAX_PARTICIPANTS = 3000  # Their seats must fit in the transaction that opens the task.
MAX_K = 1000
SAMPLE_CAP = 4  # × the lower median claim, with the bound on
PRIVATE_GROUP = 5  # Smaller groups need each participant's explicit consent.
SCORE_UNIT = 10**9
RULES = {"screening": 2, "fusion": 2, "medoids": 1}  # The default rules, and their versions.
TARGET = 0  # A task that has a target lists it first.

_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Name = Annotated[str, Meta(max_length=200)]


@dataclass(frozen=True)
class Deadlines:
    """The seconds that each step may take, from when it can begin."""

    join: int = 86_400
    update: int = 3600
    area_model: int = 600
    global_model: int = 600
    sign_off: int = 600


@dataclass(frozen=True)
class Area:
    """An area's members, by id."""

    server: int
    participants: tuple[int, ...]
    enough: int = 0  # Its list closes `grace` seconds after this many inputs. 0 turns that off.


class Policy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The terms that the roles follow and the audit checks, but the contracts need not know."""

    format: Literal[2] = 2
    name: _Name = ""
    area_names: tuple[_Name, ...] = ()
    auditors: tuple[int, ...] = ()
    parents: tuple[int, ...] = ()  # Record indexes of what the first model came from.
    same_as_parent: bool = False  # The first model has exactly the first parent's tensors.
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    has_target: bool = False  # A round without the first area is then void.
    delta: _Fraction = 0.5
    within_areas: Literal["mean", "samples"] = "mean"
    across_areas: Literal["participants", "distance", "mean"] = "participants"
    bound: Annotated[float, Meta(ge=1, le=1e9)] | None = 2.0  # × the lower median step
    non_negative: tuple[str, ...] = ()  # The tensors in which no value may be below 0.
    area_quorum: _Fraction = 0.5
    global_quorum: _Fraction = 0.5
    job: _Name = ""  # Says what the task is for. It never selects code that is not built in.
    settings: dict[str, Any] = {}
    k: Annotated[int, Meta(ge=1, le=MAX_K)] | None = None
    min_group: Annotated[int, Meta(ge=1, le=10_000)] = PRIVATE_GROUP
    rules: dict[str, int] = msgspec.field(default_factory=RULES.copy)

    @property
    def caps_samples(self) -> bool:
        """Whether large claims of samples are cut down. That needs `together` in the terms."""
        return self.within_areas == "samples" and self.bound is not None


class _Versioned(msgspec.Struct):
    format: int = 0


def weighting(
    target: bool, delta: float | None = None, across_areas: str | None = None
) -> dict[str, Any]:
    """The fields of `Policy` that say how areas weigh, from those that a user gave.

    A `target` or a `delta` asks for weights by distance from the first area. With none of the
    three, areas weigh by their participants, which is FedAvg.
    """
    has_target = target or delta is not None or across_areas == "distance"
    across_areas = across_areas or ("distance" if has_target else "participants")
    fields = {"has_target": has_target, "across_areas": across_areas}
    return fields if delta is None else fields | {"delta": delta}


@dataclass(frozen=True, kw_only=True)
class Terms:
    """Who takes part in a task, and under which rules."""

    global_server: int
    areas: tuple[Area, ...]
    rounds: int
    theta: int | None = None  # in score units
    clustering: bool = False
    together: bool = False  # Every area model waits until all the lists have closed.
    cohort: int = 1  # An area's `enough` counts only whole groups of this many participants.
    grace: int = 0
    deadlines: Deadlines = Deadlines()
    policy: Policy = field(default_factory=Policy)

    @property
    def round_types(self) -> tuple[RoundType, ...]:
        """The type of the `rounds` that train, then that of any one round which follows them."""
        return (FUSION, CLUSTERING) if self.clustering else (FUSION,)

    @cached_property
    def participants(self) -> tuple[int, ...]:
        return tuple(member for area in self.areas for member in area.participants)

    @cached_property
    def roster(self) -> tuple[int, ...]:
        """The global server, the area servers, then the participants. Sums follow this order."""
        return (self.global_server, *(area.server for area in self.areas), *self.participants)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Where each area's participants begin in the roster, then the roster's end."""
        sizes = (len(area.participants) for area in self.areas)
        return tuple(accumulate(sizes, initial=1 + len(self.areas)))

    @cached_property
    def positions(self) -> dict[int, list[int]]:
        """Each member's positions in the roster."""
        positions: dict[int, list[int]] = {}
        for position, member in enumerate(self.roster):
            positions.setdefault(member, []).append(position)
        return positions

    def area_name(self, area: int) -> str:
        names = self.policy.area_names
        return names[area] if area < len(names) else f"area {area + 1}"

    def require_usable(self) -> None:
        """Raise InputError if the terms have a `flaw`."""
        if flaw := self.flaw():
            raise InputError(f"The task's terms are not usable: {flaw}.")

    def flaw(self, most_participants: int = MAX_PARTICIPANTS) -> str | None:
        """Why nobody should join under these terms, if there is a reason."""
        if not 1 <= len(self.areas) <= MAX_AREAS:
            return f"a task has from 1 to {MAX_AREAS} areas, not {len(self.areas)}"
        if not all(area.participants for area in self.areas):
            return "every area needs a participant"
        if len(self.participants) > most_participants:
            return f"a task has at most {most_participants} participants"
        if len(set(self.participants)) < len(self.participants):
            return "a participant is listed twice"
        if not 1 <= self.rounds <= 1_000_000:
            return f"rounds must be from 1 to 1,000,000, not {self.rounds}"
        if not all(1 <= seconds < 2**32 for seconds in astuple(self.deadlines)):
            return "every deadline must be a positive number of seconds"
        if isinstance(self.policy.bound, float) and not math.isfinite(self.policy.bound):
            return "bound must be a finite number"  # JSON would spell it null, which is no bound.
        if self.policy.across_areas == "distance" and not self.policy.has_target:
            return "weights by distance need a target"
        try:
            return read_policy(msgspec.json.encode(self.policy))[1]
        except (TypeError, UnicodeEncodeError) as error:
            return f"they must be plain JSON values ({error})"


def quorum(fraction: float, size: int) -> int:
    """How many of `size` inputs must be accepted: the fraction in millionths, rounded up."""
    return max(1, -(-math.floor(fraction * 1e6) * size // 1_000_000))


def score_units(score: float) -> int | None:
    """A score as the contract compares it, or None if it is not a number that fits."""
    return round(score * SCORE_UNIT) if abs(score) < 1e28 else None


def read_policy(data: bytes) -> tuple[Policy, str | None]:
    """The policy in its JSON, and why it cannot be used if it cannot."""
    if unknown := later_policy(data, Policy().format):
        return unknown, None
    try:
        return parse_json(data, Policy), None
    except ValueError as error:
        return Policy(), str(error)


def later_policy(data: bytes, known: int) -> Policy | None:
    """What stands in for a policy of a later format than `known`. That is unknown, not wrong."""
    with suppress(ValueError):
        if (version := parse_json(data, _Versioned).format) > known:
            return Policy(rules={"terms": version})
    return None
