"""`fedtrail run`: one role of one member, for as long as the process lives."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedtrail.audit.verifier.scope import content_of, scope_of
from fedtrail.errors import FedtrailError, InputError
from fedtrail.fl.training.job import Job
from fedtrail.fl.training.trainer import Trainer
from fedtrail.jobs.code import code_for, explaining, load_code
from fedtrail.member import peers, setup
from fedtrail.member.home import Home
from fedtrail.member.supervisor import supervise
from fedtrail.protocol.members import Role
from fedtrail.protocol.tasks import Task
from fedtrail.roles import loop
from fedtrail.roles.actor import Actor, Rotated
from fedtrail.roles.auditor import Auditor
from fedtrail.roles.issuer import Issuer
from fedtrail.roles.participant import Participant
from fedtrail.roles.positions import partners_of, roles_of
from fedtrail.roles.servers import AreaServer, GlobalServer
from fedtrail.support.locks import locked
from fedtrail.support.retry import retry_transient

_LOCK_SECONDS = 1.0
_FOR_EVER = -1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Service:
    """One role of a home. `start_log` sets up logging in the processes that it starts."""

    home: Home
    role: Role
    start_log: Callable[[], None]
    code: str | None
    data: Path | None
    device: str | None
    options: Sequence[object]

    def run(self, only: int | None = None) -> None:
        """Serve every task that the member has joined, or `only` one until it ends."""
        self.home.deployment()
        with self._alone(only, _LOCK_SECONDS), explaining(self.code):
            self._check()
            setup.resume(self.home)
            if self.role is Role.AUDITOR:
                _keep_evidence(self.home, only)
            else:
                self._follow_rotations(partial(self._start, only))

    def _check(self) -> None:
        """Show a mistake now, and not when a task begins."""
        if self.role not in Role.PARTICIPANT | Role.ISSUER and (self.data or self.code):
            label = self.role.labels[0]
            raise InputError(f"The {label} runs no code on data. Leave out --data and --code.")
        if self.data and not self.data.exists():
            raise InputError(f"There is no {self.data}. Give --data a file or folder that exists.")
        needs_data = self.code is None or isinstance(load_code(self.code), Job)
        if self.role is Role.PARTICIPANT and needs_data and not self.data:
            raise InputError("A participant trains on its own data. Name it with --data.")

    def _trainer(self, task: Task) -> Trainer:
        policy = task.terms.policy
        return code_for(policy, self.code, self.options).work(
            self.data, policy.settings, self.device
        )

    def _alone(self, task: int | None, seconds: float) -> AbstractContextManager[None]:
        name = self.role.labels[0] + ("" if task is None else f" for task {task}")
        lock = self.home.folder / "roles" / f"{name.replace(' ', '-')}.lock"
        return locked(lock, f"running as this home's {name}", seconds)

    def _follow_rotations(self, act: Callable[[Actor], None]) -> None:
        while True:
            with self.home.actor(sync=False) as actor:
                retry_transient(actor.chain.sync)
                try:
                    return act(actor)
                except Rotated:
                    if actor.member.key.address not in self.home.addresses():
                        raise

    def _start(self, only: int | None, actor: Actor) -> None:
        member, label = actor.member, self.role.labels[0]
        if self.role not in member.roles:
            raise InputError(
                f"{member.name} was admitted as {', '.join(member.roles.labels)}, not as {label}."
            )
        if only is not None:
            _require_joined(actor, actor.ledger.task(only), self.role)
        actor.require_standing()
        retry_transient(partial(peers.announce, self.home, actor))
        log.info("%s runs as %s", member.name, label)
        if only is None:
            with peers.staying_connected(self.home, actor.ledger):
                supervise(actor, self.role, self._serve_apart)
        else:
            self._serve(only, actor)
            log.info("task %d: ended, %s", only, actor.ledger.task(only).phase.label)

    def _serve_apart(self, task: int) -> None:
        """The life of a supervised process. It stands back while `run --task` serves the task."""
        self.start_log()
        try:
            with self._alone(task, _FOR_EVER), explaining(self.code):
                self._follow_rotations(partial(self._serve, task))
        except (FedtrailError, OSError) as error:
            log.error("task %d: %s", task, error)
            sys.exit(1)

    def _serve(self, number: int, actor: Actor) -> None:
        if not (task := actor.ledger.task(number)).ended:
            partners = partners_of(task, actor.member.id)
            with peers.staying_connected(self.home, actor.ledger, partners):
                role = self._reconciler(actor, task)
                log.info("task %d: serving it as %s", number, actor.member.name)
                loop.run(role, task)

    def _reconciler(self, actor: Actor, task: Task) -> loop.Reconciler:
        if self.role is Role.PARTICIPANT:
            return Participant(actor, self._trainer(task))
        if self.role is Role.ISSUER:
            if not self.data and (self.code or task.terms.theta is not None):
                log.warning("task %d: without --data there is no score, so no early end", task.id)
            return Issuer(actor, self._trainer(task) if self.data else None)
        return AreaServer(actor) if self.role is Role.AREA_SERVER else GlobalServer(actor)


def _require_joined(actor: Actor, task: Task, role: Role) -> None:
    member = actor.member
    if role not in (given := roles_of(task, member.id)):
        instead = f", but as {', '.join(given.labels)}" if given else ""
        raise InputError(
            f"Task {task.id} does not name {member.name} as {role.labels[0]}{instead}."
        )
    if role not in roles_of(task, member.id, joined=True) and not task.ended:
        raise InputError(
            f"{member.name} has not joined task {task.id}. Run `fedtrail task join {task.id}`."
        )


def _keep_evidence(home: Home, only: int | None) -> None:
    with home.chain(sync=False) as chain, home.node().client() as kubo:
        ledger = chain.ledger
        retry_transient(chain.sync)
        task = None if only is None else ledger.task(only)
        inherited = set(content_of(ledger, scope_of(ledger, [task.opening])) if task else ())
        save = partial(home.save_checkpoint, ledger.domain)
        auditor = Auditor(chain, kubo, save, lambda r: only in (None, r.task) or r in inherited)
        log.info("keeping the evidence in %s", home.folder)
        with closing(auditor), peers.staying_connected(home, ledger):
            while not (task and task.ended) or (missing := auditor.missing()) is None:
                auditor.step()
                chain.wait(0.25)
                retry_transient(chain.refresh)
                retry_transient(chain.fault_log.update)
    if missing:
        raise FedtrailError(
            f"No node served the content of {len(missing)} of task {only}'s records, counting its "
            "ancestors'. The rest is kept. Run this again when their authors are online."
        )
