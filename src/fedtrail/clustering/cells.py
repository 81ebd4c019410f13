"""A path as the cells of road that it passes, which is the completing VAE's input.

A cell is a short, narrow stretch with a direction. A fragment passes some of the cells that its
whole track would, so a network can learn quickly what is missing, and still tell lanes apart.
"""

from dataclasses import dataclass

import numpy as np

from fedtrail.clustering.alignment import headings, square_form, square_terms
from fedtrail.clustering.arrays import Floats, blocks
from fedtrail.clustering.paths import WAYPOINTS, Paths

_CELLS = 256
_CANDIDATES = 6000  # waypoints
_LENGTH = 0.1  # of the track that a cell is taken from
_TURN = 0.5  # radians off a cell's direction that count as one width off its side
_COVERED = 4.0  # A waypoint this far from all cells, squared, needs one as much as any.


@dataclass(frozen=True, eq=False)
class Cells:
    """Where the cells are."""

    centre: complex
    forms: Floats  # (8, cells): times a waypoint's terms, its squared distance to each cell

    def passed(self, paths: Paths) -> Floats:
        """A row a path: how much of it lies in each cell. A row has a length of at most 1."""
        terms = _terms(paths, self.centre)
        rows = np.empty((len(paths), self.forms.shape[1]), np.float32)
        for block in blocks(len(paths), WAYPOINTS * rows.shape[1]):
            squares = (terms[block].reshape(-1, len(self.forms)) @ self.forms).astype(np.float32)
            near = np.exp(-squares.clip(0, 40) / 2).reshape(-1, WAYPOINTS, rows.shape[1])
            rows[block] = near.sum(axis=1)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-3
        return rows


def cover(paths: Paths, width: float, rng: np.random.Generator) -> Cells:
    """Cells of this width in metres along moving paths, each likely where there is none yet."""
    centre = complex(*np.median(paths.waypoints, axis=(0, 1)))
    places, ahead = paths.places - centre, headings(paths.places)
    along = ahead / (_LENGTH * paths.length[:, None])
    forms = square_form(places, along) + square_form(places, 1j * ahead / width)
    forms[..., -1] += 2 / _TURN**2
    forms = np.dstack([forms, -2 / _TURN**2 * ahead.real, -2 / _TURN**2 * ahead.imag])
    sample = rng.permutation(places.size)[:_CANDIDATES]
    forms = forms.reshape(places.size, -1)[sample]
    terms = _terms(paths, centre).reshape(places.size, -1)[sample]
    chosen, squares = [0], np.full(len(sample), _COVERED)
    while len(chosen) < _CELLS:
        squares = np.minimum(squares, terms @ forms[chosen[-1]])
        chances = np.cumsum(squares**2 + 1e-9)
        chosen.append(int(np.searchsorted(chances, rng.uniform(0, chances[-1]))))
    return Cells(centre, np.ascontiguousarray(forms[chosen].T))


def _terms(paths: Paths, centre: complex) -> Floats:
    ahead = headings(paths.places)
    return np.dstack([square_terms(paths.places - centre), ahead.real, ahead.imag])
