"""Playing a task with every role in a process of its own. This module is also that process."""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from typing import Any

import cloudpickle

from fedtrail.chain.client import Chain
from fedtrail.errors import FedtrailError
from fedtrail.ipfs.kubo import Kubo
from fedtrail.roles import loop
from fedtrail.roles.actor import Actor
from fedtrail.simulation.deployment import LocalConsortium
from fedtrail.simulation.plan import Simulation
from fedtrail.simulation.progress import Progress
from fedtrail.support.retry import retry_transient
from fedtrail.support.watchdog import exit_with_parent

_LOOK_SECONDS = 0.25


def run_in_processes(consortium: LocalConsortium, simulation: Simulation) -> None:
    """Run every role until the task ends. They meet only through the chain and Kubo."""
    chain, progress = consortium.chain, Progress(simulation.task, simulation.tensor_names)
    roles: list[Any] = [*simulation.participants, *simulation.others]
    with ExitStack() as stack:
        children = [stack.enter_context(_process()) for _ in roles]
        for role, child in zip(roles, children, strict=True):
            state = {f.name: getattr(role, f.name) for f in fields(role) if f.name != "actor"}
            job = (
                chain.deployment,
                consortium.node,
                role.actor.keys,
                simulation.task.id,
                type(role),
                state,
            )
            assert child.stdin is not None
            with suppress(BrokenPipeError):  # Its exit is noticed below.
                child.stdin.write(pickle.dumps(sys.path) + cloudpickle.dumps(job))
                child.stdin.flush()
        while not simulation.task.ended:
            time.sleep(_LOOK_SECONDS)  # It only watches, so it leaves the cores to the roles.
            chain.sync()
            progress.report()
            for role, child in zip(roles, children, strict=True):
                if child.poll():
                    name = role.actor.member.name
                    raise FedtrailError(f"The process of {name} failed; its error is above.")
            consortium.kubo.call("version")  # Else the roles would wait for a dead node.


@contextmanager
def _process() -> Iterator["subprocess.Popen[bytes]"]:
    # Idle OpenMP threads would otherwise spin on cores that the other roles need.
    environment = {"OMP_WAIT_POLICY": "PASSIVE"} | os.environ
    command = [sys.executable, "-m", __name__]
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as child,
    ):
        try:
            yield child
        finally:
            child.kill()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # At once, since loading the job takes a while.
    # The pipe is the parent's alone, so these pickles are its own.
    sys.path[:] = pickle.load(sys.stdin.buffer)
    deployment, node, keys, task, kind, state = pickle.load(sys.stdin.buffer)
    exit_with_parent()
    actor = Actor(Chain(deployment), Kubo(node.url, node.token), keys, quiet=True)
    loop.run(kind(actor, **state), retry_transient(actor.chain.sync).task(task))
    actor.chain.close()


if __name__ == "__main__":
    _serve()
