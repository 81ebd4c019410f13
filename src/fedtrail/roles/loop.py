"""Running a role: look, act or sleep, and retry what may pass."""

import logging
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

from fedtrail.chain.log_reader import ChainRewritten
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.violations import Violation
from fedtrail.roles.actor import Actor, Rotated

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0
_LONGEST_PAUSE_FOR_PEOPLE = 60.0  # An empty account does not fill itself.

log = logging.getLogger(__name__)


class Reconciler(Protocol):
    """A role. It keeps nothing that the chain cannot give back, so it may be killed at any time."""

    actor: Actor

    def step(self, task: Task) -> bool:
        """Do the next thing owed to the task, if there is one."""


def advance(role: Reconciler, task: Task) -> bool:
    """One step of a role: what it owes or, once time is up, the timeout that anyone may send."""
    actor = role.actor
    if task.ended:
        return False
    # Members take turns, a second apart, so that few pay for a timeout that another has sent.
    turn = 0 if task.issuer == actor.member.id else 1 + actor.member.id % 2
    if actor.chain.now() > task.times_out_at() + turn:
        if actor.chain.unconfirmed(task):
            return False  # The step may have been taken in time, or the timeout sent.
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


def run(role: Reconciler, task: Task) -> None:
    """Serve a task until it ends. Only the member's own mistakes and a lying chain stop it."""
    actor, pause = role.actor, _FIRST_PAUSE
    while True:
        persist(actor.chain.refresh)
        if task.ended:
            return
        actor.require_standing()
        try:
            actor.chain.fault_log.update()
            if not advance(role, task):
                actor.chain.wait(0.5)
            pause = _FIRST_PAUSE
        except (InputError, ChainRewritten, Rotated):
            raise
        except FedtrailError as error:
            # A violation here is a lost race: the next look at the chain shows what is owed now.
            passing = isinstance(error, TransientError | Violation)
            level = logging.WARNING if passing else logging.ERROR
            log.log(level, "task %d: %s (retrying in %g s)", task.id, error, pause)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE if passing else _LONGEST_PAUSE_FOR_PEOPLE)
