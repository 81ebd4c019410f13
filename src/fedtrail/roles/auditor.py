"""The auditor as a running role: it keeps the evidence, so that it outlives its authors."""

import logging
from collections.abc import Callable

from fedtrail.chain.client import Chain
from fedtrail.errors import TransientError, Unavailable
from fedtrail.fl.review import public_reason
from fedtrail.ipfs.kubo import Kubo
from fedtrail.ipfs.pinning import Pinner
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.reader import MAX_RELEASE_BYTES
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import CHANNELS
from fedtrail.protocol.verdicts import Reason

_MAX_KEYRING_BYTES = 16 << 20
_TRIES = 3  # After which content counts as missing, though it is still asked for.

log = logging.getLogger(__name__)


class Auditor:
    """Saves each checkpoint, and pins the content of the records that are `wanted`.

    It needs no key, and reads nothing sealed. Pinning goes on in the background until it is closed.
    """

    def __init__(
        self,
        chain: Chain,
        kubo: Kubo,
        save: Callable[[Checkpoint], None],
        wanted: Callable[[Record], bool] = lambda record: True,
    ) -> None:
        self._ledger, self._save, self._wanted = chain.ledger, save, wanted
        self._pinner = Pinner(kubo, self._note_failure)
        self._count = 0  # Of the ledger's records that have been looked at.
        self._logged = 0, 0
        self._node_error: Exception | None = None

    def close(self) -> None:
        self._pinner.close()

    def missing(self) -> list[Record] | None:
        """The records whose content would not come; None while some still may."""
        misses = self._pinner.pending()
        tried = all(count >= _TRIES for count in misses.values())
        return list(misses) if tried and self._count == len(self._ledger.entries) else None

    def step(self) -> None:
        """Catch up with the ledger. It never waits for content."""
        ledger = self._ledger
        if (count := len(ledger.entries)) > self._count:
            self._save(ledger.checkpoint)
            for record in (ledger.records[index] for index in range(self._count, count)):
                if self._is_evidence(record) and self._wanted(record):
                    self._pinner.add(record, self._queue_of(record))
            self._count = count
        if (state := (len(self._pinner.pending()), count)) != self._logged:
            log.info("content still to pin: %d; checkpoint at %d records", *state)
            self._logged = state
        error, self._node_error = self._node_error, None
        if isinstance(error, TransientError):
            log.warning("%s (retrying)", error)
        elif error:
            raise error

    def _is_evidence(self, record: Record) -> bool:
        if record.kind in CHANNELS:
            return public_reason(self._ledger, record) not in (Reason.EMPTY, Reason.OVERSIZED)
        if record.kind in (Kind.CHANNEL, Kind.SHARE):
            return record.size <= _MAX_KEYRING_BYTES
        return record.kind is Kind.PUBLISH and record.size <= MAX_RELEASE_BYTES

    def _queue_of(self, record: Record) -> tuple[int, str]:
        """A member can add releases and own tasks at will. Others' tasks do not wait for those."""
        if record.kind in (Kind.PUBLISH, Kind.SHARE):
            return record.author, "releases"
        is_own = self._ledger.tasks[record.task].issuer == record.author
        return record.author, "own tasks" if is_own else "others' tasks"

    def _note_failure(self, record: Record, error: Exception) -> None:
        if isinstance(error, Unavailable):
            author = self._ledger.members.name(record.author)
            name = cid_text(record.cid)
            log.warning("nobody serves %s of record %d, by %s, yet", name, record.index, author)
        else:
            self._node_error = error
