"""Getting a transaction mined: its nonce, its fees, and waiting in the node's pool."""

import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

from eth_account import Account
from eth_account.datastructures import SignedTransaction
from eth_keys.datatypes import PrivateKey

from fedtrail.chain.blocks import read_block
from fedtrail.chain.gas import Fees
from fedtrail.chain.logs import Log, parse_logs
from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.errors import TransientError
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.support.locks import locked
from fedtrail.support.retry import attempts, backoff

_OVERDUE_SECONDS, _WARN_SECONDS, _MINED_SECONDS = 2.0, 30.0, 180.0
_FEES_SECONDS = 5.0
_NONCE_TRIES = 5
_REPEATS = 3
_BATCH = 64
# Another transaction has this nonce: a stuck one, or one from a copy of the key.
_TAKEN = re.compile("nonce|underpriced|replacement", re.IGNORECASE)

Fields = Mapping[str, Any]
"""A transaction's `gas`, `data`, and any `to` and `value`."""

log = logging.getLogger(__name__)


class Receipt(NamedTuple):
    """What a mined transaction did."""

    succeeded: bool
    block: int
    gas_used: int
    created: str | None  # The address of the contract that it deployed.
    logs: list[Log]


def read_receipt(rpc: ChainRpc, transaction: str) -> Receipt | None:
    """The receipt of the transaction with this hash, or None while the node gives none."""
    try:
        receipt = rpc.call("eth_getTransactionReceipt", transaction)
        created = receipt.get("contractAddress")
        return Receipt(
            succeeded=int(receipt["status"], 16) == 1,
            block=int(receipt["blockNumber"], 16),
            gas_used=int(receipt["gasUsed"], 16),
            created=created and address_text(bytes.fromhex(created[2:])),
            logs=parse_logs(receipt["logs"]),
        )
    except (RpcError, AttributeError, KeyError, TypeError, ValueError):
        return None  # Most nodes answer null, and geth gives an error while it is indexing.


@dataclass(frozen=True)
class _Transaction:
    key: Key
    fields: Fields
    chain_id: int
    nonce: int
    fees: Fees

    @cached_property
    def signed(self) -> SignedTransaction:
        prices = {"maxFeePerGas": self.fees.most, "maxPriorityFeePerGas": self.fees.tip}
        whole: Any = {**self.fields, **prices, "nonce": self.nonce, "chainId": self.chain_id}
        signed: SignedTransaction = Account.sign_transaction(whole, PrivateKey(self.key.secret))
        return signed

    @property
    def raw(self) -> str:
        return "0x" + bytes(self.signed.raw_transaction).hex()

    @property
    def hash(self) -> str:
        return "0x" + bytes(self.signed.hash).hex()


