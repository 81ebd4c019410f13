"""How a deployment continues one of version 1.

The operator signs a succession, then statements that carry members, names and models over. The
contracts must take those on trust. A reader has the old records too, so it takes only the true
ones.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from fedtrail.protocol import bodies
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Record, Statement
from fedtrail.protocol.releases import MAX_PARENTS, Name
from fedtrail.protocol.v2.member_rules import Rules
from fedtrail.protocol.violations import require

if TYPE_CHECKING:
    from fedtrail.protocol.ledger import Ledger

# These keep each transaction under 4 million gas. A new slot of storage costs 22,100.
_MEMBERS_AT_ONCE = 32
_SLOTS_AT_ONCE = 150
_SLOTS_OF_A_MODEL = 15  # At most, without its parents and any text of 32 bytes or more.


def succession_of(ledger: "Ledger", block: int) -> Statement:
    """The first statement of this ledger's successor. It was deployed in `block`."""
    assert ledger.predecessor is not None
    old, count = ledger.predecessor
    tasks, carries = len(ledger.tasks), len(_carries(ledger))
    body = bodies.Succession(
        old.registry, old.nonce, block, count, ledger.heads[count], tasks, carries
    )
    return Statement(kind=Kind.SUCCEED, author=ledger.members.operator, body=body)


def require_turn(ledger: "Ledger", record: Record) -> None:
    """A successor's first record is its succession, and the carrying statements come next."""
    is_first = bool(ledger.predecessor and record.index == ledger.predecessor.records)
    require(is_first == (record.kind is Kind.SUCCEED), "wrong_succession")
    require(bool(ledger.carries_due) == isinstance(record.body, bodies.Carry), "wrong_succession")


def _succeed(ledger: "Ledger", record: Record) -> None:
    _require_same(record, succession_of(ledger, record.body_as(bodies.Succession).block))
    ledger.carries_due = _carries(ledger)
    ledger.models = {model.struct_hash: model for model in _models(ledger)}
    ledger.members.epoch = 0
    for member in ledger.members.by_id.values():
        member.announcements = 0
    for name, versions in ledger.releases.by_name.items():
        if name.isascii():
            ledger.releases.names[name] = Name(next(iter(versions.values())).record.author)
    for task in ledger.tasks.values():
        if not task.ended:
            task.cancel(record)


def _carry(ledger: "Ledger", record: Record) -> None:
    _require_same(record, ledger.carries_due[0])
    del ledger.carries_due[0]


def _require_same(record: Record, due: Statement) -> None:
    is_same = (record.kind, record.author, record.body) == (due.kind, due.author, due.body)
    require(is_same, "wrong_succession")


def _carries(ledger: "Ledger") -> list[Statement]:
    members = [
        (member.key.address, int(member.roles), member.revoked_at is not None, name)
        for name, member in ledger.members.by_name.items()
    ]
    former = [key.address for m in ledger.members.by_id.values() for _, key in m.keys[:-1]]
    contents: list[tuple[Kind, dict[str, Any]]] = [
        (Kind.CARRY_MEMBERS, {"members": some, "former_keys": keys})
        for some, keys in zip_longest(_in_batches(members), _in_batches(former), fillvalue=())
    ]
    contents += [(Kind.CARRY_MODELS, {"models": models}) for models in _model_batches(ledger)]
    operator = ledger.members.operator
    return [
        Statement(kind=kind, author=operator, body=bodies.Carry(len(contents) - done, **content))
        for done, (kind, content) in enumerate(contents)
    ]


def _in_batches(items: Sequence[Any]) -> list[tuple[Any, ...]]:
    starts = range(0, len(items), _MEMBERS_AT_ONCE)
    return [tuple(items[start : start + _MEMBERS_AT_ONCE]) for start in starts]


def _models(ledger: "Ledger") -> list[Record]:
    """The first models, the results that were signed off and the releases, oldest first."""
    found = [release.record for release in ledger.releases.by_index.values()]
    for task in ledger.tasks.values():
        results = (round_.result for round_ in task.rounds if round_.signed_off)
        found += filter(None, (task.first_model, *results))
    return sorted(found, key=lambda record: record.index)


def _model_batches(ledger: "Ledger") -> Iterator[tuple[Any, ...]]:
    batch, slots, carried = list[Any](), 0, dict[int, bytes]()
    for record in _models(ledger):
        name, version, owner, named = _standing(ledger, record)
        parents = tuple(carried[p] for p in dict.fromkeys(named) if p in carried)[:MAX_PARENTS]
        long_texts = sum((len(text) + 31) // 32 for text in (name, version) if len(text) >= 32)
        needed = _SLOTS_OF_A_MODEL + len(parents) + long_texts
        if slots + needed > _SLOTS_AT_ONCE:
            yield tuple(batch)
            batch, slots = [], 0
        key = ledger.members.by_id[record.author].key_at(record.index)
        assert key is not None
        place = (0, 0) if record.kind is Kind.PUBLISH else (record.task, record.round)
        signing = record.author, owner, key.address, cid_text(record.cid).encode()
        model = record.struct_hash, record.digest, *place, *signing, name, version, parents
        notices = [entry.notice for entry in ledger.releases.recalls.get(record.index, ())]
        batch.append((model, bool(notices), any(notice.is_inherited for notice in notices)))
        carried[record.index], slots = record.struct_hash, slots + needed
    if batch:
        yield tuple(batch)


def _standing(ledger: "Ledger", model: Record) -> tuple[bytes, bytes, int, Sequence[int]]:
    """A model's name, version, owner and parents. Version 2's contracts hold only ASCII."""
    if isinstance(body := model.body, bodies.Publication):
        name = body.name if body.name.isascii() else b""
        version = body.version if name and body.version.isascii() else b""
        return name, version, model.author, ledger.releases.by_index[model.index].parents
    task = ledger.tasks[model.task]
    parents = [ledger.round_of(model).base.index] if model.round else task.terms.policy.parents
    return b"", b"", task.issuer, [p for p in parents if model.round or p < task.opening.index]


RULES: Rules = {Kind.SUCCEED: _succeed, Kind.CARRY_MEMBERS: _carry, Kind.CARRY_MODELS: _carry}
