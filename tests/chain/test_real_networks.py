"""What Besu, geth and Ethereum do differently from a development chain."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from fedtrail import connect
from fedtrail.chain import deploy, transactions
from fedtrail.chain.client import Chain
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.gas import DEPLOYMENT_GAS, MAX_GAS, Fees
from fedtrail.chain.rpc import ChainRpc
from fedtrail.devnet import chain as chain_service
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.member.doctor import examine
from fedtrail.member.home import Home
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.members import Role
from fedtrail.protocol.terms import Deadlines
from fedtrail.roles.actor import Actor
from fedtrail.roles.issuer import open_task
from fedtrail.simulation.plan import start_simulation
from tests.chain.relay import BFT_MARK
from tests.chain.test_sending import announce
from tests.toy import toy_plan

GENESIS = json.loads((Path(__file__).parents[2] / "docs/besu-qbft.json").read_text())["genesis"]


@pytest.mark.parametrize(
    ("price", "base_fee", "suggested", "tip"),
    [
        (1000, 7, 0, 1000),
        (1000, 900, 0, 1000),  # The base fee is still sinking.
        (50_007, 7, 0, 50_000),
        (32 * 10**9, 30 * 10**9, 2 * 10**9, 2 * 10**9),
        (0, 0, 0, 0),
    ],
    ids=["idle besu", "young besu", "dearer besu", "ethereum", "free gas"],
)
def test_tip_makes_up_the_nodes_gas_price(relay, price, base_fee, suggested, tip):
    relay.results |= {"eth_gasPrice": hex(price), "eth_maxPriorityFeePerGas": hex(suggested)}
    relay.block_fields["baseFeePerGas"] = hex(base_fee)
    with closing(ChainRpc(relay.url)) as rpc:
        assert Fees.suggested(rpc) == (2 * price, tip)


def test_tip_of_nothing_rises_unless_gas_is_free():
    assert Fees(14, 0).above(Fees(14, 0)) == (18, 1)
    assert Fees(0, 0).above(Fees(0, 0)) == (0, 0)


def test_price_does_not_rise_while_the_chain_is_halted(own, monkeypatch):
    rpc, offers = own.chain.rpc, set()
    rpc.call("evm_setAutomine", False)
    with monkeypatch.context() as patch:
        patch.setattr(transactions, "_MINED_SECONDS", 0)
        for _ in range(4):
            with pytest.raises(TransientError) as failure:
                announce(own.operator)
            (waiting,) = rpc.call("eth_getBlockByNumber", "pending", False)["transactions"]
            offers.add(waiting)
    assert len(offers) == 1
    assert "The chain has halted" in str(failure.value)
    rpc.call("evm_setAutomine", True)
    rpc.call("evm_mine")
    assert own.chain.sync().members.by_id[1].announcements == 1


def deployed(relay):
    key = Key.generate()
    relay.ask("anvil_setBalance", address_text(key.public.address), hex(10**21))
    return deploy.deploy_contracts(relay.url, key)


@pytest.mark.parametrize(
    ("fields", "lag", "confirmations"),
    [
        ({"mixHash": BFT_MARK}, None, 0),
        ({}, 0, 0),
        ({}, 64, 130),
        ({}, None, 2),
        ({"difficulty": "0x2"}, 0, 2),
    ],
    ids=["qbft", "cometbft", "ethereum", "no finality", "clique behind a careless proxy"],
)
def test_confirmations_follow_the_chains_finality(relay, fields, lag, confirmations):
    relay.block_fields, relay.finality_lag = fields, lag
    relay.ask("anvil_mine", 100)
    relay.ask("evm_setIntervalMining", 1)
    stored = deployed(relay).confirmations
    assert stored >= confirmations if lag else stored == confirmations  # A block adds to a lag.


def sees_newcomer(own, relay, confirmations):
    deployment = structs.replace(own.chain.deployment, rpc=relay.url, confirmations=confirmations)
    with closing(Chain(deployment)) as chain:
        return b"new" in chain.sync().members.by_name


def test_record_is_built_on_once_it_is_finalized_and_no_sooner(own, relay):
    relay.finality_lag = 10
    relay.ask("anvil_mine", 20)
    own.admit("new", Role(0))
    relay.ask("anvil_mine", 9)
    assert not sees_newcomer(own, relay, 22)
    relay.ask("anvil_mine", 1)
    assert sees_newcomer(own, relay, 22)


def test_stored_confirmations_are_spared_on_qbft_but_not_on_a_nodes_mere_word(own, relay):
    own.admit("new", Role(0))
    relay.finality_lag = 0
    assert not sees_newcomer(own, relay, 2)
    relay.block_fields["mixHash"] = BFT_MARK
    assert sees_newcomer(own, relay, 2)


def test_deadlines_that_confirming_would_use_up_are_refused(own, relay):
    simulation = start_simulation(own, toy_plan(sizes=(1,)))
    relay.finality_lag = 64
    relay.ask("anvil_mine", 100, 12)
    deployment = structs.replace(own.chain.deployment, rpc=relay.url, confirmations=130)
    with closing(Chain(deployment)) as chain:
        chain.sync()
        chain.send = lambda *_: pytest.fail("the task was opened")
        issuer = Actor(chain, own.kubo, simulation.issuer.actor.keys)
        terms = replace(simulation.task.terms, deadlines=Deadlines())
        with pytest.raises(InputError, match=r"768 s .* for area_model, global_model, sign_off "):
            open_task(issuer, terms, toy_plan().first_model)
        chain.require_time(Deadlines(area_model=2400, global_model=2400, sign_off=2400))


def test_deploying_again_changes_the_confirmations(own_anvil, home, monkeypatch):
    monkeypatch.setenv("FEDTRAIL_PASSWORD", "")
    first = Deployment.load(connect(home).deploy(own_anvil.url))
    ChainRpc(own_anvil.url).call("anvil_mine", 5)
    again = Deployment.load(connect(home).deploy(own_anvil.url, confirmations=5))
    assert again == structs.replace(first, confirmations=5) == Home(home).deployment()


def test_old_network_with_small_blocks_is_refused_with_both_causes(relay):
    relay.block_fields = {"gasLimit": hex(4_000_000), "baseFeePerGas": None, "mixHash": BFT_MARK}
    with pytest.raises(FedtrailError, match=r"older than London and its blocks hold 4,000,000 gas"):
        deploy.deploy_contracts(relay.url, Key.generate(), 0)
    assert relay.ask("eth_blockNumber")["result"] == "0x0"


def test_deployment_fits_the_smallest_block_that_is_not_refused(relay):
    relay.ask("evm_setBlockGasLimit", hex(DEPLOYMENT_GAS))
    relay.ask("evm_mine")
    first = hex(deploy.deploy_contracts(relay.node.url, Key.generate()).block)
    used = int(relay.ask("eth_getBlockByNumber", first, False)["result"]["gasUsed"], 16)
    assert used > 0.95 * DEPLOYMENT_GAS


def test_the_genesis_file_takes_the_contracts_from_an_empty_account(tmp_path, monkeypatch):
    (path := tmp_path / "genesis.json").write_text(json.dumps(GENESIS))
    launch = chain_service._anvil_launch

    def from_genesis(port):
        program, *options = (plain := launch(port)).command
        options = [option for option in options if not option.startswith("--gas-limit")]
        free = ["--gas-price=0", "--base-fee=0", "--disable-min-priority-fee"]
        return replace(plain, command=[program, *options, *free, f"--init={path}"])

    monkeypatch.setattr(chain_service, "_anvil_launch", from_genesis)
    monkeypatch.setattr(deploy.Sender, "development_chain", None)
    with chain_service.throwaway_chain("anvil") as node:
        deployment = deploy.deploy_contracts(node.url, Key.generate(), 0)
    assert (deployment.chain_id, GENESIS["mixHash"]) == (GENESIS["config"]["chainId"], BFT_MARK)
    assert int(GENESIS["gasLimit"], 16) >= MAX_GAS
    assert GENESIS["config"]["londonBlock"] == GENESIS["config"]["shanghaiTime"] == 0


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (403, "invalid host specified\n", r'"invalid host specified".*--http\.vhosts'),
        (403, '{"message":"Host not authorized."}', r'"Host not authorized\.".*--host-allowlist'),
        (403, "<html><h1>Forbidden</h1></html>", r'403: "Forbidden"'),
        (401, '{"error":{"message":"key s3cret-key has expired"}}', r"key … has expired.*API key"),
        (401, "", r"\(HTTP 401\)\. Check the API key"),
    ],
    ids=["geth", "besu", "a proxy", "a hosted node", "no words"],
)
def test_denial_is_passed_on_in_the_nodes_words_without_the_key(relay, status, body, words):
    relay.denial = status, body
    with (
        closing(ChainRpc(f"{relay.url}/v3/s3cret-key")) as rpc,
        pytest.raises(FedtrailError) as denial,
    ):
        rpc.call("eth_chainId")
    assert denial.match(words) and "s3cret" not in str(denial.value)


@pytest.fixture
def member(own, relay, home):
    """A home whose node has its WebSocket on another port."""
    (member := Home(home)).create()
    structs.replace(own.chain.deployment, rpc=relay.url).save(member.deployment_file)
    return member


def test_records_arrive_from_a_websocket_on_another_port(own, relay, member, monkeypatch):
    monkeypatch.setenv("FEDTRAIL_WEBSOCKET", relay.node.url.replace("http", "ws"))
    monkeypatch.setattr("fedtrail.chain.reader._QUIET_SECONDS", 1e9)
    with member.chain() as chain:
        chain.wait()
        chain.refresh()
        relay.denial = 403, "only the WebSocket is left"
        own.admit("new", Role(0))
        chain.wait(60)
        assert b"new" in chain.refresh().members.by_name


def test_doctor_says_whether_the_websocket_works(relay, member, ganache, monkeypatch):
    def check(address):
        monkeypatch.setenv("FEDTRAIL_WEBSOCKET", address)
        return examine(member, ["websocket"])[0]

    assert check(relay.node.url.replace("http", "ws")).ok
    assert "FEDTRAIL_WEBSOCKET" in check("").detail
    assert "another chain" in check(ganache.url.replace("http", "ws")).detail
    assert "is not a WebSocket address" in check(relay.url).detail
    refused = check(relay.url.replace("http", "ws") + "/s3cret")
    assert not refused.ok and "s3cret" not in refused.detail
