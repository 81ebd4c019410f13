"""Reading a deployment's records from its logs, each once, checked against the running hash."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from fedtrail.chain import contracts
from fedtrail.chain.blocks import confirmed_number
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.logs import TOPIC, Log, cache_logs, cached_logs, parse_logs
from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.errors import FedtrailError, TransientError
from fedtrail.protocol.records import RawRecord
from fedtrail.support.http import host_of
from fedtrail.support.retry import retry

_WIDEST = 1 << 20  # blocks in one request
# A node behind a load balancer can lag, and unconfirmed blocks can change, for a moment.
_PAUSES = (0.01, 0.05, 0.25, 1.0, 2.0)


class ChainRewritten(FedtrailError):
    """The chain's history is not the one that was seen before, or does not add up."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The chain was reorganised or rewritten: {cause}. Nothing will be built on it. "
            "Keep this home folder as evidence, and compare checkpoints with other members."
        )


class NodeBehind(ChainRewritten, TransientError):
    """The node shows less than was seen before. Only time tells a lag from a rollback."""

    def __init__(self, url: str) -> None:
        TransientError.__init__(
            self,
            f"The chain at {host_of(url)} lacks records that it is known to have had: it lags, or "
            "was reorganised or rewritten. Nothing will be built on it unless they come back.",
        )


class Pager:
    """Asks for the logs that match a query, in ranges of blocks that the node will answer."""

    def __init__(self, rpc: ChainRpc, query: dict[str, Any]) -> None:
        self._rpc, self._query, self._span = rpc, query, _WIDEST

    def page(self, low: int, high: int, *, backwards: bool = False) -> tuple[int, int, Any]:
        """As many blocks from one end as the node gives at once: the first, the last, the logs."""
        while low <= high:
            blocks = min(self._span, high - low + 1)
            start, end = (high - blocks + 1, high) if backwards else (low, low + blocks - 1)
            span = {"fromBlock": hex(start), "toBlock": hex(end)}
            try:
                logs = self._rpc.call("eth_getLogs", self._query | span, divisible=blocks > 1)
            except RpcError:
                # Nodes cap the blocks, the results or the time of a request, each in its own words.
                if blocks == 1:
                    raise
                self._span = blocks // 2
            else:
                self._span = min(_WIDEST, self._span + self._span // 8 + 1)
                return start, end, logs
        return low, high, []


class LogReader:
    """Gives a deployment's entries in order.

    A `cache` spares the node the old blocks. What it holds counts only once the contract's own
    head has been reached through it.
    """

    def __init__(self, rpc: ChainRpc, deployment: Deployment, cache: Path | None = None) -> None:
        self._rpc, self._deployment, self._cache = rpc, deployment, cache
        self._pager = Pager(rpc, {"address": deployment.registry, "topics": [TOPIC]})
        self._head, self._block = deployment.domain.id, deployment.block  # Of the last one given.
        self._given: dict[bytes, int] = {}  # Each head, and its block.
        self._cached = cached_logs(cache, self._head) if cache else []
        self._uncached: list[Log] = []
        self.unconfirmed: list[Log] = []  # What the last read left to wait for.
        self._earlier_due = deployment.predecessor.records if deployment.predecessor else 0

    def has_given(self, log: Log) -> bool:
        return log.head in self._given

    def block_of(self, head: bytes) -> int:
        """The block of the record that led to a head that has been given."""
        return self._given[head]

    def read(self) -> list[RawRecord]:
        """The confirmed entries since the last call. Any predecessor's come first."""
        earlier = self._read_earlier() if self._earlier_due else []
        try:
            logs, newest = retry(self._read_new, ChainRewritten, _PAUSES)
        except ChainRewritten:
            self._cached = []  # It may be the cache that is wrong.
            logs, newest = self._read_new()
        confirmed = list(takewhile(lambda log: log.block <= newest, logs))
        entries = list(map(self._give, confirmed))
        del self._uncached[: len(self._cached)]
        self._cached, self.unconfirmed = [], logs[len(confirmed) :]
        self._earlier_due = 0
        return earlier + entries

    def follow(self, logs: Iterable[Log]) -> list[RawRecord]:
        """The entries of those logs, from a subscription or a receipt, that come next."""
        if self._deployment.confirmations or self._earlier_due:
            return []
        return [self._give(log) for log in logs if log.follows(self._head)]

    def save(self) -> None:
        """Add what has been given to the cache."""
        logs, self._uncached = self._uncached, []
        if self._cache and logs:
            cache_logs(self._cache, len(self._given) - len(logs), logs)

    def _read_earlier(self) -> list[RawRecord]:
        old = self._deployment.earlier
        reader = LogReader(
            self._rpc, old, self._cache and self._cache.with_stem(old.domain.id.hex())
        )
        if len(entries := reader.read()) < self._earlier_due:
            raise NodeBehind(self._rpc.url)
        return entries[: self._earlier_due]

    def _give(self, log: Log) -> RawRecord:
        self._head, self._block = log.head, log.block
        self._given[log.head] = log.block
        self._uncached.append(log)
        return log.entry

    def _read_new(self) -> tuple[list[Log], int]:
        """The new logs up to the head that the contract claims, and the last confirmed block."""
        # Asked first, so that the logs that follow must pass through it.
        if (claimed := contracts.view(self._rpc, self._deployment.registry, "head")) == self._head:
            return [], 0
        if not claimed:
            raise ChainRewritten(
                f"{host_of(self._rpc.url)} has no contract at the registry's address"
            )
        latest = self._rpc.number("eth_blockNumber")
        # Before the logs are read: one read earlier could be of a block that lost its place.
        newest = confirmed_number(self._rpc, latest, self._deployment.confirmations)
        head, logs, passed = self._head, [], set[bytes]()
        for log in self._logs(latest):
            if log.head in passed or self.has_given(log):
                continue  # The last block is read again, as it may have held more.
            if not log.follows(head):
                raise ChainRewritten("its records do not follow from the head last seen")
            passed.add(head := log.head)
            logs.append(log)
            if head == claimed:
                return logs, newest
        raise NodeBehind(self._rpc.url)

    def _logs(self, latest: int) -> Iterator[Log]:
        if any(log.block > latest for log in self._cached):
            raise NodeBehind(self._rpc.url)
        yield from self._cached
        start, head = self._cached[-1][:2] if self._cached else (self._block, self._head)
        # After a quiet spell, all that is new is in the last blocks, and those between are many.
        recent_from, _, recent = self._page(start, latest, backwards=True)
        if not any(log.follows(head) for log in recent):
            while start < recent_from:
                _, end, logs = self._page(start, recent_from - 1)
                yield from logs
                start = end + 1
        yield from recent

    def _page(self, low: int, high: int, *, backwards: bool = False) -> tuple[int, int, list[Log]]:
        start, end, logs = self._pager.page(low, high, backwards=backwards)
        return start, end, parse_logs(logs)
