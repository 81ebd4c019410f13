"""A client for Kubo's RPC that trusts no byte and waits for nothing without a limit."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import urlencode

from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError

from fedtrail.documents import parse_json
from fedtrail.errors import FedtrailError, TransientError, Unavailable
from fedtrail.ipfs.cids import cid_text
from fedtrail.ipfs.unixfs import ADD_OPTIONS, Hashed
from fedtrail.streams import Chunk
from fedtrail.web import Http, arriving

PATIENCE = 30.0  # Seconds without a byte, after which content counts as unavailable.
_SLOWEST_BYTES_PER_SECOND = 250_000
_ADD_SECONDS = 300.0
_CAT_BYTES = 32 << 10  # `cat` answers in pieces of 4 KiB, which is slow for more than a few.


class Kubo:
    """One Kubo node."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = Http(url, headers)
        self._pinned: set[bytes] = set()

    def close(self) -> None:
        self._http.close()

    def add(self, content: Iterable[Chunk]) -> tuple[bytes, int]:
        """Store and pin a file, as a stream. Returns its CID, worked out here, and its size."""
        hashed, boundary = Hashed(content), secrets.token_hex(16)

        def body() -> Iterator[Chunk]:
            yield (
                f'--{boundary}\r\nContent-Disposition: form-data; name="file"\r\n'
                "Content-Type: application/octet-stream\r\n\r\n"
            ).encode()
            try:
                yield from hashed
            except OSError as error:  # It would be taken for the connection's.
                raise FedtrailError(f"{error.filename} cannot be read: {error.strerror}.") from None
            yield f"\r\n--{boundary}--\r\n".encode()

        query = ADD_OPTIONS | {"pin": "true", "quieter": "true"}
        form = cast(Iterator[bytes], body()), f"multipart/form-data; boundary={boundary}"
        done, answer = self._ask("add", query, _ADD_SECONDS, *form)
        # Kubo names the root only after it has pinned it; a failure shows as its absence.
        if not done or cid_text(hashed.cid) not in answer:
            raise TransientError(f"Kubo at {self.url} did not store the file: {answer[:300]}")
        self._pinned.add(hashed.cid)
        return hashed.cid, hashed.size

    def stream(self, cid: bytes, size: int, patience: float = PATIENCE) -> Iterator[Chunk]:
        """A file's bytes. They match the CID, and are pinned, once the iterator has ended.

        Kubo reports corrupt and truncated content only in a trailer, after a 200, so the CID is
        worked out again from what arrived. A missing CID would hang, so it raises `Unavailable`.
        """
        limit = patience + size / _SLOWEST_BYTES_PER_SECOND
        give_up, name = time.monotonic() + limit, cid_text(cid)

        def limited(response: BaseHTTPResponse) -> Iterator[bytes]:
            if response.status != 200:
                raise Unavailable(f"no IPFS node serves {name}")
            received = 0
            try:
                for chunk in arriving(response):
                    if (received := received + len(chunk)) > size:
                        raise Unavailable(f"more bytes are served for {name} than its record says")
                    if time.monotonic() > give_up:
                        raise Unavailable(f"{name} arrives too slowly")
                    yield chunk
            except ProtocolError:
                # The gateway breaks off at a block that it cannot get, and so does a dying node.
                self.call("version")

        try:
            with self._get(name, size, patience) as response:
                yield from (hashed := Hashed(limited(response)))
        except _Stalled:
            raise Unavailable(f"no IPFS node served {name} within {patience:.0f} s") from None
        if (hashed.cid, hashed.size) != (cid, size):
            raise Unavailable(f"the bytes served for {name} do not match it")
        self._pin(cid, limit)

    def keep(self, cid: bytes, size: int, patience: float = PATIENCE) -> None:
        """Make sure that this node holds and pins a file."""
        if not self._is_pinned(cid):
            # Read first: pinning alone would fetch however much the CID links to.
            for _ in self.stream(cid, size, patience):
                pass

    def call(self, command: str, **arguments: str) -> Any:
        """Any other command that answers with one JSON value."""
        done, answer = self._ask(command, arguments)
        if not (done and answer):
            raise TransientError(f"Kubo at {self.url} refused {command}: {answer[:300]}")
        return parse_json(answer, object)

    def _is_pinned(self, cid: bytes) -> bool:
        if cid not in self._pinned:
            done, answer = self._ask("pin/ls", {"arg": cid_text(cid), "type": "recursive"})
            if done and cid_text(cid) in answer:
                self._pinned.add(cid)
        return cid in self._pinned

    def _pin(self, cid: bytes, seconds: float) -> None:
        if not self._is_pinned(cid):  # Pinning what is pinned reads all of it again.
            done, answer = self._ask("pin/add", {"arg": cid_text(cid)}, seconds)
            if not done or cid_text(cid) not in answer:
                raise TransientError(f"Kubo did not pin {cid_text(cid)}: {answer[:300]}")
            self._pinned.add(cid)

    def _ask(
        self, command: str, query: dict[str, str], seconds: float = PATIENCE, *body: Any
    ) -> tuple[bool, str]:
        """Whether a command succeeded, and its answer."""
        with self._post(command, query, seconds, *body) as response:
            return response.status == 200, response.read().decode(errors="replace")

    @contextmanager
    def _get(self, name: str, size: int, patience: float) -> Iterator[BaseHTTPResponse]:
        if size > _CAT_BYTES:
            with self._request("GET", f"ipfs/{name}", patience) as response:
                if not 400 <= response.status < 500:  # Else this node has no gateway at this port.
                    yield response
                    return
        with self._post("cat", {"arg": name, "length": str(size + 1)}, patience) as response:
            yield response

    @contextmanager
    def _post(
        self, command: str, query: dict[str, str], seconds: float, *body: Any
    ) -> Iterator[BaseHTTPResponse]:
        with self._request("POST", f"api/v0/{command}?{urlencode(query)}", seconds, *body) as reply:
            if reply.status in (401, 403):
                raise FedtrailError(f"Kubo at {self.url} refused this token for its RPC.")
            yield reply

    @contextmanager
    def _request(
        self, method: str, path: str, seconds: float, *body: Any
    ) -> Iterator[BaseHTTPResponse]:
        try:
            with self._http.request(method, path, seconds, *body) as reply:
                yield reply
        except ReadTimeoutError:
            raise _Stalled(f"Kubo at {self.url} did not answer in {seconds:.0f} s.") from None
        except HTTPError as error:
            raise TransientError(
                f"Kubo at {self.url} does not answer ({error.__cause__ or error}). "
                "`fedtrail up` starts a local one."
            ) from None


class _Stalled(TransientError):
    pass
