"""Who takes part in a task, and from which round. Mirrors Rosters.sol."""

from fedtrail.protocol import bodies
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.v1.task_rules import area_of, require_author, start_if_ready
from fedtrail.protocol.violations import require

_MAX_AREA_SIZE = 4096


def join(task: Task, record: Record) -> None:
    _require_terms(task, record)
    body, area = record.body_as(bodies.Seating), area_of(task, record)
    if body.role == Role.PARTICIPANT:
        _take_seat(task, record, body)
        return
    require(body.role in (Role.AREA_SERVER, Role.GLOBAL_SERVER), "malformed")
    position = 1 + area if body.role == Role.AREA_SERVER else 0
    require_author(record, task.terms.roster[position])
    require(position not in task.joined, "already_joined", record.author, task.id)
    task.members.require_role(record, Role(body.role))
    task.joined[position] = record
    start_if_ready(task, record)


def add(task: Task, record: Record) -> None:
    _require_terms(task, record)
    require_author(record, task.issuer)
    require(task.rounds, "wrong_phase")
    body, area, roster = record.body_as(bodies.Addition), area_of(task, record), task.roster
    member = task.members.by_id.get(body.member)
    has_role = member and Role.PARTICIPANT in member.roles
    require(has_role, "lacks_role", body.member, int(Role.PARTICIPANT))
    require(body.member not in roster.seats, "already_joined", body.member, task.id)
    require(len(roster.listed[area]) < _MAX_AREA_SIZE, "malformed")
    for count, suspended in enumerate(body.suspended):
        is_present = roster.is_present(suspended) and suspended not in body.suspended[:count]
        require(is_present, "not_joined", suspended, task.id)
    for suspended in body.suspended:
        roster.set_away(suspended, True)
    roster.add(body.member, area)
    task.round.away.add(body.member)
    task.terms_hash = record.struct_hash


def leave(task: Task, record: Record) -> None:
    _require_changes(task, record, int.from_bytes(record.context))
    require(task.roster.is_present(record.author), "not_joined", record.author, task.id)
    task.roster.set_away(record.author, True)


def _take_seat(task: Task, record: Record, body: bodies.Seating) -> None:
    roster, area, author = task.roster, record.area, record.author
    require(body.seat < len(roster.listed[area]), "malformed")
    require_author(record, roster.listed[area][body.seat])
    seat = roster.seats.get(author)
    is_free = seat is None or (author in roster.away and seat.area == area)
    require(is_free, "already_joined", author, task.id)
    _require_changes(task, record, body.changes)
    task.members.require_role(record, Role.PARTICIPANT)
    task.seats[author] = area
    if seat:
        roster.set_away(author, False)
    else:
        roster.seat(author, area, body.seat).changes = 1
        task.joined[task.terms.starts[area] + body.seat] = record
        start_if_ready(task, record)


def _require_terms(task: Task, record: Record) -> None:
    require(record.context == task.terms_hash, "wrong_terms", record.context, task.terms_hash)


def _require_changes(task: Task, record: Record, given: int) -> None:
    seat = task.roster.seats.get(record.author)
    changes = seat.changes if seat else 0
    require(given == changes, "stale_revision", given, changes)
