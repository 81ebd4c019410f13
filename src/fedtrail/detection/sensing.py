"""Worse sensors than the one that made a recording, so that a detector learns to expect them."""

import numpy as np

from fedtrail.detection.grid import LONGEST_STEP, TICK
from fedtrail.detection.manoeuvres import Batch
from fedtrail.trajectories.arrays import Complexes, Floats


def sense(
    batch: Batch, velocity: Complexes, recorded_step: Floats
) -> tuple[Complexes, Floats, Floats]:
    """Pass each row through a sensor of its own, some of them perfect.

    Returns:
        For each sample, the velocity that the sensor gives and the seconds between its points.
        For each row, the metres of jitter.
    """
    step = np.where(batch.chance(0.5), 1, batch.scale(0.3, 1.3))
    step = np.where(batch.chance(0.12), batch.scale(1.3, LONGEST_STEP), step)
    step = np.where(batch.chance(0.3), step, TICK)
    step = np.maximum(step, np.median(recorded_step, axis=1, keepdims=True), dtype=np.float32)
    # Slow sensors are mostly satellite receivers, whose errors run to metres.
    error: Floats = np.where(step > 0.45, batch.scale(0.05, 3), batch.scale(0.02, 0.5))
    error *= batch.chance(0.5)
    seen = _sampled(batch, _noisy_path(batch, velocity, error), step / TICK)
    return np.diff(seen, axis=1) / TICK, np.maximum(step, recorded_step), error


def _noisy_path(batch: Batch, velocity: Complexes, error: Floats) -> Complexes:
    count, width = velocity.shape
    path = np.zeros((count, width + 1), np.complex64)
    path[:, 1:] = np.cumsum(velocity, axis=1) * TICK
    # Noise is slow to draw, so each fault borrows another row's.
    noise = batch.random.standard_normal((count, 2 * width + 2), np.float32).view(np.complex64)
    drift = batch.chance(0.25) * (error + 0.05) * batch.scale(0.05, 0.6)
    path += noise * error + np.cumsum(noise[::-1], axis=1) * drift
    clock_error = batch.chance(0.1) * batch.draw(0, 0.02)  # seconds
    path[:, 1:] += velocity * np.roll(noise.real, 1, 0)[:, 1:] * clock_error
    # A tracker slips, for a moment or for good.
    since = batch.clock(np.zeros_like(error))
    slipped = (since > 0) & (since < batch.scale(0.25, 120)) & batch.chance(0.15)
    path[:, 1:] += slipped * np.roll(noise, 2, 0)[:, :1] * batch.scale(0.3, 8)
    return path


def _sampled(batch: Batch, path: Complexes, stride: Floats) -> Complexes:
    """The path redrawn as straight lines between points `stride` ticks apart."""
    ticks = np.arange(path.shape[1], dtype=np.float32)
    phase = batch.draw(0, 1) * (stride > 1.05)
    before = (np.floor(ticks / stride + phase) - phase) * stride
    before, after = np.maximum(before, 0), np.minimum(before + stride, ticks[-1])
    start, end = _between(path, before), _between(path, after)
    seen: Complexes = start + (end - start) * ((ticks - before) / np.maximum(after - before, 1e-3))
    return seen


def _between(path: Complexes, ticks: Floats) -> Complexes:
    count, width = path.shape
    whole = np.minimum(np.floor(ticks), width - 2)
    flat = whole.astype(np.int64) + np.arange(count)[:, None] * width
    low, high = path.take(flat), path.take(flat + 1)
    place: Complexes = low + (high - low) * (ticks - whole)
    return place
