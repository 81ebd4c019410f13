"""Published model files, their keys and their recalls."""

import re
from dataclasses import dataclass, field

from fedtrail.errors import InputError
from fedtrail.protocol.bodies import Notice, Publication, Quorum, ReleaseLabel
from fedtrail.protocol.records import Record

PUBLIC = 0  # In place of a channel: record 0 is always an admission.
MAX_PARENTS = 64
# What `publish` takes. The contract takes more.
NAME = re.compile(r"(?!task-?\d*$)(?=.*[^\d])\w[\w.\-/]{0,99}", re.ASCII)
VERSION = re.compile(r"\w[\w.+\-]{0,39}", re.ASCII)


@dataclass
class Release:
    """One version of a name."""

    record: Record
    name: str
    version: str
    label: ReleaseLabel | None  # None if the publisher wrote one that cannot be read.
    recall: Record | None = None  # The first.
    approvals: dict[bytes, set[int]] = field(default_factory=dict)  # By stage.
    stages: list[bytes] = field(default_factory=list)  # Those for which a quorum has approved it.

    @staticmethod
    def of(record: Record) -> "Release":
        body = record.body_as(Publication)
        return Release(record, _spelled(body.name), _spelled(body.version), body.label)

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def public(self) -> bool:
        return self.record.channel == PUBLIC

    @property
    def parents(self) -> tuple[int, ...]:
        """The parents that came before it, which keeps lineage free of cycles."""
        return tuple(
            p for p in (self.label or ReleaseLabel()).parents if 0 <= p < self.record.index
        )

    @property
    def notice(self) -> Notice | None:
        return self.recall.body_as(Notice) if self.recall else None


@dataclass
class Name:
    """Who may publish under a name, and who approves its releases."""

    owner: int
    revision: int = 0
    publishers: set[int] = field(default_factory=set)
    stages: dict[bytes, Quorum] = field(default_factory=dict)


@dataclass(frozen=True)
class RecallRecord:
    """One recall of a release or a task's model."""

    model: Record
    record: Record
    by_operator: bool  # Whether it had the operator's powers at the time.

    @property
    def notice(self) -> Notice:
        return self.record.body_as(Notice)


@dataclass
class ReleaseIndex:
    """Every release, the records that share their keys, and every recall."""

    by_index: dict[int, Release] = field(default_factory=dict)
    by_hash: dict[bytes, Release] = field(default_factory=dict)
    by_name: dict[bytes, dict[bytes, Release]] = field(default_factory=dict)
    shares: dict[tuple[int, bytes], list[Record]] = field(default_factory=dict)  # author, key
    share_hashes: set[bytes] = field(default_factory=set)
    names: dict[bytes, Name] = field(default_factory=dict)
    recalls: dict[int, list[RecallRecord]] = field(default_factory=dict)  # By the model's index.

    def add(self, release: Release) -> None:
        record, body = release.record, release.record.body_as(Publication)
        self.by_name.setdefault(body.name, {})[body.version] = release
        self.by_index[record.index] = self.by_hash[record.struct_hash] = release

    def add_recall(self, model: Record, record: Record, *, by_operator: bool) -> None:
        self.recalls.setdefault(model.index, []).append(RecallRecord(model, record, by_operator))
        if release := self.by_index.get(model.index):
            release.recall = release.recall or record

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


def _spelled(text: bytes) -> str:
    """`publish` takes only ASCII, and no @. Others are spelled out, so that none passes for one."""
    return text.decode("ascii", "backslashreplace").replace("@", r"\x40")
