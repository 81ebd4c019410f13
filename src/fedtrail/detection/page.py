"""The alerts page: the worst event of each kind, a map, drawings by kind, and a table of all."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from markupsafe import Markup

from fedtrail.console.page import counted, page, render
from fedtrail.detection.alerts import Detection
from fedtrail.detection.labels import NAMES, Behaviour
from fedtrail.detection.plots import COLOURS, EventPlots, overview
from fedtrail.detection.severity import MEASURES
from fedtrail.support.files import write_file
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.drawing import Pin
from fedtrail.trajectories.export import times_as_read
from fedtrail.trajectories.projection import Origin, to_degrees
from fedtrail.trajectories.tracks import Tracks

MOST_DRAWN = 9  # events of each kind

_TIME_UNITS = {1 / 3600: "h", 1 / 60: "min", 1: "s", 1e3: "ms", 1e6: "µs", 1e9: "ns"}


@dataclass(frozen=True)
class _Event:
    """An event, and the words that the page has for it."""

    label: Behaviour
    rank: int  # within its kind; the worst is 1
    track: int
    start: float
    end: float
    xy: Floats
    name: str  # of the track
    when: str
    place: str
    severity: str
    reason: str

    @property
    def kind(self) -> str:
        return self.label.name.replace("_", " ").capitalize()

    @property
    def colour(self) -> int:
        return COLOURS[self.label]

    @property
    def anchor(self) -> str:
        """The id of its drawing, or else of its row in the table."""
        return f"{NAMES[self.label]}-{self.rank}"


def write_events_page(path: Path, found: Detection) -> None:
    """Write the page. It lists every event, and draws the `MOST_DRAWN` worst of each kind."""
    plots = EventPlots(found.tracks)
    events = _ranked(found, plots)
    kinds = [list(group) for _, group in groupby(events, lambda event: event.label)]
    pins = [
        Pin(event.xy, event.colour, tooltip=f"{event.kind}: {event.reason}", anchor=event.anchor)
        for event in sorted(events, key=lambda event: -event.rank)  # The worst lie on top.
    ]
    body = render(
        "fedtrail.detection:events.html",
        kinds=kinds,
        cards=[_cards(kind[:MOST_DRAWN], plots) for kind in kinds],
        most=MOST_DRAWN,
        measures=MEASURES,
        overview=overview(found.tracks, pins) if pins else "",
        notes=found.notes,
    )
    assets = "fedtrail.detection:events"  # Its script is empty, so the page runs none.
    html = page("Driving events", body, lead=_summary(found), private=True, assets=assets)
    write_file(path, html.encode(errors="replace"))


def events_section(found: Detection, *, title: str, most: int) -> Markup:
    """For another page: the notes, and drawings of `most` events, each kind's worst first."""
    plots = EventPlots(found.tracks)
    chosen = sorted(_ranked(found, plots), key=lambda event: event.rank)[:most]
    return render(
        "fedtrail.detection:examples.html",
        title=title,
        summary=_summary(found),
        notes=found.notes,
        cards=_cards(sorted(chosen, key=lambda event: event.label), plots),
    )


def _summary(found: Detection) -> str:
    events, tracks = found.events, counted(len(found.tracks), "track")
    if events.is_empty():
        return f"No event was found in {tracks}."
    return f"{counted(len(events), 'event')} in {events['track_id'].n_unique():,} of {tracks}."


def _ranked(found: Detection, plots: EventPlots) -> list[_Event]:
    """The events by kind, worst first."""
    tracks, events = found.tracks, []
    number = {name: track for track, name in enumerate(tracks.ids)}
    for label, (_, unit) in MEASURES.items():
        own = found.events.filter(label=NAMES[label]).sort(
            "severity", descending=True, maintain_order=True
        )
        rows = own.select("track_id", "start", "end", "severity", "reason").rows()
        whens = _moments(tracks, own["start"].to_numpy())
        for rank, (row, when) in enumerate(zip(rows, whens, strict=True), start=1):
            name, start, end, severity, reason = row
            xy = plots.place(number[name], start)
            size = f"{severity:,.{1 if severity < 20 else 0}f} {unit}"
            words = name, when, _place(xy, tracks.origin), size, reason
            events.append(_Event(label, rank, number[name], start, end, xy, *words))
    return events


def _cards(events: list[_Event], plots: EventPlots) -> Markup:
    cards = []
    for event in events:
        which = event.label, event.track, event.start, event.end
        cards.append((event, plots.path(*which), plots.speed(*which)))
    return render("fedtrail.detection:cards.html", cards=cards)


def _moments(tracks: Tracks, seconds: Floats) -> list[str]:
    """Times as the file has them, so that they can be looked up there, with their unit."""
    moments = times_as_read(tracks, seconds)
    if (per_second := tracks.notation.per_second) is None:
        return [moment.replace("T", " ") for moment in moments]
    if per_second not in _TIME_UNITS:
        return [f"frame {moment:.0f}" for moment in moments]
    return [f"{moment:.15g} {_TIME_UNITS[per_second]}" for moment in moments]


def _place(xy: Floats, origin: Origin | None) -> str:
    """As a map's search box takes it: the latitude first."""
    if origin is None:
        return f"x {xy[0]:,.0f} m, y {xy[1]:,.0f} m"
    longitude, latitude = to_degrees(xy, origin)
    return f"{latitude:.5f}, {longitude:.5f}"
