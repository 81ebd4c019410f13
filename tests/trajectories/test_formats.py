import bz2
import contextlib
import datetime
import gzip
import io
import json
import lzma
import struct
import tarfile
import zipfile

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.trajectories import ReadOptions, inspect, read
from fedtrail.trajectories.formats import unpacking


def assert_cars(found):
    assert found.tracks.ids == ("007", "b")
    assert (found.points, found.length_m, found.duration_s) == (40, pytest.approx(589), 38)


def assert_buses(found):
    assert found.tracks.ids == ("12", "34")
    assert (found.rows, found.points, found.duration_s) == (40, 40, 380)
    assert found.length_m == pytest.approx(422.53, abs=0.01)


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(content):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        entry = tarfile.TarInfo("./export/a.csv")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index + 1, 1, row)
    return file.getvalue()


def open_document(rows):
    """As LibreOffice saves it: typed values, and empty cells and rows repeated to the edge."""

    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p>'
        if isinstance(value, float):
            return f'<table:table-cell office:value-type="float" office:value="{value}">'
        if isinstance(value, datetime.time):
            span = value.strftime("PT%HH%MM%SS")
            return f'<table:table-cell office:value-type="time" office:time-value="{span}">'
        day = value.isoformat()
        return f'<table:table-cell office:value-type="date" office:date-value="{day}">'

    rest = '<table:table-cell table:number-columns-repeated="1000"/></table:table-row>'
    body = "".join(
        "<table:table-row>" + "".join(f"{cell(value)}</table:table-cell>" for value in row) + rest
        for row in rows
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="May">{body}'
        f'<table:table-row table:number-rows-repeated="1048000">{rest}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    parts = {"content.xml": content, "META-INF/manifest.xml": "<manifest/>"}
    return zipped(mimetype="application/vnd.oasis.opendocument.spreadsheet", **parts)


def collection(*features):
    shapes = [
        {"type": "Feature", "properties": own, "geometry": {"type": kind, "coordinates": points}}
        for kind, points, own in features
    ]
    return json.dumps({"type": "FeatureCollection", "features": shapes})


PACKERS = [gzip.compress, bz2.compress, lzma.compress, unpacking.zstd.compress, tarred]


@pytest.mark.parametrize("pack", [*PACKERS, lambda text: zipped(a=text, README="hello")])
def test_packed_files_read_whatever_their_name(look, cars, pack):
    packed = pack(cars.write_csv().encode())
    assert_cars(look(packed))
    with pytest.raises(InputError, match="cannot be unpacked"):
        look(packed[: len(packed) // 2])


@pytest.mark.parametrize(
    "save",
    [
        lambda d: d.write_csv(separator="\t", line_terminator="\r\n").encode("utf-16"),
        lambda d: d.write_csv(separator=";", decimal_comma=True, include_bom=True),
        lambda d: d.write_csv(decimal_comma=True),
        lambda d: d.write_csv(separator="|", line_terminator="\r"),
        lambda d: d.write_csv(separator=" ").replace(" ", "   "),
        lambda d: d.write_csv(quote_style="always").replace(",", ", "),
        lambda d: 'Fleet report, "May"\nExported:,2024-05-01\n\n' + d.write_csv() + "\n,,,\n",
        lambda d: "sep=;\n" + d.write_csv(separator=";"),
        lambda d: d.with_columns(note=pl.lit('two\nlines, "quoted"')).write_csv(),
        lambda d: d.with_columns(note=pl.lit('5" screen')).write_csv(quote_style="never"),
        lambda d: d.with_columns(note=pl.lit("café")).write_csv().encode("cp1252"),
        lambda d: d.with_columns(note=pl.lit('\\"[' * 99)).write_ndjson(),
        lambda d: json.dumps({"count": 40, "data": d.to_dicts()}),
    ],
)
def test_text_reads_the_same_however_it_was_saved(look, cars, save):
    found = look(save(cars))
    assert_cars(found)
    assert found.rows == 40


def test_ids_in_another_encoding_need_its_name(look):
    text = "id,x,y\nMüller,0,0\nMüller,5,0\nMöller,0,9\nMöller,5,9\n".encode("cp1252")
    with pytest.raises(InputError, match="--encoding"):
        look(text)
    assert look(text, encoding="cp1252").tracks.ids == ("Müller", "Möller")


def test_unclosed_quote_is_refused_rather_than_swallowing_rows(look, cars):
    with pytest.raises(InputError, match=r"quotation mark .* line 3"):
        look(cars.write_csv().replace("007,1.0", '"007,1.0'))


def test_workbook_with_title_and_other_sheets(look, buses):
    rows = [["Fleet report"], [], buses.columns, *buses.rows()]
    assert_buses(look(workbook(Notes=[["Made by", "dispatch"]], May=rows)))
    with pytest.raises(InputError, match=r"several sheets .*May, June.*--sheet"):
        look(workbook(May=rows[:5], June=rows))
    assert_buses(look(workbook(May=rows[:5], June=rows), sheet="June"))


def test_workbook_with_date_and_time_in_two_columns(look, buses):
    rows = [(bus, at.date(), at.time(), lat, lon) for bus, at, lat, lon in buses.rows()]
    assert_buses(look(workbook(May=[["Vehicle", "Date", "Time", "Lat", "Long", "Notes"], *rows])))


def test_open_document_with_times_in_one_column_or_two(look, buses):
    assert_buses(look(open_document([["Fleet report"], buses.columns, *buses.rows()])))
    rows = [(bus, at.date(), at.time(), lat, lon) for bus, at, lat, lon in buses.rows()]
    found = look(open_document([["Vehicle", "Date", "Time", "Lat", "Long"], *rows]))
    assert_buses(found)
    assert found.tracks.time[0] == 1710507480


def test_frames_and_parquet_keep_their_types(tmp_path, buses):
    zoned = buses.with_columns(pl.col("timestamp").dt.replace_time_zone("Europe/Berlin"))
    zoned.write_parquet(tmp_path / "buses.parquet")
    frame = pd.DataFrame(buses.to_dict(as_series=False)).astype({"vehicle_id": float})
    indexed = frame.set_index("timestamp").rename_axis(None).tz_localize("Europe/Berlin")
    for source in tmp_path / "buses.parquet", zoned, zoned.lazy(), indexed:
        found = inspect(source)
        assert_buses(found)
        assert found.tracks.time[0] == 1710503880
    assert_buses(inspect(frame))
    assert read(found.tracks) is found.tracks


def test_geometry_columns(buses):
    points = buses.select("lon", "lat").rows()
    rest = buses.drop("lon", "lat")
    for cells in (
        [f"POINT ({x} {y})" for x, y in points],
        [struct.pack("<BIdd", 1, 1, x, y) for x, y in points],
    ):
        assert_buses(inspect(rest.with_columns(geometry=pl.Series(cells))))
    lines = pl.DataFrame(
        {"wkt": ["LINESTRING (11.5 48.1, 11.5 48.2)", "LINESTRING(11 48,11 48.1)"]}
    )
    found = inspect(lines)
    assert (found.tracks.ids, found.length_m) == (("1", "2"), pytest.approx(22_238, abs=2))


def test_geojson_points_and_lines(look, buses):
    text = buses.with_columns(pl.col("timestamp").dt.to_string("%FT%TZ"))
    points = [("Point", [x, y, 9], {"id": bus, "time": at}) for bus, at, y, x in text.rows()]
    assert_buses(look(collection(*points)))
    parts = text.partition_by("vehicle_id")
    lines = [
        ("LineString", p["lon", "lat"].rows(), {"name": p[0, 0], "coordTimes": list(p[:, 1])})
        for p in parts
    ]
    assert_buses(look(collection(*lines)))
    bare = look(collection(*[(kind, line, {"time": "2024-01-01"}) for kind, line, _ in lines]))
    assert (bare.tracks.ids, bare.points, bare.duration_s) == (("1", "2"), 40, None)


@pytest.mark.parametrize(("first", "duration"), [(1710507480, 111), (0, None)])
def test_a_fourth_coordinate_is_a_time_only_if_it_counts_from_1970(look, first, duration):
    line = [[11, 48, 520, first], [11, 48.001, 520, first + 111]]
    found = look(collection(("LineString", line, {})))
    assert (found.points, found.duration_s) == (2, duration)


def test_gpx_tracks_stay_apart_and_segments_join(look):
    def point(second):
        time = f"<time>2024-01-01T00:00:{second:02}Z</time>"
        return f'<trkpt lat="{48 + second / 1e4}" lon="11">{time}<name>fix</name></trkpt>'

    segments = f"<trkseg>{point(0)}{point(1)}</trkseg><trkseg>{point(9)}</trkseg>"
    track = f"<trk><name>Ride</name>{segments}</trk>"
    found = look(f'<gpx xmlns="urn:x"><wpt lat="1" lon="1"/>{track}{track}</gpx>')
    assert (found.tracks.ids, found.points, found.duration_s) == (("Ride#1", "Ride#2"), 6, 18)


@pytest.mark.parametrize("x_step", [10, 1e-4])
def test_sumo_output_in_metres_or_degrees(look, x_step):
    steps = "".join(
        f'<timestep time="{t}"><vehicle id="v" x="{8 + t * x_step}" y="26.1"/>'
        '<person id="p" x="0" y="0"/></timestep>'
        for t in range(5)
    )
    found = look(f"<fcd-export>{steps}</fcd-export>")
    assert (found.tracks.ids, found.length_m) == (("v",), pytest.approx(40, abs=0.1))
    assert "5 positions of persons" in found.warnings[0]


def test_folder_joins_days_and_passes_over_other_files(tmp_path, buses):
    buses[::2].write_csv(tmp_path / "a.csv")
    buses[1::2].write_parquet(tmp_path / "b.parquet")
    (tmp_path / "meta.csv").write_text("vehicle_id,colour\n12,red\n")
    (tmp_path / "empty.txt").touch()
    (tmp_path / ".DS_Store").write_bytes(bytes(100))
    found = inspect(tmp_path)
    assert_buses(found)
    assert [note.split()[2] for note in found.warnings] == [
        str(tmp_path / n) for n in ("empty.txt", "meta.csv")
    ]


def test_folder_without_ids_has_a_track_a_file(tmp_path, buses):
    for (bus,), rows in buses.group_by("vehicle_id"):
        rows.drop("vehicle_id").with_row_index("id").write_csv(tmp_path / f"{bus}.csv")
    assert_buses(inspect(tmp_path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("track_id,time,x,y\n", "no rows"),
        (b"\x89PNG" + bytes(range(256)) * 9, "not in a known format"),
        ("<html><br></html>", "unknown kind"),
        ("<gpx><trk>", "not well-formed"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><gpx>&e;</gpx>', "entities"),
        ("<gpx>" + "<a>" * 100, "nests"),
        ('[{"' + "]" * 99 + '\\"": ' + "[" * 99, "nests"),
        ('{"features": [{"geometry": {"type": "Point", "coordinates": 5}}]}', "not valid GeoJSON"),
        ("PAR1 and nothing", "cannot be read"),
        ("," * 3_000 + "x,y\n", "limit is 2,000"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"x")))), "packed more than"),
    ],
    ids=range(12),
)
def test_wrong_file_gets_a_message_with_its_name(look, content, message):
    with pytest.raises(InputError, match=f"tracks.csv .*{message}"):
        look(content)


