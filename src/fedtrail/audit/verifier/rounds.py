"""Checking one round: its verdicts, its fusions and the issuer's review of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from fedtrail.audit.verifier.content import not_recomputed, unchecked_if_unreadable
from fedtrail.audit.verifier.findings import Finding, Tally
from fedtrail.audit.verifier.scope import round_content
from fedtrail.fl import review
from fedtrail.protocol.bodies import Input
from fedtrail.protocol.cuts import mostly_cut
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Round
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.verdicts import Reason, Rejected, with_tensor


def check_round(reader: Reader, round_: Round) -> Tally:
    """Everything that can be said of a round. It depends on no other round's outcome."""
    ledger, tally = reader.ledger, Tally()
    relied_on = {record.index for record in round_content(ledger, round_)}
    base: Tensors | None = None if round_.type.trains else {}
    for fusion in round_.fusions:
        faults, checked = review.public_faults(ledger, fusion), False
        at_fault: Mapping[int, str] = {}
        if faults:
            what = f"the {fusion.kind.label} was not recomputed"
            tally.unchecked.append(not_recomputed(what, "its verdicts are plainly wrong", fusion))
        else:
            with unchecked_if_unreadable(ledger, fusion, tally):
                base = reader.base(round_.base) if base is None else base
                faults, at_fault = review.recompute(reader, fusion, base)
                tally.recomputed["verdicts"] += len(fusion.verdicts)
                tally.recomputed[f"{round_.type.name}s"] += bool(fusion.cid)
                faults += _stored_copy(reader, fusion, base, fusion.index in relied_on)
                checked = True
        tally.findings += [Finding.about(ledger, fusion, f.rule, f.message) for f in faults]
        if not faults:
            tally.notes += _notes(ledger, round_, fusion, at_fault, tally)
        if fusion is round_.result and (faults or checked):
            tally.findings += _review(ledger, round_, wrong=bool(faults))
    if round_.closed_by and not round_.signed_off:
        message = f"the round kept its base ({round_.outcome.replace('_', ' ')})"
        tally.notes.append(Finding("void_round", message, None, round_.number, round_.base.task))
    tally.attested["scores"] += round_.score is not None
    return tally


def _stored_copy(
    reader: Reader, fusion: Record, base: Tensors, relied_on: bool
) -> list[review.Fault]:
    reason = review.public_reason(reader.ledger, fusion) if fusion.cid else None
    # A right area model can still be rightly rejected, so each is opened on its own account.
    if relied_on:
        try:
            model = reader.tensors(fusion, base)
            if fusion.kind is Kind.GLOBAL_MODEL:
                reader.hold(fusion, model)
        except Rejected as rejection:
            reason = rejection.reason
    if reason is None:
        return []
    message = f"what it stored is not the {fusion.kind.label} that it signed ({reason.label})"
    return [review.Fault("bad_content", message)]


def _review(ledger: Ledger, round_: Round, *, wrong: bool) -> list[Finding]:
    closing = round_.closed_by
    if closing and closing.kind is Kind.SIGN_OFF and wrong:
        return [Finding.about(ledger, closing, "false_sign_off", "it signed off a wrong result")]
    if closing and closing.kind is Kind.DISPUTE and not wrong:
        return [Finding.about(ledger, closing, "false_dispute", "it disputed a right result")]
    return []


def _notes(
    ledger: Ledger, round_: Round, fusion: Record, at_fault: Mapping[int, str], tally: Tally
) -> Iterator[Finding]:
    server, twins = ledger.members.name(fusion.author), defaultdict(list)
    for record, verdict in zip(review.inputs_of(ledger, fusion), fusion.verdicts, strict=True):
        what = f"its {record.kind.label}"
        if verdict.reason is Reason.UNAVAILABLE:
            tally.attested["unavailable verdicts"] += 1
            message = f"{server} says that it could not fetch {what}; either could be the cause"
            yield Finding.about(ledger, record, "unavailable", message)
        elif verdict.reason is Reason.BOUNDED:
            message = f"{server} cut the step of {what} down to the bound"
            yield Finding.about(ledger, record, "bounded", message)
        elif not verdict.reason.accepted and record.cid:
            cause = with_tensor(verdict.reason, at_fault.get(record.index))
            yield Finding.about(ledger, record, "rejected", f"{server} rejected {what} ({cause})")
        if verdict.capped and isinstance(record.body, Input):
            message = f"{server} capped its claim of {record.body.samples:,} samples"
            yield Finding.about(ledger, record, "capped", message)
        if verdict.reason.accepted and record.kind is Kind.UPDATE:
            twins[record.digest].append(record)
            tally.attested["sample counts"] += record.body_as(Input).samples > 0
        if verdict.reason.accepted and round_.type.attested:
            tally.attested[round_.type.attested] += 1
    if cuts := mostly_cut(ledger.tasks[fusion.task], round_, fusion):
        yield Finding("mostly_cut", cuts, None, round_.number, fusion.task)
    for first, *others in twins.values():
        for record in others:
            message = f"its update equals {ledger.members.name(first.author)}'s"
            yield Finding.about(ledger, record, "identical", message)
