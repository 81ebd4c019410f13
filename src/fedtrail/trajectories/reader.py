"""One reader for every command and for the API."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from fedtrail.errors import InputError
from fedtrail.support.text import printable
from fedtrail.trajectories.assembly import assemble
from fedtrail.trajectories.assembly.absurdity import check_motion
from fedtrail.trajectories.columns import to_points
from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.formats import frames, open_table
from fedtrail.trajectories.formats.budget import CALL, CELL, OBJECT, Budget
from fedtrail.trajectories.formats.decoder import DecoderProcess
from fedtrail.trajectories.formats.table import FILE, HEAD_ROWS, NoTracksError, Table
from fedtrail.trajectories.formats.unpacking import contents
from fedtrail.trajectories.inspection import Inspection, describe, warnings_about
from fedtrail.trajectories.options import ReadOptions
from fedtrail.trajectories.saved_options import settled_options
from fedtrail.trajectories.tracks import Tracks

log = logging.getLogger(__name__)

_MOST_NOTES = 5


class PandasFrame(Protocol):
    """A pandas frame; pandas itself is not a dependency."""

    @property
    def iloc(self) -> Any: ...


TrackSource = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame | Tracks


def read(
    source: TrackSource, options: ReadOptions | None = None, *, need_time: bool = False
) -> Tracks:
    """Read the tracks in a source, and clean them.

    The content decides the format. Dropped rows and doubts are logged as warnings.

    Args:
        source: A file, an archive, a folder, a polars or pandas frame, or `Tracks`.
        options: What the source does not say itself, such as its units.
        need_time: Refuse a source that has no times.

    Returns:
        The tracks, in metres and seconds. `Tracks` are returned as they are.

    Raises:
        InputError: The source cannot be read, has more than one plausible reading, holds too much
            for its size, or lacks times that are needed.
    """
    if isinstance(source, Tracks):
        if need_time and source.time is None:
            raise InputError("These tracks have no times, and this job needs them.")
        return source
    found = _inspect(source, options or ReadOptions(), need_time)
    if found.dropped:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in found.dropped.items())
        log.warning("%s: dropped %s.", _subject(source), reasons)
    for warning in found.warnings:
        log.warning("%s: %s", _subject(source), warning)
    if need_time and found.tracks.in_pixels:
        log.warning("%s is in pixels, which this job takes for metres.", _subject(source))
    return found.tracks


def inspect(source: TrackSource, options: ReadOptions | None = None) -> Inspection:
    """Read a source as `read` does, and account for every row.

    Args:
        source: A file, an archive, a folder, a polars or pandas frame, or `Tracks`.
        options: What the source does not say itself, such as its units.

    Returns:
        The tracks, what each column was taken to mean, the dropped rows and the warnings.

    Raises:
        InputError: The source cannot be read, has more than one plausible reading, or holds too
            much for its size.
    """
    if isinstance(source, Tracks):
        return Inspection(source, len(source.xy), {}, {}, (), ReadOptions())
    return _inspect(source, options or ReadOptions(), need_time=False)


def _inspect(source: TrackSource, options: ReadOptions, need_time: bool) -> Inspection:
    budget = Budget()
    parts, files, reading, settled, notes = _parse(source, options, need_time, budget)
    with _naming(_subject(source)):
        _require_alike(parts)
        tracks, dropped = assemble(parts, _stems(files), budget)
        notes += check_motion(tracks, parts)
    dropped = sum((part.dropped for part in parts), dropped)
    rows = sum(part.rows for part in parts)
    warnings = (*map(printable, notes), *warnings_about(tracks, parts, dropped))
    if tracks.speed is None:
        reading.pop("speeds", None)
    return Inspection(tracks, rows, dict(dropped.most_common()), reading, warnings, settled)


def _parse(
    source: TrackSource, options: ReadOptions, need_time: bool, budget: Budget
) -> tuple[list[ParsedPoints], list[str], dict[str, str], ReadOptions, list[str]]:
    """The points of each kind of table, the files' names, their reading, options and notes.

    Nothing else is kept of the files, so that their text is freed before tracks are built.
    """
    subject = _subject(source)
    passed_over: list[NoTracksError] = []
    files = _tables(source, options, passed_over, budget)
    alike: dict[object, list[int]] = {}
    for index, (_, table) in enumerate(files):
        stated = table.format, table.headed, table.implied, table.geometry, table.crs
        alike.setdefault((*stated, *table.head.schema.items()), []).append(index)
    parts: list[tuple[Table, ParsedPoints]] = []
    used = 0
    for indices in alike.values():
        name = subject if len(alike) == 1 else f"{subject}/{files[indices[0]][0]}"
        with _naming(name, passed_over):
            table = _joined({index: files[index][1] for index in indices}, budget)
            parts.append((table, to_points(table, options, need_time, budget)))
            used += len(indices)
    if not parts:
        raise passed_over[-1] if passed_over else InputError(f"{subject} holds no files to read.")
    notes = [note for table, _ in parts for note in table.notes]
    notes += [f"Passed over: {error}" for error in passed_over[:_MOST_NOTES]]
    if len(passed_over) > _MOST_NOTES:
        notes.append(f"Passed over: {len(passed_over) - _MOST_NOTES:,} or more other files.")
    names = [name for name, _ in files]
    settled = settled_options(parts, options)
    return [points for _, points in parts], names, describe(parts, used), settled, notes


def _tables(
    source: TrackSource, options: ReadOptions, passed_over: list[NoTracksError], budget: Budget
) -> list[tuple[str, Table]]:
    if isinstance(source, str | os.PathLike):
        tables = []
        with closing(DecoderProcess(budget)) as decoder:
            for name, content in contents(path := Path(source), budget):
                with _naming(str(path if name == path.name else path / name), passed_over):
                    budget.spend(CALL, "too many files")
                    table = open_table(content, options, budget, decoder)
                    budget.spend(table.head.width * 10 * OBJECT, "too many files or columns")
                    tables.append((name, table))
        return tables
    with _naming(_subject(source)):
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            return [("track", frames.from_polars(source, budget))]
        if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
            return [("track", frames.from_pandas(source))]
    raise InputError(
        f"Tracks cannot be read from a {type(source).__name__}. Give a path or a data frame."
    )


def _joined(tables: dict[int, Table], budget: Budget) -> Table:
    """Files with the same columns as one table, so that each helps to settle the others' doubts."""

    every = list(tables.values())
    rows = sum(table.rows for table in every)

    def load(names: Sequence[str]) -> pl.DataFrame:
        budget.spend(rows * len(names) * CELL + (len(tables) + 10) * CALL, f"{rows:,} rows")
        cells = pl.concat(
            table.load(names).with_columns(pl.lit(index, pl.UInt32).alias(FILE))
            for index, table in tables.items()
        )
        budget.spend_on_text(cells)
        return cells

    head = pl.concat(table.head for table in every[:HEAD_ROWS]).head(HEAD_ROWS)
    budget.spend_on_text(head, OBJECT // 4)  # Many patterns are tried on these cells.
    notes = tuple(dict.fromkeys(note for table in every for note in table.notes))
    return replace(every[0], head=head, load=load, notes=notes, rows=rows)


def _require_alike(parts: Sequence[ParsedPoints]) -> None:
    for units in "degrees", "pixels":
        if len({part.positions.units == units for part in parts}) > 1:
            raise InputError(f"holds files in {units} and files in others. Read them one by one.")
    if len({(part.times is None, "order" in part.frame.columns) for part in parts}) > 1:
        raise InputError(
            "holds files with times and files without. Read them apart, or give --time-column none."
        )


def _stems(names: Sequence[str]) -> list[str]:
    """File names without their extensions, unless that makes two alike."""
    stems = [re.sub(r"(\.[A-Za-z]\w{0,7}){1,2}$", "", name) for name in names]
    return stems if len(set(stems)) == len(stems) else list(names)


def _subject(source: TrackSource) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The data frame"


@contextmanager
def _naming(subject: str, passed_over: list[NoTracksError] | None = None) -> Iterator[None]:
    """Put the subject before the messages of the steps within, which do not know it."""
    try:
        yield
    except InputError as error:
        if passed_over is None or not isinstance(error, NoTracksError):
            raise InputError(f"{subject} {error}") from None
        passed_over.append(NoTracksError(f"{subject} {error}"))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{subject} cannot be read ({cause}). Export it again.") from error
