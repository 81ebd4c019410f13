"""PAM's swaps among a few candidates, judged on many points."""

import numpy as np

from fedtrail.clustering.arrays import Floats, Integers, blocks

_WORTHWHILE = 2e-4  # of the loss; a smaller gain on a sample is noise


def best_swaps(table: Floats, weights: Floats, medoids: Integers) -> Integers:
    """Improve `medoids`, which are columns of a (points, candidates) table of distances.

    `added[c] + removed[m, c]` is the loss once c replaces medoid m. A swap changes few points'
    two nearest medoids, so only their share is tallied again.
    """
    medoids = medoids.copy()
    count, everyone = len(medoids), np.arange(len(table))
    added, removed = np.zeros(table.shape[1]), np.zeros((count, table.shape[1]))
    own, far = np.ascontiguousarray(table[:, medoids]), 2 * table.max()

    def rank(rows: Integers) -> tuple[Integers, Floats, Floats]:
        part, at = own[rows], everyone[: len(rows)]
        label = part.argmin(axis=1)
        near = part[at, label]
        part[at, label] = far
        return label, near, part[at, part.argmin(axis=1)]

    def tally(points: Integers, sign: int) -> None:
        for block in blocks(len(points), table.shape[1], 1 << 17):
            rows = points[block]
            part, shares = table[rows], np.zeros((count, len(rows)), table.dtype)
            shares[label[rows], everyone[: len(rows)]] = sign * weights[rows]
            kept = np.minimum(part, near[rows, None])
            np.minimum(part, second[rows, None], out=part)
            part -= kept
            added[:] += sign * weights[rows] @ kept
            removed[:] += shares @ part

    label, near, second = rank(everyone)
    tally(everyone, +1)
    for _ in range(2 * count):
        losses = removed + added
        losses[:, medoids] = np.inf
        slot, column = np.unravel_index(losses.argmin(), losses.shape)
        if losses[slot, column] >= (1 - _WORTHWHILE) * (weights @ near):
            break
        moved = np.flatnonzero(np.minimum(own[:, slot], table[:, column]) <= second)
        tally(moved, -1)
        medoids[slot], own[:, slot] = column, table[:, column]
        label[moved], near[moved], second[moved] = rank(moved)
        tally(moved, +1)
    return medoids
