"""Parsing JSON that someone else wrote."""

import re
from itertools import accumulate
from typing import TypeVar

import msgspec

T = TypeVar("T")

MAX_DEPTH = 32
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def parse_json(text: str | bytes | bytearray, form: type[T]) -> T:
    """The value of this form. Raises ValueError, with the cause, for anything else.

    Python's recursion limit cannot be left to stop deep nesting: eth-account's py-ecc raises it
    so far that a parser overflows the C stack first.
    """
    data = text.encode() if isinstance(text, str) else text
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH:
        brackets = _STRING.sub(b"", data).translate(None, _NOT_BRACKETS)
        if any(d > MAX_DEPTH for d in accumulate(1 if b in b"[{" else -1 for b in brackets)):
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    try:
        return msgspec.json.decode(data, type=form)
    except msgspec.DecodeError as error:
        raise ValueError(str(error).replace("$.", "")) from None
