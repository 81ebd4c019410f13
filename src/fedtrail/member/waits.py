"""Whom a task is waiting for. A member who cannot act for want of another's key is not named."""

from dataclasses import dataclass

from fedtrail.protocol.bodies import Channel
from fedtrail.protocol.envelopes import keyring_flaw
from fedtrail.protocol.kinds import Purpose
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Phase, Task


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
        return [*first, Wait("joining", absent, limit)] if absent else first
    if task.phase is Phase.SIGNING_OFF:
        return [Wait("the sign-off", [task.issuer], limit)]
    if not _is_usable(task, task.channel_of(task.round.base)):
        return [Wait("a base model under a usable key", [task.issuer], limit)]
    areas = (area for area in range(len(terms.areas)) if not task.is_settled(area, now))
    # A server that must wait for other areas' lists owes nothing yet.
    areas = (a for a in areas if task.can_fuse(a, now) or not task.list_is_closed(a, now))
    if pending := [_area_wait(task, area, now) for area in areas]:
        return pending
    if not _is_usable(task, task.fresh_channel(Purpose.GLOBAL_MODELS)):
        return [Wait("a new key", [task.issuer], limit)]
    return [Wait(f"the {task.round_type.result_kind.label}", [terms.global_server], limit)]


def _area_wait(task: Task, area: int, now: int) -> Wait:
    name, server = task.terms.area_name(area), task.terms.areas[area].server
    has_global_key = _is_usable(task, task.fresh_channel(Purpose.AREA_MODELS))
    if not task.round_type.has_area_models:
        inputs = f"{task.round_type.input_kind.label} in {name}"
        if not has_global_key:
            return Wait(f"a usable key for {inputs}", [task.terms.global_server], task.deadline)
        if (secret := task.shared_secret(task.round_type)) and not _is_usable(task, secret):
            return Wait(f"a usable secret for {inputs}", [secret.author], task.deadline)
        return Wait(inputs, task.missing(area), task.list_closes_at(area))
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
    return Wait(f"updates in {name}", task.missing(area), task.list_closes_at(area))


def _is_usable(task: Task, channel: Record | None) -> bool:
    if channel is None:
        return False
    return not keyring_flaw(
        channel, task.members, task.readers(channel.body_as(Channel).purpose, channel.area)
    )
