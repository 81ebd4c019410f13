"""Checking one task: its terms, its keyrings, its first model and its rounds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from fedtrail.audit.verifier.content import (
    check_keyrings,
    check_unused_keys,
    not_recomputed,
    unchecked_if_unreadable,
)
from fedtrail.audit.verifier.findings import Finding, Tally
from fedtrail.audit.verifier.rounds import check_round
from fedtrail.audit.verifier.scope import task_content
from fedtrail.fl.rules.registry import UnknownRules, rules_of
from fedtrail.protocol.ancestry import parents_of, same_model, took_part
from fedtrail.protocol.bodies import Note
from fedtrail.protocol.kinds import Purpose
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.model_formats import digest_in
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.recalls import content_of
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import Rejected

CheckRounds = Callable[[Reader, Sequence[Round]], Iterable[Tally]]


def check_rounds(reader: Reader, rounds: Sequence[Round]) -> Iterable[Tally]:
    """Check rounds here, one after the other."""
    return (check_round(reader, round_) for round_ in rounds)


def check_task(reader: Reader, task: Task, rounds: CheckRounds) -> Tally:
    """Everything that can be said of a task."""
    ledger, opening = reader.ledger, task.opening
    if task.flaw:
        message = f"its terms are not usable: {task.flaw}"
        gap = not_recomputed(f"task {task.id} was not recomputed", "its terms are not usable")
        return Tally([Finding.about(ledger, opening, "bad_terms", message)], [gap])
    try:
        rules_of(task.terms.policy.rules)
    except UnknownRules as error:
        message = f"this fedtrail cannot check it: {error}"
        return Tally(unchecked=[Finding.about(ledger, opening, "unknown_rules", message)])
    keyrings, _ = task_content(ledger, task)
    tally = check_keyrings(reader, keyrings)
    shared = {channel for history in task.channels.values() for channel in history}
    tally.add(check_unused_keys(ledger, sorted(shared - set(keyrings), key=lambda r: r.index)))
    tally.notes += _missing_keys(ledger, task)
    tally.notes += _unknown_notes(ledger, task)
    tally.add(_check_first_model(reader, task))
    for checked in rounds(reader, task.rounds):
        tally.add(checked)
    if not task.ended:
        tally.notes.append(Finding("still_running", "the task has not ended", task=task.id))
    return tally


def _check_first_model(reader: Reader, task: Task) -> Tally:
    ledger, tally, copied = reader.ledger, Tally(), same_model(reader.ledger, task.opening)
    tally.attested["parents"] += sum(p != copied for p in parents_of(ledger, task.opening))
    if first := task.first_model:
        with unchecked_if_unreadable(ledger, first, tally):
            try:
                model = reader.base(first)
            except Rejected as rejection:
                tally.findings.append(Finding.about(ledger, first, "bad_content", str(rejection)))
                return tally
            source = content_of(ledger, copied) if copied else first
            if source.digest != first.digest and digest_in(source.domain, model) != source.digest:
                message = "its first model is not the model that it claims to be a copy of"
                tally.findings.append(Finding.about(ledger, first, "wrong_parent", message))
    return tally


def _unknown_notes(ledger: Ledger, task: Task) -> Iterator[Finding]:
    """No model rests on a note, so one that is skipped leaves the verdict as it is."""
    for record in ledger.notes.values():
        if record.task == task.id and took_part(task, record.author):
            message = f"its note on {record.body_as(Note).topic.decode()!r} was not checked"
            yield replace(Finding.about(ledger, record, "unchecked_note", message), task=task.id)


def _missing_keys(ledger: Ledger, task: Task) -> Iterator[Finding]:
    """Name the server for want of whose key others could send nothing in a round that is over."""
    if not any(round_.closed_by and round_.outcome != "cancelled" for round_ in task.rounds):
        return
    owed = [(task.terms.global_server, Purpose.AREA_MODELS, 0)]
    owed += [(area.server, Purpose.UPDATES, at) for at, area in enumerate(task.terms.areas)]
    for server, purpose, area in owed:
        if (purpose, area) not in task.channels:
            message = f"it never shared a key for {purpose.label}, so nobody could send it any"
            yield Finding("no_key_shared", message, ledger.members.name(server), task=task.id)
