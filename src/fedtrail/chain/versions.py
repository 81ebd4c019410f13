"""The contracts of each protocol version, looked up by `deployment.domain.version`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from fedtrail.chain.rpc import RpcError
from fedtrail.chain.v1 import contracts, gas
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Statement
from fedtrail.protocol.violations import Violation


@dataclass(frozen=True)
class Contracts:
    """All that a version decides about talking to its contracts.

    Attributes:
        topic: The topic of the event that carries a record.
        head_call: The call that asks the registry for its running hash.
        deployment_gas: The least that a block must hold for the contracts to be deployed.
        creation_code: Gives the data of the transaction that deploys them, for a nonce.
        address_call: Gives the call that asks the registry for the contract that takes a kind
            of statement, or None if the registry takes it.
        calldata: Gives the call that records a signed statement.
        gas_limit: Gives ample gas for a statement, or None if the node must estimate it.
        violation_in: Gives the contract's refusal in a node's error, if it holds one.
    """

    topic: str
    head_call: str
    deployment_gas: int
    creation_code: Callable[[bytes], bytes]
    address_call: Callable[[Kind], str | None]
    calldata: Callable[[Kind, bytes], bytes]
    gas_limit: Callable[[Ledger, Statement], int | None]
    violation_in: Callable[[RpcError], Violation | None]


CONTRACTS = {
    1: Contracts(
        topic=contracts.TOPIC,
        head_call=contracts.HEAD_CALL,
        deployment_gas=gas.DEPLOYMENT_GAS,
        creation_code=contracts.creation_code,
        address_call=contracts.address_call,
        calldata=contracts.calldata,
        gas_limit=gas.gas_limit,
        violation_in=contracts.violation_in,
    )
}
NEWEST: Final = 1  # New deployments have this version.
