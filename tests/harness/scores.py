"""The paper's measures of a detector, at its mix of 95% normal and 1% of each anomaly."""

from dataclasses import dataclass

import numpy as np

from fedtrail.detection.scoring import at_paper_mix, macro_f1


@dataclass(frozen=True)
class Score:
    """Means are over the classes that the truth holds."""

    macro_f1: float
    accuracy: float
    recall: float
    false_alarms: float


def score(counts):
    """Score a confusion matrix, whatever mix of classes it was counted on."""
    sizes, shares = counts.sum(axis=1), at_paper_mix(counts)
    rates = counts / np.maximum(sizes, 1)[:, None]
    return Score(
        macro_f1=macro_f1(counts),
        accuracy=float(shares.trace() / shares.sum()),
        recall=float(rates.diagonal()[sizes > 0].mean()),
        false_alarms=float(rates[0, 1:].sum()),
    )
