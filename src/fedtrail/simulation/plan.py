"""The plan of a simulated task, and the roles that carry it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from msgspec import structs

from fedtrail.errors import InputError
from fedtrail.fl.training.trainer import Trainer
from fedtrail.protocol.members import Role
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Area, Deadlines, Policy, Terms, score_units
from fedtrail.roles.actor import Actor
from fedtrail.roles.consent import join_task
from fedtrail.roles.issuer import Issuer, open_task
from fedtrail.roles.loop import Reconciler
from fedtrail.roles.participant import Participant
from fedtrail.roles.servers import AreaServer, GlobalServer
from fedtrail.simulation.deployment import LocalConsortium

# Nobody is silent in a simulation, so slow training must not void a round.
_A_WEEK_EACH = Deadlines(*[7 * 86_400] * 5)


def policy_of(**options: Any) -> Policy:
    """A caller's options, whose numbers may be NumPy's. The plan checks them."""
    return Policy(**{n: v.item() if isinstance(v, np.generic) else v for n, v in options.items()})


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What to simulate. Any target is the first area."""

    first_model: Tensors
    areas: Mapping[str, Sequence[Trainer]]
    scoring: Trainer | None = None  # The issuer's.
    rounds: int
    theta: float | None = None
    clustering: bool = False
    policy: Policy = field(default_factory=Policy)
    deadlines: Deadlines = _A_WEEK_EACH

    def __post_init__(self) -> None:
        if not isinstance(self.rounds, Integral):
            raise InputError(f"rounds is {self.rounds!r}. Give a whole number.")
        if self.theta is not None and (self.scoring is None or score_units(self.theta) is None):
            raise InputError("theta must be a number, and needs a score to compare with: evaluate.")
        self.terms(1).require_usable()  # Refuse bad terms before anything starts.

    def terms(self, auditor: int) -> Terms:
        """The terms, given that the other members are admitted in order after the auditor."""
        ids = iter(range(auditor + 1, 2**32))
        names = tuple(map(str, self.areas))
        return Terms(
            global_server=next(ids),
            areas=tuple(Area(next(ids), tuple(next(ids) for _ in w)) for w in self.areas.values()),
            rounds=self.rounds,
            theta=None if self.theta is None else score_units(self.theta),
            clustering=self.clustering,
            deadlines=self.deadlines,
            policy=structs.replace(self.policy, area_names=names, auditors=(auditor,)),
        )


@dataclass
class Simulation:
    """An open task that everyone has joined, and its roles."""

    task: Task
    auditor: Actor
    issuer: Issuer
    global_server: GlobalServer
    area_servers: list[AreaServer]
    participants: list[Participant]
    tensor_names: Sequence[str] = ()

    @property
    def others(self) -> list[Reconciler]:
        """The roles that act after the participants, in the order of a round."""
        return [*self.area_servers, self.global_server, self.issuer]


def start_simulation(consortium: LocalConsortium, plan: Plan) -> Simulation:
    """Admit a member for each role, open the task, and have everyone join it."""
    admit = consortium.admit
    issuer, auditor = admit("issuer", Role.ISSUER), admit("auditor", Role.AUDITOR)
    global_server = GlobalServer(admit("global-server", Role.GLOBAL_SERVER))
    servers, participants = list[AreaServer](), list[Participant]()
    with consortium.chain.batch():
        for name, trainers in plan.areas.items():
            servers.append(AreaServer(admit(f"{name}/server", Role.AREA_SERVER)))
            for number, trainer in enumerate(trainers, 1):
                actor = admit(f"{name}/{number}", Role.PARTICIPANT)
                participants.append(Participant(actor, trainer))
    task = open_task(issuer, plan.terms(auditor.member.id), plan.first_model)
    for actor in (global_server.actor, *(server.actor for server in servers)):
        join_task(actor, task)
    with consortium.chain.batch():
        for role in participants:
            join_task(role.actor, task, small_groups=True)  # All the data is the caller's own.
    scorer = Issuer(issuer, plan.scoring)
    return Simulation(
        task, auditor, scorer, global_server, servers, participants, list(plan.first_model)
    )
