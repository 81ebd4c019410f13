"""The alerts page's pictures: where all events are, and each one's path and speed."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from fedtrail.console.charts import line_chart
from fedtrail.detection.features import own_frame, smooth
from fedtrail.detection.grid import resample, times
from fedtrail.detection.labels import Behaviour
from fedtrail.trajectories.arrays import Floats, as_complex
from fedtrail.trajectories.drawing import LANE, Layer, Pin, path_plot, thinned, view_of
from fedtrail.trajectories.tracks import Tracks

COLOURS = {
    Behaviour.SUDDEN_ACCELERATION: 1,
    Behaviour.LONG_STOP: 0,
    Behaviour.FREQUENT_SHIFTING: 2,
    Behaviour.SWERVING: 4,
    Behaviour.REVERSE_DRIVING: 3,
}

_CONTEXT = 6.0  # seconds drawn before and after an event, at least
_HISTORY = 60.0  # seconds more that show which way a vehicle faces
_MOST_POINTS = 250
_MAP_TRACKS, _MAP_POINTS = 400, 16_000
_ROAD = 12.0  # metres from an event within which other traffic is drawn
_OTHERS, _CANDIDATES = 5, 40  # tracks that are drawn, and that are looked at


def overview(tracks: Tracks, pins: Sequence[Pin]) -> Markup:
    """A map of the events over a sample of the traffic."""
    sample = np.random.default_rng(0).permutation(len(tracks))[:_MAP_TRACKS]
    paths = [thinned(tracks.xy[tracks.span(track)], _MAP_POINTS // len(sample)) for track in sample]
    points = np.vstack([*paths, [pin.xy for pin in pins]])
    view = view_of(points, aspect=0.36, least=LANE, upright=tracks.origin is not None)
    layers = [Layer(paths, "context"), Layer(paths[:12], "context", arrows=True)]
    return path_plot(view, layers, description="Where the events are", pins=pins)


class EventPlots:
    """Draws events of one file. `start` and `end` are seconds, as in `Tracks.time`."""

    def __init__(self, tracks: Tracks) -> None:
        self.tracks, self.time = tracks, times(tracks)
        firsts = tracks.offsets[:-1]
        self.low = np.minimum.reduceat(tracks.xy, firsts)
        self.high = np.maximum.reduceat(tracks.xy, firsts)

    def place(self, track: int, moment: float) -> Floats:
        """Where a vehicle was."""
        points = self._points(track, moment, moment)
        return np.array([np.interp(moment, self.time[points], c) for c in self.tracks.xy[points].T])

    def path(self, label: Behaviour, track: int, start: float, end: float) -> Markup:
        """The event in colour, between the vehicle's path before and after, among other traffic."""
        context, colour = _context(start, end), COLOURS[label]
        whole = self.tracks.xy[self._points(track, start - context, end + context)]
        during = thinned(self.tracks.xy[self._points(track, start, end)], _MOST_POINTS)
        if label == Behaviour.LONG_STOP:
            during = during[[len(during) // 2]]
        # These two are events only because of what the others do, so the lanes beside them show.
        wide = label in (Behaviour.LONG_STOP, Behaviour.REVERSE_DRIVING)
        view = view_of(whole, aspect=0.42, least=3 * LANE if wide else LANE, level=True)
        reach = np.hypot(*np.ptp(whole, axis=0)) + _ROAD
        others = self._others(track, start, during[len(during) // 2], reach)
        layers = [
            Layer(others, "member", arrows=True),
            Layer([thinned(whole, _MOST_POINTS)], "member", colour),
            Layer([during], "lead", colour),
        ]
        last = Pin(during[-1], colour, f"{end - start:.0f} s", below=True)
        pins = [Pin(during[0], colour, "0 s"), last]
        return path_plot(view, layers, description="The path around the event", pins=pins)

    def speed(self, label: Behaviour, track: int, start: float, end: float) -> Markup:
        """The speed as the detector saw it, with the logger's faults undone."""
        context = _context(start, end)
        points = self._points(track, start - context - _HISTORY, end + context + _HISTORY)
        grid = resample(self.tracks.cut(*np.array([[track], [points.start], [points.stop]])))
        stretch = grid.stretch[np.abs(grid.time - (start + end) / 2).argmin()]
        own = slice(*grid.offsets[stretch : stretch + 2])
        at, valid = grid.time[own] - start, np.ones((1, own.stop - own.start), bool)
        along = own_frame(grid.velocity[None, own], valid).along
        speed = 3.6 * (smooth(along, 0.25) / smooth(valid * 1.0, 0.25))[0]
        reverse = label == Behaviour.REVERSE_DRIVING
        if reverse and speed[(at >= 0) & (at <= end - start)].sum() > 0:
            speed = -speed
        shown = np.column_stack([at, speed])[(at >= -context) & (at <= end - start + context)]
        at, speed = thinned(shown, _MOST_POINTS).T
        return line_chart(
            at,
            {"speed": speed if reverse else np.maximum(speed, 0)},
            x_label="Seconds from the event's start",
            y_label="Speed, km/h (below 0: the wrong way)" if reverse else "Speed, km/h",
            y_range=(0, 10),
            band=(0, end - start),
            colour=COLOURS[label],
            small=True,
        )

    def _points(self, track: int, start: float, end: float) -> slice:
        """The points from the last one at or before `start` to the first at or after `end`."""
        span = self.tracks.span(track)
        first = int(np.searchsorted(self.time[span], start + 1e-5, side="right")) - 1
        stop = int(np.searchsorted(self.time[span], end - 1e-5)) + 1
        return slice(span.start + max(first, 0), min(span.start + stop, span.stop))

    def _others(self, track: int, moment: float, place: Floats, reach: float) -> list[Floats]:
        """Some paths that pass closest to a place, each for `reach` metres around it."""
        tracks = self.tracks
        near = np.maximum(self.low - place, place - self.high).max(axis=1) < _ROAD
        if tracks.recordings is not None:
            near &= tracks.recordings == tracks.recordings[track]
        near[track] = False
        others = np.flatnonzero(near)
        others = others[np.argsort(np.abs(self.time[tracks.offsets[others]] - moment))]
        passes = []
        for other in others[:_CANDIDATES]:
            xy = tracks.xy[tracks.span(other)]
            distance = np.abs(as_complex(xy - place))
            nearest, far = int(distance.argmin()), np.flatnonzero(distance > reach)
            first = far[far < nearest].max(initial=0)
            last = far[far > nearest].min(initial=len(xy))
            passes.append((distance[nearest], thinned(xy[first : last + 1], _MOST_POINTS // 5)))
        return [path for _, path in sorted(passes, key=lambda one: one[0])[:_OTHERS]]


def _context(start: float, end: float) -> float:
    return max(_CONTEXT, (end - start) / 3)
