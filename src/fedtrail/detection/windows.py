"""Training windows: a participant's own driving, altered, bent and seen by a worse sensor."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from fedtrail.detection import manoeuvres
from fedtrail.detection.features import channels, own_frame, smooth
from fedtrail.detection.grid import LONGEST_STEP, TICK, resample
from fedtrail.detection.labels import Behaviour, point_labels
from fedtrail.detection.manoeuvres import WIDE, Batch, Manoeuvre
from fedtrail.detection.sensing import Sensed, sense
from fedtrail.detection.sparsity import MAX_STEP
from fedtrail.errors import InputError
from fedtrail.trajectories.arrays import Flags, Floats, Indices
from fedtrail.trajectories.ranges import means
from fedtrail.trajectories.tracks import Tracks

WIDTH = 128  # samples
UNSURE = -1  # a target that teaches nothing

# Metres of position error, by label, beyond which an anomaly is lost in it. That for a sudden
# acceleration is for each `_GAIN` by which the speed grows.
_MAX_ERROR = (np.inf, 1.0, np.inf, 0.7, 0.3, 1.6)
_GAIN = 10.0  # m/s

# What happens in a window, with its share of the windows.
_SCENARIOS: list[tuple[Manoeuvre | None, Behaviour, float]] = [
    (None, Behaviour.NORMAL, 0.16),
    (manoeuvres.dithering, Behaviour.NORMAL, 0.03),
    (manoeuvres.brisk_acceleration, Behaviour.NORMAL, 0.08),
    (manoeuvres.brisk_start, Behaviour.NORMAL, 0.03),
    (manoeuvres.braking, Behaviour.NORMAL, 0.04),
    (manoeuvres.uneven_speed, Behaviour.NORMAL, 0.06),
    (manoeuvres.short_stop, Behaviour.NORMAL, 0.03),
    (manoeuvres.parking, Behaviour.NORMAL, 0.02),
    (manoeuvres.wandering, Behaviour.NORMAL, 0.06),
    (manoeuvres.sudden_acceleration, Behaviour.SUDDEN_ACCELERATION, 0.11),
    (manoeuvres.racing_start, Behaviour.SUDDEN_ACCELERATION, 0.04),
    (manoeuvres.long_stop, Behaviour.LONG_STOP, 0.05),
    (manoeuvres.frequent_shifting, Behaviour.FREQUENT_SHIFTING, 0.11),
    (manoeuvres.swerving, Behaviour.SWERVING, 0.11),
    (manoeuvres.reverse_driving, Behaviour.REVERSE_DRIVING, 0.07),
]


@dataclass(frozen=True, eq=False)
class RecordedMotion:
    """All of a participant's driving, end to end, in the vehicles' own frames."""

    offsets: Indices
    stretch: Indices  # one a sample, like the rest
    along: Floats
    across: Floats
    turn: Floats
    trend: Floats  # `along` without its noise
    step: Floats
    given: NDArray[np.int8]  # from the file's `label` column
    vague: Flags  # where that labels a whole track, and so does not say when


@dataclass(frozen=True, eq=False)
class Windows:
    """Inputs, and what the network should say about them."""

    inputs: NDArray[np.float32]  # (windows, WIDTH, channels)
    targets: NDArray[np.int64]  # (windows, WIDTH / 2): a label, or UNSURE
    # An anomaly that shows somewhere among these steps. A whole track's label counts only here.
    somewhere: NDArray[np.int64]


def recorded_motion(tracks: Tracks) -> RecordedMotion:
    """Resample the tracks, and resolve their motion.

    Reported speeds are left out, so that the detector learns the faults of the positions.
    """
    given, grid = point_labels(tracks), resample(replace(tracks, speed=None))
    if not len(grid.time):
        raise InputError(
            f"No track has a point at least every {LONGEST_STEP} s for 2 s or more, so there is "
            "nothing to train a detector on. Use tracks recorded at 1 Hz or faster."
        )
    along, across, turn, trend = np.zeros((4, len(grid.time)), np.float32)
    for samples, valid in grid.batches():
        motion = own_frame(grid.velocity[samples], valid)
        steady = motion.trend + smooth(motion.along - motion.trend, 0.7)
        parts = motion.along, motion.across, motion.turn, steady
        for whole, part in zip((along, across, turn, trend), parts, strict=True):
            whole[samples[valid]] = part[valid]
    step, track = grid.step.astype(np.float32), grid.track[grid.stretch]
    vague = means(given > 0, tracks.offsets[:-1], tracks.offsets[1:])[track] == 1
    return RecordedMotion(
        grid.offsets, grid.stretch, along, across, turn, trend, step, given[grid.point], vague
    )


def draw(motion: RecordedMotion, count: int, random: Generator) -> Windows:
    """`count` new windows."""
    samples = _cut(motion, count, random)
    given, joins = motion.given[samples], samples == motion.offsets[motion.stretch[samples]]
    joins[:, 0] = False
    labelled = given.max(axis=1, keepdims=True) > 0
    batch = Batch(random, motion.along[samples], WIDTH * TICK, WIDE)
    recorded = motion.trend[samples]
    speed = _joined_speeds(batch, recorded, joins, keep=labelled)
    # Faster driving must not magnify the recorded sideways motion.
    turn = motion.turn[samples] * np.clip(np.abs(recorded) / np.maximum(np.abs(speed), 1), 0, 1)

    unaltered = speed.copy()
    offset, events = np.zeros_like(speed), given.astype(np.int64)
    scenarios = random.choice(len(_SCENARIOS), count, p=[share for _, _, share in _SCENARIOS])
    for scenario, (manoeuvre, label, _) in enumerate(_SCENARIOS):
        rows = (scenarios == scenario) & ~labelled[:, 0]
        if manoeuvre and rows.any():
            altered = manoeuvre(Batch(random, speed[rows], WIDTH * TICK, WIDE))
            speed[rows], offset[rows] = altered.speed, altered.offset
            events[rows] = altered.during * label
    changing = batch.chance(0.25) & (speed.min(axis=1, keepdims=True) > 2)
    offset += manoeuvres.lane_changes(batch).offset * changing

    sideways = motion.across[samples] * np.where(batch.chance(0.3), 1, np.clip(np.abs(speed), 0, 1))
    sideways += np.diff(offset, axis=1, prepend=offset[:, :1]) / TICK
    tightest = np.abs(speed) / 5  # rad/s, on a circle of 5 m
    heading = np.cumsum(np.clip(turn + _bends(batch, speed), -tightest, tightest), axis=1) * TICK
    velocity = (speed + 1j * sideways) * (np.cos(heading) + 1j * np.sin(heading))
    velocity = np.where(batch.chance(0.5), velocity, velocity.conj())
    changing_speed = np.abs(np.gradient(speed - unaltered, TICK, axis=1)) > 1.2
    ordinary = changing_speed & ~events.any(axis=1, keepdims=True)
    sensed = sense(batch, velocity, motion.step[samples], ordinary)

    valid = _visible(batch, joins, events > 0)
    targets = _targets(events, speed, unaltered)
    targets[_lost(targets, speed, sensed)] = UNSURE
    somewhere = np.maximum(targets, 0) * (events > 0) * valid
    targets[~valid | motion.vague[samples]] = UNSURE
    inputs = channels(own_frame(sensed.velocity, valid), sensed.step, valid)
    return Windows(inputs, targets[:, ::2], somewhere[:, ::2])


def _cut(motion: RecordedMotion, count: int, random: Generator) -> Indices:
    starts = random.integers(len(motion.along), size=count)
    # Trackers err most as a vehicle comes into view, so the network must see many beginnings.
    starts = np.where(random.random(count) < 0.3, motion.offsets[motion.stretch[starts]], starts)
    if len(marked := np.flatnonzero(motion.given)):
        share = count // 10
        starts[:share] = random.choice(marked, share) - random.integers(WIDTH, size=share)
        random.shuffle(starts)
    return (starts[:, None] + np.arange(WIDTH)) % len(motion.along)


def _joined_speeds(batch: Batch, trend: Floats, joins: Flags, keep: Flags) -> Floats:
    """Recorded speeds, with no jump from one stretch to the next, and often on a faster road."""
    lift = -np.cumsum(np.diff(trend, axis=1, prepend=trend[:, :1]) * joins, axis=1)
    lift += batch.chance(0.5) * ~keep * batch.draw(-6, 30)
    lift -= np.minimum((np.maximum(trend, 0) + lift).min(axis=1, keepdims=True), 0)
    return batch.speed + lift


def _bends(batch: Batch, speed: Floats) -> Floats:
    """The turning, in rad/s, of corners, winding roads and roundabouts."""
    duration = batch.scale(2.5, 25)
    clock = batch.clock(duration)
    ease = batch.scale(0.25, 3)
    corner = np.clip(np.minimum(clock, duration - clock) / ease, 0, 1)
    around = np.clip(np.minimum(clock + 2.5, duration + 2.5 - clock) / ease, 0, 1)
    shape = np.where(batch.chance(0.3), np.where(duration > 4, 2 * corner - around, corner), corner)
    shape = np.where(batch.chance(0.3), batch.wobble(9, 40), shape)
    sideways = batch.chance(0.35) * batch.scale(0.5, 6)  # m/s²
    return shape * sideways / np.maximum(np.abs(speed), 1)


def _visible(batch: Batch, joins: Flags, events: Flags) -> Flags:
    """End some windows early, where their stretch does, but never before their anomaly."""
    ends = np.where(joins.any(axis=1), joins.argmax(axis=1), WIDTH)[:, None]
    ends = np.where(batch.chance(0.3), np.maximum(ends, 12), WIDTH)
    ends = np.where(batch.chance(0.08), batch.draw(8, WIDTH).astype(np.int64), ends)
    needed = (events * np.arange(1, WIDTH + 1)).max(axis=1, keepdims=True)
    valid: Flags = np.arange(WIDTH) < (np.maximum(ends, needed) + 1) // 2 * 2
    return valid


def _lost(targets: Indices, speed: Floats, sensed: Sensed) -> Flags:
    """Where the sensor is too slow or too noisy to show the target."""
    burst = targets == Behaviour.SUDDEN_ACCELERATION
    gain = (np.maximum(np.diff(speed, axis=1), 0) * burst[:, 1:]).sum(axis=1, keepdims=True)
    limit = np.array(_MAX_ERROR)[targets] * np.where(burst, (gain / _GAIN) ** 1.5, 1)
    lost: Flags = (sensed.usual_step > np.array(MAX_STEP)[targets]) | (sensed.error > limit)
    return lost


def _targets(events: Indices, speed: Floats, unaltered: Floats) -> NDArray[np.int64]:
    """Label each sample, leaving out those that could fairly be called either way."""
    unsure = maximum_filter1d(events > 0, 9) & (events == 0)
    # An ordinary manoeuvre on top of recorded driving can add up to a sudden acceleration.
    gain, recorded_gain = ((v[:, 8:] - v[:, :-8]) / (8 * TICK) for v in (speed, unaltered))
    launch = np.pad((gain > 3.4) & (gain - recorded_gain > 1), ((0, 0), (4, 4)))
    unsure |= maximum_filter1d(launch, 13) & (events == 0)
    pace = np.abs(smooth(speed, 1))
    standing = smooth((pace < 0.25).astype(np.float32), 1.2) > 0.99
    unsure |= (pace < 0.6) & ~standing & (events == 0)
    unsure |= (speed < -1.05) & (events == 0)
    targets = np.where(standing & (events == 0), Behaviour.LONG_STOP, events)
    return np.where(unsure & ~standing, UNSURE, targets)
