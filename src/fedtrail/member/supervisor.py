"""A process for each task, so that a slow or broken one costs no other its deadline."""

import logging
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess

from fedtrail.protocol.members import Role
from fedtrail.roles.actor import Actor
from fedtrail.roles.positions import roles_of
from fedtrail.support.retry import backoff, retry_transient
from fedtrail.support.watchdog import exit_with_parent

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_EXIT_GRACE_SECONDS = 1.0  # For a process to log the step that ended its task.

log = logging.getLogger(__name__)


def supervise(actor: Actor, role: Role, serve: Callable[[int], None]) -> None:
    """Keep `serve(task)` running for every task that the member has joined in this role."""
    workers, invited = dict[int, _TaskProcess](), set[int]()
    try:
        while True:
            retry_transient(actor.chain.refresh)
            actor.require_standing()
            me = actor.member.id
            for task in actor.ledger.tasks.values():
                if task.ended:
                    if worker := workers.pop(task.id, None):
                        worker.stop(_EXIT_GRACE_SECONDS)
                        log.info("task %d: ended, %s", task.id, task.phase.label)
                elif role in roles_of(task, me, joined=True):
                    workers.setdefault(task.id, _TaskProcess(task.id, serve)).keep_running()
                elif role in roles_of(task, me) and task.id not in invited:
                    invited.add(task.id)
                    log.info("task %d: to serve it, run `fedtrail task join %d`", task.id, task.id)
            if not workers:  # Else each task's own process logs the faults.
                retry_transient(actor.chain.fault_log.update)
            actor.chain.wait(0.5)
    finally:
        for worker in workers.values():
            worker.stop()


@dataclass
class _TaskProcess:
    """One task's process. A new one reads the member's code and data afresh."""

    task: int
    serve: Callable[[int], None]
    process: BaseProcess | None = None
    pauses: Iterator[float] = field(default_factory=lambda: backoff(_FIRST_PAUSE, _LONGEST_PAUSE))
    starts_at: float = 0.0

    def keep_running(self) -> None:
        if self.process is None and time.monotonic() >= self.starts_at:
            spawn = multiprocessing.get_context("spawn")
            process = spawn.Process(target=_work, args=(self.serve, self.task))
            # It inherits this, so that Ctrl-C cannot reach it even while it starts.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            try:
                process.start()
            finally:
                signal.signal(signal.SIGINT, handler)
            self.process = process
        elif self.process and (status := self.process.exitcode) is not None:
            pause = next(self.pauses)
            if status:  # Else it has seen the task's end first.
                cause = f"was killed by signal {-status}" if status < 0 else "failed"
                log.error("task %d: its process %s (retrying in %g s)", self.task, cause, pause)
            self.process, self.starts_at = None, time.monotonic() + pause

    def stop(self, grace: float = 0.0) -> None:
        if self.process:
            self.process.join(grace)
            self.process.kill()  # A role has nothing to save.
            self.process.join()


def _work(serve: Callable[[int], None], task: int) -> None:
    exit_with_parent()
    multiprocessing.set_start_method(None, force=True)  # A DataLoader starts as in any program.
    serve(task)
