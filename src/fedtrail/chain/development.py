"""The development chains, whose nodes take orders that no real network does."""

from typing import NamedTuple

from fedtrail.chain.rpc import ChainRpc, RpcError


class DevelopmentMethods(NamedTuple):
    """A development chain's own JSON-RPC methods."""

    set_balance: str
    mines_on_demand: str


METHODS = {
    "anvil": DevelopmentMethods("anvil_setBalance", "anvil_getAutomine"),
    "ganache": DevelopmentMethods("evm_setAccountBalance", "eth_mining"),
    "hardhat": DevelopmentMethods("hardhat_setBalance", "hardhat_getAutomine"),
}


def development_chain(rpc: ChainRpc) -> str | None:
    """`anvil`, `ganache` or `hardhat`, if the node is one of them."""
    try:
        client = str(rpc.call("web3_clientVersion")).lower()
    except RpcError:
        return None
    return next((name for name in METHODS if client.startswith(name)), None)
