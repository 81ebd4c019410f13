"""The part of Solidity's ABI encoding that statements use.

eth-abi takes longer to load than most commands take to run, and accepts several encodings of one
value. A record has exactly one: that of `abi.encode`.

A type is a name such as "uint32", a tuple of types for a struct, or `Array(type)`. Strings,
addresses and `bytes32` are all `bytes` here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

_WORD = 32


@dataclass(frozen=True)
class Array:
    """An array of any length."""

    of: "Type"


Type = str | Array | tuple["Type", ...]


def encode(types: Sequence[Type], values: Sequence[Any]) -> bytes:
    """What `abi.encode` gives for these arguments."""
    parts = [_encoded(type_, value) for type_, value in zip(types, values, strict=True)]
    offset = sum(_WORD if _is_dynamic(t) else len(p) for t, p in zip(types, parts, strict=True))
    heads, tails = [], []
    for type_, part in zip(types, parts, strict=True):
        if _is_dynamic(type_):
            heads.append(offset.to_bytes(_WORD))
            tails.append(part)
            offset += len(part)
        else:
            heads.append(part)
    return b"".join(heads + tails)


def decode(types: Sequence[Type], data: bytes) -> tuple[Any, ...]:
    """The values that `encode` made `data` of. Raises ValueError if there are none."""
    values, end = _read_all(types, data, 0)
    if end != len(data):
        raise ValueError("the encoding has the wrong length")
    return values


def _encoded(type_: Type, value: Any) -> bytes:
    if isinstance(type_, Array):
        return len(value).to_bytes(_WORD) + encode([type_.of] * len(value), value)
    if isinstance(type_, tuple):
        return encode(type_, value)
    if _is_dynamic(type_):
        return len(value).to_bytes(_WORD) + bytes(value) + bytes(-len(value) % _WORD)
    if type_ in ("bytes32", "address"):
        return bytes(value).rjust(_WORD, b"\0")
    return int(value).to_bytes(_WORD, signed=type_.startswith("int"))


def _read_all(types: Sequence[Type], data: bytes, start: int) -> tuple[tuple[Any, ...], int]:
    """The values from `start` on, and where they end."""
    values, at = [], start
    for type_ in types:
        value, at = _read("uint32" if _is_dynamic(type_) else type_, data, at)
        values.append(value)
    for position, type_ in enumerate(types):
        if _is_dynamic(type_):
            if start + values[position] != at:
                raise ValueError("a value is out of its place")
            values[position], at = _read(type_, data, at)
    return tuple(values), at


def _read(type_: Type, data: bytes, at: int) -> tuple[Any, int]:
    if isinstance(type_, tuple):
        return _read_all(type_, data, at)
    if len(word := data[at : at + _WORD]) < _WORD:
        raise ValueError("the encoding is cut short")
    at += _WORD
    if type_ == "bytes32":
        return word, at
    number = int.from_bytes(word, signed=type_ == "int128")
    if isinstance(type_, Array) or _is_dynamic(type_):
        if number > len(data):
            raise ValueError("the encoding is cut short")
        if isinstance(type_, Array):
            return _read_all([type_.of] * number, data, at)
        end = at + number + -number % _WORD
        if any(data[at + number : end]):
            raise ValueError("padding is not zero")
        return data[at : at + number], end
    if number not in _RANGES[type_]:
        raise ValueError(f"a value does not fit {type_}")
    return word[12:] if type_ == "address" else bool(number) if type_ == "bool" else number, at


@cache
def _is_dynamic(type_: Type) -> bool:
    if isinstance(type_, Array):
        return True
    return (
        any(map(_is_dynamic, type_)) if isinstance(type_, tuple) else type_ in ("bytes", "string")
    )


_RANGES = {
    "bool": range(2),
    "address": range(2**160),
    "int128": range(-(2**127), 2**127),
    **{f"uint{bits}": range(2**bits) for bits in (8, 16, 32, 64, 256)},
}
