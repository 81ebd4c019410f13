"""Where a task stands, and whom it is waiting for."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from fedtrail.protocol.tasks import Phase, Purpose, Task


@dataclass(frozen=True)
class Wait:
    """Something that members owe."""

    what: str
    members: list[int]
    until: int


def waits(task: Task, now: int) -> list[Wait]:
    """What the task needs next in order to go on."""
    terms, limit = task.terms, task.times_out_at()
    if task.ended:
        return []
    if now > limit:
        return [Wait("a timeout, from any running role", [], limit)]
    if task.phase is Phase.JOINING:
        absent = sorted({m for p, m in enumerate(terms.roster) if p not in task.joined})
        first = [] if task.first_model else [Wait("the first model", [task.issuer], limit)]
        return first + [Wait("joining", absent, limit)] * bool(absent)
    if task.phase is Phase.SIGNING_OFF:
        return [Wait("the sign-off", [task.issuer], limit)]
    areas = (area for area in range(len(terms.areas)) if not task.is_settled(area, now))
    if pending := [_area_wait(task, area, now) for area in areas]:
        return pending
    if not task.fresh_channel(Purpose.GLOBAL_MODELS):
        return [Wait("a new key", [task.issuer], limit)]
    return [
        Wait(
            "the clustering" if task.round.clustering else "the global model",
            [terms.global_server],
            limit,
        )
    ]


def _area_wait(task: Task, area: int, now: int) -> Wait:
    name, server = task.terms.area_name(area), task.terms.areas[area].server
    if task.round.clustering:
        return Wait(f"group means in {name}", task.missing(area), task.deadline)
    if task.list_is_closed(area, now):
        if not task.fresh_channel(Purpose.AREA_MODELS):
            return Wait(
                f"a key for {name}'s model", [task.terms.global_server], task.settles_at(area)
            )
        return Wait(f"{name}'s model", [server], task.settles_at(area))
    if not task.fresh_channel(Purpose.UPDATES, area):
        return Wait(f"a key for {name}'s updates", [server], task.deadline)
    return Wait(f"updates in {name}", task.missing(area), task.deadline)


def status(task: Task, now: int) -> dict[str, Any]:
    """The task as `task status --json` gives it."""
    name = task.members.name
    return {
        "task": task.id,
        "name": task.terms.policy.name,
        "job": task.terms.policy.job,
        "issuer": name(task.issuer),
        "status": task.phase.label,
        "round": len(task.rounds),
        "rounds": task.terms.rounds + task.terms.clustering,
        "model": task.model.digest.hex() if task.model else None,
        "waiting": [
            {"for": w.what, "members": list(map(name, w.members)), "until": _moment(w.until)}
            for w in waits(task, now)
        ],
        "history": [
            {"round": r.number, "outcome": r.outcome, "score": r.score}
            for r in task.rounds
            if r.closed_by
        ],
    }


def _moment(seconds: int) -> str:
    return datetime.fromtimestamp(min(seconds, 2**37), UTC).isoformat().replace("+00:00", "Z")
