"""Array types, weighted quantiles, and Euclidean distances in blocks of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def blocks(rows: int, width: int, values: int = 1 << 18) -> Iterator[slice]:
    """Slices that cover `rows` rows of `width` values; the default stays in the CPU's cache."""
    step = max(1, values // max(1, width))
    return (slice(start, start + step) for start in range(0, rows, step))


def members_of(groups: Integers) -> list[Integers]:
    """The positions that hold each of the numbers 0, 1, 2 and so on."""
    # NumPy sorts small integers by radix, which is many times quicker.
    order = np.argsort(groups.astype(np.min_scalar_type(groups.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups))[:-1])


def weighted_quantile(rows: Floats, weights: Floats, share: float) -> Floats:
    """For each column, the least value that has this share of the weight at or below it."""
    return np.quantile(rows, share, axis=0, weights=weights, method="inverted_cdf")


def squared_distances(rows: Floats, columns: Floats) -> Floats:
    """One matrix product, so centre the points first: the error grows with their norms."""
    squares: Floats = _lifted(rows, -2, norm_first=True) @ _lifted(columns, 1, norm_first=False).T
    return np.abs(squares, out=squares)


def distances(rows: Floats, columns: Floats) -> Floats:
    """The distance from each row to each column."""
    squares = squared_distances(rows, columns)
    return np.sqrt(squares, out=squares)


def _lifted(points: Floats, factor: int, *, norm_first: bool) -> Floats:
    lifted = np.ones((len(points), points.shape[1] + 2), points.dtype)
    np.multiply(points, factor, out=lifted[:, 2:])
    lifted[:, 0 if norm_first else 1] = np.einsum("ij,ij->i", points, points)
    return lifted
