"""Cutting a vehicle's day into trips: at rests, at gaps in the record, and where it turns back."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Complexes, Floats, as_complex
from fedtrail.trajectories.tracks import Tracks

log = logging.getLogger(__name__)

_DAY = 2 * 3600.0  # seconds; a shorter track is taken to be one trip already
_REST, _REST_RADIUS = 300.0, 100.0  # seconds, metres
_GAP, _GAP_STEPS = 600.0, 5  # A gap is longer than both: seconds, and usual steps.
_SHORTEST = 300.0  # metres from start to end
_RETREAT = 0.75  # A trip ended at its furthest point once the vehicle is back within this share.


def into_trips(tracks: Tracks, split: bool | None = None) -> Tracks:
    """The trips in `tracks`; with `split` None, only if the tracks look like whole days.

    A track with several trips gives `ID#1`, `ID#2` and so on, which keep its vehicle. A track
    with one trip keeps its id, and one with none stays whole, so no id is lost.
    """
    if split and tracks.time is None:
        raise InputError("Splitting into trips needs times. Name the column with --time-column.")
    if tracks.time is None or not (_are_days(tracks, tracks.time) if split is None else split):
        return tracks
    places = as_complex(tracks.xy)
    mark = "#"
    while any(mark in name for name in tracks.ids):
        mark += "#"
    ids: list[str] = []
    pieces: list[tuple[int, int, int]] = []
    for track, name in enumerate(tracks.ids):
        span = tracks.span(track)
        trips = list(_trips(places[span], tracks.time[span])) or [(0, span.stop - span.start)]
        ids += [f"{name}{mark}{n + 1}" for n in range(len(trips))] if trips[1:] else [name]
        pieces += [(track, span.start + start, span.start + stop) for start, stop in trips]
    log.info("Split %s tracks into %s trips.", f"{len(tracks):,}", f"{len(ids):,}")
    return replace(tracks.cut(*np.array(pieces, np.int64).T), ids=tuple(ids))


def _are_days(tracks: Tracks, time: Floats) -> bool:
    """Whether most tracks last hours and double back. A long voyage does only the first."""
    first, last = tracks.offsets[:-1], tracks.offsets[1:] - 1
    long = np.flatnonzero(time[last] - time[first] >= _DAY)
    points = np.diff(tracks.offsets)
    if 2 * points[long].sum() <= points.sum():
        return False
    votes = 0
    for track in long[:: max(1, len(long) // 200)]:
        places = as_complex(tracks.xy[tracks.span(track)])
        legs = [abs(places[b - 1] - places[a]) for a, b in _legs(places, 0, len(places))]
        if legs:  # A vehicle that stays parked says nothing either way.
            votes += len(places) if sum(legs) > 2 * abs(places[-1] - places[0]) else -len(places)
    return votes > 0


def _trips(places: Complexes, time: Floats) -> Iterator[tuple[int, int]]:
    if len(time) < 2:
        return
    steps = np.diff(time)
    paused = steps > max(_GAP, _GAP_STEPS * float(np.median(steps)))
    starts = np.flatnonzero(time + _REST <= time[-1])
    ends = np.searchsorted(time, time[starts] + _REST).clip(max=len(time) - 1)
    rests = np.ones(len(starts), bool)
    for later in ends, (starts + ends) // 2:
        rests &= np.abs(places[later] - places[starts]) < _REST_RADIUS
    begun, ended = (np.bincount(at[rests], minlength=len(time)) for at in (starts, ends))
    paused |= np.cumsum(begun - ended)[:-1] > 0
    edges = np.flatnonzero(np.diff(np.r_[True, paused, True]))
    for start, end in edges.reshape(-1, 2).tolist():
        yield from _legs(places, start, end + 1)


def _legs(places: Complexes, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Spans of `start:stop` that each lead away from their first point."""
    window = 64  # Looking only as far as needed keeps the work linear in the track's length.
    while start < stop - 1:
        away = np.abs(places[start : min(stop, start + window)] - places[start])
        furthest = np.maximum.accumulate(away)
        back = np.flatnonzero((away < _RETREAT * furthest) & (away < furthest - _SHORTEST))
        if len(back) == 0 and start + window < stop:
            window *= 4
            continue
        end = int(away[: back[0]].argmax()) if len(back) else len(away) - 1
        if away[end] >= _SHORTEST:
            yield start, start + end + 1
        start, window = start + end, 64
