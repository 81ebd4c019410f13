"""Playing a task to its end in this process, a role at a time."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from fedtrail.fl.work import RemoteTraining
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import verdicts_of
from fedtrail.roles.loop import advance
from fedtrail.simulation.cast import Cast

_MOST_THREADS = 64  # Each only waits for the executor, and holds one model meanwhile.
_HELD_BYTES = 2 << 30

log = logging.getLogger(__name__)


def play(cast: Cast, executor: Executor | None = None) -> None:
    """Run every role until the task ends. With an executor, participants train on it at once."""
    task, chain, progress = cast.task, cast.issuer.actor.chain, Progress(cast.task)
    participants = cast.participants
    if executor:
        participants = [replace(p, work=RemoteTraining(p.work, executor)) for p in participants]
    size = task.first_model.size if task.first_model else 1
    with _threads(min(_MOST_THREADS, 1 + _HELD_BYTES // (4 * size))) as threads:
        while not task.ended:
            spread = threads.map if executor and not task.clustering_round else map
            with chain.together():
                acted = list(spread(lambda role: advance(role, task), participants))
            acted += [advance(role, task) for role in cast.others]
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


class Progress:
    """Logs a line for each round as it closes."""

    def __init__(self, task: Task) -> None:
        self._task, self._done = task, 0

    def report(self) -> None:
        for round_ in self._task.rounds[self._done :]:
            if round_.closed_by:
                total = self._task.terms.rounds
                name = "clustering" if round_.clustering else f"round {round_.number}/{total}"
                log.info("  %s: %s", name, describe(round_))
                self._done += 1


def describe(round_: Round) -> str:
    """What became of a round's inputs, and of the round."""
    judges = round_.fusions if round_.clustering else round_.area_models.values()
    counts = Counter(v.reason.label for fusion in judges for v in verdicts_of(fusion))
    parts = [f"{count} {reason}" for reason, count in counts.items()]
    if not round_.signed_off:
        parts.append(f"void ({round_.outcome.replace('_', ' ')})")
    if round_.score is not None:
        parts.append(f"score {round_.score:.3f}")
    return ", ".join(parts)
