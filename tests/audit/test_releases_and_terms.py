"""What a publisher or an issuer can sign that the contracts cannot judge."""

import hashlib
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import structs

from fedtrail.audit.evidence import Evidence
from fedtrail.protocol import envelopes
from fedtrail.protocol.ancestry import parents_of
from fedtrail.protocol.bodies import (
    Note,
    Opening,
    ReleaseLabel,
    Share,
)
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.releases import PUBLIC
from fedtrail.protocol.terms import RULES
from fedtrail.protocol.versions import binding
from tests.audit.scribe import Scribe
from tests.harness.statements import publication
from tests.toy import audited, played


def rules_in(findings):
    return [(finding.rule, finding.author) for finding in findings]


@pytest.mark.parametrize(
    ("channel", "label", "cause"),
    [
        (PUBLIC, {"format": 1, "parents": "none"}, "a label that cannot be read"),
        (PUBLIC, ReleaseLabel(same_as_parent=True), "not an earlier model"),
        (1, ReleaseLabel(), "never shared"),
    ],
    ids=["unreadable", "a copy of nothing", "no key"],
)
def test_release_with_a_false_label_or_no_key_fails(channel, label, cause):
    scribe = Scribe()
    body = publication("model", channel=channel, label=label)
    release = scribe.sign(Kind.PUBLISH, scribe.id("ann"), **scribe.content(), body=body)
    (finding,) = scribe.audit(release).findings
    assert (finding.rule, finding.author) == ("bad_release", "ann")
    assert cause in finding.message


def test_parents_in_the_label_count_for_nothing():
    scribe = Scribe()
    body = publication("model", label=ReleaseLabel(parents=(scribe.publish("other").index,)))
    release = scribe.sign(Kind.PUBLISH, scribe.id("ann"), **scribe.content(), body=body)
    assert parents_of(scribe.ledger, release) == []


def published(actor, statement, content=b"content"):
    record = actor.send(replace(statement, digest=hashlib.sha256(content).digest()))
    evidence = Evidence(actor.ledger, actor.reader.fetch, [record])
    return evidence.audit(actor.ledger.checkpoint, actor.keys)


def test_release_sealed_to_another_key_than_it_shared_fails(consortium):
    actor, stranger = consortium.operator, X25519PrivateKey.generate().public_key()
    readers = actor.statement(Kind.SHARE, body=Share(0, b"", (actor.member.id,)))
    share = actor.share_key(readers, X25519PrivateKey.generate(), [actor.member.id])
    statement = actor.statement(Kind.PUBLISH, body=publication("model", channel=share.index))
    bound_to = binding(actor.ledger.domain, statement)
    sealed = envelopes.seal([b"content"], stranger.public_bytes_raw(), bound_to)
    outcome = published(actor, actor.store(statement, sealed))
    assert rules_in(outcome.findings) == [("bad_content", "operator")]


def test_copy_of_a_model_that_is_no_model_file_fails(consortium):
    simulation = played(consortium, sizes=(1,), rounds=1)
    actor, body = simulation.auditor, publication("model", "1", [simulation.task.model], copy=True)
    stored = actor.store(actor.statement(Kind.PUBLISH, body=body), [b"content"])
    assert rules_in(published(actor, stored).findings) == [("wrong_parent", "auditor")]


def reopened(**policy):
    """The audit of a second task, which differs from a sound one in these terms."""
    scribe = Scribe()
    terms = scribe.task({"north": ["ann"]}, rounds=1).terms
    body = Opening(replace(terms, policy=structs.replace(terms.policy, **policy)))
    return scribe.audit(scribe.sign(Kind.OPEN, scribe.id("issuer"), task=2, body=body))


def test_terms_that_name_a_stranger_fail():
    assert rules_in(reopened(auditors=(99,)).findings) == [("bad_terms", "issuer")]


def test_rules_of_a_later_release_are_unchecked_and_not_wrong():
    outcome = reopened(rules=RULES | {"fusion": 99})
    assert (outcome.verdict, rules_in(outcome.unchecked)) == (
        "incomplete",
        [("unknown_rules", "issuer")],
    )


def test_task_that_has_not_ended_is_said_to_be_running():
    assert [note.rule for note in reopened().notes] == ["still_running"]


def test_unknown_note_is_reported_and_spoils_no_verdict(consortium):
    simulation = played(consortium, sizes=(1,), rounds=1)
    for actor in simulation.participants[0].actor, consortium.operator:  # Only one took part.
        actor.send(actor.statement(Kind.NOTE, task=1, body=Note(0, b"from the future", b"?")))
    outcome = audited(simulation)
    assert (outcome.verdict, rules_in(outcome.notes)) == ("pass", [("unchecked_note", "north/1")])
