"""What an audit is made on, and how a bundle gives it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fedtrail.audit.bundle import Bundle
from fedtrail.audit.distributed import spread_rounds
from fedtrail.audit.verifier import replay, verify
from fedtrail.audit.verifier.content import NOTHING_OPENED, not_recomputed
from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.audit.verifier.scope import Scope, content_of, scope_of
from fedtrail.audit.verifier.tasks import check_rounds
from fedtrail.errors import Unavailable
from fedtrail.ipfs.car import DamagedCar
from fedtrail.protocol.ancestry import parents_of
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.reader import Fetch
from fedtrail.protocol.records import Record
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.streams import Chunk


@dataclass
class Evidence:
    """A replayed history, the records to audit, and a way to fetch content."""

    ledger: Ledger
    fetch: Fetch
    subjects: list[Record] = field(default_factory=list)
    broken: list[Finding] = field(default_factory=list)  # What is wrong with the evidence itself.

    @property
    def content(self) -> list[Record]:
        """Every record whose content a full audit reads."""
        return content_of(self.ledger, scope_of(self.ledger, self.subjects))

    def audit(
        self, trust: Checkpoint | None, keys: Sequence[Key], executor: Executor | None = None
    ) -> Audit:
        """The verifier's outcome, or a failure if the evidence is too damaged to give it."""
        rounds, broken = spread_rounds(executor) if executor else check_rounds, self.broken
        try:
            if self.ledger.entries or not broken:
                return verify(self.ledger, broken, self.subjects, self.fetch, keys, trust, rounds)
        except DamagedCar as error:  # A file's layout shows only as it is read.
            broken = [_damage(error)]
        gap = not_recomputed(NOTHING_OPENED, "the records cannot be read")
        return Audit(
            findings=broken, unchecked=[gap], ledger=self.ledger, scope=Scope([], []), subject=None
        )


@contextmanager
def bundle_evidence(path: Path) -> Iterator[Evidence]:
    """What a bundle holds. Damage is a finding, and leaves nothing else to go on."""
    with path.open("rb") as file:
        try:
            bundle = Bundle(file, str(path))
            ledger, broken = replay(bundle.new_ledger(), bundle.entries())
        except DamagedCar as error:
            yield Evidence(
                Ledger(Domain(0, bytes(20), bytes(32), NEWEST)), unread, [], [_damage(error)]
            )
            return
        found = (ledger.records.get(index) for index in bundle.subjects)
        subjects = [r for r in found if r and r.kind in (Kind.OPEN, Kind.PUBLISH)]
        evidence = Evidence(ledger, bundle.fetch, subjects, broken)
        if not broken and len(subjects) < len(bundle.subjects):
            broken.append(_damage("it is about a record that opens no task and publishes nothing"))
        elif not broken and _has_strays(bundle, evidence):
            broken.append(_damage("it holds content that its records do not call for"))
        yield evidence


def unread(record: Record) -> Iterator[Chunk]:
    """The `Fetch` of an audit that checks only what is public."""
    raise Unavailable("no content was read")


def _has_strays(bundle: Bundle, evidence: Evidence) -> bool:
    ledger = evidence.ledger
    if strays := bundle.content - {record.cid for record in evidence.content}:
        permitted = content_of(ledger, scope_of(ledger, evidence.subjects, _bundled_parents))
        strays -= {record.cid for record in permitted}
    return bool(strays)


def _bundled_parents(ledger: Ledger, subject: Record) -> list[Record]:
    """Format 1 lets a bundle also hold the last earlier model with a first model's digest."""
    same = ledger.results.get(subject.digest, []) if subject.kind is Kind.OPEN else []
    return parents_of(ledger, subject) + [m for m in same if m.index < subject.index][-1:]


def _damage(cause: object) -> Finding:
    return Finding("damaged_bundle", f"the bundle is damaged: {cause}")
