"""Which anomalies a sampling rate can show."""

import numpy as np

from fedtrail.detection.grid import LONGEST_STEP, times
from fedtrail.detection.labels import ANOMALIES, NAMES
from fedtrail.trajectories.tracks import Tracks

# Seconds between points, by label. A burst of 2 s or a swing of 2.5 s needs about two points,
# and so does the shortest backing.
MAX_STEP = (LONGEST_STEP, 1.3, LONGEST_STEP, 1.3, 1.3, 2.1)
_NOTABLE = 0.1  # share of a file's steps


def sparsity_notes(tracks: Tracks) -> list[str]:
    """A sentence for each group of anomalies that much of the file is too sparse to show."""
    within = np.ones(len(tracks.xy) + 1, bool)
    within[tracks.offsets] = False
    steps = np.diff(times(tracks))[within[1:-1]]
    if not len(steps):
        return [f"No track has two points, so the file cannot show {', '.join(NAMES[1:])}."]
    if np.mean(steps > LONGEST_STEP) > 1 - _NOTABLE:
        return [
            f"Too sparse to show {', '.join(NAMES[1:])}: the points are {np.median(steps):.3g} s "
            f"apart (median). Detection needs one every {min(MAX_STEP):g} s, or every "
            f"{LONGEST_STEP:g} s for long_stop alone."
        ]
    notes = []
    for limit in sorted(set(MAX_STEP)):
        if (share := np.mean(steps > limit)) >= _NOTABLE:
            names = ", ".join(NAMES[label] for label in ANOMALIES if MAX_STEP[label] == limit)
            notes.append(
                f"Too sparse to show {names}: {share:.0%} of the steps between points are over "
                f"{limit:g} s (median {np.median(steps):.3g} s). No such alert is raised there."
            )
    return notes
