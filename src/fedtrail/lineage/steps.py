"""The graph of what was made from what. Lineage walks it backwards, and impact forwards.

Every edge leads to an earlier record, so one pass in the order of the record visits it all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fedtrail.fl.review import inputs_of, is_possible, public_faults
from fedtrail.protocol.ancestry import copied_model, parents_of, same_model, unnamed_start
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import INPUTS
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import Reason, Verdict

UNVERIFIED = ("transaction",)  # Of the facts below, those that no signature or checkpoint covers.
_YEAR_10000 = 253_402_300_800
_address_text = lru_cache(maxsize=8192)(address_text)  # A few members sign all of a long history.


@dataclass(frozen=True, slots=True)
class Step:
    """A first model, an input, a fusion or a release. Other steps are named by record index."""

    record: Record
    verdict: Verdict | None = None  # What the next server said of it.
    base: int | None = None  # The model that its round started from.
    inputs: tuple[int, ...] = ()  # All that a fusion had to judge.
    parents: tuple[int, ...] = ()  # What a first model or a release came from.
    copy_of: int | None = None  # The parent whose very tensors it holds.
    drew_on: tuple[int, ...] = ()  # The inputs that may have shaped a fusion's result.
    unnamed_start: int | None = None  # The model that a first model equals, but does not name.
    makers: tuple[int, ...] = ()  # The members who had a hand in it.

    @property
    def weight(self) -> float:
        """The factor on its step in the fusion that judged it; 0 for one that cannot be right."""
        verdict = self.verdict
        counts = verdict and verdict.reason.accepted and is_possible(verdict.weight)
        return verdict.weight if verdict and counts else 0.0

    @property
    def influences(self) -> Iterator[tuple[int, str]]:
        """Every step that its content may depend on, and in what way."""
        yield from ((index, "input") for index in self.drew_on)
        yield from ((index, "parent") for index in self.parents)
        if self.base is not None and self.record.cid:
            yield self.base, "base"
        if self.unnamed_start is not None:
            yield self.unnamed_start, "identical"


Steps = dict[int, Step]


def steps_of(ledger: Ledger) -> Steps:
    """Every step of a deployment by record index, oldest first."""
    found = [step for task in ledger.tasks.values() for step in _task_steps(ledger, task)]
    for release in ledger.releases.by_index.values():
        record, copied = release.record, copied_model(ledger, release.record)
        parents = tuple(parent.index for parent in parents_of(ledger, record))
        copy_of = copied.index if copied else None
        found.append(Step(record, parents=parents, copy_of=copy_of, makers=(record.author,)))
    return {step.record.index: step for step in sorted(found, key=lambda step: step.record.index)}


def area_weights(steps: Steps, task: Task, round_: Round) -> list[float]:
    """The weight that the global server gave each area in a round."""
    weights = [0.0] * len(task.terms.areas)
    for record in task.inputs_of(round_, None):
        weights[record.area] += steps[record.index].weight
    return weights


def title_of(ledger: Ledger, record: Record) -> str:
    """Such as `update of north/2 in task 1, round 3`, or `release detector@2`."""
    if record.kind is Kind.PUBLISH:
        return f"release {ledger.releases.by_index[record.index].ref}"
    place = f"task {record.task}" + (f", round {record.round}" if record.round else "")
    if record.kind is Kind.AREA_MODEL:
        return f"area model of {ledger.tasks[record.task].terms.area_name(record.area)} in {place}"
    if record.kind in INPUTS:
        return f"{record.kind.label} of {ledger.members.name(record.author)} in {place}"
    return f"{record.kind.label} of {place}"


def descent_of(ledger: Ledger, step: Step, parent: int) -> str:
    """How a first model or a release stands to one of its parents."""
    way = "a copy of" if parent == step.copy_of else "declared to come from"
    return f"{way} the {title_of(ledger, ledger.records[parent])}"


def signing_of(ledger: Ledger, record: Record) -> dict[str, Any]:
    """Who signed a record and when, and the transaction that it is said to be in.

    Nothing commits to that hash, so whatever shows it must say that it is unverified.
    """
    key = ledger.members.by_id[record.author].key_at(record.index)
    assert key is not None
    return {
        "record": record.index,
        "author": ledger.members.name(record.author),
        "signer": _address_text(key.address),
        "time": _time_text(record.time),
        "transaction": "0x" + ledger.entries[record.index].transaction.hex(),
    }


def facts_of(ledger: Ledger, step: Step) -> dict[str, Any]:
    """All that is public about a step, as JSON."""
    record, verdict = step.record, step.verdict
    return {
        "kind": record.kind.name.lower(),
        "title": title_of(ledger, record),
        **signing_of(ledger, record),
        **_place(ledger, record),
        "cid": cid_text(record.cid) if record.cid else None,
        "digest": record.digest.hex() if record.cid else None,
        "verdict": verdict.label if verdict else None,
        "weight": step.weight if verdict else None,
    }


@lru_cache(maxsize=1024)
def _time_text(time: int) -> str | None:
    return datetime.fromtimestamp(time, UTC).isoformat()[:19] + "Z" if time < _YEAR_10000 else None


def _place(ledger: Ledger, record: Record) -> dict[str, Any]:
    if record.kind is Kind.PUBLISH:
        release = ledger.releases.by_index[record.index]
        return {"ref": release.ref, "recalled": release.notice.reason if release.notice else None}
    in_area = record.kind in (*INPUTS, Kind.AREA_MODEL)
    area = ledger.tasks[record.task].terms.area_name(record.area) if in_area else None
    return {"task": record.task, "round": record.round or None, "area": area}


def _task_steps(ledger: Ledger, task: Task) -> Iterator[Step]:
    if first := task.first_model:
        parents, start = parents_of(ledger, first), unnamed_start(ledger, task)
        yield Step(
            first,
            parents=tuple(parent.index for parent in parents),
            copy_of=same.index if (same := same_model(ledger, first)) else None,
            unnamed_start=start.index if start else None,
            makers=(first.author,),
        )
    for round_ in task.rounds:
        verdicts: dict[int, Verdict] = {}  # Filled from the top, so each is there when needed.
        for fusion in reversed(round_.fusions):
            inputs = tuple(record.index for record in inputs_of(ledger, fusion))
            given = fusion.verdicts
            for index, verdict in zip(inputs, given, strict=True):
                named = verdict.record == index
                verdicts[index] = verdict if named else Verdict(index, Reason.UNKNOWN)
            yield Step(
                fusion,
                verdicts.get(fusion.index),
                round_.base.index,
                inputs,
                drew_on=_drew_on(ledger, round_, fusion, inputs, given),
                makers=(fusion.author,),
            )
        secret = task.shared_secret(round_.type)
        for listed in round_.inputs:
            for record in listed.values():
                makers = (record.author, secret.author) if secret else (record.author,)
                yield Step(record, verdicts.get(record.index), round_.base.index, makers=makers)


def _drew_on(
    ledger: Ledger, round_: Round, fusion: Record, inputs: tuple[int, ...], given: Sequence[Verdict]
) -> tuple[int, ...]:
    """An accepted input counts even at weight 0: it moves the bound and the integers' medians.

    Where the verdicts are disputed or plainly wrong, nothing that the server saw is ruled out.
    """
    if not fusion.cid:
        return ()
    accepted = tuple(verdict.record for verdict in given if verdict.reason.accepted)
    disputed = fusion is round_.result and round_.outcome == "disputed"
    if accepted != inputs and (disputed or public_faults(ledger, fusion)):
        return tuple(dict.fromkeys([*inputs, *(i for i in accepted if i < fusion.index)]))
    return accepted
