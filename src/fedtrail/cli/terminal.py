"""Results go to stdout and progress to stderr; other people's text stays text."""

import json
import logging
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fedtrail.errors import FedtrailError
from fedtrail.support.text import printable


def show(*lines: str) -> None:
    """Print a result. Nothing inside a line can start another, or drive the terminal."""
    print("\n".join(map(printable, lines)), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in columns."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    show(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def show_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], as_json: bool) -> None:
    """Print rows as JSON, or some of their columns as a table."""
    if as_json:
        show_json(rows)
    else:
        cells = ([row[column] for column in columns] for row in rows)
        show_table(
            columns, ([", ".join(c) if isinstance(c, list) else c for c in r] for r in cells)
        )


def show_json(value: object) -> None:
    """Print a result for programs."""
    print(json.dumps(value, indent=2), flush=True)


def note(*lines: str) -> None:
    """Print progress, a warning or an error, as `show` would."""
    print("\n".join(map(printable, lines)), file=sys.stderr, flush=True)


def asking(yes: bool) -> Callable[[str], None]:
    """What the client asks for consent: nothing with `--yes`, and else the user."""
    return (lambda question: None) if yes else _confirm


def _confirm(question: str) -> None:
    """End the command unless the answer, typed or piped, is a yes."""
    print(f"{printable(question)} [y/N]: ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        note("")  # No typed line ended the question.
    if answer.strip().lower() not in ("y", "yes"):
        raise FedtrailError("That was not agreed to, so it was not done. Answer yes, or add --yes.")


def on_ending(handler: Callable[..., object]) -> None:
    """Handle SIGTERM, and a terminal that closes unless the command runs under nohup."""
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handler)


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


_PROGRESS = _Progress()


def show_log() -> None:
    """Send the library's progress and warnings to stderr."""
    log = logging.getLogger("fedtrail")
    log.addHandler(_PROGRESS)
    log.setLevel(logging.INFO)


def timestamp_log() -> None:
    """Begin each line of progress with the time, for a process that runs long."""
    _PROGRESS.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
