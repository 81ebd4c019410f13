"""What each statement may do to names and models. Mirrors ModelReleases.sol and ModelIndex.sol."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from fedtrail.protocol import bodies
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import MAX_PARENTS, Name, Release
from fedtrail.protocol.v1.ledger_rules import share
from fedtrail.protocol.v1.task_rules import require_author, stored
from fedtrail.protocol.v2 import member_rules
from fedtrail.protocol.v2.member_rules import require_ascii
from fedtrail.protocol.violations import require

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger

_MAX_TEXT, _MAX_STAGE_TEXT, _MAX_STAGES = 255, 31, 16


def parent_indexes(ledger: "Ledger", parents: Sequence[bytes]) -> tuple[int, ...]:
    """The records of the models with these ids."""
    require(len(parents) <= MAX_PARENTS, "malformed")
    return tuple(_model(ledger, parent).index for parent in parents)


def owner_on_chain(ledger: "Ledger", model: Record) -> int:
    """The issuer of a task's model, or the owner of a release's name."""
    if model.kind is not Kind.PUBLISH:
        return ledger.tasks[model.task].issuer
    name = ledger.releases.names.get(model.body_as(bodies.Publication).name)
    return name.owner if name else model.author


def _publish(ledger: "Ledger", record: Record) -> None:
    body, releases = stored(record, bodies.Publication), ledger.releases
    require_ascii(body.version, _MAX_TEXT)
    name = _name(ledger, record, body.name)
    if record.author not in name.publishers:
        require_author(record, name.owner)
    require(body.version not in releases.by_name.get(body.name, {}), "version_taken")
    parents, release = parent_indexes(ledger, body.parents), Release.of(record)
    release.label = release.label and structs.replace(release.label, parents=parents)
    releases.names[body.name] = name
    releases.add(release)
    ledger.models[record.struct_hash] = record


def _set_publisher(ledger: "Ledger", record: Record) -> None:
    body = record.body_as(bodies.Publisher)
    name = _name(ledger, record, body.name)
    require_author(record, name.owner)
    _revise(ledger, record, body.name, name)
    (name.publishers.add if body.allowed else name.publishers.discard)(body.member)


def _set_stage(ledger: "Ledger", record: Record) -> None:
    body = record.body_as(bodies.Stage)
    require_ascii(body.stage, _MAX_STAGE_TEXT)
    member_rules.require_voters(body)
    require(body.quorum, "malformed")
    name = _name(ledger, record, body.name)
    if present := name.stages.get(body.stage):
        member_rules.require_quorum(ledger.members, record, present)
    else:
        require_author(record, name.owner)
        require(len(name.stages) < _MAX_STAGES, "malformed")
    _revise(ledger, record, body.name, name)
    name.stages[body.stage] = body


def _approve(ledger: "Ledger", record: Record) -> None:
    model, stage = _model(ledger, record.context), record.body_as(bodies.Approval).stage
    named = model.body.name if isinstance(model.body, bodies.Publication) else b""
    needed = ledger.releases.names.get(named, Name(0)).stages.get(stage, bodies.Quorum(0, ()))
    require(record.author in needed.voters, "not_approver", record.author)
    release = ledger.releases.by_index[model.index]
    approvers = release.approvals.setdefault(stage, set())
    require(record.author not in approvers, "already_submitted", record.author)
    approvers.add(record.author)
    votes = sum(not ledger.members.is_revoked(m) for m in approvers.intersection(needed.voters))
    if votes >= needed.quorum and stage not in release.stages:
        release.stages.append(stage)


def _recall(ledger: "Ledger", record: Record) -> None:
    model = _model(ledger, record.context)
    by_operator = member_rules.is_as_operator(ledger.members, record)
    if not by_operator and not (model.kind is Kind.PUBLISH and model.author == record.author):
        require_author(record, owner_on_chain(ledger, model))
    earlier = (entry.record for entry in ledger.releases.recalls.get(model.index, ()))
    authors = {recall.author for recall in earlier if recall.domain == record.domain}
    require(record.author not in authors, "already_recalled")
    ledger.releases.add_recall(model, record, by_operator=by_operator)


def _model(ledger: "Ledger", model: bytes) -> Record:
    require(model in ledger.models, "unknown_model", model)
    return ledger.models[model]


def _name(ledger: "Ledger", record: Record, text: bytes) -> Name:
    """A name's state. A new one is the author's, and is not entered yet."""
    require_ascii(text, _MAX_TEXT)
    return ledger.releases.names.get(text) or Name(record.author)


def _revise(ledger: "Ledger", record: Record, text: bytes, name: Name) -> None:
    revision = int.from_bytes(record.context)
    require(revision == name.revision, "stale_revision", revision, name.revision)
    name.revision += 1
    ledger.releases.names[text] = name


RULES: member_rules.Rules = {
    Kind.SHARE: share,
    Kind.PUBLISH: _publish,
    Kind.PUBLISHER: _set_publisher,
    Kind.STAGE: _set_stage,
    Kind.APPROVE: _approve,
    Kind.RECALL: _recall,
}
