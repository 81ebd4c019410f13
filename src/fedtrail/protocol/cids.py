"""CIDs, in binary: version 1, by SHA-256."""

import base64
import hashlib

from fedtrail.errors import InputError
from fedtrail.support.streams import Chunk

RAW, DAG_PB, DAG_CBOR = 0x55, 0x70, 0x71
CID_BYTES = 36
NOWHERE = bytes([1, RAW, 0, 32]) + bytes(32)  # Stands for text on the record that is no CID.


def cid_of(block: Chunk, codec: int) -> bytes:
    return bytes([1, codec, 0x12, 0x20]) + hashlib.sha256(block).digest()


def cid_text(cid: bytes) -> str:
    return "b" + base64.b32encode(cid).decode().rstrip("=").lower()


def parse_cid(text: str) -> bytes:
    try:
        cid = base64.b32decode(text[1:] + "======", casefold=True)
    except ValueError:
        cid = b""
    if not text.startswith("b") or len(cid) != CID_BYTES:
        raise InputError(f"{text[:70]!r} is not a version 1 CID such as bafkrei….")
    return cid


def varint(number: int) -> bytes:
    """The unsigned LEB128 of CAR files and protobuf."""
    digits = bytearray()
    while number >= 0x80:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])


def read_varint(data: Chunk, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends. Raises ValueError unless it is in shortest form."""
    number = 0
    for length, byte in enumerate(data[at : at + 9]):
        number |= (byte & 0x7F) << 7 * length
        if byte < 0x80 and (byte or not length):
            return number, at + length + 1
        if not byte:
            break
    raise ValueError("a length is cut short or padded")
