"""Whom a task is waiting for. A member who cannot act for want of another's key is not named."""

from dataclasses import dataclass

from fedtrail.protocol.reader import keyring_flaw
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Phase, Purpose, Task, purpose_of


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
    if not _is_usable(task, task.channel_of(task.round.base)):
        return [Wait("a base model under a usable key", [task.issuer], limit)]
    areas = (area for area in range(len(terms.areas)) if not task.is_settled(area, now))
    if pending := [_area_wait(task, area, now) for area in areas]:
        return pending
    if not _is_usable(task, task.fresh_channel(Purpose.GLOBAL_MODELS)):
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
    has_global_key = _is_usable(task, task.fresh_channel(Purpose.AREA_MODELS))
    if task.round.clustering:
        if not has_global_key:
            return Wait(
                f"a usable key for {name}'s inputs", [task.terms.global_server], task.deadline
            )
        for secret in task.channels.get((Purpose.ROTATION, 0), ()):
            if not _is_usable(task, secret):
                return Wait(f"a usable secret for {name}'s inputs", [secret.author], task.deadline)
        return Wait(f"group means in {name}", task.missing(area), task.deadline)
    if 1 + area not in task.joined:
        return Wait(f"joining as {name}'s server", [server], task.settles_at(area))
    if task.list_is_closed(area, now):
        if not has_global_key:
            return Wait(
                f"a usable key for {name}'s model",
                [task.terms.global_server],
                task.settles_at(area),
            )
        return Wait(f"{name}'s model", [server], task.settles_at(area))
    if not _is_usable(task, task.fresh_channel(Purpose.UPDATES, area)):
        return Wait(f"a usable key for {name}'s updates", [server], task.deadline)
    return Wait(f"updates in {name}", task.missing(area), task.deadline)


def _is_usable(task: Task, channel: Record | None) -> bool:
    if channel is None:
        return False
    return not keyring_flaw(channel, task.members, task.readers(purpose_of(channel), channel.area))
