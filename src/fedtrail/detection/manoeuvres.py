"""Things that drivers do, dangerous or ordinary, laid over recorded speeds.

Every function alters many rows at once, each with its own random parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fedtrail.detection.grid import TICK, Flags, Floats
from fedtrail.detection.labels import Label

Range = tuple[float, float]


@dataclass(frozen=True)
class Severity:
    """The ranges from which anomalies are drawn."""

    acceleration: Range  # m/s²
    acceleration_time: Range  # s
    stop_time: Range  # s
    shift: Range  # ± m/s
    shift_period: Range  # s
    shifts: Range
    swerve: Range  # ± m
    swerve_period: Range  # s
    swerves: Range
    backing: Range  # m/s
    backing_time: Range  # s
    pull_away: Range  # m/s², after standing or backing


TYPICAL = Severity(
    acceleration=(4.5, 7),
    acceleration_time=(2, 3),
    stop_time=(26, 45),
    shift=(2, 3.5),
    shift_period=(3, 5),
    shifts=(3, 5),
    swerve=(0.7, 1.6),
    swerve_period=(2.5, 5),
    swerves=(2, 4),
    backing=(1.5, 4),
    backing_time=(3, 8),
    pull_away=(1.5, 3),
)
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
    backing=(1.2, 7),
    backing_time=(2.5, 11),
    pull_away=(1, 7),
)


@dataclass(frozen=True, eq=False)
class Altered:
    """Rows after a manoeuvre."""

    speed: Floats  # m/s along the path
    offset: Floats  # metres to the left of the path
    during: Flags


class Stage:
    """The rows to alter, and the seconds of each within which a manoeuvre should fit."""

    def __init__(self, random: Generator, speed: Floats, room: float, severity: Severity) -> None:
        self.random, self.speed, self.room, self.severity = random, speed, room, severity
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

    def chance(self, share: float) -> Flags:
        """True for about this share of the rows."""
        return self.draw(0, 1) < share

    def clock(self, duration: Floats) -> Floats:
        """Seconds since the start of something that lasts `duration`."""
        start: Floats = self.draw(0, 1) * np.maximum(self.room - duration, 0)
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
        eased: Floats = straight + easing * (straight**2 * (3 - 2 * straight) - straight)
        return eased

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


Manoeuvre = Callable[[Stage], Altered]


def sudden_acceleration(stage: Stage) -> Altered:
    """Gain speed far faster than traffic does."""
    severity = stage.severity
    return _surge(
        stage, stage.mild(*severity.acceleration), stage.mild(*severity.acceleration_time)
    )


def long_stop(stage: Stage) -> Altered:
    """Brake, stand, and pull away."""
    duration = stage.draw(*stage.severity.stop_time)
    clock = stage.clock(duration)
    return stage.along(_halted(stage, clock, duration), (clock >= 0) & (clock <= duration))


def frequent_shifting(stage: Stage) -> Altered:
    """Speed up and slow down, again and again."""
    severity = stage.severity
    wave, during = stage.swings(stage.scale(*severity.shift_period), stage.draw(*severity.shifts))
    return stage.along(_sped(stage, stage.mild(*severity.shift) * wave), during)


def swerving(stage: Stage) -> Altered:
    """Swing from side to side."""
    severity = stage.severity
    wave, during = stage.swings(stage.draw(*severity.swerve_period), stage.mild(*severity.swerves))
    return Altered(np.maximum(stage.speed, 2), stage.mild(*severity.swerve) * wave, during)


def reverse_driving(stage: Stage) -> Altered:
    """Brake, back up, and drive on."""
    duration = stage.scale(*stage.severity.backing_time)
    before, after = (np.maximum(stage.draw(-2, 3), 0) for _ in range(2))
    clock = stage.clock(before + duration + after)
    progress = np.minimum(clock - before, before + duration - clock) / stage.scale(0.2, 1.2)
    backing = stage.scale(*stage.severity.backing) * stage.ramp(progress)
    backing *= 1 + stage.draw(0, 0.35) * stage.wobble(2, 8)
    return stage.along(_halted(stage, clock, before + duration + after) - backing, backing > 0.5)


ANOMALOUS: dict[Label, Manoeuvre] = {
    Label.SUDDEN_ACCELERATION: sudden_acceleration,
    Label.LONG_STOP: long_stop,
    Label.FREQUENT_SHIFTING: frequent_shifting,
    Label.SWERVING: swerving,
    Label.REVERSE_DRIVING: reverse_driving,
}


def brisk_acceleration(stage: Stage) -> Altered:
    """Gain speed firmly, or sharply for just a moment."""
    brief = stage.chance(0.25)
    rate = np.where(brief, stage.draw(3, 7), stage.draw(1.5, 3.2))
    return _surge(stage, rate, np.where(brief, stage.draw(2, 5) / rate, stage.draw(2, 8)))


def braking(stage: Stage) -> Altered:
    """Brake, up to an emergency stop, and recover."""
    loss = stage.draw(3, 16)
    duration = loss / stage.scale(1.5, 9)
    clock = stage.clock(duration)
    recovery = (clock - duration - stage.draw(0, 8)) * stage.draw(0.3, 2.5) / loss
    change = loss * (np.clip(recovery, 0, 1) - stage.ramp(clock / duration))
    return stage.along(_sped(stage, change), change < 0)


def uneven_speed(stage: Stage) -> Altered:
    """Vary the speed too gently, too slowly or too few times to be shifting."""
    gentle, slow = stage.chance(0.33), stage.chance(0.5)
    period = np.where(slow & ~gentle, stage.draw(10, 25), stage.draw(3, 7))
    size = np.where(gentle, stage.draw(0.3, 1), np.minimum(stage.draw(1, 5), period * 0.42))
    count = np.where(gentle | slow, stage.draw(2, 8), stage.draw(0.5, 1.4))
    wave, during = stage.swings(period, count)
    return stage.along(_sped(stage, size * wave), during)


def dithering(stage: Stage) -> Altered:
    """Pick a slightly different speed every second, as simulators' drivers do."""
    seconds = stage.time.astype(np.int64)
    dither = stage.random.uniform(-1, 1, (len(stage.speed), seconds[-1] + 1)).astype(np.float32)
    change = dither[:, seconds] * stage.draw(0.6, 2)
    return stage.along(_sped(stage, change), change != 0)


