"""Tables: the form that every format takes before its columns get a meaning."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.options import ReadOptions

HEAD_ROWS = 200
MAX_COLUMNS = 2_000
MAX_DEPTH = 64  # Of XML and JSON.

# Columns that a format adds to what `Table.load` returns. No header can spell these names.
PART = "\0part"  # Rows of different parts are never one track.
OVERLONG = "\0overlong"  # Not null where a row has more fields than the header.
FILE = "\0file"  # The position of a row's file among the files read.


class NoTracksError(InputError):
    """A file is empty or holds something else; in a folder, it is passed over."""


@dataclass(frozen=True)
class Table:
    """Named columns, loaded on demand because most columns of an export are never needed."""

    format: str
    head: pl.DataFrame  # The first rows.
    load: Callable[[Sequence[str]], pl.DataFrame]
    geometry: str | None = None  # The column that the format marks as the positions.
    crs: str | None = None  # That column's reference system.
    headed: bool = True  # False if the columns are only numbered.
    implied: ReadOptions = field(default_factory=ReadOptions)  # What the format itself settles.
    export: str | None = None  # The known export that the table comes from.
    extra: Mapping[str, str] = field(default_factory=dict)  # Columns to pass on, by a new name.
    notes: tuple[str, ...] = ()
    rows: int = 0  # The most that `load` gives; left at 0 for a data frame, which has no limit.


def table_of(format: str, frame: pl.DataFrame, **fields: Any) -> Table:
    """A table whose columns are in memory already. `fields` are further ones of `Table`."""
    extra = [PART] if PART in frame.columns else []

    def load(names: Sequence[str]) -> pl.DataFrame:
        return frame.select(pl.selectors.by_name(*names, *extra))

    return Table(format, frame.head(HEAD_ROWS).drop(extra), load, rows=len(frame), **fields)


def check_width(width: int, of: str = "columns") -> None:
    """Refuse a table with too many columns."""
    if width > MAX_COLUMNS:
        raise InputError(f"has {width:,} {of}; the limit is {MAX_COLUMNS:,}.")


def check_depth(depth: int, of: str = "levels") -> None:
    """Refuse XML, JSON or a Parquet schema that nests too deeply."""
    if depth > MAX_DEPTH:
        raise InputError(f"nests more than {MAX_DEPTH} {of} deep. Export it again.")


def column_names(cells: Sequence[str]) -> list[str]:
    """Header cells as names that are distinct, not empty, and not a pattern to polars."""
    check_width(len(cells))
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = " ".join(cell.replace("\0", "").split()).strip("*^") or f"column {position}"
        while name in names:
            name += "'"
        names[name] = None
    return list(names)
