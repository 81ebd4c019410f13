"""CSV, TSV and their relatives."""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.formats.budget import BYTE, CELL, OBJECT, Budget
from fedtrail.trajectories.formats.header import Header, known_header, likely_header
from fedtrail.trajectories.formats.table import HEAD_ROWS, OVERLONG, NoTracksError, Table
from fedtrail.trajectories.options import ReadOptions

# A comma comes late because it is also a decimal mark, and a space last because times hold one.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_HEAD_BYTES = 4 << 20
_MAX_FIELD = 16 << 20
_GEOLIFE = Header(["latitude", "longitude", "zero", "altitude", "days", "date", "time (UTC)"], 6)


def parse(text: bytes, options: ReadOptions, budget: Budget) -> Table:
    """The table in UTF-8 text, below any title rows."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_FIELD))
    if b"\n" not in text[:_HEAD_BYTES].rstrip():
        text = text.replace(b"\r", b"\n")
    lines = list(islice(io.BytesIO(text[:_HEAD_BYTES]), HEAD_ROWS))
    first = b"".join(lines)
    cells = len(first) - len(first.translate(None, "".join(_SEPARATORS).encode()))
    budget.spend(cells * 2 * OBJECT, f"{cells:,} cells in its first rows")
    separator, header = _dialect(lines, options)
    rest = iter(lines)
    list(islice(_reader(rest, separator), header.start))  # A title's cell may span lines.
    below = list(rest)
    rows, skipped = _rows(below, separator), len(lines) - len(below)
    # polars reads only strict CSV. The rest takes a slower way through the standard library.
    loose = separator == " " or any(f'{separator} "'.encode() in line for line in lines)
    count, width = text.count(b"\n") + 1, len(header.names)

    @functools.cache
    def strict() -> bytes:
        budget.spend(len(text) * 4 * BYTE + count * OBJECT, f"{count:,} rows of irregular CSV")
        return _strict(text, separator, skipped)

    def load(names: Sequence[str]) -> pl.DataFrame:
        budget.spend(len(text) // 4, f"{len(text):,} bytes of text")
        read = functools.partial(
            pl.read_csv,
            has_header=False,
            schema=dict.fromkeys([*header.names, OVERLONG], pl.String),
            columns=sorted([width, *map(header.names.index, names)]),
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
        )
        if not loose:
            with suppress(pl.exceptions.ComputeError):
                return read(text, separator=separator, skip_lines=skipped)
        return read(strict())

    budget.spend(len(rows) * width * CELL, f"{width:,} columns")
    head = pl.DataFrame(
        [[cell or None for cell in [*row, *[""] * width][:width]] for row in rows if any(row)],
        schema=dict.fromkeys(header.names, pl.String),
        orient="row",
    )
    format = f"text separated by {_SEPARATORS[separator]}"
    return Table(format, head, load, headed=header.headed, rows=count)


def _dialect(lines: list[bytes], options: ReadOptions) -> tuple[str, Header]:
    if lines[0].startswith(b"Geolife trajectory"):
        return ",", _GEOLIFE
    sample = b"".join(lines)
    splits = {s: _rows(lines, s) for s in _SEPARATORS if s.encode() in sample or s == ","}
    regular = {separator: rows for separator, rows in splits.items() if _is_regular(rows)}
    # Spaces split any title or any other file's header into words, so they must be the only way.
    for separator, rows in splits.items():
        if (separator != " " or list(regular) == [" "]) and (header := known_header(rows, options)):
            return separator, header
    for separator, rows in (regular or splits).items():
        if header := likely_header(rows):
            return separator, header
    raise NoTracksError("has no rows. Export it again.")


def _is_regular(rows: list[list[str]]) -> bool:
    widths = Counter(len(row) for row in rows if any(row))
    return any(width > 1 and count > widths.total() / 2 for width, count in widths.items())


def _rows(lines: list[bytes], separator: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):
        for row in _reader(iter(lines), separator):
            rows.append([cell.strip() for cell in row])
    return rows


def _reader(lines: Iterator[bytes], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    decoded = (line.decode(errors="replace") for line in lines)
    if separator == " ":
        decoded = (line.removeprefix("#").strip() + "\n" for line in decoded)
    return csv.reader(decoded, delimiter=separator, skipinitialspace=True, strict=strict)


def _strict(text: bytes, separator: str, skipped: int) -> bytes:
    rewritten = io.StringIO()
    lines = islice(io.BytesIO(re.sub(rb'" +(?=[,;|\t\r\n])', b'"', text)), skipped, None)
    try:
        csv.writer(rewritten).writerows(_reader(lines, separator, strict=True))
    except csv.Error:
        line = skipped + rewritten.getvalue().count("\n") + 1
        raise InputError(
            f"has a quotation mark or a line end out of place at line {line:,}. "
            "Correct that line, if this is a table at all."
        ) from None
    return rewritten.getvalue().encode()
