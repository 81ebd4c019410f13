"""Reading the details of each kind of statement into a typed body."""

import struct
from contextlib import suppress
from itertools import accumulate
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, structs

from fedtrail.protocol import bodies
from fedtrail.protocol.keys import CERTIFIED_BYTES
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import MAX_NAME_BYTES
from fedtrail.protocol.terms import MAX_AREAS, Area, Deadlines, Policy, Terms, later_policy
from fedtrail.protocol.verdicts import Reason, Verdict
from fedtrail.support.documents import parse_json

T = TypeVar("T")

CONTENT = struct.Struct(">QI")  # How stored bytes are described: size, then channel or purpose.

_NUMBER = struct.Struct(">I")
_INPUT = struct.Struct(">QII")
_KEYRING = struct.Struct(">QI32s")
_VERDICT = struct.Struct(">IBd")
_TERMS = struct.Struct(">16sIB5IH")
_MAX_PARTICIPANTS = 4000
_IMPLIED: dict[str, Any] = {"format": 2, "has_target": True}  # In today's `Policy`.

_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Name = Annotated[str, Meta(max_length=200)]


class _Policy(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Version 1's keys, limits and defaults, whatever becomes of `Policy`'s."""

    format: Literal[1] = 1
    name: _Name = ""
    area_names: tuple[_Name, ...] = ()
    auditors: tuple[int, ...] = ()
    parents: tuple[int, ...] = ()
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    delta: _Fraction = 0.5
    within_areas: Literal["mean", "samples"] = "mean"
    across_areas: Literal["distance", "mean"] = "distance"
    bound: Annotated[float, Meta(ge=1, le=1e9)] | None = 2.0
    area_quorum: _Fraction = 0.5
    global_quorum: _Fraction = 0.5
    job: _Name = ""
    settings: dict[str, Any] = {}
    k: Annotated[int, Meta(ge=1, le=1000)] | None = None
    min_group: Annotated[int, Meta(ge=1, le=10_000)] = 5
    rules: dict[str, int] = msgspec.field(
        default_factory=lambda: {"screening": 1, "fusion": 1, "medoids": 1}
    )


def parse_body(kind: Kind, details: bytes) -> object:
    """The typed body; None if the kind has none, or the contracts would call it malformed."""
    with suppress(struct.error, ValueError, IndexError):
        match kind:
            case Kind.UPDATE | Kind.GROUP_MEANS:
                return bodies.Input(*_INPUT.unpack(details))
            case Kind.AREA_MODEL | Kind.GLOBAL_MODEL | Kind.CLUSTERING:
                rows = _VERDICT.iter_unpack(details[CONTENT.size :])
                verdicts = tuple(Verdict(at, Reason(code), weight) for at, code, weight in rows)
                size, channel = CONTENT.unpack_from(details)
                return bodies.Fusion(size, channel, verdicts)
            case Kind.FIRST_MODEL:
                return bodies.Content(*CONTENT.unpack(details))
            case Kind.SIGN_OFF if len(details) in (0, 16):
                return bodies.Review(int.from_bytes(details, signed=True) if details else None)
            case Kind.OPEN:
                return bodies.Opening(*_terms(details))
            case Kind.JOIN:
                return bodies.Consent(*_NUMBER.unpack(details))
            case Kind.CHANNEL:
                size, purpose, public_key = _KEYRING.unpack(details)
                return bodies.Channel(size, public_key, Purpose(purpose))
            case Kind.ADMIT if 1 <= len(name := details[CERTIFIED_BYTES + 1 :]) <= MAX_NAME_BYTES:
                return bodies.Admission(details[:CERTIFIED_BYTES], details[CERTIFIED_BYTES], name)
            case Kind.ROTATE if len(details) == CERTIFIED_BYTES:
                return bodies.NewKey(details)
            case Kind.REVOKE | Kind.HANDOVER:
                return bodies.Subject(*_NUMBER.unpack(details))
            case Kind.ANNOUNCE:
                return bodies.Announcement(bodies.nodes_in(details))
            case Kind.SHARE:
                size, _, public_key = _KEYRING.unpack_from(details)
                readers = _NUMBER.iter_unpack(details[_KEYRING.size :])
                return bodies.Share(size, public_key, tuple(member for (member,) in readers))
            case Kind.PUBLISH:
                return _publication(details)
            case Kind.RECALL:
                return _json(details, bodies.Notice) or bodies.Notice()
    return None


def _terms(details: bytes) -> tuple[Terms, str | None]:
    """The terms as the contract read them, and any flaw that it could not see."""
    theta, rounds, flags, *deadlines, count = _TERMS.unpack_from(details)
    sizes = struct.unpack_from(f">{count}I", details, _TERMS.size)
    if not (1 <= count <= MAX_AREAS and 1 <= rounds < 2**32 - 1 and all(sizes)):
        raise ValueError("the contract refuses these terms")
    starts = list(accumulate(sizes, initial=1 + count))
    roster = struct.unpack_from(f">{starts[-1]}I", details, _TERMS.size + 4 * count)
    policy, flaw = _read_policy(details[_TERMS.size + 4 * (count + starts[-1]) :])
    terms = Terms(
        global_server=roster[0],
        areas=tuple(Area(roster[1 + a], roster[starts[a] : starts[a + 1]]) for a in range(count)),
        rounds=rounds,
        theta=int.from_bytes(theta, signed=True) if flags & 2 else None,
        clustering=bool(flags & 1),
        deadlines=Deadlines(*deadlines),
        policy=policy,
    )
    return terms, flaw or terms.flaw(_MAX_PARTICIPANTS)


def _read_policy(data: bytes) -> tuple[Policy, str | None]:
    if unknown := later_policy(data, 1):
        return unknown, None
    try:
        return Policy(**structs.asdict(parse_json(data, _Policy)) | _IMPLIED), None
    except ValueError as error:
        return Policy(**structs.asdict(_Policy()) | _IMPLIED), str(error)


def _publication(details: bytes) -> bodies.Publication | None:
    (size, channel), rest = CONTENT.unpack_from(details), details[CONTENT.size :]
    name_end, end = 2 + rest[0], 2 + rest[0] + rest[1]
    if not (rest[0] and rest[1] and len(rest) >= end):
        return None
    label = _json(rest[end:], bodies.ReleaseLabel)
    return bodies.Publication(size, channel, rest[2:name_end], rest[name_end:end], label)


def _json(data: bytes, form: type[T]) -> T | None:
    try:
        return parse_json(data, form)
    except ValueError:
        return None
