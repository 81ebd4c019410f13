"""Telling a simulation's caller what became of each round."""

import logging
from collections import defaultdict
from collections.abc import Collection

from fedtrail.protocol.cuts import cuts_in
from fedtrail.protocol.tasks import Round, Task
from fedtrail.support.text import listed

log = logging.getLogger(__name__)


class Progress:
    """Logs a line for each round as it closes: a warning, if anything was left out of the model."""

    def __init__(self, task: Task, tensors: Collection[str]) -> None:
        self._task, self._tensors, self._done = task, tensors, 0

    def report(self) -> None:
        task = self._task
        for round_ in task.rounds[self._done :]:
            if round_.closed_by:
                fates, cuts = _fates(task, round_, ()), cuts_in(task, round_)
                whole = round_.signed_off and not cuts and all(usual for _, usual in fates)
                total = task.terms.rounds
                name = f"round {round_.number}/{total}" if round_.type.trains else round_.type.name
                level = logging.INFO if whole else logging.WARNING
                log.log(level, "  %s: %s", name, describe(task, round_, self._tensors))
                self._done += 1


def describe(task: Task, round_: Round, tensors: Collection[str] = ()) -> str:
    """What became of a round's inputs, and of the round."""
    parts = []
    for (fate, usual), names in _fates(task, round_, tensors).items():
        parts.append(f"{len(names)} {fate}" + ("" if usual else f" ({listed(names, 5)})"))
    if not round_.signed_off:
        parts.append(f"void ({round_.outcome.replace('_', ' ')})")
    if round_.score is not None:
        parts.append(f"score {round_.score:.3f}")
    return "; ".join([", ".join(parts), *cuts_in(task, round_)])


def _fates(
    task: Task, round_: Round, tensors: Collection[str]
) -> dict[tuple[str, bool], list[str]]:
    """The participants, and any rejected areas, by their verdict and whether that is usual."""
    names = {r.index: task.members.name(m) for area in round_.inputs for m, r in area.items()}
    areas = {r.index: task.terms.area_name(a) for a, r in round_.area_models.items() if r.cid}
    fates = defaultdict(list)
    for verdict in (verdict for fusion in round_.fusions for verdict in fusion.verdicts):
        rejected_area = None if verdict.reason.accepted else areas.get(verdict.record)
        if name := names.get(verdict.record, rejected_area):
            tensor = verdict.tensor_in(tensors)
            fate = verdict.label if tensor is None else f"{verdict.label} in {tensor}"
            fates[fate, verdict.reason.accepted and not verdict.capped].append(name)
    return fates
