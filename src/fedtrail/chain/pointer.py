"""Finding a deployment on a chain: by its registry's address, or as another's successor."""

from collections.abc import Iterator
from typing import Any

from fedtrail.chain import contracts
from fedtrail.chain.blocks import confirmed_number
from fedtrail.chain.deployment import Deployment, EarlierDeployment
from fedtrail.chain.log_reader import Pager
from fedtrail.chain.logs import TOPIC, Log, parse_logs
from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.errors import InputError
from fedtrail.protocol.eip712 import address_text, keccak, word
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import parse_address
from fedtrail.protocol.v2 import abi
from fedtrail.protocol.v2.layouts import LAYOUTS
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.http import host_of

_SUCCEEDED = "0x" + keccak(b"Succeeded(address)").hex()


def deployment_at(rpc: ChainRpc, registry: str) -> Deployment:
    """The deployment of the registry at this address, with no secret in it.

    Raises:
        InputError: There is no such registry on this chain.
    """
    if (address := parse_address(registry)) is None:
        raise InputError(f"{registry[:60]!r} is not an address. Give 0x and 40 digits.")
    registry, chain_id = address_text(address), rpc.number("eth_chainId")
    try:
        (salt,) = abi.decode(["bytes32"], contracts.view(rpc, registry, "salt"))
        (block,) = abi.decode(["uint32"], contracts.view(rpc, registry, "deployedAt"))
        succession = contracts.view(rpc, registry, "predecessor")
        old, old_salt, old_block, records, *_ = abi.decode(LAYOUTS[Kind.SUCCEED].type, succession)
    except (RpcError, ValueError):
        raise InputError(
            f"The chain at {host_of(rpc.url)} has no registry of version {NEWEST} at {registry}. "
            "`fedtrail up --json` gives a member the address, after any `fedtrail upgrade`."
        ) from None
    earlier = EarlierDeployment(address_text(old), old_salt.hex(), old_block, records)
    return Deployment(
        format=NEWEST,
        rpc=rpc.url,
        chain_id=chain_id,
        registry=registry,
        nonce=salt.hex(),
        block=block,
        predecessor=earlier if records else None,
    )


def claimed_successors(rpc: ChainRpc, old: Deployment) -> Iterator[tuple[str, int]]:
    """The contracts that say that they continue a deployment, and since which block; oldest first.

    Anyone can make such a contract, so each has yet to be checked.
    """
    query = {"topics": [_SUCCEEDED, "0x" + word(old.domain.registry).hex()]}
    newest = confirmed_number(rpc, rpc.number("eth_blockNumber"), old.confirmations)
    for page in _pages(rpc, query, old.block, newest):
        try:
            claims = [(str(log["address"]), int(log["blockNumber"], 16)) for log in page]
        except (KeyError, TypeError, ValueError):
            raise RpcError("eth_getLogs", "its answer is not a list of logs") from None
        yield from dict.fromkeys(claims)


def logs_until(rpc: ChainRpc, deployment: Deployment, block: int) -> list[Log]:
    """A deployment's own records up to a block, as the node gives them. Nothing is checked."""
    query = {"address": deployment.registry, "topics": [TOPIC]}
    return [log for page in _pages(rpc, query, deployment.block, block) for log in parse_logs(page)]


def _pages(rpc: ChainRpc, query: dict[str, Any], start: int, last: int) -> Iterator[Any]:
    pager = Pager(rpc, query)
    while start <= last:
        _, end, logs = pager.page(start, last)
        yield logs
        start = end + 1
