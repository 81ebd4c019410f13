"""One suite for Anvil and Ganache. Every attempt also checks that the ledger agrees."""

from dataclasses import replace
from unittest import mock

import pytest
from eth_account import Account
from eth_account.messages import encode_typed_data
from web3 import Web3

from fedtrail.chain import contracts
from fedtrail.chain.rpc import RpcError
from fedtrail.devnet.chain import throwaway_chain
from fedtrail.fl.review import public_reason
from fedtrail.protocol.bodies import (
    Carry,
    NewKey,
    Succession,
)
from fedtrail.protocol.eip712 import address_text, keccak
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Statement
from fedtrail.protocol.tasks import Phase
from fedtrail.protocol.terms import Area
from fedtrail.protocol.v2.wire import CODES, sign_statement
from fedtrail.protocol.verdicts import Reason
from fedtrail.protocol.violations import Violation
from tests.contracts.world import ANN, BOB, CY, HUB, ISSUER, NORTH, OPERATOR, STEP, TERMS, World
from tests.harness.statements import with_body

pytestmark = pytest.mark.xdist_group("contracts")

ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
SMALL = (Area(NORTH, (ANN,)),)


@pytest.fixture(scope="module", params=["anvil", "ganache"])
def world(request):
    with throwaway_chain(request.param) as node:  # Its own, because these tests move its clock.
        yield World(node.url)


@pytest.fixture(scope="module")
def refusing(world):
    """An update that is due, for tests whose statements are all refused."""
    world.start()
    return world.update(ANN)


def on_chain_phase(world, task):
    return Phase(world.contract("GlobalFusion").functions.status(task.id).call()[0])


def test_stranger_is_refused(world, refusing):
    refusal = world.refusal(replace(refusing, author=99))
    assert refusal.rule == "not_member"
    assert "99" in str(refusal)


def test_member_outside_the_task_is_refused(world, refusing):
    assert world.refusal(replace(refusing, author=OPERATOR)).rule == "not_joined"


def test_forged_signature_is_refused(world, refusing):
    assert world.refusal(refusing, world.sign(refusing, world.keys[BOB])).rule == "bad_signature"


def test_high_s_twin_of_a_good_signature_is_refused(world, refusing):
    signed = world.sign(refusing)
    twin = (ORDER - int.from_bytes(signed[37:69])).to_bytes(32) + bytes([55 - signed[69]])
    assert world.refusal(refusing, signed[:37] + twin + signed[70:]).rule == "high_s"


def test_replay_from_another_deployment_is_refused(world, refusing):
    signed = sign_statement(refusing, replace(world.domain, nonce=bytes(32)), world.keys[ANN])
    assert world.refusal(refusing, signed).rule == "bad_signature"


def test_wrong_base_is_refused(world, refusing):
    refusal = world.refusal(replace(refusing, context=bytes(range(32))))
    assert refusal.rule == "wrong_base"
    assert refusing.context.hex()[:16] in str(refusal)


def test_update_for_another_area_is_refused(world, refusing):
    assert world.refusal(replace(refusing, area=1)).rule == "wrong_area"


def test_cid_that_a_client_could_not_decode_is_refused(world, refusing):
    signed = world.sign(refusing).replace(b"bafkrei", b"bafkre\xff")
    assert world.refusal(refusing, signed).rule == "malformed"


def test_statement_sent_to_another_kinds_function_is_refused(world, refusing):
    registry, signed = world.chain.deployment.registry, world.sign(refusing)
    with pytest.raises(Violation, match="signature is not by the author"):
        world.chain.sender.submit(registry, world.payer, Kind.GROUP_MEANS, signed, None)


def test_only_the_deployments_contracts_can_append(world, refusing):
    registry = Web3().eth.contract(abi=contracts.compiled()["KeyRegistry"]["abi"])
    data = registry.encode_abi("append", [CODES[Kind.UPDATE], b"", (ANN, bytes(32), bytes(32), 27)])
    with pytest.raises(RpcError) as caught:
        world.chain.rpc.call(
            "eth_call", {"to": world.chain.deployment.registry, "data": data}, "latest"
        )
    assert contracts.violation_in(caught.value).rule == "only_deployment"


def test_nobody_closes_a_list_or_a_round_early(world, refusing):
    for statement in (world.fusion(0), world.fusion(), world.timeout()):
        assert world.refusal(statement).rule == "too_early"


def test_only_owners_open_channels(world, refusing):
    for purpose in (Purpose.UPDATES, Purpose.AREA_MODELS, Purpose.GLOBAL_MODELS):
        assert world.refusal(world.channel(ANN, purpose)).rule == "wrong_author"


