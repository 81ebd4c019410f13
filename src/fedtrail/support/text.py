"""Showing text that someone else wrote, so that it can neither hide nor steer what is around it."""

import unicodedata

# Control and format characters (escape, bidi, zero-width), line separators, and lone surrogates.
_UNSAFE = frozenset({"Cc", "Cf", "Zl", "Zp", "Cs"})


def printable(text: str) -> str:
    r"""`text` on one line, with each character that steers or hides spelled out, as in `\x1b`."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNSAFE else c for c in text)
