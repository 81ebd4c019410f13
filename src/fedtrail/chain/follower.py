"""Keeping a ledger up to date with a chain, and noticing when the chain's past changes."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fedtrail.chain.clock import Clock
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.feed import Behind, Feed, Rewritten
from fedtrail.chain.logs import Log, cache_beside
from fedtrail.chain.rpc import Rpc
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import RawRecord, Record
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.violations import Violation
from fedtrail.support.files import read_small, write_file

if TYPE_CHECKING:
    from fedtrail.chain.alarm import Alarm

_QUIET_SECONDS = 10.0  # A subscription can die unnoticed.
_NEVER = float("-inf")


class Follower:
    """Follows one deployment.

    `memory` is a file that keeps the last head seen between runs. The logs are cached beside it.
    `websocket` is where the node takes subscriptions, if not at its HTTP address.
    """

    def __init__(
        self, deployment: Deployment, memory: Path | None = None, websocket: str | None = None
    ) -> None:
        self.deployment, self.rpc = deployment, Rpc(deployment.rpc)
        self.websocket, self.clock = websocket, Clock(self.rpc)
        self.ledger = Ledger(deployment.domain)
        self._feed = Feed(self.rpc, deployment, cache_beside(memory) if memory else None)
        self._lock, self._memory = threading.Lock(), memory
        self._seen = Checkpoint.parse(read_small(memory)) if memory and memory.exists() else None
        self._trusted: Checkpoint | None = None
        self._broken: Rewritten | None = None
        self._alarm: Alarm | None = None
        self._news: list[Log] = []
        self._checked_at = _NEVER  # When the contract itself last gave its head.

    def close(self) -> None:
        self.rpc.close()
        if self._alarm:
            self._alarm.close()

    def now(self) -> int:
        """The chain's time, whatever this machine's clock says."""
        entries = self.ledger.entries
        return max(int(self.clock.now()), entries[-1].time if entries else 0)

    def unconfirmed(self, task: Task) -> list[Record]:
        """The records of the task's current round that are mined, but not in the ledger yet."""
        records = []
        for index, log in enumerate(self._feed.unconfirmed, len(self.ledger.entries)):
            with suppress(Violation):  # The ledger judges it once it is confirmed.
                records.append(self.ledger.version.parse(log.entry.raw, index))
        return [r for r in records if (r.task, r.round) == (task.id, len(task.rounds))]

    def require_history(self, checkpoint: Checkpoint | None) -> None:
        """From now on, follow only a history that begins with this one."""
        self._trusted = checkpoint

    def sync(self) -> Ledger:
        """Bring the ledger up to date. Raises `Rewritten` rather than follow a changed history."""
        with self._lock:
            self._checked_at = _NEVER
            self._take(self._feed.read)
            self._checked_at = time.monotonic()
        return self.ledger

    def wait(self, seconds: float = 1.0) -> None:
        """Sleep until there may be a new record. Only one thread may use a chain that waits."""
        from fedtrail.chain.alarm import Alarm

        self._alarm = self._alarm or Alarm(self.deployment, self.websocket)
        if (logs := self._alarm.wait(seconds)) is None:
            self._checked_at = _NEVER
        self._news += logs or []

    def refresh(self, logs: Sequence[Log] = ()) -> Ledger:
        """`sync`, with no request where the subscription and `logs` show all that is new."""
        if self._alarm:
            self.wait(0)
        with self._lock:
            news, self._news = [*self._news, *logs], []
            if (self._alarm or logs) and time.monotonic() - self._checked_at < _QUIET_SECONDS:
                self._take(lambda: self._feed.follow(news))
                if all(map(self._feed.has_given, news)) and not self._feed.unconfirmed:
                    return self.ledger
        self.sync()
        if not all(map(self._feed.has_given, news)):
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
                self._broken = Rewritten(f"record {index} breaks a rule, as {violation}")
                raise self._broken from None
        for checkpoint in filter(None, (self._seen, self._trusted)):
            if len(self.ledger.entries) < checkpoint.count:
                raise Behind(self.rpc.url)
            if not self.ledger.extends(checkpoint):
                raise Rewritten(f"it no longer holds the history {checkpoint}")
        if self._memory and self._seen != self.ledger.checkpoint:
            write_file(self._memory, f"{self.ledger.checkpoint}\n".encode())
            self._seen = self.ledger.checkpoint
        self._feed.save()  # Last, so that a rewritten history never replaces the evidence.