def test_signature_is_standard_eip712(world, refusing):
    fields, signed = "uint8 kind,uint32 author,bytes body", world.sign(refusing)
    kinds, names = zip(*map(str.split, fields.split(",")), strict=True)
    message = encode_typed_data(
        {
            "name": "fedtrail",
            "version": "2",
            "chainId": world.domain.chain_id,
            "verifyingContract": address_text(world.domain.registry),
            "salt": world.domain.nonce,
        },
        {"Statement": [{"name": n, "type": t} for n, t in zip(names, kinds, strict=True)]},
        {"kind": CODES[refusing.kind], "author": ANN, "body": signed[70:]},
    )
    assert Account.sign_message(message, world.keys[ANN].secret).signature == signed[5:70]


def test_second_submission_and_replay_from_another_round_are_refused(world):
    world.start(areas=SMALL)
    first = world.send(world.update(ANN))
    assert world.refusal(first).rule == "already_submitted"
    assert world.refusal(world.update(ANN)).rule == "already_submitted"
    world.send(world.until(Kind.SIGN_OFF))
    assert "for round 1, and the task is in round 2" in str(world.refusal(first))


def test_replay_from_another_task_is_refused(world):
    world.start(areas=SMALL)
    old_update, old_consent = world.update(ANN), world.joining(2)
    world.send(world.cancellation())
    new = world.start(areas=SMALL)
    assert world.refusal(old_update).rule == "task_ended"
    moved = world.sign(replace(old_update, task=new.id))
    assert (
        world.refusal(old_update, world.sign(old_update)[:70] + moved[70:]).rule == "bad_signature"
    )
    assert world.refusal(replace(old_consent, task=new.id)).rule == "wrong_terms"
    assert world.refusal(replace(old_update, task=new.id + 1)).rule == "wrong_task"


def test_each_step_is_refused_after_its_deadline_and_the_task_still_ends(world):
    task = world.start()
    world.send(world.update(ANN))
    world.wait(STEP + 1)
    assert "after the deadline" in str(world.refusal(world.update(BOB)))
    world.send(world.fusion(0))
    world.wait(STEP)
    assert world.refusal(world.fusion(1)).rule == "late"
    world.wait(STEP)
    assert world.refusal(world.fusion()).rule == "late"
    world.send(world.timeout())
    review = world.until(Kind.SIGN_OFF)
    world.wait(STEP + 1)
    assert world.refusal(review).rule == "late"
    world.send(world.timeout())
    assert [round_.outcome for round_ in task.rounds] == ["timed_out", "timed_out"]
    assert on_chain_phase(world, task) is task.phase is Phase.NO_MODEL


def test_participant_must_consent_before_it_submits(world):
    world.send(world.opening())
    world.send(world.first_model())
    assert world.refusal(replace(world.joining(3), author=BOB)).rule == "wrong_author"
    world.wait(STEP + 1)
    world.send(world.timeout())
    assert world.refusal(world.update(ANN)).rule == "not_joined"
    world.send(world.joining(3))
    world.send(world.update(ANN))


def test_text_that_is_no_cid_rejects_only_its_own_update(world):
    task = world.start(areas=SMALL)
    update = world.update(ANN)
    with mock.patch("fedtrail.protocol.v2.layouts.cid_text", return_value="?" * 59):
        world.send(update)
    assert public_reason(world.ledger, task.round.inputs[0][ANN]) is Reason.EMPTY


def test_channel_can_be_replaced_but_not_replayed(world):
    world.start(areas=SMALL)
    first = world.send(world.channel(NORTH, Purpose.UPDATES))
    world.send(world.channel(NORTH, Purpose.UPDATES))
    assert world.refusal(first).rule == "already_submitted"


def test_nobody_can_add_a_contract_or_claim_a_predecessor_later(world):
    registry = world.chain.deployment.registry
    with pytest.raises(Violation, match="is not one of the deployment's contracts"):
        world.chain.sender.transact(world.payer, registry, contracts.installations()[0])
    succession = Succession(bytes(20), bytes(32), 0, 1, bytes(32), 0, 1)
    for kind, body in (Kind.SUCCEED, succession), (Kind.CARRY_MEMBERS, Carry(0)):
        assert world.refusal(world.by_operator(kind, body)).rule == "wrong_succession"


def test_server_gives_every_input_one_verdict(world):
    world.start(areas=SMALL)
    fusion = world.until(Kind.AREA_MODEL)
    for verdicts in (), fusion.body.verdicts * 2:
        assert world.refusal(with_body(fusion, verdicts=verdicts)).rule == "verdict_count"
    assert world.refusal(replace(fusion, author=HUB)).rule == "wrong_author"


