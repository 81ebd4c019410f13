"""Step 1 of reading: from bytes to a table. The content decides the format, not the file's name."""

import json
import re

from fedtrail.errors import InputError
from fedtrail.trajectories.formats import (
    delimited,
    geojson,
    geopackage,
    markup,
    nmea,
    parquet,
    workbook,
)
from fedtrail.trajectories.formats.budget import BYTE, Budget
from fedtrail.trajectories.formats.decoder import DecoderProcess
from fedtrail.trajectories.formats.table import NoTracksError, Table
from fedtrail.trajectories.options import ReadOptions

_FORMATS = "CSV, Excel, Parquet, GeoPackage, GPX, KML, TCX, NMEA, GeoJSON, JSON or SUMO's FCD XML"


def open_table(
    content: bytes, options: ReadOptions, budget: Budget, decoder: DecoderProcess
) -> Table:
    """The table in one unpacked file. An error's message lacks its subject, the file's name."""
    if content.startswith(b"PAR1"):
        return parquet.parse(content, budget, decoder)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbook.parse(content, options, decoder)
    if content.startswith(b"SQLite format 3\0"):
        return geopackage.parse(content, options, budget, decoder)
    text = _as_utf8(content, options.encoding or json.detect_encoding(content), budget)
    if re.match(rb"\s*<", text):
        return markup.parse(content, options, budget)
    if not re.search(rb"\S", text):
        raise NoTracksError("is empty. Export it again.")
    if text.startswith(b"```"):
        raise InputError("starts with a Markdown code fence (```). Remove the fence.")
    if re.match(rb"\s*+(//.*+\s*+)?(\{|\[\s*+[\[{\]])", text):
        return geojson.parse(text, budget)
    if nmea.is_nmea(text):
        return nmea.parse(text, budget)
    if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", text[:2048])) > 60:
        raise NoTracksError(f"is not in a known format. Give {_FORMATS}.")
    return delimited.parse(text, options, budget)


def _as_utf8(content: bytes, encoding: str, budget: Budget) -> bytes:
    if encoding == "utf-8" and content.isascii():
        return content
    # One rare character makes Python keep four bytes for each of the others.
    budget.spend(len(content) * 2 * BYTE, f"{len(content):,} bytes of text")
    # Bad bytes mostly sit in columns that nobody reads; an id with one is refused later.
    return content.decode(encoding, errors="replace").removeprefix("\ufeff").encode()
