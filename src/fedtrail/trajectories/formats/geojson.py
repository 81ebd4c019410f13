"""GeoJSON points and lines, and plain JSON records, as one document or one a line."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells import headings
from fedtrail.trajectories.formats.budget import Budget
from fedtrail.trajectories.formats.records import Record, decode, flat, text_column, to_frame
from fedtrail.trajectories.formats.table import HEAD_ROWS, PART, NoTracksError, Table, table_of
from fedtrail.trajectories.options import ReadOptions

_EARLIEST = 1e8  # Seconds since 1970.
_LINES = ("LineString", "MultiLineString")
_TIME_LISTS = {"coordtimes", "times", "time", "timestamps", "timestamp", "datetimes", "t"}
_X, _Y, _TIME = "coordinates x", "coordinates y", "point time"


def parse(text: bytes, budget: Budget) -> Table:
    """The table in UTF-8 JSON: a row for each point."""
    document = decode(text, budget)
    items = _items(document)
    if not any("geometry" in item or item.get("type") == "Feature" for item in items[:100]):
        return table_of("JSON records", to_frame([flat(item) for item in items], budget))
    try:
        return _features(items, _system(document if isinstance(document, dict) else {}), budget)
    except (TypeError, AttributeError, LookupError):
        raise InputError("has a feature that is not valid GeoJSON. Export it again.") from None


def _items(document: Any) -> list[Record]:
    if isinstance(document, dict):
        lists = [
            v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)
        ]
        if "features" in document:
            document = document["features"]
        elif "coordinates" in document:
            document = [{"geometry": document}]
        else:
            document = lists[0] if len(lists) == 1 else [document]
    if not isinstance(document, list) or not all(isinstance(item, dict) for item in document):
        raise NoTracksError("is JSON, but not GeoJSON or a list of records. Give one of those.")
    if not document:
        raise NoTracksError("has no rows. Export it again.")
    return document


def _system(document: Record) -> ReadOptions:
    stated = (document.get("crs") or {}).get("properties", {})
    if crs := stated.get("name") or stated.get("code"):
        return ReadOptions(crs=str(crs))
    units = document.get("units")  # As fedtrail's own results state them.
    return ReadOptions(units=units if units in ("metres", "pixels") else "degrees")


def _features(features: list[Record], system: ReadOptions, budget: Budget) -> Table:
    lines = any(_kind(feature) in _LINES for feature in features)
    kinds = (*_LINES, "MultiPoint") if lines else ("Point", "MultiPoint")
    records, points, owners = [], [], []
    times: list[Any] = []
    for number, feature in enumerate(f for f in features if _kind(f) in kinds):
        properties, own = feature.get("properties") or {}, _points(feature)
        records.append(({"id": feature["id"]} if "id" in feature else {}) | flat(properties))
        points += own
        times += [None] if _kind(feature) == "Point" else _times(properties, own)
        owners += [number] * len(own)
    frame, owner = to_frame(records, budget), pl.Series(owners, dtype=pl.Int64)
    added = {n: text_column([p[i] if p else None for p in points]) for i, n in enumerate((_X, _Y))}
    implied = replace(system, x_column=_X, y_column=_Y)
    if timed := any(time is not None for time in times):
        added[_TIME] = text_column(times)
    if lines or timed:
        tiers = [*headings.TRACK, *headings.VEHICLE, *headings.MAYBE_TRACK]
        name = next(iter(headings.best(frame.columns, tiers)), "track_id")
        given = frame.get_column(name, default=[None] * len(records))
        # A line is a track whether or not it has a name.
        ids = text_column([text or number for number, text in enumerate(given, 1)])
        added = {name: ids.gather(owner)} | added
        implied = replace(implied, id_column=name, time_column=_TIME if timed else "none")
    part = {PART: owner} if lines and not timed else {}

    def load(names: Sequence[str], rows: int | None = None) -> pl.DataFrame:
        # Every point of a line gets a copy of the line's properties, so only of those asked for.
        cells = {n: added[n][:rows] if n in added else frame[n].gather(owner[:rows]) for n in names}
        return pl.DataFrame(cells if rows else cells | part)

    head = load([*frame.drop(added, strict=False).columns, *added], HEAD_ROWS)
    others = len(features) - len(records)
    note = f"{others:,} features are not {'lines' if lines else 'points'}, and are not read."
    notes = (note,) if others else ()
    return Table("GeoJSON", head, load, implied=implied, notes=notes, rows=len(owners))


def _kind(feature: Record) -> Any:
    return (feature.get("geometry") or {"type": "Point"}).get("type")


def _points(feature: Record) -> list[Any]:
    coordinates = (feature.get("geometry") or {}).get("coordinates") or []
    if _kind(feature) == "MultiLineString":
        coordinates = [point for line in coordinates for point in line]
    return [coordinates] if _kind(feature) == "Point" else list(coordinates) or [[]]


def _times(properties: Record, points: list[Any]) -> list[Any]:
    """A line's times, where togeojson, Moving Features or kepler.gl put them."""
    for name, value in (properties | (properties.get("coordinateProperties") or {})).items():
        if isinstance(value, list) and value and headings.heading(name).key in _TIME_LISTS:
            times = [t for part in value for t in part] if isinstance(value[0], list) else value
            if len(times) != len(points):
                raise InputError(
                    f"has a line with {len(points):,} points but {len(times):,} times in "
                    f"{name!r}. Export it again."
                )
            return times
    # RFC 7946 gives a fourth coordinate no meaning, and it is often a distance along the line.
    fourths = [point[3] if len(point) > 3 else None for point in points]
    return [None if isinstance(t, int | float) and t < _EARLIEST else t for t in fourths]
