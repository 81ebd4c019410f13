"""Long drives as a phone logs them, for scoring only. It shares no code with training's sensors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fedtrail.trajectories.tracks import Tracks

_DT = 0.1
_SECONDS = 900  # of a trip
_APART = 50_000  # metres between trips, so that none is another's traffic
_EVENT_EVERY = 100  # seconds


@dataclass(frozen=True)
class Faults:
    """What is wrong with the phones. The defaults are all faults at once."""

    clock: float = 0.05  # seconds of jitter in the time stamps
    repeats: float = 0.01  # the share of fixes that are written again, up to three times
    surges: float = 20  # an hour, of 4 to 25 m along the road
    noise: float = 0.4  # metres of white error in the worst phone; each also drifts by 2.5 m


def phone_trips(hours, seed, *, events=False, faults=None, speed=False):
    """Trips logged at 1 Hz, and their events as (track, label, start, end).

    With `events`, strong accelerations and reversals take turns. With `speed`, the tracks hold the
    receiver's own speed, which is a little late and noisy, and now and then missing.
    """
    random, truth, logs = np.random.default_rng(seed), [], []
    time = np.arange(0, _SECONDS, _DT)
    ids = tuple(f"trip{number}" for number in range(round(hours * 3600 / _SECONDS)))
    for number, name in enumerate(ids):
        pace, own = _drive(random, events)
        truth += [(name, *event) for event in own]
        place = _road(pace, random) + number * _APART
        logs.append(_log(time, place, np.abs(pace), faults or Faults(), random))
    stamps, place, reported = map(np.concatenate, zip(*logs, strict=True))
    offsets = np.cumsum([0, *(len(log[0]) for log in logs)])
    tracks = Tracks(ids, ids, offsets, np.column_stack([place.real, place.imag]), stamps)
    return (replace(tracks, speed=reported) if speed else tracks), truth


def share_found(truth, alerts, label):
    """The share of the true events with this label that an alert with it overlaps."""
    rows = alerts.filter(label=label).select("track_id", "start", "end").rows()
    return np.mean(
        [
            any(track == name and start < last and first < end for track, start, end in rows)
            for name, kind, first, last in truth
            if kind == label
        ]
    )


def _drive(random, with_events):
    """The speed of a trip through town, or on a country road or a motorway, and its events."""
    times, speeds, events = [0.0], [random.uniform(8, 30)], []
    limit = random.choice([14, 25, 33])

    def change(to, rate, hold):
        arrival = times[-1] + max(abs(to - speeds[-1]) / rate, _DT)
        times.extend([arrival, arrival + hold])
        speeds.extend([to, to])

    while times[-1] < _SECONDS:
        if with_events and (len(events) + 0.5) * _EVENT_EVERY < times[-1] < _SECONDS - 40:
            if len(events) % 2:
                change(0, random.uniform(2, 4), random.uniform(0.5, 3))
                start = times[-1]
                change(-random.uniform(3, 5), 3, random.uniform(4, 8))
                change(0, 3, random.uniform(0.5, 3))
                events.append(("reverse_driving", start, times[-2]))
            else:
                change(min(speeds[-1], 22), 1.5, 3)
                start, rate = times[-1], random.uniform(5.5, 8)
                change(speeds[-1] + rate * random.uniform(2.5, 3.5), rate, random.uniform(0.1, 8))
                events.append(("sudden_acceleration", start, times[-2]))
        stops = random.random() < 0.1
        aim = 0 if stops else limit * random.uniform(0.6, 1.1)
        rate = random.uniform(0.5, 2.6) if aim > speeds[-1] else random.uniform(0.7, 4)
        change(aim, rate, random.uniform(2, 25))
    pace = gaussian_filter1d(np.interp(np.arange(0, _SECONDS, _DT), times, speeds), 3)
    return pace * (1 + 0.015 * _wander(len(pace), 2 / _DT, random)), events


def _road(pace, random):
    """Positions along a winding road, with a lane change every minute or so."""
    sideways = 0.8 * _wander(len(pace), 3 / _DT, random)  # m/s²
    heading = np.exp(1j * np.cumsum(sideways * pace / (pace**2 + 25)) * _DT)
    lane = np.cumsum((random.random(len(pace)) < _DT / 60) & (pace > 8)) % 2
    return np.cumsum(pace * heading) * _DT + 3.5j * heading * gaussian_filter1d(1.0 * lane, 12)


def _wander(count, smoothness, random):
    """A smooth random signal with a standard deviation of about 1."""
    signal = gaussian_filter1d(random.normal(size=count), smoothness, mode="wrap")
    return signal * np.sqrt(2 * np.sqrt(np.pi) * smoothness)


def _log(time, place, pace, faults, random):
    """One phone's time stamps, positions and speeds."""
    seconds = np.arange(time[0], time[-1], 1.0)
    count = len(seconds)
    fixes = np.interp(seconds, time, place)
    speed = np.abs(
        np.interp(seconds - random.uniform(0, 1), time, pace) + random.normal(0, 0.2, count)
    )
    speed[random.random(count) < 0.01] = np.nan

    ahead = np.gradient(fixes)
    ahead /= np.maximum(np.abs(ahead), 1e-9)
    for start in seconds[random.random(count) < faults.surges / 3600]:
        build, hold = random.uniform(1, 4), random.choice([0, random.uniform(0, 10)])
        recover = random.choice([1, 2, 4, 30])
        knots = start + np.cumsum([0, build, hold, recover])
        size = random.uniform(4, 25) * random.choice([-1, 1]) * np.exp(0.15j * random.normal())
        # A standing phone's error has no road to follow, and is smaller.
        size *= ahead[int(start - seconds[0])] * min(1, 0.2 + np.interp(start, time, pace) / 10)
        fixes += size * np.interp(seconds, knots, [0, 1, 1, 0])
    drift = 2.5 * (_wander(count, 20, random) + 1j * _wander(count, 20, random))
    noise = random.normal(0, faults.noise * random.uniform(0.2, 1), (count, 2)) @ [1, 1j]
    fixes += drift + noise

    shown = np.arange(count)
    for first in np.flatnonzero(random.random(count) < faults.repeats):
        shown[first : first + random.choice([2, 2, 2, 3, 4])] = shown[first]
    if faults.repeats and random.random() < 0.5:  # The log opens with its first fix twice.
        shown = np.append(0, shown[:-1])
    stamps = seconds + np.clip(random.normal(0, faults.clock, count), -0.45, 0.45)
    return stamps, fixes[shown], speed[shown]
