"""Files on a Kubo node. No byte is trusted, and nothing is waited for without a limit."""

import io
import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any, cast

from fedtrail.errors import FedtrailError, TransientError, Unavailable
from fedtrail.ipfs.rpc import KuboError, KuboRpc, KuboTimeout
from fedtrail.ipfs.unixfs import ADD_OPTIONS, LEAF_BYTES, Hashed, links_of, root_of
from fedtrail.protocol.cids import RAW, cid_of, cid_text, parse_cid
from fedtrail.support.documents import parse_json
from fedtrail.support.streams import Chunk, rechunk

IDLE_TIMEOUT = 30.0  # Seconds without a byte, after which content counts as unavailable.
_SLOWEST_BYTES_PER_SECOND = 250_000
_ADD_SECONDS = 300.0
_PROBE_THREADS = 64
_NODE_SECONDS = 2.0  # For a file's tree. After that, `stream` does the waiting.
_MAX_DEPTH = 2  # Of the tree of a model of 16 GiB.
_ROOT = re.compile(rb'"Hash":"(baf[a-z2-7]{56})"')
_CHECK_DISK = "Check the disk that it stores on."
_MAX_ARGUMENTS = 5000  # CIDs in one request, whose headers Go limits to 1 MiB.


@dataclass(frozen=True)
class KuboNode:
    """A node whose RPC at `url` + `/api/v0/…` needs the header `Authorization: Bearer token`."""

    url: str
    token: str = field(repr=False)
    pid: int

    def client(self) -> "closing[Kubo]":
        """A client of this node, for a `with` block."""
        return closing(Kubo(self.url, self.token))


