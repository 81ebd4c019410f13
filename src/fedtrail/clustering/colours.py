"""A colour for each route, such that routes which lie close together look different."""

import numpy as np
from scipy.spatial.distance import cdist

from fedtrail.clustering.arrays import Floats

_HUES = 16
_LIGHTNESSES = (0.66, 0.55, 0.77)  # Each shows on a light page and on a dark one.
_CHROMA = 0.16


def route_colours(places: Floats) -> list[tuple[str, str]]:
    """The colour of each route and of text on it. No colour repeats among the first 48.

    `places` is (routes, points, 2). Routes choose in order, each the colour that differs most from
    those already taken, and above all from its neighbours'.
    """
    lightness = np.repeat(_LIGHTNESSES, _HUES)
    hue = (255 + np.arange(len(lightness)) * 360 / _HUES) % 360  # The first is blue.
    seen = np.column_stack([lightness, *(_CHROMA * f(np.radians(hue)) for f in (np.cos, np.sin))])
    unlike = cdist(seen, seen)
    chosen: list[int] = []
    for route, own in enumerate(places):
        recent = range(max(0, route - len(seen) + 1), route)
        gaps = [np.median(cdist(own, places[other]).min(axis=1)) for other in recent]
        # The nearest route's colour seems half as far off as it is, and far routes' nearly as far.
        weights = 1 - 0.5 * 0.75 ** np.argsort(np.argsort(gaps))
        taken = unlike[:, chosen[recent.start :]] * weights
        chosen.append(int(taken.min(axis=1, initial=np.inf).argmax()))
    return [
        (f"oklch({lightness[c]} {_CHROMA} {hue[c]:g})", "#000" if lightness[c] > 0.6 else "#fff")
        for c in chosen
    ]
