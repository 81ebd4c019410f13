"""What a task's terms ask of a member: a position for each role that it has in the roster."""

from bisect import bisect_right
from dataclasses import dataclass

from fedtrail.protocol.kinds import Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.terms import TARGET, quorum


@dataclass(frozen=True)
class Position:
    """One position in the roster. The global server's area is 0, as on the record."""

    index: int
    role: Role
    area: int


def positions_of(task: Task, member: int) -> list[Position]:
    """The member's positions, in the roster's order. An issuer or an auditor has none as such."""
    starts = task.terms.starts

    def at(index: int) -> Position:
        if index >= starts[0]:
            return Position(index, Role.PARTICIPANT, bisect_right(starts, index) - 1)
        if index:
            return Position(index, Role.AREA_SERVER, index - 1)
        return Position(0, Role.GLOBAL_SERVER, 0)

    return list(map(at, task.terms.positions.get(member, ())))


def roles_of(task: Task, member: int, *, joined: bool = False) -> Role:
    """The roles that the task gives a member, or only those that it has `joined` in."""
    roles = {p.role for p in positions_of(task, member) if p.index in task.joined or not joined}
    return Role(sum(roles)) | (Role.ISSUER if member == task.issuer else Role(0))


def readers_of(task: Task, position: Position) -> set[int]:
    """Who can read what is sent from a position, also where a fusion may have no other input."""
    terms, policy = task.terms, task.terms.policy
    readers = set[int]()
    if position.role is Role.PARTICIPANT:
        for round_type in terms.round_types:
            readers.update(task.readers(round_type.input_channel, position.area))
        if quorum(policy.area_quorum, task.roster.sizes[position.area]) > 1:
            return readers
    if position.role is not Role.GLOBAL_SERVER:
        readers.update(task.readers(Purpose.AREA_MODELS, 0))
        alone = quorum(policy.global_quorum, len(terms.areas)) == 1
        if position.area == TARGET:
            alone |= policy.across_areas == "distance" and policy.delta == 0
        elif policy.has_target:  # The target is always fused, but may be given no weight.
            few = quorum(policy.global_quorum, len(terms.areas)) <= 2
            alone = few and policy.across_areas == "distance" and policy.delta == 1
        if not alone:
            return readers
    return readers.union(task.readers(Purpose.GLOBAL_MODELS, 0))


def partners_of(task: Task, member: int) -> set[int]:
    """The members whose Kubo nodes this member's must reach, to do its part in every round."""
    terms = task.terms
    partners = {task.issuer, terms.global_server}
    if member in partners:
        partners.update(area.server for area in terms.areas)
    if member == terms.global_server and not all(t.has_area_models for t in terms.round_types):
        partners.update(terms.participants)
    for position in positions_of(task, member):
        area = terms.areas[position.area]
        if position.role is not Role.GLOBAL_SERVER:
            partners.update(
                [area.server] if position.role is Role.PARTICIPANT else area.participants
            )
    return partners - {member}
