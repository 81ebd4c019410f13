"""Naming the columns of a table that has no header, where their values leave no doubt."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.dates import looks_like_dates, seconds_of_day
from fedtrail.trajectories.cells.numbers import decimal_mark, mostly, parse_numbers
from fedtrail.trajectories.formats.table import Table, column_names
from fedtrail.trajectories.options import ReadOptions

# From the first rows as numbers to the names of columns, by position; empty for another export.
ExportHeader = Callable[[Sequence[pl.Series]], dict[int, str]]


def with_header(table: Table, given: ReadOptions, *exports: ExportHeader) -> Table:
    """The table with the header of the first export that fits, or else that of a GPS trace."""
    if table.headed:
        return table
    head = table.head
    mark = given.decimal or decimal_mark(*head) or "point"
    width = max((index for index, column in enumerate(head, 1) if column.count()), default=0)
    numbers = [parse_numbers(column, mark) for column in head[:, :width]]
    known = next(filter(None, (header(numbers) for header in exports)), None)
    found = known or _trace_header(head, numbers, given)
    new = column_names([found.get(index, name) for index, name in enumerate(head.columns)])
    old = dict(zip(new, head.columns, strict=True))
    return replace(
        table,
        head=head.rename(dict(zip(head.columns, new, strict=True))),
        load=lambda names: table.load([old[n] for n in names]).rename({old[n]: n for n in names}),
    )


def _trace_header(
    head: pl.DataFrame, numbers: list[pl.Series], given: ReadOptions
) -> dict[int, str]:
    """Taxi traces, as of T-Drive and Shanghai: perhaps an id, then a time and a pair of degrees."""
    fine = [(values * 100 - (values * 100).round()).abs() > 1e-6 for values in numbers]
    dates = [index for index, column in enumerate(head) if looks_like_dates(column)]
    times = dates or [
        index
        for index, values in enumerate(numbers)
        if mostly(values.is_between(9e8, 2.5e9) | values.is_between(9e11, 2.5e12))
        or mostly(values.is_between(35_000, 60_000) & fine[index])  # A spreadsheet's days.
    ]
    if len(times) != 1:
        return {}
    found = {times[0]: "time"}
    if dates and any(seconds_of_day(after).count() for after in head[:, dates[0] + 1 :][:, :1]):
        found = {dates[0]: "date", dates[0] + 1: "time"}
    pair = [
        index
        for index, values in enumerate(numbers)
        if fine[index].sum() > len(values) / 4 and mostly(values.abs() <= 180)
    ]
    if len(pair) == 2 and not (given.x_column or given.y_column):
        wide = [index for index in pair if mostly(numbers[index].abs() > 90)]
        if len(wide) != 1:
            raise InputError(
                f"has no header, and columns {pair[0] + 1} and {pair[1] + 1} could each be the "
                "longitude. Give its number as --x-column, and the latitude's as --y-column."
            )
        found |= {index: "longitude" if index in wide else "latitude" for index in pair}
    return found if 0 in pair else {0: "id"} | found
