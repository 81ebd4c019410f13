"""One member's missing content does not delay another's. On these nodes, a request for it hangs."""

import os
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs

from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.errors import Unavailable
from fedtrail.ipfs.kubo import Kubo
from fedtrail.ipfs.swarm import connect_peers, new_swarm_key, swarm_addresses
from fedtrail.member import live, peers
from fedtrail.protocol.bodies import (
    Announcement,
    Input,
)
from fedtrail.protocol.cids import RAW, cid_of
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.terms import Deadlines
from fedtrail.protocol.verdicts import Reason
from fedtrail.roles import servers
from fedtrail.roles.auditor import Auditor
from fedtrail.roles.loop import advance
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.plan import start_simulation
from tests.devnet.calls import eventually
from tests.harness.statements import publication
from tests.toy import played, toy_plan

pytestmark = pytest.mark.xdist_group("missing content")


@pytest.fixture(scope="module")
def nodes():
    """The authors' node, and the reader's."""
    key = new_swarm_key()
    with throwaway_kubo(key) as authors, throwaway_kubo(key) as readers:
        assert connect_peers(readers, swarm_addresses(authors)) == []
        yield authors, readers


@pytest.fixture
def consortium(anvil, nodes):
    with consortium_on(anvil.url, nodes[0]) as fresh:
        yield fresh


class Watched(Kubo):
    """Notes what it is asked to keep. It waits so long that no miss frees a thread in a test."""

    def __init__(self, node):
        super().__init__(node.url, node.token)
        self.asked, self.kept = [], set()

    def keep(self, cid, size, idle_timeout):
        self.asked.append(cid)
        super().keep(cid, size, 600)
        self.kept.add(cid)


def nowhere():
    return cid_of(os.urandom(8), RAW)


def publish_unserved(actor, count):
    with actor.chain.batch():
        for number in range(count):
            body = publication("junk", str(number), size=8)
            actor.post(actor.statement(Kind.PUBLISH, cid=nowhere(), body=body), "published")


@contextmanager
def auditing(consortium, kubo):
    """An auditor that has taken one step. Yields a function that takes another."""
    saved = []
    auditor = Auditor(consortium.chain, kubo, saved.append)

    def step():
        (thread := threading.Thread(target=auditor.step, daemon=True)).start()
        eventually(lambda: not thread.is_alive())
        assert saved[-1] == consortium.chain.ledger.checkpoint

    step()
    with closing(auditor):
        yield step


@pytest.mark.parametrize("junk_comes_first", [True, False])
def test_auditor_pins_a_task_among_releases_that_nobody_serves(consortium, nodes, junk_comes_first):
    stranger, kubo = consortium.admit("stranger", Role(0)), Watched(nodes[1])
    ledger = consortium.chain.ledger
    if junk_comes_first:
        publish_unserved(stranger, 130)
    simulation = played(consortium, sizes=(2,), rounds=1)
    if not junk_comes_first:
        publish_unserved(stranger, 130)
    honest = {record.cid for record in ledger.records.values() if record.task and record.cid}
    with auditing(consortium, kubo) as step:
        eventually(lambda: kubo.kept == honest and len(kubo.asked) > len(honest))
        # It saves the next checkpoint while the stranger's fetches still hang.
        simulation.auditor.send(simulation.auditor.statement(Kind.ANNOUNCE, body=Announcement(())))
        step()
    assert len(honest) == 8
    assert len(kubo.asked) <= len(honest) + 8


def test_members_own_releases_do_not_delay_its_update_in_anothers_task(consortium, nodes):
    simulation, kubo = start_simulation(consortium, toy_plan(sizes=(1,))), Watched(nodes[1])
    (participant,) = simulation.participants
    publish_unserved(participant.actor, 20)
    assert advance(participant, simulation.task)
    (update,) = simulation.task.round.inputs[0].values()
    with auditing(consortium, kubo):
        eventually(lambda: update.cid in kubo.kept)


