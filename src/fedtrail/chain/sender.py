"""Sending transactions with web3 and eth-account. Readers of the record never load either."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from eth_account import Account
from eth_account.datastructures import SignedTransaction
from eth_keys.datatypes import PrivateKey
from web3 import Web3
from web3.exceptions import TransactionNotFound
from web3.providers import BaseProvider
from web3.types import RPCEndpoint, RPCResponse, TxReceipt

from fedtrail.chain import contracts
from fedtrail.chain.rpc import Rpc, RpcError
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.records import Kind
from fedtrail.services.processes import locked

MAX_GAS = 1 << 24  # EIP-7825's cap on one transaction.
_TOO_MUCH_GAS = (
    f"This needs more than the {MAX_GAS:,} gas that one transaction may use. "
    "Split the task, so that it has fewer areas or participants."
)
_MINED_SECONDS = 180.0
_PRICE_SECONDS = 5.0
_NONCE_TRIES = 5
_BATCH = 64
_SET_BALANCE = {"anvil": "anvil_setBalance", "ganache": "evm_setAccountBalance"}


class _Provider(BaseProvider):
    def __init__(self, rpc: Rpc) -> None:
        super().__init__()
        self._rpc = rpc

    def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        return {"jsonrpc": "2.0", "id": 1, "result": self._rpc.call(method, *params)}


class Sender:
    """Signs locally, so a node never sees a key. It reads no block headers, which vary by chain.

    Processes that share a key take its nonces in turn, by the file `lock`.
    """

    def __init__(self, rpc: Rpc, lock: Path | None = None) -> None:
        self._lock = lock
        self.rpc, self.web3 = rpc, Web3(_Provider(rpc), middleware=[], ens=None)
        self._price, self._tip, self._priced_at = 0, 0, -_PRICE_SECONDS
        self._stuck: dict[bytes, int] = {}  # By account: the price of what was never mined.
        self._addresses: dict[tuple[str, str], str] = {}

    @cached_property
    def chain_id(self) -> int:
        return self.rpc.number("eth_chainId")

    @cached_property
    def development_chain(self) -> str | None:
        """`anvil` or `ganache`, if the node is one of them."""
        try:
            client = str(self.rpc.call("web3_clientVersion")).lower()
        except RpcError:
            return None
        return next((name for name in _SET_BALANCE if client.startswith(name)), None)

    def fund(self, address: bytes) -> bool:
        """Give an account ether, if this is a development chain."""
        if self.development_chain:
            with self._turn():
                method = _SET_BALANCE[self.development_chain]
                self.rpc.call(method, address_text(address), hex(10**21))
        return bool(self.development_chain)

    def submit(
        self, registry: str, key: Key, kind: Kind, signed: bytes, gas: int | None
    ) -> TxReceipt:
        """Have a signed statement recorded, at `key`'s expense."""
        contract = self._address(registry, contracts.FUNCTIONS[kind][0])
        return self.transact(key, contract, contracts.calldata(kind, signed), gas)

    def submit_all(
        self, registry: str, statements: Sequence[tuple[Key, Kind, bytes, int]]
    ) -> dict[bytes, Callable[[], TxReceipt | None]]:
        """Send signed statements in batches, so that they share blocks.

        Returns, for each that the node took, a function that waits for its receipt.
        """
        waits: dict[bytes, Callable[[], TxReceipt | None]] = {}
        nonces = {
            key: self.rpc.number(
                "eth_getTransactionCount", address_text(key.public.address), "pending"
            )
            for key in {key for key, *_ in statements}
        }
        for start in range(0, len(statements), _BATCH):
            price, raw, sent = self._gas_price(), [], []
            for key, kind, signed, gas in statements[start : start + _BATCH]:
                to = self._address(registry, contracts.FUNCTIONS[kind][0])
                fields = {"to": to, "data": contracts.calldata(kind, signed), "nonce": nonces[key]}
                made = _sign(
                    key, fields | {"gas": gas, "chainId": self.chain_id} | self._fees(price)
                )
                raw.append([made.raw_transaction.to_0x_hex()])
                account = address_text(key.public.address)
                sent.append(
                    (signed, partial(self._receipt, made.hash, account, nonces[key], price))
                )
                nonces[key] += 1
            waits |= (sent[number] for number in self.rpc.batch("eth_sendRawTransaction", raw))
        return waits

    def transact(self, key: Key, to: str | None, data: bytes, gas: int | None = None) -> TxReceipt:
        """Send a transaction and wait for it. Raises the contract's violation if it is refused.

        With no `gas` it is first tried against the last block, so that a refusal costs nothing.
        """
        call = {"from": address_text(key.public.address), "data": "0x" + data.hex()}
        call |= {"to": to} if to else {}
        try:
            if gas is None and self.development_chain == "ganache":
                # Its estimates take many times as long as a call, and its gas costs nothing.
                self.rpc.call("eth_call", call, "latest")
                gas = MAX_GAS
            elif gas is None:
                # The margin covers a record in between that makes this one start a round.
                gas = (needed := self.rpc.number("eth_estimateGas", call)) * 9 // 8 + 100_000
                if needed > MAX_GAS:
                    raise InputError(_TOO_MUCH_GAS)
            receipt = self._send(key, call, min(gas, MAX_GAS))
            if not receipt["status"]:
                self.rpc.call("eth_call", call, "latest")  # A receipt holds no reason.
                if receipt["gasUsed"] > MAX_GAS * 15 // 16:
                    raise InputError(_TOO_MUCH_GAS)
                raise TransientError("A transaction failed, but would succeed now. Try again.")
        except RpcError as error:
            if violation := contracts.violation_in(error):
                raise violation from None
            if "insufficient funds" in str(error).lower() or not self._can_pay(key):
                raise FedtrailError(
                    f"The account {call['from']} has too little ether for gas on chain "
                    f"{self.chain_id}. Send it some, then try again."
                ) from None
            raise
        return receipt

    def _send(self, key: Key, call: dict[str, str], gas: int) -> TxReceipt:
        stuck = self._stuck.pop(key.public.address, 0)
        price = max(self._gas_price(), stuck * 5 // 4)
        for tries_left in reversed(range(_NONCE_TRIES)):
            # Counting mined ones only makes this transaction replace the stuck one.
            count = call["from"], "latest" if stuck else "pending"
            fields: Any = call | {"gas": gas, "chainId": self.chain_id} | self._fees(price)
            try:
                with self._turn():
                    nonce = self.rpc.number("eth_getTransactionCount", *count)
                    transaction = self._broadcast(key, fields | {"nonce": nonce})
            except RpcError as error:
                self._priced_at = -_PRICE_SECONDS
                if not (tries_left and re.search("nonce|underpriced", str(error), re.IGNORECASE)):
                    raise
                price = max(price, self._gas_price())
                time.sleep(0.1)  # A copy of this key took the nonce.
            else:
                if receipt := self._receipt(transaction, call["from"], nonce, price):
                    return receipt
        raise TransientError(f"Other transactions from {call['from']} keep taking its nonce.")

    def _broadcast(self, key: Key, fields: Any) -> Any:
        signed = _sign(key, fields)
        try:
            self.web3.eth.send_raw_transaction(signed.raw_transaction)
        except RpcError:
            # If a reply was lost, the node is refusing the repeat of what it already has.
            if not self.rpc.call("eth_getTransactionByHash", signed.hash.to_0x_hex()):
                raise
        return signed.hash

    def _turn(self) -> AbstractContextManager[None]:
        work = "sending a transaction"
        return locked(self._lock, work, _MINED_SECONDS) if self._lock else nullcontext()

    def _receipt(self, transaction: Any, account: str, nonce: int, price: int) -> TxReceipt | None:
        """None if another transaction was mined in its place."""
        give_up, pause, overtaken = time.monotonic() + _MINED_SECONDS, 0.0005, 0
        while time.monotonic() < give_up and overtaken < 3:
            try:
                return self.web3.eth.get_transaction_receipt(transaction)
            except (TransactionNotFound, RpcError):  # geth gives an error while it is indexing.
                time.sleep(pause := min(2 * pause, 1.0))
            if pause == 1.0:
                overtaken += self.rpc.number("eth_getTransactionCount", account, "latest") > nonce
        if overtaken:
            return None
        self._stuck[bytes.fromhex(account[2:])] = price
        raise TransientError(f"A transaction was not mined in {_MINED_SECONDS:.0f} s. Try again.")

    def _gas_price(self) -> int:
        if time.monotonic() - self._priced_at >= _PRICE_SECONDS:
            self._price, self._priced_at = self.rpc.number("eth_gasPrice"), time.monotonic()
            try:
                self._tip = min(self._price, self.rpc.number("eth_maxPriorityFeePerGas"))
            except RpcError:
                self._tip = self._price
        return self._price

    def _fees(self, price: int) -> dict[str, int]:
        """Room for the base fee to rise, with the suggested tip, more only to replace a stuck one.

        Nodes suggest what recent transactions paid, so any standing margin would feed on itself.
        """
        tip = min(price, self._tip + max(0, price - self._price))
        return {"maxFeePerGas": 2 * price, "maxPriorityFeePerGas": tip}

    def _can_pay(self, key: Key) -> bool:
        balance = self.rpc.number("eth_getBalance", address_text(key.public.address), "latest")
        return balance >= 21_000 * self._gas_price()

    def _address(self, registry: str, contract: str) -> str:
        if contract == "KeyRegistry":
            return Web3.to_checksum_address(registry)
        if (registry, contract) not in self._addresses:
            getter = Web3.keccak(text=f"{contract[0].lower()}{contract[1:]}()")[:4].to_0x_hex()
            found = self.rpc.number("eth_call", {"to": registry, "data": getter}, "latest")
            self._addresses[registry, contract] = address_text((found % 2**160).to_bytes(20))
        return self._addresses[registry, contract]


def _sign(key: Key, fields: Any) -> SignedTransaction:
    signed: SignedTransaction = Account.sign_transaction(fields, PrivateKey(key.secret))
    return signed
