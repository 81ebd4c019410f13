"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from fedtrail.trajectories.cells import headings
from fedtrail.trajectories.formats.table import column_names
from fedtrail.trajectories.options import ReadOptions

Rows = Sequence[Sequence[str]]

MAX_TITLE_ROWS = 100
_VALUE = re.compile(r"[-+−]?[\d.,]*\d([eE][-+]?\d+)?|\d+[-/.:]\d+[-/.:]\d.*")


@dataclass(frozen=True)
class Header:
    """A table's column names, and the row at which its data starts."""

    names: list[str]
    start: int
    headed: bool = True


def known_header(rows: Rows, options: ReadOptions) -> Header | None:
    """The first row that names the positions, in the usual words or in the user's."""
    asked = {headings.heading(name).key for name in (options.x_column, options.y_column) if name}
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if _values(row) >= max(2, len(row) / 2) or len(row) < 2:
            continue
        keys = (headings.heading(cell).key for cell in row)
        if headings.names_positions(row) or (asked and asked <= set(keys)):
            return _with_units(rows, index)
    return None


def likely_header(rows: Rows) -> Header | None:
    """The row of words above the first full row of values; without one, numbered columns."""
    widths = Counter(len(row) for row in rows if _values(row) >= 2)
    if not widths:
        first = next((index for index, row in enumerate(rows) if any(row)), None)
        return None if first is None else _with_units(rows, first)
    width = widths.most_common(1)[0][0]
    start = next(i for i, row in enumerate(rows) if len(row) == width and _values(row) >= 2)
    above = [index for index in range(start) if any(rows[index])]
    if len(above) > 1 and _is_units(rows[above[-1]]):
        above.pop()
    if above and not _values(rows[above[-1]]) and sum(map(bool, rows[above[-1]])) > width / 2:
        return _with_units(rows, above[-1])
    start = next(index for index, row in enumerate(rows) if _values(row) >= 2)
    return Header(column_names([""] * width), start, headed=False)


def _with_units(rows: Rows, index: int) -> Header:
    below = rows[index + 1] if index + 1 < len(rows) else []
    if not _is_units(below):
        return Header(column_names(rows[index]), index + 1)
    cells = [
        f"{name} ({_unit(unit)})" if name and _unit(unit) in headings.UNITS else name
        for name, unit in zip_longest(rows[index], below[: len(rows[index])], fillvalue="")
    ]
    return Header(column_names(cells), index + 2)


def _is_units(row: Sequence[str]) -> bool:
    return not _values(row) and any(_unit(cell) in (*headings.UNITS, "-") for cell in row)


def _unit(cell: str) -> str:
    return cell.strip("()[] ").casefold()


def _values(row: Sequence[str]) -> int:
    pairs = sum(cell.startswith(("POINT(", "POINT (")) for cell in row)
    return 2 * pairs + sum(len(cell) < 60 and bool(_VALUE.fullmatch(cell)) for cell in row)
