"""Synthetic labelled scenes, unlike the public sets, to check that a default generalises."""

from dataclasses import replace

import numpy as np

from fedtrail.trajectories.tracks import Tracks


def drive(routes, sizes, *, seed, speed, step, wander, jitter, trim=0.05, waits=0.0, strays=0):
    """Tracks along `routes` (polylines) and their route numbers; strays are labelled -1.

    A track keeps its own side offset (`wander`), starts late and ends early by up to `trim` of
    the route, and with probability `waits` stands still somewhere, as at a red light.
    """
    rng = np.random.default_rng(seed)
    speeds = np.broadcast_to(speed, len(routes))
    corners = np.concatenate(routes)
    low, high = corners.min(axis=0), corners.max(axis=0)
    labels = rng.permutation(np.r_[np.repeat(np.arange(len(routes)), sizes), np.full(strays, -1)])
    paths = []
    for label in labels:
        route = np.asarray(routes[label] if label >= 0 else rng.uniform(low, high, (3, 2)), float)
        along = np.r_[0, np.cumsum(np.hypot(*np.diff(route, axis=0).T))]
        start, end = along[-1] * rng.uniform(0, trim), along[-1] * (1 - rng.uniform(0, trim))
        at = np.arange(start, end, speeds[label] * step * rng.lognormal(0, 0.15))
        if rng.random() < waits:
            where = rng.integers(len(at))
            at = np.insert(at, where, np.full(rng.integers(2 * len(at)), at[where]))
        path = np.column_stack([np.interp(at, along, axis) for axis in route.T])
        drift = np.linspace(*rng.normal(0, wander / 2, (2, 2)), len(at)) + rng.normal(0, wander, 2)
        paths.append(path + drift + rng.normal(0, jitter, path.shape))
    ids = tuple(map(str, range(len(paths))))
    offsets = np.r_[0, np.cumsum([len(path) for path in paths])]
    time = np.concatenate([step * np.arange(len(path), dtype=float) for path in paths])
    return Tracks(ids, ids, offsets, np.concatenate(paths), time), labels


def turned(route, degrees):
    angle = np.radians(degrees)
    return np.asarray(route) @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]


def arc(radius, start, end):
    angles = np.radians(np.linspace(start, end, 40))
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def junction(seed=0):
    """Four arms with signals: left, right and two straight lanes each; straight is commonest."""
    arm = [
        [(2, -80), (2, -5), (-5, 2), (-80, 2)],
        [(5.5, -80), (5.5, 80)],
        [(9, -80), (9, 80)],
        [(9, -80), (9, -13), (13, -9), (80, -9)],
    ]
    routes = [turned(route, 20 + 90 * side) for side in range(4) for route in arm]
    return drive(routes, [25, 70, 60, 35] * 4, seed=seed, speed=10, step=0.5, wander=0.35,
                 jitter=0.3, waits=0.4)  # fmt: skip


def roundabout(seed=0):
    """Twelve movements, from 8 to 150 vehicles each."""
    routes = [
        turned(np.r_[[(70, 3)], arc(18, 15, 90 * out - 15), turned([(70, -3)], 90 * out)], 90 * arm)
        for arm in range(4)
        for out in (1, 2, 3)
    ]
    sizes = [150, 90, 12, 40, 120, 8, 30, 60, 15, 20, 100, 10]
    return drive(routes, sizes, seed=seed, speed=7, step=0.5, wander=0.7, jitter=0.4, trim=0.12,
                 waits=0.3)  # fmt: skip


def motorway(seed=0):
    """Ten lanes of 3.6 m, 600 m long, at an angle; tracks start and end raggedly."""
    lanes = [[(-300, 3 + 3.6 * lane), (300, 3 + 3.6 * lane)] for lane in range(5)]
    routes = [turned(lane, heading) for heading in (37, 217) for lane in lanes]
    return drive(routes, [120, 100, 80, 60, 30] * 2, seed=seed, speed=25, step=0.5, wander=0.35,
                 jitter=0.3, trim=0.1)  # fmt: skip


def crowded(seed=0):
    """Six lanes of 3.6 m, and 8% of strays that wander far from them."""
    lanes = [[(-300, 3 + 3.6 * lane), (300, 3 + 3.6 * lane)] for lane in range(3)]
    routes = [turned(lane, heading) for heading in (52, 232) for lane in lanes]
    return drive(routes, [100, 80, 60] * 2, seed=seed, speed=25, step=0.5, wander=0.35,
                 jitter=0.3, trim=0.1, strays=40)  # fmt: skip


def bend(seed=0):
    """Six lanes around a bend of 70 degrees."""
    routes = [arc(200 + 3.6 * lane, 0, 70)[:: 1 if lane < 3 else -1] for lane in range(6)]
    return drive(routes, [80] * 6, seed=seed, speed=20, step=0.3, wander=0.35, jitter=0.3)


def speeds(seed=0):
    """Three lanes, each shared by a fast and a slow kind of traffic."""
    routes = [turned([(0, 4 * lane), (200, 4 * lane)], 110) for lane in range(3)] * 2
    return drive(routes, [70] * 6, seed=seed, speed=[18] * 3 + [6] * 3, step=0.5, wander=0.35,
                 jitter=0.3)  # fmt: skip