def short_stop(stage: Stage) -> Altered:
    """Stop for a moment, perhaps rolling back a little."""
    duration = stage.draw(0, 5)
    clock = stage.clock(duration)
    during = (clock >= 0) & (clock <= duration)
    roll = stage.chance(0.3) * stage.draw(0, 0.5) * during
    return stage.along(_halted(stage, clock, duration) - roll, during)


def lane_changes(stage: Stage) -> Altered:
    """Change lane, and perhaps change again or back. Some files show that as a jump."""
    duration = np.where(stage.chance(0.1), TICK, stage.scale(1.8, 8))
    clock = stage.clock(duration)
    again = stage.chance(0.5) * np.where(stage.chance(0.7), -1, 1).astype(np.float32)
    second = clock - duration - stage.scale(0.5, 10)
    third = second - duration - stage.draw(4, 12)
    lanes = stage.ramp(clock / duration) + again * stage.ramp(second / duration)
    lanes += (again < 0) * stage.chance(0.3) * stage.ramp(third / duration)
    return Altered(stage.speed, lanes * stage.draw(2.6, 4.2), clock >= 0)


def wandering(stage: Stage) -> Altered:
    """Drift within the lane too little, too slowly or too few times to be swerving."""
    slight, slow = stage.chance(0.4), stage.chance(0.5)
    period = np.where(slow & ~slight, stage.draw(10, 25), stage.draw(2.5, 7))
    size = np.where(slight, stage.draw(0.05, 0.28), stage.draw(0.3, 1.5))
    count = np.where(slight | slow, stage.draw(2, 10), stage.draw(0.5, 1))
    wave, during = stage.swings(period, count)
    return Altered(stage.speed, size * wave, during)


def _surge(stage: Stage, rate: Floats, duration: Floats) -> Altered:
    clock = stage.clock(duration)
    during = (clock >= 0) & (clock <= duration)
    push = during * (1 + np.clip(stage.draw(-0.4, 0.6), 0, 1) * stage.wobble(1, 4))
    gain = rate * duration
    rise = stage.ramp(np.cumsum(push, axis=1) / np.maximum(push.sum(axis=1, keepdims=True), 0.1))
    hold = np.maximum(stage.draw(-6, 14), 0)
    fall = stage.ramp((clock - duration - hold) * stage.scale(0.5, 10) / gain)
    return stage.along(
        stage.speed + gain * (rise - fall), (clock > -0.3) & (clock < duration + 0.1)
    )


def _sped(stage: Stage, change: Floats) -> Floats:
    """The speed after a change, which may stop a vehicle but never sends it backwards."""
    return np.maximum(stage.speed + change, np.minimum(stage.speed, 0))


def _halted(stage: Stage, clock: Floats, duration: Floats) -> Floats:
    """The speed of a vehicle that stands while `clock` runs from 0 to `duration`."""
    slowing = -clock * np.where(stage.chance(0.1), 40, stage.scale(1.2, 8))
    leaving = (clock - duration) * stage.scale(*stage.severity.pull_away)
    limit = np.maximum(np.maximum(slowing, leaving), 0)
    return np.clip(stage.speed, -limit, limit)
