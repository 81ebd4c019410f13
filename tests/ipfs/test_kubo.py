import socket
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from fedtrail.errors import FedtrailError, TransientError, Unavailable
from fedtrail.ipfs import unixfs
from fedtrail.ipfs.cids import RAW, cid_of, cid_text, parse_cid
from fedtrail.ipfs.kubo import Kubo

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
            list(kubo.stream(*wanted, patience=1))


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
            self.send_response(200)
            self.end_headers()
            try:
                for piece in pieces:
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
        for chunk in kubo.stream(cid_of(b"content!", RAW), 8, patience=0.5):
            received += len(chunk)
    assert received <= 8
