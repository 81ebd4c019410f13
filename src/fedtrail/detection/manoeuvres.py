"""Things that drivers do, dangerous or ordinary, laid over recorded speeds.

Every function alters many rows at once, each with its own random parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fedtrail.detection.grid import TICK
from fedtrail.detection.labels import Behaviour
from fedtrail.trajectories.arrays import Flags, Floats

Range = tuple[float, float]


@dataclass(frozen=True)
class Severity:
    """The ranges from which anomalies are drawn. The defaults are those of typical events."""

    acceleration: Range = (4.5, 7)  # m/s²
    acceleration_time: Range = (2, 3)  # s
    stop_time: Range = (26, 45)  # s
    shift: Range = (2, 3.5)  # ± m/s
    shift_period: Range = (3, 5)  # s
    shifts: Range = (3, 5)
    swerve: Range = (0.7, 1.6)  # ± m
    swerve_period: Range = (2.5, 5)  # s
    swerves: Range = (2, 4)
    backing: Range = (1.5, 4)  # m/s
    backing_time: Range = (3, 8)  # s
    pull_away: Range = (1.5, 3)  # m/s², after standing or backing


TYPICAL = Severity()
# Training reaches past the typical on both sides. Its stops are short because the network only
# marks standing; how long a stop lasted is measured afterwards.
WIDE = Severity(
    acceleration=(4.1, 12),
    acceleration_time=(1.8, 7),
    stop_time=(6, 24),
    shift=(1.9, 6.5),
    shift_period=(2.3, 6.3),
    shifts=(2.6, 5),
    swerve=(0.65, 3),
    swerve_period=(2, 6.3),
    swerves=(1.9, 5),
    backing=(1.3, 7),
    backing_time=(2.5, 11),
    pull_away=(1, 7),
)


@dataclass(frozen=True, eq=False)
class Altered:
    """Rows after a manoeuvre."""

    speed: Floats  # m/s along the path
    offset: Floats  # metres to the left of the path
    during: Flags


class Batch:
    """The rows to alter, and the seconds of each within which a manoeuvre should fit."""

    def __init__(self, random: Generator, speed: Floats, span: float, severity: Severity) -> None:
        self.random, self.speed, self.span, self.severity = random, speed, span, severity
        self.time = np.arange(speed.shape[1], dtype=np.float32) * TICK

    def draw(self, low: float, high: float) -> Floats:
        """A uniform value a row."""
        return low + (high - low) * self.random.random((len(self.speed), 1), np.float32)

    def scale(self, low: float, high: float) -> Floats:
        """A log-uniform value a row."""
        return low * (high / low) ** self.draw(0, 1)

    def mild(self, low: float, high: float) -> Floats:
        """A value a row, most often near `low`, where an anomaly is hardest to tell."""
        return low * (high / low) ** (self.draw(0, 1) ** 2)

    def chance(self, share: float | Floats) -> Flags:
        """True for about this share of the rows."""
        return self.draw(0, 1) < share

    def clock(self, duration: Floats) -> Floats:
        """Seconds since the start of something that lasts `duration`."""
        start: Floats = self.draw(0, 1) * np.maximum(self.span - duration, 0)
        return self.time - start

    def wobble(self, shortest: float, longest: float) -> Floats:
        """A smooth random signal within ±1, with periods between the given seconds."""
        blend = np.zeros(self.speed.shape, np.float32)
        for weight in 0.6, 0.4:
            cycles = self.time / self.scale(shortest, longest) + self.draw(0, 1)
            blend += weight * np.sin(2 * np.pi * cycles)
        return blend

    def ramp(self, progress: Floats) -> Floats:
        """Rise from 0 to 1 as `progress` does, in some rows straight and in some eased."""
        straight = np.clip(progress, 0, 1)
        easing = np.clip(self.draw(-0.5, 1.5), 0, 1)
        return straight + easing * (straight**2 * (3 - 2 * straight) - straight)

    def swings(self, period: Floats, count: Floats) -> tuple[Floats, Flags]:
        """Oscillate about ±1, evenly in some rows and raggedly in others."""
        ragged = np.clip(self.draw(-0.5, 1), 0, 1)
        cycle = self.clock(period * count) / period
        cycle = cycle + ragged * 0.2 * self.wobble(6, 16)
        sine = np.sin(2 * np.pi * (cycle + self.chance(0.5) / 2))
        squareness = self.scale(0.1, 3)
        wave = np.where(
            self.chance(0.15),
            np.arcsin(sine) * (2.2 / np.pi),
            np.tanh(squareness * sine) / np.tanh(squareness),
        )
        fade = np.clip(np.minimum(cycle, count - cycle) / self.scale(0.1, 0.6), 0, 1)
        return wave * fade * (1 + ragged * 0.4 * self.wobble(4, 14)), fade > 0

    def along(self, speed: Floats, during: Flags) -> Altered:
        """A manoeuvre that changes only the speed."""
        return Altered(speed, np.zeros_like(speed), during)


Manoeuvre = Callable[[Batch], Altered]


def sudden_acceleration(batch: Batch) -> Altered:
    """Gain speed far faster than traffic does."""
    rate = batch.mild(*batch.severity.acceleration)
    return _speed_up(batch, rate, batch.mild(*batch.severity.acceleration_time))


def racing_start(batch: Batch) -> Altered:
    """Stop, and pull away far faster than traffic does."""
    rate = batch.mild(*batch.severity.acceleration)
    return _standing_start(batch, rate, batch.mild(*batch.severity.acceleration_time))


def long_stop(batch: Batch) -> Altered:
    """Brake, stand, and pull away."""
    duration = batch.draw(*batch.severity.stop_time)
    clock = batch.clock(duration)
    return batch.along(_halted(batch, clock, duration), (clock >= 0) & (clock <= duration))


def frequent_shifting(batch: Batch) -> Altered:
    """Speed up and slow down, again and again."""
    severity = batch.severity
    wave, during = batch.swings(batch.scale(*severity.shift_period), batch.draw(*severity.shifts))
    return batch.along(_sped(batch, batch.mild(*severity.shift) * wave), during)


def swerving(batch: Batch) -> Altered:
    """Swing from side to side."""
    severity = batch.severity
    wave, during = batch.swings(batch.draw(*severity.swerve_period), batch.mild(*severity.swerves))
    return Altered(np.maximum(batch.speed, 2), batch.mild(*severity.swerve) * wave, during)


def reverse_driving(batch: Batch) -> Altered:
    """Brake, back up, and drive on."""
    duration = batch.scale(*batch.severity.backing_time)
    before, after = (np.maximum(batch.draw(-2, 3), 0) for _ in range(2))
    clock = batch.clock(before + duration + after)
    progress = np.minimum(clock - before, before + duration - clock) / batch.scale(0.2, 1.2)
    backing = batch.scale(*batch.severity.backing) * batch.ramp(progress)
    backing *= 1 + batch.draw(0, 0.35) * batch.wobble(2, 8)
    return batch.along(_halted(batch, clock, before + duration + after) - backing, backing > 0.5)


ANOMALOUS: dict[Behaviour, Manoeuvre] = {
    Behaviour.SUDDEN_ACCELERATION: sudden_acceleration,
    Behaviour.LONG_STOP: long_stop,
    Behaviour.FREQUENT_SHIFTING: frequent_shifting,
    Behaviour.SWERVING: swerving,
    Behaviour.REVERSE_DRIVING: reverse_driving,
}


def brisk_acceleration(batch: Batch) -> Altered:
    """Gain speed firmly, or sharply for just a moment."""
    brief = batch.chance(0.25)
    rate = np.where(brief, batch.draw(3, 7), batch.draw(1.5, 3.2))
    return _speed_up(batch, rate, np.where(brief, batch.draw(2, 5) / rate, batch.draw(2, 8)))


def brisk_start(batch: Batch) -> Altered:
    """Stop, and pull away firmly."""
    return _standing_start(batch, batch.draw(1.8, 3.3), batch.draw(2, 8))


def braking(batch: Batch) -> Altered:
    """Brake, up to an emergency stop, and recover."""
    loss = batch.draw(3, 16)
    duration = loss / batch.scale(1.5, 9)
    clock = batch.clock(duration)
    recovery = (clock - duration - batch.draw(0, 8)) * batch.draw(0.3, 2.5) / loss
    change = loss * (np.clip(recovery, 0, 1) - batch.ramp(clock / duration))
    return batch.along(_sped(batch, change), change < 0)


def uneven_speed(batch: Batch) -> Altered:
    """Vary the speed too gently, too slowly or too few times to be shifting."""
    gentle, slow = batch.chance(0.33), batch.chance(0.5)
    period = np.where(slow & ~gentle, batch.draw(10, 25), batch.draw(3, 7))
    size = np.where(gentle, batch.draw(0.3, 1), np.minimum(batch.draw(1, 5), period * 0.42))
    count = np.where(gentle | slow, batch.draw(2, 8), batch.draw(0.5, 1.4))
    wave, during = batch.swings(period, count)
    return batch.along(_sped(batch, size * wave), during)


def dithering(batch: Batch) -> Altered:
    """Pick a slightly different speed every second, as simulators' drivers do."""
    seconds = batch.time.astype(np.int64)
    dither = batch.random.uniform(-1, 1, (len(batch.speed), seconds[-1] + 1)).astype(np.float32)
    change = dither[:, seconds] * batch.draw(0.6, 2)
    return batch.along(_sped(batch, change), change != 0)


