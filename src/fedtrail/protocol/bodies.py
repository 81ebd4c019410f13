"""The typed body of each kind of record. A protocol version parses its bytes into these, once."""

from typing import Literal

import msgspec

from fedtrail.protocol.kinds import Purpose
from fedtrail.protocol.terms import Terms
from fedtrail.protocol.verdicts import Verdict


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


class Opening(msgspec.Struct, frozen=True):
    """Of the record that opens a task. A `flaw` is a mistake that the contract could not see."""

    terms: Terms
    flaw: str | None


class Consent(msgspec.Struct, frozen=True):
    """Of a join: the position in the roster that its author takes."""

    position: int


class Stored(msgspec.Struct, frozen=True):
    """Of any record whose CID names bytes in IPFS."""

    size: int


class Keyring(Stored, frozen=True):
    """Of a record whose stored bytes are a private key, wrapped to each of its readers."""

    public_key: bytes


class Channel(Keyring, frozen=True):
    """Of a task's channel, whose readers follow from the terms."""

    purpose: Purpose


class Share(Keyring, frozen=True):
    """Of a release's key, and the members that it is wrapped to."""

    readers: tuple[int, ...]


class Content(Stored, frozen=True):
    """Of a first model, and of all else that is sealed to the key in the record `channel`."""

    channel: int


class Input(Content, frozen=True):
    """Of an update or group means. `samples` is 0 unless the terms weigh by them."""

    samples: int


class Fusion(Content, frozen=True):
    """Of an area model or a round's result: the server's verdict on each input."""

    verdicts: tuple[Verdict, ...]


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
