"""Recalling releases, without stopping an honest model that one of them only claims to be."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fedtrail.audit.claims import content_holds
from fedtrail.errors import FedtrailError
from fedtrail.exchange.publishing import recall
from fedtrail.lineage.impact import Impact
from fedtrail.lineage.steps import title_of
from fedtrail.member import peers
from fedtrail.member.home import Home
from fedtrail.protocol.ancestry import MODELS, copied_model, is_adopted, took_part
from fedtrail.protocol.bodies import Notice
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.recalls import Recalls, content_of
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release
from fedtrail.roles.actor import Actor

_IDLE_TIMEOUT = 5.0  # A recall is urgent, so content that nobody serves is soon given up.


@dataclass(frozen=True)
class Outcome:
    """What a recall did."""

    recalled: list[str]
    refused: list[str]  # Releases that are neither this member's to recall, nor stopped.
    also_stopped: list[str]  # Copies and descendants: releases, and tasks' last models.
    not_stopped: list[str]  # Reached, or of the same digest, and still to be had.


def recall_releases(
    home: Home,
    actor: Actor,
    releases: Sequence[Release],
    reason: str,
    impact: Impact | None = None,
    *,
    only_this: bool = False,
) -> Outcome:
    """Recall those of the releases that this member may. Safe to repeat.

    `impact` is what reached them, if that is the cause. Unless `only_this`, a recall also stops
    descendants and, once it is clear that the release holds it, the same content elsewhere.
    """
    ledger, me = actor.ledger, actor.member.id
    reached, cause = (impact.reached, impact.cause) if impact else (None, "")
    before = Recalls(ledger, me)
    own = [r for r in releases if me in (r.record.author, ledger.members.operator)]
    holders = _holders(ledger)
    same = {r.record: holders.get(content_of(ledger, r.record).digest, []) for r in own}
    public = {
        r.record: not only_this and _stops_copies(actor, r, same[r.record], reached) for r in own
    }
    # Those that need no content go first, so that missing content delays no other.
    for release in sorted(own, key=lambda release: public[release.record] is None):
        if not _is_recalled_already(ledger, release, me, only_this):
            stops = public[release.record]
            stops = _is_true_copy(home, actor, release) if stops is None else stops
            notice = Notice(reason=reason, cause=cause, copies=stops, descendants=not only_this)
            recall(actor, release, notice)
    after, named = Recalls(ledger, me), {release.record for release in releases}
    related = {record for records in same.values() for record in records}
    latest = [task.model for task in ledger.tasks.values() if task.model]
    rest = [*latest, *(release.record for release in ledger.releases.by_index.values())]
    rest = [model for model in rest if model not in named and not before.of(model)]
    affected = [model for model in rest if model in related or model.index in (reached or ())]
    return Outcome(
        [release.ref for release in own],
        [r.ref for r in releases if r not in own and not after.of(r.record)],
        [title_of(ledger, model) for model in rest if after.of(model)],
        [title_of(ledger, model) for model in affected if not after.of(model)],
    )


def _is_recalled_already(ledger: Ledger, release: Release, me: int, only_this: bool) -> bool:
    """A publisher's narrow recall must not stand in the way of the operator's wider one."""
    earlier = ledger.releases.recalls.get(release.record.index, ())
    return any(
        only_this or recall.by_operator or recall.record.author == me for recall in earlier
    ) or (bool(earlier) and me != ledger.members.operator)


def _holders(ledger: Ledger) -> dict[bytes, list[Record]]:
    """The releases, first models and signed-off results, by the digest that each claims."""
    holders: dict[bytes, list[Record]] = {}
    for record in ledger.records.values():
        if record.kind in MODELS and record.cid and is_adopted(ledger, record):
            holders.setdefault(record.digest, []).append(record)
    return holders


def _stops_copies(
    actor: Actor, release: Release, same: Sequence[Record], reached: Collection[int] | None
) -> bool | None:
    """Whether the recall should stop the `same` content. None if only the content can tell."""
    ledger, content = actor.ledger, content_of(actor.ledger, release.record)
    if reached is not None:
        origins = (copied_model(ledger, record) or record for record in (content, *same))
        if min(origin.index for origin in origins) not in reached:
            return False  # The source only copied, or claimed, what it had not reached.
        if content != release.record:
            return True
    others = [r for r in same if r != release.record and r.index not in (reached or ())]
    return None if others and release.record.author != actor.member.id else True


def _is_true_copy(home: Home, actor: Actor, release: Release) -> bool:
    """Where the content cannot be read, only a member of a task is believed to hold its model."""
    with suppress(FedtrailError):
        peers.connect(home, actor.ledger)
    actor.idle_timeout = _IDLE_TIMEOUT
    if (holds := content_holds(actor.reader, release.record)) is not None:
        return holds
    model = copied_model(actor.ledger, release.record)
    if model is None or model.kind is Kind.PUBLISH:
        return False
    return took_part(actor.ledger.tasks[model.task], release.record.author)
