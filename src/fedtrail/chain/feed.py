"""Reading a deployment's records from its logs, each once, checked against the running hash."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fedtrail.chain.deployment import Deployment
from fedtrail.chain.rpc import Rpc, RpcError
from fedtrail.errors import FedtrailError, TransientError
from fedtrail.protocol.eip712 import keccak
from fedtrail.protocol.records import Entry, fold
from fedtrail.web import host_of

TOPIC = "0x" + keccak(b"Recorded(bytes32,bytes)").hex()
_HEAD = "0x" + keccak(b"head()")[:4].hex()
_WIDEST = 1 << 20  # blocks in one request
# A node behind a load balancer can lag, and unconfirmed blocks can change, for a moment.
_PAUSES = (0.01, 0.05, 0.25, 1.0, 2.0, 0.0)


class Rewritten(FedtrailError):
    """The chain's history is not the one that was seen before, or does not add up."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The chain was reorganised or rewritten: {cause}. Nothing will be built on it. "
            "Keep this home folder as evidence, and compare checkpoints with other members."
        )


class Behind(Rewritten, TransientError):
    """The node shows less than was seen before. Only time tells a lag from a rollback."""

    def __init__(self, url: str) -> None:
        TransientError.__init__(
            self,
            f"The chain at {host_of(url)} lacks records that it is known to have had: it lags, or "
            "was reorganised or rewritten. Nothing will be built on it unless they come back.",
        )


class Log(NamedTuple):
    """One `Recorded` event."""

    block: int
    head: bytes
    entry: Entry

    @staticmethod
    def of(block: int, data: bytes, transaction: bytes) -> "Log":
        raw = data[96 : 96 + int.from_bytes(data[64:96])]  # head, offset, length, record
        return Log(block, data[:32], Entry(raw, transaction))


class Feed:
    """Follows one deployment."""

    def __init__(self, rpc: Rpc, deployment: Deployment) -> None:
        self._rpc, self._deployment = rpc, deployment
        self._head = deployment.domain.id
        self._next_block = deployment.block
        self._taken: set[bytes] = set()  # Heads that `follow` took, in the next block to read.
        self._span = _WIDEST
        self.unconfirmed = False  # Whether the last read left records to wait for.

    def read(self) -> list[Entry]:
        """The confirmed entries since the last call."""
        for pause in _PAUSES:
            # Asked first, so that the logs that follow must pass through it.
            claimed = self._claimed_head()
            try:
                entries = [] if claimed == self._head else self._read_through(claimed)
            except Rewritten:
                if not pause:
                    raise
                time.sleep(pause)
            else:
                self.unconfirmed = claimed != self._head
                break
        return entries

    def follow(self, logs: Iterable[Log]) -> list[Entry]:
        """The entries of those logs, from a subscription or a receipt, that come next."""
        entries = []
        for block, head, entry in () if self._deployment.confirmations else logs:
            if fold(self._head, entry.raw) == head:
                if block != self._next_block:
                    self._next_block, self._taken = block, set()
                self._taken.add(head)  # The block may hold more, so it is still to be read.
                self._head = head
                entries.append(entry)
        return entries

    def _claimed_head(self) -> bytes:
        answer = self._rpc.call(
            "eth_call", {"to": self._deployment.registry, "data": _HEAD}, "latest"
        )
        try:
            return bytes.fromhex(answer[2:])
        except (TypeError, ValueError):
            raise RpcError("eth_call", "its answer is not hexadecimal") from None

    def _read_through(self, claimed: bytes) -> list[Entry]:
        if not claimed:
            raise Rewritten(f"{host_of(self._rpc.url)} has no contract at the registry's address")
        latest, head = self._rpc.number("eth_blockNumber"), self._head
        confirmed: list[Entry] = []
        cursor = self._head, self._next_block
        for block, emitted, entry in self._logs(latest):
            if emitted in self._taken:
                continue
            if (head := fold(head, entry.raw)) != emitted:
                raise Rewritten("its records do not follow from the head last seen")
            if block <= latest - self._deployment.confirmations:
                confirmed.append(entry)
                # Not `latest`: a node that lags answers for blocks that it has not seen.
                cursor = head, block + 1
            if head == claimed:  # It ends a block, and the blocks after it may be many.
                self._head, self._next_block = cursor
                return confirmed
        raise Behind(self._rpc.url)

    def _logs(self, latest: int) -> Iterator[Log]:
        start = self._next_block
        while start <= latest:
            end = min(latest, start + self._span - 1)
            query = {"address": self._deployment.registry, "topics": [TOPIC]}
            try:
                logs = self._rpc.call(
                    "eth_getLogs", query | {"fromBlock": hex(start), "toBlock": hex(end)}
                )
            except RpcError:
                # Nodes cap the blocks or the results of a request, each in its own words.
                if start == end:
                    raise
                self._span = (end - start + 1) // 2
                continue
            yield from parse_logs(logs)
            start, self._span = end + 1, min(_WIDEST, self._span + self._span // 8 + 1)


def parse_logs(logs: Any) -> list[Log]:
    """Logs as JSON-RPC gives them."""
    parsed = []
    try:
        for log in logs:
            data = bytes.fromhex(log["data"][2:])
            transaction = int(log["transactionHash"], 16).to_bytes(32)
            parsed.append(Log.of(int(log["blockNumber"], 16), data, transaction))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise RpcError("eth_getLogs", "its answer is not a list of logs") from None
    return parsed
