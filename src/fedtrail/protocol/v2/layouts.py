"""The struct in Statements.sol that each kind of statement is, and how it maps to a `Statement`.

A field named like one of `Statement`'s is that one. A `counter` is the context, as a number. Every
other field belongs to the typed body.
"""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import msgspec

from fedtrail.protocol import bodies
from fedtrail.protocol.cids import NOWHERE, cid_text
from fedtrail.protocol.eip712 import word
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.records import Statement
from fedtrail.protocol.terms import MAX_AREAS, Area, Deadlines, Terms, read_policy
from fedtrail.protocol.v2.abi import Array, Type
from fedtrail.protocol.verdicts import Reason, Verdict
from fedtrail.support.documents import parse_json

CID_LENGTH = 59
_CID = re.compile(rb"baf(kre|ybe)i[a-h][a-z2-7]{50}[aeimquy4]")
_BASE_32 = bytes.maketrans(b"abcdefghijklmnopqrstuvwxyz234567", b"0123456789abcdefghijklmnopqrstuv")
_VERDICT = struct.Struct(">IB?Id")
_KEY = struct.Struct(">20s32s32s32sB")
_OWN = ("task", "round", "area", "context", "digest")
_IDS, _HASHES = Array("uint32"), Array("bytes32")
_KEY_TYPE = ("address", "bytes32", "bytes32", "bytes32", "uint8")


def _as_given(body: Any) -> Mapping[str, Any]:
    return {} if body is None else msgspec.structs.asdict(body)


@dataclass(frozen=True)
class Layout:
    """One struct.

    Attributes:
        fields: Each field's name and type, in order.
        read: Makes the body of its fields. Raises ValueError if the contracts refuse them.
        write: Gives a body's fields.
    """

    fields: Mapping[str, Type]
    read: Callable[..., object] = lambda: None
    write: Callable[[Any], Mapping[str, Any]] = _as_given

    @property
    def type(self) -> tuple[Type, ...]:
        return tuple(self.fields.values())

    def values_of(self, statement: Statement) -> tuple[Any, ...]:
        """The struct's fields, in order."""
        given = {name: getattr(statement, name) for name in _OWN}
        given["counter"] = int.from_bytes(statement.context)
        given["cid"] = cid_text(statement.cid).encode() if statement.cid else b""
        given |= self.write(statement.body)
        return tuple(
            _CONVERTED[name][1](given[name]) if name in _CONVERTED else given[name]
            for name in self.fields
        )

    def parts_of(self, values: Sequence[Any]) -> dict[str, Any]:
        """A `Statement`'s fields. Its body is None if the contracts would call it malformed."""
        given = dict(zip(self.fields, values, strict=True))
        parts = {name: given.pop(name) for name in _OWN if name in given}
        if "counter" in given:
            parts["context"] = word(given.pop("counter"))
        try:
            parts["cid"] = _cid(given.pop("cid", b""))
            for name in given.keys() & _CONVERTED.keys():
                given[name] = _CONVERTED[name][0](given[name])
            parts["body"] = self.read(**given)
        except (ValueError, struct.error):
            parts["body"] = None
        return parts


def _cid(text: bytes) -> bytes:
    """The contracts take any ASCII of the right length. What is no CID becomes one of nothing."""
    if _CID.fullmatch(text):
        return (int(text[1:].translate(_BASE_32), 32) >> 2).to_bytes(36)
    if text and not (len(text) == CID_LENGTH and text.isascii()):
        raise ValueError("not a CID")
    return NOWHERE if text else b""


def _read_verdicts(rows: bytes) -> tuple[Verdict, ...]:
    return tuple(
        Verdict(record, Reason(code), weight, capped, tensor)
        for record, code, capped, tensor, weight in _VERDICT.iter_unpack(rows)
    )


def _write_verdicts(verdicts: Sequence[Verdict]) -> bytes:
    rows = ((v.record, v.reason, v.capped, v.tensor, v.weight) for v in verdicts)
    return b"".join(_VERDICT.pack(*row) for row in rows)


