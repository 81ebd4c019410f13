"""Showing text that someone else wrote, so that it can neither hide nor steer what is around it."""

import unicodedata
from collections.abc import Sequence

# Control and format characters (escape, bidi, zero-width), line separators, and lone surrogates.
_UNSAFE = frozenset({"Cc", "Cf", "Zl", "Zp", "Cs"})


def printable(text: str) -> str:
    r"""`text` on one line, with each character that steers or hides spelled out, as in `\x1b`."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNSAFE else c for c in text)


def listed(names: Sequence[str], most: int) -> str:
    """`a, b and 3 more`: the first `most` names, and a count of the rest."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
