"""What an audit covers: its subjects, their ancestors, and the content that those rest on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from fedtrail.fl.review import inputs_of, public_reason
from fedtrail.protocol.ancestry import parents_of
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.reader import shares_of
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import Reason


@dataclass(frozen=True)
class Scope:
    """Tasks and releases, oldest first."""

    tasks: list[Task]
    releases: list[Release]


def subject_of(ledger: Ledger, record: Record) -> Record:
    """What a bundle of this record is about: a release, or a whole task."""
    return record if record.kind is Kind.PUBLISH else ledger.tasks[record.task].opening


def result_of(ledger: Ledger, record: Record) -> Record | None:
    """The record itself or, for a task's opening, that of the task's result."""
    return ledger.tasks[record.task].result if record.kind is Kind.OPEN else record


def scope_of(
    ledger: Ledger,
    subjects: Iterable[Record],
    parents: Callable[[Ledger, Record], list[Record]] = parents_of,
) -> Scope:
    """The tasks and releases that these records belong to, with all their ancestors."""
    found: dict[int, Record] = {}
    pending = list(subjects)
    while pending:
        record = subject_of(ledger, pending.pop())
        if record.index not in found:
            found[record.index] = record
            pending += parents(ledger, record)
    records = [found[index] for index in sorted(found)]
    return Scope(
        [ledger.tasks[record.task] for record in records if record.kind is Kind.OPEN],
        [ledger.releases.by_index[r.index] for r in records if r.kind is Kind.PUBLISH],
    )


def round_content(ledger: Ledger, round_: Round) -> Iterator[Record]:
    """The content that somebody relied on in a round: what a server read, or the issuer judged."""
    for fusion in round_.fusions:
        withheld = {v.record for v in fusion.verdicts if v.reason is Reason.UNAVAILABLE}
        for record in inputs_of(ledger, fusion):
            if record.index not in withheld and not public_reason(ledger, record):
                yield record
    reviewed = round_.outcome in ("signed_off", "disputed")
    if reviewed and round_.result and not public_reason(ledger, round_.result):
        yield round_.result


def task_content(ledger: Ledger, task: Task) -> tuple[list[Record], list[Record]]:
    """A task's keyrings and its sealed content, as far as an audit needs them."""
    first = [task.first_model] if task.first_model else []
    sealed = [record for record in first if not public_reason(ledger, record)]
    sealed += [record for round_ in task.rounds for record in round_content(ledger, round_)]
    channels = [ledger.records[index] for index in sorted({r.channel for r in sealed})]
    channels += filter(None, map(task.shared_secret, task.results))
    return channels, sealed


def content_of(ledger: Ledger, scope: Scope) -> list[Record]:
    """Every record whose content a full audit of the scope reads."""
    records = [r for task in scope.tasks for part in task_content(ledger, task) for r in part]
    for release in scope.releases:
        records += [*shares_of(ledger, release), release.record]
    return records
