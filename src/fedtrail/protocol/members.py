"""Who is a member, with which key, at each point of the record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntFlag

from fedtrail.errors import InputError
from fedtrail.protocol.bodies import Admission, Invitation, Quorum, Ticket
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import PublicKeys
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.names import appearance, spelled
from fedtrail.protocol.records import Record
from fedtrail.protocol.violations import ROLE_NAMES, require

MAX_NAME_BYTES = 64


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

    @staticmethod
    def parse(names: Sequence[str]) -> "Role":
        """The roles with these names."""
        bits, roles = {name: bit for bit, name in ROLE_NAMES.items()}, Role(0)
        for name in (part.strip() for text in names for part in text.split(",")):
            if (spelled := name.lower().replace("_", "-")) not in bits:
                raise InputError(f"There is no role {name!r}. The roles are {', '.join(bits)}.")
            roles |= Role(bits[spelled])
        return roles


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

    by_id: dict[int, Member] = field(default_factory=dict)
    by_address: dict[bytes, Member] = field(default_factory=dict)  # Former keys too.
    by_name: dict[bytes, Member] = field(default_factory=dict)
    by_appearance: dict[str, tuple[Member, str]] = field(
        default_factory=dict
    )  # The first, as named.
    operator: int = 1
    epoch: int = 0
    key_changes: list[tuple[int, int]] = field(default_factory=list)  # record index, member
    stewards: Quorum = field(default_factory=lambda: Quorum(0, ()))
    endorsements: set[tuple[bytes, int]] = field(default_factory=set)  # statement's hash, member
    # By the address of the one-time key; None once it is used or cancelled.
    invitations: dict[bytes, Invitation | None] = field(default_factory=dict)

    def name(self, member: int) -> str:
        return self.by_id[member].name if member in self.by_id else f"member {member}"

    def is_revoked(self, member: int) -> bool:
        return member in self.by_id and self.by_id[member].revoked_at is not None

    def require_unused(self, address: bytes) -> None:
        """Raise a violation if a member or an invitation has ever had this key."""
        is_used = address in self.by_address or address in self.invitations
        require(not is_used, "key_taken", address_text(address))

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

    def add(self, name: bytes, roles: Role, keys: PublicKeys, index: int) -> None:
        """Enter the member that the record at `index` admits."""
        number, text = len(self.by_id) + 1, name.decode(errors="backslashreplace")
        member = Member(number, text, roles, [(index, keys)])
        self.by_id[number] = self.by_address[keys.address] = self.by_name[name] = member
        # The contract takes any name that differs by a byte, so look-alikes are shown spelled out.
        first, first_text = self.by_appearance.setdefault(appearance(text), (member, text))
        if first is not member:
            first.name, member.name = spelled(first_text), spelled(text)

    def signer_of(self, record: Record) -> bytes:
        """The address that must have signed this record."""
        if not self.by_id and record.kind is Kind.ADMIT and record.author == self.operator:
            # The founder admits itself; the checkpoint pins who that is.
            return record.body_as(Admission).certified[:20]
        if record.kind is Kind.ACCEPT:
            require(record.author == 0, "wrong_author", record.author, 0)
            return record.body_as(Ticket).ticket
        return self.active(record.author).key.address

    def active(self, member: int) -> Member:
        """The member with this id. Raises a violation if there is none, or it is revoked."""
        require(member in self.by_id, "not_member", member)
        require(not self.is_revoked(member), "revoked", member)
        return self.by_id[member]

    def require_epoch(self, record: Record) -> None:
        epoch = int.from_bytes(record.context)
        require(epoch == self.epoch, "stale_keys", epoch, self.epoch)

    def require_role(self, record: Record, role: Role) -> None:
        require(role in self.by_id[record.author].roles, "lacks_role", record.author, int(role))


def admission(certified: bytes, roles: int, name: str) -> Admission:
    """The body of the statement that admits a member. Raises InputError for an unusable name."""
    encoded = name.encode(errors="replace")
    if not 1 <= len(encoded) <= MAX_NAME_BYTES or name.isdecimal() or parse_address(name):
        raise InputError(
            f"{name[:70]!r} cannot be a member's name. "
            f"Choose one of 1 to {MAX_NAME_BYTES} bytes that is not a number or an address."
        )
    return Admission(certified, roles, encoded)


def parse_address(text: str) -> bytes | None:
    """The address that `text` spells, if it is one."""
    digits = text.strip().lower().removeprefix("0x")
    is_address = len(digits) == 40 and all(digit in "0123456789abcdef" for digit in digits)
    return bytes.fromhex(digits) if is_address else None
