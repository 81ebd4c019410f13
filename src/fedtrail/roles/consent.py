"""Joining a task: a member's signed consent to its terms."""

from bisect import bisect_right

from fedtrail.errors import FedtrailError, InputError
from fedtrail.protocol.records import Kind
from fedtrail.protocol.tasks import Purpose, Task
from fedtrail.protocol.terms import PRIVATE_GROUP, RULES
from fedtrail.roles.actor import Actor


def positions_of(actor: Actor, task: Task) -> list[int]:
    """This member's places in a task that it could serve."""
    if task.ended:
        raise FedtrailError(f"Task {task.id} has ended: it is {task.phase.label}.")
    if task.flaw:
        raise FedtrailError(f"Task {task.id}'s terms are not usable: {task.flaw}.")
    if task.terms.policy.rules != RULES:
        raise FedtrailError(
            f"Task {task.id} uses the rules {task.terms.policy.rules}, and this release has "
            f"{RULES}. Upgrade fedtrail."
        )
    if positions := task.terms.positions.get(actor.member.id):
        return positions
    raise InputError(
        f"Task {task.id} does not name {actor.member.name} as a participant or a server. "
        "Its issuer and auditors need not join."
    )


def readers_of_uploads(task: Task, position: int) -> list[int]:
    """Who can read what the member at this position sends."""
    starts = task.terms.starts
    if position < starts[0]:
        channels = [(Purpose.AREA_MODELS if position else Purpose.GLOBAL_MODELS, 0)]
    else:
        area = bisect_right(starts, position) - 1
        channels = [(Purpose.UPDATES, area)]
        # The model of an area can be one member's update wherever one makes a quorum.
        if task.terms.clustering or task.terms.area_quorum(area) == 1:
            channels.append((Purpose.AREA_MODELS, 0))
    readers = {member for channel in channels for member in task.readers(*channel)}
    return sorted(member for member in readers if not task.members.is_revoked(member))


def join_task(actor: Actor, task: Task, *, small_groups: bool = False) -> None:
    """Consent in every place that the terms give this member. Safe to repeat."""
    positions, terms = positions_of(actor, task), task.terms
    exposed = terms.clustering and terms.policy.min_group < PRIVATE_GROUP
    if exposed and positions[-1] >= terms.starts[0] and not small_groups:
        raise InputError(
            f"Task {task.id} asks for means of as few as {terms.policy.min_group} vehicles, from "
            "which single trips can be rebuilt. To consent, add --allow-small-groups."
        )
    for position in positions:
        if position not in task.joined:
            statement = actor.statement(
                Kind.JOIN,
                task=task.id,
                area=max(0, bisect_right(terms.starts, position) - 1),
                context=task.opening.hash(),
                details=position.to_bytes(4),
            )
            actor.post(statement, "joined")
        # A server shares its key at once, so that nobody waits for it to start.
        if position == 0:
            actor.channel(task, Purpose.AREA_MODELS)
        elif position < terms.starts[0]:
            actor.channel(task, Purpose.UPDATES, position - 1)
