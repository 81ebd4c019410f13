"""Sending on chains whose prices, limits and errors are not a development chain's."""

from contextlib import closing

import pytest
from web3 import Web3

from fedtrail.chain import contracts, deploy, transactions
from fedtrail.chain.client import Chain
from fedtrail.chain.gas import Fees
from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.chain.sender import Sender
from fedtrail.errors import FedtrailError, TransientError
from fedtrail.protocol.bodies import Announcement
from fedtrail.protocol.eip712 import Domain, address_text, keccak, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Statement
from fedtrail.protocol.v2.wire import sign_statement

GWEI = 10**9
SET_UP = 6  # The operator's transactions so far: five contracts, and its own admission.


def announce(actor):
    count = word(actor.member.announcements)
    return actor.send(actor.statement(Kind.ANNOUNCE, context=count, body=Announcement(("here",))))


def last_transaction(chain):
    return chain.rpc.call(
        "eth_getTransactionByHash", "0x" + chain.ledger.entries[-1].transaction.hex()
    )


def balance(chain, address):
    return chain.rpc.number("eth_getBalance", address_text(address), "latest")


def test_our_own_transactions_do_not_drive_the_gas_price_up(consortium, monkeypatch):
    monkeypatch.setattr(transactions, "_FEES_SECONDS", 0)
    before = consortium.chain.rpc.number("eth_gasPrice")
    for number in range(40):
        consortium.admit(f"member {number}", Role.PARTICIPANT)
    assert consortium.chain.rpc.number("eth_gasPrice") <= before


def test_stuck_transaction_is_replaced_with_a_tenth_more_of_both_prices(own, monkeypatch):
    chain, offers = own.chain, iter([Fees(4 * GWEI, GWEI), Fees(40 * GWEI, GWEI)])
    monkeypatch.setattr(chain.sender.transactions, "fees", lambda: next(offers))
    with monkeypatch.context() as patch, pytest.raises(TransientError, match="not mined"):
        patch.setattr(transactions, "_MINED_SECONDS", 0)
        chain.rpc.call("anvil_setNextBlockBaseFeePerGas", hex(GWEI))
        chain.rpc.call("evm_setAutomine", False)
        announce(own.operator)
    chain.rpc.call("anvil_setNextBlockBaseFeePerGas", hex(5 * GWEI))
    chain.rpc.call("evm_mine")  # A block passes it over.

    call = chain.rpc.call

    def mining(method, *params, **options):
        result = call(method, *params, **options)
        if method == "eth_sendRawTransaction":
            call("evm_mine")
        return result

    monkeypatch.setattr(chain.rpc, "call", mining)
    announce(own.operator)
    sent = last_transaction(chain)
    assert int(sent["nonce"], 16) == SET_UP
    assert int(sent["maxFeePerGas"], 16) == 40 * GWEI
    assert int(sent["maxPriorityFeePerGas"], 16) >= 1.1 * GWEI


@pytest.mark.parametrize("wasted", [1, 0], ids=["runs out", "is refused"])
def test_chain_that_charges_more_gas_than_foreseen_is_learned_once(own, monkeypatch, wasted):
    monkeypatch.setattr("fedtrail.chain.client.gas_limit", lambda ledger, statement: 35_000)
    mined = own.chain.sender.transactions.send

    def as_a_rollup(key, fields):
        if not wasted and fields["gas"] < 50_000:
            raise RpcError("eth_sendRawTransaction", "intrinsic gas too low")
        return mined(key, fields)

    monkeypatch.setattr(own.chain.sender.transactions, "send", as_a_rollup)
    for _ in range(3):
        announce(own.operator)
    assert own.operator.member.announcements == 3
    assert int(last_transaction(own.chain)["nonce"], 16) == SET_UP + 2 + wasted


def test_margin_never_takes_a_transaction_over_the_blocks_gas_limit(own_anvil):
    with closing(ChainRpc(own_anvil.url)) as rpc:
        rpc.call("evm_setBlockGasLimit", hex(4_700_000))
        rpc.call("evm_mine")
        assert deploy.deploy_contracts(own_anvil.url, Key.generate()).block == 2
        rpc.call("evm_setBlockGasLimit", hex(4_000_000))
        rpc.call("evm_mine")
        with pytest.raises(FedtrailError, match=r"blocks of at least 4\.6 million gas"):
            deploy.deploy_contracts(own_anvil.url, Key.generate())


