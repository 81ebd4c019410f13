"""What the reader worked out, as options that a user can keep and give again."""

import json
from collections.abc import Sequence
from typing import Any

from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.formats.table import Table
from fedtrail.trajectories.options import ReadOptions


def settled_options(parts: Sequence[tuple[Table, ParsedPoints]], given: ReadOptions) -> ReadOptions:
    """The given options, and what the reader worked out alike for every kind of table."""
    first, *others = (_inferred(table, points).items() for table, points in parts)
    return given.over(ReadOptions(**dict(set(first).intersection(*others))))


def as_toml(options: ReadOptions) -> str:
    """The options as `--read-options` takes them."""
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"
        for name, value in options.given().items()
    ]
    return "\n".join(["# Reading options for fedtrail", *lines, ""])


def _inferred(table: Table, points: ParsedPoints) -> dict[str, Any]:
    """What a file states itself is left out, since the next file may state something else."""
    layout, times = points.layout, points.times
    if table.implied.x_column or table.implied.id_column:
        return {}

    def spelled(*names: str) -> str | None:
        plain = table.headed and not any("," in name for name in names)
        return ",".join(n if plain else str(layout.header.index(n) + 1) for n in names) or None

    found = layout.options.given() | {"crs": None, "time_column": spelled(*layout.time)}
    if len(layout.position) == 2:
        found["x_column"], found["y_column"] = map(spelled, layout.position)
    ids = [*layout.track, *filter(None, [layout.vehicle])]
    # Named ids alone tell tracks apart, which would lose a trip's vehicle or its recording.
    if not layout.recording and not (layout.track and layout.vehicle):
        found["id_column"] = spelled(*ids)
    if points.positions.assumed:
        found["units"] = "metres"
    if layout.options.decimal == "point":
        del found["decimal"]
    return (times.inferred if times else {}) | found
