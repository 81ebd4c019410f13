"""Simulated traffic: vehicles that follow each other along lanes, and stop when they must."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fedtrail.trajectories.arrays import Complexes, Floats, Indices
from fedtrail.trajectories.tracks import Tracks

_TICK = 0.2  # seconds
_LANE_WIDTH = 3.6  # metres
_STANDING_GAP = 7.0  # metres, nose to nose
_BRAKING = 2.0  # m/s², in comfort
_CORNERING = 2.5  # m/s²
_LONGEST_RUN = 3600.0  # seconds


@dataclass(frozen=True)
class Lane:
    """One lane and its traffic. Tracks are called `NAME-NUMBER`."""

    name: str
    corners: tuple[tuple[float, float], ...]  # metres; the lane rounds them off
    speed: float = 14.0  # m/s that drivers want, on average
    vehicles: int = 30
    headway: float = 5.0  # seconds between arrivals, on average
    rounding: float = 15.0  # metres
    # A red light or a blockage: (metres along the lane, from second, to second).
    closures: tuple[tuple[float, float, float], ...] = ()
    changing: float = 0.0  # share of the drivers who move one lane to the right
    spread: float = 0.15  # metres; the standard deviation of a driver's place in the lane


def drive(lanes: Sequence[Lane], *, rate: float = 10, noise: float = 0.03, seed: int = 0) -> Tracks:
    """The lanes' traffic, recorded at `rate` Hz with `noise` metres of error on each axis."""
    random = np.random.default_rng(seed)
    paths = [_path(lane) for lane in lanes]
    lane_of = np.repeat(np.arange(len(lanes)), [lane.vehicles for lane in lanes])
    history = _follow(lanes, paths, lane_of, random)
    ids, times, places = [], [], []
    for vehicle, number in enumerate(lane_of.tolist()):
        lane, path = lanes[number], paths[number]
        seen = np.flatnonzero((history[:, vehicle] > 0) & (history[:, vehicle] < len(path) - 1))
        if len(seen) < 2:
            continue
        time = np.arange(np.ceil(seen[0] * _TICK * rate), seen[-1] * _TICK * rate) / rate
        distance = np.interp(time, seen * _TICK, history[seen, vehicle])
        phase = distance / random.uniform(120, 300) + random.random()
        left = random.normal(0, lane.spread)
        left += random.uniform(0.05, 0.25) * np.sin(2 * np.pi * phase)
        if random.random() < lane.changing:
            start, length = random.uniform(0.1, 0.7) * len(path), random.uniform(3, 6) * lane.speed
            progress = np.clip((distance - start) / length, 0, 1)
            left -= _LANE_WIDTH * np.sin(progress * np.pi / 2) ** 2
        metres = np.arange(len(path))
        normal = 1j * np.interp(distance, metres, np.gradient(path))
        ids.append(f"{lane.name}-{vehicle - np.searchsorted(lane_of, number) + 1:02}")
        times.append(time)
        places.append(np.interp(distance, metres, path) + left * normal)
    place = np.concatenate(places)
    return Tracks(
        ids=tuple(ids),
        vehicles=tuple(ids),
        offsets=np.cumsum([0, *map(len, times)]),
        xy=np.column_stack([place.real, place.imag]) + random.normal(0, noise, (len(place), 2)),
        time=np.concatenate(times),
    )


def _path(lane: Lane) -> Complexes:
    """The lane's centre, a point every metre."""

    def by_metre(line: Complexes) -> Complexes:
        distance = np.concatenate([[0], np.cumsum(np.abs(np.diff(line)))])
        return np.interp(np.arange(distance[-1]), distance, line)

    straight = by_metre(np.array([complex(*corner) for corner in lane.corners]))
    return by_metre(gaussian_filter1d(straight, lane.rounding, mode="nearest"))


def _limits(path: Complexes) -> Floats:
    """The highest speed at each metre from which the bends ahead can be taken."""
    curvature = np.abs(np.gradient(np.gradient(path)))
    slowing = _BRAKING * np.arange(len(path))
    squared = _CORNERING / np.maximum(curvature, 1e-6) + slowing
    limits: Floats = np.sqrt(np.minimum.accumulate(squared[::-1])[::-1] - slowing)
    return limits


