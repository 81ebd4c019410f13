"""Statements, the records that they become, and checkpoints. The layout is Statements.sol's."""

import re
import struct
from dataclasses import dataclass
from enum import IntEnum

from fedtrail.errors import InputError
from fedtrail.protocol.eip712 import Domain, keccak, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.violations import require

NOTHING = bytes(32)
MAX_STATEMENT_BYTES = 120_000  # Nodes relay transactions of up to 128 KiB.
CONTENT = struct.Struct(">QI")  # How the details of a record with content begin: size, channel.

_FIXED = struct.Struct(">4s65sBIIIH32s32sB")
_CID_PREFIXES = (bytes.fromhex("01551220"), bytes.fromhex("01701220"))
_TYPE = keccak(
    b"Statement(uint8 kind,uint32 author,uint32 task,uint32 round,uint16 area,"
    b"bytes32 context,bytes cid,bytes32 digest,bytes details)"
)


class Kind(IntEnum):
    """What a statement does."""

    ADMIT = 0
    REVOKE = 1
    ROTATE = 2
    HANDOVER = 3
    OPEN = 4
    JOIN = 5
    CHANNEL = 6
    FIRST_MODEL = 7
    UPDATE = 8
    AREA_MODEL = 9
    GLOBAL_MODEL = 10
    SIGN_OFF = 11
    DISPUTE = 12
    TIMEOUT = 13
    CANCEL = 14
    GROUP_MEANS = 15
    CLUSTERING = 16
    SHARE = 17
    PUBLISH = 18
    RECALL = 19
    ANNOUNCE = 20

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def has_task(self) -> bool:
        """Whether the contracts check the statement's task. Elsewhere it is any number."""
        return Kind.OPEN <= self <= Kind.CLUSTERING

    @property
    def has_round(self) -> bool:
        """Whether the contracts check the statement's round. Elsewhere it is any number."""
        return Kind.FIRST_MODEL <= self <= Kind.CLUSTERING and self is not Kind.CANCEL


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
    details: bytes = b""

    @property
    def size(self) -> int:
        """The stored bytes of a statement that has content."""
        return int.from_bytes(self.details[:8])

    @property
    def channel(self) -> int:
        """The index of the record of the key that the content is sealed to."""
        return int.from_bytes(self.details[8:12])

    def hash(self) -> bytes:
        """The EIP-712 struct hash."""
        numbers = map(word, (self.kind, self.author, self.task, self.round, self.area))
        hashes = (self.context, keccak(self.cid), self.digest, keccak(self.details))
        return keccak(b"".join((_TYPE, *numbers, *hashes)))

    def signed(self, domain: Domain, key: Key) -> bytes:
        """The bytes that a contract takes."""
        fixed = _FIXED.pack(
            domain.id[:4],
            domain.sign(self.hash(), key.signing),
            *(self.kind, self.author, self.task, self.round, self.area),
            *(self.context, self.digest, len(self.cid)),
        )
        return fixed + self.cid + self.details


@dataclass(frozen=True, slots=True, kw_only=True)
class Record(Statement):
    """A signed statement at its place in the deployment's history."""

    index: int
    time: int
    tag: bytes
    signature: bytes

    @staticmethod
    def parse(raw: bytes, index: int) -> "Record":
        """Read the block time and the signed statement. The ledger checks the signature."""
        require(_FIXED.size <= len(raw) - 8 <= MAX_STATEMENT_BYTES, "malformed")
        tag, signature, kind, author, task, number, area, context, digest, cid_length = (
            _FIXED.unpack_from(raw, 8)
        )
        rest = raw[8 + _FIXED.size :]
        cid = rest[:cid_length]
        well_formed = len(cid) == cid_length == 36 and cid[:4] in _CID_PREFIXES
        require(kind < len(Kind) and (cid_length == 0 or well_formed), "malformed")
        return Record(
            kind=Kind(kind),
            author=author,
            task=task,
            round=number,
            area=area,
            context=context,
            cid=cid,
            digest=digest,
            details=rest[cid_length:],
            index=index,
            time=int.from_bytes(raw[:8]),
            tag=tag,
            signature=signature,
        )


@dataclass(frozen=True, slots=True)
class Entry:
    """A record's bytes as the chain emitted them, and where to look them up."""

    raw: bytes
    transaction: bytes  # Not part of the running hash: a contract cannot know it.


def fold(head: bytes, raw: bytes) -> bytes:
    """The running hash after one more record."""
    return keccak(head + keccak(raw))


@dataclass(frozen=True)
class Checkpoint:
    """A short commitment to a deployment's first `count` records."""

    deployment: bytes
    count: int
    head: bytes

    def __str__(self) -> str:
        return f"fedtrail1:{self.deployment.hex()}:{self.count}:{self.head.hex()}"

    @staticmethod
    def parse(text: str) -> "Checkpoint":
        pattern = r"fedtrail1:([0-9a-f]{64}):([0-9]{1,10}):([0-9a-f]{64})"
        if not (match := re.fullmatch(pattern, text.strip().lower())):
            raise InputError(
                f"{text.strip()[:40]!r} is not a checkpoint. "
                "One reads fedtrail1:DEPLOYMENT:COUNT:HEAD, as in a run's checkpoint.txt."
            )
        return Checkpoint(bytes.fromhex(match[1]), int(match[2]), bytes.fromhex(match[3]))
