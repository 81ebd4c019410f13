"""The `Recorded` events of a deployment: as a node gives them, and as a home keeps them."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from fedtrail.chain.rpc import RpcError
from fedtrail.protocol.eip712 import keccak
from fedtrail.protocol.records import RawRecord, fold

TOPIC = "0x" + keccak(b"Recorded(bytes32,bytes)").hex()  # The same in every version.
# The table's name holds the format's version.
_TABLE = """CREATE TABLE IF NOT EXISTS logs_1
    (position INTEGER PRIMARY KEY, block INTEGER, head BLOB, raw BLOB, tx BLOB)"""

log = logging.getLogger(__name__)


class Log(NamedTuple):
    """One `Recorded` event."""

    block: int
    head: bytes
    entry: RawRecord

    def follows(self, head: bytes) -> bool:
        """Whether it is the record that comes next after `head`."""
        return fold(head, self.entry.raw) == self.head


def parse_logs(logs: Any) -> list[Log]:
    """The `Recorded` events among logs as JSON-RPC gives them."""
    parsed = []
    try:
        for item in (item for item in logs if item["topics"][:1] == [TOPIC]):
            data = bytes.fromhex(item["data"][2:])
            transaction = int(item["transactionHash"], 16).to_bytes(32)
            raw = data[96 : 96 + int.from_bytes(data[64:96])]  # head, offset, length, record
            parsed.append(Log(int(item["blockNumber"], 16), data[:32], RawRecord(raw, transaction)))
    except (KeyError, TypeError, ValueError, OverflowError):
        raise RpcError("eth_getLogs", "its answer is not a list of logs") from None
    return parsed


def cache_beside(head_file: Path) -> Path:
    """Where the logs are cached, given the file that keeps the last head seen."""
    return head_file.with_suffix(".cache")


def cached_logs(path: Path, head: bytes) -> list[Log]:
    """The logs in a cache, for as long as they follow from `head`. A damaged cache is short."""
    logs = []
    with suppress(sqlite3.Error, TypeError, ValueError), closing(sqlite3.connect(path)) as cache:
        for _, block, emitted, raw, tx in cache.execute("SELECT * FROM logs_1 ORDER BY position"):
            if not (cached := Log(int(block), emitted, RawRecord(raw, tx))).follows(head):
                break
            logs.append(cached)
            head = emitted
    return logs


def cache_logs(path: Path, position: int, logs: Sequence[Log]) -> None:
    """Add logs to a cache if it can be done at once: the chain can always give them again."""
    rows = [
        (number, block, head, entry.raw, entry.transaction)
        for number, (block, head, entry) in enumerate(logs, position)
    ]
    try:
        with closing(sqlite3.connect(path, timeout=0.1)) as cache, cache:
            cache.execute("PRAGMA synchronous = OFF")
            cache.execute(_TABLE)
            cache.executemany("REPLACE INTO logs_1 VALUES (?, ?, ?, ?, ?)", rows)
    except (sqlite3.OperationalError, OverflowError) as error:  # Busy, full or read-only.
        log.debug("%s was not brought up to date: %s", path, error)
    except sqlite3.DatabaseError:
        path.unlink(missing_ok=True)
