"""Joining a task: a member's signed consent to its terms."""

from fedtrail.errors import FedtrailError, InputError
from fedtrail.fl.rules.registry import UnknownRules, rules_of
from fedtrail.protocol.bodies import Seating
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.terms import PRIVATE_GROUP
from fedtrail.roles.actor import Actor
from fedtrail.roles.positions import Position, positions_of


def positions_to_join(actor: Actor, task: Task) -> list[Position]:
    """This member's positions in a task that it could serve."""
    if task.ended:
        raise FedtrailError(f"Task {task.id} has ended: it is {task.phase.label}.")
    if task.flaw:
        raise FedtrailError(f"Task {task.id}'s terms are not usable: {task.flaw}.")
    try:
        rules_of(task.terms.policy.rules)
    except UnknownRules as error:
        raise FedtrailError(
            f"Task {task.id} cannot be served here: {error}. Upgrade, or install it."
        ) from None
    if positions := positions_of(task, actor.member.id):
        return positions
    raise InputError(
        f"Task {task.id} does not name {actor.member.name} as a participant or a server. "
        "Its issuer and auditors need not join."
    )


def join_task(actor: Actor, task: Task, *, small_groups: bool = False) -> None:
    """Consent in every position that the terms give this member. Safe to repeat."""
    positions, terms = positions_to_join(actor, task), task.terms
    exposed = terms.clustering and terms.policy.min_group < PRIVATE_GROUP
    if exposed and positions[-1].role is Role.PARTICIPANT and not small_groups:
        raise InputError(
            f"Task {task.id} asks for means of as few as {terms.policy.min_group} vehicles, from "
            "which single trips can be rebuilt. To consent, add --allow-small-groups."
        )
    for position in positions:
        if position.index not in task.joined:
            statement = actor.statement(
                Kind.JOIN,
                task=task.id,
                area=position.area,
                context=task.terms_hash,
                body=Seating(position.role, max(0, position.index - terms.starts[position.area])),
            )
            where = f" in {terms.area_name(position.area)}" if position.index else ""
            actor.post(statement, f"joined as {position.role.labels[0]}{where}")
        # A server shares its key at once, so that nobody waits for it to start.
        if position.role is Role.GLOBAL_SERVER:
            actor.channel(task, Purpose.AREA_MODELS)
        elif position.role is Role.AREA_SERVER:
            actor.channel(task, Purpose.UPDATES, position.area)
