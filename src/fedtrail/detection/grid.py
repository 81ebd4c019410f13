"""Tracks resampled to one rate, whatever rate they were recorded at."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Complexes, Flags, Floats, Indices, as_complex
from fedtrail.trajectories.ranges import changes, joined_ranges
from fedtrail.trajectories.tracks import Tracks

TICK = 0.25  # seconds between samples
LONGEST_STEP = 5.5  # seconds; a longer silence ends a stretch
_SHORTEST_STRETCH = 2.0  # seconds
MAX_HOURS = 5_000  # of stretches in one file
_BATCH = 16_384  # samples; the network's layers then stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Grid:
    """Unbroken stretches of tracks, end to end, with a sample every `TICK`."""

    offsets: Indices  # Stretch i owns the samples `offsets[i]:offsets[i + 1]`, an even number.
    track: Indices  # one a stretch
    stretch: Indices  # one a sample, like the rest
    time: Floats
    position: Complexes
    velocity: Complexes  # over the tick that follows
    step: Floats  # seconds between the recorded points on either side, at least `TICK`
    point: Indices  # a recorded point at or just before the sample

    def batches(self) -> Iterator[tuple[Indices, Flags]]:
        """Stretches of like length as padded rows: their samples, and which are not padding."""
        sizes = np.diff(self.offsets)
        order = np.argsort(-sizes, kind="stable")
        while len(order):
            width = -(-int(sizes[order[0]]) // 16) * 16
            rows, order = np.split(order, [max(1, _BATCH // width)])
            size, columns = sizes[rows, None], np.arange(width)
            yield self.offsets[rows, None] + np.minimum(columns, size - 1), columns < size


def times(tracks: Tracks) -> Floats:
    """The time of each point, which detection cannot do without."""
    if tracks.time is None:
        raise InputError("The tracks have no times, which detection needs. Add a time column.")
    return tracks.time


def resample(tracks: Tracks) -> Grid:
    """Cut tracks at their silences, and resample every stretch that is long enough to judge."""
    time = times(tracks)
    breaks = np.ones(len(time) + 1, bool)
    breaks[1:-1] = np.diff(time) > LONGEST_STEP
    breaks[tracks.offsets] = True
    bounds = np.flatnonzero(breaks)
    usable = time[bounds[1:] - 1] - time[bounds[:-1]] >= _SHORTEST_STRETCH
    first, stop = bounds[:-1][usable], bounds[1:][usable]
    if not len(first):
        none, empty = np.zeros(0, np.int64), np.zeros(0)
        return Grid(np.zeros(1, np.int64), none, none, empty, empty + 0j, empty + 0j, empty, none)

    if (hours := (time[stop - 1] - time[first]).sum() / 3600) > MAX_HOURS:
        raise InputError(
            f"The tracks hold {hours:,.0f} hours of driving, and detection takes at most "
            f"{MAX_HOURS:,} at once. Split the file by day or by region."
        )

    # One clock runs through all stretches, so that one call interpolates them all.
    kept = joined_ranges(first, stop)
    slots = np.ceil(time[stop - 1] - time[first]) + 1
    zero = np.cumsum(slots) - slots
    clock = time[kept] - np.repeat(time[first], stop - first) + np.repeat(zero, stop - first)

    # Averaging the points of each tick keeps fast sampling's noise from aliasing.
    bins = np.flatnonzero(changes((clock / TICK + 0.01).astype(np.int64)))
    weight = 1 / np.diff(bins, append=len(clock))
    knots = np.add.reduceat(clock, bins) * weight
    places = np.add.reduceat(as_complex(tracks.xy)[kept], bins) * weight
    edges = np.searchsorted(knots, np.append(zero, np.inf) - TICK)
    begin, end = knots[edges[:-1]], knots[edges[1:] - 1]

    sizes = ((end - begin) / (2 * TICK) + 0.001).astype(np.int64) * 2
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    stretch = np.repeat(np.arange(len(sizes)), sizes)
    ticks = np.arange(offsets[-1]) * TICK + (begin - offsets[:-1] * TICK)[stretch]
    position = np.interp(ticks, knots, places)
    last = offsets[1:] - 1
    ahead = np.roll(position, -1)
    ahead[last] = np.interp(np.minimum(ticks[last] + TICK, end), knots, places)
    before = np.interp(ticks + TICK / 2, knots, np.arange(len(knots))).astype(np.int64)
    return Grid(
        offsets=offsets,
        track=np.searchsorted(tracks.offsets, first, side="right") - 1,
        stretch=stretch,
        time=ticks + (time[first] - zero)[stretch],
        position=position,
        velocity=((ahead - position) / TICK).astype(np.complex64),
        step=np.maximum(clock[bins[before + 1]] - clock[bins[before + 1] - 1], TICK),
        point=kept[bins[before]],
    )
