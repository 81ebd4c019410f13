"""Small files that stand for much data. Each is just large enough to pass a limit."""

import gzip
import io
import json
import tracemalloc
import zipfile

import numpy as np
import polars as pl
import psutil
import pytest
from backports import zstd

from fedtrail.errors import InputError
from fedtrail.trajectories import inspect
from tests.trajectories.test_formats import assert_cars, collection, workbook, zipped

HEADER = b"track_id,time,x,y\n"
WIDE = HEADER[:-1] + b"".join(b",c%d" % column for column in range(1_990)) + b"\n"
REFUSED = "too much for its size|same rows over and over"


def parquet(frame, **options):
    file = io.BytesIO()
    frame.write_parquet(file, **options)
    return file.getvalue()


def standing(rows, **columns):
    return pl.select(**{"track_id": 1, "time": pl.int_range(rows) % 100, "x": 1, "y": 1} | columns)


def thrift(value):
    """The compact protocol's type and bytes for a number, text, a short list or a struct."""
    if isinstance(value, tuple):  # A 64-bit number.
        return 6, varint(2 * value[0])
    if isinstance(value, int):
        return 5, varint(2 * value)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    if isinstance(value, list):
        kinds, items = zip(*map(thrift, value), strict=True)
        return 9, bytes([len(items) << 4 | kinds[0]]) + b"".join(items)
    packed, last = b"", 0
    for number, (kind, item) in zip(value, map(thrift, value.values()), strict=True):
        packed, last = packed + bytes([(number - last) << 4 | kind]) + item, number
    return 12, packed + b"\0"


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def one_page(body, values, encoding=0, *, claimed_rows=None, claimed_size=None):
    """A Parquet file with one page of text in a column `wkt`."""
    rows = (claimed_rows or values,)
    header = {1: 0, 2: claimed_size or len(body), 3: len(body)}
    page = thrift(header | {5: {1: values, 2: encoding, 3: 3, 4: 3}})[1] + body
    size = (len(page),)
    chunk = {1: 6, 2: [encoding], 3: [b"wkt"], 4: 0, 5: rows, 6: size, 7: size, 9: (4,)}
    schema = [{4: b"root", 5: 1}, {1: 6, 3: 0, 4: b"wkt", 6: 0}]
    group = {1: [{2: (4,), 3: chunk}], 2: size, 3: rows}
    footer = thrift({1: 1, 2: schema, 3: rows, 4: [group]})[1]
    return b"PAR1" + page + footer + len(footer).to_bytes(4, "little") + b"PAR1"


