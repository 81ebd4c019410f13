"""The limits on a transaction's gas, and what it offers to pay for it."""

from typing import NamedTuple

from fedtrail.chain.blocks import read_block
from fedtrail.chain.rpc import ChainRpc, RpcError

MAX_GAS = 1 << 24  # EIP-7825's cap on one transaction.
SMALL_GAS = 300_000  # Ample for an admission, a consent or an update.
_LEAST_TIP = 1000  # Besu's validators skip a transaction that pays less, in wei, by default.


def ether_of(rpc: ChainRpc, address: bytes) -> float:
    return rpc.balance(address) / 1e18


def lacks_gas(rpc: ChainRpc, address: bytes) -> bool:
    """Whether an account cannot pay for one more statement. Some networks charge nothing."""
    return rpc.balance(address) < SMALL_GAS * rpc.number("eth_gasPrice")


class Fees(NamedTuple):
    """EIP-1559's two prices, in wei for a unit of gas."""

    most: int
    tip: int

    @staticmethod
    def suggested(rpc: ChainRpc) -> "Fees":
        """Room for the base fee to rise, and a tip that makes up the node's gas price.

        Nodes suggest what recent transactions paid, so a margin on the tip would feed on itself.
        """
        price = rpc.number("eth_gasPrice")
        try:
            tip = rpc.number("eth_maxPriorityFeePerGas")
        except RpcError:
            tip = price
        rest = price - (read_block(rpc).base_fee or 0)  # Besu suggests a tip of 0, but wants this.
        return Fees(2 * price, min(price, max(tip, rest, _LEAST_TIP)))

    def above(self, waiting: "Fees") -> "Fees":
        """Enough to replace a waiting transaction: nodes want a tenth more of both prices."""
        if not waiting.most:
            return self  # Where gas is free, an account may have nothing to pay with.
        raised = (old + old // 4 + 1 for old in waiting)
        return Fees(*map(max, self, raised))
