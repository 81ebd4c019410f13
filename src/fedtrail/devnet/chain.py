"""A local development chain: Anvil or Ganache, on the shanghai rules, mining on demand."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from fedtrail.chain.rpc import ChainRpc
from fedtrail.devnet import ports, processes, programs
from fedtrail.devnet.processes import LOG_NAME, LOOPBACK, Launch, environment, listening_port
from fedtrail.errors import FedtrailError, InputError

BLOCK_GAS_LIMIT = 30_000_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChainNode:
    """A chain that takes JSON-RPC over HTTP at `url`, and over WebSocket on the same port."""

    url: str
    program: str
    pid: int


@contextmanager
def throwaway_chain(program: Literal["anvil", "ganache"] | None = None) -> Iterator[ChainNode]:
    """Run an empty chain on a free loopback port until the block, or this process, ends.

    Without a `program` it is Anvil, or Ganache where Anvil cannot run. Either has unlocked,
    funded accounts (`eth_accounts`).
    """
    if program not in ("anvil", "ganache", None):
        raise InputError(f"There is no chain program {program!r}. Choose anvil or ganache.")
    with ExitStack() as stack:
        try:
            node = _ganache(stack) if program == "ganache" else _anvil(stack)
        except FedtrailError as error:
            if program:
                raise
            log.warning("Using Ganache, which is slower. %s", error)
            node = _ganache(stack)
        yield node


def _ganache(stack: ExitStack) -> ChainNode:
    return _throwaway(stack, ganache_launch(LOOPBACK, 0, sync=False))  # The system picks the port.


def _anvil(stack: ExitStack) -> ChainNode:
    # Any caller can rewrite Anvil's storage, and it checks neither Host nor a WebSocket's Origin.
    # What keeps web pages out is a port that browsers refuse to connect to.
    for port in ports.blocked_by_browsers(LOOPBACK):
        try:
            return _throwaway(stack, _anvil_launch(port))
        except FedtrailError as error:
            if "Address already in use" not in str(error):  # Else another start has just taken it.
                raise
    raise FedtrailError("All of the ports that would keep web pages from Anvil are in use.")


def _throwaway(stack: ExitStack, launch: Launch) -> ChainNode:
    """Start a chain that ends with `stack`."""
    folder = stack.enter_context(processes.scratch_folder(program := launch.name.lower()))
    url, pid = stack.enter_context(processes.run_with_watchdog(launch, folder))
    return ChainNode(url, program, pid)


def _anvil_launch(port: int) -> Launch:
    command = [
        str(programs.anvil()),
        f"--host={LOOPBACK}",
        f"--port={port}",
        "--hardfork=shanghai",
        f"--gas-limit={BLOCK_GAS_LIMIT}",
        "--prune-history",  # Drops old states, which fill the disk; blocks and logs stay.
        "--no-cors",
        "--quiet",
    ]
    return Launch("Anvil", command, environment(), listening_port)


def ganache_launch(host: str, port: int, *, sync: bool) -> Launch:
    """How to run Ganache with its database in its working folder, synced to disk or not."""
    options = {
        "database": {"dbPath": "database"},
        "chain": {"hardfork": "shanghai", "chainId": 1337, "networkId": 1337},
        "miner": {"blockGasLimit": BLOCK_GAS_LIMIT},
        "wallet": {"deterministic": True},  # The funded accounts stay the same after a restart.
        "logging": {"quiet": True},
    }
    core = programs.ganache().with_name("core.js")
    script = Path(__file__).with_name("ganache.js")
    arguments = [host, str(port), "sync" if sync else "nosync", json.dumps(options)]
    command = [str(programs.node()), str(script), str(core), *arguments]
    return Launch("Ganache", command, environment(), _ganache_port)


def answers(node: ChainNode) -> bool:
    """Whether the chain answers JSON-RPC."""
    with closing(ChainRpc(node.url)) as rpc:
        return rpc.answers(processes.CALL_LIMIT_S)


def _ganache_port(_: psutil.Process, folder: Path) -> int | None:
    """The port of the Ganache that logs to `folder`, once it has opened its database."""
    ready = re.search(rb"Ganache is ready on port (\d+)\n", (folder / LOG_NAME).read_bytes())
    return int(ready[1]) if ready else None
