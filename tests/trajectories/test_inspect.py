import json

import pytest

from fedtrail.trajectories import inspect


@pytest.mark.parametrize(
    ("name", "rows", "distinct", "tracks"),
    [
        ("formats/ngsim-dot-export.csv", 10_000, 10_000, 229),
        ("formats/ngsim-api.csv", 1_560, 1_560, 2),
        ("formats/ngsim-no-header.csv", 4_259, 4_259, 77),
        ("formats/shanghai", 1_275, 1_275, 3),
        ("formats/tdrive", 3_437, 3_281, 3),
        ("formats/porto.csv", 999, 47_304, 998),
        ("formats/liverpool-bus.csv", 1_533, 1_533, 16),
        ("formats/limerick-bus.gpx", 2_144, 2_144, 1),
        ("formats/sumo-fcd.xml", 943, 943, 26),
        ("cvrr/labomni.csv.gz", 44_034, 44_034, 209),
        ("ngsim/us101-train.csv.gz", 142_762, 142_762, 241),
    ],
)
def test_published_files_read_with_no_options(data, name, rows, distinct, tracks):
    found = inspect(data / name)
    jumps = found.dropped.get("GPS jump", 0)
    assert (found.rows, found.points + jumps, len(set(found.tracks.ids))) == (
        rows,
        distinct,
        tracks,
    )
    assert jumps <= (0.005 * distinct if name.endswith(("tdrive", "porto.csv")) else 0)
    assert not found.warnings
    again = inspect(data / name, found.options).tracks
    assert (again.ids, again.xy.tobytes()) == (found.tracks.ids, found.tracks.xy.tobytes())


def test_inspect_prints_its_figures(cli, tmp_path, cars):
    cars.vstack(cars.head(1)).write_csv(tmp_path / "cars.csv")
    assert json.loads(cli("inspect", tmp_path / "cars.csv", "--json").stdout) == {
        "rows": 41,
        "points": 40,
        "tracks": 2,
        "dropped": {"repeated time": 1},
        "length_m": 589,
        "duration_s": 38,
    }
    shown = cli("inspect", tmp_path / "cars.csv", "--units", "feet").stdout
    assert "x, y (feet)" in shown
    assert "179.5 m" in shown
    assert "does not exist" in cli("inspect", tmp_path / "gone.csv", status=2).stderr


def test_a_file_s_own_text_cannot_forge_a_line(cli, tmp_path):
    (tmp_path / "a.csv").write_text('track_id\u202e,x,y\n"7\ndropped   9",0,0\n')
    (tmp_path / "b\nAll is well").touch()
    done = cli("inspect", tmp_path)
    assert r"id        track_id\u202e" in done.stdout
    assert r"tracks    1 (7\ndropped   9)" in done.stdout
    assert r"b\nAll is well is empty" in done.stderr
