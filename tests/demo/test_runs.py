"""Both jobs through the command line, as a user runs them."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
from sklearn.metrics import adjusted_rand_score

from fedtrail.clustering import job as clustering
from fedtrail.demo.run import CHEATED_ROUND, run_demo
from fedtrail.detection import job as detection
from fedtrail.devnet.processes import alive
from fedtrail.errors import InputError
from fedtrail.protocol.terms import Policy
from fedtrail.simulation.runs import audit_run, run_plan
from fedtrail.trajectories import read
from fedtrail.trajectories.simulation import RunSetup
from tests.toy import toy_plan


def audit(cli, run, status=0):
    evidence = (
        run / "run.car",
        "--trust",
        run / "checkpoint.txt",
        "--key",
        run / "keys/auditor.key",
    )
    return json.loads(cli("audit", *evidence, "--json", status=status).stdout)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def lanes(path, vehicles=30):
    """Vehicles that drive east or north for ten seconds."""
    lines = ["track_id,time,x,y"]
    for v in range(vehicles):
        for step in range(100):
            along, across = step * (1 + v / 100), v % 3
            lines.append(
                f"{v:03},{step / 10},{along if v % 2 else across},{across if v % 2 else along}"
            )
    path.write_text("\n".join(lines))
    return path


def test_cheating_demo_names_the_global_server_and_the_round(cli, tmp_path):
    done = cli("demo", "--cheat", "--out", tmp_path / "demo")
    assert "simulated" in done.stderr
    assert f"wrong_fusion: global-server, task 1, round {CHEATED_ROUND}" in done.stdout
    detection, clustering = tmp_path / "demo/detection", tmp_path / "demo/clustering"
    assert f"such as {clustering}" in cli("audit", tmp_path / "demo", status=2).stderr
    (finding,) = audit(cli, detection, status=1)["findings"]
    assert (finding["author"], finding["round"]) == ("global-server", CHEATED_ROUND)
    assert audit(cli, clustering)["clusterings_recomputed"] == 1
    traced = cli("lineage", clustering / "model.safetensors", "--bundle", clustering)
    assert traced.stdout.startswith("lineage of the global model")  # The file is the signed one.
    assert json.loads((detection / "summary.json").read_text())["rounds"][-1]["score"] > 0.8
    labels = rows(clustering / "clusters.csv")
    assert len({row["track_id"] for row in labels}) == len(labels)
    for run in (detection, clustering):
        assert all(
            word in (run / "report.html").read_text().lower() for word in ("private", "simulated")
        )


def test_clustering_of_a_real_junction_finds_its_routes(cli, data, tmp_path):
    area, run = f"junction={data / 'cvrr/cross.csv.gz'}", tmp_path / "run"
    cli("simulate", "--job", "clustering", "--k", 19, "--area", area, "--out", run)
    found = {row["track_id"]: row["cluster"] for row in rows(run / "clusters.csv")}
    truth = {row["track_id"]: row["cluster"] for row in rows(data / "cvrr/cross-truth.csv")}
    assert found.keys() == truth.keys()
    assert adjusted_rand_score(list(truth.values()), [found[track] for track in truth]) >= 0.9
    assert audit(cli, run)["verdict"] == "pass"


def test_detector_trained_on_real_tracks_passes_its_audit_and_detects(cli, data, tmp_path):
    run, alerts = tmp_path / "run", tmp_path / "alerts.csv"
    area = f"us101={data / 'ngsim/us101-train.csv.gz'}"
    cli("simulate", "--area", area, "--participants", 2, "--rounds", 3, "--out", run)
    assert audit(cli, run)["fusions_recomputed"] == 6
    cli(
        "detect",
        data / "ngsim/us101-labelled.csv.gz",
        "--model",
        run / "model.safetensors",
        "--out",
        alerts,
    )
    truth = {row["track_id"]: row["label"] for row in rows(data / "ngsim/labelled-truth.csv")}
    right = {row["label"] for row in rows(alerts) if truth[row["track_id"]] == row["label"]}
    assert len(right) >= 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "tracks.csv"),
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "tracks.csv"),
        (b"track_id,x,y\n1,0,0\n1,1,1\n", "time"),
    ],
    ids=["missing", "empty", "not a table", "no time"],
)
def test_bad_file_gets_one_message_and_leaves_nothing(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "tracks.csv").write_bytes(content)
    done = cli("simulate", "--area", "a=tracks.csv", "--out", "out/run", cwd=tmp_path, status=2)
    (message,) = done.stderr.splitlines()
    assert cause in message
    assert {path.name for path in tmp_path.iterdir()} <= {"tracks.csv"}


def test_an_area_that_cannot_train_is_named(tmp_path):
    setup = RunSetup(participants=3, rounds=1, policy=Policy())
    few, many = (read(lanes(tmp_path / "tracks.csv", vehicles)) for vehicles in (3, 8))
    with pytest.raises(InputError, match=r"Area a: Training needs 4 vehicles.* has 3\."):
        detection.simulate({"a": few}, setup, tmp_path / "run")
    sparse = replace(many, time=300 * many.time)
    with pytest.raises(InputError, match="Area b: No track has a point at least every"):
        detection.simulate({"a": many, "b": sparse}, setup, tmp_path / "run")


def test_program_that_cannot_be_had_gets_one_message_and_leaves_nothing(cli, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file, so nothing can be installed below it")
    monkeypatch.setenv("FEDTRAIL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", "")
    area = f"a={lanes(tmp_path / 'tracks.csv')}"
    done = cli(
        "simulate", "--job", "clustering", "--area", area, "--out", tmp_path / "run", status=1
    )
    assert sum(line.startswith("fedtrail: ") for line in done.stderr.splitlines()) == 1
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "tracks.csv"}


@pytest.mark.parametrize(
    ("sent", "job"),
    [(signal.SIGINT, "detection"), (signal.SIGTERM, "clustering"), (signal.SIGHUP, "clustering")],
)
def test_interrupted_run_leaves_no_process_and_keeps_its_rounds(cli, tmp_path, sent, job):
    arguments = [
        "simulate",
        f"--job={job}",
        "--area",
        f"a={lanes(tmp_path / 'tracks.csv')}",
        "--rounds",
        "100",
        "--out",
        tmp_path / "run",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "fedtrail", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),  # The tests may be run ignoring it.
    ) as command:
        assert any("round 1/" in line for line in command.stderr)
        started = psutil.Process(command.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the whole group; a supervisor signals the one process.
        (os.killpg if sent is signal.SIGINT else os.kill)(command.pid, sent)
        assert "Traceback" not in command.communicate(timeout=60)[1]
    give_up = time.monotonic() + 20
    while (left := list(filter(alive, started))) and time.monotonic() < give_up:
        time.sleep(0.05)
    assert len(started) >= 2
    assert (left, command.returncode) == ([], 130)
    assert {path.name for path in tmp_path.iterdir()} == {"run", "tracks.csv"}
    assert json.loads((tmp_path / "run/summary.json").read_text())["status"] == "cancelled"
    assert audit(cli, tmp_path / "run")["verdict"] == "pass"


def test_demo_keeps_its_first_job_if_the_second_fails(tmp_path, monkeypatch):
    def first(areas, setup, out):
        with run_plan(toy_plan(sizes=(1,), rounds=1), out) as draft:
            return draft.audit

    monkeypatch.setattr(detection, "simulate", first)
    monkeypatch.setattr(clustering, "simulate", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_demo(tmp_path / "demo")
    assert audit_run(tmp_path / "demo/detection").verdict == "pass"
