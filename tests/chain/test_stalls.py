"""Wrong clocks, halted chains and unmined transactions are named, and no member is blamed."""

import json
import logging
import time
from contextlib import closing
from dataclasses import dataclass

import pytest
from msgspec import structs
from typer.testing import CliRunner

from fedtrail.chain import transactions
from fedtrail.chain.client import Chain
from fedtrail.cli.main import program
from fedtrail.devnet.chain import throwaway_chain
from fedtrail.errors import InputError, TransientError
from fedtrail.member.doctor import examine
from fedtrail.member.home import Home
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.tasks import Phase
from fedtrail.protocol.terms import Deadlines
from fedtrail.roles import loop
from fedtrail.roles.actor import Actor
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.plan import start_simulation
from tests.chain.proxy import running
from tests.chain.relay import Relay
from tests.toy import toy_plan

DEADLINES = Deadlines(update=300, area_model=100, global_model=100, sign_off=100)
TRUE_TIME = time.time


@dataclass
class Scene:
    """A task in its first round, and the home of its first participant."""

    simulation: object
    home: Home
    monkeypatch: pytest.MonkeyPatch

    @property
    def rpc(self):
        return self.simulation.issuer.actor.chain.rpc

    def set_own_clock(self, ahead):
        self.monkeypatch.setattr(time, "time", lambda: TRUE_TIME() + ahead)

    def let_pass(self, seconds):
        """For the chain and this machine alike."""
        self.rpc.call("evm_increaseTime", seconds)
        self.set_own_clock(time.time() - TRUE_TIME() + seconds)

    def mine_empty_blocks(self, count, period):
        for _ in range(count):
            self.let_pass(period)
            self.rpc.call("evm_mine")

    def stop_mining(self):
        ganache = "Ganache" in self.rpc.call("web3_clientVersion")
        self.rpc.call("miner_stop") if ganache else self.rpc.call("evm_setAutomine", False)

    def send_an_update(self):
        """Returns the error of a participant whose update is not mined."""
        for role in self.simulation.others:
            role.step(self.simulation.task)
        self.stop_mining()
        with self.monkeypatch.context() as patch, pytest.raises(TransientError) as failure:
            patch.setattr(transactions, "_MINED_SECONDS", 0)
            self.simulation.participants[0].step(self.simulation.task)
        return str(failure.value)

    def faults(self, *names):
        return {check.name: check.detail for check in examine(self.home, names) if not check.ok}

    def status(self, *options):
        done = CliRunner().invoke(
            program(), ["task", "status", "1", *options], catch_exceptions=False
        )
        return json.loads(done.stdout) if options else done.stdout

    def log_of_a_role(self, caplog):
        class OneStep:
            def step(self, task):
                raise InputError("enough")

        with self.home.chain() as chain, caplog.at_level(logging.INFO, "fedtrail"):
            (role := OneStep()).actor = Actor(chain, None, self.home.keys())
            chain.send = lambda _, statement: pytest.fail(f"it sent a {statement.kind.label}")
            with pytest.raises(InputError, match="enough"):
                loop.run(role, chain.ledger.task(1))
        return caplog.text


@pytest.fixture
def scene(request, kubo_node, home, monkeypatch):
    """On `anvil`, on `ganache`, or on `besu`, which is Anvil behind a relay."""
    monkeypatch.setenv("FEDTRAIL_PASSWORD", "")
    with (
        throwaway_chain(request.param.replace("besu", "anvil")) as node,
        running(Relay(node)) as relay,
        consortium_on(node.url, kubo_node) as consortium,
    ):
        simulation = start_simulation(
            consortium, toy_plan(sizes=(2,), rounds=1, deadlines=DEADLINES)
        )
        (member := Home(home)).add_key(simulation.participants[0].actor.key, first=True)
        url = relay.url if request.param == "besu" else node.url
        structs.replace(consortium.chain.deployment, rpc=url).save(member.deployment_file)
        yield Scene(simulation, member, monkeypatch)


def on(*chains):
    return pytest.mark.parametrize("scene", chains, indirect=True)


@on("anvil", "ganache", "besu")
@pytest.mark.parametrize("ahead", [900, -900], ids=["fast", "slow"])
def test_roles_with_a_wrong_clock_finish_their_task(scene, ahead):
    scene.set_own_clock(ahead)
    roles = (*scene.simulation.participants, *scene.simulation.others)
    with scene.home.chain() as chain:
        for role in roles:
            role.actor = Actor(chain, role.actor.kubo, role.actor.keys)
        task = chain.ledger.task(1)
        while [role for role in roles if loop.advance(role, task)]:
            pass
    assert (task.phase, len(task.round.inputs[0])) == (Phase.EXHAUSTED, 2)


