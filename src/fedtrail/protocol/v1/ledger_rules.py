"""What each statement may do to members and releases.

It mirrors version 1's contracts. Every function checks before it changes anything,
in the contracts' order, so that both sides refuse a statement under the same name.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fedtrail.protocol import bodies
from fedtrail.protocol.keys import PublicKeys
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Member, Members, Role
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release
from fedtrail.protocol.v1 import task_rules
from fedtrail.protocol.violations import require

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger


def apply(ledger: "Ledger", record: Record) -> None:
    """Take one more record, whose signature has been checked, or raise its `Violation`."""
    _RULES.get(record.kind, task_rules.apply)(ledger, record)


def _admit(ledger: "Ledger", record: Record) -> None:
    members = ledger.members
    task_rules.require_author(record, members.operator)
    admission = record.body_as(bodies.Admission)
    keys = unused_keys(members, record, admission.certified)
    require(admission.name not in members.by_name, "name_taken")
    members.add(admission.name, Role(admission.roles & sum(Role)), keys, record.index)


def _revoke(ledger: "Ledger", record: Record) -> None:
    member = _subject(ledger.members, record)
    require(member.id != ledger.members.operator, "operator_stays")
    member.revoked_at = record.index
    key_changed(ledger.members, record, member)


def rotate(ledger: "Ledger", record: Record) -> None:
    members = ledger.members
    keys = unused_keys(members, record, record.body_as(bodies.NewKey).certified)
    member = members.by_address[keys.address] = members.by_id[record.author]
    member.keys.append((record.index, keys))
    key_changed(members, record, member)


def _hand_over(ledger: "Ledger", record: Record) -> None:
    members = ledger.members
    member = _subject(members, record)
    members.require_epoch(record)
    members.operator = member.id
    members.epoch += 1


def announce(ledger: "Ledger", record: Record) -> None:
    member = ledger.members.by_id[record.author]
    require(int.from_bytes(record.context) == member.announcements, "already_submitted", member.id)
    member.announcements += 1
    member.nodes = record.body_as(bodies.Announcement).nodes


def share(ledger: "Ledger", record: Record) -> None:
    body, releases = task_rules.stored(record, bodies.Share), ledger.releases
    ledger.members.require_epoch(record)
    require(record.struct_hash not in releases.share_hashes, "already_submitted", record.author)
    releases.share_hashes.add(record.struct_hash)
    releases.shares.setdefault((record.author, body.public_key), []).append(record)


def _publish(ledger: "Ledger", record: Record) -> None:
    body, releases = task_rules.stored(record, bodies.Publication), ledger.releases
    versions = releases.by_name.get(body.name, {})
    owner = next((release.record.author for release in versions.values()), record.author)
    task_rules.require_author(record, owner)
    require(body.version not in versions, "version_taken")
    releases.add(Release.of(record))


def _recall(ledger: "Ledger", record: Record) -> None:
    require(record.context in ledger.releases.by_hash, "unknown_release", record.context)
    release = ledger.releases.by_hash[record.context]
    if not (by_operator := record.author == ledger.members.operator):
        task_rules.require_author(record, release.record.author)
    require(release.recall is None, "already_recalled")
    ledger.releases.add_recall(release.record, record, by_operator=by_operator)


def key_changed(members: Members, record: Record, member: Member) -> None:
    members.key_changes.append((record.index, member.id))
    members.epoch += 1


def _subject(members: Members, record: Record) -> Member:
    task_rules.require_author(record, members.operator)
    return members.active(record.body_as(bodies.Subject).member)


def unused_keys(members: Members, record: Record, certified: bytes) -> PublicKeys:
    keys = PublicKeys.verified(record.domain, certified)
    members.require_unused(keys.address)
    return keys


_RULES: dict[Kind, Callable[["Ledger", Record], None]] = {
    Kind.ADMIT: _admit,
    Kind.REVOKE: _revoke,
    Kind.ROTATE: rotate,
    Kind.HANDOVER: _hand_over,
    Kind.ANNOUNCE: announce,
    Kind.OPEN: task_rules.open_task,
    Kind.SHARE: share,
    Kind.PUBLISH: _publish,
    Kind.RECALL: _recall,
}
