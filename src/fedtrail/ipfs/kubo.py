"""A client for Kubo's RPC that trusts no byte and waits for nothing without a limit."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import httpx

from fedtrail.documents import parse_json
from fedtrail.errors import FedtrailError, TransientError, Unavailable
from fedtrail.ipfs.cids import cid_text
from fedtrail.ipfs.unixfs import ADD_OPTIONS, Hashed
from fedtrail.streams import Chunk
from fedtrail.web import http_client

PATIENCE = 30.0  # Seconds without a byte, after which content counts as unavailable.
_SLOWEST_BYTES_PER_SECOND = 250_000
_ADD_SECONDS = 300.0
_CAT_BYTES = 32 << 10  # `cat` answers in pieces of 4 KiB, which is slow for more than a few.


class Kubo:
    """One Kubo node."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = http_client(url, headers)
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
            yield from hashed
            yield f"\r\n--{boundary}--\r\n".encode()

        with self._post(
            "add",
            ADD_OPTIONS | {"pin": "true", "quieter": "true"},
            _ADD_SECONDS,
            content=cast(Iterator[bytes], body()),
            headers={"Content-Type": f"multipart/form-data; boundary={boundary}"},
        ) as response:
            answer = response.read().decode(errors="replace")
        # Kubo names the root only after it has pinned it; a failure shows as its absence.
        if response.is_error or cid_text(hashed.cid) not in answer:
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

        def arriving(response: httpx.Response) -> Iterator[bytes]:
            for chunk in response.iter_raw() if response.is_success else ():
                if response.num_bytes_downloaded > size:
                    raise Unavailable(f"more bytes are served for {name} than its record says")
                if time.monotonic() > give_up:
                    raise Unavailable(f"{name} arrives too slowly")
                yield chunk

        try:
            with self._get(name, size, patience) as response:
                yield from (hashed := Hashed(arriving(response)))
        except _Stalled:
            raise Unavailable(f"no IPFS node served {name} within {patience:.0f} s") from None
        if response.is_error:
            raise Unavailable(f"no IPFS node serves {name}")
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
        with self._post(command, arguments) as response:
            if response.read() and response.is_success:
                return parse_json(response.content, object)
            raise TransientError(f"Kubo at {self.url} refused {command}: {response.text[:300]}")

    def _is_pinned(self, cid: bytes) -> bool:
        if cid not in self._pinned:
            with self._post("pin/ls", {"arg": cid_text(cid), "type": "recursive"}) as response:
                if cid_text(cid).encode() in response.read() and response.is_success:
                    self._pinned.add(cid)
        return cid in self._pinned

    def _pin(self, cid: bytes, seconds: float) -> None:
        # Pinning what is pinned reads all of it again.
        if not self._is_pinned(cid):
            with self._post("pin/add", {"arg": cid_text(cid)}, seconds) as response:
                if cid_text(cid).encode() not in response.read() or response.is_error:
                    raise TransientError(f"Kubo did not pin {cid_text(cid)}: {response.text[:300]}")
            self._pinned.add(cid)

    @contextmanager
    def _get(self, name: str, size: int, patience: float) -> Iterator[httpx.Response]:
        if size > _CAT_BYTES:
            with self._request("GET", f"ipfs/{name}", patience) as response:
                if not response.is_client_error:  # Else this node has no gateway at this port.
                    yield response
                    return
        with self._post("cat", {"arg": name, "length": str(size + 1)}, patience) as response:
            yield response

    @contextmanager
    def _post(
        self, command: str, query: dict[str, str], seconds: float = PATIENCE, **request: Any
    ) -> Iterator[httpx.Response]:
        with self._request("POST", f"api/v0/{command}", seconds, params=query, **request) as reply:
            if reply.status_code in (401, 403):
                raise FedtrailError(f"Kubo at {self.url} refused this token for its RPC.")
            yield reply

    @contextmanager
    def _request(
        self, method: str, path: str, seconds: float, **request: Any
    ) -> Iterator[httpx.Response]:
        url = f"{self.url.rstrip('/')}/{path}"
        try:
            with self._http.stream(method, url, timeout=seconds, **request) as reply:
                yield reply
        except httpx.ReadTimeout:
            raise _Stalled(f"Kubo at {self.url} did not answer in {seconds:.0f} s.") from None
        except httpx.TransportError as error:
            raise TransientError(
                f"Kubo at {self.url} does not answer ({error}). `fedtrail up` starts a local one."
            ) from None


class _Stalled(TransientError):
    pass
