"""Checking a home's programs, services, membership and funds."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from fedtrail.chain.client import Chain
from fedtrail.chain.gas import ether_of, lacks_gas
from fedtrail.chain.health import Health
from fedtrail.chain.rpc import ChainRpc
from fedtrail.devnet import persistent, programs
from fedtrail.errors import FedtrailError, InputError
from fedtrail.member import peers
from fedtrail.member.home import Home, NoNode
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.http import host_of

_LEAST_FREE_BYTES = 1 << 30


@dataclass(frozen=True)
class Check:
    """One thing that was looked at."""

    name: str
    ok: bool
    state: Literal["ok", "note", "fault"]
    detail: str


class _Notice(FedtrailError):
    """Something is not set up yet, or is up to others."""


def examine(home: Home, names: Sequence[str] = ()) -> list[Check]:
    """Make every check, or those named. A mere note is a fault only if its check is named."""
    with ExitStack() as stack:

        @cache
        def chain() -> Chain:
            if not home.joined:
                raise _Notice("no deployment yet; `fedtrail up` makes one")
            return stack.enter_context(home.chain())

        @cache
        def health() -> Health:
            own = [address] if (address := home.address()) else []
            return chain().monitor.examine(own)

        needed = (programs.KUBO, programs.NODE, programs.ANVIL, programs.GANACHE)
        looks: dict[str, Callable[[], str]] = {p.name.lower(): partial(_program, p) for p in needed}
        looks |= {
            "disk": partial(_disk, home),
            "key": partial(_key, home),
            "ipfs": partial(_kubo, home),
            "chain": partial(_chain, home, chain, health),
        }
        on_chain: dict[str, Callable[[], str]] = {
            "clock": lambda: _clock(health()),
            "transactions": lambda: _transactions(home, chain(), health()),
            "websocket": lambda: _websocket(chain()),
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
        return Check(name, True, "ok", look())
    except FedtrailError as error:
        harmless = isinstance(error, _Notice) and not required
        return Check(name, harmless, "note" if harmless else "fault", str(error))


def _program(program: programs.Program) -> str:
    if not (path := programs.locate(program)):
        raise _Notice("not installed; it is fetched on first use")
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
        raise _Notice("none yet; `fedtrail key new` makes one")
    return address_text(address)


def _kubo(home: Home) -> str:
    try:
        node = home.node()
    except NoNode as error:
        raise _Notice(str(error)) from None
    with node.client() as kubo:
        return f"Kubo {kubo.call('version')['Version']} at {kubo.url}"


def _chain(home: Home, chain: Callable[[], Chain], health: Callable[[], Health]) -> str:
    if not home.joined and (node := persistent.known_chain(home.services)):
        with closing(ChainRpc(node.url)) as rpc:
            return f"{node.url}, at block {rpc.number('eth_blockNumber')}"
    if halt := health().halt:
        raise FedtrailError(halt)
    deployment = chain().deployment
    way_out = "" if deployment.format == NEWEST else "; read-only until `fedtrail upgrade`"
    return f"{host_of(deployment.rpc)}, {len(chain().ledger.entries)} valid records{way_out}"


def _clock(health: Health) -> str:
    if health.clock:
        raise FedtrailError(health.clock)
    return "no sign that it differs from the chain's"


def _transactions(home: Home, chain: Chain, health: Health) -> str:
    if (account := home.address()) and account in health.unmined:
        cause = "the chain has halted"
        if not health.halt:  # It may only be on its way into the next block.
            health = chain.monitor.examine([account], lambda h: h.unmined == h.stuck)
            cause = "the validators want a higher price, do not hear from this node, or have halted"
        if account in health.unmined:
            raise FedtrailError(
                f"A transaction from {address_text(account)} waits unmined: {cause}. A running "
                "role keeps trying. If this lasts, tell whoever runs the chain."
            )
    return "none of this home's waits to be mined"


def _websocket(chain: Chain) -> str:
    from fedtrail.chain.subscription import LogSubscription  # `up` and `down` do without.

    with closing(LogSubscription(chain.deployment, chain.websocket)) as subscription:
        if fault := subscription.subscribe():
            raise FedtrailError(fault) if chain.websocket else _Notice(fault)
        return f"new records arrive from {subscription.address}"


def _member(home: Home, chain: Chain) -> str:
    known = map(chain.ledger.members.by_address.get, home.addresses())
    if not (member := next(filter(None, known), None)):
        raise _Notice("not admitted yet; send the operator a `fedtrail member request`")
    if member.revoked_at is not None:
        raise FedtrailError(f"{member.name} is revoked.")
    if (address := member.key.address) != home.address():
        raise FedtrailError(
            f"{member.name}'s key on the record is {address_text(address)}, not this home's "
            "newest. If a rotation was cut short, `fedtrail key rotate` finishes it."
        )
    if lacks_gas(chain.rpc, address):
        raise FedtrailError(f"{address_text(address)} has too little ether for gas. Send it some.")
    roles = ", ".join(member.roles.labels)
    return f"{member.name} ({roles}), {ether_of(chain.rpc, address):.4g} ether"


def _peers(home: Home, chain: Chain) -> str:
    if silent := [member.name for member in peers.connect(home, chain.ledger)]:
        raise _Notice(f"no answer from the node of {', '.join(silent)}. {peers.HOW_TO_CONNECT}")
    return "every known node answers"
