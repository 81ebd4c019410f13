"""Paths on a plane as inline SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from fedtrail.console.charts import COLOURS, GRID, path_data, round_step
from fedtrail.console.page import render
from fedtrail.trajectories.arrays import Floats

LANE = 4.0  # Metres. A narrower view would make jitter look like swerving.

_MARGIN = 0.07
_SLENDER = 6  # Beyond this ratio of length to width, lanes and swerves need stretching to be seen.
_LABEL_ROOM = 55  # In grid units; about one label on a phone.


@dataclass(frozen=True)
class View:
    """The part of the plane that a plot shows, turned and stretched if it is a strip of road."""

    middle: Floats
    matrix: Floats  # From metres off the middle to grid units, y down.
    height: int
    scale: float  # Grid units a metre, from left to right.
    stretch: float

    def place(self, xy: Floats) -> NDArray[np.float64]:
        """Grid coordinates for (n, 2) points."""
        return (xy - self.middle) @ self.matrix + (GRID / 2, self.height / 2)


@dataclass(frozen=True)
class Layer:
    """Paths that are drawn alike. `lead` paths end in an arrow, and may carry a label.

    With `arrows`, lighter paths show their direction too, somewhere along the way.
    """

    paths: Sequence[Floats]
    weight: Literal["context", "member", "plain", "lead"]
    colour: int | None = None  # None is grey.
    label: str = ""
    arrows: bool = False


@dataclass(frozen=True)
class Pin:
    """One place, with a few words beside it, or with a dot that links to an element of the page."""

    xy: Floats
    colour: int
    text: str = ""
    below: bool = False  # where the text goes
    tooltip: str = ""
    anchor: str = ""


def view_of(
    points: Floats,
    *,
    aspect: float | None = None,
    least: float = 0.0,
    trim: float = 0.0,
    upright: bool = False,
    level: bool = False,
) -> View:
    """A view of (n, 2) points, with y up. A strip is turned to run from its first point's side.

    `aspect` is height over width, `least` the narrowest width or height to show, and `trim` the
    percentage of stray points that may fall outside each edge. An `upright` view is a map: it
    is never turned or stretched. A `level` view is turned even if it is no strip.
    """
    centred = points - np.median(points, axis=0)
    along = np.linalg.eigh(centred.T @ centred)[1][:, 1]
    along = -along if (points[-1] - points[0]) @ along < 0 else along
    turn = np.array([[along[0], -along[1]], [along[1], along[0]]])
    low, high = np.percentile(points @ turn, [trim, 100 - trim], axis=0)
    slender = not upright and high[0] - low[0] > _SLENDER * max(high[1] - low[1], least)
    if not slender and not level:
        turn = np.eye(2)
        low, high = np.percentile(points, [trim, 100 - trim], axis=0)
    size = np.maximum(high - low, max(least, 1e-9)) / (1 - 2 * _MARGIN)
    aspect = aspect or (0.45 if slender else float(np.clip(size[1] / size[0], 0.45, 0.9)))
    across = GRID * aspect / size[1]
    scale = min(GRID / size[0], across)
    stretch = max(1.0, float(np.floor(0.8 * across / scale))) if slender else 1.0
    matrix = turn * (scale, -scale * stretch)
    return View(turn @ (low + high) / 2, matrix, round(GRID * aspect), scale, stretch)


def path_plot(
    view: View,
    layers: Sequence[Layer],
    *,
    description: str,
    unit: str | None = "m",
    pins: Sequence[Pin] = (),
) -> Markup:
    """The layers, first at the bottom, and the pins, over a scale bar in `unit` if there is one."""
    drawn, arrows, labels = [], [], []
    taken: list[Floats] = []
    size = np.array([GRID, view.height])
    for layer in layers:
        placed = [view.place(path) for path in layer.paths if len(path)]
        colour = "grey" if layer.colour is None else f"c{layer.colour % COLOURS}"
        # Members are separate elements so that they darken where many run together.
        data = [path_data(path) for path in placed]
        drawn.append((layer.weight, colour, data if layer.weight == "member" else ["".join(data)]))
        for turn, path in enumerate(placed if layer.arrows else []):
            # Each arrow is at another share of its path, so that they do not hide each other.
            if len(part := _visible_part(path, size, 0.15 + 0.7 * (turn * 0.618 % 1))) > 1:
                arrows.append((*(100 * part[-1] / size).round(2), _final_heading(part), colour))
        for path in placed if layer.weight == "lead" else []:
            arrows.append((*(100 * path[-1] / size).round(2), _final_heading(path), colour))
            if layer.label:
                taken.append(_free_spot(path, taken, size))
                labels.append((*(100 * taken[-1] / size).round(2), layer.label, colour))
    metres = round_step(GRID / 10 / view.scale)
    bar = f"{metres / 1000:g} km" if metres >= 1000 and unit == "m" else f"{metres:g} {unit}"
    return render(
        "fedtrail.trajectories:paths.html",
        view=view,
        layers=drawn,
        arrows=arrows,
        labels=labels,
        pins=[(*(100 * view.place(pin.xy) / size).round(2), pin) for pin in pins],
        colours=COLOURS,
        description=description,
        bar=(round(100 * metres * view.scale / GRID, 2), bar) if unit else None,
    )


def thinned(path: Floats, most: int) -> Floats:
    """At most `most` of a path's points, its ends among them."""
    return path[np.linspace(0, len(path) - 1, min(most, len(path))).round().astype(np.int64)]


def _visible_part(path: Floats, size: Floats, share: float) -> Floats:
    """The first `share` of what a plot shows of a path, in even steps."""
    walked = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    stops = np.linspace(0, walked[-1], 200)
    even = np.column_stack([np.interp(stops, walked, path[:, i]) for i in (0, 1)])
    visible: Floats = even[((even > 0) & (even < size)).all(axis=1)]
    return visible[: round(share * len(visible))]


def _final_heading(path: Floats) -> int | None:
    """Degrees clockwise from the right; None for a path that stands still."""
    behind = path[np.hypot(*(path[-1] - path).T) > GRID / 60]
    if not len(behind):
        return None
    east, south = path[-1] - behind[-1]
    return round(float(np.degrees(np.arctan2(south, east))))


def _free_spot(path: Floats, taken: Sequence[Floats], size: Floats) -> Floats:
    """The first place along a path that is clear of other labels, or else the clearest."""
    walked = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
    stops = np.linspace(0, 0.8 * walked[-1], 17)
    spots = np.column_stack([np.interp(stops, walked, path[:, i]) for i in (0, 1)])
    spots = np.clip(spots, _LABEL_ROOM / 2, size - _LABEL_ROOM / 2)
    room = np.full(len(spots), float(_LABEL_ROOM))
    for other in taken:
        room = np.minimum(room, np.hypot(*(spots - other).T))
    spot: Floats = spots[room.argmax()]
    return spot
