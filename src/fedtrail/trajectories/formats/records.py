"""JSON, and records of named values as the rows of a frame."""

import json
import re
from typing import Any

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.formats.budget import BYTE, CELL, OBJECT, Budget
from fedtrail.trajectories.formats.table import check_depth, check_width, column_names

Record = dict[str, Any]

_FLATTENED_LEVELS = 4
_LONGEST_PREFIX = 100  # Characters. Each key of an object gets a copy of the object's name.
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_NEXT_DOCUMENT = re.compile(r"[^\s\x1e]")


def decode(text: bytes, budget: Budget) -> Any:
    """The document in UTF-8 JSON, or a list of them if there is one a line."""
    values = len(text) - len(text.translate(None, b",[{}"))
    budget.spend(values * OBJECT + len(text) * BYTE, "too many values")
    check_depth(_depth(text))
    # The standard library also takes the NaN that Python writes, which stricter parsers refuse.
    decoder, documents, end = json.JSONDecoder(), [], 0
    try:
        source = text.decode()
        while start := _NEXT_DOCUMENT.search(source, end):
            document, end = decoder.raw_decode(source, start.start())
            documents.append(document)
    except ValueError as error:
        raise InputError(f"is not valid JSON ({error}). Correct it or export it again.") from None
    return documents[0] if len(documents) == 1 else documents


def _depth(text: bytes) -> int:
    """Python's recursion limit is no guard: py-ecc raises it beyond what the stack holds."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), dtype=np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    return int(np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))


def flat(record: Record, prefix: str = "", levels: int = _FLATTENED_LEVELS) -> Record:
    """The record with its inner records' values as `outer.inner`, and without its lists."""
    leaves: Record = {}
    for key, value in record.items():
        if not isinstance(value, dict | list):
            leaves[prefix + key] = value
        elif isinstance(value, dict) and levels and len(prefix) + len(key) <= _LONGEST_PREFIX:
            leaves |= flat(value, f"{prefix}{key}.", levels - 1)
    return leaves


def to_frame(records: list[Record], budget: Budget) -> pl.DataFrame:
    """A row for each record, and a column of text for each key."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_width(len(keys), "different keys")
    budget.spend(len(records) * len(keys) * CELL, f"{len(records):,} records of {len(keys):,} keys")
    named = zip(column_names(keys), keys, strict=True)
    return pl.DataFrame({name: text_column([r.get(key) for r in records]) for name, key in named})


def text_column(values: list[Any]) -> pl.Series:
    """Any values as text."""
    try:
        return pl.Series([None if v is None else str(v) for v in values], dtype=pl.String)
    except UnicodeError:
        raise InputError("has a \\u escape that is half a character. Export it again.") from None
