"""The typed body of each kind of record. A protocol version parses its bytes into these, once."""

from typing import Any, Literal

import msgspec

from fedtrail.protocol.kinds import Purpose
from fedtrail.protocol.terms import Terms
from fedtrail.protocol.verdicts import Verdict

MAX_NODES = 8


class NewKey(msgspec.Struct, frozen=True):
    """Of a rotation: both public keys, signed by the new signing key."""

    certified: bytes


class Admission(NewKey, frozen=True):
    """Of an admission. The contract takes any bytes for a name."""

    roles: int
    name: bytes


class Subject(msgspec.Struct, frozen=True):
    """Of a revocation or a handover: whom it is about."""

    member: int


class Announcement(msgspec.Struct, frozen=True):
    """Of an announcement: the addresses of its author's IPFS node."""

    nodes: tuple[str, ...]


def nodes_in(text: bytes) -> tuple[str, ...]:
    """The addresses that an announcement's text gives."""
    return tuple(text.decode(errors="replace").split()[:MAX_NODES])


class Ticket(msgspec.Struct, frozen=True):
    """Of a cancelled invitation: the address of its one-time key."""

    ticket: bytes


class Invitation(Ticket, frozen=True):
    """Of an invitation. Its `expiry` is in Unix seconds."""

    roles: int
    expiry: int
    name: bytes


class Acceptance(Ticket, frozen=True):
    """Of the use of an invitation: the new member's keys, as in an admission."""

    certified: bytes


class Quorum(msgspec.Struct, frozen=True):
    """Of a change of stewards: who votes, and how many votes are enough."""

    quorum: int
    voters: tuple[int, ...]


class Succession(msgspec.Struct, frozen=True):
    """Of a successor's first record: the deployment that it continues, and where that ended."""

    registry: bytes
    salt: bytes
    block: int
    records: int
    head: bytes
    tasks: int
    carries: int


class Carry(msgspec.Struct, frozen=True):
    """Of a statement that tells a successor's contracts what its readers already know."""

    remaining: int
    members: tuple[Any, ...] = ()
    former_keys: tuple[bytes, ...] = ()
    models: tuple[Any, ...] = ()


class Opening(msgspec.Struct, frozen=True):
    """Of the record that opens a task. A `flaw` is a mistake that the contract could not see."""

    terms: Terms
    flaw: str | None = None
    parents: tuple[bytes, ...] = ()  # Models' ids. The ledger puts their indexes into the terms.


class Consent(msgspec.Struct, frozen=True):
    """Of a join in version 1: the position in the roster that its author takes."""

    position: int


class Seating(msgspec.Struct, frozen=True):
    """Of a join: the author's role and, for a participant, its place in its area's list."""

    role: int
    seat: int = 0
    changes: int = 0  # How often that seat has been taken or given up.


class Addition(msgspec.Struct, frozen=True):
    """Of a new participant. The `suspended` sit out until they consent to their new reader."""

    member: int
    suspended: tuple[int, ...] = ()


class Stored(msgspec.Struct, frozen=True):
    """Of any record whose CID names bytes in IPFS."""

    size: int


class Note(Stored, frozen=True):
    """Of a statement that no contract enforces. Its `topic` says how to read its `data`."""

    topic: bytes
    data: bytes


class Keyring(Stored, frozen=True):
    """Of a record whose stored bytes are a private key, wrapped to each of its readers."""

    public_key: bytes


class Channel(Keyring, frozen=True):
    """Of a task's channel, whose readers follow from the terms."""

    purpose: Purpose
    earlier: int = 0  # The channels of this purpose and area before it.


class Share(Keyring, frozen=True):
    """Of a release's key, and the members that it is wrapped to."""

    readers: tuple[int, ...]


class Content(Stored, frozen=True):
    """Of all that is sealed to the key in the record `channel`."""

    channel: int


class Input(Content, frozen=True):
    """Of a first model, an update or group means. `samples` is 0 unless the terms use them."""

    samples: int = 0
    extra: bytes = b""  # For round types that need more.


class Fusion(Content, frozen=True):
    """Of an area model or a round's result: the server's verdict on each input."""

    verdicts: tuple[Verdict, ...]
    listed: int = 0  # Where the terms say `together`, an area model's count of all areas' updates.


class Review(msgspec.Struct, frozen=True):
    """Of a sign-off: the issuer's score, in score units."""

    score: int | None


class ReleaseLabel(msgspec.Struct, frozen=True, kw_only=True):
    """What a publisher says about a release. All of it is public."""

    format: Literal[1] = 1
    folder: bool = False
    parents: tuple[int, ...] = ()  # Record indexes of releases and of tasks' models.
    same_as_parent: bool = False  # The file holds exactly the first parent's tensors.
    card: str = ""


class Publication(Content, frozen=True):
    """Of a release. The label is None if the publisher wrote one that cannot be read."""

    name: bytes
    version: bytes
    label: ReleaseLabel | None
    parents: tuple[bytes, ...] = ()  # Models' ids. The ledger puts their indexes into the label.


class Publisher(msgspec.Struct, frozen=True):
    """Of a change to who may publish under a name."""

    name: bytes
    member: int
    allowed: bool


class Stage(Quorum, frozen=True):
    """Of a name's stage, such as `production`, with its approvers."""

    name: bytes
    stage: bytes


class Approval(msgspec.Struct, frozen=True):
    """Of one approver's vote for a release."""

    stage: bytes


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """Of a recall: why, and how far it goes."""

    format: Literal[1] = 1
    reason: str = ""
    cause: str = ""  # The member, update or model that the release was reached by.
    copies: bool = True  # Whether it also stops the same content under other names.
    descendants: bool = False  # Whether it also stops the models that came from it.

    @property
    def is_inherited(self) -> bool:
        """Whatever reached a release has reached its descendants too."""
        return self.descendants or bool(self.cause)