def _read_opening(
    *,
    has_theta: bool,
    theta: int,
    deadlines: tuple[int, ...],
    areas: Sequence[tuple[int, int, tuple[int, ...]]],
    parents: tuple[bytes, ...],
    policy: bytes,
    **plain: Any,
) -> bodies.Opening:
    listed = tuple(Area(server, participants, enough) for server, enough, participants in areas)
    is_filled = 1 <= len(listed) <= MAX_AREAS and all(area.participants for area in listed)
    if not (is_filled and 1 <= plain["rounds"] < 2**32 - 2 and plain["cohort"]):
        raise ValueError("the contract refuses these terms")
    parsed, flaw = read_policy(policy)
    terms = Terms(
        areas=listed,
        theta=theta if has_theta else None,
        deadlines=Deadlines(*deadlines),
        policy=parsed,
        **plain,
    )
    if parsed.caps_samples and not terms.together:
        flaw = "they cap samples, and do not let the servers wait for every claim"
    return bodies.Opening(terms, flaw or terms.flaw(), parents)


def _write_opening(opening: bodies.Opening) -> Mapping[str, Any]:
    terms = opening.terms
    return vars(terms) | {
        "has_theta": terms.theta is not None,
        "theta": terms.theta or 0,
        "deadlines": astuple(terms.deadlines),
        "areas": [(area.server, area.enough, area.participants) for area in terms.areas],
        "parents": opening.parents,
        "policy": msgspec.json.encode(terms.policy),
    }


def _read_label(text: bytes) -> bodies.ReleaseLabel | None:
    try:
        return parse_json(text, bodies.ReleaseLabel)
    except ValueError:
        return None


_TEXT = (lambda text: text.decode(errors="replace"), lambda text: text.encode(errors="replace"))
_CONVERTED: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    # By the field's name: from the struct's value to the body's, and back.
    "certified": (lambda key: _KEY.pack(*key), _KEY.unpack),
    "verdicts": (_read_verdicts, _write_verdicts),
    "purpose": (Purpose, int),
    "label": (_read_label, msgspec.json.encode),
    "nodes": (bodies.nodes_in, lambda nodes: "\n".join(nodes).encode()),
    "reason": _TEXT,
    "cause": _TEXT,
}

_ROUND: dict[str, Type] = {"task": "uint32", "round": "uint32"}
_STORED: dict[str, Type] = {"cid": "string", "digest": "bytes32", "size": "uint64"}
_CONTENT = {**_ROUND, "area": "uint16", "context": "bytes32", **_STORED, "channel": "uint32"}
_KEYRING: dict[str, Type] = {
    "counter": "uint32",
    "cid": "string",
    "size": "uint64",
    "public_key": "bytes32",
}
_SEATING: dict[str, Type] = {"task": "uint32", "area": "uint16", "context": "bytes32"}
_MODEL: Type = (
    "bytes32",
    "bytes32",
    *["uint32"] * 4,
    "address",
    "string",
    "string",
    "string",
    _HASHES,
)

INPUT = Layout({**_CONTENT, "samples": "uint32", "extra": "bytes"}, bodies.Input)
_FUSION = Layout({**_CONTENT, "listed": "uint32", "verdicts": "bytes"}, bodies.Fusion)
_SUBJECT = Layout({"member": "uint32", "counter": "uint32"}, bodies.Subject)
_REVIEW = Layout(
    {**_ROUND, "context": "bytes32", "digest": "bytes32", "scored": "bool", "score": "int128"},
    lambda scored, score: bodies.Review(score if scored else None),
    lambda review: {"scored": review.score is not None, "score": review.score or 0},
)

