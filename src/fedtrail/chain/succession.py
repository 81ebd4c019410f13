"""Making a deployment's successor, and finding the one that its operator made."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from msgspec import structs

from fedtrail.chain.client import Chain
from fedtrail.chain.deploy import deploy_contracts
from fedtrail.chain.deployment import Deployment, EarlierDeployment
from fedtrail.chain.log_reader import LogReader
from fedtrail.chain.logs import Log
from fedtrail.chain.pointer import claimed_successors, deployment_at, logs_until
from fedtrail.chain.rpc import RpcError
from fedtrail.errors import InputError
from fedtrail.protocol.bodies import Subject
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Record
from fedtrail.protocol.v2.succession_rules import succession_of
from fedtrail.protocol.violations import Violation, require

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Successor:
    """A deployment that truly continues another."""

    deployment: Deployment
    records: int  # How many of the old one's records it continues from.
    left_behind: list[Record]  # What was added to the old one after those.


def make_successor(old: Chain, key: Key) -> None:
    """Deploy new contracts, and carry the old deployment over, with its operator's key.

    Nobody follows them before the last statement. So an attempt that is cut short costs only gas.
    """
    was = old.deployment
    fresh = deploy_contracts(was.rpc, key, was.confirmations)
    # Unconfirmed records count too: a successor must leave out none that is older than itself.
    mined = LogReader(old.rpc, structs.replace(was, confirmations=0)).read()
    earlier = EarlierDeployment(was.registry, was.nonce, was.block, len(mined))
    with closing(Chain(structs.replace(fresh, predecessor=earlier))) as chain:
        chain.send(key, succession_of(chain.sync(), was.block))
        while due := chain.ledger.carries_due:
            log.info("Carrying members and models over. Transactions to go: %d.", len(due))
            chain.send(key, due[0])


def find_successor(old: Chain) -> Successor | None:
    """The first successor that was completed by whoever was the old deployment's operator then.

    Anyone can make a contract that claims to be one. So a claim is judged by its logs up to the
    claim's block, and is never waited for.

    Raises:
        TransientError: The node does not answer. That is not taken to mean that there is none.
    """
    was = old.deployment
    for registry, block in claimed_successors(old.rpc, was):
        try:
            found = deployment_at(old.rpc, registry)
            logs = logs_until(old.rpc, found, block)
        except (InputError, RpcError) as error:
            log.debug("%s is no successor: %s", registry, error)
            continue
        old.sync()  # It now holds every record up to the claim's block.
        try:
            count = _records_continued(old, found, logs, block)
        except Violation as violation:
            log.debug("%s is no successor: %s", registry, violation)
            continue
        found = structs.replace(found, confirmations=was.confirmations, swarm_key=was.swarm_key)
        return Successor(found, count, [r for r in old.ledger.records.values() if r.index >= count])
    return None


def _records_continued(old: Chain, found: Deployment, logs: Sequence[Log], block: int) -> int:
    """How many old records `found` continues from. Raises a violation if it is a false claim."""
    earlier, entries = found.predecessor, old.ledger.entries
    require(logs and earlier and found.earlier.domain == old.ledger.domain, "wrong_succession")
    assert earlier is not None
    count, ledger = earlier.records, found.new_ledger()
    # Readers with no home look for the old records from the block that it names.
    require(count <= len(entries) and earlier.block <= old.block_of(0), "wrong_succession")
    # Else the operator could drop a release or a recall that it dislikes.
    require(count == len(entries) or old.block_of(count) >= found.block, "wrong_succession")
    _require_operator(old, ledger.parse(logs[0].entry, count), block)
    for entry in (*entries[:count], *(item.entry for item in logs)):
        ledger.append(entry)
    require(not ledger.carries_due and ledger.heads[-1] == logs[-1].head, "wrong_succession")
    return count


def _require_operator(old: Chain, succession: Record, block: int) -> None:
    """Refuse a succession unless its signer was the operator, with that key, up to this block.

    Else a former operator, or a thief with its old key, could continue from an earlier record.
    This comes before the replay, so that a stranger's claim costs little.
    """
    ledger = old.ledger
    changes = (r for r in ledger.records.values() if r.kind in (Kind.HANDOVER, Kind.ROTATE))
    operator = 1
    for change in changes:
        if change.index >= succession.index:
            is_in_time = change.author != operator or old.block_of(change.index) > block
            require(is_in_time, "wrong_succession")
        elif change.kind is Kind.HANDOVER:
            operator = change.body_as(Subject).member
    key = ledger.members.by_id[operator].key_at(succession.index)
    assert key is not None
    succession.domain.verify(succession.struct_hash, succession.signature, key.address)
