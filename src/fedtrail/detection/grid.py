"""Tracks resampled to one rate, whatever rate they were recorded at."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedtrail.detection.repairs import repeated_fixes, steady_times
from fedtrail.detection.reported_speed import path_at_reported_speed
from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Complexes, Flags, Floats, Indices, as_complex
from fedtrail.trajectories.ranges import changes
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
    """Cut tracks at their silences, and resample every stretch that is long enough to judge.

    A logger's faults are undone first. The velocity follows the tracks' speeds, if they have any.
    """
    time, place = times(tracks), as_complex(tracks.xy)
    kept, bounds = _stretches(time, place, tracks.offsets)
    if not len(kept):
        none, empty = np.zeros(0, np.int64), np.zeros(0)
        return Grid(np.zeros(1, np.int64), none, none, empty, empty + 0j, empty + 0j, empty, none)
    first, last = kept[bounds[:-1]], kept[bounds[1:] - 1]
    if (hours := (time[last] - time[first]).sum() / 3600) > MAX_HOURS:
        raise InputError(
            f"The tracks hold {hours:,.0f} hours of driving, and detection takes at most "
            f"{MAX_HOURS:,} at once. Split the file by day or by region."
        )

    # One clock runs through all stretches, so that one call interpolates them all.
    slots = np.ceil(time[last] - time[first]) + 1
    zero, counts, place = np.cumsum(slots) - slots, np.diff(bounds), place[kept]
    clock = time[kept] - np.repeat(time[first], counts) + np.repeat(zero, counts)
    clock = steady_times(clock, place, bounds)

    # Averaging the points of each tick keeps fast sampling's noise from aliasing.
    bins = np.flatnonzero(changes((clock / TICK + 0.01).astype(np.int64)))
    weight = 1 / np.diff(bins, append=len(clock))
    knots = np.add.reduceat(clock, bins) * weight
    places: Complexes = np.add.reduceat(place, bins)
    places *= weight
    edges = np.searchsorted(bins, bounds)
    begin, end = knots[edges[:-1]], knots[edges[1:] - 1]

    sizes = ((end - begin) / (2 * TICK) + 0.001).astype(np.int64) * 2
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    stretch = np.repeat(np.arange(len(sizes)), sizes)
    ticks = np.arange(offsets[-1]) * TICK + (begin - offsets[:-1] * TICK)[stretch]
    position = driven = np.interp(ticks, knots, places)
    if tracks.speed is not None:
        speed = np.add.reduceat(tracks.speed[kept], bins) * weight
        places = path_at_reported_speed(knots, places, speed, edges)
        driven = np.interp(ticks, knots, places)
    final = offsets[1:] - 1
    ahead = np.roll(driven, -1)
    ahead[final] = np.interp(np.minimum(ticks[final] + TICK, end), knots, places)
    before = np.interp(ticks + TICK / 2, knots, np.arange(len(knots))).astype(np.int64)
    return Grid(
        offsets=offsets,
        track=np.searchsorted(tracks.offsets, first, side="right") - 1,
        stretch=stretch,
        time=ticks + (time[first] - zero)[stretch],
        position=position,
        velocity=((ahead - driven) / TICK).astype(np.complex64),
        step=np.maximum(clock[bins[1:]] - clock[bins[1:] - 1], TICK)[before],
        point=kept[bins[before]],
    )


def _stretches(time: Floats, place: Complexes, offsets: Indices) -> tuple[Indices, Indices]:
    """The points that are worth resampling, and where among them each stretch starts and stops."""
    fresh = np.flatnonzero(~repeated_fixes(time, place, offsets))
    time = time[fresh]
    breaks = np.ones(len(time) + 1, bool)
    breaks[1:-1] = np.diff(time) > LONGEST_STEP
    breaks[np.searchsorted(fresh, offsets)] = True
    bounds = np.flatnonzero(breaks)
    usable = time[bounds[1:] - 1] - time[bounds[:-1]] >= _SHORTEST_STRETCH
    counts = np.diff(bounds)
    return fresh[np.repeat(usable, counts)], np.append(0, np.cumsum(counts[usable]))
