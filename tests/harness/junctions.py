"""Wide junctions whose drivers spread across their lanes, as a drone films them."""

from dataclasses import replace

import numpy as np

from fedtrail.trajectories.traffic import Lane, drive

_WIDTH = 3.5  # metres, of a lane


def junction(seed, *, lanes=3, median=0.0, arm=50.0, spread=0.6, vehicles=10, rate=10, noise=0.02):
    """Four arms with `lanes` lanes each way. The inner lane also turns left, and the outer right.

    `arm` is the metres from the centre to the edge of the picture, and `spread` the standard
    deviation of a driver's place in the lane.
    """
    centres = median / 2 + _WIDTH * (np.arange(lanes) + 0.5)
    inner, outer = centres[0], centres[-1]
    routes = {f"ahead{n}": ([-arm - 1j * y, arm - 1j * y], 5) for n, y in enumerate(centres)}
    routes["left"] = [-arm - 1j * inner, inner - 1j * inner, inner + 1j * arm], 9
    routes["right"] = [-arm - 1j * outer, -outer - 1j * outer, -outer - 1j * arm], 4
    roads = []
    for side in range(4):
        reds = range(20 * (side % 2), 600, 40)
        for name, (corners, rounding) in routes.items():
            turned = np.array(corners) * 1j**side
            roads.append(
                Lane(
                    f"{side}-{name}",
                    tuple(zip(turned.real, turned.imag, strict=True)),
                    speed=11,
                    vehicles=vehicles,
                    headway=9,
                    rounding=rounding,
                    closures=tuple((arm - outer - 12, start, start + 20) for start in reds),
                    spread=spread,
                )
            )
    return drive(roads, rate=rate, noise=noise, seed=seed)


def with_wrong_way_drivers(tracks, count, seed):
    """A copy in which `count` tracks are driven from their end to their start, and their ids."""
    chosen = np.random.default_rng(seed).choice(len(tracks), count, replace=False)
    xy = tracks.xy.copy()
    for span in map(tracks.span, chosen):
        xy[span] = xy[span][::-1]
    return replace(tracks, xy=xy), {tracks.ids[track] for track in chosen}
