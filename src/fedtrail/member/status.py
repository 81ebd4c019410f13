"""A task as people see it: its terms, where it stands, and whom it is waiting for."""

import time
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from fedtrail.chain.client import Chain
from fedtrail.chain.health import Health
from fedtrail.member.waits import Wait, waits
from fedtrail.protocol.cuts import cuts_in
from fedtrail.protocol.tasks import Task
from fedtrail.support.text import listed

_NAMES_SHOWN = 12
_LOOK_SECONDS = 10.0


class LiveStatus:
    """A task's `status`, with what the chain itself is holding up."""

    def __init__(self, chain: Chain, task: Task) -> None:
        self._chain, self._task = chain, task
        self._health, self._next_look, self._last_record = Health(), 0.0, -1

    def read(self) -> dict[str, Any]:
        chain, task = self._chain, self._task
        members = task.members.by_id
        awaited = [m for w in waits(task, chain.now()) for m in w.members if m in members]
        if self._last_record != task.last_index:  # What was unmined may be that record.
            self._health = replace(self._health, halt=None, unmined=frozenset())
            self._last_record = task.last_index
        if not task.ended and time.monotonic() >= self._next_look:
            self._health = chain.monitor.examine([members[m].key.address for m in awaited])
            self._next_look = time.monotonic() + _LOOK_SECONDS
        sent = {m for m in awaited if members[m].key.address in self._health.unmined}
        sent |= {record.author for record in chain.unconfirmed(task)}
        return status(task, chain.now(), self._health, sent)


def status(
    task: Task, now: int, health: Health | None = None, sent: Collection[int] = ()
) -> dict[str, Any]:
    """The task as `task status --json` gives it.

    `sent` are the members with a transaction that is not mined or not confirmed yet. The task is
    not said to wait for them, nor for any member while the chain is halted.
    """
    name, owed = task.members.name, waits(task, now)
    if health and health.halt:
        owed = [Wait("the chain's next block", [], health.block_time)]
    elif sent:
        owed = [replace(w, members=[m for m in w.members if m not in sent]) for w in owed]
        owed = [w for w in owed if w.members]
    return {
        "task": task.id,
        "name": task.terms.policy.name,
        "job": task.terms.policy.job,
        "issuer": name(task.issuer),
        "status": task.phase.label,
        "round": len(task.rounds),
        "rounds": task.terms.rounds + len(task.terms.round_types) - 1,
        "model": task.model.digest.hex() if task.model else None,
        "waiting": [
            {"for": w.what, "members": list(map(name, w.members)), "until": _moment(w.until)}
            for w in owed
        ],
        "sent": list(map(name, sorted(sent))),
        "faults": health.faults if health else [],
        "history": [
            {"round": r.number, "outcome": r.outcome, "score": r.score, "cuts": cuts_in(task, r)}
            for r in task.rounds
            if r.closed_by
        ],
    }


def status_lines(facts: dict[str, Any]) -> list[str]:
    """What `status` gives, as text."""
    lines = []
    for past in facts["history"]:
        score = "" if past["score"] is None else f", score {past['score']:.4f}"
        lines.append(f"round {past['round']}: {past['outcome'].replace('_', ' ')}{score}")
        lines += (f"  in round {past['round']}, {cut}" for cut in past["cuts"])
    progress = f", round {facts['round']} of {facts['rounds']}" if facts["round"] else ""
    lines.append(f"task {facts['task']}: {facts['status']}{progress}")
    for wait in facts["waiting"]:
        who = (
            f" from {listed(wait['members'], _NAMES_SHOWN)}, until"
            if wait["members"]
            else ", since"
        )
        lines.append(f"  waiting for {wait['for']}{who} {wait['until']}")
    if facts["sent"]:
        lines.append(
            f"  waiting for the chain to confirm what {listed(facts['sent'], _NAMES_SHOWN)} sent"
        )
    return lines + [f"  {fault}" for fault in facts["faults"]]


def _moment(seconds: int) -> str:
    return datetime.fromtimestamp(min(seconds, 2**37), UTC).isoformat().replace("+00:00", "Z")
