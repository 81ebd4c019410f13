"""XML: GPX, Garmin's TCX, KML, and the floating car data (FCD) that SUMO writes."""

import gc
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.formats import records
from fedtrail.trajectories.formats.budget import OBJECT, Budget
from fedtrail.trajectories.formats.table import PART, NoTracksError, Table, check_depth, table_of
from fedtrail.trajectories.options import ReadOptions

Point = Sequence[str | None]  # Its longitude, latitude, time and speed.
Track = tuple[str | None, list[Point]]  # Its name and its points.

_BLOCK = 1 << 20
_LONGEST_TIME = 100  # Characters. Each vehicle of a time step gets a copy.
_SPEED = "speed (m/s)"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A tree has no cycles, and searching it for them would take a quarter of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def parse(content: bytes, options: ReadOptions, budget: Budget) -> Table:
    """The table in an XML file."""
    marks = len(content) - len(content.translate(None, b"</="))
    budget.spend(marks * OBJECT, "too many tags and attributes")
    pieces = _pieces(content.lstrip(), options.encoding)
    root = next(pieces)
    rest = chain.from_iterable(pieces)
    if root.tag == "fcd-export":  # These files can be huge, so their tree is never whole.
        return _fcd(chain(root, rest))
    root.extend(list(rest))
    if root.tag == "kml":
        return _kml(root, budget)
    return _gpx(root) if root.tag == "gpx" else _tcx(root)


