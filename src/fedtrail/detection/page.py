"""The page of detected events: each one's path and speed."""

from pathlib import Path

import numpy as np
import polars as pl
from markupsafe import Markup

from fedtrail.console.charts import line_chart
from fedtrail.console.page import counted, figures, render, write_page
from fedtrail.detection.alerts import Detection
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.drawing import LANE, Layer, path_plot, thinned, view_of
from fedtrail.trajectories.export import times_as_read
from fedtrail.trajectories.projection import Origin, to_degrees
from fedtrail.trajectories.tracks import Tracks

MOST_EVENTS = 60

_CONTEXT = 6.0  # Seconds drawn before and after an event, at least.
_SPEED_SPAN = 0.6  # Seconds over which a speed is measured; less would draw the positions' jitter.
_MOST_POINTS = 250


def write_events_page(path: Path, found: Detection) -> None:
    """Write the page that draws the events."""
    lead = "What the detector found, with the path and the speed around each event."
    write_page(path, "Driving events", events_section(found), lead=lead, private=True)


def events_section(found: Detection, *, title: str = "", most: int = MOST_EVENTS) -> Markup:
    """The counts, the notes, and up to `most` events: the highest scores of each kind in turn."""
    tracks, events = found.tracks, found.events
    kinds = dict(sorted(events["label"].value_counts().rows()))
    ranked = events.sort("score", descending=True, maintain_order=True)
    chosen = ranked.sort(pl.int_range(pl.len()).over("label"), maintain_order=True).head(most)
    position = {name: index for index, name in enumerate(tracks.ids)}
    colours = {label: index for index, label in enumerate(kinds)}
    cards = [
        _card(tracks, position[name], start, end, colours[label])
        | {"track": name, "kind": _words(label), "score": score}
        for name, label, start, end, score in chosen.rows()
    ]
    totals = {
        "Tracks": f"{len(tracks):,}",
        "Tracks with an event": f"{events['track_id'].n_unique():,}",
        "Events": f"{len(events):,}",
    }
    return render(
        "fedtrail.detection:events.html",
        title=title,
        figures=figures(totals),
        kinds=[(_words(label), f"{count:,}", colours[label]) for label, count in kinds.items()],
        notes=found.notes,
        cards=cards,
        total=len(events),
        events=counted(len(events), "event"),
    )


def _card(tracks: Tracks, track: int, start: float, end: float, colour: int) -> dict[str, object]:
    assert tracks.time is not None  # Events have times.
    time, xy = tracks.time[tracks.span(track)] - start, tracks.xy[tracks.span(track)]
    length = end - start
    context = max(_CONTEXT, length / 3)
    around = _covering(time, -context, length + context)
    path = thinned(xy[around], _MOST_POINTS)
    during = thinned(xy[_covering(time, 0, length)], _MOST_POINTS)
    layers = [Layer([path], "plain"), Layer([during], "lead", colour)]
    view = view_of(path, aspect=0.36, least=LANE)
    at = thinned(time[around], _MOST_POINTS)
    speed = _speed(time, xy, at, path)
    return {
        "colour": colour,
        "start": times_as_read(tracks, [start])[0],
        "seconds": length,
        "place": _place(during[0], tracks.origin),
        "path": path_plot(view, layers, description="The path around the event"),
        "speed": line_chart(
            at,
            {"speed": 3.6 * speed},
            x_label="Seconds from the event's start",
            y_label="Speed, km/h",
            y_range=(0, 10),
            band=(0, length),
            colour=colour,
            small=True,
        ),
    }


def _place(xy: Floats, origin: Origin | None) -> str:
    """As a map's search box takes it: the latitude first."""
    if origin is None:
        return f"x {xy[0]:,.0f} m, y {xy[1]:,.0f} m"
    longitude, latitude = to_degrees(xy, origin)
    return f"{latitude:.5f}, {longitude:.5f}"


def _covering(time: Floats, start: float, end: float) -> slice:
    """The points from the last one at or before `start` to the first one at or after `end`."""
    first = int(np.searchsorted(time, start + 1e-5, side="right")) - 1
    return slice(max(0, first), int(np.searchsorted(time, end - 1e-5)) + 1)


def _speed(time: Floats, xy: Floats, at: Floats, path: Floats) -> Floats:
    """Metres a second at each time in `at`; on a straight road, below zero when going back."""
    before, after = (np.clip(at + side * _SPEED_SPAN / 2, time[0], time[-1]) for side in (-1, 1))
    moved = np.column_stack([np.interp(after, time, c) - np.interp(before, time, c) for c in xy.T])
    speed: Floats = np.hypot(*moved.T) / np.maximum(after - before, 1e-9)
    centred = path - path.mean(axis=0)
    spread, axes = np.linalg.eigh(centred.T @ centred)
    if spread[0] > spread[1] / 100:
        return speed
    forward = np.sign(moved @ axes[:, 1])
    travel = np.sign((forward * speed).sum()) or 1
    return np.where(forward == -travel, -speed, speed)


def _words(label: str) -> str:
    return label.replace("_", " ").capitalize()
