"""From the network's prediction for each half second to events with a start, an end and a score."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from fedtrail.detection.features import channels, own_frame
from fedtrail.detection.flow import Flow
from fedtrail.detection.grid import TICK, Grid
from fedtrail.detection.labels import ANOMALIES, NAMES, Behaviour
from fedtrail.detection.lane_changes import is_lane_change
from fedtrail.detection.models import Detector
from fedtrail.detection.parking import is_parking
from fedtrail.detection.severity import describe, describe_stop
from fedtrail.detection.sparsity import MAX_STEP
from fedtrail.detection.stops import long_stops
from fedtrail.trajectories.arrays import Flags, Floats, Indices
from fedtrail.trajectories.ranges import changes, means, runs

_BEAT = 2 * TICK  # seconds between the network's predictions
# By label, in seconds: the span over which a score is averaged, which is also the shortest
# event; and the longest lull within one event.
_SPAN = (0.0, 1.5, 4.0, 6.0, 3.5, 2.0)
_LULL = (0.0, 0.5, 3.0, 2.0, 2.0, 1.0)
_LONG_STOP = 23.5  # seconds: 25, less what blurs its two ends
_BACKING_STEPS = 3.2  # between points; a position that jumps back takes fewer
_CREEP = 3.0  # metres that a vehicle may move during a lull and still be standing
# Noise can look like swinging for a few seconds, so swings must stand out from the file's own.
_AXIS = {Behaviour.FREQUENT_SHIFTING: 0, Behaviour.SWERVING: 1}
_ABOVE_NOISE = 2.5
_OWN_NOISE = 180.0  # seconds; so long a stretch shows its own sensor's noise, whatever its events
# An event that touches one of these is part of it, like pulling away after backing.
_HALTS = Behaviour.REVERSE_DRIVING, Behaviour.LONG_STOP
_PART_OF = {
    Behaviour.FREQUENT_SHIFTING: _HALTS,
    Behaviour.SUDDEN_ACCELERATION: (*_HALTS, Behaviour.FREQUENT_SHIFTING),
}
_TOUCHING = 5.0  # seconds
_AROUND = 3.0  # seconds either side of an event that show how often points come


class _Spans(NamedTuple):
    """Ranges of beats, in order."""

    starts: Indices
    stops: Indices
    scores: Floats

    def where(self, keep: Flags | Indices) -> "_Spans":
        return _Spans(self.starts[keep], self.stops[keep], self.scores[keep])


def find_events(model: Detector, flow: Flow) -> pl.DataFrame:
    """The events, a row each: track_id, label, start, end, score, severity, reason.

    `flow` is what `fedtrail.detection.flow.measure_flow` gives for the tracks.
    """
    grid, (_, wrong_way) = flow.grid, flow.opposition
    chances, shake = _predict(model, flow)
    noise = _noise(shake, flow)
    reverse = chances[Behaviour.REVERSE_DRIVING]
    np.maximum(reverse, wrong_way[::2], out=reverse)
    thresholds = model.thresholds.tolist()
    found = {}
    for label in ANOMALIES:
        spans = _spans(chances[label], grid, label)
        keep = spans.scores >= thresholds[label]
        keep &= _often_enough(spans, grid, label)
        if label in _AXIS:
            usual = noise[_AXIS[label], grid.stretch[2 * spans.starts]]
            keep &= means(shake[_AXIS[label]], spans.starts, spans.stops) > _ABOVE_NOISE * usual
        if label == Behaviour.SWERVING:
            suspects = zip(2 * spans.starts[keep], 2 * spans.stops[keep], usual[keep], strict=True)
            keep[keep] = [not is_lane_change(grid, *suspect) for suspect in suspects]
        if label == Behaviour.LONG_STOP:
            keep &= (spans.stops - spans.starts) * _BEAT >= _LONG_STOP
            passing = long_stops(flow.marks, 2 * spans.starts, 2 * spans.stops, keep.nonzero()[0])
            keep = np.isin(2 * spans.starts, list(passing))
        if label == Behaviour.REVERSE_DRIVING:
            if flow.tracks.speed is None:
                steps = means(_BEAT / grid.step[::2], spans.starts, spans.stops)
                keep &= steps * (spans.stops - spans.starts) > _BACKING_STEPS
            ranges = zip(2 * spans.starts[keep], 2 * spans.stops[keep], strict=True)
            keep[keep] = [not is_parking(flow, start, stop) for start, stop in ranges]
        found[label] = spans.where(keep)
    for label, wholes in _PART_OF.items():
        for whole in wholes:
            found[label] = found[label].where(~_touch(found[label], found[whole], grid))
    return _table(found, flow, passing)


def _table(found: dict[Behaviour, _Spans], flow: Flow, passing: dict[int, int]) -> pl.DataFrame:
    grid, spans = flow.grid, _Spans(*map(np.concatenate, zip(*found.values(), strict=True)))
    labels = np.repeat(list(found), [len(own.starts) for own in found.values()])
    order = np.argsort(spans.starts, kind="stable")
    starts, stops, scores = spans.where(order)
    tracks = grid.track[grid.stretch[2 * starts]]
    findings = [
        describe_stop((stop - start) * TICK, passing[start])
        if label == Behaviour.LONG_STOP
        else describe(flow, label, start, stop)
        for label, start, stop in zip(labels[order], 2 * starts, 2 * stops, strict=True)
    ]
    return pl.DataFrame(
        {
            "track_id": pl.Series([flow.tracks.ids[track] for track in tracks], dtype=pl.String),
            "label": pl.Series([NAMES[label] for label in labels[order]], dtype=pl.String),
            "start": grid.time[2 * starts].round(3),
            "end": (grid.time[2 * stops - 1] + TICK).round(3),
            "score": scores.round(5),
            "severity": np.round([finding.severity for finding in findings], 2),
            "reason": pl.Series([finding.reason for finding in findings], dtype=pl.String),
        }
    )


def _predict(model: Detector, flow: Flow) -> tuple[Floats, Floats]:
    """At each beat, the probability of each label, and `Motion.shake`."""
    grid, (opposed, _) = flow.grid, flow.opposition
    chances = np.zeros((len(Behaviour), len(grid.time) // 2), np.float32)
    shake = np.zeros((2, len(grid.time) // 2), np.float32)
    model.eval()
    for samples, valid in grid.batches():
        motion = own_frame(grid.velocity[samples], valid, opposed[samples])
        inputs = torch.from_numpy(channels(motion, grid.step[samples].astype(np.float32), valid))
        with torch.inference_mode():
            logits = model(inputs.to(model.thresholds.device))
            answer = logits.permute(2, 0, 1).softmax(0).cpu().numpy()
        real = valid[:, ::2]
        beats = samples[:, ::2][real] // 2
        chances[:, beats], shake[:, beats] = answer[:, real], motion.shake[..., ::2][:, real]
    return chances, shake


def _noise(shake: Floats, flow: Flow) -> Floats:
    """The sensor's usual shake in m/s, along and across, for each stretch.

    An anomaly shakes one axis, whereas a poor sensor shakes both, so the calmer axis of the median
    stretch tells. But a reported speed calms the first axis alone.
    """
    starts, stops = flow.grid.offsets[:-1] // 2, flow.grid.offsets[1:] // 2
    own = np.array([means(axis, starts, stops) for axis in shake])
    if not len(starts):
        return own
    calmer = own.min(axis=0)
    usual = np.median([calmer, calmer if flow.tracks.speed is None else own[1]], axis=1)
    noise: Floats = np.maximum(usual[:, None], own * ((stops - starts) * _BEAT > _OWN_NOISE))
    return noise


def _spans(chance: Floats, grid: Grid, label: Behaviour) -> _Spans:
    """Where a label is likelier than not, scored by its most convincing few seconds."""
    stretch = grid.stretch[::2]
    starts, stops = runs(chance > 0.5, changes(stretch))
    if not len(starts):
        return _Spans(starts, stops, np.zeros(0))
    last, following = stops[:-1] - 1, starts[1:]
    apart = (stretch[last] != stretch[following]) | ((following - last - 1) * _BEAT > _LULL[label])
    if label == Behaviour.LONG_STOP:
        apart |= np.abs(grid.position[2 * following] - grid.position[2 * last]) > _CREEP
    starts, stops = starts[np.append(True, apart)], stops[np.append(apart, True)]
    span = round(_SPAN[label] / _BEAT)
    starts, stops = starts[stops - starts >= span], stops[stops - starts >= span]
    averaged = np.convolve(chance, np.full(span, 1 / span, np.float32))[span - 1 :]
    best = np.maximum.reduceat(averaged, np.column_stack([starts, stops - span + 1]).ravel())[::2]
    return _Spans(starts, stops, np.minimum(best, 1).astype(np.float64))


def _widened(spans: _Spans, grid: Grid, seconds: float) -> tuple[Indices, Indices]:
    """The spans with some seconds more on either side, as far as their stretches go."""
    stretch, margin = grid.stretch[2 * spans.starts], round(seconds / _BEAT)
    low = np.maximum(spans.starts - margin, grid.offsets[stretch] // 2)
    return low, np.minimum(spans.stops + margin, grid.offsets[stretch + 1] // 2)


def _often_enough(spans: _Spans, grid: Grid, label: Behaviour) -> Flags:
    """Whether the points around each span are close enough to show it. A few may be lost."""
    return means(grid.step[::2] <= MAX_STEP[label], *_widened(spans, grid, _AROUND)) > 0.5


def _touch(spans: _Spans, others: _Spans, grid: Grid) -> Flags:
    low, high = _widened(spans, grid, _TOUCHING)
    return np.searchsorted(others.starts, high) > np.searchsorted(others.stops, low, side="right")
