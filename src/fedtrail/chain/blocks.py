"""A chain's blocks: when they were made, how often they come, and which ones are final."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from fedtrail.chain.rpc import ChainRpc, RpcError

# QBFT and IBFT mark each block with this as its `mixHash`.
_BFT_MARK = "0x" + b"ctical byzantine fault tolerance".hex()
_RECENT_BLOCKS = 32
_LEAST_IDLE_GAPS = 3
_THREADS = 8


class BlockHeader(NamedTuple):
    """The fields that every chain has. They are read from raw JSON, since the others vary."""

    number: int
    time: int
    gas_limit: int
    base_fee: int | None  # None before the London rules.
    empty: bool
    difficulty: int  # Above 0 where the heavier of two branches wins, and on QBFT.
    bft: bool  # Its validators agreed on it before it was added, so it is final.


def read_block(rpc: ChainRpc, which: int | str = "latest") -> BlockHeader:
    """A block by its number or tag. Raises `RpcError` if the node has none."""
    block = rpc.call("eth_getBlockByNumber", hex(which) if isinstance(which, int) else which, False)
    try:
        return BlockHeader(
            number=int(block["number"], 16),
            time=int(block["timestamp"], 16),
            gas_limit=int(block["gasLimit"], 16),
            base_fee=int(block["baseFeePerGas"], 16) if block.get("baseFeePerGas") else None,
            empty=not block.get("transactions"),
            difficulty=int(block.get("difficulty") or "0x0", 16),
            bft=block.get("mixHash") == _BFT_MARK,
        )
    except (KeyError, TypeError, ValueError):
        raise RpcError("eth_getBlockByNumber", f"its answer is not block {which}") from None


def finalized_number(rpc: ChainRpc) -> int | None:
    """The last block that the node calls final. None if it calls none so, but for the genesis."""
    try:
        return read_block(rpc, "finalized").number or None
    except RpcError:
        return None


def confirmed_number(rpc: ChainRpc, latest: int, confirmations: int) -> int:
    """The last block to build on: it is final, or `confirmations` blocks follow it."""
    if not confirmations or read_block(rpc).bft:
        return latest
    finalized = finalized_number(rpc) or latest
    # Some nodes give the latest block for any tag, which must not undo the confirmations.
    return max(latest - confirmations, finalized if finalized < latest else 0)


class BlockIntervals(NamedTuple):
    """The seconds between a chain's recent blocks."""

    shortest: float
    usual: float
    idle: float | None  # Between empty blocks. None if it is not seen to make them by itself.

    @staticmethod
    def before(rpc: ChainRpc, latest: int) -> "BlockIntervals":
        numbers = range(max(1, latest - _RECENT_BLOCKS), latest + 1)  # A genesis has any time.
        with ThreadPoolExecutor(_THREADS) as threads:
            pairs = list(pairwise(threads.map(partial(read_block, rpc), numbers)))
        gaps = [new.time - old.time for old, new in pairs] or [0]
        idle = [new.time - old.time for old, new in pairs if old.empty and new.empty]
        steady = len(idle) >= _LEAST_IDLE_GAPS
        return BlockIntervals(min(gaps), median(gaps), median(idle) if steady else None)
