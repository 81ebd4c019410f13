"""Results go to stdout and progress to stderr; other people's text stays text."""

import json
import sys


def plain(text: str) -> str:
    """`text` with its control characters spelled out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def show(text: str) -> None:
    """Print a result."""
    print(plain(text), flush=True)


def show_json(value: object) -> None:
    """Print a result for programs."""
    print(json.dumps(value, indent=2), flush=True)


def note(text: str) -> None:
    """Print progress or a warning."""
    print(plain(text), file=sys.stderr, flush=True)
