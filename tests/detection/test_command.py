import json

import polars as pl
import pytest

from fedtrail.trajectories.export import check_outputs
from fedtrail.trajectories.projection import to_degrees
from tests.detection.roads import EVENTS, among_traffic, frame_of

pytestmark = pytest.mark.xdist_group("detector")  # It is slow to train.

TRACKS = among_traffic(EVENTS["swerving"][0])


def test_alerts_are_written_with_a_report(cli, model_file, tmp_path):
    frame_of(TRACKS).write_csv(tmp_path / "in.csv")
    arguments = "in.csv", "--model", model_file.parent, "--out", "out.csv", "--report", "page.html"
    done = cli("detect", *arguments, cwd=tmp_path)
    assert "1 of 13 tracks" in done.stdout
    alerts = pl.read_csv(tmp_path / "out.csv")
    assert alerts.columns == ["track_id", "label", "start", "end", "score", "severity", "reason"]
    assert alerts.row(0)[:3] == ("subject", "swerving", pytest.approx(20, abs=2))
    assert "subject" in (tmp_path / "page.html").read_text()
    # The next run may replace both.
    check_outputs(tmp_path / "out.csv", tmp_path / "page.html", source=tmp_path / "in.csv")


def test_geojson_keeps_the_input_s_degrees_and_calendar_times(cli, model_file, tmp_path):
    lon, lat = to_degrees(TRACKS.xy, (13.4, 52.5)).T
    stamp = pl.datetime(2024, 5, 1) + pl.duration(milliseconds=(pl.col("time") * 1000).round())
    frame_of(TRACKS).select("track_id", time=stamp, lon=lon, lat=lat).write_csv(tmp_path / "in.csv")
    cli("detect", "in.csv", "--model", model_file, "--out", "out.geojson", cwd=tmp_path)
    (feature,) = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert feature["properties"]["label"] == "swerving"
    assert "2024-05-01T00:00:17" < feature["properties"]["start"] < "2024-05-01T00:00:23"
    assert feature["geometry"]["coordinates"][0] == pytest.approx([lon[200], lat[200]], abs=5e-4)


@pytest.mark.parametrize(
    "outputs",
    [
        ("--out", "in.csv"),
        ("--out", "model"),
        ("--out", "a.xlsx"),
        ("--out", "a.csv", "--report", "a.csv"),
    ],
)
def test_no_output_overwrites_another_file_of_the_command(cli, tmp_path, outputs):
    for name in "in.csv", "model":
        (tmp_path / name).write_text(name)
    cli("detect", "in.csv", "--model", "model", *outputs, cwd=tmp_path, status=2)
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        n: n for n in ("in.csv", "model")
    }
