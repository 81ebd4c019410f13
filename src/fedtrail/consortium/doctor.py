"""Checking a home's programs, services, membership and funds."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from time import time

from fedtrail import peers
from fedtrail.chain.client import Chain
from fedtrail.errors import FedtrailError
from fedtrail.home import Home
from fedtrail.protocol.eip712 import address_text
from fedtrail.services import programs
from fedtrail.web import host_of

_LEAST_FREE_BYTES = 1 << 30
_MOST_CLOCK_LAG = 60


@dataclass(frozen=True)
class Check:
    """One thing that was looked at."""

    name: str
    ok: bool
    detail: str


def examine(home: Home) -> Iterator[Check]:
    """Look, and change nothing. What is simply not set up yet is not a fault."""
    for program in (programs.KUBO, programs.NODE, programs.ANVIL, programs.GANACHE):
        yield _check(program.name, partial(_program, program))
    yield _check("disk", partial(_disk, home))
    yield _check("key", partial(_key, home))
    if not home.joined:
        yield Check("deployment", True, "none yet; `fedtrail up` makes one")
        return
    yield _check("ipfs", partial(_kubo, home))
    try:
        with home.chain() as chain:
            count = len(chain.ledger.entries)
            yield Check("chain", True, f"{host_of(chain.deployment.rpc)}, {count} valid records")
            yield _check("clock", partial(_clock, chain))
            yield _check("member", partial(_member, home, chain))
            yield _check("peers", partial(_peers, home, chain))
    except FedtrailError as error:
        yield Check("chain", False, str(error))


def _check(name: str, look: Callable[[], str]) -> Check:
    try:
        return Check(name, True, look())
    except FedtrailError as error:
        return Check(name, False, str(error))


def _program(program: programs.Program) -> str:
    return str(programs.locate(program) or "not installed; it is fetched on first use")


def _disk(home: Home) -> str:
    folder = home.folder.resolve()
    free = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists())).free
    if free < _LEAST_FREE_BYTES:
        raise FedtrailError(f"only {free >> 20} MiB are free at {folder}. Make room.")
    return f"{free >> 30} GiB free at {folder}"


def _key(home: Home) -> str:
    for path in home.key_files():
        if path.stat().st_mode & 0o077:
            raise FedtrailError(f"others can read {path}. Run: chmod 600 on it.")
    address = home.address()
    return address_text(address) if address else "none yet; `fedtrail key new` makes one"


def _kubo(home: Home) -> str:
    with closing(home.kubo()) as kubo:
        return f"Kubo {kubo.call('version')['Version']} at {kubo.url}"


def _clock(chain: Chain) -> str:
    if (lag := chain.now() - time()) > _MOST_CLOCK_LAG:
        raise FedtrailError(f"this machine is {lag:.0f} s behind the chain. Set its clock.")
    return "not behind the chain"


def _member(home: Home, chain: Chain) -> str:
    address = home.address() or b""
    if not (member := chain.ledger.members.by_address.get(address)):
        return "not admitted yet; send the operator a `fedtrail member request`"
    if member.revoked_at is not None:
        raise FedtrailError(f"{member.name} is revoked.")
    balance = chain.rpc.number("eth_getBalance", address_text(address), "latest")
    if balance < 100_000 * chain.rpc.number("eth_gasPrice"):
        raise FedtrailError(f"{address_text(address)} has too little ether for gas. Send it some.")
    return f"{member.name} ({', '.join(member.roles.labels)}), {balance / 1e18:.4g} ether"


def _peers(home: Home, chain: Chain) -> str:
    silent = peers.connect(home, chain.ledger)
    members = chain.ledger.members.by_id.values()
    names = [m.name for m in members if any(n.endswith(peer) for n in m.nodes for peer in silent)]
    return (
        f"no answer from the nodes of {', '.join(names)}" if names else "every known node answers"
    )
