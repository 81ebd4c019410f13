"""Parquet files. polars decodes them, once their pages are known to fit the budget.

The footer's totals may be false, so sizes come from the page headers, which decoding follows.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import polars as pl

from fedtrail.errors import InputError
from fedtrail.trajectories.formats import frames
from fedtrail.trajectories.formats.budget import CALL, CELL, MIN_BUDGET, OBJECT, ROW, Budget
from fedtrail.trajectories.formats.decoder import DecoderProcess
from fedtrail.trajectories.formats.records import Record, decode
from fedtrail.trajectories.formats.table import Table, check_depth, check_width
from fedtrail.trajectories.formats.thrift import Struct, read_struct

# Field numbers, by struct, and values from parquet.thrift.
_SCHEMA, _FILE_ROWS, _ROW_GROUPS, _NOTES = 2, 3, 4, 5  # FileMetaData
_KEY, _VALUE = 1, 2  # KeyValue
_TYPE_LENGTH, _REPETITION, _NAME, _CHILDREN = 2, 3, 4, 5  # SchemaElement
_CHUNKS, _GROUP_ROWS = 1, 3  # RowGroup
_METADATA = 3  # ColumnChunk
_CHUNK_SIZE, _FIRST_PAGE, _DICTIONARY_PAGE = 7, 9, 11  # ColumnMetaData
_UNPACKED_SIZE, _PACKED_SIZE, _DICTIONARY_HEADER = 2, 3, 7  # PageHeader
_ENCODING_BY_DATA_HEADER = {5: 2, 8: 4}  # DataPageHeader and DataPageHeaderV2
_VALUES = 1  # In the header of each kind of page.
_REPEATED = 2
_DELTA_TEXT = (6, 7)  # These encodings keep the values' lengths inside the packed page.

_METADATA_BYTE = OBJECT // 2
_SAMPLES, _SAMPLE_CELLS = 4, 500_000


@dataclass
class _Column:
    """A column with one value a row, and what its pages add up to."""

    name: str
    fixed_size: int  # Of each value, even a null; 0 unless the type is a fixed array of bytes.
    values: int = 0
    delta_text: bool = False


def parse(content: bytes, budget: Budget, decoder: DecoderProcess) -> Table:
    """The table in a Parquet file. Columns of lists and structs count as empty."""
    try:
        rows, columns, geo = _measure(content, budget)
        primary = geo.get("primary_column")
        crs = primary and frames.crs_name({"crs": "OGC:CRS84"} | geo["columns"][primary])
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise InputError("cannot be read: its Parquet is damaged. Export it again.") from None
    for name in (column.name for column in columns if column.delta_text):
        size = decoder.run(
            _decoded_size,
            content,
            name,
            memory=budget.left,
            refusal=f"holds too much for its size in column {name!r}, or is damaged. "
            "If you trust it, save it as plain CSV.",
        )
        budget.spend(size, f"{size:,} bytes in column {name!r}")
    scan = pl.scan_parquet(io.BytesIO(content))
    schema = scan.collect_schema()
    flat = {column.name for column in columns} & {n for n in schema if not schema[n].is_nested()}
    scan = scan.with_columns(pl.lit(None, pl.String).alias(n) for n in schema if n not in flat)
    # Positions that move take more than a byte a row, however they are packed.
    if rows > max(len(content), MIN_BUDGET // ROW):
        _spend_on_repeats(scan, rows, budget)
    table = replace(frames.from_polars(scan, budget), format="Parquet", rows=rows)
    return replace(table, geometry=primary, crs=crs) if primary in table.head.columns else table


def _measure(content: bytes, budget: Budget) -> tuple[int, list[_Column], Record]:
    """The most rows that the file claims, the columns that can be read, and GeoParquet's notes."""
    length = int.from_bytes(content[-8:-4], "little")
    if length > len(content) or not content.endswith(b"PAR1"):
        raise ValueError("there is no footer")
    budget.spend(length * _METADATA_BYTE, f"{length:,} bytes of metadata")
    footer = read_struct(io.BytesIO(content[-8 - length : -8]))
    check_width(footer[_SCHEMA][0].get(_CHILDREN, 0))
    leaves = list(_leaves(iter(footer[_SCHEMA][1:]), len(footer[_SCHEMA])))
    for group in footer[_ROW_GROUPS]:
        budget.spend(CALL, f"{len(footer[_ROW_GROUPS]):,} row groups")
        for column, chunk in zip(leaves, group[_CHUNKS], strict=True):
            if column:
                _add_pages(column, content, chunk[_METADATA], budget)
    columns = [column for column in leaves if column]
    in_groups = sum(_count(group, _GROUP_ROWS) for group in footer[_ROW_GROUPS])
    rows = max(_count(footer, _FILE_ROWS), in_groups, *(column.values for column in columns))
    budget.spend(rows * CELL, f"{rows:,} rows")
    notes = {pair[_KEY]: pair.get(_VALUE) for pair in footer.get(_NOTES, [])}
    return rows, columns, decode(notes.get(b"geo", b"{}"), budget)


def _leaves(schema: Iterator[Struct], count: int, depth: int = 0) -> Iterator[_Column | None]:
    """A column for each chunk of a row group; None for a part of a list or a struct."""
    check_depth(depth)
    for element in islice(schema, count):
        if children := _count(element, _CHILDREN):
            yield from _leaves(schema, children, depth + 1)
        elif depth or element.get(_REPETITION) == _REPEATED:
            yield None
        else:
            yield _Column(element[_NAME].decode(), _count(element, _TYPE_LENGTH))


def _add_pages(column: _Column, content: bytes, chunk: Struct, budget: Budget) -> None:
    at = _count(chunk, _DICTIONARY_PAGE) or _count(chunk, _FIRST_PAGE)
    end = at + _count(chunk, _CHUNK_SIZE)
    stream = io.BytesIO(content)
    while stream.seek(at) < end:
        page, body = read_struct(stream), stream.tell()
        cost = (body - at) * _METADATA_BYTE + _count(page, _UNPACKED_SIZE)
        cost += _count(page.get(_DICTIONARY_HEADER, {}), _VALUES) * CELL
        for header, encoding in _ENCODING_BY_DATA_HEADER.items():
            if header in page:
                values = _count(page[header], _VALUES)
                column.values += values
                column.delta_text |= page[header][encoding] in _DELTA_TEXT
                cost += values * column.fixed_size
        budget.spend(cost, f"the pages of column {column.name!r}")
        at = body + _count(page, _PACKED_SIZE)


def _count(struct: Struct, field: int) -> int:
    if (count := int(struct.get(field, 0))) < 0:
        raise ValueError("a count is negative")
    return count


def _decoded_size(content: bytes, name: str) -> float:
    return pl.read_parquet(io.BytesIO(content), columns=[name]).estimated_size()


def _spend_on_repeats(scan: pl.LazyFrame, rows: int, budget: Budget) -> None:
    for start in range(0, rows, rows // _SAMPLES + 1):
        sample = scan.slice(start, _SAMPLE_CELLS // max(len(scan.collect_schema()), 1)).collect()
        budget.spend_on_text(sample, 1)
        if sample.n_unique() < len(sample) / 16:
            budget.spend_on_repeats(rows // _SAMPLES * ROW)
