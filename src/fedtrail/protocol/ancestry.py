"""Which models a model came from.

A child signs its ancestry: a task or a release descends only from records that its own author
named. Any member can sign any digest, so a digest that merely matches makes nobody an ancestor.
"""

from collections.abc import Iterable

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


def same_model(ledger: Ledger, model: Record) -> Record | None:
    """The parent whose very tensors a release or a first model holds, as its author says.

    The digests show that within one version of the protocol. Across two, the audit checks it.
    """
    if model.kind not in (Kind.OPEN, Kind.FIRST_MODEL):
        return copied_model(ledger, model)
    parents = parents_of(ledger, model)
    if parents and ledger.tasks[model.task].terms.policy.same_as_parent:
        source = copied_model(ledger, parents[0]) or parents[0]
        if source.kind is not Kind.PUBLISH and source.domain != model.domain:
            return parents[0]
    return next((p for p in parents if (copied_model(ledger, p) or p).digest == model.digest), None)


def whole_size(ledger: Ledger, model: Record) -> int:
    """About the size of a model's file. A global model may store only a part of itself."""
    first = model.kind is Kind.GLOBAL_MODEL and ledger.tasks[model.task].first_model
    return first.size if first else model.size


def took_part(task: Task, member: int) -> bool:
    """Whether a member opened or joined a task. Being named in its terms takes no consent."""
    positions = task.terms.positions.get(member, ())
    return member == task.issuer or any(position in task.joined for position in positions)


def known_model(ledger: Ledger, digests: Iterable[bytes], member: int) -> Record | None:
    """The model that a member's file with one of these digests can be taken to be.

    It is the earliest that was signed off, in a task that this member or the operator took part
    in. No stranger's task can then pass itself off as the file's source.
    """
    claims = (model for digest in digests for model in ledger.results.get(digest, ()))
    for model in sorted(claims, key=lambda record: record.index):
        task = ledger.tasks[model.task]
        vouched = took_part(task, member) or took_part(task, ledger.members.operator)
        if vouched and is_adopted(ledger, model):
            return model
    return None


def unnamed_start(ledger: Ledger, task: Task) -> Record | None:
    """The `known_model` that a task started from without naming any parent.

    It is no ancestor, and no audit rests on it. Impact and recalls follow it, to be safe.
    """
    model = known_model(ledger, [task.opening.digest], task.issuer)
    is_earlier = model and model.index < task.opening.index
    return model if is_earlier and not parents_of(ledger, task.opening) else None
