"""The order, limits and pauses of background pinning, on a node whose answers the tests choose."""

import threading
from contextlib import closing
from types import SimpleNamespace

from fedtrail.errors import TransientError, Unavailable
from fedtrail.ipfs import pinning
from fedtrail.ipfs.pinning import Pinner
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Record
from tests.devnet.calls import eventually


def record(index, cid):
    unsigned = {"time": 0, "domain": None, "signature": b"", "struct_hash": b"", "body": None}
    return Record(kind=Kind.PUBLISH, author=1, cid=cid, index=index, **unsigned)


def test_threads_are_bounded_and_failing_queues_leave_some_free(monkeypatch):
    release, running, missed = threading.Event(), [], set()

    def keep(cid, size, idle_timeout):
        if cid == b"served":
            return
        if cid in missed:  # Each queue's first try fails at once, and its later ones hang.
            running.append(cid)
            release.wait()
        missed.add(cid)
        raise Unavailable

    monkeypatch.setattr(pinning, "_FIRST_PAUSE", 0.01)
    with closing(Pinner(SimpleNamespace(keep=keep))) as pinner:
        with pinner._changed:  # All arrive at once.
            for index in range(100):
                pinner.add(record(index, b"%d" % index), queue=index)
        eventually(lambda: len(running) >= 32)
        pinner.add(honest := record(100, b"served"), queue="honest")
        eventually(lambda: honest not in pinner.pending())
        assert len(running) == 32
    release.set()


def test_pauses_double_and_only_missing_content_counts_as_a_miss(monkeypatch):
    answers, due, misses = [TransientError(), *[Unavailable()] * 4], [], []

    def keep(cid, size, idle_timeout):
        misses.append(pinner.pending()[wanted])
        if answers:
            raise answers.pop(0)

    def heappush(heap, entry):  # Notes the pause, and skips it.
        due.append(entry[0])
        heap.append((0.0, *entry[1:]))

    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(pinning, "time", clock)
    monkeypatch.setattr(pinning, "heapq", SimpleNamespace(heappush=heappush, heappop=list.pop))
    monkeypatch.setattr(pinning._Queue, "next_try", 0.0)
    with closing(Pinner(SimpleNamespace(keep=keep))) as pinner:
        pinner.add(wanted := record(0, b"late"), queue=1)
        eventually(lambda: not pinner.pending())
    assert (due, misses) == ([0, 1, 1, 2, 4, 8], [0, 0, 1, 2, 3, 4])
