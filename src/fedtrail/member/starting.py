"""The model that a task starts from: finding it, showing it, and refusing a recalled one."""

from pathlib import Path

from fedtrail.audit.references import find_parent, is_path
from fedtrail.errors import InputError
from fedtrail.exchange.pulling import checked_content
from fedtrail.exchange.recalled import RecallCheck
from fedtrail.lineage.steps import title_of
from fedtrail.protocol import tensors
from fedtrail.protocol.ancestry import (
    known_model,
    owner_of,
    parents_of,
    same_model,
    unnamed_start,
)
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.model_formats import MAX_MODEL_BYTES, digests_in
from fedtrail.protocol.recalls import content_of
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.roles.actor import Actor
from fedtrail.support.text import listed


def starting_model(actor: Actor, start: str, recalls: RecallCheck) -> tuple[Tensors, Record | None]:
    """The tensors to start from, and the record to name as their parent."""
    if is_path(start) and Path(start).is_file():
        model = _parsed(Path(start).read_bytes(), start)
        recalls.path(Path(start), start)
        if parent := known_model(actor.ledger, digests_in(actor.ledger, model), actor.member.id):
            recalls.model(parent)
        return model, parent
    recalls.model(parent := find_parent(actor.reader, start))
    if parent.kind is not Kind.PUBLISH:
        return actor.reader.tensors(parent), parent
    if parent.size > MAX_MODEL_BYTES:
        raise InputError(f"{start} is over 16 GiB, too large to be a task's model.")
    release = actor.ledger.releases.by_index[parent.index]
    model = _parsed(b"".join(checked_content(actor.reader, release)), start)
    recalls.digests(digests_in(actor.ledger, model), start, owner_of(actor.ledger, parent))
    return model, parent


def _parsed(content: bytes, name: str) -> Tensors:
    try:
        return tensors.parse(content)
    except InputError as error:
        raise InputError(f"{name} is {error}.") from None


def start_line(ledger: Ledger, task: Task) -> str:
    """Where a task's first model is from, for a member who is asked to join."""
    parents = parents_of(ledger, task.opening)
    if not parents:
        return (
            "It starts from a model of its issuer's, which names no parent: its origin is unknown."
        )
    name = ledger.members.name
    sources = [f"the {title_of(ledger, p)} ({name(owner_of(ledger, p))}'s)" for p in parents]
    same = same_model(ledger, task.opening)
    is_shown = same and content_of(ledger, same).digest == task.opening.digest
    way = "It starts" if is_shown else "Its issuer says that it starts"
    return f"{way} from {listed(sources, 5)}."


def check_start(actor: Actor, task: Task, *, allow_recalled: bool = False) -> None:
    """Refuse a task that starts from a recalled model, whether or not its terms say so."""
    ledger = actor.ledger
    recalls = RecallCheck(ledger, actor.member.id, allow=allow_recalled)
    for parent in filter(None, (*parents_of(ledger, task.opening), unnamed_start(ledger, task))):
        recalls.model(parent)
    recalls.digests([task.opening.digest], f"Task {task.id}'s first model", task.issuer)
