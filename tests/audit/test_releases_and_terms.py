"""What a publisher or an issuer can sign that the contracts cannot judge."""

import hashlib
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec import structs

from fedtrail.audit.evidence import Evidence
from fedtrail.protocol import envelopes
from fedtrail.protocol.bodies import ReleaseLabel
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.releases import PUBLIC
from fedtrail.protocol.terms import RULES
from fedtrail.protocol.v1.details import CONTENT, encode_release, encode_terms
from tests.audit.scribe import Scribe
from tests.toy import played


def rules_in(findings):
    return [(finding.rule, finding.author) for finding in findings]


@pytest.mark.parametrize(
    ("channel", "label", "cause"),
    [
        (PUBLIC, {"format": 1, "parents": "none"}, "a label that cannot be read"),
        (PUBLIC, ReleaseLabel(parents=(0,)), "not an earlier model"),
        (PUBLIC, ReleaseLabel(parents=(99,)), "not an earlier model"),
        (PUBLIC, ReleaseLabel(same_as_parent=True), "not an earlier model"),
        (1, ReleaseLabel(), "never shared"),
    ],
    ids=["unreadable", "an admission", "a later record", "a copy of nothing", "no key"],
)
def test_release_with_a_false_label_or_no_key_fails(channel, label, cause):
    scribe = Scribe()
    details = CONTENT.pack(10, channel) + encode_release("model", "1", label)
    release = scribe.sign(Kind.PUBLISH, scribe.id("ann"), **scribe.content(), details=details)
    (finding,) = scribe.audit(release).findings
    assert (finding.rule, finding.author) == ("bad_release", "ann")
    assert cause in finding.message


def published(actor, statement, label, content=b"content"):
    details = statement.details + encode_release("model", "1", label)
    record = actor.send(
        replace(statement, digest=hashlib.sha256(content).digest(), details=details)
    )
    evidence = Evidence(actor.ledger, actor.reader.fetch, [record])
    return evidence.audit(actor.ledger.checkpoint, actor.keys)


def test_release_sealed_to_another_key_than_it_shared_fails(consortium):
    actor, stranger = consortium.operator, X25519PrivateKey.generate().public_key()
    readers = actor.statement(Kind.SHARE, details=actor.member.id.to_bytes(4))
    share = actor.share_key(readers, X25519PrivateKey.generate(), [actor.member.id])
    statement = actor.statement(Kind.PUBLISH)
    bound_to = envelopes.binding(actor.ledger.domain, statement)
    sealed = envelopes.seal([b"content"], stranger.public_bytes_raw(), bound_to)
    outcome = published(actor, actor.store(statement, sealed, share.index), ReleaseLabel())
    assert rules_in(outcome.findings) == [("bad_content", "operator")]


def test_copy_of_a_model_that_is_no_model_file_fails(consortium):
    simulation = played(consortium, sizes=(1,), rounds=1)
    actor, label = (
        simulation.auditor,
        ReleaseLabel(parents=(simulation.task.model.index,), same_as_parent=True),
    )
    stored = actor.store(actor.statement(Kind.PUBLISH), [b"content"], PUBLIC)
    assert rules_in(published(actor, stored, label).findings) == [("wrong_parent", "auditor")]


def reopened(**policy):
    """The audit of a second task, which differs from a sound one in these terms."""
    scribe = Scribe()
    terms = scribe.task({"north": ["ann"]}, rounds=1).terms
    details = encode_terms(replace(terms, policy=structs.replace(terms.policy, **policy)))
    return scribe.audit(scribe.sign(Kind.OPEN, scribe.id("issuer"), task=2, details=details))


def test_terms_that_name_a_stranger_fail():
    assert rules_in(reopened(auditors=(99,)).findings) == [("bad_terms", "issuer")]


def test_rules_of_a_later_release_are_unchecked_and_not_wrong():
    outcome = reopened(rules=RULES | {"fusion": 2})
    assert (outcome.verdict, rules_in(outcome.unchecked)) == (
        "incomplete",
        [("unknown_rules", "issuer")],
    )


def test_task_that_has_not_ended_is_said_to_be_running():
    assert [note.rule for note in reopened().notes] == ["still_running"]