@on("anvil", "ganache", "besu")
def test_role_with_a_slow_clock_sends_the_timeout_when_it_is_due(scene):
    scene.set_own_clock(-900)
    scene.rpc.call("evm_increaseTime", 600)
    scene.rpc.call("evm_mine")
    with scene.home.chain() as chain:
        (issuer := scene.simulation.issuer).actor = Actor(
            chain, None, scene.simulation.issuer.actor.keys
        )
        assert loop.advance(issuer, task := chain.ledger.task(1))
    assert task.round.closed_by.kind is Kind.TIMEOUT


@on("anvil", "ganache")
def test_time_passes_on_an_idle_development_chain_for_a_command_that_starts_late(scene):
    scene.set_own_clock(-900)
    time.sleep(3)
    with scene.home.chain() as chain:
        before = int(TRUE_TIME())
        assert before - 1 <= chain.now() <= TRUE_TIME() + 1


@on("anvil", "ganache", "besu")
@pytest.mark.parametrize(("ahead", "words"), [(900, "15 min ahead of"), (-900, "15 min behind")])
def test_wrong_clock_is_named_and_the_chain_is_not(scene, ahead, words, caplog):
    if steady := scene.home.deployment().rpc != scene.rpc.url:
        scene.rpc.call("evm_setIntervalMining", 1)
    scene.set_own_clock(ahead)
    faults = scene.faults("chain", "clock")
    assert list(faults) == ["clock"] and words in faults["clock"]
    assert words in (status := scene.status()) and "timeout" not in status
    log = scene.log_of_a_role(caplog)
    assert "halted" not in log and (steady or words in log)  # There, it takes a second look.


@on("anvil", "besu")
def test_steady_chain_that_stops_is_named_and_no_member_is(scene, caplog):
    scene.mine_empty_blocks(5, period=1)
    scene.stop_mining()
    scene.let_pass(240)
    faults = scene.faults("chain", "clock")
    assert list(faults) == ["chain"] and "has halted" in faults["chain"]
    assert "for 4 min" in faults["chain"]
    status = scene.status("--json")
    assert [wait["members"] for wait in status["waiting"]] == [[]]
    assert "has halted" in status["faults"][0]
    assert "has halted" in CliRunner().invoke(program(), ["task", "list"]).stderr


@on("anvil")
def test_running_role_logs_a_halt(scene, caplog):
    scene.mine_empty_blocks(5, period=1)
    scene.stop_mining()
    scene.let_pass(240)
    assert "The chain has halted" in scene.log_of_a_role(caplog)


@on("anvil", "ganache", "besu")
def test_member_who_has_sent_is_not_waited_for(scene):
    assert "The chain has halted" in scene.send_an_update()
    sender, other = (role.actor.member.name for role in scene.simulation.participants)
    assert [wait["members"] for wait in scene.status("--json")["waiting"]] == [[other]]
    assert f"waiting for the chain to confirm what {sender} sent" in scene.status()


@on("anvil", "besu")
def test_chain_without_empty_blocks_has_halted_if_a_transaction_waits(scene):
    scene.send_an_update()
    scene.let_pass(240)
    faults = scene.faults("chain", "clock", "transactions")
    assert list(faults) == ["chain", "transactions"]
    assert "though transactions wait" in faults["chain"]


@on("anvil")
def test_transaction_that_blocks_leave_out_is_named_and_the_chain_is_not(scene):
    scene.send_an_update()
    scene.rpc.call("evm_setBlockGasLimit", hex(30_000))
    scene.rpc.call("evm_setIntervalMining", 1)
    faults = scene.faults("chain", "clock", "transactions")
    assert list(faults) == ["transactions"] and "waits unmined" in faults["transactions"]


@on("anvil", "besu")
def test_idle_chain_and_one_with_rare_empty_blocks_are_not_halted(scene):
    on_demand = scene.home.deployment().rpc == scene.rpc.url
    scene.mine_empty_blocks(5, period=1 if on_demand else 600)
    scene.let_pass(86_400 if on_demand else 590)
    assert not scene.faults("chain", "clock", "transactions")
    assert scene.status("--json")["faults"] == []


@on("anvil")
def test_record_that_awaits_confirmation_is_neither_waited_for_nor_timed_out(scene):
    simulation, task = scene.simulation, scene.simulation.task
    for role in (*simulation.others, *simulation.participants):
        role.step(task)
    scene.rpc.call("anvil_mine", 3)
    simulation.area_servers[0].step(task)
    structs.replace(scene.home.deployment(), confirmations=2).save(scene.home.deployment_file)
    status = scene.status("--json")
    assert (status["waiting"], status["sent"]) == (
        [],
        [simulation.area_servers[0].actor.member.name],
    )
    scene.let_pass(600)
    with closing(Chain(scene.home.deployment())) as chain:
        chain.send = lambda *_: pytest.fail("it sent a timeout")
        simulation.issuer.actor = Actor(chain, None, simulation.issuer.actor.keys)
        assert not loop.advance(simulation.issuer, chain.sync().task(1))
