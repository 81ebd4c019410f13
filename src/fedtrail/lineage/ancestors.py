"""Lineage: back from a model to the first models that it came from, with each member's weight.

A fusion is base + Σ weight · (input − base), so a task's model is its first model plus a sum of
the participants' steps. An update's weight in it is the factor on its step: its own verdict's
weight times its area model's. A member's total weight adds those up over the rounds.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.lineage.steps import UNVERIFIED, Step, Steps, facts_of, signing_of, steps_of
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release
from fedtrail.protocol.round_types import INPUTS
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import Reason


@dataclass(frozen=True, kw_only=True)
class Contribution:
    """What one participant put into a model."""

    member: int
    name: str
    address: str
    used: int  # Inputs that are part of the model.
    bounded: int  # Of those, the ones that were cut down.
    rejected: int
    lost: int  # Inputs that nobody rejected, but whose area or round came to nothing.
    weight: float
    share: float  # Of all the members' weights.
    declared_weight: float  # In ancestors that were changed off the record before their use.
    clustering_weight: float  # Its share of the tracks behind the medoids.


@dataclass(frozen=True)
class Lineage:
    """A model's ancestors, and the audit that says how far to believe them."""

    audit: Audit
    model: Record
    steps: Steps
    weights: dict[int, float]  # For each ancestor, newest first: the factor on its step.
    exact: set[int]  # The ancestors that reach the model by fusions and exact copies alone.

    @property
    def ledger(self) -> Ledger:
        return self.audit.ledger

    @cached_property
    def origins(self) -> list[Release | Task]:
        """The releases and tasks that the model came through, newest first."""
        records = (self.steps[index].record for index in self.weights)
        return [
            self.ledger.releases.by_index[record.index]
            if record.kind is Kind.PUBLISH
            else self.ledger.tasks[record.task]
            for record in records
            if record.kind in (Kind.PUBLISH, Kind.FIRST_MODEL)
        ]

    @cached_property
    def rounds(self) -> dict[int, list[Round]]:
        """By task: the rounds up to the last ancestor, and the void ones right after it."""
        last: Counter[int] = Counter()
        for record in (self.steps[index].record for index in self.weights):
            if record.kind is not Kind.PUBLISH:
                last[record.task] = max(last[record.task], record.round)
        rounds = {}
        for number, end in last.items():
            played = self.ledger.tasks[number].rounds
            while 0 < end < len(played) and played[end].closed_by and not played[end].signed_off:
                end += 1
            rounds[number] = played[:end]
        return rounds

    @cached_property
    def shown(self) -> list[Step]:
        """The ancestors, and what was offered in their rounds but left out; oldest first."""
        indexes = set(self.weights)
        for round_ in (round_ for rounds in self.rounds.values() for round_ in rounds):
            indexes.update(record.index for record in round_.fusions)
            indexes.update(record.index for listed in round_.inputs for record in listed.values())
        return [self.steps[index] for index in sorted(indexes)]

    @cached_property
    def contributions(self) -> list[Contribution]:
        """Every participant that offered an input, heaviest first."""
        sums: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for step in self.shown:
            if step.record.kind in INPUTS:
                for name, amount in self._credit(step):
                    sums[step.record.author][name] += amount
        total = sum(own["weight"] for own in sums.values())
        rows = [
            Contribution(
                member=member,
                name=self.ledger.members.name(member),
                address=address_text(self.ledger.members.by_id[member].key.address),
                used=int(own["used"]),
                bounded=int(own["bounded"]),
                rejected=int(own["rejected"]),
                lost=int(own["lost"]),
                weight=own["weight"],
                share=own["weight"] / total if total else 0.0,
                declared_weight=own["declared"],
                clustering_weight=own["clustering"],
            )
            for member, own in sums.items()
        ]
        return sorted(rows, key=lambda row: (-row.weight, -row.declared_weight, row.member))

    @cached_property
    def doubts(self) -> list[Finding]:
        """The disputes that the audit had no key to settle."""
        judged = {(finding.task, finding.round) for finding in self.audit.findings}
        closings = (round_.closed_by for rounds in self.rounds.values() for round_ in rounds)
        message = "it disputed the result, so either it or the global server broke a rule"
        return [
            Finding.about(self.ledger, record, "disputed", message)
            for record in closings
            if record and record.kind is Kind.DISPUTE and (record.task, record.round) not in judged
        ]

    def as_json(self) -> dict[str, Any]:
        ledger = self.ledger
        return {
            "format": 1,
            "model": facts_of(ledger, self.steps[self.model.index]),
            "checkpoint": str(ledger.checkpoint),
            "verdict": self.audit.verdict,
            "findings": list(map(asdict, self.audit.findings)),
            "doubts": list(map(asdict, self.doubts)),
            "unchecked": sorted({gap.rule for gap in self.audit.unchecked}),
            "recalled": self.audit.recall_note and self.audit.recall_note.message,
            "unverified": UNVERIFIED,
            "members": list(map(asdict, self.contributions)),
            "releases": [origin.ref for origin in self.origins if isinstance(origin, Release)],
            "tasks": [self._task_json(t) for t in self.origins if isinstance(t, Task)],
            "steps": [
                facts_of(ledger, step)
                | {
                    "base": step.base,
                    "inputs": step.inputs,
                    "parents": step.parents,
                    "copy_of": step.copy_of,
                    "weight_in_model": self.weights.get(step.record.index),
                    "exact": step.record.index in self.exact,
                }
                for step in self.shown
            ],
        }

    def _credit(self, step: Step) -> Iterator[tuple[str, float]]:
        index, verdict = step.record.index, step.verdict
        if index not in self.weights:
            yield "rejected" if verdict and not verdict.reason.accepted else "lost", 1
            return
        yield "used", 1
        yield "bounded", bool(verdict and verdict.reason is Reason.BOUNDED)
        if step.record.kind is Kind.GROUP_MEANS:
            yield "clustering", self.weights[index]
        else:
            yield "weight" if index in self.exact else "declared", self.weights[index]

    def _task_json(self, task: Task) -> dict[str, Any]:
        return {
            "task": task.id,
            "name": task.terms.policy.name,
            "job": task.terms.policy.job,
            "status": task.phase.label,
            "opened": signing_of(self.ledger, task.opening),
            "rounds": [
                {
                    "round": round_.number,
                    "outcome": round_.outcome,
                    "score": round_.score,
                    "result": round_.result.index if round_.result else None,
                    "closed": round_.closed_by and signing_of(self.ledger, round_.closed_by),
                }
                for round_ in self.rounds[task.id]
            ],
        }


def lineage_of(audit: Audit, model: Record) -> Lineage:
    """Trace a release, a model or an input through the audit's records, by the signed verdicts."""
    steps = steps_of(audit.ledger)
    due, exact, weights = {model.index: 1.0}, {model.index}, {}
    for index in reversed(steps):
        if index not in due:
            continue
        step, weights[index] = steps[index], due[index]
        whole = [step.base] if step.base is not None else []
        whole += [step.copy_of] if step.copy_of is not None else []
        due |= dict.fromkeys([*whole, *step.parents], 1.0)
        used = [i for i in step.inputs if (v := steps[i].verdict) and v.reason.accepted]
        due |= {i: weights[index] * steps[i].weight for i in used}
        if index in exact:
            exact.update(whole, used)
    return Lineage(audit, model, steps, weights, exact)
