"""The private swarm that joins Kubo nodes: its key, its addresses and its connections."""

import ipaddress
import re
import secrets
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from fedtrail.errors import InputError
from fedtrail.ipfs.kubo import KuboNode

_DIAL_SECONDS = 3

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
    with node.client() as kubo:
        addresses = kubo.call("id")["Addresses"] or []
    return sorted(addresses, key=lambda a: (a.startswith(("/ip4/127.", "/ip6/::1/")), a))


def connect_peers(node: KuboNode, peers: Iterable[str]) -> list[str]:
    """Dial `peers` now, whatever back-off they are in, and return the ids that did not answer.

    A malformed address is passed over: one member's must not stop the others from being dialled.
    """
    routes: dict[str, list[str]] = {}
    for address in filter(is_peer_address, peers):
        routes.setdefault(peer_id(address), []).append(address)
    with node.client() as kubo, ThreadPoolExecutor(32) as pool:
        own = kubo.call("id")
        routes.pop(own["ID"], None)
        if not (routes and own["Addresses"]):  # A node with no address is offline.
            return list(routes)
        for connection in kubo.call("swarm/peers")["Peers"] or []:
            routes.pop(connection["Peer"], None)
        dials = {
            peer: pool.submit(kubo.succeeds, "swarm/connect", _DIAL_SECONDS, arg=route)
            for peer, route in routes.items()
        }
        return [peer for peer, dial in dials.items() if not dial.result()]