def short_stop(batch: Batch) -> Altered:
    """Stop for a moment, perhaps rolling back a little."""
    duration = batch.draw(0, 5)
    clock = batch.clock(duration)
    during = (clock >= 0) & (clock <= duration)
    roll = batch.chance(0.3) * batch.draw(0, 0.5) * during
    return batch.along(_halted(batch, clock, duration) - roll, during)


def parking(batch: Batch) -> Altered:
    """Stop, and back up slower than a walk."""
    duration = batch.draw(3, 14)
    clock = batch.clock(duration)
    backing = batch.draw(0.5, 1) * batch.ramp(np.minimum(clock, duration - clock))
    return batch.along(_halted(batch, clock, duration) - backing, backing > 0)


def lane_changes(batch: Batch) -> Altered:
    """Change lane, and perhaps change again or back. Some files show that as a jump."""
    duration = np.where(batch.chance(0.1), TICK, batch.scale(1.8, 8))
    clock = batch.clock(duration)
    again = batch.chance(0.5) * np.where(batch.chance(0.7), -1, 1).astype(np.float32)
    second = clock - duration - batch.scale(0.5, 10)
    third = second - duration - batch.draw(4, 12)
    lanes = batch.ramp(clock / duration) + again * batch.ramp(second / duration)
    lanes += (again < 0) * batch.chance(0.3) * batch.ramp(third / duration)
    return Altered(batch.speed, lanes * batch.draw(2.6, 4.2), clock >= 0)


