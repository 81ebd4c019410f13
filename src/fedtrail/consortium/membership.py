"""A member's request to be admitted, and the rotation of its key."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from fedtrail.chain.client import Chain
from fedtrail.chain.gas import SMALL_GAS
from fedtrail.documents import parse_json
from fedtrail.errors import InputError
from fedtrail.files import read_small, write_file
from fedtrail.home import Home
from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.keys import CERTIFIED_BYTES, Key, PublicKeys
from fedtrail.protocol.members import Member, Members, Role
from fedtrail.protocol.names import appearance, is_plain
from fedtrail.protocol.v1.details import admission
from fedtrail.protocol.violations import ROLE_NAMES, Violation
from fedtrail.roles import operator
from fedtrail.roles.actor import Actor


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """Public keys that vouch for each other, with the name and roles that their owner asks for."""

    format: Literal[1]
    name: str
    roles: list[str]
    keys: bytes


@dataclass(frozen=True)
class Applicant:
    """A request whose keys have been checked."""

    name: str
    roles: Role
    address: bytes
    certified: bytes


def parse_roles(names: list[str]) -> Role:
    """The roles with these names."""
    bits, roles = {name: bit for bit, name in ROLE_NAMES.items()}, Role(0)
    for name in (part.strip() for text in names for part in text.split(",")):
        if (spelled := name.lower().replace("_", "-")) not in bits:
            raise InputError(f"There is no role {name!r}. The roles are {', '.join(bits)}.")
        roles |= Role(bits[spelled])
    return roles


def write_request(path: Path, domain: Domain, key: Key, name: str, roles: Role) -> None:
    """Write the file that goes to the operator. It holds nothing private."""
    admission(certified := key.certified(domain), roles, _visible(name))  # Refuses a bad name now.
    request = Request(format=1, name=name, roles=roles.labels, keys=certified)
    own = False  # Only a member's own request is replaced, as when it corrects a role.
    with suppress(InputError, OSError):
        own = read_request(path, domain).address == key.public.address
    write_file(path, msgspec.json.format(msgspec.json.encode(request)) + b"\n", overwrite=own)


def read_request(path: Path, domain: Domain) -> Applicant:
    """Who asks to be admitted, once its keys are checked."""
    try:
        request = parse_json(read_small(path), Request)
        if len(request.keys) != CERTIFIED_BYTES:
            raise ValueError("its keys are cut short")
        keys = PublicKeys.verified(domain, request.keys)
    except ValueError as error:
        raise InputError(f"{path} is not from `fedtrail member request` ({error}).") from None
    except Violation:
        raise InputError(
            f"{path} was altered, or made for another deployment. Ask for a new one."
        ) from None
    return Applicant(request.name, parse_roles(request.roles), keys.address, request.keys)


def admit(actor: Actor, applicant: Applicant) -> Member:
    """Admit an applicant, unless that has been done."""
    known = actor.ledger.members.by_address.get(applicant.address)
    if known is None or known.revoked_at is not None:
        _require_distinct(actor.ledger.members, applicant.name)
        operator.admit(actor, applicant.certified, applicant.roles, _visible(applicant.name))
        return actor.ledger.members.by_address[applicant.address]
    if applicant.roles not in known.roles:
        raise InputError(
            f"{known.name} is already a member, as {', '.join(known.roles.labels)}, and a member's "
            "roles are fixed. For another role, it asks again from a new FEDTRAIL_HOME."
        )
    return known


def rotate_key(home: Home, actor: Actor, purse: Key | None) -> Key:
    """Replace the member's key, keeping the old one, and give the new one the ether of `purse`.

    The new key is on disk before it is on the record, and an interrupted rotation is resumed.
    """
    old, new, sender = actor.key, actor.keys[0], actor.chain.sender
    if new.public.address in actor.ledger.members.by_address:
        home.add_key(new := Key.generate(), first=False)
    if purse and purse != old:
        sender.sweep(purse, old.public.address)
    operator.rotate(actor, new)
    if purse:
        sender.sweep(old, new.public.address)
    return new


def purse_of(actor: Actor) -> Key | None:
    """The key with the member's ether: its own, or the one before if a rotation was cut short."""
    latest = actor.keys[actor.keys.index(actor.key) :][:2]
    return next((key for key in latest if ether_of(actor.chain, key.public.address)), None)


def ether_of(chain: Chain, address: bytes) -> float:
    return chain.rpc.balance(address) / 1e18


def lacks_gas(chain: Chain, address: bytes) -> bool:
    """Whether an account cannot pay for one more statement. Some networks charge nothing."""
    return ether_of(chain, address) < SMALL_GAS * chain.rpc.number("eth_gasPrice") / 1e18


def _require_distinct(members: Members, name: str) -> None:
    """The contract refuses only a name that is taken, and not one that looks as if it were."""
    other, other_name = members.by_appearance.get(appearance(name), (None, name))
    if other and other_name != name:
        raise InputError(
            f"The name {name!a} looks like member {other.id}'s, {other_name!a}. "
            "Give another with --name."
        )


def _visible(name: str) -> str:
    """Terms name members, so a name must not pass for another by what cannot be seen."""
    if not is_plain(name):
        raise InputError(
            f"The name {name[:70]!a} has invisible characters or stray spaces. Give a plain one."
        )
    return name
