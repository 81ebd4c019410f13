"""The tamper matrix, part 2: a chain operator that breaks the contracts' rules, and bad bundles."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedtrail.audit import audit
from fedtrail.audit.bundle import write_car
from fedtrail.audit.checkpoints import compare
from fedtrail.errors import InputError
from fedtrail.ipfs import car
from fedtrail.ipfs.unixfs import Block, _node, blocks_of
from fedtrail.member.home import Home
from fedtrail.protocol.bodies import (
    Fusion,
    Input,
    NewKey,
    Review,
    Subject,
)
from fedtrail.protocol.cids import DAG_CBOR, RAW, cid_of, varint
from fedtrail.protocol.eip712 import keccak, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import RawRecord, Statement
from fedtrail.protocol.v2.wire import sign_statement
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import start_simulation
from tests.audit.scribe import Scribe
from tests.audit.tampering import History, actors, blamed
from tests.harness.statements import publication, with_body
from tests.toy import played, toy_plan

pytestmark = pytest.mark.xdist_group("forged")

MEMBERS_SLOT = 8  # Of KeyRegistry's storage.
WEEK = 7 * 86_400
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


@pytest.fixture(scope="module")
def honest(anvil, kubo_node):
    with consortium_on(anvil.url, kubo_node) as consortium:
        simulation = played(consortium, rounds=3)
        simulation.operator_key = consortium.operator.keys[0]
        yield simulation


@pytest.fixture
def history(honest):
    return History.of(honest)


@pytest.fixture(scope="module")
def bundle(honest, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "run.car"
    History.of(honest).write(path)
    return path.read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.car"


def audit_bytes(honest, path, content):
    path.write_bytes(content)
    return audit(path, trust=honest.auditor.ledger.checkpoint, keys=honest.auditor.keys)


def update(history):
    return history.find(Kind.UPDATE, "south/1")


def high_s(history):
    record = update(history)
    raw = history.entries[record.index].raw
    twin = (ORDER - int.from_bytes(raw[45:77])).to_bytes(32) + bytes([55 - raw[77]])
    history.entries[record.index] = RawRecord(raw[:45] + twin + raw[78:], bytes(32))


def revoked_signer(history):
    record = update(history)
    revocation = Statement(kind=Kind.REVOKE, author=1, body=Subject(record.author))
    history.entries.insert(
        record.index, history.entry(revocation, record.time, history.simulation.operator_key)
    )


def retired_key(history):
    record, new = update(history), Key.generate().certified(history.domain)
    rotation = Statement(kind=Kind.ROTATE, author=record.author, body=NewKey(new))
    history.entries.insert(record.index, history.entry(rotation, record.time))


def early(kind, author, **fields):
    def tamper(history):
        task = history.simulation.task
        record = next(iter(task.rounds[1].inputs[1].values()))  # The first to arrive of two.
        context = task.opening.struct_hash if kind is Kind.CANCEL else record.context
        member = task.members.find(author).id
        history.end_with(
            record,
            replace(
                record,
                kind=kind,
                author=member,
                context=context,
                **{"body": Fusion(0, 0, ()), **fields},
            ),
        )

    return tamper


def rewritten(kind, author, /, **changes):
    return lambda history: history.rewrite(history.find(kind, author), **changes)


def delayed(kind, author):
    def tamper(history):
        record = history.find(kind, author)
        history.rewrite(record, time=record.time + 4 * WEEK)

    return tamper


def inserted(number):
    def tamper(history):
        copied = history.entries[history.find(Kind.UPDATE, "south/1", number).index]
        history.entries.insert(update(history).index + 1, copied)

    return tamper


def missing_verdict(history):
    record = history.find(Kind.AREA_MODEL, "south/server")
    history.rewrite(with_body(record, verdicts=record.verdicts[:-1]))


def issuer_fuses(history):
    history.rewrite(
        history.find(Kind.GLOBAL_MODEL, "global-server"), author=history.simulation.task.issuer
    )


FORGERIES = {
    "forged signature": (
        lambda h: h.rewrite(update(h), Key.generate()),
        "bad_signature",
        "south/1",
        2,
    ),
    "high-s signature": (high_s, "high_s", "south/1", 2),
    "stranger": (
        lambda h: h.rewrite(update(h), Key.generate(), author=99),
        "not_member",
        "member 99",
        2,
    ),
    "revoked signer": (revoked_signer, "revoked", "south/1", 2),
    "key used after its rotation": (retired_key, "bad_signature", "south/1", 2),
    "member that never joined": (
        rewritten(Kind.UPDATE, "south/1", author=3),
        "not_joined",
        "auditor",
        2,
    ),
    "record of another deployment": (
        lambda h: h.rewrite(update(h), domain=replace(h.domain, nonce=bytes(32))),
        "bad_signature",
        "south/1",
        2,
    ),
    "replay from another round": (inserted(1), "wrong_round", "south/1", 1),
    "second update": (inserted(2), "already_submitted", "south/1", 2),
    "update for another task": (
        rewritten(Kind.UPDATE, "south/1", task=5),
        "wrong_task",
        "south/1",
        2,
    ),
    "update for another area": (
        rewritten(Kind.UPDATE, "south/1", area=0),
        "wrong_area",
        "south/1",
        2,
    ),
    "update on another base": (
        rewritten(Kind.UPDATE, "south/1", context=word(1)),
        "wrong_base",
        "south/1",
        2,
    ),
    "late update": (delayed(Kind.UPDATE, "south/1"), "late", "south/1", 2),
    "late area model": (delayed(Kind.AREA_MODEL, "south/server"), "late", "south/server", 2),
    "late sign-off": (delayed(Kind.SIGN_OFF, "issuer"), "late", "issuer", 2),
    "input without a verdict": (missing_verdict, "verdict_count", "south/server", 2),
    "list closed early": (early(Kind.AREA_MODEL, "south/server"), "too_early", "south/server", 2),
    "early stop by a timeout": (
        early(Kind.TIMEOUT, "global-server"),
        "too_early",
        "global-server",
        2,
    ),
    "early stop by a server": (
        early(Kind.CANCEL, "global-server"),
        "wrong_author",
        "global-server",
        None,
    ),
    "early stop by a sign-off": (
        early(Kind.SIGN_OFF, "issuer", body=Review(None)),
        "wrong_phase",
        "issuer",
        2,
    ),
    "issuer fuses for itself": (issuer_fuses, "wrong_author", "issuer", 2),
    "sign-off of another model": (
        rewritten(Kind.SIGN_OFF, "issuer", digest=word(1)),
        "wrong_model",
        "issuer",
        2,
    ),
    "round past the last": (
        lambda h: h.entries.append(h.entry(replace(update(h), round=4), update(h).time)),
        "task_ended",
        "south/1",
        4,
    ),
    "record that is not one": (
        lambda h: h.entries.append(RawRecord(b"\xff" * 200, bytes(32))),
        "malformed",
        None,
        None,
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_forgery_is_caught_even_under_the_forgers_own_checkpoint(history, path, name):
    tamper, *expected = FORGERIES[name]
    tamper(history)
    outcome = history.audit(path)
    assert blamed(outcome)[0] == tuple(expected)
    assert all(finding.may_be_forged for finding in outcome.findings)


def swap_two(entries, at):
    entries[at], entries[at + 1] = entries[at + 1], entries[at]


def retime(entries, at):
    entries[at] = RawRecord(
        (int.from_bytes(entries[at].raw[:8]) - 1).to_bytes(8) + entries[at].raw[8:], bytes(32)
    )


EDITS = {
    "last record cut": (lambda entries, at: entries.pop(), "missing_records"),
    "last rounds cut": (
        lambda entries, at: entries.__delitem__(slice(at, None)),
        "missing_records",
    ),
    "update removed": (list.pop, "missing_records"),
    "two updates reordered": (swap_two, "forked_history"),
    "block time changed": (retime, "forked_history"),
}


@pytest.mark.parametrize("name", EDITS)
def test_edit_is_caught_against_the_checkpoint(honest, history, path, name):
    edit, rule = EDITS[name]
    edit(history.entries, update(history).index)
    assert blamed(history.audit(path, honest.auditor.ledger.checkpoint))[0] == (rule, None, None)


def test_reordered_records_do_not_frame_an_honest_server(honest, history, path):
    first, second = (history.find(Kind.UPDATE, f"south/{n}").index for n in (1, 2))
    entries = history.entries
    entries[first], entries[second] = entries[second], entries[first]
    true = honest.auditor.ledger
    assert blamed(history.audit(path, true.checkpoint)) == [("forked_history", None, None)]
    for trust in None, true.checkpoint_at(30):
        (finding,) = audit(path, trust=trust, keys=honest.auditor.keys).findings
        assert str(finding).startswith("wrong_inputs: in the name of south/server, task 1, round 2")


def test_junk_after_the_checkpoint_does_not_excuse_an_earlier_lie(path):
    scribe = Scribe()
    scribe.round(task := scribe.task({"north": ["ann"]}, rounds=1), {"ann": 2.0})
    scribe.bundle(
        path, task.opening, scribe.ledger.entries + [RawRecord(bytes(200), bytes(32))] * 500
    )
    *junk, lie = audit(path, trust=scribe.ledger.checkpoint).findings
    assert len(junk) == 100
    assert (lie.rule, lie.author, lie.may_be_forged) == ("wrong_weight", "server 0", False)


def test_bundle_of_another_deployment_is_caught(honest, consortium, path):
    outcome = History.of(played(consortium, rounds=1)).audit(path, honest.auditor.ledger.checkpoint)
    assert blamed(outcome) == [("other_deployment", None, None)]


def test_bundle_about_nothing_or_with_stowaway_content_is_damaged(
    honest, history, consortium, path
):
    stowaway = played(consortium, rounds=1).task.model
    for options in ({"subjects": [2]}, {"keep": lambda records: [*records, stowaway]}):
        assert blamed(history.audit(path, **options)) == [("damaged_bundle", None, None)]


def test_bundle_without_any_one_piece_of_content_is_incomplete(history, path):
    count = len(history.audit(path).ledger.records)
    verdicts = set()
    for at in range(count):
        dropped = []

        def keep(records, at=at, dropped=dropped):
            dropped += records[at : at + 1]
            return records[:at] + records[at + 1 :]

        outcome = history.audit(path, keep=keep)
        if not dropped:
            break
        verdicts.add((outcome.verdict, *{item.rule for item in outcome.unchecked}))
    assert at == 5 + 1 + 3 * 10  # Keyrings, the first model, and each round's models.
    assert verdicts == {("incomplete", "missing_content")}


def test_without_a_key_or_a_covering_checkpoint_the_audit_is_incomplete(honest, bundle, path):
    path.write_bytes(bundle)
    ledger, keys = honest.auditor.ledger, honest.auditor.keys
    earlier = ledger.checkpoint_at(30)
    cases = {
        "no_key": audit(path, trust=ledger.checkpoint),
        "no_checkpoint": audit(path, keys=keys),
        "past_checkpoint": audit(path, trust=earlier, keys=keys),
    }
    for rule, outcome in cases.items():
        assert (outcome.verdict, {item.rule for item in outcome.unchecked}) == (
            "incomplete",
            {rule},
        )
    as_issuer = audit(path, trust=ledger.checkpoint, keys=honest.issuer.actor.keys)
    assert (as_issuer.verdict, as_issuer.fusions_recomputed) == ("incomplete", 3)


def test_checkpoints_extend_or_fork(honest, history, path):
    ledger = honest.auditor.ledger
    now, before = ledger.checkpoint, ledger.checkpoint_at(60)
    swap_two(history.entries, update(history).index)
    other = history.audit(path).ledger
    fork = other.checkpoint_at(60)
    pairs = {
        "same": (now, now),
        "extends": (before, now),
        "forked": (now, fork),
        "unrelated": (now, replace(now, deployment=bytes(32))),
        "unknown": (now, replace(now, count=now.count + 1)),
    }
    assert {name: compare(*pair, lambda: ledger).name for name, pair in pairs.items()} == {
        n: n for n in pairs
    }


mutations = st.lists(
    st.tuples(
        st.sampled_from(["flip", "cut", "insert", "delete", "repeat"]),
        st.randoms(use_true_random=False),
        st.integers(0, 2**32),
    ),
    min_size=1,
    max_size=3,
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(mutations)
def test_mutated_bundle_never_passes_and_never_crashes(honest, bundle, path, mutations):
    content = bytearray(bundle)
    for kind, random, seed in mutations:
        at, size = seed * 2654435761 % max(1, len(content)), random.randint(1, 300)
        match kind:
            case "flip" if content:
                content[at] ^= 1 << size % 8
            case "cut":
                del content[at:]
            case "insert":
                content[at:at] = random.randbytes(size)
            case "delete":
                del content[at : at + size]
            case "repeat":
                content += content[at : at + size]
    try:
        verdict = audit_bytes(honest, path, content).verdict
    except InputError:
        verdict = "unreadable"
    assert (verdict == "pass") == (content == bundle)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.integers(0, 10**6), st.integers(1, 255))
def test_record_changed_inside_a_well_formed_bundle_fails(honest, path, which, where, mask):
    history = History.of(honest)
    at = which % len(history.entries)
    raw = bytearray(history.entries[at].raw)
    raw[where % len(raw)] ^= mask
    history.entries[at] = RawRecord(bytes(raw), bytes(32))
    assert history.audit(path, honest.auditor.ledger.checkpoint).verdict == "fail"


def car_of(root, *blocks):
    header = car.encode({"roots": [root], "version": 1})
    framed = (varint(36 + len(data)) + cid + data for cid, data in blocks)
    return varint(len(header)) + header + b"".join(framed)


@pytest.mark.parametrize(
    "block",
    [b"\x81" * 4000 + b"\0", b"\x81" * 500_000 + b"\0", b"\x9b" + b"\x7f" * 8, bytes(2 << 20)],
    ids=["deeply nested", "very deeply nested", "claims an endless list", "oversized"],
)
def test_hostile_manifest_is_refused(honest, path, block):
    root = cid_of(block, DAG_CBOR)
    try:
        outcome = audit_bytes(honest, path, car_of(root, (root, block)))
    except InputError as error:
        assert "not a fedtrail bundle" in str(error)
    else:
        assert blamed(outcome) == [("damaged_bundle", None, None)]


def endless_file(leaf):
    """The blocks of a file of 174³ equal leaves, the root last."""
    blocks = [Block(cid_of(leaf, RAW), leaf, len(leaf), len(leaf))]
    for _ in range(3):
        blocks.append(_node([blocks[-1]] * 174))
    return blocks


def test_small_bundle_cannot_stand_for_endless_records(honest, path):
    blocks = endless_file((((1 << 16) - 36).to_bytes(4) + bytes((1 << 16) - 4)) * 16)
    domain = {"chain_id": 1, "registry": "0" * 40, "nonce": "0" * 64}
    records = {"records": blocks[-1].cid, "records_size": blocks[-1].file_bytes}
    manifest = car.encode({"fedtrail": 1, "subjects": [0], "content": [], **domain, **records})
    root = cid_of(manifest, DAG_CBOR)
    content = car_of(root, (root, manifest), *((block.cid, block.data) for block in blocks))
    (finding,) = audit_bytes(honest, path, content).findings
    assert "longer than the whole file" in finding.message


def test_small_bundle_cannot_stand_for_endless_content(path, monkeypatch):
    *_, root = blocks = endless_file(bytes(1 << 20))
    scribe = Scribe()
    body = publication("huge", size=root.file_bytes)
    release = scribe.sign(Kind.PUBLISH, 1, cid=root.cid, body=body)
    with monkeypatch.context() as patch, path.open("wb") as file:
        patch.setattr(car, "blocks_of", lambda file: blocks if file is None else blocks_of(file))
        ledger = scribe.ledger
        write_car(file, ledger, ledger.entries, [release.index], [release], lambda _: None)
    (gap,) = audit(path, trust=ledger.checkpoint).unchecked
    assert "larger than the whole bundle" in gap.message


def test_extra_block_is_caught(honest, bundle, path):
    extra = varint(37) + cid_of(b"x", RAW) + b"x"
    assert "nothing links to" in audit_bytes(honest, path, bundle + extra).findings[0].message


class TestStorageRewrittenThroughTheDevelopmentRpc:
    @pytest.fixture
    def live(self, consortium, home, monkeypatch):
        monkeypatch.setenv("FEDTRAIL_IPFS", consortium.node.url)
        monkeypatch.setenv("FEDTRAIL_IPFS_TOKEN", consortium.node.token)
        consortium.chain.deployment.save(Home(home).deployment_file)
        return start_simulation(consortium, toy_plan(rounds=1))

    def store(self, simulation, slot, value):
        chain = simulation.auditor.chain
        chain.rpc.call(
            "anvil_setStorageAt",
            chain.deployment.registry,
            "0x" + slot.hex(),
            "0x" + word(value).hex(),
        )

    def test_untouched_chain_passes(self, live):
        run_in_this_process(live)
        outcome = audit("task:1", trust=live.auditor.ledger.checkpoint, keys=live.auditor.keys)
        assert (outcome.verdict, outcome.fusions_recomputed) == ("pass", 4)

    def test_running_hash(self, live, monkeypatch):
        run_in_this_process(live)
        monkeypatch.setattr("fedtrail.chain.log_reader._PAUSES", ())
        self.store(live, word(0), keccak(b"another history"))
        outcome = audit("1", trust=live.auditor.ledger.checkpoint, keys=live.auditor.keys)
        assert blamed(outcome)[0] == ("rewritten_chain", None, None)

    def test_members_key(self, live):
        victim, thief = actors(live)["south/1"], Key.generate()
        self.store(
            live,
            keccak(word(victim.member.id) + word(MEMBERS_SLOT)),
            b"\x01" + thief.public.address,
        )
        first, chain = live.task.first_model, victim.chain
        forged = victim.in_round(Kind.UPDATE, live.task, area=1, cid=first.cid, body=Input(0, 0))
        signed = sign_statement(forged, chain.ledger.domain, thief)
        chain.sender.submit(chain.deployment.registry, victim.key, Kind.UPDATE, signed, None)
        outcome = audit("1", trust=chain.ledger.checkpoint, keys=live.auditor.keys)
        assert blamed(outcome) == [("bad_signature", "south/1", 1)]
