"""The six classes, in the order of a detector's outputs, and how a file spells them."""

import re
from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedtrail.errors import InputError
from fedtrail.trajectories.cells.numbers import is_missing
from fedtrail.trajectories.export import times_as_read
from fedtrail.trajectories.tracks import Tracks


class Behaviour(IntEnum):
    """What a vehicle is doing. Results hold the name in lower case."""

    NORMAL = 0
    SUDDEN_ACCELERATION = 1
    LONG_STOP = 2
    FREQUENT_SHIFTING = 3
    SWERVING = 4
    REVERSE_DRIVING = 5


NAMES = tuple(label.name.lower() for label in Behaviour)
ANOMALIES = tuple(Behaviour)[1:]

_BETWEEN_WORDS = re.compile(r"[\s_\-\u2010-\u2015]")
_BY_LETTERS = {_BETWEEN_WORDS.sub("", NAMES[label]): label for label in Behaviour}


def point_labels(tracks: Tracks) -> NDArray[np.int8]:
    """Each point's `Behaviour`, from the file's `label` column.

    Case, spaces, hyphens and underscores do not count. An empty cell is normal.
    Raises InputError at the first label that is none of the six.
    """
    if tracks.labels is None:
        return np.zeros(len(tracks.xy), np.int8)
    cells, firsts, which = np.unique(tracks.labels, return_index=True, return_inverse=True)
    texts = pl.Series(cells.tolist(), dtype=pl.String, strict=False)
    labels = [
        Behaviour.NORMAL if empty else _BY_LETTERS.get(_BETWEEN_WORDS.sub("", text.casefold()))
        for text, empty in zip(texts, is_missing(texts), strict=True)
    ]
    if unknown := [first for first, label in zip(firsts, labels, strict=True) if label is None]:
        point = int(min(unknown))
        raise InputError(
            f"The label {str(tracks.labels[point])!r} of {_place(tracks, point)} is not one of "
            f"{', '.join(NAMES)}. Correct it or leave it empty. If the `label` column means "
            "something else, rename the column."
        )
    return np.array(labels, np.int8)[which]


def _place(tracks: Tracks, point: int) -> str:
    track = f"track {tracks.ids[np.searchsorted(tracks.offsets, point, side='right') - 1]!r}"
    if tracks.time is None:
        return track
    return f"{track} at time {times_as_read(tracks, [tracks.time[point]])[0]}"
