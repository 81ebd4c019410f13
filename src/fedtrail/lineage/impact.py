"""Impact: forward from a member, an update or a model, to all that it may have shaped.

It errs on the side of including, because a recall rests on it. But it follows no digest that merely
matches: a member could then have an honest model recalled, by signing its digest.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fedtrail.audit.references import find_source
from fedtrail.lineage.steps import UNVERIFIED, Steps, facts_of, steps_of, title_of
from fedtrail.protocol.ancestry import MODELS, copied_model, took_part
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.members import Member
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release


@dataclass(frozen=True)
class Impact:
    """What a source reached."""

    ledger: Ledger
    steps: Steps
    cause: str  # Such as "the member north/2".
    reached: dict[int, tuple[int, str] | None]  # Oldest first: through which step, and how.

    @property
    def sources(self) -> list[Record]:
        """The steps that are the source itself, or its own work."""
        return [self.steps[index].record for index, way in self.reached.items() if way is None]

    @property
    def models(self) -> list[Record]:
        """The tasks' first models, global models and clusterings that were reached."""
        records = (self.steps[index].record for index in self.reached)
        return [r for r in records if r.kind in MODELS and r.kind is not Kind.PUBLISH]

    @property
    def releases(self) -> list[Release]:
        return [r for index, r in self.ledger.releases.by_index.items() if index in self.reached]

    @property
    def copies(self) -> list[Record]:
        """Later releases and first models that only have the digest of one that was reached."""
        models = (step.record for step in self.steps.values() if step.record.kind in MODELS)
        firsts, copies = dict[bytes, int](), []
        for record in (record for record in models if record.cid):
            copied = copied_model(self.ledger, record)
            first = firsts.setdefault(record.digest, record.index)
            if first in self.reached and record.index not in self.reached and not copied:
                copies += [record] if record.kind in (Kind.PUBLISH, Kind.FIRST_MODEL) else []
        return copies

    @property
    def unknown(self) -> list[Release]:
        """Later releases whose parents cannot be read, so that nothing can be said of them."""
        start = next(iter(self.reached), len(self.ledger.entries))
        later = (r for index, r in self.ledger.releases.by_index.items() if index > start)
        return [r for r in later if r.label is None and r.record.index not in self.reached]

    def as_json(self) -> dict[str, Any]:
        def described(records: Iterable[Record]) -> list[dict[str, Any]]:
            rows = []
            for record in records:
                through, how = self.reached[record.index] or (None, "source")
                facts = facts_of(self.ledger, self.steps[record.index])
                rows.append(facts | {"through": through, "how": how})
            return rows

        return {
            "format": 1,
            "cause": self.cause,
            "checkpoint": str(self.ledger.checkpoint),
            "unverified": UNVERIFIED,
            "sources": described(self.sources),
            "models": described(self.models),
            "releases": described(release.record for release in self.releases),
            "copies": [facts_of(self.ledger, self.steps[r.index]) for r in self.copies],
            "unknown": [release.ref for release in self.unknown],
            "records": list(self.reached),
        }


def impact_of(ledger: Ledger, source: str) -> Impact:
    """Follow a member, or anything that `find_claims` knows, through the whole deployment."""
    steps, found = steps_of(ledger), find_source(ledger, source)
    if isinstance(found, Member):
        cause = f"the member {found.name}"
        seeds = {i for i, step in steps.items() if found.id in step.makers and step.record.cid}
    elif found[0].kind is Kind.OPEN:
        cause = f"task {found[0].task}"
        made = (step.record for step in steps.values() if step.base is not None)
        seeds = {record.index for record in made if record.task == found[0].task and record.cid}
    else:
        cause, seeds = f"the {title_of(ledger, found[0])}", _with_originals(ledger, found)
    reached: dict[int, tuple[int, str] | None] = {}
    for index, step in steps.items():
        if index in seeds:
            reached[index] = None
        elif way := next((way for way in step.influences if way[0] in reached), None):
            reached[index] = way
    return Impact(ledger, steps, cause, reached)


def _with_originals(ledger: Ledger, sources: list[Record]) -> set[int]:
    """A bad release is as bad as the task's model that it is a copy of.

    That it is a copy is its publisher's word, which counts only from somebody in that task.
    """
    indexes, first = {source.index for source in sources}, sources[0]
    model = copied_model(ledger, first)  # A later claim to the same bytes proves nothing.
    if model and model.kind is not Kind.PUBLISH:
        is_operator = first.author == ledger.members.operator
        if is_operator or took_part(ledger.tasks[model.task], first.author):
            indexes.add(model.index)
    return indexes
