"""Checking a home's programs, services, membership and funds."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from time import time

from fedtrail import peers
from fedtrail.chain.client import Chain
from fedtrail.chain.rpc import Rpc
from fedtrail.errors import FedtrailError, InputError
from fedtrail.home import Home, NoNode
from fedtrail.keystore import key_address
from fedtrail.protocol.eip712 import address_text
from fedtrail.services import durable, programs
from fedtrail.web import host_of

_LEAST_FREE_BYTES = 1 << 30
_MOST_CLOCK_LAG = 60


@dataclass(frozen=True)
class Check:
    """One thing that was looked at."""

    name: str
    ok: bool
    detail: str


class _NotYet(FedtrailError):
    """Something has simply not been set up."""


def examine(home: Home, names: Sequence[str] = ()) -> list[Check]:
    """Make every check, or those named. What is not set up yet is a fault only if it is named."""
    with ExitStack() as stack:

        @cache
        def chain() -> Chain:
            if not home.joined:
                raise _NotYet("no deployment yet; `fedtrail up` makes one")
            return stack.enter_context(home.chain())

        needed = (programs.KUBO, programs.NODE, programs.ANVIL, programs.GANACHE)
        looks: dict[str, Callable[[], str]] = {p.name.lower(): partial(_program, p) for p in needed}
        looks |= {
            "disk": partial(_disk, home),
            "key": partial(_key, home),
            "ipfs": partial(_kubo, home),
            "chain": partial(_chain, home, chain),
        }
        on_chain: dict[str, Callable[[], str]] = {
            "clock": lambda: _clock(chain()),
            "member": lambda: _member(home, chain()),
            "peers": lambda: _peers(home, chain()),
        }
        looks |= on_chain
        if unknown := [name for name in names if name not in looks]:
            raise InputError(f"There is no check {unknown[0]!r}. They are {', '.join(looks)}.")
        checks = []
        for name in names or looks:
            if names or name not in on_chain or chain.cache_info().currsize:
                checks.append(_check(name, looks[name], required=bool(names)))
        return checks


def _check(name: str, look: Callable[[], str], *, required: bool) -> Check:
    try:
        return Check(name, True, look())
    except FedtrailError as error:
        return Check(name, isinstance(error, _NotYet) and not required, str(error))


def _program(program: programs.Program) -> str:
    if not (path := programs.locate(program)):
        raise _NotYet("not installed; it is fetched on first use")
    return str(path)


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
    if not (address := home.address()):
        raise _NotYet("none yet; `fedtrail key new` makes one")
    return address_text(address)


def _kubo(home: Home) -> str:
    try:
        kubo = home.kubo()
    except NoNode as error:
        raise _NotYet(str(error)) from None
    with closing(kubo):
        return f"Kubo {kubo.call('version')['Version']} at {kubo.url}"


def _chain(home: Home, chain: Callable[[], Chain]) -> str:
    if not home.joined and (node := durable.known_chain(home.services)):
        with closing(Rpc(node.url)) as rpc:
            return f"{node.url}, at block {rpc.number('eth_blockNumber')}"
    return f"{host_of(chain().deployment.rpc)}, {len(chain().ledger.entries)} valid records"


def _clock(chain: Chain) -> str:
    if (lag := chain.now() - time()) > _MOST_CLOCK_LAG:
        raise FedtrailError(f"this machine is {lag:.0f} s behind the chain. Set its clock.")
    return "not behind the chain"


def _member(home: Home, chain: Chain) -> str:
    known = (chain.ledger.members.by_address.get(key_address(f) or b"") for f in home.key_files())
    if not (member := next(filter(None, known), None)):
        raise _NotYet("not admitted yet; send the operator a `fedtrail member request`")
    if member.revoked_at is not None:
        raise FedtrailError(f"{member.name} is revoked.")
    if (address := member.key.address) != home.address():
        raise FedtrailError(
            f"{member.name}'s key on the record is {address_text(address)}, not this home's "
            "newest. If a rotation was cut short, `fedtrail key rotate` finishes it."
        )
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
