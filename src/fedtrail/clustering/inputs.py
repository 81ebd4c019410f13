"""What one owner's reducer and clusterer are given, under each preset."""

from dataclasses import dataclass

import numpy as np

from fedtrail.clustering.arrays import Flags, Floats
from fedtrail.clustering.features import Features, describe, describe_with_fragments, stretch
from fedtrail.clustering.kmedoids import MAX_MATRIX
from fedtrail.clustering.methods import Method
from fedtrail.clustering.paths import Paths, by_time
from fedtrail.errors import InputError
from fedtrail.trajectories.tracks import Tracks

_PAPER_POINTS = 2500  # two values each


@dataclass(frozen=True, eq=False)
class Inputs:
    """A row a track."""

    rows: Floats  # for the reducer
    own: Floats | None  # the same before averaging and completing; the paper's preset does neither
    weights: Floats
    stray: Flags
    fragment: Flags

    @property
    def whole(self) -> Flags:
        """The tracks that show a route from end to end."""
        return ~(self.stray | self.fragment)


def inputs_for(tracks: Tracks, paths: Paths, method: Method, seed: int) -> Inputs:
    """The inputs under a method's preset. Its reducer decides whether fragments are completed."""
    if method.preset == "paper" and len(tracks) > MAX_MATRIX:
        raise InputError(
            f"The paper's preset takes at most {MAX_MATRIX:,} tracks, and there are "
            f"{len(tracks):,}. Use the default preset, or a part of the file."
        )
    features = _features(tracks, paths, method, seed)
    marks = features.stray, features.fragment
    if method.preset == "paper":
        rows = by_time(tracks, _PAPER_POINTS).reshape(len(tracks), -1)
        return Inputs(rows, None, np.ones(len(tracks)), *marks)
    matrix = stretch(features.spread)
    return Inputs(features.smooth @ matrix, features.own @ matrix, features.weights, *marks)


def _features(tracks: Tracks, paths: Paths, method: Method, seed: int) -> Features:
    centre, unit = np.median(paths.waypoints, axis=(0, 1)), paths.usual_length
    if method.preset == "paper" or method.reducer not in ("vae", "ae"):
        return describe(paths, centre, unit)
    # Imported here, so that the other reducers do not wait for torch.
    from fedtrail.clustering.completion import complete
    from fedtrail.clustering.network import Recipe

    beta = Recipe.beta if method.reducer == "vae" else 0.0
    return complete(tracks, describe_with_fragments(paths, centre, unit), beta=beta, seed=seed)
