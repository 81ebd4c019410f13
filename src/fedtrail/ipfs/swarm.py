"""The private swarm that joins Kubo nodes: its key, its addresses and its connections."""

import ipaddress
import re
import secrets
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from fedtrail.errors import InputError, TransientError
from fedtrail.ipfs.rpc import KuboNode, KuboRpc

_QUICK_LIMIT_S, _BUSY_LIMIT_S = 3, 30

_KEY_HEADER = "/key/swarm/psk/1.0.0/\n/base16/\n"
_PEER = re.compile(
    r"/(?P<kind>ip4|ip6|dns[46]?)/(?P<host>[\w.:-]{1,253})/tcp/(?P<port>[1-9]\d{0,4})"
    r"/p2p/(?:12D3KooW|Qm)[1-9A-HJ-NP-Za-km-z]{44}",
    re.ASCII,
)


def new_swarm_key() -> str:
    """The text of a new `swarm.key`. Whoever holds it can connect to the swarm's nodes."""
    return f"{_KEY_HEADER}{secrets.token_hex(32)}\n"


def parse_swarm_key(text: str) -> str:
    """`text` as Kubo wants it in `swarm.key`."""
    *header, secret = text.split() or [""]
    if header != _KEY_HEADER.split() or not re.fullmatch(r"[0-9a-fA-F]{64}", secret):
        raise InputError(
            "The swarm key is not in Kubo's format: the lines /key/swarm/psk/1.0.0/ and /base16/, "
            "then 64 hex digits. Copy the whole key again."
        )
    return f"{_KEY_HEADER}{secret.lower()}\n"


def is_peer_address(address: str) -> bool:
    """Whether this is a node's TCP address and identity, as `swarm_addresses` gives them."""
    if not (match := _PEER.fullmatch(address)) or int(match["port"]) >= 2**16:
        return False
    if match["kind"].startswith("dns"):
        return True
    try:
        return match["kind"] == f"ip{ipaddress.ip_address(match['host']).version}"
    except ValueError:
        return False


def peer_id(address: str) -> str:
    """The identity at the end of a peer's address."""
    return address.rpartition("/")[2]


def swarm_addresses(node: KuboNode) -> list[str]:
    """The addresses that other nodes can name as peers, loopback last. Empty without a swarm."""
    addresses = _call(node, "id")["Addresses"] or []
    return sorted(addresses, key=lambda a: (a.startswith(("/ip4/127.", "/ip6/::1/")), a))


def connect_peers(node: KuboNode, peers: Iterable[str]) -> list[str]:
    """Dial `peers` now, whatever back-off they are in, and return the ids that did not answer.

    A malformed address is passed over: one member's must not stop the others from being dialled.
    """
    routes: dict[str, list[str]] = {}
    for address in filter(is_peer_address, peers):
        routes.setdefault(peer_id(address), []).append(address)
    own = _call(node, "id")
    routes.pop(own["ID"], None)
    if not own["Addresses"]:  # It is offline.
        return list(routes)
    for connection in (_call(node, "swarm/peers")["Peers"] or []) if routes else []:
        routes.pop(connection["Peer"], None)

    def fails(peer: str) -> bool:
        try:
            _call(node, "swarm/connect", *routes[peer])
        except TransientError:
            return True
        return False

    with ThreadPoolExecutor(32) as pool:
        return [
            peer for peer, failed in zip(routes, pool.map(fails, routes), strict=True) if failed
        ]


def answers(node: KuboNode) -> bool:
    """Whether the node's RPC answers to its token."""
    try:
        _call(node, "version")
    except TransientError:
        return False
    return True


def _call(node: KuboNode, command: str, *arguments: str) -> Any:
    # A dial or a probe is given up soon. The rest only fails if the node does.
    seconds = _QUICK_LIMIT_S if command in ("swarm/connect", "version") else _BUSY_LIMIT_S
    with closing(KuboRpc(node.url, node.token)) as rpc:
        return rpc.call(command, {"arg": arguments}, seconds)
