"""Which models a recall stops.

A recall stops its release or task's model, and all that descends from it. It also stops exact
copies under other names, with their descendants, but only if its author is the operator or is
trusted for the copy. Otherwise anyone could copy a model and recall it. A recall's notice can leave
out either.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from fedtrail.protocol.ancestry import (
    MODELS,
    copied_model,
    owner_of,
    parents_of,
    same_model,
    unnamed_start,
)
from fedtrail.protocol.bodies import Notice
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import RecallRecord

_EVERYONE = 0  # No member has this id.


@dataclass(frozen=True)
class Recall:
    """A recall, and how it bears on the model that was asked about."""

    model: Record  # What the recall names.
    ref: str  # That, in words.
    record: Record
    notice: Notice
    by_operator: bool
    is_copy: bool = False  # It bears on the model by its content, and not by the release's name.
    is_inherited: bool = False  # It bears on one of the model's ancestors.

    @staticmethod
    def of(ledger: Ledger, entry: RecallRecord) -> "Recall":
        model, release = entry.model, ledger.releases.by_index.get(entry.model.index)
        ref = release.ref if release else f"task {model.task}'s {model.kind.label}"
        return Recall(model, ref, entry.record, entry.notice, entry.by_operator)

    def explain(self, ledger: Ledger, model: str) -> str:
        """Why the model, given in words, must not be used."""
        if self.is_inherited:
            way = "comes from the same model as" if self.is_copy else "comes from"
            start = f"{model} {way} {self.ref}, which"
        elif self.is_copy:
            start = f"{model} is the same model as {self.ref}, which"
        else:
            start = self.ref
        cause = f" It was reached by {self.notice.cause}." if self.notice.cause else ""
        author = ledger.members.name(self.record.author)
        return f"{start} was recalled by {author}: {self.notice.reason.rstrip('.')}.{cause}"


class Recalls:
    """A deployment's recalls, as a member sees them. A member trusts its own."""

    def __init__(self, ledger: Ledger, member: int | None = None) -> None:
        self.ledger, self._member = ledger, member
        self._direct: dict[
            int, Recall
        ] = {}  # Of a model's own recalls, the one that goes furthest.
        self._by_digest: dict[bytes, list[Recall]] = defaultdict(list)
        for index, entries in ledger.releases.recalls.items():
            recalls = [Recall.of(ledger, entry) for entry in entries]
            self._direct[index] = max(
                recalls, key=lambda r: (r.notice.is_inherited, r.notice.copies)
            )
            for recall in (recall for recall in recalls if recall.notice.copies):
                digest = content_of(ledger, recall.model).digest
                self._by_digest[digest].append(replace(recall, is_copy=True))
        # For each model: the recall that stops it for those who trust each member.
        self._stopped: dict[int, dict[int, Recall]] = {}
        for record in ledger.records.values() if self._direct else ():
            if record.kind in MODELS and record.cid:
                self._stopped[record.index] = self._bearing_on(record)

    @property
    def contents(self) -> list[Record]:
        """The records whose exact copies may be stopped."""
        recalls = (recall for listed in self._by_digest.values() for recall in listed)
        return [content_of(self.ledger, recall.model) for recall in recalls]

    def of(self, model: Record) -> Recall | None:
        """The recall that stops a release or a task's model, for one who trusts its owner."""
        stopped = self._stopped.get(model.index, {})
        trusted = (_EVERYONE, owner_of(self.ledger, model), self._member)
        return next((stopped[member] for member in trusted if member in stopped), None)

    def of_content(self, digests: Iterable[bytes], owner: int | None = None) -> Recall | None:
        """The recall that stops a file or tensors with these digests, got from `owner`."""
        for recall in (recall for digest in digests for recall in self._by_digest.get(digest, ())):
            if recall.by_operator or recall.record.author in (owner, self._member):
                return recall
        return None

    def _bearing_on(self, model: Record) -> dict[int, Recall]:
        if model.index in self._direct:
            return {_EVERYONE: self._direct[model.index]}
        found: dict[int, Recall] = {}
        for recall in self._by_digest.get(model.digest, ()):
            # Anyone can work out a seeded first model, and so be the first to publish it.
            if model.kind is Kind.FIRST_MODEL and content_of(self.ledger, recall.model) != model:
                continue
            author = recall.record.author
            binding = recall.by_operator or author == owner_of(self.ledger, model)
            found.setdefault(_EVERYONE if binding else author, recall)
        for source in self._sources(model):
            is_same = source.digest == model.digest or source == same_model(self.ledger, model)
            for member, recall in self._stopped.get(source.index, {}).items():
                if is_same and (recall.notice.copies or recall.notice.is_inherited):
                    found.setdefault(member, replace(recall, is_copy=True))
                elif recall.notice.is_inherited:
                    found.setdefault(member, replace(recall, is_inherited=True))
        return found

    def _sources(self, model: Record) -> list[Record]:
        if model.kind is Kind.PUBLISH:
            return parents_of(self.ledger, model)
        task = self.ledger.tasks[model.task]
        if model.kind is not Kind.FIRST_MODEL:
            return [task.rounds[model.round - 1].base]
        start = unnamed_start(self.ledger, task)
        return [start] if start else parents_of(self.ledger, model)


def content_of(ledger: Ledger, model: Record) -> Record:
    """The record whose digest stands for what a model holds: the one that it copies, or its own."""
    return copied_model(ledger, model) or model
