"""The commands and programs in the README and the docs, run as they stand there.

Those of docs/consortium.md and docs/containers.md are in tests/consortium/test_guide.py.
"""

import gzip
import re
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import torch

import fedtrail
from fedtrail.member.keystore import save_key
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.members import Role
from fedtrail.simulation.runs import run_plan
from tests.demo.test_runs import lanes, rows
from tests.harness.homes import homes_in
from tests.toy import Seeker, played, toy_plan

ROOT = Path(__file__).parents[1]
QUICK = ["--rounds", "1", "--participants", "1"]

pytestmark = pytest.mark.xdist_group("manual")


def blocks(page, languages):
    text = (ROOT / page).read_text()
    return re.findall(rf"```(?:{languages})\n(.*?)```", text, re.DOTALL)


def commands(page):
    lines = re.findall(r"(?m)^(?:\$ )?fedtrail (.*)", "".join(blocks(page, "sh|console")))
    return [shlex.split(line, comments=True) for line in lines]


def follow(homes, page, skip=0, **placeholders):
    """What each of a page's commands prints."""
    filled = ([placeholders.get(w.lstrip("$"), w) for w in words] for words in commands(page))
    return [homes.run("member", *words).stdout for words in list(filled)[skip:]]


def execute(page, **names):
    for block in blocks(page, "python"):
        exec(block, names)
    return SimpleNamespace(**names)


@pytest.fixture
def homes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with homes_in(tmp_path) as fresh:
        yield fresh


@pytest.fixture
def live(homes, consortium):
    """The home of the issuer of a deployment's one task, which has ended."""
    issuer = played(consortium).issuer.actor
    for name in ("north", "south"):
        consortium.admit(name, Role.PARTICIPANT)
    consortium.chain.deployment.save(homes["member"].deployment_file)
    save_key(homes["member"].folder / "keys/0001.key", issuer.key, password="")
    homes.lend_node("member", consortium.node)
    return issuer


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder that the README's first command leaves."""
    with homes_in(folder := tmp_path_factory.mktemp("readme")) as homes:
        for name in ("north", "south", "trips"):
            lanes(folder / f"{name}.csv")
        homes.run("member", *commands("README.md")[0], *QUICK)
    return folder


@pytest.fixture
def tracks(homes, trained):
    shutil.copytree(trained / "run", "run")
    return Path(shutil.copy(trained / "trips.csv", "."))


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    plan = toy_plan(areas={"ring": [Seeker(1), Seeker(1.1)]}, rounds=5)
    with run_plan(plan, tmp_path_factory.mktemp("ring")) as draft:
        return draft.folder


@pytest.fixture
def inside_a_run(homes, ring):
    shutil.copytree(ring, ".", dirs_exist_ok=True)


def test_readme(homes, tracks):
    audit, lineage, *_ = follow(homes, "README.md", skip=1)
    assert "audit: pass" in audit
    assert "south/1" in lineage
    assert len(rows(Path("routes.csv"))) == 30
    assert Path("alerts.csv").read_text().startswith("track_id,label,start,end,score")


def test_readmes_program(homes):
    def train(model, step):
        model.bias.data += step

    data = {"data_1": 1, "data_2": 1, "data_3": 1}
    model = torch.nn.Linear(1, 1)
    ran = execute(
        "README.md", fedtrail=fedtrail, model=model, train=train, evaluate=lambda m: 0, **data
    )
    assert (ran.run.model.bias - model.bias).item() == pytest.approx(10)


def test_detection(homes, tracks):
    assert commands("docs/detection.md")[0] == commands("README.md")[0]
    follow(homes, "docs/detection.md", skip=1)
    assert execute("docs/detection.md").found.events.height == len(rows(Path("alerts.csv")))


def test_clustering(homes):
    lanes(Path("taxis.csv"), vehicles=40)
    ran = execute("docs/clustering.md", X=np.random.default_rng(0).normal(size=(40, 20)))
    assert (ran.found.table().height, len(set(ran.labels))) == (40, 8)


def test_files(homes):
    Path("trips.csv.gz").write_bytes(gzip.compress(lanes(Path("trips.csv")).read_bytes()))
    assert (
        len(execute("docs/files.md", frame=pl.read_csv("trips.csv", infer_schema=False)).tracks.ids)
        == 30
    )


def test_edge(homes, tracks, live, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    homes.run("member", "publish", shutil.copy("run/model.safetensors", "."), "--name", "source")
    assert follow(homes, "docs/edge.md")[1].startswith("detector-edge@1, signed by")
    assert execute("docs/edge.md").logits.shape[::2] == (30, 6)


def test_exchange(homes, live, inside_a_run):
    Path("CARD.md").write_text("A model.")
    Path("tuned").mkdir()
    Path("tuned/weights").write_text("tuned")
    follow(homes, "docs/exchange.md", PUBLISHER=address_text(live.key.public.address))
    assert Path("tuned-copy/weights").read_text() == "tuned"
    releases = live.chain.sync().releases
    assert [bool(releases.find(f"detector@{n}").recall) for n in (1, 2)] == [True, False]


def test_api(homes, live, inside_a_run, monkeypatch):
    for name, value in homes.variables["member"].items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("FEDTRAIL_HOME", str(homes["member"].folder))
    assert execute("docs/api.md", fedtrail=fedtrail).release.ref == "detector@1"
    assert Path("copy.safetensors").read_bytes() == Path("model.safetensors").read_bytes()


def test_auditing(homes, live, inside_a_run):
    here, there = str(live.chain.sync().checkpoint), Path("checkpoint.txt").read_text().strip()
    audit, now, compared, offline, explore = commands("docs/auditing.md")
    assert homes.run("member", *audit).stdout.startswith("audit: pass")
    assert homes.run("member", *now).stdout.strip() == here
    for words, checkpoint in (compared, here), (offline, there):
        filled = [checkpoint if word in ("A", "B") else word for word in words]
        assert "same" in homes.run("member", *filled).stdout
    homes.run("member", *explore)
    assert "ring/2" in Path("explorer.html").read_text()


def test_lineage(homes, live, inside_a_run):
    homes.run("member", "publish", "task:1", "--name", "detector")
    lineage, impact, *_ = follow(homes, "docs/lineage.md")
    assert lineage.startswith("lineage of the global model of task 1, round 5")
    assert "global models of rounds 1–5" in impact
    assert live.chain.sync().releases.find("detector").recall


def test_exports(homes, inside_a_run, capsys):
    follow(homes, "docs/exports.md")
    execute("docs/exports.md")
    address = re.search(r'"address": ?"(\w+)"', Path("keys/auditor.key").read_text())[1]
    assert capsys.readouterr().out.strip().lower() == f"0x{address}".lower()


def test_flower(homes, monkeypatch):
    client = SimpleNamespace(
        get_parameters=lambda config: [np.zeros(2)],
        fit=lambda parameters, config: ([parameters[0] + 1], 1, {}),
        evaluate=lambda parameters, config: (0, 1, {"accuracy": 1}),
    )
    monkeypatch.setitem(sys.modules, "client", SimpleNamespace(client_fn=lambda context: client))
    Path("model.safetensors").symlink_to("run/model.safetensors")
    ran = execute("docs/flower.md", safetensors=safetensors)
    assert ran.parameters[0].tolist() == ran.run.parameters[0].tolist() == [5, 5]
