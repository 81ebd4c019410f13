"""Connecting the members' Kubo nodes, which find each other through the record."""

import logging
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import TYPE_CHECKING

from fedtrail.errors import FedtrailError
from fedtrail.ipfs import swarm
from fedtrail.member.home import Home
from fedtrail.protocol.bodies import MAX_NODES, Announcement
from fedtrail.protocol.eip712 import word
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Member
from fedtrail.protocol.violations import Violation

if TYPE_CHECKING:
    from fedtrail.roles.actor import Actor

_RECONNECT_SECONDS = 2.0
_TRIES_BEFORE_WARNING = 5
HOW_TO_CONNECT = (
    "Of two nodes on different hosts, one must accept connections: "
    "`fedtrail up --swarm-listen 0.0.0.0 --swarm-port 4001`."
)

log = logging.getLogger(__name__)


def has_moved(home: Home, member: Member) -> bool:
    """Whether this member's node has other addresses than the record gives."""
    return _addresses(home) not in ((), member.nodes)


def announce(home: Home, actor: "Actor") -> None:
    """Put the addresses of this member's node on the record, if they have changed."""
    if has_moved(home, member := actor.member):
        body = Announcement(_addresses(home))
        try:
            actor.send(
                actor.statement(Kind.ANNOUNCE, context=word(member.announcements), body=body)
            )
        except Violation as violation:
            if violation.rule != "already_submitted":  # Else another of its roles just has.
                raise


def _addresses(home: Home) -> tuple[str, ...]:
    return tuple(swarm.swarm_addresses(home.node())[:MAX_NODES])


def connect(home: Home, ledger: Ledger) -> list[Member]:
    """Dial the other members' nodes. Returns the members whose node did not answer."""
    node = home.node()
    members = [m for m in list(ledger.members.by_id.values()) if m.revoked_at is None]
    # Nodes are dialled in this order, so no member's second address delays another's first.
    addresses = [a for nth in zip_longest(*(m.nodes for m in members)) for a in nth if a]
    silent = set(swarm.connect_peers(node, addresses) if addresses else ())
    return [m for m in members if silent.intersection(map(swarm.peer_id, m.nodes))]


@contextmanager
def in_swarm(home: Home) -> Iterator["Actor"]:
    """This home's member, with its node announced and connected to the others'."""
    with home.actor() as actor:
        announce(home, actor)
        connect(home, actor.ledger)
        yield actor


@contextmanager
def staying_connected(home: Home, ledger: Ledger, needed: Collection[int] = ()) -> Iterator[None]:
    """Keep dialling while the block runs, and warn of `needed` members that stay out of reach."""
    done = threading.Event()

    def dial() -> None:
        misses = Counter[str]()  # In a row, by name.
        while not done.is_set():
            # The role's own work reports a node that is down. No thread starts while Python exits.
            with suppress(FedtrailError, OSError, RuntimeError):
                silent = (m.name for m in connect(home, ledger) if m.id in needed)
                misses = Counter({name: misses[name] + 1 for name in silent})
                if names := [name for name in misses if misses[name] == _TRIES_BEFORE_WARNING]:
                    log.warning(
                        "No answer from the node of %s. %s", ", ".join(names), HOW_TO_CONNECT
                    )
            done.wait(_RECONNECT_SECONDS)

    threading.Thread(target=dial, daemon=True).start()
    try:
        yield
    finally:
        done.set()
