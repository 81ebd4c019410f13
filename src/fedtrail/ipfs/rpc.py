"""Kubo's RPC: a command is a POST, and a refusal is a JSON message under another status than 200.

Once Kubo has begun to answer, it reports a failure only in an HTTP trailer, which Python does not
show. So a 200 proves nothing, and callers check the answer itself.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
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
_BINARY = "application/octet-stream"


class KuboError(TransientError):
    """The node answered that a command failed."""


class KuboTimeout(TransientError):
    """The node sent nothing for too long."""


class _Failure(msgspec.Struct, rename="pascal"):
    message: str


class KuboRpc:
    """The requests to one node. Only `Kubo` makes them."""

    def __init__(self, url: str, token: str | None) -> None:
        self.address = host_of(url)
        self._http, self._bulk_http = Http(url, token), Http(url, token, http10=True)

    def close(self) -> None:
        self._http.close()
        self._bulk_http.close()

    def ask(
        self, command: str, query: Query, seconds: float, file: Iterable[bytes] | None = None
    ) -> bytes:
        """A command's whole answer. A `file` is uploaded as it comes."""
        with self._post(self._http, command, query, seconds, file) as response:
            return response.read(_MAX_ANSWER_BYTES)

    def download(self, command: str, query: Query, seconds: float, size: int) -> Iterator[bytes]:
        """An answer of about `size` bytes, as it comes."""
        # Kubo's chunks are 4 KiB. For a large answer, joining them costs more than connecting anew.
        http = self._bulk_http if size > _BULK_BYTES else self._http
        with self._post(http, command, query, seconds, None) as response:
            yield from arriving(response)

    @contextmanager
    def _post(
        self, http: Http, command: str, query: Query, seconds: float, file: Iterable[bytes] | None
    ) -> Iterator[BaseHTTPResponse]:
        node, path = f"Kubo at {self.address}", f"api/v0/{command}?{urlencode(query, doseq=True)}"
        body, content_type = (None, _BINARY) if file is None else _multipart(file)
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


def _multipart(file: Iterable[bytes]) -> tuple[Iterable[bytes], str]:
    """A form that holds one file, and its content type. urllib3's own would buffer the file."""
    boundary = secrets.token_hex(16)
    headers = f'Content-Disposition: form-data; name="file"\r\nContent-Type: {_BINARY}'
    before, after = f"--{boundary}\r\n{headers}\r\n\r\n", f"\r\n--{boundary}--\r\n"
    body = chain([before.encode()], file, [after.encode()])
    return body, f"multipart/form-data; boundary={boundary}"


def _reason(response: BaseHTTPResponse) -> str:
    try:
        message = parse_json(response.read(_MAX_ANSWER_BYTES), _Failure).message
    except ValueError:
        return f"HTTP {response.status}"
    return message.rpartition(": ")[2][:300]  # Go puts the cause last.
