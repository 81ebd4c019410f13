"""Keeping a ledger up to date with a chain, and noticing when the chain's past changes."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fedtrail.chain.clock import ChainClock
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.log_reader import ChainRewritten, LogReader, NodeBehind
from fedtrail.chain.logs import Log, cache_beside
from fedtrail.chain.rpc import ChainRpc
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import RawRecord, Record
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.violations import Violation
from fedtrail.support.files import read_small, write_file

if TYPE_CHECKING:
    from fedtrail.chain.subscription import LogSubscription

_QUIET_SECONDS = 10.0  # A subscription can die unnoticed.
_NEVER = float("-inf")


class ChainReader:
    """Follows one deployment.

    `head_file` keeps the last head seen between runs. The logs are cached beside it.
    `websocket` is where the node takes subscriptions, if not at its HTTP address.
    """

    def __init__(
        self, deployment: Deployment, head_file: Path | None = None, websocket: str | None = None
    ) -> None:
        self.deployment, self.rpc = deployment, ChainRpc(deployment.rpc)
        self.websocket, self.clock = websocket, ChainClock(self.rpc)
        self.ledger = deployment.new_ledger()
        self._logs = LogReader(self.rpc, deployment, cache_beside(head_file) if head_file else None)
        self._lock, self._head_file = threading.Lock(), head_file
        self._seen = (
            Checkpoint.parse(read_small(head_file)) if head_file and head_file.exists() else None
        )
        self._trusted: Checkpoint | None = None
        self._broken: ChainRewritten | None = None
        self._subscription: LogSubscription | None = None
        self._news: list[Log] = []
        self._checked_at = _NEVER  # When the contract itself last gave its head.

    def close(self) -> None:
        self.rpc.close()
        if self._subscription:
            self._subscription.close()

    def now(self) -> int:
        """The chain's time, whatever this machine's clock says."""
        entries = self.ledger.entries
        return max(int(self.clock.now()), entries[-1].time if entries else 0)

    def unconfirmed(self, task: Task) -> list[Record]:
        """The records of the task's current round that are mined, but not in the ledger yet."""
        records = []
        for index, log in enumerate(self._logs.unconfirmed, len(self.ledger.entries)):
            with suppress(Violation):  # The ledger judges it once it is confirmed.
                records.append(self.ledger.parse(log.entry, index))
        return [r for r in records if (r.task, r.round) == (task.id, len(task.rounds))]

    def block_of(self, index: int) -> int:
        """The block of one of this deployment's own records."""
        return self._logs.block_of(self.ledger.heads[index + 1])

    def require_history(self, checkpoint: Checkpoint | None) -> None:
        """From now on, follow only a history that begins with this one."""
        self._trusted = checkpoint

    def sync(self) -> Ledger:
        """Bring the ledger up to date. Raises `ChainRewritten` if the history has changed."""
        with self._lock:
            self._checked_at = _NEVER
            self._take(self._logs.read)
            self._checked_at = time.monotonic()
        return self.ledger

    def wait(self, seconds: float = 1.0) -> None:
        """Sleep until there may be a new record. Only one thread may use a chain that waits."""
        from fedtrail.chain.subscription import LogSubscription

        self._subscription = self._subscription or LogSubscription(self.deployment, self.websocket)
        if (logs := self._subscription.wait(seconds)) is None:
            self._checked_at = _NEVER
        self._news += logs or []

    def refresh(self, logs: Sequence[Log] = ()) -> Ledger:
        """`sync`, with no request where the subscription and `logs` show all that is new."""
        if self._subscription:
            self.wait(0)
        with self._lock:
            news, self._news = [*self._news, *logs], []
            if (
                self._subscription or logs
            ) and time.monotonic() - self._checked_at < _QUIET_SECONDS:
                self._take(lambda: self._logs.follow(news))
                if all(map(self._logs.has_given, news)) and not self._logs.unconfirmed:
                    return self.ledger
        self.sync()
        if not all(map(self._logs.has_given, news)):
            self._checked_at = _NEVER  # A node may tell of a record a moment before it serves it.
        return self.ledger

    def _take(self, read: Callable[[], list[RawRecord]]) -> None:
        if self._broken:
            raise self._broken
        for entry in read():
            try:
                self.ledger.append(entry)
            except Violation as violation:
                index = len(self.ledger.entries) - 1
                self._broken = ChainRewritten(f"record {index} breaks a rule, as {violation}")
                raise self._broken from None
        for checkpoint in filter(None, (self._seen, self._trusted)):
            if len(self.ledger.entries) < checkpoint.count:
                raise NodeBehind(self.rpc.url)
            if not self.ledger.extends(checkpoint):
                raise ChainRewritten(f"it no longer holds the history {checkpoint}")
        if self._head_file and self._seen != self.ledger.checkpoint:
            write_file(self._head_file, f"{self.ledger.checkpoint}\n".encode())
            self._seen = self.ledger.checkpoint
        self._logs.save()  # Last, so that a rewritten history never replaces the evidence.
