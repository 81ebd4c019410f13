"""The auditor as a running role: it keeps the evidence, so that it outlives its authors."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from fedtrail.chain.client import Chain
from fedtrail.errors import Unavailable
from fedtrail.fl.review import public_reason
from fedtrail.ipfs.cids import cid_text
from fedtrail.ipfs.kubo import Kubo
from fedtrail.protocol.reader import MAX_RELEASE_BYTES
from fedtrail.protocol.records import Checkpoint, Kind, Record
from fedtrail.protocol.tasks import PURPOSES
from fedtrail.protocol.verdicts import Reason

_PATIENCE = 5.0
_LONGEST_PAUSE = 3600.0
_MAX_KEYRING_BYTES = 16 << 20
_THREADS = 8
_PAUSE_AFTER_THREE_TRIES = 4.0

log = logging.getLogger(__name__)


@dataclass
class Auditor:
    """Saves each checkpoint, and pins all content. It needs no key, and reads nothing sealed."""

    chain: Chain
    kubo: Kubo
    save: Callable[[Checkpoint], None]
    _count: int = 0
    _wanted: dict[Record, tuple[float, float]] = field(default_factory=dict)  # next try, pause

    @property
    def due(self) -> list[Record]:
        """The records whose content is not pinned yet, and has not just failed to come."""
        return [record for record, (at, _) in self._wanted.items() if at <= time.monotonic()]

    def missing(self, task: int) -> list[Record] | None:
        """The task's records whose content would not come; None while some still may."""
        pauses = {r: pause for r, (_, pause) in self._wanted.items() if r.task == task}
        tried = all(pause >= _PAUSE_AFTER_THREE_TRIES for pause in pauses.values())
        return list(pauses) if tried and self._count == len(self.chain.ledger.entries) else None

    def step(self) -> bool:
        """Catch up with the ledger. Returns whether there was anything to do."""
        ledger = self.chain.ledger
        if (count := len(ledger.entries)) > self._count:
            self.save(ledger.checkpoint)
            new = (ledger.records[index] for index in range(self._count, count))
            self._wanted |= {record: (0.0, 0.5) for record in new if self._is_evidence(record)}
            self._count = count
        if not (due := self.due[: 8 * _THREADS]):
            return False
        with ThreadPoolExecutor(_THREADS) as pool:
            pinned = sum(pool.map(self._pin, due))
        log.info(
            "pinned %d more, %d to come; checkpoint at %d records", pinned, len(self._wanted), count
        )
        return True

    def _is_evidence(self, record: Record) -> bool:
        if record.kind in PURPOSES:
            return public_reason(self.chain.ledger, record) not in (Reason.EMPTY, Reason.OVERSIZED)
        if record.kind in (Kind.CHANNEL, Kind.SHARE):
            return record.size <= _MAX_KEYRING_BYTES
        return record.kind is Kind.PUBLISH and record.size <= MAX_RELEASE_BYTES

    def _pin(self, record: Record) -> bool:
        try:
            self.kubo.keep(record.cid, record.size, _PATIENCE)
        except Unavailable:
            pause = min(2 * self._wanted[record][1], _LONGEST_PAUSE)
            self._wanted[record] = time.monotonic() + pause, pause
            log.warning("nobody serves %s of record %d yet", cid_text(record.cid), record.index)
            return False
        del self._wanted[record]
        return True
