"""Routes on a map with coordinates, as inline SVG.

Every look is an SVG attribute. So a map needs no stylesheet, and fits into any page.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from markupsafe import Markup

from fedtrail.clustering.arrays import Floats
from fedtrail.console.page import render
from fedtrail.trajectories.projection import Origin, to_degrees

_WIDTH = 1000  # Maps are drawn in whole thousandths of their width.
_HEIGHTS = 380, 620
_FILLED = 0.88  # of the width or the height
_SLENDER = 6  # Beyond this ratio of length to width, lanes need stretching to be seen.
_NARROWEST = 0.02  # of a strip's length. In a narrower view, jitter would look like swerving.
_LABEL_ROOM = 34
_TICKS = 8  # the most on an axis


@dataclass(frozen=True)
class Line:
    """One path. A `route` ends in an arrow, and carries its label if it has one."""

    points: Floats
    kind: Literal["context", "member", "stray", "route"]
    colours: tuple[str, str] = ("currentColor", "")  # of the line, and of text on it
    label: str = ""
    title: str = ""  # shown on hovering


@dataclass(frozen=True)
class Frame:
    """The part of the plane that a map shows. A strip of road is turned and stretched."""

    middle: Floats
    matrix: Floats  # from the plane to the drawing, whose y runs down
    height: int
    stretch: int
    origin: Origin | None

    def place(self, xy: Floats) -> Floats:
        """Where (n, 2) points of the plane lie in the drawing."""
        placed: Floats = (xy - self.middle) @ self.matrix + (_WIDTH / 2, self.height / 2)
        return placed

    def coordinates(self, placed: Floats) -> Floats:
        """The input's own coordinates of (n, 2) points of the drawing: x and y, or degrees."""
        xy = (placed - (_WIDTH / 2, self.height / 2)) @ np.linalg.inv(self.matrix) + self.middle
        if self.origin is None:
            return xy
        degrees = to_degrees(xy, self.origin)
        degrees[:, 0] = (degrees[:, 0] - self.origin[0] + 180) % 360 - 180 + self.origin[0]
        return degrees


def frame_around(points: Floats, origin: Origin | None, trim: float = 0.0) -> Frame:
    """A frame for (n, 2) points, with y up. `trim` percent of them may fall outside each edge."""
    centred = points - np.median(points, axis=0)
    along = np.linalg.eigh(centred.T @ centred)[1][:, 1]
    along = -along if along[0] < 0 else along
    turn = np.array([[along[0], -along[1]], [along[1], along[0]]])
    low, high = np.percentile(points @ turn, [trim, 100 - trim], axis=0)
    slender = high[0] - low[0] > _SLENDER * (high[1] - low[1])
    if not slender:
        turn = np.eye(2)
        low, high = np.percentile(points, [trim, 100 - trim], axis=0)
    size = np.maximum(high - low, _NARROWEST * (high - low).max() or 1.0) / _FILLED
    height = round(float(np.clip(_WIDTH * size[1] / size[0], *_HEIGHTS)))
    scale = min(_WIDTH / size[0], height / size[1])
    stretch = max(1, int(height / size[1] / scale)) if slender else 1
    return Frame(turn @ (low + high) / 2, turn * (scale, -scale * stretch), height, stretch, origin)


def draw(frame: Frame, lines: Sequence[Line], description: str, *, small: bool = False) -> Markup:
    """The lines, the first at the bottom. A `small` map has no coordinates of its own."""
    drawn, arrows, labels = [], [], []
    taken: list[Floats] = []
    for line in lines:
        placed = frame.place(line.points).clip(-1e5, 1e5)
        drawn.append((line, " ".join(map(str, np.rint(placed).astype(np.int64).ravel().tolist()))))
        if line.kind in ("route", "stray"):
            arrows.append((line, *np.rint(placed[-1]).astype(np.int64), _final_heading(placed)))
        if line.label:
            taken.append(_free_spot(placed, taken, frame.height))
            labels.append((line, *np.rint(taken[-1]).astype(np.int64)))
    return render(
        "fedtrail.clustering:map.html",
        frame=frame,
        width=_WIDTH,
        description=description,
        small=small,
        grid=[] if small else _grid(frame),
        lines=drawn,
        arrows=arrows,
        labels=labels,
    )


def position(xy: Floats, origin: Origin | None) -> str:
    """A point of the plane in the input's own coordinates; of degrees, the latitude first."""
    if origin is None:
        return f"x {xy[0]:,.1f}, y {xy[1]:,.1f}"
    longitude, latitude = to_degrees(xy, origin)
    return f"{latitude:.5f}, {longitude:.5f}"


def _grid(frame: Frame) -> list[tuple[Floats, str]]:
    """Lines of round coordinates: where each crosses the frame's edge, and its label."""
    # Once round the edge, from the top left corner down.
    corners = np.array([(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)]) * (_WIDTH, frame.height)
    edge = np.concatenate([np.linspace(a, b, 25) for a, b in pairwise(corners)])
    lines = []
    for axis, values in enumerate(frame.coordinates(edge).T):
        if not (least := np.ptp(values) / _TICKS) > 0:
            continue
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        for tick in step * np.arange(np.ceil(values.min() / step), values.max() / step):
            at = np.flatnonzero(np.diff(values > tick))[:2]
            shares = (tick - values[at]) / (values[at + 1] - values[at])
            ends = np.rint(edge[at] + shares[:, None] * (edge[at + 1] - edge[at]))
            if len(ends) == 2:
                # On a turned road both kinds of line cross the bottom, so y is named at the top.
                ends = ends[::-1] if axis == 1 and ends[0, 0] > 0 else ends
                lines.append((ends, _tick(tick, axis, step, frame.origin)))
    return lines


def _tick(value: float, axis: int, step: float, origin: Origin | None) -> str:
    digits = max(0, -math.floor(math.log10(step)))
    if origin is None:
        return f"{'xy'[axis]} {value + 0:,.{digits}f}".replace("-", "−")
    value = (value + 180) % 360 - 180
    return f"{abs(value):.{digits}f}° {('EW', 'NS')[axis][int(value < 0)]}"


def _final_heading(path: Floats) -> int | None:
    """Degrees clockwise from the right; None for a path that stands still."""
    behind = path[np.hypot(*(path[-1] - path).T) > _WIDTH / 40]
    if not len(behind):
        return None
    east, south = path[-1] - behind[-1]
    return round(float(np.degrees(np.arctan2(south, east))))


def _free_spot(path: Floats, taken: Sequence[Floats], height: int) -> Floats:
    """The first place along a path that is clear of other labels, or else the clearest."""
    walked = np.r_[0, np.hypot(*np.diff(path, axis=0).T).cumsum()]
    stops = np.linspace(0, 0.9 * walked[-1], 40)
    spots = np.column_stack([np.interp(stops, walked, axis) for axis in path.T])
    spots = spots.clip(_LABEL_ROOM / 2, np.array([_WIDTH, height]) - _LABEL_ROOM / 2)
    room = np.full(len(spots), float(_LABEL_ROOM))
    for other in taken:
        room = np.minimum(room, np.hypot(*(spots - other).T))
    spot: Floats = spots[room.argmax()]
    return spot
