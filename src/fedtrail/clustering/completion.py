"""Completing fragments, and telling which tracks fit no route.

A VAE learns from pieces of an owner's whole tracks. It then completes each fragment, and each track
that has no company. A track that does not lie on its own completion stays as it is.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from fedtrail.clustering.alignment import misfit
from fedtrail.clustering.arrays import Floats, Integers
from fedtrail.clustering.cells import cover
from fedtrail.clustering.completer import train_completer
from fedtrail.clustering.features import FRAGMENT_WEIGHT, Features, paths_of, stretch
from fedtrail.clustering.kmedoids import KMedoids
from fedtrail.clustering.network import Recipe
from fedtrail.clustering.paths import Paths, trace
from fedtrail.clustering.pieces import cut_pieces
from fedtrail.trajectories.tracks import Tracks

_LEAST, _MOST = 5, 2000  # whole tracks to learn from
_TEMPLATES = 64  # typical whole tracks, among which the decoder chooses
_PIECES, _PIECES_A_TRACK = 10_000, 40
_CELL_WIDTH = 2.5  # in usual misfits of a whole track to its template
_FITS = 5.0  # usual misfits within which a track lies on its completion
_FITS_SHARES = 0.015, 0.05  # of the completion's length: the least and the most that this can be
_MANY_FRAGMENTS = 0.1  # of the tracks
_PACED = 0.25  # A fragment with less of its route than this may only have stood in a queue.
_OWN = 1e-4  # of a track's own features is kept, so that different tracks stay different


def complete(
    tracks: Tracks, features: Features, *, beta: float = Recipe.beta, seed: int = 0
) -> Features:
    """The features once fragments are completed, with only those strays that fit no route.

    Args:
        tracks: The tracks that `features` describes, on the same plane, and without times if its
            pace counts samples.
        features: From `describe_with_fragments`.
        beta: The weight of the KL divergence. 0 gives a plain autoencoder.
        seed: Seeds the pieces and the training.
    """
    paths, rng = features.paths, np.random.default_rng(seed)
    asked = np.flatnonzero(~features.whole)
    whole = rng.permutation(np.flatnonzero(features.whole & (paths.length > 0)))[:_MOST]
    if len(whole) < _LEAST or len(asked) == 0:
        return features
    shapes = features.smooth[whole, 1:] @ stretch(features.spread)[1:, 1:]
    count = min(_TEMPLATES, len(np.unique(shapes, axis=0)))
    typical = KMedoids(count, random_state=seed).fit(shapes)
    templates = whole[typical.medoid_indices_]
    routes = paths_of(features.smooth[templates], features.centre, features.unit)
    usual = float(np.median(misfit(paths.take(whole), routes.take(typical.labels_))))
    usual = max(usual, 5e-4 * paths.usual_length)

    sources = rng.integers(len(whole), size=min(_PIECES, _PIECES_A_TRACK * len(whole)))
    pieces = trace(cut_pieces(tracks, whole[sources], rng))
    inputs = _inputs(paths.take(whole), _CELL_WIDTH * usual, rng)
    model = train_completer(inputs(pieces), typical.labels_[sources], count, beta, seed)
    # Several templates stand for one route, so the likeliest alone need not be on the likeliest.
    apart = cdist(typical.cluster_centers_, typical.cluster_centers_)
    chosen = (model.chances(inputs(paths.take(asked))) @ apart).argmin(axis=1)

    limit = np.clip(_FITS * usual, *np.outer(_FITS_SHARES, routes.length[chosen]))
    fits = misfit(paths.take(asked), routes.take(chosen)) < limit
    stray = features.stray.copy()
    stray[asked[fits]] = False
    # In a file with few fragments, a lone short track may as well be a rare route of its own.
    if features.fragment.mean() < _MANY_FRAGMENTS:
        fits &= features.fragment[asked]
    return with_templates(replace(features, stray=stray), asked[fits], templates[chosen[fits]])


def _inputs(whole: Paths, width: float, rng: np.random.Generator) -> Callable[[Paths], Floats]:
    """What the VAE sees of a path: its cells, and what they blur, its ends, length and pace."""
    cells = cover(whole, width, rng)
    centre, unit = whole.waypoints.mean(axis=(0, 1)), whole.usual_length
    size, pace = whole.waypoints.std(axis=(0, 1)).max(), np.median(whole.pace)

    def inputs(paths: Paths) -> Floats:
        outline = (paths.waypoints[:, ::5] - centre).reshape(len(paths), -1) / size
        plain = np.column_stack([outline, 2 * paths.length / unit - 1.5, paths.pace - pace])
        return np.hstack([6 * cells.passed(paths), plain.clip(-4, 4) / 2], dtype=np.float32)

    return inputs


def with_templates(features: Features, done: Integers, templates: Integers) -> Features:
    """Give each of the tracks `done` its template's shape, and keep its own pace."""
    rows, weights = features.smooth.copy(), features.weights.copy()
    fragment = features.fragment.copy()
    rows[done] = rows[templates] + _OWN * (features.own[done] - rows[templates])
    paced = done[features.paths.length[done] > _PACED * features.paths.length[templates]]
    rows[paced, 0] = features.own[paced, 0]
    weights[done], fragment[done] = FRAGMENT_WEIGHT, True
    return replace(features, smooth=rows, weights=weights, fragment=fragment)