def _follow(
    lanes: Sequence[Lane], paths: Sequence[Complexes], lane_of: Indices, random: np.random.Generator
) -> Floats:
    """Metres along its lane, by tick and vehicle, under the intelligent driver model."""
    count, lengths = len(lane_of), np.array([len(path) for path in paths])
    limits = np.concatenate([_limits(path) for path in paths])
    first_metre, length = (np.cumsum(lengths) - lengths)[lane_of], lengths[lane_of]
    wanted = np.array([lane.speed for lane in lanes])[lane_of] * random.uniform(0.88, 1.12, count)
    power, mood = random.uniform(1.2, 2.4, count), random.uniform(0, 2 * np.pi, count)
    # Vehicles start out of sight, as far back as their arrival is late.
    spare = (random.exponential(max(lane.headway - 2, 0.1), lane.vehicles) for lane in lanes)
    gaps = (_STANDING_GAP + lane.speed * (1.5 + s) for lane, s in zip(lanes, spare, strict=True))
    position = -np.concatenate([np.cumsum(lane_gaps) for lane_gaps in gaps])
    speed, leads = wanted.copy(), np.diff(lane_of, prepend=-1) != 0
    closures = [(lane_of == n, *closed) for n, lane in enumerate(lanes) for closed in lane.closures]
    history = []
    for time in np.arange(0, _LONGEST_RUN, _TICK):
        history.append(position)
        if (position > length).all():
            break
        gap = np.where(leads, np.inf, np.roll(position, 1) - position)
        closing = speed - np.roll(speed, 1)
        for in_lane, line, start, end in closures:
            if start <= time < end:
                room = line - position + _STANDING_GAP
                # Whoever is too close to stop drives through.
                held = in_lane & (line - position > speed**2 / 8 - 1) & (room < gap)
                gap, closing = np.where(held, room, gap), np.where(held, speed, closing)
        limit = limits[first_metre + np.clip(position, 0, length - 1).astype(np.int64)]
        aim = np.minimum(wanted * (1 + 0.05 * np.sin(time / 4 + mood)), limit)
        safe = speed * (1.2 + closing / (2 * np.sqrt(power * _BRAKING)))
        crowding = (np.maximum(safe, 0) + 2) / np.maximum(gap - _STANDING_GAP + 2, 0.1)
        push = np.maximum(power * (1 - (speed / aim) ** 4 - crowding**2), -8)
        speed = np.maximum(speed + push * _TICK, 0)
        position = position + speed * _TICK
    return np.array(history)


_ROUTES = {
    "east": ((-300, -6), (300, -6)),
    "west": ((300, 6), (-300, 6)),
    "north": ((6, -300), (6, 300)),
    "south": ((-6, 300), (-6, -300)),
    "west-to-south": ((-300, -40), (-110, -60), (-60, -110), (-40, -300)),
    "east-to-north": ((300, 40), (110, 60), (60, 110), (40, 300)),
}
DEMO_ROUTES = len(_ROUTES)


def demo_areas(seed: int = 0) -> dict[str, Tracks]:
    """Three areas with the same `DEMO_ROUTES` routes but their own speeds, signals and sensors.

    A track is called `AREA-ROUTE-NUMBER`.
    """
    # m/s, seconds of red light, share who change lane, Hz, metres of noise
    areas = {
        "ring": (19.0, 0, 0.4, 10, 0.03),
        "town": (13.0, 30, 0.1, 5, 0.08),
        "suburb": (16.0, 15, 0.2, 4, 0.05),
    }
    traffic = {}
    for index, (area, (speed, red, changing, rate, noise)) in enumerate(areas.items()):
        lanes = []
        for number, (route, corners) in enumerate(_ROUTES.items()):
            starts = range(red * (number // 2), 400, 2 * red) if red and number < 4 else ()
            closures = tuple((275.0, start, start + red) for start in starts)
            lanes.append(Lane(f"{area}-{route}", corners, speed, 30, 6, 20, closures, changing))
        traffic[area] = drive(lanes, rate=rate, noise=noise, seed=3 * seed + index)
    return traffic
