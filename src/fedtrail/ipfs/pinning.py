"""Pinning files in the background, so that one author's missing files do not delay another's."""

import heapq
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice

from fedtrail.errors import Unavailable
from fedtrail.ipfs.kubo import Kubo
from fedtrail.protocol.records import Record
from fedtrail.support.retry import backoff

_SHORT_IDLE_TIMEOUT = 5.0
# A queue may start a fetch while fewer than this many run in all.
_THREADS_IF_IDLE = 64  # It has none running.
_THREADS_IF_FAILING = 32  # It has none running, and its last one failed.
_THREADS_IF_BUSY = 8
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 3600.0
_PREFETCH_AFTER = 1.0  # Content that is served has mostly been read by then.


@dataclass
class _Queue:
    waiting: list[tuple[float, int, Record]] = field(default_factory=list)  # A heap, by next try.
    running: int = 0
    failing: bool = False
    paused_until: float = 0.0
    last_start: float = 0.0

    @property
    def next_try(self) -> float:
        return max(self.waiting[0][0], self.paused_until)

    @property
    def thread_limit(self) -> int:
        if self.running:
            return _THREADS_IF_BUSY
        return _THREADS_IF_FAILING if self.failing else _THREADS_IF_IDLE


class Pinner:
    """Pins records' content until it is closed, and tries again at growing intervals.

    Each record waits in a named queue. Queues take turns, and a queue whose content comes always
    finds a thread, unless 32 others are each in the middle of a transfer. `on_error` is called on
    the fetching thread after each try that fails.
    """

    def __init__(
        self, kubo: Kubo, on_error: Callable[[Record, Exception], None] = lambda *_: None
    ) -> None:
        self._kubo, self._on_error = kubo, on_error
        self._queues: dict[Hashable, _Queue] = {}
        self._misses: dict[Record, int] = {}
        self._changed = threading.Condition()
        self._closed = False
        threading.Thread(target=self._dispatch, daemon=True).start()

    def close(self) -> None:
        """Start no more fetches. Those that run are not waited for."""
        with self._changed:
            self._closed = True
            self._changed.notify()

    def add(self, record: Record, queue: Hashable, delay: float = 0.0) -> None:
        """Queue a new record. Without a delay, it comes before its queue's retries."""
        with self._changed:
            self._misses[record] = 0
            entry = time.monotonic() + delay if delay else 0.0, record.index, record
            heapq.heappush(self._queues.setdefault(queue, _Queue()).waiting, entry)
            self._changed.notify()

    def pending(self) -> dict[Record, int]:
        """The records whose content is not pinned yet, and how often nobody has served it."""
        with self._changed:
            return self._misses.copy()

    def _dispatch(self) -> None:
        # No thread starts while Python exits.
        with suppress(RuntimeError), self._changed:
            while not self._closed:
                now, running = time.monotonic(), sum(q.running for q in self._queues.values())
                ready = [q for q in self._queues.values() if q.waiting and running < q.thread_limit]
                if due := [queue for queue in ready if queue.next_try <= now]:
                    queue = min(due, key=lambda q: (q.running, q.last_start))
                    record = heapq.heappop(queue.waiting)[2]
                    queue.running, queue.last_start = queue.running + 1, now
                    threading.Thread(target=self._pin, args=(queue, record), daemon=True).start()
                else:
                    self._changed.wait(min((q.next_try - now for q in ready), default=None))

    def _pin(self, queue: _Queue, record: Record) -> None:
        failure = None
        try:
            self._kubo.keep(record.cid, record.size, _SHORT_IDLE_TIMEOUT)
        except Exception as error:  # Whatever it is, the record must go back into its queue.
            failure = error
        with self._changed:
            queue.running, queue.failing = queue.running - 1, failure is not None
            if failure is None:
                del self._misses[record]
            else:
                if isinstance(failure, Unavailable):  # Any other fault is this node's own.
                    self._misses[record] += 1
                pauses = islice(backoff(_FIRST_PAUSE, _LONGEST_PAUSE), self._misses[record])
                now, pause = time.monotonic(), max(pauses, default=_FIRST_PAUSE)
                heapq.heappush(queue.waiting, (now + pause, record.index, record))
                queue.paused_until = now + _FIRST_PAUSE  # A try can fail at once.
            self._changed.notify()
        if failure is not None:
            self._on_error(record, failure)


@contextmanager
def prefetching(kubo: Kubo, records: Iterable[Record]) -> Iterator[None]:
    """Fetch every author's content side by side, while the block reads the records in order."""
    with closing(Pinner(kubo)) as pinner:
        for record in records:
            pinner.add(record, record.author, _PREFETCH_AFTER)
        yield
