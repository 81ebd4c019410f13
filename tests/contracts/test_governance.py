"""Invitations, stewards, notes, publishers, stages and recalls, and what each party cannot do."""

from dataclasses import replace

import pytest

from fedtrail.protocol.bodies import Ticket
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.recalls import Recalls
from fedtrail.protocol.terms import Area
from fedtrail.protocol.v2.wire import struct_hash
from tests.audit.readers import read_everything
from tests.contracts.world import ANN, BOB, CY, HUB, ISSUER, NORTH, OPERATOR, STEP, World
from tests.harness.statements import with_body

pytestmark = pytest.mark.xdist_group("governance")


@pytest.fixture(scope="module")
def world(node):
    yield (world := World(node.url))
    read_everything(world.chain.sync())


def facts(world, model):
    return world.contract("ModelIndex").functions.facts(struct_hash(model)).call()


def test_invitation_gives_its_own_name_and_roles_once(world):
    invitation, key = world.invitation("guest"), Key.generate()
    assert world.refusal(replace(invitation, author=ANN)).rule == "wrong_author"
    acceptance = world.acceptance(world.send(invitation), key)
    assert world.refusal(acceptance, world.sign(acceptance, key)).rule == "bad_signature"
    world.send(acceptance)
    guest = world.ledger.members.find("guest")
    assert (guest.key, guest.roles) == (key.public, Role.PARTICIPANT)
    assert world.refusal(world.acceptance(invitation, Key.generate())).rule == "not_invited"
    assert world.refusal(invitation).rule == "key_taken"


def test_cancelled_or_expired_invitation_is_refused(world):
    cancelled, expired = (world.send(world.invitation(name)) for name in ("one", "two"))
    world.send(world.by_operator(Kind.UNINVITE, Ticket(cancelled.body.ticket)))
    assert world.refusal(world.acceptance(cancelled, Key.generate())).rule == "not_invited"
    world.wait(STEP + 37)
    assert world.refusal(world.acceptance(expired, Key.generate())).rule == "late"


def test_stewards_bind_the_operator_and_can_replace_it(world):
    for malformed in (3, ANN, BOB), (2, ANN, ANN), (0, ANN):
        assert world.refusal(world.stewards(*malformed)).rule == "malformed"
    release = world.send(world.publication(HUB, "stewarded", "1"))
    world.send(world.stewards(2, ANN, BOB, CY))
    for alone in world.admission("x", 1, Key.generate()), world.stewards(0):
        assert world.refusal(alone).rule == "lacks_quorum"
    assert world.refusal(world.recall(OPERATOR, release)).rule == "wrong_author"
    handover = replace(world.about(Kind.HANDOVER, ISSUER), author=ANN)
    for not_another_steward in ANN, HUB:
        world.send(world.endorsement(not_another_steward, handover))
    assert world.refusal(handover).rule == "lacks_quorum"
    world.send(world.endorsement(BOB, handover))
    assert world.refusal(world.send(handover)).rule == "stale_keys"
    for statement in world.about(Kind.REVOKE, CY), world.stewards(0):
        for steward in ANN, BOB:
            world.send(world.endorsement(steward, statement))
        refusal = world.attempt(statement.kind, world.sign(statement))
        assert getattr(refusal, "rule", None) == {Kind.REVOKE: "operator_stays"}.get(statement.kind)
    world.send(world.about(Kind.HANDOVER, OPERATOR))


def test_note_of_any_topic_is_taken_once(world):
    assert world.refusal(world.send(world.note(ANN, b"new"))).rule == "already_submitted"
    for topic in b"", b"\xff", b"x" * 65:
        assert world.refusal(world.note(ANN, topic)).rule == "malformed"