def test_server_fetches_an_input_while_it_waits_for_an_earlier_one(consortium, nodes, monkeypatch):
    """It opens large models one at a time. The later input must not get only the time left over."""
    simulation = start_simulation(
        consortium, toy_plan(sizes=(2,), deadlines=Deadlines(area_model=3600))
    )
    task, (absent, present), (server,) = (
        simulation.task,
        simulation.participants,
        simulation.area_servers,
    )
    assert advance(present, task)
    (update,) = task.round.inputs[0].values()
    body = Input(8, task.fresh_channel(Purpose.UPDATES).index)
    absent.actor.send(absent.actor.in_round(Kind.UPDATE, task, cid=nowhere(), body=body))
    server.actor.kubo = kubo = Watched(nodes[1])

    def wait_for_the_first(actor, record, give_up):
        eventually(lambda: update.cid in kubo.kept)
        raise InterruptedError

    monkeypatch.setattr(servers, "FETCH_THREADS", 1)
    monkeypatch.setattr(servers, "_open", wait_for_the_first)
    with pytest.raises(InterruptedError):
        advance(server, task)


def test_server_cuts_off_an_input_that_is_still_arriving_near_its_deadline(
    consortium, nodes, monkeypatch
):
    simulation = start_simulation(consortium, toy_plan(sizes=(2,), parameters=1 << 19))
    task, (server,) = simulation.task, simulation.area_servers
    assert all(advance(participant, task) for participant in simulation.participants)
    slow, arrived = task.inputs_of(task.round, 0)
    server.actor.base(task)
    server.actor.kubo = kubo = Kubo(nodes[1].url, nodes[1].token)
    kubo.keep(arrived.cid, arrived.size)
    monkeypatch.setattr(kubo, "keep", lambda *_: None)  # Nothing more arrives beforehand.
    # The server's time began a whole deadline ago.
    looks = iter([time.monotonic() - task.terms.deadlines.area_model * 2])
    clock = SimpleNamespace(monotonic=lambda: next(looks, time.monotonic()))
    monkeypatch.setattr(servers, "time", clock)
    monkeypatch.setattr(servers, "_LEAST_IDLE_TIMEOUT", 60)
    assert advance(server, task)
    reasons = {verdict.record: verdict.reason for verdict in task.round.area_models[0].verdicts}
    assert reasons == {slow.index: Reason.UNAVAILABLE, arrived.index: Reason.ACCEPTED}


def test_live_audit_waits_for_lost_files_side_by_side(consortium, nodes, monkeypatch):
    publish_unserved(consortium.admit("stranger", Role(0)), 20)
    lost = [record for record in consortium.chain.ledger.records.values() if record.cid]
    cid, size = consortium.kubo.add([content := os.urandom(200_000)])
    body = structs.replace(lost[0].body, size=size)
    served, waited_for = replace(lost[0], cid=cid, body=body), []

    class Impatient(Kubo):
        def stream(self, cid, size, idle_timeout=None):
            waited_for.append(cid)
            return super().stream(cid, size, 60 if cid == served.cid else 0.1)

    monkeypatch.setattr(live, "_SHORT_IDLE_TIMEOUT", 2)
    with closing(Impatient(nodes[1].url, nodes[1].token)) as kubo:
        files = live.LiveContent(kubo, [*lost, served])
        for record in lost:
            with pytest.raises(Unavailable):
                b"".join(files.fetch(record))
        assert b"".join(files.fetch(served)) == content
    assert waited_for == [lost[0].cid, served.cid]


def test_each_members_first_address_is_dialled_before_anyones_second(monkeypatch):
    def member(name, count):
        return SimpleNamespace(nodes=[f"{name}{n}" for n in range(count)], revoked_at=None)

    members, dialled = [*(member(name, 8) for name in "abcde"), member("honest", 1)], []
    ledger = SimpleNamespace(members=SimpleNamespace(by_id=dict(enumerate(members))))
    monkeypatch.setattr(peers.swarm, "connect_peers", lambda _, to: dialled.extend(to) or [])
    peers.connect(SimpleNamespace(node=lambda: None), ledger)
    assert (dialled[:6], len(dialled)) == ([m.nodes[0] for m in members], 41)