class Transactions:
    """Signs locally, so a node never sees a key.

    Processes that share a key take its nonces in turn, by the file `lock`.
    """

    def __init__(self, rpc: ChainRpc, lock: Path | None) -> None:
        self._rpc, self._lock = rpc, lock
        self._fees, self._fees_at = Fees(0, 0), float("-inf")
        # One that was never mined, and the latest block when its wait began.
        self._stuck: dict[Key, tuple[_Transaction, int]] = {}

    @cached_property
    def chain_id(self) -> int:
        return self._rpc.number("eth_chainId")

    def fees(self) -> Fees:
        if time.monotonic() - self._fees_at >= _FEES_SECONDS:
            self._fees, self._fees_at = Fees.suggested(self._rpc), time.monotonic()
        return self._fees

    def nonce_lock(self) -> AbstractContextManager[None]:
        work = "sending a transaction"
        return locked(self._lock, work, _MINED_SECONDS) if self._lock else nullcontext()

    def send(self, key: Key, fields: Fields) -> Receipt:
        """Send a transaction and wait for it. It replaces the key's last one, if that is stuck."""
        stuck = self._passed_over(key)
        for attempt, _ in enumerate(attempts(repeat(0.1, _NONCE_TRIES - 1)), start=1):
            fees = self.fees().above(stuck) if stuck else self.fees()
            try:
                with self.nonce_lock():
                    nonce = self._count(key, "latest" if stuck else "pending")
                    transaction = _Transaction(key, fields, self.chain_id, nonce, fees)
                    self._broadcast(transaction)
            except RpcError as error:
                self._fees_at = float("-inf")
                if attempt == _NONCE_TRIES or not _TAKEN.search(str(error)):
                    raise
                stuck = fees if stuck else None  # A replacement must offer more next time.
            else:
                if receipt := self._receipt(transaction):
                    return receipt
        account = address_text(key.public.address)
        raise TransientError(f"Other transactions from {account} keep taking its nonce.")

    def send_batch(
        self, transactions: Sequence[tuple[Key, Fields]]
    ) -> dict[int, Callable[[], Receipt | None]]:
        """Send transactions in batches, so that they share blocks.

        Returns, by position, for each that the node took, a function that waits for its receipt.
        """
        waits: dict[int, Callable[[], Receipt | None]] = {}
        nonces = {key: self._count(key, "pending") for key in {key for key, _ in transactions}}
        for start in range(0, len(transactions), _BATCH):
            fees, batch = self.fees(), []
            for key, fields in transactions[start : start + _BATCH]:
                batch.append(_Transaction(key, fields, self.chain_id, nonces[key], fees))
                nonces[key] += 1
            raw = [[transaction.raw] for transaction in batch]
            for number in self._rpc.batch("eth_sendRawTransaction", raw):
                waits[start + number] = partial(self._receipt, batch[number])
        return waits

    def _passed_over(self, key: Key) -> Fees | None:
        """What the key's stuck transaction offers, if a block has left it out.

        While the chain is halted it is waited for instead: raising its price would empty the
        account, and help nothing.
        """
        if key not in self._stuck:
            return None
        transaction, block = self._stuck.pop(key)
        if read_block(self._rpc).number == block and self._is_known(transaction):
            self._receipt(transaction)
            raise TransientError("An earlier transaction has been mined at last. Try again.")
        return transaction.fees

    def _is_known(self, transaction: _Transaction) -> bool:
        return bool(self._rpc.call("eth_getTransactionByHash", transaction.hash))

    def _count(self, key: Key, block: str) -> int:
        return self._rpc.number("eth_getTransactionCount", address_text(key.public.address), block)

    def _broadcast(self, transaction: _Transaction) -> None:
        try:
            self._rpc.call("eth_sendRawTransaction", transaction.raw)
        except RpcError:
            # If a reply was lost, the node is refusing the repeat of what it already has.
            if not self._is_known(transaction):
                raise

    def _receipt(self, transaction: _Transaction) -> Receipt | None:
        """None if another transaction was mined in its place."""
        key, nonce = transaction.key, transaction.nonce
        block, warned, overtaken, repeats = None, False, 0, 0
        for waited in attempts(backoff(0.001, 1.0), _MINED_SECONDS):
            if waited >= _OVERDUE_SECONDS:
                block = block or read_block(self._rpc).number
                if self._count(key, "latest") > nonce:
                    overtaken += 1
                if repeats < _REPEATS and self._count(key, "pending") == nonce:
                    transaction, repeats = self._repeat(transaction), repeats + 1
                if waited >= _WARN_SECONDS and not (warned or overtaken):
                    log.warning("%s", self._why_unmined(transaction, block, waited))
                    warned = True
            if receipt := read_receipt(self._rpc, transaction.hash):
                return receipt
            if overtaken == 3:  # A node may count a transaction before it gives its receipt.
                break
        if overtaken:
            return None
        block = block or read_block(self._rpc).number
        self._stuck[key] = transaction, block
        raise TransientError(self._why_unmined(transaction, block, waited))

    def _why_unmined(self, transaction: _Transaction, block: int, seconds: float) -> str:
        account = address_text(transaction.key.public.address)
        fact = f"A transaction from {account} was not mined in {seconds:.0f} s"
        if (made := read_block(self._rpc).number - block) <= 0:
            return (
                f"{fact}, and no block has followed block {block}. The chain has halted, or this "
                "node is cut off from it. Tell whoever runs the chain."
            )
        return (
            f"{fact}, though the chain grew by {made} meanwhile. Its validators may want a tip of "
            f"more than {transaction.fees.tip:,} wei, or may not hear from this node."
        )

    def _repeat(self, transaction: _Transaction) -> _Transaction:
        """Send again what is next in line, but which the node does not count as waiting."""
        try:
            self._rpc.call("eth_sendRawTransaction", transaction.raw)
        except RpcError as error:
            # If the nonce before it is mined just as it comes, Anvil has it wait for that for ever.
            if "already imported" in str(error):
                dearer = replace(transaction, fees=transaction.fees.above(transaction.fees))
                with suppress(RpcError):
                    self._broadcast(dearer)
                    return dearer
        return transaction
