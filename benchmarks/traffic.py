"""Synthetic trajectory files for the commands to read."""

import numpy as np
import polars as pl

from fedtrail.trajectories.traffic import demo_areas

_AN_HOUR = 3600


def write_areas(folder, copies=1, every=1):
    """A CSV file for each of the demo's areas. Copies are an hour apart, with their own noise."""
    random, files = np.random.default_rng(0), {}
    for name, tracks in demo_areas().items():
        tracks = tracks.take(range(0, len(tracks), every))
        ids = pl.Series(tracks.ids).gather(np.repeat(range(len(tracks)), np.diff(tracks.offsets)))
        parts = []
        for copy in range(copies):
            x, y = (tracks.xy + random.normal(0, 0.02, tracks.xy.shape)).T
            time = tracks.time + copy * _AN_HOUR
            parts.append(pl.DataFrame({"id": ids + f"-{copy}", "time": time, "x": x, "y": y}))
        files[name] = folder / f"{name}.csv"
        pl.concat(parts).write_csv(files[name], float_precision=3)
    return files


def area_options(files):
    return [f"--area={name}={file}" for name, file in files.items()]


def rows_in(*files):
    return sum(pl.scan_csv(file).select(pl.len()).collect().item() for file in files)
