"""Connecting the members' Kubo nodes, which find each other through the record."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from fedtrail.errors import FedtrailError, InputError
from fedtrail.home import Home
from fedtrail.protocol.eip712 import word
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import MAX_NODES
from fedtrail.protocol.records import Kind
from fedtrail.protocol.violations import Violation
from fedtrail.services import swarm

if TYPE_CHECKING:
    from fedtrail.roles.actor import Actor

_RECONNECT_SECONDS = 2.0


def announce(home: Home, actor: "Actor") -> None:
    """Put the addresses of this member's node on the record, if they have changed."""
    member = actor.member
    addresses = tuple(swarm.swarm_addresses(home.node())[:MAX_NODES])
    if addresses and addresses != member.nodes:
        details = "\n".join(addresses).encode()
        try:
            actor.send(
                actor.statement(Kind.ANNOUNCE, context=word(member.announcements), details=details)
            )
        except Violation as violation:
            if violation.rule != "already_submitted":  # Else another of its roles just has.
                raise


def connect(home: Home, ledger: Ledger) -> list[str]:
    """Dial the other members' nodes. Returns the ids of those that did not answer."""
    node, addresses = home.node(), set[str]()
    for member in list(ledger.members.by_id.values()):
        if member.revoked_at is None:
            with suppress(InputError):  # A member's bad address must not stop the others.
                addresses.update(swarm.merge_peers((), member.nodes))
    return swarm.connect_peers(node, addresses) if addresses else []


@contextmanager
def in_swarm(home: Home) -> Iterator["Actor"]:
    """This home's member, with its node announced and connected to the others'."""
    with home.actor() as actor:
        announce(home, actor)
        connect(home, actor.ledger)
        yield actor


@contextmanager
def staying_connected(home: Home, ledger: Ledger) -> Iterator[None]:
    """Keep dialling while the block runs: nodes restart, and members come later."""
    done = threading.Event()

    def dial() -> None:
        while not done.is_set():
            # The role's own work reports a node that is down. No thread starts while Python exits.
            with suppress(FedtrailError, OSError, RuntimeError):
                connect(home, ledger)
            done.wait(_RECONNECT_SECONDS)

    threading.Thread(target=dial, daemon=True).start()
    try:
        yield
    finally:
        done.set()
