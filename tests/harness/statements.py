"""Statements as a modified client would make them."""

from dataclasses import replace

from msgspec import structs

from fedtrail.protocol.bodies import Opening, Publication, ReleaseLabel, Seating
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Statement
from fedtrail.protocol.releases import PUBLIC
from fedtrail.protocol.v2 import abi
from fedtrail.protocol.v2.layouts import LAYOUTS
from fedtrail.protocol.v2.wire import struct_hash


def with_body(statement, **changes):
    return replace(statement, body=structs.replace(statement.body, **changes))


def publication(name, version="1", parents=(), *, size=10, channel=PUBLIC, label=None, copy=False):
    """The body of a release. Its parents are records or statements."""
    label = ReleaseLabel(same_as_parent=copy) if label is None else label
    ids = tuple(getattr(parent, "struct_hash", None) or struct_hash(parent) for parent in parents)
    return Publication(size, channel, name.encode(), version.encode(), label, ids)


def consent(task, position):
    """The statement that takes a position in the roster of the task's opening."""
    starts = task.terms.starts
    if position >= starts[0]:
        area = sum(start <= position for start in starts) - 1
        body = Seating(Role.PARTICIPANT, position - starts[area])
    else:
        area = max(0, position - 1)
        body = Seating(Role.AREA_SERVER if position else Role.GLOBAL_SERVER)
    place = {"task": task.id, "area": area, "context": task.terms_hash}
    return Statement(kind=Kind.JOIN, author=task.terms.roster[position], body=body, **place)


def signed_terms(terms, policy=None):
    """The terms and their flaw, as a reader gets them. `policy` takes the place of their JSON."""
    layout = LAYOUTS[Kind.OPEN]
    *values, own = layout.values_of(Statement(kind=Kind.OPEN, author=1, body=Opening(terms)))
    encoded = abi.encode([layout.type], [(*values, own if policy is None else policy)])
    opening = layout.parts_of(*abi.decode([layout.type], encoded))["body"]
    return opening.terms, opening.flaw
