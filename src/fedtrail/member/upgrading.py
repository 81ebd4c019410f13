"""Moving a home from a deployment of version 1 to its successor."""

import logging

from fedtrail.chain.client import Chain
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.succession import Successor, make_successor
from fedtrail.errors import FedtrailError
from fedtrail.lineage.steps import title_of
from fedtrail.member.home import Confirm, Home
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.support.text import listed

log = logging.getLogger(__name__)


def successor_of(home: Home, confirm: Confirm) -> Deployment:
    """The deployment that continues this home's. The operator's home makes it if there is none."""
    with home.chain() as chain:
        if successor := home.successor(chain):
            _warn_of_left_behind(chain.ledger, successor)
            confirm(f"Follow the operator to the registry {successor.deployment.registry}?")
        else:
            successor = _made(home, chain, confirm)
            _warn_of_left_behind(chain.ledger, successor)
    return successor.deployment


def _made(home: Home, chain: Chain, confirm: Confirm) -> Successor:
    members = chain.ledger.members
    if not members.by_id:
        raise FedtrailError(
            "This deployment has no member, so there is nothing to upgrade. "
            "Set FEDTRAIL_HOME to a new folder, and start again there."
        )
    if home.member_id(chain.ledger) != members.operator:
        raise FedtrailError(
            f"The operator ({members.name(members.operator)}) has not upgraded this deployment "
            "yet. Ask it to run `fedtrail upgrade`, then run this again."
        )
    running = [str(task.id) for task in chain.ledger.tasks.values() if not task.ended]
    ending = f", and end the running tasks ({listed(running, 10)})" if running else ""
    confirm(f"Deploy version 2, carry every member and model over{ending}?")
    with home.actor(only_reads=True) as actor:  # It adds nothing to the old deployment.
        make_successor(chain, actor.key)
    if (successor := home.successor(chain)) is None:
        raise FedtrailError("The new contracts are not confirmed yet. Run this again in a while.")
    return successor


def _warn_of_left_behind(old: Ledger, successor: Successor) -> None:
    lost = [
        title_of(old, record) if record.kind is Kind.PUBLISH else record.kind.label
        for record in successor.left_behind
        if record.kind is not Kind.ANNOUNCE
    ]
    if lost:
        log.warning(
            "These were added to version 1 after the operator's upgrade began, and are not part of "
            "version 2: %s. Their authors must repeat what still matters.",
            listed(list(dict.fromkeys(lost)), 10),
        )
