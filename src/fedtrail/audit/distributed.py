"""Checking an audit's rounds on an executor: a pool of processes, or a Dask cluster."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedtrail.audit.verifier import replay
from fedtrail.audit.verifier.findings import Tally
from fedtrail.audit.verifier.rounds import check_round
from fedtrail.audit.verifier.scope import round_content
from fedtrail.audit.verifier.tasks import CheckRounds
from fedtrail.errors import FedtrailError
from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.ledger import Ledger, Predecessor
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.records import RawRecord, Record
from fedtrail.protocol.tasks import Round

_PARTS = 8  # Each part replays the history, so rounds travel in groups.
_PART_BYTES = 128 << 20
_IN_FLIGHT_BYTES = 1 << 30


@dataclass
class _Part:
    """Rounds, with their content and channel keys. The auditor's own key never travels."""

    domain: Domain
    predecessor: Predecessor | None
    entries: list[RawRecord]
    task: int
    rounds: list[int]
    content: dict[tuple[bytes, int], bytes]
    channel_keys: dict[int, bytes]


def spread_rounds(executor: Executor) -> CheckRounds:
    """What `verify` takes in order to check rounds on the executor, with the same outcome."""

    def check(reader: Reader, rounds: Sequence[Round]) -> Iterator[Tally]:
        pending: deque[tuple[Future[list[Tally]], int]] = deque()
        for group, size in _groups(reader, rounds):
            if part := size <= _IN_FLIGHT_BYTES and _pack(reader, group):
                pending.append((executor.submit(_check, part), size))
            while pending and (not part or sum(held for _, held in pending) > _IN_FLIGHT_BYTES):
                yield from pending.popleft()[0].result()
            if not part:
                yield from (check_round(reader, round_) for round_ in group)
        for future, _ in pending:
            yield from future.result()

    return check


def _groups(reader: Reader, rounds: Sequence[Round]) -> Iterator[tuple[list[Round], int]]:
    group, size = [], 0
    for round_ in rounds:
        group.append(round_)
        size += sum(record.size for record in _content(reader, round_))
        if size >= _PART_BYTES or len(group) * _PARTS >= len(rounds) or round_ is rounds[-1]:
            yield group, size
            group, size = [], 0


def _content(reader: Reader, round_: Round) -> list[Record]:
    return [round_.base, *round_content(reader.ledger, round_)]


def _pack(reader: Reader, rounds: list[Round]) -> _Part | None:
    """None if a key or content is lacking: such rounds are checked here, which says why."""
    ledger = reader.ledger
    records = [record for round_ in rounds for record in _content(reader, round_)]
    task = ledger.tasks[records[0].task]
    channels = {channel for record in records if (channel := task.channel_of(record))}
    with suppress(FedtrailError):
        keys = {c.index: reader.channel_key(c).private_bytes_raw() for c in channels}
        records += (source for round_ in rounds for source in reader.sources(round_.base))
        content = {(r.cid, r.size): b"".join(reader.fetch(r)) for r in set(records)}
        return _Part(
            ledger.domain,
            ledger.predecessor,
            ledger.entries,
            task.id,
            [r.number for r in rounds],
            content,
            keys,
        )
    return None


def _check(part: _Part) -> list[Tally]:
    ledger, _ = replay(Ledger(part.domain, part.predecessor), part.entries)
    keys = {index: X25519PrivateKey.from_private_bytes(k) for index, k in part.channel_keys.items()}
    reader = Reader(ledger, [], lambda record: [part.content[record.cid, record.size]], keys)
    return [check_round(reader, ledger.tasks[part.task].rounds[n - 1]) for n in part.rounds]
