"""Who is a member, with which key, at each point of the record. Mirrors KeyRegistry.sol."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntFlag

from fedtrail.errors import InputError
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import CERTIFIED_BYTES, PublicKeys
from fedtrail.protocol.names import appearance, spelled
from fedtrail.protocol.records import Kind, Record
from fedtrail.protocol.violations import ROLE_NAMES, require

MAX_NAME_BYTES = 64
MAX_NODES = 8


class Role(IntFlag):
    """What the operator certifies that a member may be asked to do."""

    PARTICIPANT = 1
    AREA_SERVER = 2
    GLOBAL_SERVER = 4
    ISSUER = 8
    AUDITOR = 16

    @property
    def labels(self) -> list[str]:
        return [name for bit, name in ROLE_NAMES.items() if self & bit]


@dataclass
class Member:
    """A member, with every key that it has had."""

    id: int
    name: str  # Escaped, if it could pass for another member's.
    roles: Role
    keys: list[tuple[int, PublicKeys]]  # Each with the index of the record that brought it.
    revoked_at: int | None = None
    announcements: int = 0
    nodes: tuple[str, ...] = ()  # The addresses of its IPFS node, as it gave them.

    @property
    def key(self) -> PublicKeys:
        return self.keys[-1][1]

    def key_at(self, index: int) -> PublicKeys | None:
        """The key in force for the record at `index`; None if not a member then."""
        if self.revoked_at is not None and self.revoked_at < index:
            return None
        return next((key for since, key in reversed(self.keys) if since < max(index, 1)), None)


@dataclass
class Members:
    """The registry."""

    domain: Domain
    by_id: dict[int, Member] = field(default_factory=dict)
    by_address: dict[bytes, Member] = field(default_factory=dict)  # Former keys too.
    by_name: dict[bytes, Member] = field(default_factory=dict)
    by_appearance: dict[str, tuple[Member, str]] = field(
        default_factory=dict
    )  # The first, as named.
    operator: int = 1
    epoch: int = 0
    key_changes: list[tuple[int, int]] = field(default_factory=list)  # record index, member

    def name(self, member: int) -> str:
        return self.by_id[member].name if member in self.by_id else f"member {member}"

    def is_revoked(self, member: int) -> bool:
        return member in self.by_id and self.by_id[member].revoked_at is not None

    def encryption_keys(self, members: Iterable[int], index: int) -> dict[int, bytes]:
        """These members' encryption keys for the record at `index`. A revoked one has none."""
        known = (self.by_id[member] for member in members if member in self.by_id)
        return {member.id: key.encryption for member in known if (key := member.key_at(index))}

    def find(self, reference: str | int) -> Member:
        """The member with this id, address or name. An address is never taken for a name."""
        text = str(reference)
        if address := parse_address(text):
            found = [self.by_address.get(address)]
        else:
            by_number = self.by_id.get(int(text)) if text.isdecimal() and len(text) < 11 else None
            found = [by_number, self.by_name.get(text.encode(errors="replace"))]
        matches = {member.id: member for member in found if member}
        if len(matches) > 1:
            raise InputError(f"{text!r} is one member's id and another's name. Give an address.")
        if not matches:
            raise InputError(f"There is no member {text!r}. `fedtrail member list` shows them.")
        return next(iter(matches.values()))

    def signer_of(self, record: Record) -> bytes:
        """The address that must have signed this record."""
        if not self.by_id and record.kind is Kind.ADMIT and record.author == self.operator:
            return record.details[:20]  # The founder admits itself; the checkpoint pins who.
        return self._active(record.author).key.address

    def admit(self, record: Record) -> None:
        self._require_operator(record)
        name = record.details[CERTIFIED_BYTES + 1 :]
        require(1 <= len(name) <= MAX_NAME_BYTES, "malformed")
        keys = self._unused_keys(record)
        require(name not in self.by_name, "name_taken")
        roles = Role(record.details[CERTIFIED_BYTES] & sum(Role))
        number = len(self.by_id) + 1
        member = Member(
            number, name.decode(errors="backslashreplace"), roles, [(record.index, keys)]
        )
        self.by_id[number] = self.by_address[keys.address] = self.by_name[name] = member
        # The contract takes any name that differs by a byte, so look-alikes are shown spelled out.
        first, first_name = self.by_appearance.setdefault(
            appearance(member.name), (member, member.name)
        )
        if first is not member:
            first.name, member.name = spelled(first_name), spelled(member.name)

    def revoke(self, record: Record) -> None:
        member = self._subject(record)
        require(member.id != self.operator, "operator_stays")
        member.revoked_at = record.index
        self._key_changed(record, member)

    def rotate(self, record: Record) -> None:
        require(len(record.details) == CERTIFIED_BYTES, "malformed")
        keys, member = self._unused_keys(record), self.by_id[record.author]
        member.keys.append((record.index, keys))
        self.by_address[keys.address] = member
        self._key_changed(record, member)

    def hand_over(self, record: Record) -> None:
        member = self._subject(record)
        self.require_epoch(record)
        self.operator = member.id
        self.epoch += 1

    def announce(self, record: Record) -> None:
        member = self.by_id[record.author]
        count = int.from_bytes(record.context)
        require(count == member.announcements, "already_submitted", member.id)
        member.announcements += 1
        member.nodes = tuple(record.details.decode(errors="replace").split()[:MAX_NODES])

    def require_epoch(self, record: Record) -> None:
        epoch = int.from_bytes(record.context)
        require(epoch == self.epoch, "stale_keys", epoch, self.epoch)

    def require_role(self, record: Record, role: Role) -> None:
        require(role in self.by_id[record.author].roles, "lacks_role", record.author, int(role))

    def _key_changed(self, record: Record, member: Member) -> None:
        self.key_changes.append((record.index, member.id))
        self.epoch += 1

    def _active(self, member: int) -> Member:
        require(member in self.by_id, "not_member", member)
        require(not self.is_revoked(member), "revoked", member)
        return self.by_id[member]

    def _require_operator(self, record: Record) -> None:
        require(record.author == self.operator, "wrong_author", record.author, self.operator)

    def _subject(self, record: Record) -> Member:
        self._require_operator(record)
        require(len(record.details) == 4, "malformed")
        return self._active(int.from_bytes(record.details))

    def _unused_keys(self, record: Record) -> PublicKeys:
        keys = PublicKeys.verified(self.domain, record.details)
        require(keys.address not in self.by_address, "key_taken", address_text(keys.address))
        return keys


def parse_address(text: str) -> bytes | None:
    """The address that `text` spells, if it is one."""
    digits = text.strip().lower().removeprefix("0x")
    is_address = len(digits) == 40 and all(digit in "0123456789abcdef" for digit in digits)
    return bytes.fromhex(digits) if is_address else None


def admission(certified: bytes, roles: Role, name: str) -> bytes:
    """The details of the statement that admits a member."""
    encoded = name.encode(errors="replace")
    if not 1 <= len(encoded) <= MAX_NAME_BYTES or name.isdecimal() or parse_address(name):
        raise InputError(
            f"{name[:70]!r} cannot be a member's name. "
            f"Choose one of 1 to {MAX_NAME_BYTES} bytes that is not a number or an address."
        )
    return certified + bytes([roles]) + encoded
