"""Running a role: look, act or sleep, and retry what may pass."""

import logging
import time
from typing import Protocol

from fedtrail.chain.log_reader import ChainRewritten
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.violations import Violation
from fedtrail.roles.actor import Actor, Rotated
from fedtrail.support.retry import FIRST_PAUSE, LONGEST_PAUSE, backoff, retry_transient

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


def run(role: Reconciler, task: Task) -> None:
    """Serve a task until it ends. Only the member's own mistakes and a lying chain stop it."""
    actor, pauses = role.actor, backoff(FIRST_PAUSE, _LONGEST_PAUSE_FOR_PEOPLE)
    while True:
        retry_transient(actor.chain.refresh)
        if task.ended:
            return
        actor.require_standing()
        try:
            actor.chain.fault_log.update()
            if not advance(role, task):
                actor.chain.wait(0.5)
            pauses = backoff(FIRST_PAUSE, _LONGEST_PAUSE_FOR_PEOPLE)
        except (InputError, ChainRewritten, Rotated):
            raise
        except FedtrailError as error:
            # A violation here is a lost race: the next look at the chain shows what is owed now.
            passing = isinstance(error, TransientError | Violation)
            level = logging.WARNING if passing else logging.ERROR
            pause = min(next(pauses), LONGEST_PAUSE) if passing else next(pauses)
            log.log(level, "task %d: %s (retrying in %g s)", task.id, error, pause)
            time.sleep(pause)
