"""`fedtrail run`: one role of one member, for as long as the process lives."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedtrail import peers
from fedtrail.errors import FedtrailError, InputError
from fedtrail.fl.work import Work
from fedtrail.home import Home
from fedtrail.jobs.code import code_for, explaining
from fedtrail.protocol.members import Role
from fedtrail.protocol.tasks import Task
from fedtrail.roles import loop
from fedtrail.roles.actor import Actor
from fedtrail.roles.auditor import Auditor
from fedtrail.roles.issuer import Issuer
from fedtrail.roles.participant import Participant
from fedtrail.roles.servers import AreaServer, GlobalServer
from fedtrail.services.processes import locked
from fedtrail.trajectories.options import ReadOptions

_LOCK_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Equipment:
    """The code and data that a participant trains with, or an issuer scores with."""

    code: str | None = None
    data: Path | None = None
    device: str | None = None
    options: ReadOptions | None = None

    def work(self, task: Task) -> Work:
        policy = task.terms.policy
        return code_for(policy.job, self.code, self.options).work(
            self.data, policy.settings, self.device
        )


def serve(home: Home, role: Role, equipment: Equipment, only: int | None = None) -> None:
    """Serve every task that the member has joined, or `only` one until it ends."""
    if equipment.data and not equipment.data.exists():
        raise InputError(f"There is no {equipment.data}. Give --data a file or folder that exists.")
    if role is Role.PARTICIPANT and not (equipment.data or equipment.code):
        raise InputError("A participant trains on its own data. Name it with --data.")
    if role not in (Role.PARTICIPANT, Role.ISSUER) and (equipment.data or equipment.code):
        raise InputError(f"The {role.labels[0]} runs no code on data. Leave out --data and --code.")
    home.deployment()
    name = role.labels[0] + ("" if only is None else f" for task {only}")
    lock = home.folder / "roles" / f"{name.replace(' ', '-')}.lock"
    with locked(lock, f"running as this home's {name}", _LOCK_SECONDS), explaining(equipment.code):
        if equipment.code:
            code_for("", equipment.code)  # A mistake shows now, and not when a task begins.
        if role is Role.AUDITOR:
            _keep_evidence(home, only)
        else:
            _reconcile(home, role, equipment, only)


def _reconcile(home: Home, role: Role, equipment: Equipment, only: int | None) -> None:
    with home.actor(sync=False) as actor:
        loop.persist(actor.chain.sync)
        if role not in actor.member.roles:
            raise InputError(
                f"{actor.member.name} was admitted as {', '.join(actor.member.roles.labels)}, "
                f"not as {role.labels[0]}."
            )
        if only is not None and not loop.serves(actor, actor.ledger.task(only)):
            raise InputError(
                f"{actor.member.name} has not joined task {only}. Run `fedtrail task join {only}`."
            )
        loop.persist(partial(peers.announce, home, actor))
        log.info("%s runs as %s", actor.member.name, role.labels[0])
        with peers.staying_connected(home, actor.ledger):
            loop.run(actor, _role_maker(actor, role, equipment), only)


def _role_maker(
    actor: Actor, role: Role, equipment: Equipment
) -> Callable[[Task], loop.Reconciler]:
    def make(task: Task) -> loop.Reconciler:
        me = actor.member.id
        if role is Role.PARTICIPANT and me in task.terms.participants:
            return Participant(actor, equipment.work(task))
        if role is Role.ISSUER and me == task.issuer:
            if not equipment.data and (equipment.code or task.terms.theta is not None):
                log.warning("task %d: without --data there is no score, so no early end", task.id)
            return Issuer(actor, equipment.work(task) if equipment.data else None)
        if role is Role.AREA_SERVER:
            return AreaServer(actor)
        return GlobalServer(actor) if role is Role.GLOBAL_SERVER else _Bystander(actor)

    return make


@dataclass
class _Bystander:
    """For a task that the member serves in another role."""

    actor: Actor

    def step(self, task: Task) -> bool:
        return False


def _keep_evidence(home: Home, only: int | None) -> None:
    with home.chain(sync=False) as chain, closing(home.kubo()) as kubo:
        ledger = chain.ledger
        auditor = Auditor(chain, kubo, partial(home.save_checkpoint, ledger.domain))
        loop.persist(chain.sync)
        task = None if only is None else ledger.task(only)
        log.info("keeping the evidence in %s", home.folder)
        with peers.staying_connected(home, ledger):
            while not (task and task.ended) or (missing := auditor.missing(task.id)) is None:
                if not loop.persist(auditor.step):
                    chain.wait()
                loop.persist(chain.refresh)
    if missing:
        raise FedtrailError(
            f"No node served the content of {len(missing)} of task {only}'s records. The rest is "
            "kept. Run this again when their authors are online."
        )
