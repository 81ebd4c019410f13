"""The same tracks as another sensor, or another map, would give them."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d


def resampled(tracks, rate, noise, seed=0):
    """At `rate` Hz, with `noise` metres of white error on each axis."""
    spans = [tracks.span(track) for track in range(len(tracks))]
    times = [np.arange(tracks.time[s][0], tracks.time[s][-1] + 1e-4, 1 / rate) for s in spans]
    place = np.concatenate(
        [
            np.interp(t, tracks.time[s], tracks.xy[s] @ [1, 1j])
            for t, s in zip(times, spans, strict=True)
        ]
    )
    xy = np.column_stack([place.real, place.imag])
    return replace(
        tracks,
        offsets=np.cumsum([0, *map(len, times)]),
        time=np.concatenate(times),
        xy=xy + np.random.default_rng(seed).normal(0, noise, xy.shape),
        labels=None,
        speed=None,
    )


def drifting(tracks, metres, seed=0):
    """As satellite receivers give them: each track off by its own slowly changing error."""
    random, xy = np.random.default_rng(seed), tracks.xy.copy()
    for span in map(tracks.span, range(len(tracks))):
        seconds = tracks.time[span] - tracks.time[span][0]
        error = gaussian_filter1d(random.normal(size=(2, 3600)), 20, mode="wrap")
        for axis, values in enumerate(error * metres / error.std()):
            xy[span, axis] += np.interp(seconds, np.arange(3600), values, period=3600)
    return replace(tracks, xy=xy)


def moved(tracks, degrees=0.0, shift=(0.0, 0.0)):
    """Rotated about the origin, then shifted."""
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return replace(tracks, xy=tracks.xy @ [[cosine, sine], [-sine, cosine]] + shift)
