import resource
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx
import numpy as np
import psutil
import pytest

from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.errors import FedtrailError, InputError, TransientError, Unavailable
from fedtrail.ipfs import unixfs
from fedtrail.ipfs.kubo import Kubo
from fedtrail.ipfs.swarm import connect_peers, new_swarm_key, swarm_addresses
from fedtrail.protocol.cids import RAW, cid_of, cid_text, parse_cid
from tests.devnet.calls import eventually

MIB = 1 << 20


@pytest.fixture
def kubo(kubo_node):
    with closing(Kubo(kubo_node.url, kubo_node.token)) as client:
        yield client


def noise(size):
    return np.random.default_rng(size).bytes(size)


@pytest.mark.parametrize("size", [0, 1, MIB, MIB + 1, 3 * MIB])
def test_file_is_pinned_under_the_cid_that_was_worked_out_here(kubo, size):
    cid, stored = kubo.add([noise(size)])
    assert (stored, b"".join(kubo.stream(cid, size))) == (size, noise(size))
    assert cid_text(cid) in kubo.call("pin/ls", arg=cid_text(cid))["Keys"]
    assert parse_cid(cid_text(cid)) == cid


@pytest.mark.parametrize("leaves", [174, 175, 174 * 2 + 1])
def test_trees_of_more_than_one_level_match_kubos(kubo, monkeypatch, leaves):
    monkeypatch.setattr(unixfs, "LEAF_BYTES", 16)
    monkeypatch.setitem(unixfs.ADD_OPTIONS, "chunker", "size-16")
    cid, size = kubo.add([noise(16 * leaves)])
    assert b"".join(kubo.stream(cid, size)) == noise(16 * leaves)


def test_reader_pins_what_it_has_read(kubo, kubo_node):
    cid, size = kubo.add([noise(77)])
    kubo.call("pin/rm", arg=cid_text(cid))
    with closing(Kubo(kubo_node.url, kubo_node.token)) as reader:
        reader.keep(cid, size)
    assert cid_text(cid) in kubo.call("pin/ls", arg=cid_text(cid))["Keys"]


def test_missing_content_and_a_wrong_size_are_unavailable(kubo):
    cid, size = kubo.add([noise(50)])
    for wanted in ((cid_of(b"nobody has this", RAW), 15), (cid, size - 1), (cid, size + 1)):
        with pytest.raises(Unavailable):
            list(kubo.stream(*wanted, idle_timeout=1))


def test_slow_reader_does_not_make_content_unavailable(kubo, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 3600 * len(leaves))
    stored, leaves = kubo.add([noise(3 * MIB)]), []
    monkeypatch.setattr("fedtrail.ipfs.kubo.time", clock)
    for leaf in kubo.stream(*stored):
        leaves.append(leaf)
    assert b"".join(leaves) == noise(3 * MIB)


def test_many_small_files_come_in_one_request_checked_and_pinned(kubo, kubo_node):
    contents = [noise(size) for size in (21, 0, 22, 21, 300_000)]
    files = [kubo.add([content]) for content in contents]
    kubo.call("pin/rm", arg=(unpinned := cid_text(files[2][0])))
    with closing(Kubo(kubo_node.url, kubo_node.token)) as reader:
        assert reader.read_many(files) == contents
    assert unpinned in kubo.call("pin/ls", arg=unpinned)["Keys"]
    for wrong in ([files[0], (cid_of(b"absent", RAW), 6)], [(files[0][0], 22), (files[2][0], 21)]):
        with pytest.raises(Unavailable):
            kubo.read_many(wrong, idle_timeout=1)


def test_content_is_not_served_without_the_token(kubo, kubo_node):
    name = cid_text(kubo.add([noise(MIB)])[0])
    with httpx.Client(base_url=kubo_node.url, trust_env=False) as stranger:
        assert stranger.get(f"/ipfs/{name}").status_code == 404
        assert stranger.post(f"/api/v0/cat?arg={name}").status_code == 403


