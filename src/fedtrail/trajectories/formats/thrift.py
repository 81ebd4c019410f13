"""Thrift's compact protocol, in which Parquet writes its footer and its page headers."""

import io
from typing import Any

Struct = dict[int, Any]  # By field number.

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET = range(1, 11)
_STRUCT = 12
_MAX_DEPTH = 16


def read_struct(stream: io.BytesIO, depth: int = 0) -> Struct:
    """The next struct. Raises ValueError or IndexError if there is none."""
    fields: Struct = {}
    number = 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _value(stream, _I16, depth)
        if number in fields:  # Readers might disagree on which one counts.
            raise ValueError("a field is given twice")
        fields[number] = kind == _TRUE if kind <= _FALSE else _value(stream, kind, depth + 1)
    return fields


def _value(stream: io.BytesIO, kind: int, depth: int) -> Any:
    if _I16 <= kind <= _I64:
        zigzag = _varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind in (_BINARY, _DOUBLE):
        return stream.read(_varint(stream) if kind == _BINARY else 8)
    if _TRUE <= kind <= _BYTE:
        return stream.read(1)[0]
    if depth > _MAX_DEPTH or kind not in (_STRUCT, _LIST, _SET):
        raise ValueError("a value nests too deeply, or has an unknown type")
    if kind == _STRUCT:
        return read_struct(stream, depth)
    size, kind = divmod(stream.read(1)[0], 16)
    size = _varint(stream) if size == 15 else size
    if size > len(stream.getvalue()) - stream.tell():
        raise ValueError("a list is cut short")
    return [_value(stream, kind, depth + 1) for _ in range(size)]


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number is too long")