def test_chain_that_mines_only_on_demand_is_not_asked_for_confirmations(own_anvil, monkeypatch):
    key = Key.generate()
    with closing(ChainRpc(own_anvil.url)) as rpc:
        Sender(rpc).fund(key.public.address)
    monkeypatch.setattr(Sender, "development_chain", None)
    monkeypatch.setattr(deploy, "_NEXT_BLOCK_SECONDS", 0.01)
    with closing(Chain(deploy.deploy_contracts(own_anvil.url, key))) as chain:
        assert chain.deployment.confirmations == 0
        deploy.admit_first_operator(chain, key, "operator", Role.ISSUER)
        assert list(chain.ledger.members.by_name) == [b"operator"]


def test_account_that_cannot_pay_for_the_whole_limit_is_named_with_the_sum(own):
    account, fees = (
        address_text(own.operator.key.public.address),
        own.chain.sender.transactions.fees(),
    )
    own.chain.rpc.call("anvil_setBalance", account, hex(100_000 * fees.most))
    with pytest.raises(FedtrailError, match=rf"{account} has too little ether.* more than 0\.000"):
        announce(own.operator)


def test_sweep_moves_all_but_the_fee(own):
    old, new = own.operator.key, Key.generate().public.address
    before = balance(own.chain, old.public.address)
    moved = own.chain.sender.sweep(old, new)
    assert balance(own.chain, new) == moved > before - 10**16
    assert own.chain.sender.sweep(Key.generate(), new) == 0


REVERT = "0x" + (keccak(b"Revoked(uint32)")[:4] + word(7)).hex()


@pytest.mark.parametrize(
    "data",
    [REVERT, f"Reverted {REVERT}", {"result": REVERT}, {"message": "reverted", "data": REVERT}],
    ids=["geth", "nethermind", "ganache", "hardhat"],
)
def test_refusal_is_read_in_each_nodes_form(data):
    violation = contracts.violation_in(RpcError("eth_call", {"message": "no", "data": data}))
    assert (violation.rule, violation.values) == ("revoked", (7,))


def test_nonce_that_a_copy_of_the_key_took_is_passed_over(own, monkeypatch):
    number, stale = own.chain.rpc.number, iter([0])

    def lagging(method, *params):
        counted = number(method, *params)
        return next(stale, counted) if method == "eth_getTransactionCount" else counted

    monkeypatch.setattr(own.chain.rpc, "number", lagging)
    announce(own.operator)
    assert (int(last_transaction(own.chain)["nonce"], 16), list(stale)) == (SET_UP, [])


def test_transaction_that_the_node_dropped_is_sent_again(own, monkeypatch):
    call, dropped = own.chain.rpc.call, []

    def dropping(method, *params, **options):
        if method == "eth_sendRawTransaction" and not dropped:
            dropped.append("0x" + keccak(bytes.fromhex(params[0][2:])).hex())
            return dropped[0]
        return call(method, *params, **options)

    monkeypatch.setattr(own.chain.rpc, "call", dropping)
    announce(own.operator)
    assert [last_transaction(own.chain)["hash"]] == dropped


def test_batch_that_anvil_holds_back_for_a_nonce_already_used_is_freed(own, monkeypatch):
    rpc, account = own.chain.rpc, address_text(own.operator.key.public.address)
    batch = rpc.batch

    def as_in_its_race(method, calls):
        rpc.call("anvil_setNonce", account, hex(SET_UP - 1))
        taken = batch(method, calls)
        rpc.call("anvil_setNonce", account, hex(SET_UP))
        assert len(rpc.call("txpool_inspect")["queued"][account.lower()]) == 3
        return taken

    monkeypatch.setattr(rpc, "batch", as_in_its_race)
    with own.chain.batch():
        actors = [own.admit(name, Role(0)) for name in "abc"]
    assert [actor.member.id for actor in actors] == [2, 3, 4]
    assert rpc.number("eth_getTransactionCount", account, "latest") == SET_UP + 3


@pytest.mark.parametrize("size", [0, 1, 31, 32, 33, 300])
def test_calls_are_encoded_as_web3_encodes_them(size):
    registry = Web3().eth.contract(**contracts.compiled()["KeyRegistry"])
    statement = Statement(kind=Kind.ANNOUNCE, author=7, body=Announcement(("a" * size,)))
    nonce = keccak(b"%d" % size)
    signed = sign_statement(statement, Domain(1, bytes(20), nonce, 2), Key(nonce))
    by = 7, signed[5:37], signed[37:69], signed[69]
    call, code = contracts.calldata(Kind.ANNOUNCE, signed), contracts.creation_code(nonce)
    assert "0x" + call.hex() == registry.encode_abi("announce", [(0, "a" * size), by])
    assert "0x" + code.hex() == registry.constructor(nonce).data_in_transaction
