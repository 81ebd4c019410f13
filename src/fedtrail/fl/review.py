"""Comparing what a server recorded with what it had to. The issuer and the audit share this."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fedtrail.fl.decisions import decide
from fedtrail.fl.rounds.inputs import Decision
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.model_formats import digest_in
from fedtrail.protocol.reader import Reader, public_checks
from fedtrail.protocol.records import Record
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.verdicts import Reason, Rejected, Verdict

_PUBLIC_REASONS = (Reason.EMPTY, Reason.OVERSIZED, Reason.WRONG_CHANNEL)


@dataclass(frozen=True)
class Fault:
    """A rule that a server broke."""

    rule: str
    message: str


def inputs_of(ledger: Ledger, fusion: Record) -> list[Record]:
    """What the contracts listed for this area model, global model or clustering."""
    return ledger.tasks[fusion.task].inputs_of(ledger.round_of(fusion), _area(fusion))


def public_reason(ledger: Ledger, record: Record) -> Reason | None:
    """Why an input must be rejected, where anyone can tell."""
    try:
        public_checks(ledger, record)
    except Rejected as rejection:
        return rejection.reason
    return None


def is_possible(weight: float) -> bool:
    """Whether some fusion could have given this weight. A server can sign any, NaN included."""
    return 0 <= weight <= 1


def public_faults(ledger: Ledger, fusion: Record) -> list[Fault]:
    """What is wrong with a server's verdicts, as far as anyone can tell without a key."""
    inputs, verdicts = inputs_of(ledger, fusion), fusion.verdicts
    for record, verdict in zip(inputs, verdicts, strict=True):
        if verdict.record != record.index:
            message = f"it judged record {verdict.record} in place of {_name(ledger, record)}"
            return [Fault("wrong_inputs", message)]
    faults = []
    for record, verdict in zip(inputs, verdicts, strict=True):
        reason = public_reason(ledger, record)
        if verdict.reason != reason and (reason or verdict.reason in _PUBLIC_REASONS):
            faults.append(_wrong_verdict(ledger, record, verdict, reason))
        elif not is_possible(verdict.weight):
            message = f"it weighed {_name(ledger, record)} by {verdict.weight!r}, outside 0 to 1"
            faults.append(Fault("wrong_weight", message))
    return faults


def recompute(
    reader: Reader, fusion: Record, base: Tensors, threads: int = 1
) -> tuple[list[Fault], Mapping[int, str]]:
    """Redo a fusion whose public checks passed. Only `unavailable` is taken on trust.

    Returns:
        What its server did wrong, and the tensor at fault in each rejected input that has one.
    """
    ledger, task = reader.ledger, reader.ledger.tasks[fusion.task]
    unavailable = {v.record for v in fusion.verdicts if v.reason is Reason.UNAVAILABLE}

    def open_input(record: Record) -> Tensors:
        if record.index in unavailable:
            raise Rejected(Reason.UNAVAILABLE, record)
        return reader.tensors(record)

    decision = decide(task, ledger.round_of(fusion), _area(fusion), base, open_input, threads)
    return list(_differences(ledger, fusion, decision, base)), decision.tensors_at_fault


def _differences(
    ledger: Ledger, fusion: Record, decision: Decision, base: Tensors
) -> Iterator[Fault]:
    judged = list(zip(inputs_of(ledger, fusion), fusion.verdicts, decision.verdicts, strict=True))
    # One wrong verdict shifts every weight, so weights are compared only when all are right.
    if wrong := [(r, given, due) for r, given, due in judged if given.reason != due.reason]:
        yield from (_wrong_verdict(ledger, r, given, due.reason) for r, given, due in wrong)
    elif bool(fusion.cid) != (decision.result is not None):
        claim = "recorded a result without" if fusion.cid else "gave up although it had"
        yield Fault("wrong_quorum", f"it {claim} a quorum of accepted inputs")
    else:
        for record, given, due in judged:
            if (given.capped, given.tensor) != (due.capped, due.tensor):
                what = "its cap on samples" if given.capped != due.capped else "the tensor at fault"
                yield Fault("wrong_verdict", f"it is wrong about {what} in {_name(ledger, record)}")
            elif struct.pack(">d", given.weight) != struct.pack(">d", due.weight):
                yield Fault(
                    "wrong_weight",
                    f"it weighed {_name(ledger, record)} by {given.weight!r}, "
                    f"and the terms give {due.weight!r}",
                )
    if (
        fusion.cid
        and decision.result
        and (digest := digest_in(fusion.domain, decision.result, base)) != fusion.digest
    ):
        yield Fault(
            f"wrong_{ledger.round_of(fusion).type.name}",
            f"its {fusion.kind.label} has the digest {fusion.digest.hex()[:16]}, "
            f"and its inputs give {digest.hex()[:16]}",
        )


def _wrong_verdict(ledger: Ledger, record: Record, given: Verdict, due: Reason | None) -> Fault:
    right = f"the right verdict is {due.label}" if due else "it is not"
    return Fault(
        "wrong_verdict", f"it called {_name(ledger, record)} {given.reason.label}; {right}"
    )


def _name(ledger: Ledger, record: Record) -> str:
    return f"{ledger.members.name(record.author)}'s {record.kind.label}"


def _area(fusion: Record) -> int | None:
    return fusion.area if fusion.kind is Kind.AREA_MODEL else None
