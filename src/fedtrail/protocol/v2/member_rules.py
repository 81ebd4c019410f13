"""What each statement may do to the members. Mirrors KeyRegistry.sol."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fedtrail.protocol import bodies
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import MAX_NAME_BYTES, Members, Role
from fedtrail.protocol.records import Record
from fedtrail.protocol.v1.ledger_rules import announce, key_changed, rotate, unused_keys
from fedtrail.protocol.v1.task_rules import require_author, require_by
from fedtrail.protocol.violations import require

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger

Rules = dict[Kind, Callable[["Ledger", Record], None]]

_MAX_VOTERS = 32


def is_as_operator(members: Members, record: Record) -> bool:
    """Whether a statement has the operator's powers."""
    stewards = members.stewards
    is_entitled = record.author == members.operator or record.author in stewards.voters
    return is_entitled and _votes(members, record, stewards) >= stewards.quorum


def require_quorum(members: Members, record: Record, needed: bodies.Quorum) -> None:
    votes = _votes(members, record, needed)
    require(votes >= needed.quorum, "lacks_quorum", votes, needed.quorum)


def require_voters(given: bodies.Quorum) -> None:
    voters = list(given.voters)
    is_reachable = bool(voters) <= given.quorum <= len(voters) <= _MAX_VOTERS
    require(is_reachable and voters == sorted(set(voters)), "malformed")


def require_ascii(text: bytes, longest: int) -> None:
    require(1 <= len(text) <= longest and text.isascii(), "malformed")


def _admit(ledger: "Ledger", record: Record) -> None:
    _require_operator(ledger.members, record)
    admission = record.body_as(bodies.Admission)
    require(1 <= len(admission.name) <= MAX_NAME_BYTES, "malformed")
    _add_member(ledger.members, record, admission)


def _revoke(ledger: "Ledger", record: Record) -> None:
    _require_operator(members := ledger.members, record)
    member = members.active(record.body_as(bodies.Subject).member)
    require(member.id not in (members.operator, *members.stewards.voters), "operator_stays")
    member.revoked_at = record.index
    key_changed(members, record, member)


def _hand_over(ledger: "Ledger", record: Record) -> None:
    _require_operator(members := ledger.members, record)
    member = members.active(record.body_as(bodies.Subject).member)
    members.require_epoch(record)
    members.operator = member.id
    members.epoch += 1


def _invite(ledger: "Ledger", record: Record) -> None:
    _require_operator(members := ledger.members, record)
    invitation = record.body_as(bodies.Invitation)
    require(1 <= len(invitation.name) <= MAX_NAME_BYTES, "malformed")
    members.require_unused(invitation.ticket)
    members.invitations[invitation.ticket] = invitation


def _uninvite(ledger: "Ledger", record: Record) -> None:
    _require_operator(ledger.members, record)
    ledger.members.invitations[_invitation(ledger.members, record).ticket] = None


def _accept(ledger: "Ledger", record: Record) -> None:
    invitation = _invitation(members := ledger.members, record)
    require_by(record, invitation.expiry)
    certified = record.body_as(bodies.Acceptance).certified
    _add_member(members, record, bodies.Admission(certified, invitation.roles, invitation.name))
    members.invitations[invitation.ticket] = None


def _set_stewards(ledger: "Ledger", record: Record) -> None:
    _require_operator(members := ledger.members, record)
    require_voters(stewards := record.body_as(bodies.Quorum))
    members.require_epoch(record)
    for steward in stewards.voters:
        members.active(steward)
    members.stewards = stewards
    members.epoch += 1


def _endorse(ledger: "Ledger", record: Record) -> None:
    endorsements, vote = ledger.members.endorsements, (record.context, record.author)
    require(vote not in endorsements, "already_submitted", record.author)
    endorsements.add(vote)


def _note(ledger: "Ledger", record: Record) -> None:
    require_ascii(record.body_as(bodies.Note).topic, MAX_NAME_BYTES)
    require(record.struct_hash not in ledger.notes, "already_submitted", record.author)
    ledger.notes[record.struct_hash] = record


def _require_operator(members: Members, record: Record) -> None:
    if record.author not in members.stewards.voters:
        require_author(record, members.operator)
    require_quorum(members, record, members.stewards)


def _votes(members: Members, record: Record, needed: bodies.Quorum) -> int:
    return sum(
        voter == record.author or (record.struct_hash, voter) in members.endorsements
        for voter in needed.voters
        if not members.is_revoked(voter)
    )


def _invitation(members: Members, record: Record) -> bodies.Invitation:
    ticket = record.body_as(bodies.Ticket).ticket
    invitation = members.invitations.get(ticket)
    require(invitation, "not_invited", address_text(ticket))
    assert invitation is not None
    return invitation


def _add_member(members: Members, record: Record, admission: bodies.Admission) -> None:
    keys = unused_keys(members, record, admission.certified)
    require(admission.name not in members.by_name, "name_taken")
    members.add(admission.name, Role(admission.roles & sum(Role)), keys, record.index)


RULES: Rules = {
    Kind.ADMIT: _admit,
    Kind.REVOKE: _revoke,
    Kind.ROTATE: rotate,
    Kind.HANDOVER: _hand_over,
    Kind.ANNOUNCE: announce,
    Kind.INVITE: _invite,
    Kind.UNINVITE: _uninvite,
    Kind.ACCEPT: _accept,
    Kind.STEWARDS: _set_stewards,
    Kind.ENDORSE: _endorse,
    Kind.NOTE: _note,
}
