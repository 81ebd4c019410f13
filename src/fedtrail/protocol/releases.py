"""Published model files, their keys and their recalls. Mirrors ModelReleases.sol."""

import re
import struct
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import msgspec

from fedtrail.documents import parse_json
from fedtrail.errors import InputError
from fedtrail.protocol.members import Members
from fedtrail.protocol.records import CONTENT, Record
from fedtrail.protocol.tasks import public_key_of
from fedtrail.protocol.violations import require

T = TypeVar("T")

PUBLIC = 0  # In place of a channel: record 0 is always an admission.
# What `publish` takes. The contract takes any bytes.
NAME = re.compile(r"(?!task-?\d*$)(?=.*[^\d])\w[\w.\-/]{0,99}", re.ASCII)
VERSION = re.compile(r"\w[\w.+\-]{0,39}", re.ASCII)


class Label(msgspec.Struct, frozen=True, kw_only=True):
    """What a publisher says about a release. All of it is public."""

    format: Literal[1] = 1
    folder: bool = False
    parents: tuple[int, ...] = ()  # Record indexes of releases and of tasks' models.
    same_as_parent: bool = False  # The file holds exactly the first parent's tensors.
    card: str = ""


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """Why a release was recalled."""

    format: Literal[1] = 1
    reason: str = ""
    cause: str = ""  # The member, update or model that it was reached by.
    copies: bool = True  # Whether it also stops the same content under other names.
    descendants: bool = False  # Whether it also stops the models that came from it.

    @property
    def is_inherited(self) -> bool:
        """Whatever reached a release has reached its descendants too."""
        return self.descendants or bool(self.cause)


@dataclass
class Release:
    """One version of a name."""

    record: Record
    name: str
    version: str
    label: Label | None  # None if the publisher wrote one that cannot be read.
    recall: Record | None = None
    operator_recalled: bool = False  # Whether the recall's author was the operator at the time.

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def public(self) -> bool:
        return self.record.channel == PUBLIC

    @property
    def parents(self) -> tuple[int, ...]:
        """The parents that came before it, which keeps lineage free of cycles."""
        return tuple(p for p in (self.label or Label()).parents if 0 <= p < self.record.index)

    @property
    def notice(self) -> Notice | None:
        return (_read(self.recall.details, Notice) or Notice()) if self.recall else None


@dataclass
class Releases:
    """The exchange."""

    members: Members
    by_index: dict[int, Release] = field(default_factory=dict)
    by_hash: dict[bytes, Release] = field(default_factory=dict)
    by_name: dict[bytes, dict[bytes, Release]] = field(default_factory=dict)
    shares: dict[tuple[int, bytes], list[Record]] = field(default_factory=dict)  # author, key
    share_hashes: set[bytes] = field(default_factory=set)

    def versions(self, name: str) -> list[Release]:
        """A name's releases, oldest first."""
        return list(self.by_name.get(name.encode(errors="replace"), {}).values())

    def find(self, reference: str) -> Release:
        """The release NAME@VERSION, or the newest of NAME."""
        name, _, version = reference.partition("@")
        if not (versions := self.versions(name)):
            raise InputError(f"Nothing is published as {name!r}. `fedtrail list` shows what is.")
        if found := [release for release in versions if version in ("", release.version)]:
            return found[-1]
        known = ", ".join(release.version for release in versions[-10:])
        raise InputError(f"{name} has no version {version!r}. Its latest versions: {known}.")

    def share(self, record: Record) -> None:
        length = len(record.details)
        require(record.cid and length >= 44 and length % 4 == 0, "malformed")
        self.members.require_epoch(record)
        require(record.hash() not in self.share_hashes, "already_submitted", record.author)
        self.share_hashes.add(record.hash())
        self.shares.setdefault((record.author, public_key_of(record)), []).append(record)

    def publish(self, record: Record) -> None:
        body = record.details[CONTENT.size :]
        require(record.cid and len(body) >= 2, "malformed")
        end = 2 + body[0] + body[1]
        require(body[0] and body[1] and len(body) >= end, "malformed")
        name, version = body[2 : 2 + body[0]], body[2 + body[0] : end]
        versions = self.by_name.get(name, {})
        owner = next((release.record.author for release in versions.values()), record.author)
        require(owner == record.author, "wrong_author", record.author, owner)
        require(version not in versions, "version_taken")
        release = Release(record, _spelled(name), _spelled(version), _read(body[end:], Label))
        self.by_name.setdefault(name, {})[version] = release
        self.by_index[record.index] = self.by_hash[record.hash()] = release

    def recall(self, record: Record) -> None:
        require(record.context in self.by_hash, "unknown_release", record.context)
        release = self.by_hash[record.context]
        publisher = release.record.author
        allowed = record.author in (publisher, self.members.operator)
        require(allowed, "wrong_author", record.author, publisher)
        require(release.recall is None, "already_recalled")
        release.recall = record
        release.operator_recalled = record.author == self.members.operator


def encode_release(name: str, version: str, label: Label) -> bytes:
    """A publishing statement's details, after its size and channel."""
    texts = name.encode(), version.encode()
    return bytes(map(len, texts)) + b"".join(texts) + msgspec.json.encode(label)


def shared_with(share: Record) -> list[int]:
    """The members that a share wraps the key to."""
    return [member for (member,) in struct.iter_unpack(">I", share.details[44:])]


def _spelled(text: bytes) -> str:
    """`publish` takes only ASCII, and no @. Others are spelled out, so that none passes for one."""
    return text.decode("ascii", "backslashreplace").replace("@", r"\x40")


def _read(data: bytes, form: type[T]) -> T | None:
    try:
        return parse_json(data, form)
    except ValueError:
        return None
