"""Telling a simulation's caller what became of each round."""

import logging
from collections import defaultdict

from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import Reason
from fedtrail.support.text import listed

log = logging.getLogger(__name__)


class Progress:
    """Logs a line for each round as it closes: a warning, if anything was left out of the model."""

    def __init__(self, task: Task) -> None:
        self._task, self._done = task, 0

    def report(self) -> None:
        task = self._task
        for round_ in task.rounds[self._done :]:
            if round_.closed_by:
                whole = round_.signed_off and all(r.accepted for r in _fates(task, round_))
                total = task.terms.rounds
                name = f"round {round_.number}/{total}" if round_.type.trains else round_.type.name
                level = logging.INFO if whole else logging.WARNING
                log.log(level, "  %s: %s", name, describe(task, round_))
                self._done += 1


def describe(task: Task, round_: Round) -> str:
    """What became of a round's inputs, and of the round."""
    parts = []
    for reason, names in _fates(task, round_).items():
        named = "" if reason.accepted else f" ({listed(names, 5)})"
        parts.append(f"{len(names)} {reason.label}{named}")
    if not round_.signed_off:
        parts.append(f"void ({round_.outcome.replace('_', ' ')})")
    if round_.score is not None:
        parts.append(f"score {round_.score:.3f}")
    return ", ".join(parts)


def _fates(task: Task, round_: Round) -> dict[Reason, list[str]]:
    """The participants' names, by the verdict on their inputs."""
    authors = {record.index: member for area in round_.inputs for member, record in area.items()}
    fates = defaultdict(list)
    for fusion in round_.fusions:
        for verdict in fusion.verdicts:
            if verdict.record in authors:
                fates[verdict.reason].append(task.members.name(authors[verdict.record]))
    return fates
