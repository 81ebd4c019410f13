"""XML: GPX, Garmin's TCX, KML, and the floating car data (FCD) that SUMO writes."""

import re
from collections.abc import Iterator, Sequence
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


def parse(content: bytes, options: ReadOptions, budget: Budget) -> Table:
    """The table in an XML file."""
    marks = len(content) - len(content.translate(None, b"</="))
    budget.spend(marks * OBJECT, "too many tags and attributes")
    stream = _growing_tree(content.lstrip(), options.encoding)
    root = next(stream)
    if root.tag == "fcd-export":
        return _fcd(stream)
    if root.tag not in ("gpx", "kml", "TrainingCenterDatabase"):
        raise NoTracksError(
            f"is XML of an unknown kind (<{root.tag[:40]}>). Give GPX, KML, TCX or SUMO's FCD."
        )
    *_, root = stream
    if root.tag == "kml":
        return _kml(root, budget)
    return _gpx(root) if root.tag == "gpx" else _tcx(root)


def _growing_tree(content: bytes, encoding: str | None) -> Iterator[Element]:
    """The root as it starts, and then each of its children and the root itself as they end."""
    parser, builder = expat.ParserCreate(encoding), TreeBuilder()
    ready: list[Element] = []
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        check_depth(depth := depth + 1, "elements")
        element = builder.start(tag.rpartition(":")[2], attributes)
        if depth == 1:
            ready.append(element)

    def end(tag: str) -> None:
        nonlocal depth
        element = builder.end(tag.rpartition(":")[2])
        if (depth := depth - 1) <= 1:
            ready.append(element)

    def refuse_entity(*_: object) -> None:
        raise InputError("declares XML entities, which can expand without end. Remove them.")

    def refuse_default(_element: str, _name: str, _kind: str, default: str | None, _: int) -> None:
        if default is not None:
            raise InputError("declares default attributes, which every tag copies. Remove them.")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.AttlistDeclHandler = refuse_default
    parser.EntityDeclHandler = refuse_entity  # expat fetches nothing unless given a handler for it.
    try:
        for at in range(0, len(content), _BLOCK):
            parser.Parse(content[at : at + _BLOCK], at + _BLOCK >= len(content))
            yield from ready
            ready.clear()
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(
            f"is not well-formed XML ({error}). It may be cut short; export it again."
        ) from None


def _fcd(steps: Iterator[Element]) -> Table:
    rows, others = [], 0
    for step in steps:
        time = step.get("time", "")[:_LONGEST_TIME] or None
        vehicles = step.findall("vehicle")
        rows += [(v.get("id"), time, v.get("x"), v.get("y"), v.get("speed")) for v in vehicles]
        others += len(step.findall("person")) + len(step.findall("container"))
        step.clear()  # These files can be huge.
    schema = dict.fromkeys(["vehicle", "time", "x", "y", _SPEED], pl.String)
    frame = pl.DataFrame(rows, schema, orient="row")
    note = f"Only vehicles are read; {others:,} positions of persons or containers are not."
    notes = (note,) if others else ()
    return table_of("SUMO FCD", frame, implied=ReadOptions(time_unit="s"), notes=notes)


def _gpx(root: Element) -> Table:
    """A track is a <trk>, whatever its segments; failing those a route, and then the waypoints."""
    tag = next((t for t in ("trkpt", "rtept") if next(root.iter(t), None) is not None), "wpt")

    def point(p: Element) -> Point:
        return p.get("lon"), p.get("lat"), p.findtext("time"), _inner(p, "speed")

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
    return next((inner.text for inner in element.iter(tag)), None)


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
