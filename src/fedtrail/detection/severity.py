"""How bad an event is, in its own unit, and why it is one, in words."""

from functools import cache
from typing import NamedTuple

import numpy as np

from fedtrail.detection.features import Values
from fedtrail.detection.flow import Flow
from fedtrail.detection.grid import TICK, Grid
from fedtrail.detection.labels import Behaviour
from fedtrail.trajectories.arrays import Complexes, Floats

# What the severity of each label measures, and in which unit.
MEASURES = {
    Behaviour.SUDDEN_ACCELERATION: ("acceleration", "m/s²"),
    Behaviour.LONG_STOP: ("time standing", "s"),
    Behaviour.FREQUENT_SHIFTING: ("swing in speed, each way", "m/s"),
    Behaviour.SWERVING: ("swing to each side", "m"),
    Behaviour.REVERSE_DRIVING: ("distance driven the wrong way", "m"),
}

_KMH = 3.6
_BURST = 8  # samples over which an acceleration is measured
_MARGIN = 4  # samples on either side of an event
_TREND = 2.5  # seconds; smoothing over this long removes swings
_JITTER = 0.1  # seconds; smoothing over this long calms noise, and leaves swings


class Finding(NamedTuple):
    """An event's severity, in the unit that `MEASURES` gives, and one sentence on it."""

    severity: float
    reason: str


def describe(flow: Flow, label: Behaviour, start: int, stop: int) -> Finding:
    """Measure the event in the samples `start:stop`. A long stop is `describe_stop`'s."""
    grid, seconds = flow.grid, (stop - start) * TICK
    if label == Behaviour.SUDDEN_ACCELERATION:
        return _acceleration(np.abs(grid.velocity[_around(grid, start, stop, _MARGIN)]))
    if label == Behaviour.REVERSE_DRIVING:
        return _reversal(grid.velocity[start:stop], flow.opposition.share[start:stop])
    wide = _around(grid, start, stop, 4 * _MARGIN)
    during = slice(start - wide.start, stop - wide.start)
    speed = np.abs(grid.velocity[wide])
    pace = _KMH * speed[during].mean()
    if label == Behaviour.FREQUENT_SHIFTING:
        size, times = _swings(speed, during)
        swing = f"±{size:.1f} m/s around {pace:.0f} km/h"
        return Finding(size, f"Its speed swung by {swing}, {times} in {seconds:.0f} s.")
    heading = np.exp(1j * np.angle(_smoothed(grid.velocity[wide], _TREND)))
    size, times = _swings(np.cumsum((grid.velocity[wide] / heading).imag) * TICK, during)
    return Finding(
        size, f"Swung {size:.1f} m to each side, {times} in {seconds:.0f} s, at {pace:.0f} km/h."
    )


def describe_stop(seconds: float, passing: int) -> Finding:
    """A long stop, during which `passing` vehicles were seen to drive past."""
    if not passing:
        return Finding(seconds, f"Stood for {seconds:.0f} s on the road, with no queue or signal.")
    vehicles = "1 vehicle" if passing == 1 else f"{passing} vehicles"
    return Finding(seconds, f"Stood for {seconds:.0f} s on the road while {vehicles} drove past.")


def _around(grid: Grid, start: int, stop: int, margin: int) -> slice:
    low, high = grid.offsets[grid.stretch[start] :][:2]
    return slice(max(start - margin, low), min(stop + margin, high))


def _acceleration(speed: Floats) -> Finding:
    """The steepest two seconds."""
    burst = min(_BURST, len(speed) - 1)
    steady = _smoothed(speed, _JITTER)
    rates = (steady[burst:] - steady[:-burst]) / (burst * TICK)
    first = int(rates.argmax())
    before, after = _KMH * steady[: first + 1].min(), _KMH * steady[first + burst :].max()
    return Finding(
        float(rates[first]),
        f"Accelerated at {rates[first]:.1f} m/s², from {before:.0f} to {after:.0f} km/h.",
    )


def _reversal(velocity: Complexes, opposed_share: Floats) -> Finding:
    steady = _smoothed(velocity, 4 * _JITTER)
    metres, seconds = float(np.abs(steady).sum() * TICK), len(velocity) * TICK
    pace = f"{metres:.0f} m at {_KMH * metres / seconds:.0f} km/h"
    if np.mean(opposed_share > 0) <= 0.5:
        return Finding(metres, f"Backed up for {pace}.")
    share = opposed_share[opposed_share > 0].mean()
    return Finding(
        metres, f"Drove against the traffic for {pace}, where {share:.0%} of it goes the other way."
    )


def _swings(values: Floats, during: slice) -> tuple[float, str]:
    """How far values swing to each side of their trend, and how many times there and back."""
    swing = (_smoothed(values, _JITTER) - _smoothed(values, _TREND))[during]
    # A half swing reaches out clearly to the side opposite the last one.
    clear = np.flatnonzero(np.abs(swing) >= 0.5 * swing.std())
    count = max((np.diff(swing[clear] > 0).sum() + 1) // 2, 1)
    # That of a sine with the same power, since sparse points miss the peaks.
    size = float(np.sqrt(2) * swing[clear[0] : clear[-1] + 1].std())
    return size, {1: "once", 2: "twice"}.get(count, f"{count} times")


def _smoothed(values: Values, seconds: float) -> Values:
    """A Gaussian mean of the values that there are."""
    bell = _bell(seconds)
    inside = slice(len(bell) // 2, len(bell) // 2 + len(values))
    mean: Values = (
        np.convolve(values, bell)[inside] / np.convolve(np.ones(len(values)), bell)[inside]
    )
    return mean


@cache
def _bell(seconds: float) -> Floats:
    reach = round(3 * seconds / TICK)
    return np.exp(-np.square(np.arange(-reach, reach + 1) * TICK / seconds) / 2)
