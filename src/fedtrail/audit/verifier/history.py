"""Checking the records themselves: signatures, roles at the time, order, and the checkpoint."""

from collections import Counter
from collections.abc import Iterable

from fedtrail.audit.verifier.findings import Finding, Tally
from fedtrail.audit.verifier.scope import Scope
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import RawRecord
from fedtrail.protocol.violations import Violation

_MOST_LISTED = 100  # One invalid record makes most of those after it invalid too.


def replay(ledger: Ledger, entries: Iterable[RawRecord]) -> tuple[Ledger, list[Finding]]:
    """Fill an empty ledger. The findings are the first records that should have been refused."""
    findings = list[Finding]()
    for entry in entries:
        try:
            ledger.append(entry)
        except Violation as violation:
            if len(findings) < _MOST_LISTED:
                findings.append(_invalid(ledger, violation, findings))
    return ledger, findings


def check_history(ledger: Ledger, scope: Scope, trust: Checkpoint | None) -> Tally:
    """Whether these are the records that the checkpoint commits to, as far as the scope goes."""
    tally = Tally(
        recomputed=Counter({"records": len(ledger.records)}),
        attested=Counter({"block times": len(ledger.records)}),
    )
    ends = [task.last_index for task in scope.tasks] + [r.record.index for r in scope.releases]
    count, needed = len(ledger.entries), max(ends, default=0) + 1
    if trust is None:
        message = "with no checkpoint got separately, these records are only shown to be consistent"
        tally.unchecked.append(Finding("no_checkpoint", message))
    elif trust.deployment not in {domain.id for domain in ledger.domains}:
        message = "the records are of another deployment than the checkpoint"
        tally.findings.append(Finding("other_deployment", message))
    elif trust.count > count:
        message = f"there are {count} records, and the checkpoint commits to {trust.count}"
        tally.findings.append(Finding("missing_records", message))
    elif not ledger.extends(trust):
        message = f"the first {trust.count} records are not those that the checkpoint commits to"
        tally.findings.append(Finding("forked_history", message))
    elif trust.count < needed:
        message = f"the checkpoint covers {trust.count} records, and this audit needs {needed}"
        tally.unchecked.append(Finding("past_checkpoint", message))
    return tally


def confirmed_records(ledger: Ledger, trust: Checkpoint | None) -> int:
    """How many of the first records are both valid and covered by the checkpoint.

    A signature covers neither a record's place nor its time. Past these, whoever supplied the
    records can make any member seem to break a rule, by moving, copying or inventing one.
    """
    covered = trust.count if trust and ledger.extends(trust) else 0
    return next((index for index in range(covered) if index not in ledger.records), covered)


def _invalid(ledger: Ledger, violation: Violation, earlier: list[Finding]) -> Finding:
    index = len(ledger.entries) - 1
    message = f"the contracts should have refused record {index}: {violation}"
    if earlier:
        message += f" (perhaps only as a result of record {earlier[0].record})"
    try:
        record = ledger.parse(ledger.entries[index], index)
    except Violation:
        return Finding(violation.rule, message, record=index)
    return Finding.about(ledger, record, violation.rule, message)
