"""Kubo's RPC: a command is a POST, and a refusal is a JSON message under another status than 200.

Once Kubo has begun to answer, it reports a failure only in an HTTP trailer, which Python does not
show. So a 200 proves nothing, and callers check the answer itself.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from urllib.parse import urlencode

import msgspec
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, ReadTimeoutError

from fedtrail.errors import FedtrailError, TransientError
from fedtrail.support.documents import parse_json
from fedtrail.support.http import Http, arriving, host_of

Query = Mapping[str, str | Sequence[str]]

_MAX_ANSWER_BYTES = 16 << 20
_BULK_BYTES = 256 << 10


@dataclass(frozen=True)
class KuboNode:
    """A node whose RPC at `url` + `/api/v0/…` needs the header `Authorization: Bearer token`."""

    url: str
    token: str = field(repr=False)
    pid: int


class KuboError(TransientError):
    """The node answered that a command failed."""


class KuboTimeout(TransientError):
    """The node sent nothing for too long."""


class _Failure(msgspec.Struct, rename="pascal"):
    message: str


class KuboRpc:
    """One node's RPC."""

    def __init__(self, url: str, token: str | None) -> None:
        self.address = host_of(url)
        self._http, self._bulk_http = Http(url, token), Http(url, token, http10=True)

    def close(self) -> None:
        self._http.close()
        self._bulk_http.close()

    def ask(self, command: str, query: Query, seconds: float) -> bytes:
        """A command's whole answer."""
        with self._post(self._http, command, query, seconds) as response:
            return response.read(_MAX_ANSWER_BYTES)

    def call(self, command: str, query: Query, seconds: float) -> Any:
        """A command's answer, which is one JSON value."""
        try:
            return parse_json(self.ask(command, query, seconds), object)
        except ValueError:
            raise KuboError(f"Kubo at {self.address} gave no JSON for `{command}`.") from None

    def upload(self, command: str, query: Query, seconds: float, file: Iterable[bytes]) -> bytes:
        """The answer of a command that takes a file, which is sent as it comes."""
        boundary = secrets.token_hex(16)
        before = (
            f'--{boundary}\r\nContent-Disposition: form-data; name="file"\r\n'
            "Content-Type: application/octet-stream\r\n\r\n"
        )
        body = chain([before.encode()], file, [f"\r\n--{boundary}--\r\n".encode()])
        form = f"multipart/form-data; boundary={boundary}"
        with self._post(self._http, command, query, seconds, body, form) as response:
            return response.read(_MAX_ANSWER_BYTES)

    def download(self, command: str, query: Query, seconds: float, size: int) -> Iterator[bytes]:
        """An answer of about `size` bytes, as it comes."""
        # Kubo's chunks are 4 KiB. For a large answer, joining them costs more than connecting anew.
        http = self._bulk_http if size > _BULK_BYTES else self._http
        with self._post(http, command, query, seconds) as response:
            yield from arriving(response)

    @contextmanager
    def _post(
        self,
        http: Http,
        command: str,
        query: Query,
        seconds: float,
        body: Iterable[bytes] | None = None,
        content_type: str = "application/octet-stream",
    ) -> Iterator[BaseHTTPResponse]:
        node, path = f"Kubo at {self.address}", f"api/v0/{command}?{urlencode(query, doseq=True)}"
        try:
            with http.request("POST", path, seconds, body, content_type) as response:
                if response.status in (401, 403):
                    raise FedtrailError(
                        f"{node} refused this token for its RPC. Check FEDTRAIL_IPFS_TOKEN."
                    )
                if response.status != 200:
                    raise KuboError(f"{node} refused `{command}`: {_reason(response)}.")
                yield response
        except ReadTimeoutError:
            raise KuboTimeout(f"{node} did not answer in {seconds:.0f} s.") from None
        except HTTPError as error:
            raise TransientError(
                f"{node} does not answer ({error.__cause__ or error}). "
                "`fedtrail up` starts a local one."
            ) from None


def _reason(response: BaseHTTPResponse) -> str:
    try:
        message = parse_json(response.read(_MAX_ANSWER_BYTES), _Failure).message
    except ValueError:
        return f"HTTP {response.status}"
    return message.rpartition(": ")[2][:300]  # Go puts the cause last.
