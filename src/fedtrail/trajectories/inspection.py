"""How a source was read, in figures and in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedtrail.support.text import printable
from fedtrail.trajectories.columns.points import ParsedPoints
from fedtrail.trajectories.export import times_as_read
from fedtrail.trajectories.formats.table import PART, Table
from fedtrail.trajectories.options import ReadOptions, as_arguments
from fedtrail.trajectories.projection import scale_factor
from fedtrail.trajectories.tracks import Tracks


@dataclass(frozen=True)
class Inspection:
    """The tracks in a source, and an account of every row.

    Attributes:
        tracks: What `read` would return.
        rows: The source's rows, without headers and blank rows.
        dropped: How many rows or points were dropped, by reason.
        reading: What was taken as the format, the id, the time and the position.
        warnings: What the user should know before trusting results.
        options: The options that were given, and those that the reader worked out. With them,
            other files of the same kind are read in the same way.
    """

    tracks: Tracks
    rows: int
    dropped: Mapping[str, int]
    reading: Mapping[str, str]
    warnings: tuple[str, ...]
    options: ReadOptions

    @property
    def points(self) -> int:
        """The points that were kept."""
        return len(self.tracks.xy)

    @property
    def length_m(self) -> float | None:
        """`length`, or None if that is in pixels."""
        return None if self.tracks.in_pixels else self.length

    @property
    def length(self) -> float:
        """The distance from each point to the next, summed: metres on the ground, or pixels."""
        xy = self.tracks.xy
        steps = np.sqrt(np.diff(xy[:, 0]) ** 2 + np.diff(xy[:, 1]) ** 2)
        steps[self.tracks.offsets[1:-1] - 1] = 0
        if self.tracks.origin:
            scale = scale_factor(xy)
            steps /= np.sqrt(scale[:-1] * scale[1:])
        return float(steps.sum())

    @property
    def duration_s(self) -> float | None:
        """The time from each track's first point to its last, summed; None without times."""
        time, offsets = self.tracks.time, self.tracks.offsets
        return None if time is None else float((time[offsets[1:] - 1] - time[offsets[:-1]]).sum())

    def summary(self) -> dict[str, object]:
        """What `fedtrail inspect --json` prints."""
        length, duration = round(self.length, 3), self.duration_s
        return {
            "rows": self.rows,
            "points": self.points,
            "tracks": len(self.tracks),
            "dropped": dict(self.dropped),
            "length_m": length,
            "duration_s": None if duration is None else round(duration, 3),
        } | ({"length_m": None, "length_px": length} if self.tracks.in_pixels else {})

    def facts(self) -> dict[str, str]:
        """What `fedtrail inspect` prints: the reading, and figures that would show a wrong one."""
        tracks, length, duration = self.tracks, self.length, self.duration_s
        dropped = ", ".join(f"{count:,} ({reason})" for reason, count in self.dropped.items())
        examples = ", ".join(name[:40] for name in tracks.ids[:3])
        examples += ", …" if len(tracks) > 3 else ""
        facts = {
            "rows": f"{self.rows:,}",
            "points": f"{self.points:,}",
            "dropped": dropped or "none",
            "tracks": f"{len(tracks):,} ({examples})",
            "length": f"{length / 1000:,.1f} km" if length >= 10_000 else f"{length:,.1f} m",
        }
        if tracks.time is not None and duration:
            steps = np.delete(np.diff(tracks.time), tracks.offsets[1:-1] - 1)
            first, last = times_as_read(tracks, [tracks.time.min(), tracks.time.max()])
            facts["duration"] = f"{duration:,.1f} s in all, from {first} to {last}"
            facts["step"] = f"{np.median(steps[:: max(1, len(steps) // 100_000)]):.4g} s (median)"
            facts["speed"] = f"{3.6 * length / duration:,.1f} km/h (mean)"
        if tracks.in_pixels:
            facts["length"] = f"{length:,.0f} pixels"
            facts["speed"] = f"{length / duration:,.1f} pixels a second (mean)" if duration else ""
        facts["options"] = as_arguments(self.options)
        facts = {fact: value for fact, value in facts.items() if value}
        return {fact: printable(value) for fact, value in {**self.reading, **facts}.items()}


def describe(parts: Sequence[tuple[Table, ParsedPoints]], files: int) -> dict[str, str]:
    """What each table's columns were taken to mean."""
    said: dict[str, dict[str, None]] = {}
    for table, points in parts:
        layout, times = points.layout, points.times
        units = layout.options.crs or points.positions.units
        track = layout.track or ((layout.vehicle,) if layout.vehicle else ())
        time_columns = ", ".join(layout.time) or "row order"
        assumed = "taken as " if points.positions.assumed else ""
        facts = {
            "format": table.format + (f", as {layout.export}" if layout.export else ""),
            "files": f"{files:,}" if files > 1 else None,
            "id": ", ".join(track) or "none",
            "vehicle": layout.vehicle if layout.track else None,
            "recording": ", ".join(layout.recording),
            "time": f"{time_columns} ({times.meaning})" if times else "none",
            "order": layout.frame if not times else None,
            "position": f"{', '.join(layout.position)} ({assumed}{units})",
            "label": layout.label,
            "speeds": layout.speed,
        }
        for fact, value in facts.items():
            if value:
                said.setdefault(fact, {})[value] = None
    return {fact: "; ".join(list(values)[:5]) for fact, values in said.items()}


def warnings_about(
    tracks: Tracks, parts: Sequence[ParsedPoints], dropped: Mapping[str, int]
) -> list[str]:
    """What the user should know before trusting results."""
    warnings = []
    if not all(p.layout.options.id_column or {"name", PART} & set(p.frame.columns) for p in parts):
        warnings.append("There is no id column, so each file is one track. See --id-column.")
    if dropped.get("repeated time", 0) > len(tracks.xy) / 2:
        warnings.append("Many rows repeat a time. The times may have lost their last digits.")
    ids = pl.Series(tracks.ids)
    looks = ids.str.to_lowercase().str.replace_all(r"^0+|\.0?$|\s", "")
    if len(shared := looks.filter(looks.is_duplicated())):
        pair = " and ".join(repr(name[:40]) for name in ids.filter(looks == shared[0])[:2])
        warnings.append(printable(f"The ids {pair} look alike, but are read as two tracks."))
    if tracks.origin:
        sample = scale_factor(tracks.xy[:: max(1, len(tracks.xy) // 10_000)])
        if (worst := float(np.percentile(sample, 99)) - 1) > 0.03:
            warnings.append(
                f"The tracks span thousands of kilometres, so speeds at the edge come out up to "
                f"{worst:.0%} too high. Read each region apart."
            )
    return warnings
