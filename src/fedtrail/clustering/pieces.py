"""Cutting random pieces out of whole tracks, to teach the VAE what fragments look like."""

import numpy as np

from fedtrail.clustering.arrays import Integers
from fedtrail.trajectories.tracks import Tracks

_SHORTEST = 0.35  # the least share of its track's points that a piece keeps
_GAPPED = 0.2  # the share of pieces that lose their middle
_AT_AN_END = 0.2  # A piece may be drawn this far past its track's end, and then lies at that end.
_MOST_POINTS = 200  # A longer piece is thinned, so that long logs need no more memory.


def cut_pieces(tracks: Tracks, chosen: Integers, rng: np.random.Generator) -> Tracks:
    """A piece of each chosen track. A track without times gets its samples' numbers as times."""
    sizes, count = np.diff(tracks.offsets)[chosen], len(chosen)
    kept = np.rint(sizes * rng.uniform(_SHORTEST, 1, count)).astype(np.int64).clip(2, sizes)
    lost, gapped = sizes - kept, rng.random(count) < _GAPPED
    late = np.rint(lost * rng.uniform(-_AT_AN_END, 1 + _AT_AN_END, count).clip(0, 1))
    starts = tracks.offsets[chosen] + np.where(gapped, 0, late.astype(np.int64))
    resumes = np.where(gapped, rng.integers(1, kept), kept)
    counts = kept.clip(max=_MOST_POINTS)
    offsets, piece = np.r_[0, counts.cumsum()], np.repeat(np.arange(count), counts)
    positions = (np.arange(offsets[-1]) - offsets[piece]) * (kept - 1)[piece] // (counts - 1)[piece]
    points = starts[piece] + positions + lost[piece] * (positions >= resumes[piece])
    time = points * 1.0 if tracks.time is None else tracks.time[points]
    return Tracks(("",) * count, ("",) * count, offsets, tracks.xy[points], time)
