"""A participant's round of training, and the issuer's score."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from fedtrail.detection import scoring
from fedtrail.detection.events import find_events
from fedtrail.detection.flow import Flow, measure_flow
from fedtrail.detection.labels import Behaviour
from fedtrail.detection.models import as_detector
from fedtrail.detection.synthesis import with_anomalies
from fedtrail.detection.windows import UNSURE, RecordedMotion, draw, recorded_motion
from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Indices
from fedtrail.trajectories.tracks import Tracks

STEPS = 240  # a round, however many tracks a participant has
_BATCH = 12
_FIRST_RATE, _DECAY, _LAST_RATE = 6e-3, 0.82, 5e-4
_ENOUGH_ALTERED = 200  # tracks
_ALTERED_SHARE = 0.25  # of the tracks at a time, so that the rest still pass for normal traffic
_MOST_COPIES = 12


# Traffic, the tracks in it that count, and their true labels.
TestSet = tuple[Flow, Indices, Indices]


@dataclass(frozen=True, eq=False)
class Examples:
    """One member's tracks, ready to train or score on."""

    tracks: Tracks
    motion: RecordedMotion

    @cached_property
    def test_sets(self) -> list[TestSet]:
        """The tracks as they are, then fixed copies in which only the altered tracks count."""
        given = scoring.true_labels(self.tracks)
        sets: list[TestSet] = [(measure_flow(self.tracks), np.arange(len(given)), given)]
        plain = replace(self.tracks.take(np.flatnonzero(given == Behaviour.NORMAL)), labels=None)
        for seed in range(_MOST_COPIES):
            altered = with_anomalies(plain, max(_ALTERED_SHARE, 1 / max(len(plain), 1)), seed)
            truth = scoring.true_labels(altered)
            sets.append((measure_flow(altered), np.flatnonzero(truth), truth[truth > 0]))
            if sum(len(counted) for _, counted, _ in sets[1:]) >= _ENOUGH_ALTERED:
                break
        return sets


def prepare(tracks: Tracks) -> Examples:
    """Do once the work that every round shares."""
    return Examples(tracks, recorded_motion(tracks))


def train(model: nn.Module, examples: Examples, steps: int = STEPS) -> None:
    """Train for one round, in place, on windows newly drawn from torch's global generator."""
    if steps < 1:
        raise InputError(f"A round of {steps} steps trains nothing. Ask for at least 1.")
    detector = as_detector(model).train()
    random = np.random.default_rng(torch.randint(2**62, (2,)).tolist())
    windows = draw(examples.motion, steps * _BATCH, random)
    parts = (
        torch.split(torch.from_numpy(part).to(detector.rounds.device), _BATCH)
        for part in (windows.inputs, windows.targets, windows.somewhere)
    )
    rate = max(_FIRST_RATE * _DECAY ** max(int(detector.rounds), 0), _LAST_RATE)
    optimiser = torch.optim.Adam(detector.parameters(), betas=(0.9, 0.98), fused=True)
    for step, (inputs, targets, somewhere) in enumerate(zip(*parts, strict=True)):
        # Adam starts each round knowing nothing, so it warms up; cooling down steadies the mean.
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 15, 1, 3 * (1 - step / steps))
        optimiser.zero_grad()
        torch.autograd.backward(_loss(detector(inputs), targets, somewhere))
        nn.utils.clip_grad_norm_(detector.parameters(), 1.0, foreach=True)
        optimiser.step()
    optimiser.zero_grad()
    detector.rounds += 1


def evaluate(model: nn.Module, examples: Examples) -> float:
    """Macro-F1 at the paper's mix, on the tracks as they are and on fixed altered copies."""
    counts = np.zeros((len(Behaviour), len(Behaviour)))
    for flow, counted, truth in examples.test_sets:
        events = find_events(as_detector(model), flow)
        counts += scoring.confusion(truth, scoring.predicted_labels(flow.tracks, events)[counted])
    return scoring.macro_f1(counts)


def _loss(logits: Tensor, targets: Tensor, somewhere: Tensor) -> Tensor:
    """Cross-entropy by step, plus by window: one bad second is enough for a false alarm."""
    surprise = -logits.transpose(1, 2).contiguous().log_softmax(1)
    by_step = surprise.gather(1, targets.clamp(min=0)[:, None])[:, 0] * (targets != UNSURE)
    worst_normal = nn.functional.avg_pool1d(by_step * (targets == Behaviour.NORMAL), 3, 1).amax(1)
    shown = surprise.gather(1, somewhere[:, None])[:, 0].masked_fill(somewhere == 0, torch.inf)
    best_anomalous = shown.amin(1).masked_fill(~somewhere.any(1), 0)
    return by_step.mean() + 0.15 * worst_normal.mean() + 0.12 * best_anomalous.mean()