def ships(seed=0):
    """Ten wide routes between five ports, of very unequal use, and 4% of strays."""
    rng = np.random.default_rng(seed + 100)
    ports = rng.uniform(0, 80_000, (5, 2))
    pairs = [(0, 1), (1, 0), (0, 2), (2, 0), (0, 3), (3, 4), (4, 1), (2, 3), (0, 1), (4, 0)]
    routes = [[ports[a], (ports[a] + ports[b]) / 2 + rng.normal(0, 8000, 2), ports[b]]
              for a, b in pairs]  # fmt: skip
    return drive(routes, [200, 150, 80, 60, 40, 30, 25, 20, 50, 12], seed=seed, speed=7, step=180,
                 wander=600, jitter=30, waits=0.1, strays=28)  # fmt: skip


def city(seed=0):
    """Twenty routes on a street grid that share their ends, sampled every 30 s; 5% of strays."""
    rng = np.random.default_rng(seed + 200)
    places = 400.0 * np.column_stack([rng.choice(25, 6, replace=False) for _ in range(2)])
    trips = [(a, b, way) for a in range(6) for b in range(6) if a != b for way in (0, 1)]
    routes = [
        [places[a], np.where([way, 1 - way], places[a], places[b]), places[b]]
        for a, b, way in rng.permutation(trips)[:20]
    ]
    return drive(routes, (160 / np.arange(1, 21) ** 0.8).astype(int), seed=seed, speed=8, step=30,
                 wander=10, jitter=15, waits=0.3, strays=38)  # fmt: skip


def walkers(seed=0):
    """A few dozen people between the doors of a hall, loosely, with pauses."""
    doors = np.array([(0, 2), (0, 14), (12, 20), (30, 12), (22, 0)], float)
    pairs = [(0, 3), (3, 0), (1, 3), (2, 4), (4, 2), (0, 2), (1, 4)]
    return drive([doors[list(pair)] for pair in pairs], [25, 20, 12, 9, 6, 5, 4], seed=seed,
                 speed=1.3, step=0.1, wander=0.7, jitter=0.08, trim=0.12, waits=0.4)  # fmt: skip


SCENES = {
    scene.__name__: scene
    for scene in (junction, roundabout, motorway, crowded, bend, speeds, ships, city, walkers)
}


def damaged(tracks, seed, kind="piece", share=0.5):
    """The tracks with `share` of them damaged, and which those are.

    A "piece" keeps 50–80% of a track's points, from anywhere in it. An "end" keeps as many from
    its start or up to its end. A "gap" loses 20–50% of them from the middle.
    """
    rng = np.random.default_rng([seed, 1])  # Not the scene's own stream, which drew its routes.
    hit = rng.permutation(len(tracks)) < share * len(tracks)
    kept = np.ones(len(tracks.xy), bool)
    for track in np.flatnonzero(hit):
        own = kept[tracks.span(track)]
        count = max(2, round(len(own) * rng.uniform(0.5, 0.8)))
        lost = len(own) - count
        if kind == "gap":
            start = rng.integers(1, count)
            own[start : start + lost] = False
        else:
            start = rng.integers(lost + 1) if kind == "piece" else rng.choice([0, lost])
            own[:start] = own[start + count :] = False
    offsets = np.r_[0, kept.cumsum()][tracks.offsets]
    time = None if tracks.time is None else tracks.time[kept]
    return replace(tracks, offsets=offsets, xy=tracks.xy[kept], time=time), hit


STRAYS = ("corner", "line", "walk", "turned")


def with_strays(tracks, truth, seed, kind, share=0.05):
    """The tracks and their routes, followed by made-up strays, which are labelled -1.

    A "corner" joins three random places in the scene, and a "line" two. A "walk" wanders off from
    a point of a real track. "turned" is a real track, turned about its middle by 30° to 150°.
    """
    rng = np.random.default_rng([seed, 2])
    low, high = tracks.xy.min(axis=0), tracks.xy.max(axis=0)
    paths, times = [], []
    for model in rng.choice(len(tracks), round(share * len(tracks))):
        real = tracks.xy[tracks.span(model)]
        if kind == "turned":
            angle = rng.choice([-1, 1]) * rng.uniform(30, 150)
            path = turned(real - real.mean(axis=0), angle) + real.mean(axis=0)
        elif kind == "walk":
            turns = rng.normal(0, 1.5 / np.sqrt(len(real)), len(real))
            headings = rng.uniform(0, 2 * np.pi) + turns.cumsum()
            steps = np.column_stack([np.cos(headings), np.sin(headings)]) / len(real)
            path = rng.choice(real) + steps.cumsum(axis=0) * np.hypot(*np.ptp(real, axis=0))
        else:
            corners = rng.uniform(low, high, (3 if kind == "corner" else 2, 2))
            at = np.linspace(0, len(corners) - 1, len(real))
            path = np.column_stack([np.interp(at, range(len(corners)), c) for c in corners.T])
        paths.append(path)
        times += [] if tracks.time is None else [tracks.time[tracks.span(model)]]
    ids = tuple(f"stray {number}" for number in range(len(paths)))
    return replace(
        tracks,
        ids=tracks.ids + ids,
        vehicles=tracks.vehicles + ids,
        offsets=np.r_[tracks.offsets, len(tracks.xy) + np.cumsum([len(path) for path in paths])],
        xy=np.concatenate([tracks.xy, *paths]),
        time=np.concatenate([tracks.time, *times]) if times else None,
    ), np.r_[truth, np.full(len(paths), -1)]
