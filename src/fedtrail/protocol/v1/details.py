"""The details of each kind of statement: reading them into a typed body, and writing them."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple
from itertools import accumulate
from typing import TypeVar

import msgspec

from fedtrail.errors import InputError
from fedtrail.protocol import bodies
from fedtrail.protocol.keys import CERTIFIED_BYTES
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import parse_address
from fedtrail.protocol.terms import MAX_AREAS, Area, Deadlines, Terms, read_policy
from fedtrail.protocol.verdicts import Reason, Verdict
from fedtrail.support.documents import parse_json

T = TypeVar("T")

MAX_NAME_BYTES = 64
MAX_NODES = 8
CONTENT = struct.Struct(">QI")  # How stored bytes are described: size, then channel or purpose.

_NUMBER = struct.Struct(">I")
_INPUT = struct.Struct(">QII")
_KEYRING = struct.Struct(">QI32s")
_VERDICT = struct.Struct(">IBd")
_TERMS = struct.Struct(">16sIB5IH")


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
                return bodies.Opening(*decode_terms(details))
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
                nodes = details.decode(errors="replace").split()
                return bodies.Announcement(tuple(nodes[:MAX_NODES]))
            case Kind.SHARE:
                size, _, public_key = _KEYRING.unpack_from(details)
                readers = _NUMBER.iter_unpack(details[_KEYRING.size :])
                return bodies.Share(size, public_key, tuple(member for (member,) in readers))
            case Kind.PUBLISH:
                return _publication(details)
            case Kind.RECALL:
                return _json(details, bodies.Notice) or bodies.Notice()
    return None


def decode_terms(details: bytes) -> tuple[Terms, str | None]:
    """The terms as Terms.sol reads them, and their flaw if they have one that it could not see."""
    theta, rounds, flags, *deadlines, count = _TERMS.unpack_from(details)
    sizes = struct.unpack_from(f">{count}I", details, _TERMS.size)
    if not (1 <= count <= MAX_AREAS and 1 <= rounds < 2**32 - 1 and all(sizes)):
        raise ValueError("the contract refuses these terms")
    starts = list(accumulate(sizes, initial=1 + count))
    roster = struct.unpack_from(f">{starts[-1]}I", details, _TERMS.size + 4 * count)
    policy, flaw = read_policy(details[_TERMS.size + 4 * (count + starts[-1]) :])
    terms = Terms(
        global_server=roster[0],
        areas=tuple(Area(roster[1 + a], roster[starts[a] : starts[a + 1]]) for a in range(count)),
        rounds=rounds,
        theta=int.from_bytes(theta, signed=True) if flags & 2 else None,
        clustering=bool(flags & 1),
        deadlines=Deadlines(*deadlines),
        policy=policy,
    )
    return terms, flaw or terms.flaw()


def encode_terms(terms: Terms) -> bytes:
    """The details of the statement that opens a task. Refuses terms that make no sense."""
    terms.require_usable()
    fixed = _TERMS.pack(
        encode_score(terms.theta or 0),
        terms.rounds,
        terms.clustering | (terms.theta is not None) << 1,
        *astuple(terms.deadlines),
        len(terms.areas),
    )
    numbers = [*(len(area.participants) for area in terms.areas), *terms.roster]
    return fixed + encode_numbers(*numbers) + msgspec.json.encode(terms.policy)


def admission(certified: bytes, roles: int, name: str) -> bytes:
    """The details of the statement that admits a member."""
    encoded = name.encode(errors="replace")
    if not 1 <= len(encoded) <= MAX_NAME_BYTES or name.isdecimal() or parse_address(name):
        raise InputError(
            f"{name[:70]!r} cannot be a member's name. "
            f"Choose one of 1 to {MAX_NAME_BYTES} bytes that is not a number or an address."
        )
    return certified + bytes([roles]) + encoded


def encode_numbers(*numbers: int) -> bytes:
    """Members, a position or a count of samples."""
    return struct.pack(f">{len(numbers)}I", *numbers)


def encode_score(units: int) -> bytes:
    return units.to_bytes(16, signed=True)


def encode_verdicts(verdicts: Iterable[Verdict]) -> bytes:
    """A fusion's details, after its size and channel."""
    return b"".join(_VERDICT.pack(v.record, v.reason, v.weight) for v in verdicts)


def encode_release(name: str, version: str, label: bodies.ReleaseLabel) -> bytes:
    """A publication's details, after its size and channel."""
    texts = name.encode(), version.encode()
    return bytes(map(len, texts)) + b"".join(texts) + msgspec.json.encode(label)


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
