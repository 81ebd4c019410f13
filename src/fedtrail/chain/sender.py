"""Calling the contracts. Readers never import this module, since eth-account is slow to load."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from fedtrail.chain import contracts
from fedtrail.chain.blocks import read_block
from fedtrail.chain.development import METHODS, development_chain
from fedtrail.chain.gas import MAX_GAS, SMALL_GAS
from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.chain.transactions import Receipt, Transactions
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind

_TRANSFER_GAS = 21_000
_SMALLEST_BLOCK_GAS = 1_000_000  # No need to ask whether less than this fits.
_BELOW_INTRINSIC = re.compile("intrinsic gas|floor data gas", re.IGNORECASE)


class Sender:
    """Pays for statements, and turns a node's refusal into its cause.

    Processes that share a key take its nonces in turn, by the file `lock`.
    """

    def __init__(self, rpc: ChainRpc, lock: Path | None = None) -> None:
        self.rpc, self.transactions = rpc, Transactions(rpc, lock)
        self._addresses: dict[tuple[str, str], str] = {}
        self._least_gas: dict[bytes, int] = {}  # By function, where this chain charges more.

    @cached_property
    def development_chain(self) -> str | None:
        return development_chain(self.rpc)

    def fund(self, address: bytes) -> bool:
        """Give an account ether, if this is a development chain."""
        if self.development_chain:
            with self.transactions.nonce_lock():
                method = METHODS[self.development_chain].set_balance
                self.rpc.call(method, address_text(address), hex(10**21))
        return bool(self.development_chain)

    def sweep(self, key: Key, to: bytes) -> int:
        """Move an account's ether, but for a few transfers' fees. Returns the wei moved."""
        call = {"from": address_text(key.public.address), "to": address_text(to)}
        balance, price = self.rpc.balance(key.public.address), self.transactions.fees().most
        if balance <= _TRANSFER_GAS * price:
            return 0
        gas = 2 * self.rpc.number("eth_estimateGas", call | {"value": "0x1"})
        # Twice again, since rollups take a fee for the data besides.
        if (value := balance - 2 * gas * price) <= 0:
            return 0
        receipt = self.transactions.send(key, call | {"gas": gas, "value": value})
        return value if receipt.succeeded else 0

    def submit(
        self, registry: str, key: Key, kind: Kind, signed: bytes, gas: int | None
    ) -> Receipt:
        """Have a signed statement recorded, at `key`'s expense."""
        data = contracts.calldata(kind, signed)
        return self.transact(key, self._address(registry, kind), data, gas)

    def submit_all(
        self, registry: str, statements: Sequence[tuple[Key, Kind, bytes]]
    ) -> dict[int, Callable[[], Receipt | None]]:
        """`Transactions.send_batch`, for small signed statements."""
        calls = []
        for key, kind, signed in statements:
            to, data = self._address(registry, kind), contracts.calldata(kind, signed)
            calls.append((key, {"to": to, "data": data, "gas": SMALL_GAS}))
        return self.transactions.send_batch(calls)

    def transact(self, key: Key, to: str | None, data: bytes, gas: int | None = None) -> Receipt:
        """Send a transaction and wait for it. Raises the contract's violation if it is refused.

        With no `gas` it is first tried against the last block, so that a refusal costs nothing.
        """
        call = {"from": address_text(key.public.address), "data": "0x" + data.hex()}
        call |= {"to": to} if to else {}
        limit = max(gas, self._least_gas.get(data[:4], 0)) if gas else None
        try:
            receipt = self._attempt(key, call, limit) if limit else None
            if not receipt:
                limit = self._estimate(call)
                if gas:
                    self._least_gas[data[:4]] = limit
                receipt = self._attempt(key, call, limit)
        except RpcError as error:
            if violation := contracts.violation_in(error):
                raise violation from None
            # Nodes word this in many ways, and want the whole limit paid for in advance.
            balance = self.rpc.balance(key.public.address)
            if balance < (cost := (limit or _TRANSFER_GAS) * self.transactions.fees().most):
                raise FedtrailError(
                    f"The account {call['from']} has too little ether for gas on chain "
                    f"{self.transactions.chain_id}. Send it more than {cost / 1e18:.2g}, "
                    "then try again."
                ) from None
            raise
        if not receipt:
            raise TransientError("A transaction failed, but would succeed now. Try again.")
        return receipt

    def _attempt(self, key: Key, call: dict[str, str], gas: int) -> Receipt | None:
        """None if it failed for no reason of the contract's: too little gas, or a lost race."""
        most = MAX_GAS
        if gas > _SMALLEST_BLOCK_GAS:
            most = min(most, read_block(self.rpc).gas_limit)
        try:
            receipt = self.transactions.send(key, call | {"gas": min(gas, most)})
        except RpcError as error:
            if _BELOW_INTRINSIC.search(str(error)):
                return None
            raise
        if receipt.succeeded:
            return receipt
        self.rpc.call("eth_call", call, "latest")  # A receipt holds no reason.
        if receipt.gas_used > most * 15 // 16:
            raise _too_much_gas(most)
        return None

    def _estimate(self, call: dict[str, str]) -> int:
        if self.development_chain == "ganache":
            # Its estimates take many times as long as a call, and its gas costs nothing.
            self.rpc.call("eth_call", call, "latest")
            return MAX_GAS
        if (needed := self.rpc.number("eth_estimateGas", call, "latest")) > MAX_GAS:
            raise _too_much_gas(MAX_GAS)
        # The margin covers a record in between that makes this one start a round.
        return needed * 9 // 8 + 100_000

    def _address(self, registry: str, kind: Kind) -> str:
        """The contract that takes this kind of statement."""
        contract = registry, contracts.CONTRACT_OF[kind]
        if contract not in self._addresses:
            self._addresses[contract] = contracts.address_of(self.rpc, *contract)
        return self._addresses[contract]


def _too_much_gas(most: int) -> InputError:
    return InputError(
        f"This needs more than the {most:,} gas that one transaction may use. "
        "Split the task, so that it has fewer areas or participants."
    )
