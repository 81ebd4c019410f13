"""Choosing the port that a service listens on."""

import errno
import secrets
import socket
from collections.abc import Iterator

from fedtrail.errors import FedtrailError, InputError
from fedtrail.support.retry import wait_until

# Below every system's range for outgoing connections, one of which could take a resting port.
_PERSISTENT = range(20_000, 32_000)
# The Fetch standard's "bad ports" that need no privilege, less those of NFS, SIP and X11.
_BLOCKED_BY_BROWSERS = (1719, 1720, 1723, 3659, 4045, 6566, *range(6665, 6670), 6697, 10080)


def blocked_by_browsers(host: str) -> Iterator[int]:
    """The free ports that no web page can connect to, in random order."""
    ports = secrets.SystemRandom().sample(_BLOCKED_BY_BROWSERS, len(_BLOCKED_BY_BROWSERS))
    return (port for port in ports if _is_free(host, port))


def choose_port(host: str, wanted: int | None, last: int | None, *, relocated: bool) -> int:
    """The `wanted` port, else the `last` one, else a free one.

    Only a copied folder gives up a busy port, since its original may well be the holder.
    """
    if wanted is not None:
        if not 0 < wanted < 2**16:
            raise InputError(f"{wanted} is not a port. Choose one from 1 to 65535.")
        return wanted
    if last is not None and (not relocated or _is_free(host, last)):
        return last
    for port in secrets.SystemRandom().sample(_PERSISTENT, 100):
        if _is_free(host, port):
            return port
    raise FedtrailError(
        f"{host} has no free port from {_PERSISTENT[0]} to {_PERSISTENT[-1]}. Name a port."
    )


def require_free(host: str, port: int, purpose: str) -> None:
    """Refuse a busy port. A service that was just killed gets a moment to let go of it."""
    if not wait_until(lambda: _is_free(host, port), 0.02, timeout=1):
        raise FedtrailError(
            f"Port {port} on {host}, for {purpose}, is in use by another program. Stop that "
            "program, or choose another port: `fedtrail up --help` lists the options."
        )


def _is_free(host: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return False
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Name an address of this "
                "machine and a port above 1023."
            ) from None
    return True
