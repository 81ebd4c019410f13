"""Ordinary simulated traffic that must raise no alert."""

import numpy as np

from fedtrail.trajectories.traffic import Lane


def _straight(name, y, speed=25, **details):
    return Lane(name, ((0, y), (900, y)), speed, **details)


def _roundabout(entry, exits):
    """From one of four arms, round the island, and out `exits` arms further on."""
    ring = 14 * np.exp(1j * np.linspace(0.5, exits * np.pi / 2 - 0.5, 6 * exits))
    leaving = np.array([26 - 2.5j, 90 - 2j]) * 1j**exits
    corners = np.concatenate([[90 + 2j, 26 + 2.5j], ring, leaving]) * 1j**entry
    line = tuple(zip(corners.real, corners.imag, strict=True))
    return Lane(f"{entry}-{exits}", line, 12, vehicles=8, headway=12, rounding=3, spread=0.4)


_WINDING = ((0, 0), (200, 0), (300, 90), (420, 20), (520, 120), (520, 300), (380, 300))
_SIGNAL = ((450, 40, 100), (450, 140, 200))

ORDINARY = {
    "jam": [
        _straight(f"lane{n}", 3.6 * n, headway=3, vehicles=40, closures=((600 + 9 * n, 50, 130),))
        for n in range(3)
    ],
    "red light": [
        *(_straight(f"lane{n}", 3.6 * n, 14, headway=7, closures=_SIGNAL) for n in range(2)),
        Lane("oncoming", ((900, 7.2), (0, 7.2)), 14, headway=7, closures=((420, 40, 100),)),
    ],
    "quiet red light": [
        _straight(
            "lane",
            0,
            14,
            headway=40,
            vehicles=20,
            closures=tuple((450, t, t + 60) for t in range(0, 1200, 100)),
        )
    ],
    "lane change": [_straight(f"lane{n}", 3.6 * n, 12 + 10 * n, changing=0.9) for n in range(3)],
    "bend": [
        Lane("winding", _WINDING, 22, rounding=25),
        Lane("corner", ((0, -50), (200, -50), (200, -300)), 14, rounding=6),
        Lane("u-turn", ((400, -100), (600, -100), (600, -114), (400, -114)), 12, rounding=5),
    ],
    "roundabout": [_roundabout(entry, exits) for entry in range(4) for exits in (1, 2, 3)],
    "two-way road": [
        _straight("busy", 0, 20, vehicles=60, headway=3),
        Lane("quiet", ((900, 3.5), (0, 3.5)), 20, vehicles=3, headway=40),
    ],
}
