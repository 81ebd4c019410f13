"""The limits on a transaction's gas, and what it offers to pay for it."""

from typing import NamedTuple

from fedtrail.chain.blocks import read_block
from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.protocol.bodies import Fusion
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Statement
from fedtrail.protocol.round_types import INPUTS

DEPLOYMENT_GAS = 4_600_000  # What a block must hold: the largest contract's creation, and a margin.
MAX_GAS = 1 << 24  # EIP-7825's cap on one transaction.
SMALL_GAS = 400_000  # Ample for an admission, a consent or an update.
_LEAST_TIP = 1000  # Besu's validators skip a transaction that pays less, in wei, by default.
# An idle chain's clock stands still, so a trial against its last block would refuse these.
_TIMED = (Kind.AREA_MODEL, Kind.GLOBAL_MODEL, Kind.CLUSTERING, Kind.TIMEOUT)


def gas_limit(ledger: Ledger, statement: Statement) -> int | None:
    """A generous limit for the statements of a round, which are sent without a trial."""
    task = ledger.tasks.get(statement.task)
    if task is None or statement.kind not in (*INPUTS, Kind.SIGN_OFF, *_TIMED):
        return None
    if statement.kind in INPUTS:
        return 200_000
    if statement.kind is Kind.SIGN_OFF:
        return 600_000 + 15_000 * len(task.terms.areas)
    verdicts = len(statement.body.verdicts) if isinstance(statement.body, Fusion) else 0
    listed = task.round.inputs if task.rounds else [{} for _ in task.terms.areas]
    sizes = map(len, task.roster.listed)
    unfilled = sum(size for size, inputs in zip(sizes, listed, strict=True) if len(inputs) < size)
    return 350_000 + 4_000 * verdicts + 30_000 * len(listed) + 10_000 * unfilled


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
