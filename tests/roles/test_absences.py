"""Members that stall or die. The chain's clock is the only one, and the tests move it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from fedtrail.devnet.chain import throwaway_chain
from fedtrail.ipfs.unixfs import Hashed
from fedtrail.protocol.bodies import (
    Input,
)
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.tasks import Phase
from fedtrail.protocol.terms import Deadlines, Policy, weighting
from fedtrail.protocol.verdicts import Reason
from fedtrail.roles import servers
from fedtrail.roles.loop import advance
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.plan import start_simulation
from fedtrail.support.retry import retry
from tests.toy import audited, toy_plan

pytestmark = pytest.mark.xdist_group("absences")

TICK = 1000
DEADLINES = Deadlines(update=4000, area_model=6000, global_model=8000, sign_off=10_000)


@pytest.fixture(scope="module")
def own_chain():
    with throwaway_chain() as node:
        yield node


@pytest.fixture
def simulation(own_chain, kubo_node, monkeypatch):
    with consortium_on(own_chain.url, kubo_node) as consortium:
        chain = consortium.chain

        def now():
            return int(chain.rpc.call("eth_getBlockByNumber", "latest", False)["timestamp"], 16)

        def tick(_=None):
            chain.rpc.call("evm_mine", now() + TICK + 1)

        def retry_by_the_chains_clock(action, on, pauses):
            return retry(action, on, (tick() or 0 for _ in pauses))

        chain.now = now
        monkeypatch.setattr(servers, "retry", retry_by_the_chains_clock)
        monkeypatch.setattr(servers, "FETCH_THREADS", 1)
        monkeypatch.setattr(servers, "time", SimpleNamespace(monotonic=now, sleep=tick))
        yield start_simulation(
            consortium,
            toy_plan(sizes=(2, 2), deadlines=DEADLINES, policy=Policy(**weighting(target=True))),
        )


def play_without(simulation, absent, first=lambda: None):
    """Play to the end, letting time pass whenever nobody acts. Returns each round's seconds."""
    roles = [role for role in (*simulation.participants, *simulation.others) if role is not absent]
    while not simulation.task.ended:
        first()
        if not [role for role in roles if advance(role, simulation.task)]:
            servers.time.sleep()
    return [round_.closed_by.time - round_.opened_by.time for round_ in simulation.task.rounds]


@pytest.mark.parametrize(
    ("absent", "deadline", "outcome", "phase"),
    [
        (
            lambda simulation: simulation.participants[0],
            DEADLINES.update,
            "signed_off",
            Phase.EXHAUSTED,
        ),
        (
            lambda simulation: simulation.area_servers[1],
            DEADLINES.area_model,
            "signed_off",
            Phase.EXHAUSTED,
        ),
        (
            lambda simulation: simulation.area_servers[0],
            DEADLINES.area_model,
            "no_quorum",
            Phase.NO_MODEL,
        ),
        (
            lambda simulation: simulation.global_server,
            DEADLINES.global_model,
            "timed_out",
            Phase.NO_MODEL,
        ),
        (lambda simulation: simulation.issuer, DEADLINES.sign_off, "timed_out", Phase.NO_MODEL),
    ],
    ids=["participant", "area server", "target's server", "global server", "issuer"],
)
def test_an_absent_member_costs_one_deadline_a_round(simulation, absent, deadline, outcome, phase):
    seconds = play_without(simulation, absent(simulation))
    assert all(deadline < spent < deadline + 1.5 * TICK for spent in seconds)
    assert [round_.outcome for round_ in simulation.task.rounds] == [outcome] * 2
    assert simulation.task.phase is phase
    assert audited(simulation).verdict == "pass"


def test_a_cid_that_nobody_serves_costs_less_than_a_deadline_and_is_named(simulation):
    task, absent = simulation.task, simulation.participants[0]

    def name_what_is_not_stored():
        if absent.actor.member.id not in task.round.inputs[0]:
            list(unserved := Hashed([b"never stored"]))
            body = Input(12, task.fresh_channel(Purpose.UPDATES).index)
            update = absent.actor.in_round(Kind.UPDATE, task, body=body)
            absent.actor.send(replace(update, cid=unserved.cid))

    assert max(play_without(simulation, absent, name_what_is_not_stored)) < DEADLINES.area_model
    assert task.phase is Phase.EXHAUSTED
    for round_ in task.rounds:
        reasons = [verdict.reason for verdict in round_.area_models[0].verdicts]
        assert reasons == [Reason.UNAVAILABLE, Reason.ACCEPTED]
    assert audited(simulation).verdict == "pass"
