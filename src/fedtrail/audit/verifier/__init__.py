"""The verifier: a pure function of records, content, keys and a checkpoint got separately.

1. `history` replays every record by the contracts' rules, and holds them against the checkpoint.
2. `scope` finds the subjects' ancestors, and the content that they rest on.
3. `tasks` and `rounds` recompute every verdict, fusion and clustering, and judge each review.
4. `releases` checks each release against what its publisher signed.
"""

from collections.abc import Sequence
from dataclasses import replace

from fedtrail.audit.verifier.content import NOTHING_OPENED, not_recomputed
from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.audit.verifier.history import check_history, confirmed_records, replay
from fedtrail.audit.verifier.releases import check_release
from fedtrail.audit.verifier.scope import scope_of
from fedtrail.audit.verifier.tasks import CheckRounds, check_rounds, check_task
from fedtrail.protocol.ancestry import is_adopted
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.keys import Key
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.reader import Fetch, Reader
from fedtrail.protocol.records import Record

__all__ = ["replay", "verify"]


def verify(
    ledger: Ledger,
    broken: Sequence[Finding],
    subjects: Sequence[Record],
    fetch: Fetch,
    keys: Sequence[Key],
    trust: Checkpoint | None,
    rounds: CheckRounds = check_rounds,
) -> Audit:
    """Audit the subjects and their ancestors.

    Args:
        ledger: The history, from `replay`.
        broken: What `replay`, or reading the evidence, found wrong with it.
        subjects: The records to audit: tasks' openings, releases or single models.
        fetch: Gives a record's stored bytes.
        keys: Readers' keys. Without one, only what is public is checked.
        trust: A checkpoint that was got separately. Without one, the audit cannot pass.
        rounds: Checks a task's rounds, here or on an executor.
    """
    scope, reader = scope_of(ledger, subjects), Reader(ledger, keys, fetch)
    newest = max(subjects, key=lambda record: record.index, default=None)
    audit = Audit(ledger=ledger, scope=scope, subject=newest, trust=trust)
    audit.add(history := check_history(ledger, scope, trust))
    audit.findings += broken
    # In a history that is known to be false, honest work looks wrong: nobody is judged by it.
    if history.findings:
        audit.unchecked.append(
            not_recomputed(NOTHING_OPENED, "the checkpoint contradicts the records")
        )
    elif broken and not subjects:
        audit.unchecked.append(not_recomputed(NOTHING_OPENED, "the records lack what was named"))
    else:
        for task in scope.tasks:
            audit.add(check_task(reader, task, rounds))
        for release in scope.releases:
            audit.add(check_release(reader, release))
    if newest and not is_adopted(ledger, newest):
        message = f"its {newest.kind.label} is no signed-off result; the verdict is on its task"
        audit.notes.insert(0, Finding.about(ledger, newest, "not_signed_off", message))
    if recalled := audit.recall_note:
        audit.notes = [recalled, *(note for note in audit.notes if note.record != recalled.record)]
    confirmed = confirmed_records(ledger, trust)
    audit.findings = [
        replace(finding, may_be_forged=finding.record is not None and finding.record >= confirmed)
        for finding in audit.findings
    ]
    return audit
