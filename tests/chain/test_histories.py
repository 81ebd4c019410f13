"""Following a chain that lags, is reorganised or is rewritten."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec import structs

from fedtrail.chain import log_reader
from fedtrail.chain.client import Chain
from fedtrail.chain.log_reader import ChainRewritten, NodeBehind
from fedtrail.protocol.bodies import Announcement
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.violations import Violation
from fedtrail.roles import loop
from fedtrail.roles.actor import Actor
from fedtrail.roles.servers import AreaServer
from fedtrail.simulation.deployment import consortium_on
from fedtrail.support.retry import retry_transient


@pytest.fixture
def consortium(own_anvil, kubo_node, monkeypatch):
    monkeypatch.setattr(log_reader, "_PAUSES", [0.001])
    with consortium_on(own_anvil.url, kubo_node) as fresh:
        yield fresh


def admit_afresh(consortium, *names):
    """Admit members as an operator who has forgotten what the chain held before."""
    with closing(Chain(consortium.chain.deployment)) as chain:
        chain.sync()
        forgetful = Actor(chain, consortium.kubo, consortium.operator.keys)
        for name in names:
            type(consortium)(chain, consortium.kubo, consortium.node, forgetful).admit(
                name, Role(0)
            )


def test_a_rewritten_chain_stops_a_running_role_and_a_restarted_one(consortium, tmp_path):
    rpc, deployment, memory = consortium.chain.rpc, consortium.chain.deployment, tmp_path / "seen"
    before = rpc.call("evm_snapshot")
    consortium.admit("erased", Role(0))
    with closing(Chain(deployment, memory)) as earlier:
        seen = earlier.sync().checkpoint
    rpc.call("evm_revert", before)

    with closing(Chain(deployment, memory)) as restarted:
        for chain in (consortium.chain, restarted):
            with pytest.raises(NodeBehind):
                chain.sync()
    admit_afresh(consortium, "forged", "later")
    with closing(Chain(deployment, memory)) as restarted:
        for chain in (consortium.chain, restarted):
            with pytest.raises(ChainRewritten, match="Keep this home folder as evidence"):
                loop.run(AreaServer(Actor(chain, consortium.kubo, consortium.operator.keys)), None)
    assert consortium.chain.ledger.checkpoint == seen
    assert memory.read_text() == f"{seen}\n"


def test_a_reorganisation_of_unconfirmed_blocks_is_never_seen(consortium):
    rpc = consortium.chain.rpc
    rpc.call("anvil_mine", 2)
    with closing(Chain(structs.replace(consortium.chain.deployment, confirmations=2))) as careful:
        before = rpc.call("evm_snapshot")
        consortium.admit("orphaned", Role(0))
        assert list(careful.sync().members.by_name) == [b"operator"]
        rpc.call("evm_revert", before)
        admit_afresh(consortium, "kept")
        rpc.call("anvil_mine", 2)
        assert list(careful.sync().members.by_name) == [b"operator", b"kept"]


def test_a_node_that_lags_is_waited_for(consortium, monkeypatch):
    consortium.admit("late", Role(0))
    with closing(Chain(consortium.chain.deployment)) as chain:
        call, lags = chain.rpc.call, iter([True] * 3)

        def lagging(method, *params, **options):
            lagged = method == "eth_getLogs" and next(lags, False)
            return [] if lagged else call(method, *params, **options)

        monkeypatch.setattr(chain.rpc, "call", lagging)
        assert retry_transient(chain.sync).checkpoint == consortium.chain.ledger.checkpoint
        assert not list(lags)


def test_an_idle_follower_leaves_the_node_alone_until_a_record_comes(consortium, monkeypatch):
    monkeypatch.setattr("fedtrail.chain.reader._QUIET_SECONDS", 1e9)
    with closing(Chain(consortium.chain.deployment)) as chain:
        chain.wait()
        chain.refresh()
        with monkeypatch.context() as patch:
            patch.setattr(chain.rpc, "call", lambda *call: pytest.fail(f"it sent {call}"))
            chain.wait(0.01)
            chain.refresh()
        consortium.admit("news", Role(0))
        chain.wait(60)
        assert b"news" in chain.refresh().members.by_name


def test_ganache_answers_members_that_send_and_estimate_at_once(ganache, kubo_node):
    with consortium_on(ganache.url, kubo_node) as consortium:
        members = [consortium.admit(f"m{number}", Role(0)) for number in range(4)]

        def announce(actor):
            with closing(Chain(actor.chain.deployment)) as chain:
                chain.sender.development_chain = None  # So that it asks for an estimate.
                chain.sync()
                chain.send(actor.key, actor.statement(Kind.ANNOUNCE, body=Announcement(("here",))))

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(announce, members))
        consortium.chain.sync()
        assert [actor.member.nodes for actor in members] == [("here",)] * 4


def test_statements_sent_together_all_land_and_a_refused_one_says_why(consortium):
    chain = consortium.chain
    with chain.batch():
        actors = [consortium.admit(f"m{number}", Role.PARTICIPANT) for number in range(70)]
    assert [actor.member.id for actor in actors] == list(range(2, 72))
    with pytest.raises(Violation, match="another member has this name"), chain.batch():
        consortium.admit("m3", Role.PARTICIPANT)
        later = consortium.admit("later", Role.PARTICIPANT)
    assert later.member.id == 72


def test_batch_whose_last_transaction_is_mined_first_is_not_sent_again(consortium):
    actors = [consortium.admit(f"m{number}", Role.PARTICIPANT) for number in range(20)]
    chain, late = consortium.chain, []
    batch = chain.rpc.batch

    def last_first(method, calls):
        late.append(threading.Timer(0.3, batch, (method, calls[:-1])))
        batch(method, calls[-1:])
        late[0].start()
        return set(range(len(calls)))

    chain.rpc.batch = last_first
    with chain.batch():
        for actor in actors:
            actor.post(actor.statement(Kind.ANNOUNCE, body=Announcement(())), "announced")
    late[0].join()
    assert [actor.member.announcements for actor in actors] == [1] * 20
    assert (
        chain.rpc.number(
            "eth_getTransactionCount", "0x" + actors[0].key.public.address.hex(), "latest"
        )
        == 1
    )


def test_record_that_breaks_a_rule_stops_a_follower_for_good(consortium, monkeypatch):
    with closing(Chain(consortium.chain.deployment)) as chain:
        (admission,) = chain.sync().entries
        with (
            monkeypatch.context() as patch,
            pytest.raises(ChainRewritten, match="record 1 breaks a"),
        ):
            # As a forged chain could.
            patch.setattr(log_reader.LogReader, "read", lambda self: [admission])
            chain.sync()
        with pytest.raises(ChainRewritten, match="record 1 breaks a"):
            chain.sync()
