"""Which models a model came from.

A child signs its ancestry: a task or a release descends only from records that its own author
named. Any member can sign any digest, so a digest that merely matches makes nobody an ancestor.
"""

from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import RESULTS
from fedtrail.protocol.tasks import Task

MODELS = (Kind.FIRST_MODEL, *RESULTS, Kind.PUBLISH)


def is_adopted(ledger: Ledger, record: Record) -> bool:
    """Whether a record opens a task, or is a release, a first model or a signed-off result."""
    if record.kind in (Kind.OPEN, Kind.PUBLISH, Kind.FIRST_MODEL):
        return True
    round_ = ledger.round_of(record)
    return round_.signed_off and record == round_.result


def owner_of(ledger: Ledger, model: Record) -> int:
    """The member who stands behind a model: a release's publisher, or a task's issuer."""
    return model.author if model.kind is Kind.PUBLISH else ledger.tasks[model.task].issuer


def parents_of(ledger: Ledger, record: Record) -> list[Record]:
    """The earlier models that a release, or the task of any other record, names as parents."""
    if record.kind is Kind.PUBLISH:
        indexes = ledger.releases.by_index[record.index].parents
    else:
        record = ledger.tasks[record.task].opening
        indexes = ledger.tasks[record.task].terms.policy.parents
    found = (ledger.records.get(index) for index in dict.fromkeys(indexes))
    return [r for r in found if r and r.index < record.index and r.kind in MODELS]


def copied_model(ledger: Ledger, record: Record) -> Record | None:
    """The parent whose very tensors a release says that it holds."""
    release = ledger.releases.by_index.get(record.index)
    if release and release.label and release.label.same_as_parent:
        parents = parents_of(ledger, record)
        if parents and parents[0].index == release.label.parents[0]:
            return parents[0]
    return None


def took_part(task: Task, member: int) -> bool:
    """Whether a member opened or joined a task. Being named in its terms takes no consent."""
    positions = task.terms.positions.get(member, ())
    return member == task.issuer or any(position in task.joined for position in positions)


def known_model(ledger: Ledger, digest: bytes, member: int) -> Record | None:
    """The model that a member's file with this tensor digest can be taken to be.

    It is the earliest that was signed off, in a task that this member or the operator took part
    in. No stranger's task can then pass itself off as the file's source.
    """
    for model in ledger.results.get(digest, ()):
        task = ledger.tasks[model.task]
        vouched = took_part(task, member) or took_part(task, ledger.members.operator)
        if vouched and is_adopted(ledger, model):
            return model
    return None


def unnamed_start(ledger: Ledger, task: Task) -> Record | None:
    """The `known_model` that a task started from without naming any parent.

    It is no ancestor, and no audit rests on it. Impact and recalls follow it, to be safe.
    """
    model = known_model(ledger, task.opening.digest, task.issuer)
    is_earlier = model and model.index < task.opening.index
    return model if is_earlier and not parents_of(ledger, task.opening) else None
