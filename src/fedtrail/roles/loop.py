"""Running a role: look, act or sleep, and retry what may pass."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol, TypeVar

from fedtrail.chain.feed import Rewritten
from fedtrail.errors import FedtrailError, TransientError
from fedtrail.protocol.records import Kind
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.violations import Violation
from fedtrail.roles.actor import Actor

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0
_LONGEST_PAUSE_FOR_PEOPLE = 60.0  # An empty account or a bad file does not mend itself.

log = logging.getLogger(__name__)


class Reconciler(Protocol):
    """A role. It keeps nothing that the chain cannot give back, so it may be killed at any time."""

    actor: Actor

    def step(self, task: Task) -> bool:
        """Do the next thing owed to the task, if there is one."""


def serves(actor: Actor, task: Task) -> bool:
    """Whether this member has opened or joined the task."""
    me = actor.member.id
    return task.issuer == me or any(p in task.joined for p in task.terms.positions.get(me, ()))


def advance(role: Reconciler, task: Task) -> bool:
    """One step of a role: what it owes or, once time is up, the timeout that anyone may send."""
    actor = role.actor
    if task.ended:
        return False
    # Members take turns, a second apart, so that few pay for a timeout that another has sent.
    turn = 0 if task.issuer == actor.member.id else 1 + actor.member.id % 2
    if actor.chain.now() > task.times_out_at() + turn:
        actor.report(actor.send(actor.in_round(Kind.TIMEOUT, task)), "called time", logging.WARNING)
        return True
    return role.step(task)


def persist(action: Callable[[], T]) -> T:
    """Do something, waiting out a service that is down."""
    pause = _FIRST_PAUSE
    while True:
        try:
            return action()
        except TransientError as error:
            log.warning("%s (retrying in %g s)", error, pause)
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def run(actor: Actor, role_for: Callable[[Task], Reconciler], only: int | None = None) -> None:
    """Serve every task that the member has joined, for ever, or `only` one until it ends."""
    faults, roles = _Faults(), dict[int, Reconciler]()
    invited: set[int] = set()

    def step(task: Task) -> bool:
        if task.id not in roles:
            roles[task.id] = role_for(task)
            log.info("task %d: serving it as %s", task.id, actor.member.name)
        return advance(roles[task.id], task)

    def tasks() -> Iterator[Task]:
        every = actor.ledger.tasks.values() if only is None else [actor.ledger.task(only)]
        for task in list(every):
            if serves(actor, task):
                yield task
            elif task.id not in invited and actor.member.id in task.terms.positions:
                invited.add(task.id)
                if not task.ended:
                    log.info("task %d: to serve it, run `fedtrail task join %d`", task.id, task.id)

    while True:
        persist(actor.chain.refresh)
        if actor.ledger.members.is_revoked(actor.member.id):
            raise FedtrailError(f"{actor.member.name} has been revoked, and can serve no more.")
        _ = actor.key  # Fails clearly if it was rotated elsewhere.
        acted = False
        for task in tasks():
            if not task.ended:
                acted |= faults.attempt(task.id, partial(step, task), only is not None)
            elif roles.pop(task.id, None):
                log.info("task %d: ended, %s", task.id, task.phase.label)
        if only is not None and actor.ledger.task(only).ended and not roles:
            return
        if not acted:
            actor.chain.wait(0.5)


class _Faults:
    """Backs off from each task on its own, so that one bad task does not hold up the others."""

    def __init__(self) -> None:
        self._pauses: dict[int, tuple[float, float]] = {}  # The last pause, and when it ends.

    def attempt(self, task: int, action: Callable[[], bool], alone: bool = False) -> bool:
        pause, until = self._pauses.get(task, (0.0, 0.0))
        if time.monotonic() < until:
            return False
        try:
            done = action()
        except FedtrailError as error:
            # A violation here is a lost race: the next look at the chain shows what is owed now.
            passing = isinstance(error, TransientError | Violation)
            if not passing and (isinstance(error, Rewritten) or (alone and error.exit_status == 2)):
                raise
            longest = _LONGEST_PAUSE if passing else _LONGEST_PAUSE_FOR_PEOPLE
            pause = min(max(2 * pause, _FIRST_PAUSE), longest)
            self._pauses[task] = pause, time.monotonic() + pause
            level = logging.WARNING if passing else logging.ERROR
            log.log(level, "task %d: %s (retrying in %g s)", task, error, pause)
            return False
        self._pauses.pop(task, None)
        return done
