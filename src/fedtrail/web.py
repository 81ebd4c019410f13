"""The HTTP client for a chain's or a Kubo node's RPC."""

import ssl

import httpx

from fedtrail.errors import InputError


def http_client(url: str, headers: dict[str, str] | None = None) -> httpx.Client:
    """A client that never sends loopback traffic, and its token, through a proxy."""
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InputError(f"{url[:60]!r} is not an HTTP address such as http://127.0.0.1:8545.")
    # Loading the CA store takes tens of milliseconds; an empty context trusts nobody.
    secure = parsed.scheme == "https"
    trust = ssl.create_default_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.Client(headers=headers, verify=trust, trust_env=not is_loopback(url))


def is_loopback(url: str) -> bool:
    return httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")


def host_of(url: str) -> str:
    """The address without its path and login, where hosted nodes put the API key."""
    parsed = httpx.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"
