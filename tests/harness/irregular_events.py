"""A second generator of anomalies, for scoring only. It shares no code with training's.

Training lays waves and ramps over a speed. Here every event is a spline through random knots, so
no two swings have the same size or length, and some are half as strong again as is typical.
"""

from dataclasses import replace

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.signal import savgol_filter

from fedtrail.detection.labels import NAMES

_DT = 0.05
_SHORTEST = 18  # seconds


def with_irregular_events(tracks, share, seed):
    """A copy with events in `share` of the tracks, and each track's label as a number.

    One event in six of the reverse kind is a whole track driven against the traffic.
    """
    random = np.random.default_rng(seed)
    parts = [(tracks.time[s], tracks.xy[s] @ [1, 1j]) for s in map(tracks.span, range(len(tracks)))]
    fit = [
        number
        for number, (time, place) in enumerate(parts)
        if time[-1] - time[0] > _SHORTEST and abs(place[-1] - place[0]) > 4 * (time[-1] - time[0])
    ]
    truth = np.zeros(len(tracks), int)
    for turn, number in enumerate(random.permutation(fit)[: round(share * len(tracks))], seed):
        truth[number] = 1 + turn % 5
        parts[number] = _alter(*parts[number], NAMES[truth[number]], random)
    place = np.concatenate([place for _, place in parts])
    altered = replace(
        tracks,
        offsets=np.cumsum([0, *(len(time) for time, _ in parts)]),
        time=np.concatenate([time for time, _ in parts]),
        xy=np.column_stack([place.real, place.imag]),
        labels=None,
        speed=None,
    )
    return altered, truth


def _alter(time, place, name, random):
    if name == "reverse_driving" and random.random() < 1 / 6:
        return time, place[::-1]
    clock = np.arange(0, time[-1] - time[0], _DT)
    fine = np.interp(clock, time - time[0], place)
    road = savgol_filter(fine.real, 81, 1) + 1j * savgol_filter(fine.imag, 81, 1)
    heading = np.gradient(road)
    speed = np.abs(heading) / _DT
    start = random.uniform(2, max(clock[-1] - 16, 3))
    force = random.choice([1, 1, 1.5])

    def spline(steps, values):
        knots = start + np.cumsum([0, *steps])
        return lambda at: PchipInterpolator(knots, values)(np.clip(at, knots[0], knots[-1]))

    def swings(count, period, size):
        halves = random.uniform(*period, count * 2 + 1) / 2
        peaks = force * random.uniform(*size, count * 2) * (-1.0) ** np.arange(count * 2)
        return spline(halves, [0, *peaks * random.choice([-1, 1]), 0]), halves.sum()

    long = np.arange(0, clock[-1] + 90, _DT)
    base, left = np.interp(long, clock, speed), np.zeros(len(long))
    if name == "sudden_acceleration":
        length = random.uniform(2, 3)
        pushes = force * random.uniform(4.5, 7) * random.dirichlet([8] * 4) * length
        steps = [length / 4] * 4 + [random.uniform(0.5, 6), random.uniform(4, 12)]
        new = base + spline(steps, [0, *np.cumsum(pushes), pushes.sum() * 0.9, 0])(long)
    elif name == "frequent_shifting":
        wave, length = swings(random.integers(3, 6), (3, 5), (2, 3.5))
        new = np.maximum(base + wave(long), 0)
    elif name == "swerving":
        wave, length = swings(random.integers(2, 5), (2.5, 5), (0.7, 1.6))
        new, left = base, wave(long)
    else:
        backing = name == "reverse_driving"
        held = random.uniform(3, 8) if backing else random.uniform(25, 60)
        steps = [random.uniform(2, 6), held + backing, random.uniform(3, 8)]
        new, length = base * spline(steps, [1, 0, 0, 1])(long), sum(steps)
        if backing:
            speeds = force * random.uniform(1.5, 4, 3)
            new -= spline([steps[0], 0.5, held / 2, held / 2, 0.5], [0, 0, *speeds, 0])(long)

    distance, driven = np.cumsum(speed + 1e-9) * _DT, np.cumsum(new) * _DT
    over = max(np.searchsorted(np.maximum.accumulate(driven), distance[-1]) * _DT, start + length)
    step = np.median(np.diff(time))
    when = np.arange(0, min(over + 1, long[-1]), step)
    at = np.interp(when, long, driven)
    facing = np.interp(at, distance, heading / np.maximum(np.abs(heading), 1e-9))
    off_road = at - np.clip(at, distance[0], distance[-1]) + 1j * np.interp(when, long, left)
    # The recording's own jitter goes on, forwards and backwards, and calms when the car stands.
    jitter = np.interp(clock[-1] - np.abs(when % (2 * clock[-1]) - clock[-1]), clock, fine - road)
    jitter *= np.clip(np.abs(np.interp(when, long, new)) / 3, 0.05, 1)
    return time[0] + when, np.interp(at, distance, road) + off_road * facing + jitter
