"""Making a deployment's successor, and finding the one that its operator made."""

import logging
from contextlib import closing
from dataclasses import dataclass

from msgspec import structs

from fedtrail.chain.client import Chain
from fedtrail.chain.deploy import deploy_contracts
from fedtrail.chain.deployment import Deployment, EarlierDeployment
from fedtrail.chain.log_reader import ChainRewritten, LogReader
from fedtrail.chain.pointer import claimed_successors, deployment_at
from fedtrail.chain.rpc import RpcError
from fedtrail.errors import InputError
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Record
from fedtrail.protocol.v2.succession_rules import succession_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Successor:
    """A deployment that truly continues another."""

    deployment: Deployment
    ledger: Ledger
    left_behind: list[Record]  # What was added to the old one after the join.


def make_successor(old: Chain, key: Key) -> None:
    """Deploy new contracts, and carry the old deployment over, with its operator's key.

    Nobody follows them before the last statement. So an attempt that is cut short costs only gas.
    """
    was = old.deployment
    fresh = deploy_contracts(was.rpc, key, was.confirmations)
    earlier = EarlierDeployment(was.registry, was.nonce, was.block, len(old.sync().entries))
    with closing(Chain(structs.replace(fresh, predecessor=earlier))) as chain:
        chain.send(key, succession_of(chain.sync(), was.block))
        while due := chain.ledger.carries_due:
            log.info("Carrying members and models over: %d transactions to go.", len(due))
            chain.send(key, due[0])


def find_successor(old: Chain) -> Successor | None:
    """The first successor that was completed by whoever was the old deployment's operator then."""
    was = old.deployment
    for registry, block in claimed_successors(old.rpc, was):
        try:
            found = structs.replace(
                deployment_at(old.rpc, registry), confirmations=was.confirmations
            )
            if found.predecessor is None or found.earlier.domain != was.domain:
                continue
            # The block is a mere hint, and the home knows the right one.
            earlier = structs.replace(found.predecessor, block=was.block)
            found = structs.replace(found, predecessor=earlier, swarm_key=was.swarm_key)
            with closing(Chain(found)) as chain:
                ledger = chain.sync()
        except (InputError, ChainRewritten, RpcError) as error:
            log.debug("%s is no successor: %s", registry, error)
            continue
        if ledger.carries_due or len(ledger.entries) <= earlier.records:
            continue
        later = [r for r in old.sync().records.values() if r.index >= earlier.records]
        if not _lost_office(old, ledger.records[earlier.records].author, later, block):
            return Successor(found, ledger, later)
    return None


def _lost_office(old: Chain, operator: int, later: list[Record], block: int) -> bool:
    """Whether the operator had handed over, or replaced its key, by this block.

    Else a former operator, or a thief with its old key, could continue from an earlier record.
    """
    ends = [r for r in later if r.author == operator and r.kind in (Kind.HANDOVER, Kind.ROTATE)]
    if not ends:
        return False
    (logs := LogReader(old.rpc, old.deployment)).read()
    return logs.block_of(old.ledger.heads[ends[0].index + 1]) <= block