class Kubo:
    """One Kubo node. `Unavailable` is about the content, any other error about this node."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self._rpc = KuboRpc(url, token)
        self.url = self._rpc.address
        self._pinned: set[bytes] = set()

    def close(self) -> None:
        self._rpc.close()

    def add(self, content: Iterable[Chunk]) -> tuple[bytes, int]:
        """Store and pin a file, as a stream. Returns its CID, worked out here, and its size."""
        hashed = Hashed(content)
        try:
            self._confirm_pins("add", self._add(hashed), [hashed.cid])
        except BaseException as error:
            raise self._failed_to_add(hashed, error) from None
        return hashed.cid, hashed.size

    def add_unhashed(self, content: Callable[[], Iterable[Chunk]]) -> tuple[bytes, int]:
        """`add`, for content that has a digest of its own, and so takes its CID from the node.

        `content` must give the same bytes each time.
        """
        sizes = []

        def counted() -> Iterator[Chunk]:
            for leaf in filter(None, rechunk(content(), LEAF_BYTES)):
                sizes.append(len(leaf))
                yield leaf

        try:
            if not (named := _ROOT.search(self._add(counted()))):
                raise KuboError(f"Kubo at {self.url} did not finish `add`.")
        except BaseException as error:
            for _ in islice(sent := Hashed(content()), len(sizes)):
                pass  # Only now are the leaves hashed, in order to remove them.
            raise self._failed_to_add(sent, error) from None
        self._pinned.add(cid := parse_cid(named[1].decode()))
        return cid, sum(sizes)

    def skim(self, cid: bytes, size: int, idle_timeout: float = IDLE_TIMEOUT) -> Iterator[Chunk]:
        """`stream`, for a caller that checks the content by a digest. No leaf is hashed here.

        The tree above the leaves is checked, which bounds what the pin fetches.
        """
        level, count = [cid], -(-size // LEAF_BYTES)
        with suppress(KuboError, KuboTimeout, ValueError):
            for _ in range(_MAX_DEPTH):
                if len(level) < count:
                    blocks = (self._block(node) for node in level)
                    level = [link for block in blocks for link in links_of(block)]
        if root_of(level, size) != cid:
            yield from self.stream(cid, size, idle_timeout)  # It says what is wrong.
            return
        yield from self._cat([cid], size, idle_timeout)
        self._pin([cid], _time_limit(size, idle_timeout))

    def stream(
        self, cid: bytes, size: int, idle_timeout: float = IDLE_TIMEOUT, until: float = math.inf
    ) -> Iterator[Chunk]:
        """A file's bytes. They match the CID, and are pinned, once the iterator has ended.

        A file that is still arriving at `until`, a `time.monotonic`, is unavailable.
        """
        hashed = Hashed(self._cat([cid], size, idle_timeout))
        try:
            for leaf in hashed:
                is_late = time.monotonic() > until and len(hashed.leaves) * LEAF_BYTES < size
                if is_late and not self._are_pinned([cid]):
                    raise Unavailable(f"{cid_text(cid)} did not arrive in time")
                yield leaf
        except KuboError:  # Most likely by a full disk, which half a file must not keep full.
            self._discard(hashed)
            raise
        _require_match(hashed, cid, size)
        self._pin([cid], _time_limit(size, idle_timeout))

    def read_many(
        self, files: Sequence[tuple[bytes, int]], idle_timeout: float = IDLE_TIMEOUT
    ) -> list[bytes]:
        """Small files, by CID and size, in one request: all checked and pinned, or an error."""
        if not files:
            return []
        cids, total = [cid for cid, _ in files], sum(size for _, size in files)
        joined = io.BytesIO(b"".join(self._cat(cids, total, idle_timeout)))
        contents = [joined.read(size) for _, size in files]
        for content, (cid, size) in zip(contents, files, strict=True):
            list(hashed := Hashed([content]))
            _require_match(hashed, cid, size)
        self._pin(cids, _time_limit(total, idle_timeout))
        return contents

    def keep(self, cid: bytes, size: int, idle_timeout: float = IDLE_TIMEOUT) -> None:
        """Make sure that this node holds and pins a file."""
        if not self._are_pinned([cid]):
            # Read first: pinning alone would fetch however much the CID links to.
            for _ in self.stream(cid, size, idle_timeout):
                pass

    def unserved(self, cids: Iterable[bytes], idle_timeout: float) -> set[bytes]:
        """The files whose first block no node gives. They are waited for side by side."""

        def is_unserved(cid: bytes) -> bool:
            with suppress(KuboError, KuboTimeout):
                self._rpc.ask("block/stat", {"arg": cid_text(cid)}, idle_timeout)
                return False
            return True

        asked, left = 0, list(set(cids))
        pool = ThreadPoolExecutor(_PROBE_THREADS)
        try:
            # On a slow link, a block may only have waited for the others that came.
            while left and len(left) != asked:
                asked, left = len(left), list(compress(left, pool.map(is_unserved, left)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if left:
            self._require_storage()
        return set(left)

    def call(self, command: str, timeout: float = IDLE_TIMEOUT, **query: Sequence[str]) -> Any:
        """Any other command that answers with one JSON value."""
        try:
            return parse_json(self._rpc.ask(command, query, timeout), object)
        except ValueError:
            raise KuboError(f"Kubo at {self.url} gave no JSON for `{command}`.") from None

    def succeeds(self, command: str, timeout: float, **query: Sequence[str]) -> bool:
        """Whether the node carries out a command within `timeout` seconds."""
        with suppress(TransientError):
            self.call(command, timeout, **query)
            return True
        return False

    def _add(self, leaves: Iterable[Chunk]) -> bytes:
        """The node's answer. It names the root only after it has pinned it."""

        def readable() -> Iterator[bytes]:
            try:
                yield from cast(Iterable[bytes], leaves)
            except OSError as error:  # It would be taken for the connection's.
                file = error.filename or "The file"
                raise FedtrailError(f"{file} cannot be read: {error.strerror}.") from None

        query = ADD_OPTIONS | {"pin": "true", "quieter": "true"}
        return self._rpc.ask("add", query, _ADD_SECONDS, readable())

    def _failed_to_add(self, sent: Hashed, error: BaseException) -> BaseException:
        self._discard(sent)
        return KuboError(f"{error} {_CHECK_DISK}") if isinstance(error, KuboError) else error

    def _block(self, cid: bytes) -> bytes:
        return self._rpc.ask("block/get", {"arg": cid_text(cid)}, _NODE_SECONDS)

    def _cat(self, cids: Sequence[bytes], size: int, idle_timeout: float) -> Iterator[bytes]:
        """The `size` bytes that the node gives for these files. A missing one would hang."""
        names = list(map(cid_text, cids))
        name = names[0] + (" and others" if names[1:] else "")
        give_up, missing = time.monotonic() + _time_limit(size, idle_timeout), size
        try:
            query = {"arg": names, "length": str(size + 1)}
            for chunk in self._rpc.download("cat", query, idle_timeout, size):
                if (missing := missing - len(chunk)) < 0:
                    raise Unavailable(f"more bytes are served for {name} than its record says")
                if time.monotonic() > give_up:
                    raise Unavailable(f"{name} arrives too slowly")
                paused = time.monotonic()
                yield chunk
                give_up += time.monotonic() - paused  # A slow reader is not a slow node.
            if not missing:
                return
            cause = f"no IPFS node serves all of {name}"
        except KuboError:
            cause = f"no IPFS node serves {name}"
        except KuboTimeout:
            cause = f"no IPFS node served {name} within {idle_timeout:.0f} s"
        # A dying node, or one with a full disk, breaks off in the same way, and its member must not
        # blame another for that. So the node has to show that it can still store a block.
        self._require_storage()
        raise Unavailable(cause)

    def _require_storage(self) -> None:
        block = os.urandom(LEAF_BYTES)  # One that the node already holds would not be written.
        name = cid_text(cid_of(block, RAW))
        try:
            if name.encode() not in self._rpc.ask("block/put", {}, IDLE_TIMEOUT, [block]):
                raise KuboError(f"Kubo at {self.url} did not finish `block/put`.")
        except KuboError as error:
            raise KuboError(f"{error} {_CHECK_DISK}") from None
        self._rpc.ask("block/rm", {"arg": name}, IDLE_TIMEOUT)

    def _are_pinned(self, cids: Sequence[bytes]) -> bool:
        if not self._pinned.issuperset(cids):
            query = {"arg": list(map(cid_text, cids)), "type": "recursive"}
            with suppress(KuboError):  # Its way of saying no.
                self._confirm_pins("pin/ls", self._rpc.ask("pin/ls", query, IDLE_TIMEOUT), cids)
        return self._pinned.issuperset(cids)

    def _pin(self, cids: Sequence[bytes], seconds: float) -> None:
        if not self._are_pinned(cids):  # Pinning what is pinned reads all of it again.
            answer = self._rpc.ask("pin/add", {"arg": list(map(cid_text, cids))}, seconds)
            self._confirm_pins("pin/add", answer, cids)

    def _confirm_pins(self, command: str, answer: bytes, cids: Sequence[bytes]) -> None:
        for name in map(cid_text, cids):
            if name.encode() not in answer:
                raise KuboError(f"Kubo at {self.url} did not finish `{command}` for {name}.")
        self._pinned.update(cids)

    def _discard(self, unfinished: Hashed) -> None:
        """Free the disk of a large file's leaves. Kubo keeps those that a pin needs."""
        if len(leaves := unfinished.leaves) > 1:
            with suppress(FedtrailError):
                for at in range(0, len(leaves), _MAX_ARGUMENTS):
                    names = list(map(cid_text, leaves[at : at + _MAX_ARGUMENTS]))
                    self._rpc.ask("block/rm", {"arg": names, "force": "true"}, IDLE_TIMEOUT)


def _time_limit(size: int, idle_timeout: float) -> float:
    return idle_timeout + size / _SLOWEST_BYTES_PER_SECOND


def _require_match(hashed: Hashed, cid: bytes, size: int) -> None:
    if (hashed.cid, hashed.size) != (cid, size):
        raise Unavailable(f"the bytes served for {cid_text(cid)} do not match it")