LAYOUTS = {  # In the order of the kinds' codes.
    Kind.ADMIT: Layout(
        {"certified": _KEY_TYPE, "roles": "uint8", "name": "string"}, bodies.Admission
    ),
    Kind.REVOKE: _SUBJECT,
    Kind.ROTATE: Layout({"certified": _KEY_TYPE}, bodies.NewKey),
    Kind.HANDOVER: _SUBJECT,
    Kind.ANNOUNCE: Layout({"counter": "uint32", "nodes": "string"}, bodies.Announcement),
    Kind.INVITE: Layout(
        {"ticket": "address", "roles": "uint8", "expiry": "uint64", "name": "string"},
        bodies.Invitation,
    ),
    Kind.UNINVITE: Layout({"ticket": "address"}, bodies.Ticket),
    Kind.ACCEPT: Layout({"ticket": "address", "certified": _KEY_TYPE}, bodies.Acceptance),
    Kind.STEWARDS: Layout({"counter": "uint32", "quorum": "uint8", "voters": _IDS}, bodies.Quorum),
    Kind.ENDORSE: Layout({"context": "bytes32"}),
    Kind.NOTE: Layout(
        {
            **_ROUND,
            "area": "uint16",
            "context": "bytes32",
            **_STORED,
            "topic": "string",
            "data": "bytes",
        },
        bodies.Note,
    ),
    Kind.SUCCEED: Layout(
        {
            "registry": "address",
            "salt": "bytes32",
            "block": "uint64",
            "records": "uint32",
            "head": "bytes32",
            "tasks": "uint32",
            "carries": "uint32",
        },
        bodies.Succession,
    ),
    Kind.CARRY_MEMBERS: Layout(
        {
            "remaining": "uint32",
            "members": Array(("address", "uint8", "bool", "bytes")),
            "former_keys": Array("address"),
        },
        bodies.Carry,
    ),
    Kind.CARRY_MODELS: Layout(
        {"remaining": "uint32", "models": Array((_MODEL, "bool", "bool"))}, bodies.Carry
    ),
    Kind.OPEN: Layout(
        {
            "task": "uint32",
            "digest": "bytes32",
            "rounds": "uint32",
            "has_theta": "bool",
            "theta": "int128",
            "clustering": "bool",
            "together": "bool",
            "cohort": "uint16",
            "grace": "uint32",
            "deadlines": ("uint32",) * 5,
            "global_server": "uint32",
            "areas": Array(("uint32", "uint16", _IDS)),
            "parents": _HASHES,
            "policy": "string",
        },
        _read_opening,
        _write_opening,
    ),
    Kind.JOIN: Layout(
        {**_SEATING, "role": "uint8", "seat": "uint32", "changes": "uint32"}, bodies.Seating
    ),
    Kind.ADD: Layout({**_SEATING, "member": "uint32", "suspended": _IDS}, bodies.Addition),
    Kind.LEAVE: Layout({"task": "uint32", "counter": "uint32"}),
    Kind.CHANNEL: Layout(
        {"task": "uint32", "area": "uint16", **_KEYRING, "purpose": "uint8", "earlier": "uint32"},
        bodies.Channel,
    ),
    Kind.FIRST_MODEL: INPUT,
    Kind.UPDATE: INPUT,
    Kind.GROUP_MEANS: INPUT,
    Kind.AREA_MODEL: _FUSION,
    Kind.GLOBAL_MODEL: _FUSION,
    Kind.CLUSTERING: _FUSION,
    Kind.SIGN_OFF: _REVIEW,
    Kind.DISPUTE: _REVIEW,
    Kind.TIMEOUT: Layout({**_ROUND, "context": "bytes32"}),
    Kind.CANCEL: Layout({"task": "uint32", "context": "bytes32"}),
    Kind.SHARE: Layout({**_KEYRING, "readers": _IDS}, bodies.Share),
    Kind.PUBLISH: Layout(
        {
            **_STORED,
            "channel": "uint32",
            "name": "string",
            "version": "string",
            "parents": _HASHES,
            "label": "string",
        },
        bodies.Publication,
    ),
    Kind.PUBLISHER: Layout(
        {"name": "string", "counter": "uint32", "member": "uint32", "allowed": "bool"},
        bodies.Publisher,
    ),
    Kind.STAGE: Layout(
        {
            "name": "string",
            "counter": "uint32",
            "stage": "string",
            "quorum": "uint8",
            "voters": _IDS,
        },
        bodies.Stage,
    ),
    Kind.APPROVE: Layout({"context": "bytes32", "stage": "string"}, bodies.Approval),
    Kind.RECALL: Layout(
        {
            "context": "bytes32",
            "reason": "string",
            "cause": "string",
            "copies": "bool",
            "descendants": "bool",
        },
        bodies.Notice,
    ),
}
