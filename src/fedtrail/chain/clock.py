"""The chain's time, by which the contracts judge deadlines. This machine's date plays no part."""

import threading
import time
from functools import cached_property
from typing import NamedTuple

from fedtrail.chain.blocks import BlockHeader, read_block
from fedtrail.chain.development import development_chain
from fedtrail.chain.rpc import ChainRpc, RpcError

_READ_SECONDS = 5.0
_DELIVERY_SECONDS = 25.0  # The most that a block takes from its timestamp to a node.


class ClockReading(NamedTuple):
    """One look at the chain. `at` and `block_seen_at` are by `time.monotonic`."""

    at: float
    time: float  # The chain's. Unless it is `exact`, the chain may be further on.
    exact: bool
    block: BlockHeader
    block_seen_at: float


class ChainClock:
    """Counts on from the latest block's timestamp, in elapsed seconds.

    That is the chain's time once a block has been seen to arrive, and until then never more. A
    development chain can be idle for days, so its node is asked for the time of the next block.
    """

    def __init__(self, rpc: ChainRpc) -> None:
        self._rpc, self._lock = rpc, threading.Lock()
        self._last: ClockReading | None = None
        self._node_is_ahead = False  # Its clock, of its own blocks.

    @cached_property
    def development_chain(self) -> str | None:
        return development_chain(self._rpc)

    def now(self) -> float:
        """The chain's time in seconds. The node is asked every few seconds at most."""
        last = self._last
        if last is None or time.monotonic() - last.at >= _READ_SECONDS:
            last = self.read()
        return last.time + time.monotonic() - last.at

    def read(self) -> ClockReading:
        """Ask the node now."""
        with self._lock:
            block = read_block(self._rpc)
            told = self._node_time(block)
            at, last = time.monotonic(), self._last
            now, exact, seen_at = max(block.time, told or 0), told is not None, at
            if last:
                elapsed = at - last.at
                now, exact = max(now, last.time + elapsed), exact or last.exact
                if block.number <= last.block.number:
                    seen_at = last.block_seen_at
                else:  # It arrived since the last look, which bounds its age.
                    exact = exact or elapsed <= _DELIVERY_SECONDS
                    if now > block.time + elapsed + _DELIVERY_SECONDS:
                        now, self._node_is_ahead = block.time, True
            self._last = ClockReading(at, now, exact, block, seen_at)
            return self._last

    def _node_time(self, latest: BlockHeader) -> float | None:
        """The timestamp that a development chain would give a block now."""
        if not self.development_chain:
            return None
        try:
            if (pending := read_block(self._rpc, "pending")).number > latest.number:
                return pending.time
        except RpcError:  # Hardhat's pending block has no number.
            pass
        return None if self._node_is_ahead else self._rpc.date
