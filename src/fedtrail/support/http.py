"""The HTTP client for a chain's or a Kubo node's RPC."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse, HTTPConnectionPool
from urllib3.connection import HTTPConnection
from urllib3.exceptions import LocationParseError
from urllib3.util import Url, parse_url

from fedtrail.errors import InputError

_CONNECTIONS = 64
_READ_BYTES = 1 << 20


class _Http10Connection(HTTPConnection):
    _http_vsn, _http_vsn_str = 10, "HTTP/1.0"


class _Http10Pool(HTTPConnectionPool):
    ConnectionCls = _Http10Connection


class Http:
    """Connections to one service. Loopback traffic, and its token, never goes through a proxy.

    A login in the `url` takes the place of the `token`. With `http10`, a service on loopback
    cannot answer in chunks, which Python is slow to join when they are small.
    """

    def __init__(self, url: str, token: str | None = None, *, http10: bool = False) -> None:
        parsed = _parse(url)
        self._url = parsed._replace(auth=None).url
        self._headers = urllib3.make_headers(basic_auth=_login(parsed))
        if token:
            if not (token.isascii() and token.isprintable()):
                raise InputError(
                    f"The token for {host_of(url)} has a line break or a character that is not "
                    "ASCII. Copy it again."
                )
            self._headers.setdefault("authorization", f"Bearer {token}")
        direct = is_loopback(url) or proxy_bypass(str(parsed.host))
        self._pool = urllib3.PoolManager(maxsize=_CONNECTIONS)
        if http10 and is_loopback(url):
            self._pool.pool_classes_by_scheme = self._pool.pool_classes_by_scheme | {
                "http": _Http10Pool
            }
        if not direct and (proxy := getproxies().get(str(parsed.scheme))):
            login = urllib3.make_headers(proxy_basic_auth=_login(_parse(proxy)))
            self._pool = urllib3.ProxyManager(proxy, proxy_headers=login, maxsize=_CONNECTIONS)

    def close(self) -> None:
        self._pool.clear()

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        seconds: float,
        body: bytes | Iterable[bytes] | None = None,
        content_type: str = "application/json",
    ) -> Iterator[BaseHTTPResponse]:
        """One try, which raises urllib3's `HTTPError` after `seconds` without a byte."""
        response = self._pool.urlopen(
            method,
            f"{self._url.rstrip('/')}/{path}" if path else self._url,
            body=body,
            headers=self._headers | {"Content-Type": content_type},
            timeout=seconds,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        try:
            yield response
        finally:
            response.close()  # One that was read to its end has given its connection back.
            response.release_conn()


def arriving(response: BaseHTTPResponse) -> Iterator[bytes]:
    """The body, in whatever pieces have come."""
    return iter(lambda: response.read1(_READ_BYTES), b"")


def is_loopback(url: str) -> bool:
    return _parse(url).host in ("127.0.0.1", "localhost", "[::1]")


def host_of(url: str) -> str:
    """The address without its path and login, where hosted nodes put the API key."""
    parsed = _parse(url)
    return f"{parsed.scheme}://{parsed.netloc}"


def _parse(url: str) -> Url:
    try:
        parsed = parse_url(url)
    except LocationParseError:
        parsed = Url()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InputError(f"{url[:60]!r} is not an HTTP address such as http://127.0.0.1:8545.")
    return parsed


def _login(url: Url) -> str | None:
    return url.auth and unquote(url.auth)
