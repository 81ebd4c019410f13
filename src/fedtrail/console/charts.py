"""Line charts and stacked bars as inline SVG.

Marks are placed in percent and text in pixels, so a chart fits any width and stays legible.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

from fedtrail.console.page import render

COLOURS = 12  # The classes c0 to c11 in the stylesheet.
GRID = 1000  # Paths are drawn in whole thousandths of the plot.

_MOST_DOTS = 40
_MOST_BAR_LABELS = 12

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Axis:
    """A range of values, and the round ones to label."""

    low: float
    high: float
    ticks: tuple[float, ...]

    def share(self, values: ArrayLike) -> Floats:
        """Where values lie, from 0 at the low end to 1 at the high one."""
        return (np.asarray(values, dtype=np.float64) - self.low) / (self.high - self.low)

    def labels(self) -> list[tuple[float, str]]:
        """The percent position and the text of each tick."""
        return [
            (round(100 * float(self.share(tick)), 2), f"{tick + 0:,.10g}".replace("-", "−"))
            for tick in self.ticks
        ]


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20… times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.999)


def axis(values: ArrayLike, *, widen: bool, whole: bool = False, ticks: int = 5) -> Axis:
    """An axis over the finite values; `widen` takes it out to the next round ones."""
    finite = np.asarray(values, dtype=np.float64)
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    if high - low <= 1e-9 * max(1, abs(high)):
        low, high = low - (0.5 if low else 0), high + 0.5
    step = max(round_step((high - low) / ticks), 1.0 if whole else 0.0)
    if widen:
        low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    counts = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return Axis(low, high, tuple(count * step for count in counts))


def path_data(points: Floats) -> str:
    """SVG path data through (n, 2) points, on whole units, broken where a point is not finite."""
    pieces = []
    finite = np.isfinite(points[:, 0] + points[:, 1])
    for run in np.split(np.arange(len(points)), np.flatnonzero(np.diff(finite)) + 1):
        if len(run) and finite[run[0]]:
            whole = np.rint(np.clip(points[run], -1e6, 1e6)).astype(np.int64)
            steps = np.diff(whole, axis=0)
            moves = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())) or "0 0"
            pieces.append(f"M{whole[0, 0]} {whole[0, 1]}l{moves}".replace(" -", "-"))
    return "".join(pieces)


def line_chart(
    x: ArrayLike,
    series: Mapping[str, ArrayLike],
    *,
    x_label: str,
    y_label: str,
    y_range: tuple[float, float] | None = None,
    band: tuple[float, float] | None = None,
    colour: int = 0,
    small: bool = False,
) -> Markup:
    """A line for each series, with a gap at NaN. `band` shades a range of x.

    The y axis covers the values and `y_range`. Series take the colours from `colour` on.
    """
    xs = np.asarray(x, dtype=np.float64)
    ys = {name: np.asarray(values, dtype=np.float64) for name, values in series.items()}
    across = axis(xs, widen=False, whole=bool((xs == xs.round()).all()), ticks=7)
    up = axis(np.concatenate([y_range or [], *ys.values()]), widen=True, ticks=4 if small else 5)
    lines = []
    for index, (name, values) in enumerate(ys.items()):
        points = np.column_stack([across.share(xs), 1 - up.share(values)])
        dots = [
            (round(100 * left, 2), round(100 * top, 2), f"{name}: {value:.4g} at {at:g}")
            for (left, top), at, value in zip(points.tolist(), xs, values, strict=True)
            if len(xs) <= _MOST_DOTS and math.isfinite(left + top)
        ]
        shade = (colour + index) % COLOURS
        lines.append(
            {"name": name, "colour": shade, "data": path_data(points * GRID), "dots": dots}
        )
    edges = np.clip(100 * across.share(band), 0, 100).round(2).tolist() if band else None
    return render(
        "chart.html",
        x_label=x_label,
        y_label=y_label,
        x_ticks=across.labels(),
        y_ticks=up.labels(),
        lines=lines,
        bars=[],
        legend=[(line["name"], line["colour"]) for line in lines] if len(lines) > 1 else [],
        band=edges,
        colour=colour % COLOURS,
        small=small,
    )


def stacked_bars(
    categories: Sequence[object], series: Mapping[str, ArrayLike], *, x_label: str, y_label: str
) -> Markup:
    """A bar for each category, stacked from one value of each series; NaN counts as nothing."""
    heights = np.array(list(series.values()), dtype=np.float64).reshape(
        len(series), len(categories)
    )
    heights = np.nan_to_num(heights, posinf=0, neginf=0).clip(min=0)
    tops = heights.cumsum(axis=0)
    up = axis(np.append(tops, 0), widen=True)
    slot = 100 / max(1, len(categories))
    width = min(0.7 * slot, 12)
    bars = [
        {
            "x": round((column + 0.5) * slot - width / 2, 2),
            "width": round(width, 2),
            "y": round(100 * (1 - tops[row, column] / up.high), 2),
            "height": round(100 * heights[row, column] / up.high, 2),
            "colour": row % COLOURS,
            "title": f"{name}: {heights[row, column]:.4g} at {category}",
        }
        for row, name in enumerate(series)
        for column, category in enumerate(categories)
        if heights[row, column]
    ]
    every = math.ceil(len(categories) / _MOST_BAR_LABELS) or 1
    return render(
        "chart.html",
        x_label=x_label,
        y_label=y_label,
        x_ticks=[(round((i + 0.5) * slot, 2), c) for i, c in enumerate(categories)][::every],
        y_ticks=up.labels(),
        lines=[],
        bars=bars,
        legend=[(name, row % COLOURS) for row, name in enumerate(series)],
        band=None,
        small=False,
    )