def wandering(batch: Batch) -> Altered:
    """Drift within the lane too little, too slowly or too few times to be swerving."""
    slight, slow = batch.chance(0.4), batch.chance(0.5)
    period = np.where(slow & ~slight, batch.draw(10, 25), batch.draw(2.5, 7))
    size = np.where(slight, batch.draw(0.05, 0.28), batch.draw(0.3, 1.5))
    count = np.where(slight | slow, batch.draw(2, 10), batch.draw(0.5, 1))
    wave, during = batch.swings(period, count)
    return Altered(batch.speed, size * wave, during)


def _standing_start(batch: Batch, rate: Floats, duration: Floats) -> Altered:
    clock = batch.clock(duration)
    slowing = np.maximum(-clock - batch.draw(0.5, 12), 0) * batch.scale(1.2, 6)
    # Afterwards the vehicle eases back to the recorded speed, as its burst fades.
    base = np.minimum(batch.speed, slowing + np.maximum(clock - duration, 0) * batch.draw(0, 1.5))
    return _burst(batch, base, clock, rate, duration)


def _speed_up(batch: Batch, rate: Floats, duration: Floats) -> Altered:
    return _burst(batch, batch.speed, batch.clock(duration), rate, duration)


def _burst(batch: Batch, base: Floats, clock: Floats, rate: Floats, duration: Floats) -> Altered:
    """Gain speed over `base` while `clock` runs from 0 to `duration`, and later lose it again."""
    during = (clock >= 0) & (clock <= duration)
    push = during * (1 + np.clip(batch.draw(-0.4, 0.6), 0, 1) * batch.wobble(1, 4))
    gain = rate * duration
    rise = batch.ramp(np.cumsum(push, axis=1) / np.maximum(push.sum(axis=1, keepdims=True), 0.1))
    hold = np.maximum(batch.draw(-6, 14), 0)
    fall = batch.ramp((clock - duration - hold) * batch.scale(0.5, 10) / gain)
    marked = (clock > -0.3) & (clock < duration + 0.1)
    return batch.along(base + gain * (rise - fall), marked)


def _sped(batch: Batch, change: Floats) -> Floats:
    """The speed after a change, which may stop a vehicle but never sends it backwards."""
    return np.maximum(batch.speed + change, np.minimum(batch.speed, 0))


def _halted(batch: Batch, clock: Floats, duration: Floats) -> Floats:
    """The speed of a vehicle that stands while `clock` runs from 0 to `duration`."""
    slowing = -clock * np.where(batch.chance(0.1), 40, batch.scale(1.2, 8))
    leaving = (clock - duration) * batch.scale(*batch.severity.pull_away)
    limit = np.maximum(np.maximum(slowing, leaving), 0)
    return np.clip(batch.speed, -limit, limit)