def test_only_the_owner_adds_a_publisher_and_an_old_grant_cannot_be_replayed(world):
    world.send(world.publication(ANN, "shared", "1"))
    assert world.refusal(world.publisher(BOB, "shared", BOB)).rule == "wrong_author"
    grant = world.send(world.publisher(ANN, "shared", BOB))
    second = world.send(world.publication(BOB, "shared", "2"))
    assert world.refusal(world.publisher(BOB, "shared", CY)).rule == "wrong_author"
    world.send(world.publisher(ANN, "shared", BOB, allowed=False))
    assert world.refusal(grant).rule == "stale_revision"
    assert world.refusal(world.publication(BOB, "shared", "3")).rule == "wrong_author"
    world.send(world.recall(ANN, second))


def test_stage_needs_its_quorum_and_the_owner_cannot_lower_it(world):
    release = world.send(world.publication(HUB, "staged", "1"))
    other = world.send(world.publication(HUB, "elsewhere", "1"))
    assert world.refusal(world.stage(ANN, "staged", 1, ANN)).rule == "wrong_author"
    world.send(world.stage(HUB, "staged", 2, ANN, BOB, CY))
    lowered = world.stage(HUB, "staged", 1, HUB)
    assert world.refusal(lowered).rule == "lacks_quorum"
    for outsider in world.approval(HUB, release), world.approval(ANN, other):
        assert world.refusal(outsider).rule == "not_approver"
    assert world.refusal(world.send(world.approval(ANN, release))).rule == "already_submitted"
    assert facts(world, release).stages == []
    world.send(world.approval(CY, release))
    assert facts(world, release).stages == ["production"]
    assert world.ledger.releases.find("staged").stages == [b"production"]
    for approver in ANN, BOB:
        world.send(world.endorsement(approver, lowered))
    assert world.refusal(world.send(lowered)).rule == "stale_revision"


def test_no_number_of_strangers_claims_hides_a_signers_model(world):
    own = world.publication(ANN, "mine", "1")
    for version in range(9):
        world.send(replace(world.publication(BOB, "decoy", str(version)), digest=own.digest))
    index, signer = world.contract("ModelIndex").functions, world.keys[ANN].public.address
    assert index.findSignedBy(world.send(own).digest, signer).call().model.name == "mine"
    assert tuple(index.claim(own.digest, 9).call()) == (10, struct_hash(own))


def test_narrow_recall_by_the_publisher_does_not_block_the_operators(world):
    parent = world.send(world.publication(ANN, "parent", "1"))
    child = world.send(world.publication(BOB, "child", "1", [parent]))
    record = world.ledger.releases.find("child").record
    world.send(world.recall(ANN, parent, copies=False))
    assert not facts(world, child).recalled and not Recalls(world.ledger).of(record)
    world.send(world.recall(OPERATOR, parent, descendants=True))
    assert facts(world, child).recalled and Recalls(world.ledger).of(record).is_inherited


def test_void_round_is_no_parent_and_only_the_issuer_recalls_a_tasks_model(world):
    task = world.start(areas=(Area(NORTH, (ANN,)),), rounds=3)
    disputed = world.send(world.until(Kind.GLOBAL_MODEL))
    assert world.refusal(world.publication(ANN, "early", "1", [disputed])).rule == "unknown_model"
    world.send(world.review(kind=Kind.DISPUTE))
    assert world.refusal(world.opening(parents=[disputed])).rule == "unknown_model"
    for _ in range(2):
        world.send(world.until(Kind.SIGN_OFF))
    second, third = (round_.result for round_ in task.rounds[1:])
    assert facts(world, second).model.parents == [task.first_model.struct_hash]
    assert world.refusal(world.recall(HUB, second)).rule == "wrong_author"
    world.send(world.recall(ISSUER, second, descendants=True))
    models = task.first_model, second, third
    assert [facts(world, model).recalled for model in models] == [False, True, True]
    assert [bool(Recalls(world.ledger).of(model)) for model in models] == [False, True, True]


@pytest.mark.parametrize("change", [{"name": b"\xff"}, {"version": b""}, {"name": b"x" * 256}])
def test_no_name_can_stop_a_client_from_decoding_a_view(world, change):
    assert world.refusal(with_body(world.publication(ANN, "a", "1"), **change)).rule == "malformed"
