"""Finding and using many ranges `starts[i]:stops[i]` of one array at once."""

import numpy as np

from fedtrail.trajectories.arrays import Flags, Floats, Indices


def joined_ranges(starts: Indices, stops: Indices) -> Indices:
    """The ranges `starts[i]:stops[i]`, end to end."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)


def runs(flags: Flags, breaks: Flags) -> tuple[Indices, Indices]:
    """Where each run of true flags starts and stops; one also starts wherever `breaks` is true."""
    joined = np.zeros(len(flags) + 1, bool)
    joined[1:-1] = flags[1:] & flags[:-1] & ~breaks[1:]
    return np.flatnonzero(flags & ~joined[:-1]), np.flatnonzero(flags & ~joined[1:]) + 1


def changes(values: Indices) -> Flags:
    """True at the first value, and wherever one differs from the one before."""
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def means(values: Floats | Indices | Flags, starts: Indices, stops: Indices) -> Floats:
    """The mean of `values` over each range."""
    totals = np.concatenate([[0], np.cumsum(values, dtype=np.float64)])
    averages: Floats = (totals[stops] - totals[starts]) / (stops - starts)
    return averages
