"""A deployment as a member sees it: the ledger so far, and a way to add to it."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fedtrail.chain.deployment import Deployment
from fedtrail.chain.feed import Behind, Feed, Log, Rewritten
from fedtrail.chain.rpc import Rpc
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.files import read_small, write_file
from fedtrail.protocol.keys import Key
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import (
    MAX_STATEMENT_BYTES,
    Checkpoint,
    Entry,
    Kind,
    Record,
    Statement,
)
from fedtrail.protocol.violations import Violation

if TYPE_CHECKING:
    from web3.types import TxReceipt

    from fedtrail.chain.alarm import Alarm
    from fedtrail.chain.sender import Sender

_CONFIRMED_SECONDS = 1800.0
_QUIET_SECONDS = 10.0  # A subscription can die unnoticed.
# An idle chain's clock stands still, so a trial against its last block would refuse these.
_TIMED = (Kind.AREA_MODEL, Kind.GLOBAL_MODEL, Kind.CLUSTERING, Kind.TIMEOUT)
_CONSTANT_GAS = (Kind.UPDATE, Kind.GROUP_MEANS, Kind.SIGN_OFF)
_SMALL_GAS = 300_000  # Ample for an admission, a consent or an update.


class Chain:
    """Follows one deployment. `memory` is a file that keeps the last head seen between runs."""

    def __init__(self, deployment: Deployment, memory: Path | None = None) -> None:
        self.deployment, self.rpc = deployment, Rpc(deployment.rpc)
        self.ledger = Ledger(deployment.domain)
        self._feed, self._lock, self._memory = Feed(self.rpc, deployment), threading.Lock(), memory
        self._seen = Checkpoint.parse(read_small(memory)) if memory and memory.exists() else None
        self._trusted: Checkpoint | None = None
        self._broken: Rewritten | None = None
        self._alarm: Alarm | None = None
        self._held: list[tuple[Key, Statement]] | None = None
        self._news: list[Log] = []
        self._checked_at = float("-inf")  # When the contract itself last gave its head.

    @cached_property
    def sender(self) -> "Sender":
        from fedtrail.chain.sender import Sender

        return Sender(self.rpc, self._memory.with_suffix(".lock") if self._memory else None)

    def close(self) -> None:
        self.rpc.close()
        if self._alarm:
            self._alarm.close()

    def now(self) -> int:
        """Our clock, or the chain's where that is ahead."""
        entries = self.ledger.entries
        return max(int(time.time()), int.from_bytes(entries[-1].raw[:8]) if entries else 0)

    def require_history(self, checkpoint: Checkpoint | None) -> None:
        """From now on, follow only a history that begins with this one."""
        self._trusted = checkpoint

    def sync(self) -> Ledger:
        """Bring the ledger up to date. Raises `Rewritten` rather than follow a changed history."""
        with self._lock:
            self._checked_at = float("-inf")
            self._take(self._feed.read)
            self._checked_at = time.monotonic()
        return self.ledger

    def wait(self, seconds: float = 1.0) -> None:
        """Sleep until there may be a new record. Only one thread may use a chain that waits."""
        from fedtrail.chain.alarm import Alarm

        self._alarm = self._alarm or Alarm(self.deployment)
        if (logs := self._alarm.wait(seconds)) is None:
            self._checked_at = float("-inf")
        self._news += logs or []

    def refresh(self, logs: Sequence[Log] = ()) -> Ledger:
        """`sync`, with no request where the subscription and `logs` show all that is new."""
        if self._alarm:
            self.wait(0)
        with self._lock:
            news, self._news = [*self._news, *logs], []
            if trusted := time.monotonic() - self._checked_at < _QUIET_SECONDS:
                self._take(lambda: self._feed.follow(news))
            whole = {log.head for log in news} <= set(self.ledger.heads[-len(news) - 64 :])
        if trusted and whole and (self._alarm or logs) and not self._feed.unconfirmed:
            return self.ledger
        self.sync()
        # A node may tell of a record a moment before it serves it.
        if news and news[-1].head not in self.ledger.heads[-len(news) - 4096 :]:
            self._checked_at = float("-inf")
        return self.ledger

    def _take(self, read: Callable[[], list[Entry]]) -> None:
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

    def send(self, key: Key, statement: Statement) -> Record:
        """Sign a statement, and return its record once the ledger holds it."""
        signed, start = statement.signed(self.ledger.domain, key), len(self.ledger.entries)
        if len(signed) > MAX_STATEMENT_BYTES:
            raise InputError(
                f"A record holds at most {MAX_STATEMENT_BYTES:,} bytes, and this one has "
                f"{len(signed):,}. Shorten its text or settings."
            )
        try:
            receipt = self.sender.submit(
                self.deployment.registry, key, statement.kind, signed, self._gas(statement)
            )
        except FedtrailError:
            # Its receipt may have been lost, or another process of this member sent the same.
            self.sync()
            if record := self._find(signed, start):
                return record
            raise
        return self._confirmed(signed, start, receipt)

    def _confirmed(self, signed: bytes, start: int, receipt: "TxReceipt") -> Record:
        give_up, pause = time.monotonic() + _CONFIRMED_SECONDS, 0.001
        place = receipt["blockNumber"], bytes(receipt["transactionHash"])
        self.refresh([Log.of(place[0], bytes(log["data"]), place[1]) for log in receipt["logs"]])
        while time.monotonic() < give_up:
            if record := self._find(signed, start):
                return record
            time.sleep(pause := min(2 * pause, 1.0))
            self.sync()
        raise TransientError("A transaction was mined, but not confirmed in time. Try again.")

    def post(self, key: Key, statement: Statement) -> None:
        """`send`, for a statement whose record nothing needs yet: `together` may hold it back."""
        if self._held is None:
            self.send(key, statement)
        else:
            self._held.append((key, statement))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Send what the block posts in one go. All of it is on the record when the block ends."""
        held = self._held = list[tuple[Key, Statement]]()
        try:
            yield
        finally:
            self._held = None
        start, domain = len(self.ledger.entries), self.ledger.domain
        batch = [(key, s.kind, s.signed(domain, key), _SMALL_GAS) for key, s in held]
        waits = self.sender.submit_all(self.deployment.registry, batch)
        recorded: set[bytes] = set()
        for (key, statement), (_, _, signed, _) in zip(held, batch, strict=True):
            if signed not in recorded:
                receipt = waits[signed]() if signed in waits else None
                if receipt and receipt["status"]:
                    self.sync()  # One read brings all that was mined with it.
                    self._confirmed(signed, start, receipt)
                else:
                    self.send(key, statement)  # It succeeds now, or says what is wrong.
                entries = self.ledger.entries
                recorded.update(entry.raw[8:] for entry in entries[start + len(recorded) :])

    def _find(self, signed: bytes, start: int) -> Record | None:
        entries = self.ledger.entries
        found = (index for index in range(start, len(entries)) if entries[index].raw[8:] == signed)
        return self.ledger.records.get(next(found, -1))

    def _gas(self, statement: Statement) -> int | None:
        """A generous limit for the statements of a round, which are sent without a trial."""
        task = self.ledger.tasks.get(statement.task)
        if task is None or statement.kind not in (*_TIMED, *_CONSTANT_GAS):
            return None
        gas = 200_000 + 70 * len(statement.details)
        if statement.kind in _TIMED:
            areas = task.terms.areas
            listed = task.round.inputs if task.rounds else [{} for _ in areas]
            sizes = (len(area.participants) for area in areas)
            unfilled = sum(n for n, inputs in zip(sizes, listed, strict=True) if len(inputs) < n)
            gas += 30_000 * len(areas) + 10_000 * unfilled
        return gas
