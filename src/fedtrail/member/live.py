"""Evidence from the live chain, with content from this home's Kubo node."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, lru_cache
from pathlib import Path

from fedtrail.audit.evidence import Evidence, unread
from fedtrail.audit.verifier import replay
from fedtrail.audit.verifier.findings import Finding
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.log_reader import ChainRewritten, LogReader
from fedtrail.chain.pointer import deployment_at
from fedtrail.chain.rpc import ChainRpc
from fedtrail.errors import Unavailable
from fedtrail.ipfs.kubo import Kubo
from fedtrail.member.home import Home
from fedtrail.member.peers import connect
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import RawRecord, Record
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.streams import Chunk

_SMALL_BYTES = 128 << 10  # Below this, a request costs more than its bytes.
_BATCH_FILES = 128
_BATCHES_HELD = 4
_SHORT_IDLE_TIMEOUT = 5.0

log = logging.getLogger(__name__)

_File = tuple[bytes, int]  # CID and size


@contextmanager
def public_evidence(url: str, registry: str) -> Iterator[Evidence]:
    """The history of the registry at this address, which anyone can read. It has no content."""
    with closing(ChainRpc(url)) as rpc:
        ledger, broken = _history(rpc, deployment_at(rpc, registry), None, ())
    yield Evidence(ledger, unread, [], broken)


@contextmanager
def live_evidence(home: Home) -> Iterator[Evidence]:
    """The whole history of this home's deployment, which must hold all that the home has seen."""
    deployment = home.deployment()
    # Read before the chain, since this home's roles keep moving them on.
    known = home.seen_checkpoint(deployment.domain), home.saved_checkpoint(deployment.domain)
    with ExitStack() as stack:
        rpc = stack.enter_context(closing(ChainRpc(deployment.rpc)))
        ledger, broken = _history(rpc, deployment, home.log_cache(deployment.domain), known)
        if deployment.format < NEWEST and not broken:
            ledger = home.ledger()  # With any successor's records, such as a later recall.

        @cache  # Lineage reads no content, and so needs no node.
        def content() -> LiveContent:
            connect(home, ledger)
            return LiveContent(stack.enter_context(home.node().client()), evidence.content)

        evidence = Evidence(ledger, lambda record: content().fetch(record), [], broken)
        yield evidence


def _history(
    rpc: ChainRpc, deployment: Deployment, logs: Path | None, known: Iterable[Checkpoint | None]
) -> tuple[Ledger, list[Finding]]:
    entries, causes = list[RawRecord](), []
    try:
        entries = LogReader(rpc, deployment, logs).read()
    except ChainRewritten as error:
        causes.append(str(error))
    ledger, broken = replay(deployment.new_ledger(), entries)
    causes += [
        f"the chain no longer shows the history {checkpoint}, which this home saw"
        for checkpoint in known
        if checkpoint and not ledger.extends(checkpoint)
    ]
    return ledger, [Finding("rewritten_chain", cause) for cause in causes[:1]] + broken


class LiveContent:
    """Fetches the `wanted` records' small files in batches.

    Once one file is lost, it asks for all the others side by side, so that their waits overlap.
    """

    def __init__(self, kubo: Kubo, wanted: Sequence[Record]) -> None:
        self._kubo, self._wanted = kubo, {(r.cid, r.size) for r in wanted}
        self._small = list(dict.fromkeys((r.cid, r.size) for r in wanted if r.size <= _SMALL_BYTES))
        self._batch_of = {file: at // _BATCH_FILES for at, file in enumerate(self._small)}
        self._batch = lru_cache(_BATCHES_HELD)(self._read_batch)
        self._lost: dict[_File, str] = {}

    def fetch(self, record: Record) -> Iterable[Chunk]:
        """The record's stored bytes, checked against its CID either way."""
        file = record.cid, record.size
        batch = self._batch(self._batch_of[file]) if file in self._batch_of else {}
        return [batch[file]] if file in batch else self._stream(file)

    def _read_batch(self, number: int) -> dict[_File, bytes]:
        files = self._small[number * _BATCH_FILES :][:_BATCH_FILES]
        files = [file for file in files if file not in self._lost]
        try:
            return dict(zip(files, self._kubo.read_many(files, _SHORT_IDLE_TIMEOUT), strict=True))
        except Unavailable:
            return {}  # Asking for each by itself shows which are lacking.

    def _stream(self, file: _File) -> Iterator[Chunk]:
        if file in self._lost:
            raise Unavailable(self._lost[file])
        # By the end of one full wait, every node that could answer has been reached.
        idle_timeout = [_SHORT_IDLE_TIMEOUT] if self._lost else []
        try:
            yield from self._kubo.stream(*file, *idle_timeout)
        except Unavailable as error:
            self._give_up(file, str(error))
            if len(self._lost) == 1:
                self._find_other_lost(self._wanted - {file})
            raise

    def _find_other_lost(self, files: set[_File]) -> None:
        unserved = self._kubo.unserved((cid for cid, _ in files), _SHORT_IDLE_TIMEOUT)
        for file in sorted(file for file in files if file[0] in unserved):
            self._give_up(file, f"no IPFS node serves {cid_text(file[0])}")

    def _give_up(self, file: _File, cause: str) -> None:
        log.warning("Going on without %s: %s.", cid_text(file[0]), cause)
        self._lost[file] = cause
