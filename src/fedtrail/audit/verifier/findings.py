"""What an audit concludes."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from fedtrail.audit.verifier.scope import Scope, result_of
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.recalls import Recalls
from fedtrail.protocol.records import Record


@dataclass(frozen=True)
class Finding:
    """One thing that the audit has to say.

    Attributes:
        rule: A stable name, listed in docs/audit-rules.md.
        author: The name of the member whose record it is about, and `address` its key at the time.
        record: That record's index. `task` and `round` say where it belongs.
        may_be_forged: The checkpoint does not confirm the record, so it proves nothing against
            its author.
    """

    rule: str
    message: str
    author: str | None = None
    round: int | None = None
    task: int | None = None
    record: int | None = None
    address: str | None = None
    may_be_forged: bool = False

    @staticmethod
    def about(ledger: Ledger, record: Record, rule: str, message: str) -> "Finding":
        member = ledger.members.by_id.get(record.author)
        key = member and (member.key_at(record.index) or member.key)
        return Finding(
            rule,
            message,
            ledger.members.name(record.author),
            (record.round or None) if record.kind.has_round else None,
            record.task if record.kind.has_task else None,
            record.index,
            address_text(key.address) if key else None,
        )

    @property
    def byline(self) -> str | None:
        """The author, in words that claim no more than is proven."""
        return (
            f"in the name of {self.author}" if self.author and self.may_be_forged else self.author
        )

    def __str__(self) -> str:
        places = (("task", self.task), ("round", self.round))
        where = ", ".join([f"{name} {number}" for name, number in places if number])
        who = ", ".join(filter(None, (self.byline, where)))
        return f"{self.rule}: {who}: {self.message}" if who else f"{self.rule}: {self.message}"


@dataclass
class Tally:
    """Claims, sorted by how far they could be checked."""

    findings: list[Finding] = field(default_factory=list)  # Broken rules.
    unchecked: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)  # Worth knowing; nobody broke a rule.
    recomputed: Counter[str] = field(default_factory=Counter)
    attested: Counter[str] = field(default_factory=Counter)  # On record, but not checkable.

    def add(self, other: "Tally") -> None:
        self.findings += other.findings
        self.unchecked += other.unchecked
        self.notes += other.notes
        self.recomputed += other.recomputed
        self.attested += other.attested


@dataclass(kw_only=True, repr=False)
class Audit(Tally):
    """The outcome of an audit, with the history that it was made on.

    Its `verdict` is `fail` if there are `findings`, else `incomplete` if anything is `unchecked`,
    and else `pass`. `notes` blame nobody. `recomputed` and `attested` count the claims by kind.
    """

    ledger: Ledger
    scope: Scope
    subject: Record | None  # A task's opening, a release or a step; None if the history lost it.
    trust: Checkpoint | None = None  # What the history was held against.

    @property
    def checkpoint(self) -> Checkpoint:
        """The one to pass on with the verdict, which vouches for no record past a trusted one."""
        return self.trust or self.ledger.checkpoint

    @property
    def model(self) -> Record | None:
        """The record of the audited model, if there is one."""
        return self.subject and result_of(self.ledger, self.subject)

    @cached_property
    def recalls(self) -> Recalls:
        return Recalls(self.ledger)

    @property
    def recall_note(self) -> Finding | None:
        """Says that a recall stops the audited model, if one does."""
        if not (self.model and (recall := self.recalls.of(self.model))):
            return None
        message = recall.explain(self.ledger, "this model").removesuffix(".")
        return Finding.about(self.ledger, recall.record, "recalled", message)

    @property
    def verdict(self) -> Literal["pass", "fail", "incomplete"]:
        return "fail" if self.findings else "incomplete" if self.unchecked else "pass"

    @property
    def fusions_recomputed(self) -> int:
        return self.recomputed["fusions"]

    def __repr__(self) -> str:
        return (
            f"Audit(verdict={self.verdict!r}, fusions_recomputed={self.fusions_recomputed}, "
            f"findings={len(self.findings)}, unchecked={len(self.unchecked)})"
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "fusions_recomputed": self.fusions_recomputed,
            "clusterings_recomputed": self.recomputed["clusterings"],
            "findings": list(map(asdict, self.findings)),
            "unchecked": list(map(asdict, self.unchecked)),
            "notes": list(map(asdict, self.notes)),
            "recomputed": dict(+self.recomputed),
            "attested": dict(+self.attested),
            "checkpoint": str(self.ledger.checkpoint),
            "trust": self.trust and str(self.trust),
            "model": self.model.digest.hex() if self.model else None,
            "tasks": [
                {
                    "task": task.id,
                    "status": task.phase.label,
                    "rounds": len(task.rounds),
                    "model": task.model.digest.hex() if task.model else None,
                }
                for task in self.scope.tasks
            ],
            "releases": [release.ref for release in self.scope.releases],
        }
