"""GeoJSON points and lines, and plain JSON records, as one document or one a line."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.cells import headings
from fedtrail.trajectories.formats.budget import BYTE, CELL, OBJECT, Budget
from fedtrail.trajectories.formats.table import (
    HEAD_ROWS,
    PART,
    NoTracksError,
    Table,
    check_depth,
    check_width,
    column_names,
    table_of,
)
from fedtrail.trajectories.options import ReadOptions, Units

JsonObject = dict[str, Any]

_FLATTENED_LEVELS = 4
_LONGEST_PREFIX = 100  # Characters. Each key of an object gets a copy of the object's name.
_EARLIEST = 1e8  # Seconds since 1970.
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_NEXT_DOCUMENT = re.compile(r"[^\s\x1e]")
_TIME_LISTS = {"coordtimes", "times", "time", "timestamps", "timestamp", "datetimes", "t"}
_X, _Y, _TIME = "coordinates x", "coordinates y", "point time"


def parse(text: bytes, budget: Budget) -> Table:
    """The table in UTF-8 JSON: a row for each point."""
    values = len(text) - len(text.translate(None, b",[{}"))
    budget.spend(values * OBJECT + len(text) * BYTE, "too many values")
    document = _decode(text)
    items = _items(document)
    if not any("geometry" in item or item.get("type") == "Feature" for item in items[:100]):
        return table_of("JSON records", _frame([_flat(item) for item in items], budget))
    try:
        table = _features(items, budget)
        crs = (document.get("crs") or {}) if isinstance(document, dict) else {}
        name = crs.get("properties", {}).get("name")
    except (TypeError, AttributeError, KeyError, IndexError):
        raise InputError("has a feature that is not valid GeoJSON. Export it again.") from None
    planar = isinstance(document, dict) and document.get("units") == "metres"
    units: Units = "metres" if planar else "degrees"
    implied = replace(table.implied, crs=str(name)) if name else replace(table.implied, units=units)
    return replace(table, implied=implied)


def _decode(text: bytes) -> Any:
    check_depth(_depth(text))
    # The standard library also takes the NaN that Python writes, which stricter parsers refuse.
    decode, source = json.JSONDecoder().raw_decode, text.decode()
    documents, end = [], 0
    try:
        while start := _NEXT_DOCUMENT.search(source, end):
            document, end = decode(source, start.start())
            documents.append(document)
    except ValueError as error:
        raise InputError(f"is not valid JSON ({error}). Correct it or export it again.") from None
    return documents[0] if len(documents) == 1 else documents


def _depth(text: bytes) -> int:
    """Python's recursion limit is no guard: py-ecc raises it beyond what the stack holds."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), dtype=np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    return int(np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))


def _items(document: Any) -> list[JsonObject]:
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


def _features(features: list[JsonObject], budget: Budget) -> Table:
    records: list[JsonObject] = []
    owners: list[int] = []
    columns: dict[str, list[str | None]] = {_X: [], _Y: [], _TIME: []}
    lines = any(_kind(feature) in ("LineString", "MultiLineString") for feature in features)
    others = 0
    for feature in features:
        properties = feature.get("properties") or {}
        points = _points(feature)
        if points is None or (lines and _kind(feature) == "Point"):
            others += 1
            continue
        times = _times(properties, points) if _kind(feature) != "Point" else [None]
        columns[_X] += [_text(point[0]) if point else None for point in points]
        columns[_Y] += [_text(point[1]) if point else None for point in points]
        columns[_TIME] += map(_text, times)
        owners += [len(records)] * len(points)
        records.append(({"id": feature["id"]} if "id" in feature else {}) | _flat(properties))
    frame = _frame(records, budget)
    implied = ReadOptions(x_column=_X, y_column=_Y)
    timed = any(columns[_TIME])
    if lines or timed:
        tiers = [*headings.TRACK, *headings.VEHICLE, *headings.MAYBE_TRACK]
        name = next(iter(headings.best(frame.columns, tiers)), "track_id")
        given = frame[name] if name in frame.columns else [None] * len(records)
        # A line is a track whether or not it has a name.
        ids = pl.Series(name, [text or str(number) for number, text in enumerate(given, 1)])
        frame = pl.DataFrame([*(column for column in frame if column.name != name), ids])
        implied = replace(implied, id_column=name, time_column=_TIME if timed else "none")
    added = {n: pl.Series(n, v, pl.String) for n, v in columns.items() if timed or n != _TIME}
    if lines and not timed:
        added[PART] = pl.Series(PART, owners)
    own = pl.DataFrame([column for column in frame if column.name not in columns])
    owner = pl.Series(owners, dtype=pl.Int64)

    def load(names: Sequence[str], rows: int | None = None) -> pl.DataFrame:
        # Every point of a line gets a copy of the line's properties, so only of those asked for.
        return pl.DataFrame(
            [added[n][:rows] if n in added else own[n].gather(owner[:rows]) for n in names]
        )

    head = load([*own.columns, *(name for name in added if name != PART)], HEAD_ROWS)
    part = [PART] if PART in added else []
    note = f"{others:,} features are not {'lines' if lines else 'points'}, and are not read."
    table = Table("GeoJSON", head, lambda names: load([*names, *part]), rows=len(owners))
    return replace(table, implied=implied, notes=(note,) if others else ())


def _kind(feature: JsonObject) -> Any:
    return (feature.get("geometry") or {"type": "Point"}).get("type")


def _points(feature: JsonObject) -> list[Any] | None:
    coordinates = (feature.get("geometry") or {}).get("coordinates") or []
    match _kind(feature):
        case "Point":
            return [coordinates]
        case "LineString" | "MultiPoint":
            return list(coordinates) or [[]]
        case "MultiLineString":
            return [point for line in coordinates for point in line] or [[]]
    return None


def _times(properties: JsonObject, points: list[Any]) -> list[Any]:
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


def _flat(record: JsonObject) -> JsonObject:
    def leaves(value: JsonObject, prefix: str, levels: int) -> Iterator[tuple[str, Any]]:
        for key, item in value.items():
            if isinstance(item, dict) and levels and len(prefix) + len(key) <= _LONGEST_PREFIX:
                yield from leaves(item, f"{prefix}{key}.", levels - 1)
            elif not isinstance(item, dict | list):
                yield prefix + key, item

    return dict(leaves(record, "", _FLATTENED_LEVELS))


def _frame(records: list[JsonObject], budget: Budget) -> pl.DataFrame:
    keys = list(dict.fromkeys(key for record in records for key in record))
    check_width(len(keys), "different keys")
    budget.spend(len(records) * len(keys) * CELL, f"{len(records):,} records of {len(keys):,} keys")
    columns = ([_text(record.get(key)) for record in records] for key in keys)
    named = zip(column_names(keys), columns, strict=True)
    return pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in named])


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
