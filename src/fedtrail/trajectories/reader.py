"""One reader for every command and for the API."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.options import ReadOptions
from fedtrail.trajectories.projection import centre, to_metres
from fedtrail.trajectories.tracks import Clock, Tracks

Source = Any


@dataclass(frozen=True)
class Inspection:
    """How a source was read."""

    rows: int
    tracks: Tracks


def read(source: Source, options: ReadOptions | None = None, *, need_time: bool = False) -> Tracks:
    """The tracks in a file, a folder or a data frame."""
    tracks = source if isinstance(source, Tracks) else inspect(source, options).tracks
    if need_time and tracks.time is None:
        raise InputError(f"{source} has no time column. Name it with --time-column.")
    return tracks


def inspect(source: Source, options: ReadOptions | None = None) -> Inspection:
    """Read a source, and say how."""
    table = (
        source
        if isinstance(source, pl.DataFrame)
        else pl.read_csv(Path(source), infer_schema=False)
    )
    origin, clock = None, Clock()
    if "Vehicle_ID" in table.columns:
        table = table.select(
            track_id="Vehicle_ID",
            time=pl.col("Global_Time").cast(float) / 1000,
            x=pl.col("Local_X").cast(float) * 0.3048,
            y=pl.col("Local_Y").cast(float) * 0.3048,
        )
    elif "track_id" not in table.columns:
        table = table.select(
            track_id=pl.nth(0),
            time=pl.nth(1).str.to_datetime().dt.epoch("ms") / 1000,
            x=pl.nth(2),
            y=pl.nth(3),
        )
        clock = Clock(None)
    rows = len(table)
    table = table.with_columns(pl.col("track_id").cast(str), pl.col("^(x|y|time)$").cast(float))
    timed = "time" in table.columns
    table = table.with_row_index().with_columns(pl.col("index").min().over("track_id"))
    table = table.sort(["index", "time"] if timed else "index", maintain_order=True)
    if timed:
        table = table.unique(["index", "time"], keep="first", maintain_order=True)
    runs = table["track_id"].rle().struct.unnest()
    xy = table.select("x", "y").to_numpy(order="c")
    if clock.per_second is None:
        origin = centre(xy)
        xy = to_metres(xy, origin)
    ids = tuple(runs["value"])
    offsets = np.concatenate([[0], np.cumsum(runs["len"].to_numpy(), dtype=np.int64)])
    labels = (
        table["label"].fill_null("").to_numpy().astype(str) if "label" in table.columns else None
    )
    time = table["time"].to_numpy() if timed else None
    return Inspection(rows, Tracks(ids, ids, offsets, xy, time, labels, origin, None, clock))
