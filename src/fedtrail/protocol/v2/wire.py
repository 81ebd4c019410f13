"""A signed statement's bytes, as Ledger.sol records them, and the call that has them recorded."""

import struct
from typing import Any

from fedtrail.protocol.eip712 import Domain, keccak, word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import MAX_STATEMENT_BYTES, TIME_BYTES, Record, Statement
from fedtrail.protocol.v2 import abi
from fedtrail.protocol.v2.layouts import CID_LENGTH, INPUT, LAYOUTS, Layout
from fedtrail.protocol.violations import Violation, require

KINDS = tuple(LAYOUTS)
CODES = {kind: code for code, kind in enumerate(KINDS)}

_FIXED = struct.Struct(">BI65s")  # The kind, the author and the signature; the body follows.
_PACKED_INPUT = struct.Struct(f">IIH32s{CID_LENGTH}s32sQII")  # Its `extra` follows.
_SIGNATURE = ("uint32", "bytes32", "bytes32", "uint8")
_TYPE = keccak(b"Statement(uint8 kind,uint32 author,bytes body)")


def binding(domain: Domain, statement: Statement) -> bytes:
    """Ties sealed bytes to their statement, so that nobody can submit another's as their own."""
    place = CODES[statement.kind], statement.author, statement.task, statement.round, statement.area
    return b"fedtrail seal 2" + domain.id + struct.pack(">BIIIH", *place)


def struct_hash(statement: Statement) -> bytes:
    """The EIP-712 struct hash, by which other statements name this one."""
    return _hash(CODES[statement.kind], statement.author, _body(statement))


def sign_statement(statement: Statement, domain: Domain, key: Key) -> bytes:
    """The statement's record, without the block time."""
    code, body = CODES[statement.kind], _body(statement)
    signature = domain.sign(_hash(code, statement.author, body), key.signing)
    return _FIXED.pack(code, statement.author, signature) + body


def arguments(signed: bytes) -> bytes:
    """What follows the selector in the call that records a signed statement."""
    code, author, signature = _FIXED.unpack_from(signed)
    layout = LAYOUTS[KINDS[code]]
    by = author, signature[:32], signature[32:64], signature[64]
    return abi.encode([layout.type, _SIGNATURE], [_values(layout, signed[_FIXED.size :]), by])


def parse_record(raw: bytes, index: int, domain: Domain) -> Record:
    """Read the block time and the signed statement. The ledger checks the signature."""
    require(_FIXED.size <= len(raw) - TIME_BYTES <= MAX_STATEMENT_BYTES, "malformed")
    code, author, signature = _FIXED.unpack_from(raw, TIME_BYTES)
    require(code < len(KINDS), "malformed")
    kind: Kind = KINDS[code]
    layout, body = LAYOUTS[kind], raw[TIME_BYTES + _FIXED.size :]
    try:
        parts = layout.parts_of(_values(layout, body))
    except (ValueError, struct.error):
        raise Violation("malformed") from None
    require(parts["body"] or layout is not INPUT, "malformed")
    return Record(
        kind=kind,
        author=author,
        index=index,
        time=int.from_bytes(raw[:TIME_BYTES]),
        domain=domain,
        signature=signature,
        struct_hash=_hash(code, author, body),
        **parts,
    )


def _body(statement: Statement) -> bytes:
    layout = LAYOUTS[statement.kind]
    values = layout.values_of(statement)
    if layout is not INPUT:
        return abi.encode([layout.type], [values])
    require(len(values[4]) == CID_LENGTH, "malformed")
    return _PACKED_INPUT.pack(*values[:-1]) + bytes(values[-1])


def _values(layout: Layout, body: bytes) -> tuple[Any, ...]:
    if layout is INPUT:
        return *_PACKED_INPUT.unpack_from(body), body[_PACKED_INPUT.size :]
    return tuple(abi.decode([layout.type], body)[0])


def _hash(code: int, author: int, body: bytes) -> bytes:
    return keccak(_TYPE + word(code) + word(author) + keccak(body))
