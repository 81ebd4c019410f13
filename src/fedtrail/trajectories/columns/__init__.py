"""Step 2 of reading: from a table to points, by finding what each column means."""

from fedtrail.errors import InputError
from fedtrail.trajectories.columns import exports, ngsim
from fedtrail.trajectories.columns.headerless import with_header
from fedtrail.trajectories.columns.plausibility import plausible_points
from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.formats.budget import CALL, ROW, Budget
from fedtrail.trajectories.formats.table import Table
from fedtrail.trajectories.options import ReadOptions


def to_points(table: Table, options: ReadOptions, need_time: bool, budget: Budget) -> ParsedPoints:
    """The table's usable points. An error's message lacks its subject, the file's name."""
    budget.spend(table.rows * ROW, f"{table.rows:,} rows")
    budget.spend((100 + table.head.width) * CALL, "too many columns, or kinds of file")
    table = with_header(table, options, ngsim.header, exports.tracker_header)
    if ngsim.is_ngsim(table):
        points = ngsim.read(table, options, budget)
    else:
        points = plausible_points(exports.recognised(table, options), options, budget)
    if need_time and points.times is None:
        if frame := points.layout.frame:
            raise InputError(f"counts frames in {frame!r}, not time. Give --frame-rate.")
        raise InputError(
            f"has no time column (found: {', '.join(table.head.columns[:30])}). "
            "Name it with --time-column, or give --frame-rate if the rows are evenly spaced."
        )
    return points
