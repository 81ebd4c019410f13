"""Worse sensors than the one that made a recording, so that a detector learns to expect them."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from fedtrail.detection.grid import LONGEST_STEP, TICK
from fedtrail.detection.manoeuvres import Batch
from fedtrail.trajectories.arrays import Complexes, Flags, Floats


class Sensed(NamedTuple):
    """What the sensors give."""

    velocity: Complexes  # one a sample
    step: Floats  # one a sample: the seconds between the points on either side
    usual_step: Floats  # one a sample: the same, as if no point were lost
    error: Floats  # one a row: metres of jitter


def sense(batch: Batch, velocity: Complexes, recorded_step: Floats, ordinary: Flags) -> Sensed:
    """Pass each row through a sensor of its own, some of them perfect.

    `ordinary` marks the samples of manoeuvres that are no anomaly. A position that surges during
    one makes it look like an anomaly, so many do.
    """
    step = np.where(batch.chance(0.65), 1, batch.scale(0.3, 1.3))
    step = np.where(batch.chance(0.1), batch.scale(1.3, LONGEST_STEP), step)
    step = np.where(batch.chance(0.45), step, TICK)
    step = np.maximum(step, np.median(recorded_step, axis=1, keepdims=True), dtype=np.float32)
    # Slow sensors are mostly satellite receivers, whose errors run to metres.
    receiver = step > 0.45
    error: Floats = np.where(receiver, batch.scale(0.05, 2.5), batch.scale(0.02, 0.5))
    error *= batch.chance(0.55)
    # Seconds. Most of a phone's jitter is repaired, but not where its rate is unsteady.
    jitter = batch.chance(0.1) * batch.draw(0, 0.02) * (1 + 2 * receiver)

    path = _noisy_path(batch, velocity, error, jitter)
    anywhere = np.ones_like(ordinary)
    for share, during in (0.2, anywhere), (0.08, anywhere), (0.38, ordinary):
        surging = batch.chance(np.where(receiver, share, 0.01))[:, 0] & during.any(axis=1)
        rows = Batch(batch.random, np.abs(velocity[surging]), batch.span, batch.severity)
        path[surging, 1:] += _surge(rows, velocity[surging], during[surging])
    path += _settling(batch, velocity) * (receiver & batch.chance(0.05))
    seen, gaps = _sampled(batch, path, step / TICK, receiver & (step < 1.3) & batch.chance(0.2))
    usual = np.maximum(step, recorded_step)
    error = np.hypot(error, jitter * np.abs(velocity).mean(axis=1, keepdims=True) / 2)
    return Sensed(np.diff(seen, axis=1) / TICK, np.maximum(usual, gaps), usual, error)


def _noisy_path(batch: Batch, velocity: Complexes, error: Floats, jitter: Floats) -> Complexes:
    count, width = velocity.shape
    path = np.zeros((count, width + 1), np.complex64)
    path[:, 1:] = np.cumsum(velocity, axis=1) * TICK
    # Noise is slow to draw, so each fault borrows another row's.
    noise = batch.random.standard_normal((count, 2 * width + 2), np.float32).view(np.complex64)
    drift = batch.chance(0.25) * (error + 0.05) * batch.scale(0.05, 0.6)
    # A speed column takes the error out of the distance driven, and leaves it to the sides.
    sideways = 1j * noise.imag * np.exp(1j * np.angle(np.pad(velocity, ((0, 0), (1, 0)), "edge")))
    path += np.where(batch.chance(0.06), sideways, noise) * error
    path += np.cumsum(noise[::-1], axis=1) * drift
    path[:, 1:] += velocity * np.roll(noise.real, 1, 0)[:, 1:] * jitter
    # A tracker slips, for a moment or for good.
    since = batch.clock(np.zeros_like(error))
    slipped = (since > 0) & (since < batch.scale(0.25, 120)) & batch.chance(0.15)
    path[:, 1:] += slipped * np.roll(noise, 2, 0)[:, :1] * batch.scale(0.3, 8)
    return path


def _surge(batch: Batch, velocity: Complexes, during: Flags) -> Complexes:
    """The error of a position that runs ahead or falls behind, and recovers at once or slowly.

    A repeated fix is such an error too: the position falls behind by as far as the vehicle drives.
    """
    repeats = batch.chance(0.2)
    build = np.where(repeats, batch.draw(0.8, 2.2), batch.scale(0.5, 4))
    hold = np.maximum(batch.draw(-8, 8), 0)
    recovery = np.where(batch.chance(0.3), batch.scale(8, 100), batch.scale(0.4, 5))
    start = (batch.random.random(during.shape, np.float32) * during).argmax(axis=1, keepdims=True)
    clock = batch.time - batch.time[start] + build * batch.draw(0.5, 1)
    shape = batch.ramp(clock / build) - batch.ramp((clock - build - hold) / recovery)

    # A slow vehicle's surges are small. Large ones would be the very picture of backing.
    paces = 0.7 * minimum_filter1d(batch.speed, round(12 / TICK)) + 0.3 * batch.speed
    pace = np.take_along_axis(paces, start, axis=1)
    heading = np.angle(np.take_along_axis(velocity, start, axis=1)) + batch.draw(-0.7, 0.7) ** 3
    metres = batch.scale(4, 30) * np.minimum(0.15 + pace / 12, 1)
    metres = np.where(repeats, pace * build * batch.draw(0.5, 1), metres)
    metres *= np.where(batch.chance(np.where(repeats, 0.85, 0.5)), -1, 1)
    error: Complexes = shape * metres * np.exp(1j * heading)
    return error


def _settling(batch: Batch, velocity: Complexes) -> Complexes:
    """The error of a receiver's first fixes, which close in on the truth over some seconds."""
    time = np.arange(velocity.shape[1] + 1, dtype=np.float32) * TICK
    heading = np.angle(velocity[:, :1]) + np.pi * batch.chance(0.3) + batch.draw(-1.1, 1.1) ** 3
    metres = batch.draw(0, 5) * np.minimum(1 + np.abs(velocity[:, :1]), 25)
    error: Complexes = metres * np.exp(1j * heading) * np.exp(-time / batch.scale(0.7, 5))
    return error


def _sampled(
    batch: Batch, path: Complexes, stride: Floats, lossy: Flags
) -> tuple[Complexes, Floats]:
    """The path redrawn as straight lines between points `stride` ticks apart.

    The `lossy` rows lose a point or a few in a row. Also returns the seconds that each sample's
    line spans where they did, and 0 elsewhere.
    """
    ticks = np.arange(path.shape[1], dtype=np.float32)
    phase = batch.draw(0, 1) * (stride > 1.05)
    point = np.floor(ticks / stride + phase)
    first, steps = np.floor(batch.draw(0, 1) * ticks[-1] / stride), np.floor(batch.mild(2, 5))
    gap = lossy & (point >= first) & (point < first + steps)
    before = (np.where(gap, first, point) - phase) * stride
    after = np.minimum(before + np.where(gap, steps, 1) * stride, ticks[-1])
    before = np.maximum(before, 0)
    start, end = _between(path, before), _between(path, after)
    seen: Complexes = start + (end - start) * ((ticks - before) / np.maximum(after - before, 1e-3))
    return seen, gap[:, :-1] * (steps * stride * TICK)


def _between(path: Complexes, ticks: Floats) -> Complexes:
    count, width = path.shape
    whole = np.minimum(np.floor(ticks), width - 2)
    flat = whole.astype(np.int64) + np.arange(count)[:, None] * width
    low, high = path.take(flat), path.take(flat + 1)
    place: Complexes = low + (high - low) * (ticks - whole)
    return place
