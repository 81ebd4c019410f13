"""Step 2 of reading: from a table to points, by finding what each column means."""

from dataclasses import replace

from fedtrail.errors import InputError
from fedtrail.trajectories.columns.known_exports import with_header
from fedtrail.trajectories.columns.layout import find_layout
from fedtrail.trajectories.columns.plausibility import revised
from fedtrail.trajectories.columns.points import ParsedPoints, extract
from fedtrail.trajectories.formats.budget import CALL, ROW, Budget
from fedtrail.trajectories.formats.table import Table
from fedtrail.trajectories.options import ReadOptions


def to_points(table: Table, options: ReadOptions, need_time: bool, budget: Budget) -> ParsedPoints:
    """The table's usable points. An error's message lacks its subject, the file's name."""
    budget.spend(table.rows * ROW, f"{table.rows:,} rows")
    budget.spend((100 + table.head.width) * CALL, "too many columns, or kinds of file")
    table = with_header(table, options)
    layout = find_layout(table, options, budget)
    points = extract(table, layout, budget)
    while better := revised(points, options):  # Each revision settles a unit, so this ends.
        points = extract(table, replace(layout, options=better), budget)
    if need_time and points.times is None:
        if layout.frame:
            raise InputError(f"counts frames in {layout.frame!r}, not time. Give --frame-rate.")
        raise InputError(
            f"has no time column (found: {', '.join(table.head.columns[:30])}). "
            "Name it with --time-column, or give --frame-rate if the rows are evenly spaced."
        )
    return points
