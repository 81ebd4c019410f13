"""Deciding which points are one track, putting them in order, and naming the tracks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fedtrail.trajectories.arrays import Floats, Indices
from fedtrail.trajectories.assembly.jumps import MAX_SPEED, SLACK, OrderedPoints, leaps
from fedtrail.trajectories.formats.table import FILE, PART


def codes(frame: pl.DataFrame) -> Indices:
    """A number for each distinct row, counted in order of first appearance."""
    changes = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()), pl.int_range(pl.len()) == 0)
    starts = frame.select(changes.arg_true()).to_series()
    runs = frame[starts]
    distinct = runs.unique(maintain_order=True).with_row_index("\0code")
    coded = runs.join(
        distinct, on=frame.columns, how="left", nulls_equal=True, maintain_order="left"
    )
    sizes = np.diff(np.append(starts.to_numpy(), len(frame))).astype(np.int64)
    return np.repeat(np.asarray(coded["\0code"], dtype=np.int64), sizes)


def files_are_recordings(frame: pl.DataFrame, clock: str | None, dated: bool) -> bool:
    """Whether an id in two files is two vehicles, as when each file's clock starts at zero.

    `clock` is the column that orders the points, if there is one.
    """
    if dated or frame[FILE].min() == frame[FILE].max():
        return False
    ends = {"first": pl.col(clock).min(), "last": pl.col(clock).max()} if clock else {}
    pieces = frame.group_by("name", FILE).agg(**ends)
    shared = len(pieces) - pieces["name"].n_unique()
    if not clock or not shared:
        return bool(shared)
    overlap = pl.col("first") < pl.col("last").shift()
    files = pieces.group_by(FILE).agg(pl.col("first").min(), pl.col("last").max()).sort("first")
    # One recording cut into files shares an id at each cut, or has no moment in two files.
    own = pieces.sort("first").select(overlap.over("name").any()).item()
    return bool(own or (shared >= len(files) and files.select(overlap.any()).item()))


def sort_order(*keys: Indices | Floats) -> Indices:
    """The stable order by several keys; polars sorts on all cores, which NumPy does not."""
    frame = pl.DataFrame({str(index): key for index, key in enumerate(keys)})
    order = frame.select(pl.arg_sort_by(frame.columns, maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)


def reuses(points: OrderedPoints, order: Indices) -> Indices:
    """For each point, how often its id has started again as another vehicle.

    Points are in the file's order within each track, and `order` sorts them by time. An id is
    reused if its rows form a few rising runs that, merged by time, keep leaping between places.
    """
    track = points.track
    run = count_within(track, points.seconds < 0)
    sizes = np.bincount(track)
    few = 3 * (run[np.cumsum(sizes) - 1] + 1) <= sizes
    if not (few[track] & (run > 0)).any():
        return np.zeros_like(run)
    merged = points.take(order)
    switches = np.flatnonzero((np.diff(run[order]) != 0) & np.isfinite(merged.seconds))
    seconds = merged.seconds[switches]
    apart = merged.metres[switches] > np.where(seconds > 0, SLACK + MAX_SPEED * seconds, SLACK / 8)
    total = np.bincount(track[switches], minlength=len(sizes))
    torn = np.bincount(track[switches[apart]], minlength=len(sizes))
    return np.where((few & (torn >= 3) & (3 * torn > total))[track], run, 0)


def share_in_two_places(points: OrderedPoints, *, named: bool) -> float:
    """The share of steps that put a track in two places at once.

    With no id, any doubt counts. With one, a clock that is coarser than the fixes does not.
    """
    at_once = points.metres[points.seconds == 0]
    if named:
        tick = points.seconds[points.seconds > 0].min(initial=60)
        torn = int(np.count_nonzero(at_once > SLACK + MAX_SPEED * tick))
    else:
        torn = max(int(np.count_nonzero(at_once)), len(leaps(points, None)[0]))
    return torn / len(points.seconds) if torn > 4 else 0.0


def track_ids(firsts: pl.DataFrame, files: Sequence[str]) -> tuple[str, ...]:
    """Each track's own id, qualified only if several tracks have it. `firsts` has a row a track."""
    rows = firsts.with_columns(pl.Series(files).gather(firsts[FILE]).alias(FILE))
    ids: list[str] = rows["name"].to_list()
    taken = {name for name, count in Counter(ids).items() if count == 1}
    shared = rows.with_row_index("track").filter(pl.col("name").is_duplicated())
    qualifiers = [name for name in ("recording", "vehicle", FILE) if name in rows.columns]
    namesakes: dict[str, list[dict[str, Any]]] = {}
    for row in shared.drop(PART, strict=False).iter_rows(named=True):
        namesakes.setdefault(row["name"], []).append(row)
    for name, group in namesakes.items():
        telling = next(
            (q for q in qualifiers if len({row[q] for row in group} - {None}) == len(group)), None
        )
        for number, row in enumerate(group, 1):
            qualified = f"{name}@{row[telling]}" if telling else f"{name}#{number}"
            while qualified in taken:
                qualified += "'"
            taken.add(qualified)
            ids[row["track"]] = qualified
    return tuple(ids)


def count_within(track: Indices, steps: np.ndarray) -> Indices:
    """For each point, the marked steps before it in its track."""
    count = np.concatenate([[0], np.cumsum(steps)])
    sizes = np.bincount(track)
    within: Indices = count - np.repeat(count[np.cumsum(sizes) - sizes], sizes)
    return within
