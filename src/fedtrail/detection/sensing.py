"""Worse sensors than the one that made a recording, so that a detector learns to expect them."""

from dataclasses import dataclass

import numpy as np

from fedtrail.detection.grid import LONGEST_STEP, TICK, Floats, Points
from fedtrail.detection.manoeuvres import Stage


@dataclass(frozen=True, eq=False)
class Sensed:
    """Rows as a sensor gave them."""

    velocity: Points
    step: Floats  # seconds between its points, one a sample
    error: Floats  # metres of jitter, one a row


def sense(stage: Stage, velocity: Points, recorded_step: Floats) -> Sensed:
    """Pass each row through a sensor of its own, some of them perfect."""
    step = np.where(stage.chance(0.5), 1, stage.scale(0.3, 1.3))
    step = np.where(stage.chance(0.12), stage.scale(1.3, LONGEST_STEP), step)
    step = np.where(stage.chance(0.3), step, TICK)
    step = np.maximum(step, np.median(recorded_step, axis=1, keepdims=True), dtype=np.float32)
    # Slow sensors are mostly satellite receivers, whose errors run to metres.
    error: Floats = np.where(step > 0.45, stage.scale(0.05, 3), stage.scale(0.02, 0.5))
    error *= stage.chance(0.5)
    seen = _sampled(stage, _noisy_path(stage, velocity, error), step / TICK)
    return Sensed(np.diff(seen, axis=1) / TICK, np.maximum(step, recorded_step), error)


def _noisy_path(stage: Stage, velocity: Points, error: Floats) -> Points:
    count, width = velocity.shape
    path = np.zeros((count, width + 1), np.complex64)
    path[:, 1:] = np.cumsum(velocity, axis=1) * TICK
    # Noise is slow to draw, so each fault borrows another row's.
    noise = stage.random.standard_normal((count, 2 * width + 2), np.float32).view(np.complex64)
    drift = stage.chance(0.25) * (error + 0.05) * stage.scale(0.05, 0.6)
    path += noise * error + np.cumsum(noise[::-1], axis=1) * drift
    clock_error = stage.chance(0.1) * stage.draw(0, 0.02)  # seconds
    path[:, 1:] += velocity * np.roll(noise.real, 1, 0)[:, 1:] * clock_error
    # A tracker slips, for a moment or for good.
    since = stage.clock(np.zeros_like(error))
    slipped = (since > 0) & (since < stage.scale(0.25, 120)) & stage.chance(0.15)
    path[:, 1:] += slipped * np.roll(noise, 2, 0)[:, :1] * stage.scale(0.3, 8)
    return path


def _sampled(stage: Stage, path: Points, stride: Floats) -> Points:
    """The path redrawn as straight lines between points `stride` ticks apart."""
    ticks = np.arange(path.shape[1], dtype=np.float32)
    phase = stage.draw(0, 1) * (stride > 1.05)
    before = (np.floor(ticks / stride + phase) - phase) * stride
    before, after = np.maximum(before, 0), np.minimum(before + stride, ticks[-1])
    start, end = _between(path, before), _between(path, after)
    seen: Points = start + (end - start) * ((ticks - before) / np.maximum(after - before, 1e-3))
    return seen


def _between(path: Points, ticks: Floats) -> Points:
    count, width = path.shape
    whole = np.minimum(np.floor(ticks), width - 2)
    flat = whole.astype(np.int64) + np.arange(count)[:, None] * width
    low, high = path.take(flat), path.take(flat + 1)
    place: Points = low + (high - low) * (ticks - whole)
    return place
