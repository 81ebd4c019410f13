"""Choosing a column: the one that the user named, or the only one that fits."""

from collections.abc import Sequence

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.headings import heading
from fedtrail.trajectories.cells.numbers import as_text
from fedtrail.trajectories.formats.table import NoTracksError, Table
from fedtrail.trajectories.options import ReadOptions, flag


def named(table: Table, options: ReadOptions, option: str) -> list[str]:
    """The columns that an option gives, by name, by a name spelled alike, or by position."""
    value, columns = getattr(options, option), table.head.columns
    if value in (None, "", "none"):
        return []
    most = {"id_column": -1, "time_column": 1}.get(option, 0)
    chosen = []
    for wanted in [value] if value in columns else [v.strip() for v in value.split(",", most)]:
        alike = [name for name in columns if heading(name).key == heading(wanted).key]
        if wanted in columns or len(alike) == 1:
            chosen.append(wanted if wanted in columns else alike[0])
        elif wanted.isdecimal() and 1 <= int(wanted) <= len(columns):
            chosen.append(columns[int(wanted) - 1])
        else:
            raise NoTracksError(
                f"has no column {wanted!r} ({found(table)}). Correct {flag(option)}."
            )
    return chosen


def only(cells: pl.DataFrame, candidates: Sequence[str], option: str) -> str | None:
    """The one candidate, or the first of several that say the same."""
    for other in candidates[1:]:
        pair = pl.DataFrame([as_text(cells[candidates[0]]), as_text(cells[other])])
        if option == "id_column":
            same = pair.n_unique() == pair[:, 0].n_unique() == pair[:, 1].n_unique()
        else:
            same = pair[:, 0].equals(pair[:, 1])
        if not same:
            raise rivals(candidates, option)
    return candidates[0] if candidates else None


def rivals(candidates: Sequence[str], option: str) -> InputError:
    """The error for several columns that may each have one role."""
    return InputError(
        f"has several columns that may be the {option.removesuffix('_column')} "
        f"({', '.join(candidates)}), and they differ. Choose one with {flag(option)}."
    )


def found(table: Table) -> str:
    """The columns that the user can choose from, for an error's message."""
    if table.headed or table.head.is_empty():
        listed = ", ".join(name[:40] for name in table.head.columns[:30])
        return f"found: {listed}{', …' if table.head.width > 30 else ''}"
    cells = ", ".join(str(cell)[:40] for cell in table.head.row(0)[:30])
    return f"it has no header, so count its columns from 1; the first row is: {cells}"
