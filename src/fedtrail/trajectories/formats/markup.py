"""GPX, and the floating car data (FCD) that SUMO writes."""

from xml.parsers import expat

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.formats.budget import OBJECT, Budget
from fedtrail.trajectories.formats.table import PART, NoTracksError, Table, check_depth, table_of
from fedtrail.trajectories.options import ReadOptions

Attributes = dict[str, str]

_LONGEST_TIME = 100  # Characters. Each vehicle of a time step gets a copy.


def parse(content: bytes, options: ReadOptions, budget: Budget) -> Table:
    """The table in an XML file, read as a stream of elements."""
    marks = len(content) - len(content.translate(None, b"</="))
    budget.spend(marks * OBJECT, "too many tags and attributes")
    parser = expat.ParserCreate(options.encoding)
    parser.buffer_text = True
    path: list[str] = []
    text: list[str] = []
    document: _Gpx | _Fcd | None = None

    def start(tag: str, attributes: Attributes) -> None:
        nonlocal document
        path.append(tag.rpartition(":")[2])
        check_depth(len(path), "elements")
        if document is None:
            if path[0] not in ("gpx", "fcd-export"):
                raise NoTracksError(
                    f"is XML of an unknown kind (<{path[0][:40]}>). Give GPX or SUMO's FCD output."
                )
            document = _Gpx() if path[0] == "gpx" else _Fcd()
        text.clear()
        document.start(path, attributes)

    def end(_: str) -> None:
        if isinstance(document, _Gpx):
            document.end(path, text)
        path.pop()

    def refuse_entity(*_: object) -> None:
        raise InputError("declares XML entities, which can expand without end. Remove them.")

    def refuse_default(_element: str, _name: str, _kind: str, default: str | None, _: int) -> None:
        if default is not None:
            raise InputError("declares default attributes, which every tag copies. Remove them.")

    parser.AttlistDeclHandler = refuse_default
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = text.append
    parser.EntityDeclHandler = refuse_entity  # expat fetches nothing unless given a handler for it.
    try:
        parser.Parse(content.lstrip(), True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(
            f"is not well-formed XML ({error}). It may be cut short; export it again."
        ) from None
    assert document is not None  # Well-formed XML has a root.
    return document.table()


class _Gpx:
    """A track is a <trk>, whatever its segments; failing those a route, and then the waypoints."""

    def __init__(self) -> None:
        self.names: list[str | None] = [None]  # The waypoints are part 0.
        self.points: dict[str, list[list[str | int | None]]] = {"trkpt": [], "rtept": [], "wpt": []}

    def start(self, path: list[str], attributes: Attributes) -> None:
        if path[-1] in self.points:
            part = 0 if path[-1] == "wpt" else len(self.names) - 1
            self.points[path[-1]].append([part, attributes.get("lon"), attributes.get("lat"), None])
        elif path[-1] in ("trk", "rte"):
            self.names.append(None)

    def end(self, path: list[str], text: list[str]) -> None:
        if path[-1] == "time" and path[-2] in self.points:
            self.points[path[-2]][-1][3] = "".join(text)
        elif path[-1] == "name" and path[-2] in ("trk", "rte"):
            self.names[-1] = "".join(text).strip() or None

    def table(self) -> Table:
        rows = next((rows for rows in self.points.values() if rows), [])
        schema = {PART: pl.Int64, "lon": pl.String, "lat": pl.String, "time": pl.String}
        frame = pl.DataFrame(rows, schema=schema, orient="row")
        names = pl.Series([name or str(part) for part, name in enumerate(self.names)])
        if frame[PART].n_unique() > 1 or any(self.names):
            frame = frame.with_columns(track_id=names.gather(frame[PART]))
        implied = ReadOptions(
            id_column="track_id" if "track_id" in frame.columns else "none",
            time_column="time" if frame["time"].count() else "none",
            time_zone="UTC",
        )
        return table_of("GPX", frame, implied=implied)


class _Fcd:
    def __init__(self) -> None:
        self.time: str | None = None
        self.rows: list[tuple[str | None, ...]] = []
        self.others = 0

    def start(self, path: list[str], attributes: Attributes) -> None:
        if path[-1] == "vehicle":
            get = attributes.get
            self.rows.append((get("id"), self.time, get("x"), get("y"), get("speed")))
        elif path[-1] == "timestep":
            self.time = attributes.get("time", "")[:_LONGEST_TIME] or None
        elif path[-1] in ("person", "container"):
            self.others += 1

    def table(self) -> Table:
        schema = dict.fromkeys(["vehicle", "time", "x", "y", "speed (m/s)"], pl.String)
        frame = pl.DataFrame(self.rows, schema=schema, orient="row")
        note = (
            f"Only vehicles are read; {self.others:,} positions of persons or containers are not."
        )
        notes = (note,) if self.others else ()
        return table_of("SUMO FCD", frame, implied=ReadOptions(time_unit="s"), notes=notes)