def _pieces(content: bytes, encoding: str | None) -> Iterator[Element]:
    """The root again and again, each time with the children that one more block completes."""

    def start_root(tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] not in ("gpx", "kml", "TrainingCenterDatabase", "fcd-export"):
            raise NoTracksError(
                f"is XML of an unknown kind (<{tag[:40]}>). Give GPX, KML, TCX or SUMO's FCD."
            )
        builder.start(tag, attributes)
        parser.StartElementHandler = builder.start

    def refuse_entity(*_: object) -> None:
        raise InputError("declares XML entities, which can expand without end. Remove them.")

    def refuse_default(_element: str, _name: str, _kind: str, default: str | None, _: int) -> None:
        if default is not None:
            raise InputError("declares default attributes, which every tag copies. Remove them.")

    # ElementTree's own parser would refuse the undeclared prefixes that many devices write.
    parser, builder = expat.ParserCreate(encoding), TreeBuilder()
    document = builder.start("document", {})
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start_root, builder.end
    parser.CharacterDataHandler = builder.data
    parser.AttlistDeclHandler = refuse_default
    parser.EntityDeclHandler = refuse_entity  # expat fetches nothing unless given a handler for it.
    try:
        for at in range(0, len(content), _BLOCK):
            parser.Parse(content[at : at + _BLOCK])
            for root in document:
                whole = root[: None if at + _BLOCK >= len(content) else -1]
                del root[: len(whole)]
                yield _without_prefixes(root.tag, whole)
        parser.Parse(b"", True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(
            f"is not well-formed XML ({error}). It may be cut short; export it again."
        ) from None


def _without_prefixes(tag: str, children: list[Element]) -> Element:
    root = Element(tag)
    root.extend(children)
    level, depth = [root], 1
    while level:
        check_depth(depth, "elements")
        for element in level:
            if ":" in element.tag:
                element.tag = element.tag.rpartition(":")[2]
        level, depth = [c for element in level if len(element) for c in element[:]], depth + 1
    return root


def _fcd(steps: Iterator[Element]) -> Table:
    times: list[str | None] = []
    cells: dict[str, list[str | None]] = {"id": [], "x": [], "y": [], "speed": []}
    others = 0
    for step in steps:
        vehicles = step.findall("vehicle")
        times += [step.get("time", "")[:_LONGEST_TIME] or None] * len(vehicles)
        for name, column in cells.items():
            column.extend([vehicle.get(name) for vehicle in vehicles])
        others += len(step.findall("person")) + len(step.findall("container"))
    schema = dict.fromkeys(["vehicle", "x", "y", _SPEED, "time"], pl.String)
    frame = pl.DataFrame([*cells.values(), times], schema, orient="col")
    note = f"Only vehicles are read; {others:,} positions of persons or containers are not."
    notes = (note,) if others else ()
    return table_of("SUMO FCD", frame, implied=ReadOptions(time_unit="s"), notes=notes)


def _gpx(root: Element) -> Table:
    """A track is a <trk>, whatever its segments; failing those a route, and then the waypoints."""
    tag = next((t for t in ("trkpt", "rtept") if next(root.iter(t), None) is not None), "wpt")

    has_speeds = any(speed.text for speed in root.iter("speed"))

    def point(p: Element) -> Point:
        speed = _inner(p, "speed") if has_speeds else None
        return p.get("lon"), p.get("lat"), p.findtext("time"), speed

    tracks = [(e.findtext("name"), [*map(point, e.iter(tag))]) for e in _all(root, "trk", "rte")]
    return _table("GPX", [(None, [*map(point, root.iter(tag))])] if tag == "wpt" else tracks)


def _tcx(root: Element) -> Table:
    """A track is an activity or a course, whatever its laps."""

    def point(p: Element) -> Point:
        return [_inner(p, tag) for tag in ("LongitudeDegrees", "LatitudeDegrees", "Time", "Speed")]

    paths = _all(root, "Activity", "Course")
    tracks = [(e.findtext("Name"), [*map(point, e.iter("Trackpoint"))]) for e in paths]
    return _table("TCX", tracks)


def _kml(root: Element, budget: Budget) -> Table:
    """A track is a placemark's <gx:Track>; failing those, timed pins, lines, or any pins."""
    marks = _all(root, "Placemark")
    pins = {mark: _pin(mark) for mark in marks if mark.find("Point") is not None}
    tracks = [(mark.findtext("name"), _timed_points(mark)) for mark in marks]
    # A line often has two timed pins, for its start and its end.
    if not any(points for _, points in tracks) and sum(bool(pin[2]) for pin in pins.values()) < 3:
        tracks = [(mark.findtext("name"), _line_points(mark, budget)) for mark in marks]
    if any(points for _, points in tracks):
        return _table("KML", tracks)
    fields = [_fields(mark) for mark in pins]
    names = [own["name"] for own in fields if own["name"]]
    if all(len(own) == 1 for own in fields) and len(set(names)) >= 0.9 * len(names):
        # Pins with nothing but a name of their own are told apart by their folders.
        folders = ([pins[mark] for mark in parent if mark in pins] for parent in root.iter())
        return _table("KML", [(None, points) for points in folders if points])
    for own, (lon, lat, time, _) in zip(fields, pins.values(), strict=True):
        own |= {"lon": lon, "lat": lat} | ({"position time": time} if time else {})
    frame = records.to_frame(fields, budget)
    return table_of("KML", frame, implied=ReadOptions(x_column="lon", y_column="lat"))


def _timed_points(mark: Element) -> list[Point]:
    times, places = mark.findall(".//Track/when"), mark.findall(".//Track/coord")
    if len(times) != len(places):
        raise InputError(
            f"has a track with {len(places):,} points but {len(times):,} times. Export it again."
        )
    return [(*_pair(p.text), time.text, None) for time, p in zip(times, places, strict=True)]


def _line_points(mark: Element, budget: Budget) -> list[Point]:
    text = " ".join(line.text or "" for line in mark.iterfind(".//LineString/coordinates"))
    budget.spend(len(text) * OBJECT, "too many points in lines")
    points = re.findall(r"([^\s,]++)\s*+,\s*+([^\s,]++)(?:\s*+,\s*+[^\s,]++)?|\S+", text)
    return [(*point, None, None) for point in points]


def _pin(mark: Element) -> Point:
    return *_pair(_inner(mark, "coordinates")), _inner(mark, "when") or _inner(mark, "begin"), None


def _fields(mark: Element) -> records.Record:
    fields = mark.iterfind("ExtendedData//*[@name]")
    own = {field.attrib["name"]: field.findtext("value", field.text) for field in fields}
    return {"name": mark.findtext("name")} | own


def _pair(coordinates: str | None) -> list[str | None]:
    return [*(coordinates or "").replace(",", " ").split(), None, None][:2]


def _all(element: Element, *tags: str) -> list[Element]:
    """The outermost elements that have one of the tags."""
    return [element] if element.tag in tags else [e for part in element for e in _all(part, *tags)]


def _inner(element: Element, tag: str) -> str | None:
    inner = next(element.iter(tag), None)
    return None if inner is None else inner.text


def _table(format: str, tracks: list[Track]) -> Table:
    """Tracks stay apart even if they share a name. One without a name gets its number."""
    rows = [(part, *point) for part, (_, points) in enumerate(tracks) for point in points]
    schema = {PART: pl.Int64} | dict.fromkeys(["lon", "lat", "time", _SPEED], pl.String)
    frame = pl.DataFrame(rows, schema, orient="row")
    names = [(name or "").strip() for name, _ in tracks]
    if named := frame[PART].n_unique() > 1 or any(names):
        ids = pl.Series([name or str(number) for number, name in enumerate(names, 1)])
        frame = frame.with_columns(track_id=ids.gather(frame[PART]))
    implied = ReadOptions(
        id_column="track_id" if named else "none",
        time_column="time" if frame["time"].count() else "none",
        time_zone="UTC",
    )
    return table_of(format, frame, implied=implied)
