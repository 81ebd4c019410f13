"""Array types, and positions as complex numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]  # x + iy, so that a rotation is a product
Indices = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def as_complex(xy: Floats) -> Complexes:
    """(n, 2) positions as x + iy."""
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[:, 0]