@pytest.mark.parametrize(
    ("scores", "phase"), [([-6, -5], Phase.REACHED), ([-6, None, -6], Phase.EXHAUSTED)]
)
def test_contract_stops_at_theta_or_after_the_last_round(world, scores, phase):
    task = world.start(areas=SMALL, rounds=3, theta=-5)
    for score in scores:
        assert not task.ended
        world.until(Kind.SIGN_OFF)
        world.send(world.review(score))
    assert on_chain_phase(world, task) is task.phase is phase
    assert world.refusal(world.update(ANN)).rule == "task_ended"


def test_disputed_round_keeps_its_base(world):
    task = world.start(areas=SMALL)
    world.until(Kind.SIGN_OFF)
    assert world.refusal(replace(world.review(), digest=bytes(32))).rule == "wrong_model"
    world.send(world.review(kind=Kind.DISPUTE))
    assert (len(task.rounds), task.base_digest) == (2, task.opening.digest)
    world.send(world.update(ANN))


def test_clustering_task_has_one_more_round_and_one_secret(world):
    task = world.start(areas=SMALL, rounds=1, clustering=True)
    assert world.refusal(world.channel(ANN, Purpose.ROTATION)).rule == "wrong_phase"
    means = world.until(Kind.GROUP_MEANS)
    assert world.refusal(replace(means, kind=Kind.UPDATE)).rule == "wrong_phase"
    assert world.refusal(world.channel(HUB, Purpose.ROTATION)).rule == "not_joined"
    assert (
        world.refusal(world.send(world.channel(ANN, Purpose.ROTATION))).rule == "already_submitted"
    )
    world.send(world.until(Kind.SIGN_OFF))
    assert on_chain_phase(world, task) is Phase.EXHAUSTED
    assert task.result.kind is Kind.CLUSTERING


def test_revoked_member_is_refused_and_not_waited_for(world):
    leaver = world.admit(Role.PARTICIPANT)
    world.start(areas=(Area(NORTH, (ANN, leaver)),))
    stale = world.channel(NORTH, Purpose.UPDATES)
    assert (
        world.refusal(replace(world.about(Kind.REVOKE, leaver), author=ANN)).rule == "wrong_author"
    )
    world.send(world.about(Kind.REVOKE, leaver))
    assert world.refusal(world.update(leaver)).rule == "revoked"
    assert world.refusal(stale).rule == "stale_keys"
    world.send(world.update(ANN))
    world.send(world.fusion(0))


def test_rotation_needs_the_old_key_and_retires_it(world):
    member, new = world.admit(Role.ISSUER), Key.generate()
    rotation = Statement(kind=Kind.ROTATE, author=member, body=NewKey(new.certified(world.domain)))
    assert world.refusal(rotation, world.sign(rotation, new)).rule == "bad_signature"
    world.send(rotation)
    opening = replace(world.opening(), author=member)
    assert world.refusal(opening).rule == "bad_signature"
    world.keys[member] = new
    world.send(opening)


def test_operator_cannot_pair_a_members_address_with_another_encryption_key(world):
    admission = world.admission("victim", Role.AUDITOR, Key.generate())
    certified = admission.body.certified
    swapped = certified[:20] + world.payer.public.encryption + certified[52:]
    assert world.refusal(with_body(admission, certified=swapped)).rule == "bad_signature"
    assert (
        world.refusal(world.admission("again", Role.AUDITOR, world.keys[ANN])).rule == "key_taken"
    )
    assert world.refusal(world.admission("m2", Role.AUDITOR, Key.generate())).rule == "name_taken"


def test_handover_works_once(world):
    assert world.refusal(world.about(Kind.REVOKE, OPERATOR)).rule == "operator_stays"
    there = world.send(world.about(Kind.HANDOVER, CY))
    world.send(world.about(Kind.HANDOVER, OPERATOR))
    assert world.refusal(there).rule == "stale_keys"


def test_roles_are_enforced(world):
    assert "not admitted as issuer" in str(world.refusal(replace(world.opening(), author=ANN)))
    world.send(world.opening(replace(TERMS, global_server=ISSUER)))
    assert world.refusal(world.joining(0)).rule == "lacks_role"


def test_release_is_never_overwritten_and_its_name_has_one_owner(world):
    release = world.send(world.publication(ANN, "model", "1"))
    assert world.refusal(replace(release, digest=keccak(b"other"))).rule == "version_taken"
    assert world.refusal(world.publication(BOB, "model", "2")).rule == "wrong_author"
    assert world.refusal(world.recall(BOB, release)).rule == "wrong_author"
    assert world.refusal(world.send(world.recall(OPERATOR, release))).rule == "already_recalled"


def test_chain_and_reader_agree_on_the_running_hash(world):
    ledger = world.chain.sync()
    head = {"to": world.chain.deployment.registry, "data": "0x" + keccak(b"head()")[:4].hex()}
    assert world.chain.rpc.call("eth_call", head, "latest") == "0x" + ledger.checkpoint.head.hex()
    assert len(ledger.records) == len(world.ledger.records)