def test_bombs_are_refused(look):
    with pytest.raises(InputError, match="unpacks to more than 64 MiB"):
        look(unpacking.zstd.compress(bytes(70 << 20)))
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("ZZ200000", 1)
    with pytest.raises(InputError, match="spans more than"):
        look(file.getvalue())


@pytest.mark.parametrize(
    "options",
    [{"units": "miles"}, {"frame_rate": 0}, {"time_zone": "Mars"}, {"max_speed": -1}]
    + [{"encoding": name} for name in ("ansi?", "rot13", "idna")],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(InputError):
        ReadOptions(**options)


SAMPLES = [
    b'id,time,lat,lon\na,2024-01-01 00:00:00,48.1,11.5\na,"01/02/2024 0:01",48.2,11.5\n',
    b"track_id;t;x;y\n1;0,5;1.234,5;2\n1;1;3;4\n2;1;5;6\n",
    b"7,2008-02-02 15:36:08,116.51172,39.92123\n7,2008-02-02 15:46:08,116.51135,39.93883\n",
    b'<gpx><trk><trkseg><trkpt lat="1" lon="2"><time>2024-01-01T00:00:00Z</time></trkpt>'
    b"</trkseg></trk></gpx>",
    b"$GPRMC,080000,A,4800.00,N,00900.00,E,29.0,90.0,010524,,\n$GPGGA,080001,4800.01,N,00900.00,E,1",
    b"<kml><Placemark><gx:Track><when>2024-05-01T08:00:00Z</when><gx:coord>9 48 0</gx:coord>"
    b"</gx:Track></Placemark></kml>",
    collection(("LineString", [[1, 2], [1, 2.1]], {"id": 1, "times": [0, 500]})).encode(),
]
PIECES = [b"", b",", b";", b'"', b"\n", b"\r", b" ", b"\0", b"\xff", b"9" * 30, b"e99", b"-", b"[]"]


@settings(max_examples=150)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(PIECES)), max_size=3),
)
def test_damaged_file_is_accounted_for_or_refused(tmp_path_factory, content, edits):
    for place, length, piece in edits:
        at = int(place * len(content))
        content = content[:at] + piece + content[at + length :]
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        found = inspect(path)
        assert found.rows == found.points + sum(found.dropped.values())
        assert 0 <= found.length_m < float("inf")
        assert found.facts()["points"] == str(found.points)
