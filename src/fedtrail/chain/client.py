"""A deployment as a member sees it: the ledger so far, and a way to add to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fedtrail.chain.blocks import BlockIntervals, confirmed_number
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.gas import gas_limit
from fedtrail.chain.health import FaultLog, HealthMonitor
from fedtrail.chain.reader import ChainReader
from fedtrail.errors import FedtrailError, InputError, TransientError
from fedtrail.protocol.keys import Key
from fedtrail.protocol.records import MAX_STATEMENT_BYTES, Record, Statement
from fedtrail.protocol.terms import Deadlines
from fedtrail.support.retry import attempts, backoff

if TYPE_CHECKING:
    from fedtrail.chain.sender import Sender
    from fedtrail.chain.transactions import Receipt

_OVERDUE_SECONDS, _CONFIRMED_SECONDS = 2.0, 3600.0


class Chain(ChainReader):
    """A reader that also sends statements, and waits until its own ledger holds them."""

    def __init__(
        self, deployment: Deployment, head_file: Path | None = None, websocket: str | None = None
    ) -> None:
        super().__init__(deployment, head_file, websocket)
        self.monitor = HealthMonitor(self)
        self.fault_log = FaultLog(self.monitor)
        self._held: list[tuple[Key, Statement]] | None = None

    @cached_property
    def sender(self) -> "Sender":
        from fedtrail.chain.sender import Sender

        lock = self._head_file.with_suffix(".lock") if self._head_file else None
        return Sender(self.rpc, lock)

    def send(self, key: Key, statement: Statement) -> Record:
        """Sign a statement, and return its record once the ledger holds it."""
        signed, start = self.ledger.sign(statement, key), len(self.ledger.entries)
        if len(signed) > MAX_STATEMENT_BYTES:
            raise InputError(
                f"A record holds at most {MAX_STATEMENT_BYTES:,} bytes, and this one has "
                f"{len(signed):,}. Shorten its text or settings."
            )
        try:
            gas = gas_limit(self.ledger, statement)
            receipt = self.sender.submit(self.deployment.registry, key, statement.kind, signed, gas)
        except FedtrailError:
            # Its receipt may have been lost, or another process of this member sent the same.
            self.sync()
            if record := self._find(signed, start):
                return record
            raise
        return self._confirmed(signed, start, receipt)

    def post(self, key: Key, statement: Statement) -> None:
        """`send`, for a statement whose record nothing needs yet: `batch` may hold it back."""
        if self._held is None:
            self.send(key, statement)
        else:
            self._held.append((key, statement))

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Send what the block posts in one go. All of it is on the record when the block ends."""
        held = self._held = list[tuple[Key, Statement]]()
        try:
            yield
        finally:
            self._held = None
        start = len(self.ledger.entries)
        batch = [(key, s.kind, self.ledger.sign(s, key)) for key, s in held]
        waits = self.sender.submit_all(self.deployment.registry, batch)
        recorded: set[bytes] = set()
        for position, (_, _, signed) in enumerate(batch):
            if signed not in recorded:
                receipt = waits[position]() if position in waits else None
                if receipt and receipt.succeeded:
                    self.sync()  # One read brings all that was mined with it.
                    self._confirmed(signed, start, receipt)
                else:
                    self.send(*held[position])  # It succeeds now, or says what is wrong.
                entries = self.ledger.entries
                recorded.update(entry.signed for entry in entries[start + len(recorded) :])

    def require_time(self, deadlines: Deadlines) -> None:
        """Refuse deadlines that would pass while the records that start them are confirmed."""
        latest = self.rpc.number("eth_blockNumber")
        if blocks := latest - confirmed_number(self.rpc, latest, self.deployment.confirmations):
            wait = blocks * BlockIntervals.before(self.rpc, latest).usual
            if short := [step for step, given in asdict(deadlines).items() if given < 2 * wait]:
                raise InputError(
                    f"This chain takes about {wait:.0f} s to confirm a record, so the deadlines "
                    f"for {', '.join(short)} could not be met. Under [deadlines] in the terms, "
                    f"give each {3 * wait:.0f} s, and the time for its work besides."
                )

    def _confirmed(self, signed: bytes, start: int, receipt: "Receipt") -> Record:
        self.refresh(receipt.logs)
        for waited in attempts(backoff(0.002, 1.0), _CONFIRMED_SECONDS):
            if waited > 0:
                self.sync()
            if waited >= _OVERDUE_SECONDS:
                self.fault_log.update()
            if record := self._find(signed, start):
                return record
        raise TransientError("A transaction was mined, but not confirmed in time. Try again.")

    def _find(self, signed: bytes, start: int) -> Record | None:
        entries = self.ledger.entries
        found = (index for index in range(start, len(entries)) if entries[index].signed == signed)
        return self.ledger.records.get(next(found, -1))
