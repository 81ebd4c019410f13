"""The client's members: requests, admissions, revocations and rotations."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from fedtrail.chain.client import Chain
from fedtrail.chain.gas import ether_of, lacks_gas
from fedtrail.errors import InputError
from fedtrail.member.home import Confirm, Home, HomeClient, agreed
from fedtrail.member.queries import member_facts
from fedtrail.member.setup import ensure_key, join_deployment
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import CERTIFIED_BYTES, Key, PublicKeys
from fedtrail.protocol.ledger import require_writable
from fedtrail.protocol.members import Member, Members, Role, admission
from fedtrail.protocol.names import appearance, is_plain
from fedtrail.protocol.violations import Violation
from fedtrail.roles import operator
from fedtrail.roles.actor import Actor
from fedtrail.support.documents import parse_json
from fedtrail.support.files import read_small, write_file

log = logging.getLogger(__name__)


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


class Membership(HomeClient):
    """The deployment's members, and key rotation. A member is a name, an address or an id."""

    def rotate_key(self, *, keep_ether: bool = False, confirm: Confirm = agreed) -> str:
        """Replace this member's key, and move its ether. Returns the new address."""
        with self.home.actor() as actor:
            require_writable(actor.ledger.domain)  # Before a new key is made.
            question = f"Replace {actor.member.name}'s key"
            if funded := None if keep_ether else funded_key(actor):
                ether = ether_of(actor.chain.rpc, funded.public.address)
                owner = address_text(funded.public.address)
                question += f", and move the {ether:.4g} ether of {owner} to the new one"
            confirm(f"{question}?")
            key = rotate_key(self.home, actor, funded)
            log.info("Wrote %s. Back it up.", self.home.key_files()[0])
            _warn_of_no_gas(actor.chain, key.public.address)
        return address_text(key.public.address)

    def request_admission(
        self, name: str, roles: Sequence[str], out: Path, *, join: Path | None = None
    ) -> None:
        """Write the file that goes to the operator. `join` is the deployment, if not yet joined."""
        wanted = Role.parse(roles)
        if join:
            join_deployment(self.home, join)
        require_writable(domain := self.home.deployment().domain)
        ensure_key(self.home)
        write_request(out, domain, self.home.keys()[0], name, wanted)

    def admit(
        self,
        requests: Sequence[Path],
        *,
        name: str | None = None,
        roles: Sequence[str] = (),
        confirm: Confirm = agreed,
        report: Callable[[dict[str, Any]], None] = lambda member: None,
    ) -> None:
        """As the operator, admit those who asked.

        `name` and `roles` replace what they asked for. `report` gets each new member, as `members`
        would give it.
        """
        if name and len(requests) > 1:
            raise InputError("--name is for one request. Admit that one by itself.")
        granted = Role.parse(roles)
        applicants = [read_request(path, self.home.deployment().domain) for path in requests]
        with self.home.actor() as actor:
            operator.require_operator(actor)
            for asked in applicants:
                asked = replace(asked, name=name or asked.name, roles=granted or asked.roles)
                labels = ", ".join(asked.roles.labels)
                confirm(f"Admit {asked.name!r}, {address_text(asked.address)}, as {labels}?")
                report(member_facts(actor.ledger.members, member := admit(actor, asked)))
                _warn_of_no_gas(actor.chain, member.key.address)

    def revoke(self, member: str, *, confirm: Confirm = agreed) -> str:
        """As the operator, end a membership for good. Returns the member's name."""
        with self.home.actor() as actor:
            if (found := actor.ledger.members.find(member)).revoked_at is None:
                confirm(f"Revoke {found.name!r} for good?")
                operator.revoke(actor, found)
        return found.name

    def hand_over(self, member: str, *, confirm: Confirm = agreed) -> str:
        """As the operator, make another member the operator. Returns its name."""
        with self.home.actor() as actor:
            if (found := actor.ledger.members.find(member)).id != actor.ledger.members.operator:
                confirm(f"Make {found.name!r} the operator? Only they can hand it back.")
                operator.hand_over(actor, found)
        return found.name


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
    return Applicant(request.name, Role.parse(request.roles), keys.address, request.keys)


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


def rotate_key(home: Home, actor: Actor, funded: Key | None) -> Key:
    """Replace the member's key, keeping the old one, and give the new one the ether of `funded`.

    The new key is on disk before it is on the record, and an interrupted rotation is resumed.
    """
    old, new, sender = actor.key, actor.keys[0], actor.chain.sender
    if new.public.address in actor.ledger.members.by_address:
        home.add_key(new := Key.generate(), first=False)
    if funded and funded != old:
        sender.sweep(funded, old.public.address)
    operator.rotate(actor, new)
    if funded:
        sender.sweep(old, new.public.address)
    return new


def funded_key(actor: Actor) -> Key | None:
    """The key with the member's ether: its own, or the one before if a rotation was cut short."""
    latest = actor.keys[actor.keys.index(actor.key) :][:2]
    return next((key for key in latest if ether_of(actor.chain.rpc, key.public.address)), None)


def _warn_of_no_gas(chain: Chain, address: bytes) -> None:
    if lacks_gas(chain.rpc, address):
        log.warning("%s needs ether for gas before it can take part.", address_text(address))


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
