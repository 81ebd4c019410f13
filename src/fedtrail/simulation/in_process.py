"""Running a task to its end in this process, a role at a time."""

import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from fedtrail.fl.training.trainer import RemoteTrainer
from fedtrail.roles.loop import advance
from fedtrail.simulation.plan import Simulation
from fedtrail.simulation.progress import Progress

_MOST_THREADS = 64  # Each only waits for the executor, and holds one model meanwhile.
_HELD_BYTES = 2 << 30


def run_in_this_process(simulation: Simulation, executor: Executor | None = None) -> None:
    """Run every role until the task ends. With an executor, participants train on it at once."""
    task, chain, roles = simulation.task, simulation.issuer.actor.chain, simulation.participants
    progress = Progress(task, simulation.tensor_names)
    if executor:
        roles = [replace(role, trainer=RemoteTrainer(role.trainer, executor)) for role in roles]
    size = task.first_model.size if task.first_model else 1
    with _threads(min(_MOST_THREADS, 1 + _HELD_BYTES // (4 * size))) as threads:
        while not task.ended:
            spread = threads.map if executor and task.round_type.trains else map
            with chain.batch():
                acted = list(spread(lambda role: advance(role, task), roles))
            acted += [advance(role, task) for role in simulation.others]
            progress.report()
            if not any(acted):
                time.sleep(0.25)
                chain.sync()


@contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    threads = ThreadPoolExecutor(count)
    try:
        yield threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # Ctrl-C does not wait for training.
