"""Statements, and the records that they become on the chain."""

from dataclasses import dataclass, field
from typing import TypeVar

from fedtrail.protocol.bodies import Content, Fusion, Stored
from fedtrail.protocol.eip712 import Domain, keccak
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.verdicts import Verdict
from fedtrail.protocol.violations import Violation

Body = TypeVar("Body")

NOTHING = bytes(32)
MAX_STATEMENT_BYTES = 120_000  # Nodes relay transactions of up to 128 KiB.
TIME_BYTES = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class Statement:
    """One action, as its author signs it."""

    kind: Kind
    author: int
    task: int = 0
    round: int = 0
    area: int = 0
    context: bytes = NOTHING  # The hash of what it builds on.
    cid: bytes = b""  # Of the stored bytes.
    digest: bytes = NOTHING  # Of the plain content.
    # One of `bodies`; None if the kind has none, or it is malformed.
    body: object = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Record(Statement):
    """A signed statement at its place in the deployment's history."""

    index: int
    time: int
    domain: Domain = field(compare=False)  # Its deployment.
    tag: bytes = b""  # The first bytes of that deployment's id, where the statement gives them.
    signature: bytes
    struct_hash: bytes  # What the signature is of. Later statements name this one by it.

    def body_as(self, form: type[Body]) -> Body:
        """The typed body. Raises the violation `malformed` if it does not have this form."""
        if not isinstance(self.body, form):
            raise Violation("malformed")
        return self.body

    @property
    def size(self) -> int:
        """The length of the stored bytes; 0 for a kind that stores none."""
        return self.body.size if isinstance(self.body, Stored) else 0

    @property
    def channel(self) -> int:
        """The index of the record of the key that the content is sealed to."""
        return self.body_as(Content).channel

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """A server's verdict on each of its inputs."""
        return self.body_as(Fusion).verdicts


@dataclass(frozen=True, slots=True)
class RawRecord:
    """A record's bytes as the chain emitted them, and where to look them up."""

    raw: bytes
    transaction: bytes  # Not part of the running hash: a contract cannot know it.

    @property
    def time(self) -> int:
        """The time of its block, in Unix seconds."""
        return int.from_bytes(self.raw[:TIME_BYTES])

    @property
    def signed(self) -> bytes:
        """The signed statement."""
        return self.raw[TIME_BYTES:]


def fold(head: bytes, raw: bytes) -> bytes:
    """The running hash after one more record."""
    return keccak(head + keccak(raw))
