"""Comparing two checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fedtrail.audit.evidence import bundle_evidence, live_evidence
from fedtrail.errors import FedtrailError
from fedtrail.home import Home
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Checkpoint


@dataclass(frozen=True)
class Relation:
    """How two checkpoints stand to each other."""

    name: str
    message: str
    exit_status: int


def history(bundle: Path | None) -> Ledger:
    """A bundle's ledger or the live chain's, which must keep the rules."""
    with bundle_evidence(bundle) if bundle else live_evidence(Home.default()) as evidence:
        if evidence.broken:
            raise FedtrailError(str(evidence.broken[0]))
        return evidence.ledger


def compare(first: Checkpoint, second: Checkpoint, records: Callable[[], Ledger]) -> Relation:
    """Where their counts differ, `records` must supply the longer one's history."""
    short, long = sorted((first, second), key=lambda checkpoint: checkpoint.count)
    if short == long:
        return Relation("same", "They are the same checkpoint.", 0)
    if short.deployment != long.deployment:
        return Relation("unrelated", "They are of different deployments.", 1)
    forked = Relation(
        "forked", f"History forked: they differ in the first {short.count} records.", 1
    )
    if short.count == long.count:
        return forked
    ledger = records()
    if ledger.extends(long):
        message = f"The one of {long.count} records extends the one of {short.count}."
        return Relation("extends", message, 0) if ledger.extends(short) else forked
    if ledger.domain.id == long.deployment and len(ledger.entries) >= long.count:
        message = f"History forked: these records are not those of the one of {long.count}."
        return Relation("forked", message, 1)
    message = "These records do not reach the longer one. Give a bundle that does with --bundle."
    return Relation("unknown", message, 3)