def test_interrupted_add_frees_its_blocks_but_none_of_a_pinned_file(kubo):
    pinned, fresh = noise(2 * MIB + 1), noise(24 * MIB)
    stored, first = kubo.add([pinned]), cid_text(cid_of(fresh[:MIB], RAW))

    def interrupted():
        yield from (pinned[: 2 * MIB], fresh)
        eventually(lambda: holds(kubo, first))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kubo.add(interrupted())
    assert not holds(kubo, first)
    assert b"".join(kubo.stream(*stored)) == pinned


def holds(kubo, name):
    with suppress(TransientError):
        return kubo.call("block/stat", arg=name)


def test_node_that_cannot_write_blames_itself_and_not_the_content():
    key = new_swarm_key()
    with throwaway_kubo(key) as author, throwaway_kubo(key) as full:
        assert connect_peers(full, swarm_addresses(author)) == []
        stored = Kubo(author.url, author.token).add([noise(3 * MIB)])
        reader, process = Kubo(full.url, full.token), psutil.Process(full.pid)
        with pytest.raises(Unavailable):  # Having passed the test of its disk once proves nothing.
            list(reader.stream(cid_of(b"nowhere", RAW), 7, idle_timeout=0.1))
        process.rlimit(resource.RLIMIT_FSIZE, (MIB // 2, resource.RLIM_INFINITY))
        with pytest.raises(TransientError, match=r"file too large\. Check the disk") as caught:
            list(reader.stream(*stored))
        assert not isinstance(caught.value, Unavailable)


def test_node_that_prefers_another_layout_still_stores_ours(kubo):
    kubo._rpc.ask("config", {"arg": ["Import.UnixFSDAGLayout", "trickle"]}, 60)
    try:
        assert b"".join(kubo.stream(*kubo.add([noise(2 * MIB)]))) == noise(2 * MIB)
    finally:
        kubo._rpc.ask("config", {"arg": ["Import.UnixFSDAGLayout", "balanced"]}, 60)


def test_password_in_the_address_stays_out_of_messages(kubo_node):
    with pytest.raises(FedtrailError, match="refused this token") as caught:
        Kubo(kubo_node.url.replace("//", "//ann:hunter2@"), kubo_node.token).call("version")
    assert "hunter2" not in str(caught.value)
    with pytest.raises(InputError, match="line break"):
        Kubo(kubo_node.url, kubo_node.token + "\n")


def test_wrong_token_and_dead_node_are_told_apart_from_missing_content(kubo_node):
    with pytest.raises(FedtrailError, match="refused this token"):
        Kubo(kubo_node.url, "wrong").add([b"x"])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(TransientError, match="does not answer") as caught:
            list(Kubo(f"http://127.0.0.1:{unused.getsockname()[1]}").stream(cid_of(b"", RAW), 0))
    assert not isinstance(caught.value, Unavailable)


@contextmanager
def lying_node(pieces):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = pieces
            if "/block/" in self.path:  # It stores rightly, so the content is what is at fault.
                parts = []
                while "/put" in self.path and (size := int(self.rfile.readline(), 16)):
                    parts.append(self.rfile.read(size + 2)[:size])
                answer = [cid_text(cid_of(part, RAW)).encode() for part in parts]
            self.send_response(200)
            self.end_headers()
            try:
                for piece in answer:
                    self.wfile.write(piece)
            except OSError:
                pass

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield Kubo(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


def slowly(pieces, pause):
    for piece in pieces:
        time.sleep(pause)
        yield piece


@pytest.mark.parametrize(
    "pieces",
    [
        lambda: [b"content?"],
        lambda: [b"conte"],
        lambda: iter(lambda: bytes(MIB), None),
        lambda: slowly([b"content!"], 2),
        lambda: slowly(iter(lambda: b"c", None), 0.1),
    ],
    ids=["altered", "truncated", "endless", "silent", "dripping"],
)
def test_node_that_answers_200_is_not_believed_or_waited_for(pieces):
    received = 0
    with lying_node(pieces()) as kubo, pytest.raises(Unavailable):
        for chunk in kubo.stream(cid_of(b"content!", RAW), 8, idle_timeout=0.5):
            received += len(chunk)
    assert received <= 8
