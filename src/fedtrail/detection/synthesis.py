"""Anomalies written into whole tracks, to score a detector or to show one at work."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from fedtrail.detection.grid import TICK, times
from fedtrail.detection.labels import ANOMALIES, NAMES, Behaviour, point_labels
from fedtrail.detection.manoeuvres import ANOMALOUS, TYPICAL, Batch
from fedtrail.detection.sparsity import MAX_STEP
from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Complexes, Flags, Floats, as_complex
from fedtrail.trajectories.tracks import Tracks

_SHORTEST = 5.0  # seconds
_SLOWEST = 2.0  # m/s, from end to end
_OVERTIME = 60.0  # seconds that a track may be driven on for, until its anomaly is over


def with_anomalies(tracks: Tracks, share: float, seed: int) -> Tracks:
    """A copy in which `share` of the tracks have one typical anomaly each, the five in turn.

    `labels` marks the altered points. Tracks that are too short, slow or sparse stay as they are,
    and so do those that are labelled with an anomaly already. The copy has no reported speeds,
    which would contradict the altered positions.
    """
    if not 0 <= share <= 1:
        raise InputError(f"The share of altered tracks is {share}. Give one from 0 to 1.")
    random, time, place = np.random.default_rng(seed), times(tracks), as_complex(tracks.xy)
    given = np.full(len(time), NAMES[0]) if tracks.labels is None else tracks.labels
    spans = [tracks.span(track) for track in range(len(tracks))]
    parts = [(time[span], place[span], given[span]) for span in spans]
    labelled = point_labels(tracks)
    fit = [
        track
        for track, span in enumerate(spans)
        if not labelled[span].any() and _alterable(time[span], place[span])
    ]
    chosen = random.permutation(np.array(fit, int))[: round(share * len(tracks))]
    for turn, track in enumerate(chosen, start=seed):
        label, (when, where, _) = ANOMALIES[turn % len(ANOMALIES)], parts[track]
        when, where, during = _altered(when, where, label, random)
        parts[track] = when, where, np.where(during, NAMES[label], NAMES[0])
    if not parts:
        return tracks
    time, place, labels = (np.concatenate(part) for part in zip(*parts, strict=True))
    return replace(
        tracks,
        offsets=np.cumsum([0, *(len(when) for when, _, _ in parts)]),
        xy=np.column_stack([place.real, place.imag]),
        time=np.asarray(time, np.float64),
        labels=labels,
        speed=None,
    )


def _alterable(time: Floats, place: Complexes) -> bool:
    if len(time) < 2 or (duration := time[-1] - time[0]) < _SHORTEST:
        return False
    reach = np.abs(place - place[0]).max()
    return bool(np.diff(time).max() <= min(MAX_STEP) and reach > _SLOWEST * min(duration, 60))


def _altered(
    time: Floats, place: Complexes, label: Behaviour, random: Generator
) -> tuple[Floats, Complexes, Flags]:
    """Drive the same path, with the same noise, at other speeds or off to one side."""
    clock, duration = time - time[0], time[-1] - time[0]
    ticks = np.arange(0, duration + _OVERTIME, TICK)
    # The road is the smoothed path, continued straight at the pace of its last seconds.
    exit_velocity = (place[-1] - np.interp(duration - 3, clock, place)) / 3
    recorded = np.interp(ticks, clock, place) + np.maximum(ticks - duration, 0) * exit_velocity
    velocity = gaussian_filter1d(np.gradient(recorded, TICK), 1 / TICK, mode="nearest")
    # Adding back the smoothed remainder keeps the road from cutting corners.
    padded = np.pad(recorded, 16, "reflect", reflect_type="odd")
    road = gaussian_filter1d(padded, 0.6 / TICK)[16:-16]
    road += gaussian_filter1d(recorded - road, 0.6 / TICK)
    speed = np.abs(velocity)
    distance = np.cumsum(speed + 1e-6) * TICK

    lead = min(4.0, duration / 4)
    skip = round(lead / TICK)
    altered = ANOMALOUS[label](Batch(random, speed[None, skip:], duration - 2 * lead, TYPICAL))
    change, offset, during = (
        np.pad(row[0], (skip, 0))
        for row in (altered.speed - speed[skip:], altered.offset, altered.during)
    )
    if label in (Behaviour.LONG_STOP, Behaviour.REVERSE_DRIVING):
        # Brake during the lead-in too, or the speed would jump.
        change[:skip] = change[skip] * np.linspace(0, 1, skip)
    driven = distance + np.cumsum(change) * TICK
    heading = np.interp(driven, distance, velocity / np.maximum(speed, 1e-6))
    beyond = driven - np.clip(driven, distance[0], distance[-1])
    moved = np.interp(driven, distance, road) + (beyond + 1j * offset) * heading - road

    end = max(duration, ticks[during].max() + 3)
    step = np.median(np.diff(clock))
    extra = duration + step * np.arange(1, (end - duration) // step + 1)
    clock = np.concatenate([clock, extra])
    place = np.concatenate([place, place[-1] + (extra - duration) * exit_velocity])
    return (
        np.concatenate([time, time[0] + extra]),
        place + np.interp(clock, ticks, moved),
        np.interp(clock, ticks, during) > 0.5,
    )
