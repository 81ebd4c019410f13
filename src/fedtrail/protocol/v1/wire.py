"""A signed statement's bytes, as version 1's contracts recorded them."""

import struct

from fedtrail.protocol.eip712 import Domain, keccak, word
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import MAX_STATEMENT_BYTES, TIME_BYTES, Record, Statement
from fedtrail.protocol.v1.details import parse_body
from fedtrail.protocol.violations import require

_NAMES = (
    "ADMIT REVOKE ROTATE HANDOVER OPEN JOIN CHANNEL FIRST_MODEL UPDATE AREA_MODEL GLOBAL_MODEL "
    "SIGN_OFF DISPUTE TIMEOUT CANCEL GROUP_MEANS CLUSTERING SHARE PUBLISH RECALL ANNOUNCE"
)
KINDS = tuple(Kind[name] for name in _NAMES.split())  # In the order of their codes.
CODES = {kind: code for code, kind in enumerate(KINDS)}

_FIXED = struct.Struct(">4s65sBIIIH32s32sB")
_CID_PREFIXES = (bytes.fromhex("01551220"), bytes.fromhex("01701220"))
_TYPE = keccak(
    b"Statement(uint8 kind,uint32 author,uint32 task,uint32 round,uint16 area,"
    b"bytes32 context,bytes cid,bytes32 digest,bytes details)"
)


def binding(domain: Domain, statement: Statement) -> bytes:
    """Ties sealed bytes to their statement, so that nobody can submit another's as their own."""
    place = CODES[statement.kind], statement.author, statement.task, statement.round, statement.area
    return b"fedtrail seal 1" + domain.id + struct.pack(">BIIIH", *place)


def parse_record(raw: bytes, index: int, domain: Domain) -> Record:
    """Read the block time and the signed statement. The ledger checks the signature."""
    require(_FIXED.size <= len(raw) - TIME_BYTES <= MAX_STATEMENT_BYTES, "malformed")
    tag, signature, *place, context, digest, cid_length = _FIXED.unpack_from(raw, TIME_BYTES)
    code, author, task, number, area = place
    rest = raw[TIME_BYTES + _FIXED.size :]
    cid, details = rest[:cid_length], rest[cid_length:]
    well_formed = len(cid) == cid_length == 36 and cid[:4] in _CID_PREFIXES
    require(code < len(KINDS) and (cid_length == 0 or well_formed), "malformed")
    return Record(
        kind=KINDS[code],
        author=author,
        task=task,
        round=number,
        area=area,
        context=context,
        cid=cid,
        digest=digest,
        index=index,
        time=int.from_bytes(raw[:TIME_BYTES]),
        domain=domain,
        tag=tag,
        signature=signature,
        struct_hash=_hash(tuple(place), context, cid, digest, details),
        body=parse_body(KINDS[code], details),
    )


def _hash(
    place: tuple[int, ...], context: bytes, cid: bytes, digest: bytes, details: bytes
) -> bytes:
    return keccak(
        b"".join((_TYPE, *map(word, place), context, keccak(cid), digest, keccak(details)))
    )
