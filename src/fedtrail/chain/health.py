"""What holds work up apart from the members: a halted chain, unmined transactions, a clock."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import repeat

from fedtrail.chain.blocks import BlockIntervals
from fedtrail.chain.clock import ClockReading
from fedtrail.chain.development import METHODS
from fedtrail.chain.reader import ChainReader
from fedtrail.chain.rpc import RpcError
from fedtrail.protocol.eip712 import address_text
from fedtrail.support.retry import attempts

_MOST_SKEW = 60.0
_MOST_SILENCE = 60.0  # No chain counts as halted sooner.
_MISSED_BLOCKS = 3
_LEAST_WATCH, _MOST_WATCH = 5.0, 30.0  # Seconds to watch for a block that is due.
_MOST_ACCOUNTS = 64
_SAMPLED_MEMBERS = 16
_THREADS = 8
_LOOK_SECONDS = 15.0
_REMIND_SECONDS = 600.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Health:
    """What was found. Each fault is a text that gives its cause and the way out."""

    block_time: int = 0  # The latest block's.
    halt: str | None = None
    clock: str | None = None
    unmined: frozenset[bytes] = frozenset()  # Accounts with a transaction in the node's pool.
    stuck: frozenset[bytes] = frozenset()  # Those of them for which a block is overdue.
    settled: bool = True  # If not, watching for some seconds will tell more.

    @property
    def faults(self) -> list[str]:
        return [fault for fault in (self.halt, self.clock) if fault]


class HealthMonitor:
    """Looks at a chain again and again, and remembers how long each thing has lasted."""

    def __init__(self, chain: ChainReader) -> None:
        self._chain, self._rpc = chain, chain.rpc
        self._intervals = lru_cache(1)(partial(BlockIntervals.before, chain.rpc))
        self._unmined_since: dict[tuple[bytes, int], float] = {}  # By account and nonce.

    def examine(
        self, accounts: Sequence[bytes] = (), enough: Callable[[Health], bool] = lambda _: True
    ) -> Health:
        """`look` until the answer is settled and `enough`. A sound chain takes one look."""
        for _ in attempts(repeat(1.0), 2 * _MOST_WATCH):
            if (health := self.look(accounts)).settled and enough(health):
                break
        return health

    def look(self, accounts: Sequence[bytes] = ()) -> Health:
        """How things stand, without waiting. The first `accounts` are checked for transactions."""
        reading = self._chain.clock.read()
        present = self._present(reading)
        silence = present - reading.block.time
        silent = silence > _MOST_SILENCE and not self._mines_on_demand()
        sample = self._some_members() if silent else []
        waited = self._waited([*accounts[:_MOST_ACCOUNTS], *sample])
        halt, stuck, settled = None, frozenset[bytes](), True
        if silent or any(seconds >= _LEAST_WATCH for seconds in waited.values()):
            intervals = self._intervals(reading.block.number)
            watch = min(max(_MISSED_BLOCKS * intervals.shortest, _LEAST_WATCH), _MOST_WATCH)
            stuck = frozenset(account for account, seconds in waited.items() if seconds >= watch)
        if silent:
            watched = reading.at - reading.block_seen_at
            overdue = intervals.idle is not None and silence > _MISSED_BLOCKS * intervals.idle
            if not reading.exact and intervals.shortest < _MOST_WATCH / 2 and watched < watch:
                settled = False  # The next block would show that a clock is wrong instead.
            elif stuck or overdue:
                doubt = not (
                    stuck or reading.exact or watched > _MISSED_BLOCKS * (intervals.idle or 0)
                )
                halt = _halt(reading, silence, None if stuck else intervals.idle, doubt)
            else:
                settled = not waited
        clock = self._clock_fault(time.time() - present)
        return Health(reading.block.time, halt, clock, frozenset(waited), stuck, settled)

    def _present(self, reading: ClockReading) -> float:
        """The best witness of the time: the chain, else the node's clock, else this machine's."""
        if reading.exact:
            return reading.time
        if abs(time.time() - reading.block.time) <= _MOST_SKEW:
            return time.time()
        return max(self._rpc.date or time.time(), reading.time)

    def _clock_fault(self, ahead: float) -> str | None:
        if abs(ahead) <= _MOST_SKEW:
            return None
        if ahead > 0 and self._is_syncing():
            return f"The node is {_span(ahead)} behind its chain. Wait for it to catch up."
        return (
            f"This machine's clock is {_span(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'} "
            "the chain's. Roles go by the chain's time. Set the clock that is wrong."
        )

    def _is_syncing(self) -> bool:
        try:
            return bool(self._rpc.call("eth_syncing"))
        except RpcError:
            return False

    def _mines_on_demand(self) -> bool:
        program = self._chain.clock.development_chain
        return bool(program and self._rpc.call(METHODS[program].mines_on_demand))

    def _some_members(self) -> list[bytes]:
        members = self._chain.ledger.members.by_id.values()
        return [m.key.address for m in members if m.revoked_at is None][:_SAMPLED_MEMBERS]

    def _waited(self, accounts: Sequence[bytes]) -> dict[bytes, float]:
        """For each account with an unmined transaction, the seconds since it was first seen."""
        unique, now, since = list(set(accounts)), time.monotonic(), self._unmined_since
        with ThreadPoolExecutor(_THREADS) as threads:
            nonces = zip(unique, threads.map(self._unmined_nonce, unique), strict=True)
            found = [(account, nonce) for account, nonce in nonces if nonce is not None]
        self._unmined_since = {key: since.get(key, now) for key in found}
        return {account: now - at for (account, _), at in self._unmined_since.items()}

    def _unmined_nonce(self, account: bytes) -> int | None:
        count = partial(self._rpc.number, "eth_getTransactionCount", address_text(account))
        if self._chain.clock.development_chain == "ganache":  # Its counts leave out the pool.
            pooled = self._rpc.call("txpool_content")["pending"].get("0x" + account.hex())
            return count("latest") if pooled else None
        pending = count("pending")  # First, so that one mined in between is not counted.
        return mined if (mined := count("latest")) < pending else None


class FaultLog:
    """Logs a halted chain or a wrong clock when it appears, now and then after, and at its end."""

    def __init__(self, monitor: HealthMonitor) -> None:
        self._monitor, self._next_look = monitor, 0.0
        self._logged_at: dict[str, float] = {}

    def update(self) -> None:
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _LOOK_SECONDS
        health = self._monitor.look()
        for fault, ending in (
            (health.halt, "The chain makes blocks again."),
            (health.clock, "This machine's clock agrees with the chain's again."),
        ):
            logged_at = self._logged_at.get(ending)
            if fault and (logged_at is None or now - logged_at >= _REMIND_SECONDS):
                log.warning("%s", fault)
                self._logged_at[ending] = now
            elif not fault and logged_at is not None and health.settled:
                log.info("%s", ending)
                del self._logged_at[ending]


def _halt(reading: ClockReading, silence: float, period: float | None, doubt: bool) -> str:
    due = "transactions wait" if period is None else f"one is due every {_span(max(period, 1))}"
    other = "this machine's clock is fast, or " if doubt else ""
    return (
        f"The chain has halted, or {other}this node is cut off from it: no block has followed "
        f"block {reading.block.number} for {_span(silence)}, though {due}. "
        "Tell whoever runs the chain."
    )


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