def growing_text(start, count):
    """DELTA_BYTE_ARRAY in which each value is the one before, and `start` again."""

    def lengths(first, step):
        blocks = (varint(2 * step) + bytes(4)) * -(-(count - 1) // 128)
        return varint(128) + varint(4) + varint(count) + varint(2 * first) + blocks

    return one_page(lengths(0, len(start)) + lengths(len(start), 0) + start * count, count, 7)


def line(points, **properties):
    return collection(("LineString", [[1, 1]] * points, properties)).encode()


TEXTS = {
    "equal rows": lambda: HEADER + b"1,1,1,1\n" * 2_000_000,
    "one-cell rows under a wide header": lambda: WIDE + b"1\n" * 2_000_000,
    "a track a row": lambda: (
        standing(200_000, track_id=pl.int_range(200_000) // 400, run=pl.int_range(200_000) % 400)
        .write_csv()
        .encode()
    ),
    "a long line": lambda: b'wkt\n"LINESTRING (1 1' + b",1 1" * 1_500_000 + b')"\n',
    "a long id on a line": lambda: line(30_000, id="a" * 10_000),
    "empty records": lambda: b"[" + b"{}," * 2_000_000 + b"{}]",
    "records that lack most keys": lambda: json.dumps(
        [dict.fromkeys(WIDE.decode().split(","), 1)] + [{}] * 15_000
    ).encode(),
    "tags": lambda: b"<gpx>" + b"<a/>" * 2_000_000 + b"</gpx>",
    "empty gzip members": lambda: gzip.compress(b"") * 400_000,
}


@pytest.mark.parametrize("kind", TEXTS)
def test_small_packed_file_of_much_data_is_refused(look, kind):
    with pytest.raises(InputError, match=f"tracks.csv .*({REFUSED})"):
        look(zstd.compress(TEXTS[kind]()))


def test_nearly_equal_rows_are_refused_although_they_pack_badly(look):
    rows = standing(500_000, time=np.random.default_rng(0).integers(10, size=500_000))
    packed = gzip.compress(rows.write_csv(include_header=False).encode(), 1)
    with pytest.raises(InputError, match="same rows over and over"):
        look(gzip.compress(HEADER) + packed * 6)


def test_files_of_a_folder_share_one_limit(tmp_path):
    for name in "abcd":
        (tmp_path / name).write_bytes(parquet(standing(500_000)))
    with pytest.raises(InputError, match=REFUSED):
        inspect(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        lambda: parquet(standing(3_000_000)),
        lambda: parquet(standing(3_000_000), row_group_size=5_000),
        lambda: parquet(standing(100_000, track_id=pl.lit("a" * 3_000, pl.Categorical))),
        lambda: one_page(b"\1\0\0\0a", 2_000_000_000, claimed_rows=1),
        lambda: one_page(b"\1\0\0\0a", 1, claimed_rows=2_000_000_000),
        lambda: one_page(b"\1\0\0\0a", 1, claimed_size=2_000_000_000),
        lambda: growing_text(b"a", 40_000),
    ],
    ids=["rows", "row groups", "dictionary", "page's rows", "footer's rows", "page size", "delta"],
)
def test_small_parquet_of_much_data_is_refused(look, content):
    with pytest.raises(InputError, match=REFUSED):
        look(content())


def test_parquet_with_lists_structs_or_delta_text_is_read(look, cars):
    nested = cars.select(pl.struct("x", list=pl.concat_list("y")).alias("extra"), pl.all())
    assert_cars(look(parquet(nested, row_group_size=7)))
    assert look(growing_text(b",1 2", 3)).points == 1 + 2 + 3


def test_parquet_may_nest_64_levels_and_no_more(look, cars):
    nested = pl.col("x")
    for _ in range(64):
        nested = pl.struct(inner=nested)
    assert_cars(look(parquet(cars.select(nested.alias("extra"), pl.all()))))
    with pytest.raises(InputError, match="nests more than 64"):
        look(parquet(cars.with_columns(extra=pl.struct(inner=nested))))


def test_large_fleet_that_is_mostly_parked_is_read(look):
    moved = pl.when(pl.col("time") < 500).then(pl.col("time")).otherwise(500) * 10
    fleet = standing(2_000_000, track_id=pl.int_range(2_000_000) // 10_000)
    fleet = fleet.with_columns(time=pl.int_range(pl.len()) % 10_000)
    noise = np.random.default_rng(0).normal(size=len(fleet)).round(3)
    content = parquet(fleet.with_columns(x=moved + pl.Series(noise) * (pl.col("time") < 500)))
    assert len(content) < len(fleet)
    assert look(content).points == len(fleet)


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_zip_member_is_unpacked_only_as_far_as_the_limit(look, cars, method):
    def packed(content):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w", method) as archive:
            archive.writestr("a", content)
        return file.getvalue()

    assert_cars(look(packed(cars.write_csv())))
    content = bytearray(packed(bytes(40 << 20)))
    size = content.rindex(b"PK\1\2") + 24
    content[size : size + 4] = (9).to_bytes(4, "little")  # The directory claims nine bytes.
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            look(bytes(content))
        assert tracemalloc.get_traced_memory()[1] < 75 << 20
    finally:
        tracemalloc.stop()


def test_repeated_cells_end_the_workbook_s_process(look, cars):
    before = psutil.Process().children()
    cell = 'table:number-columns-repeated="40" office:value-type="float" office:value="1"'
    rows = f'<table:table-row table:number-rows-repeated="1000000"><table:table-cell {cell}/>'
    sheet = f'<table:table table:name="May">{rows}</table:table-row></table:table>'
    parts = {"content.xml": sheet, "META-INF/manifest.xml": "<manifest/>"}
    with pytest.raises(InputError, match="spans more than"):
        look(zipped(mimetype="application/vnd.oasis.opendocument.spreadsheet", **parts))
    assert_cars(look(workbook(May=[cars.columns, *cars.rows()])))
    assert psutil.Process().children() == before


def test_default_attributes_are_refused(look):
    with pytest.raises(InputError, match="default attributes"):
        look('<!DOCTYPE gpx [<!ATTLIST wpt lat CDATA "1">]><gpx><wpt lon="1"/></gpx>')


def test_a_line_may_have_as_many_properties_as_a_table_has_columns(look):
    assert look(line(3, **{f"k{key}": 1 for key in range(1_500)})).points == 3
