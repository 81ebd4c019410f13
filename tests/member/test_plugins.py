"""A rule and a job from another package, which no file of fedtrail knows of."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

from safetensors.numpy import load_file

TOYS = '''
from dataclasses import dataclass, field

import numpy as np

from fedtrail.fl.rules.stages import Fused, FusionRule
from fedtrail.jobs.installed import JobPlugin


def largest(base, inputs, policy):
    model = {"w": np.max([update.read()["w"] for update in inputs], axis=0)}
    return Fused(model, [1 / len(inputs)] * len(inputs), [False] * len(inputs))


RULE = FusionRule(within_areas=largest, across_areas=largest)


@dataclass(frozen=True)
class Options:
    times: int = field(default=1, metadata={"help": "Multiplies the member's number."})


@dataclass(frozen=True)
class Adding:
    """Both the code and, once it has read its number, the trainer."""

    amount: float
    clusters = False

    def plan(self, data, settings):
        return settings

    def first_model(self, settings, seed):
        return {"w": np.zeros(1, np.float32)}

    def work(self, data, settings, device):
        return Adding(self.amount * float(data.read_text()))

    def train(self, base, seed):
        return {"w": base["w"] + np.float32(self.amount)}, None


JOB = JobPlugin(code=lambda policy, options: Adding(options.times), options=Options)
'''
ENTRY_POINTS = "[fedtrail.rules]\nlargest_v1 = toys:RULE\n[fedtrail.jobs]\nadding = toys:JOB\n"
TERMS = """
job = "adding"
rules = { largest = 1 }
rounds = 2
global_server = "global-server"
auditors = ["auditor"]
areas.north = { server = "north/server", participants = ["north/1", "north/2"] }
"""


def install(folder):
    """Lay the package out as pip would."""
    (info := folder / "toys-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    (folder / "toys.py").write_text(TOYS)
    return folder


def test_an_outside_rule_and_job_run_and_only_their_task_needs_the_rule(
    members, cli, kubo_node, tmp_path, monkeypatch
):
    """Each command is a fresh process, so that it finds what is installed at that moment."""

    def run(name, *arguments, status=0):
        return cli(*arguments, home=members.home(name), cwd=tmp_path, status=status)

    def audit(task, status=0):
        trust = "--trust", members.ledger.checkpoint
        return json.loads(run("auditor", "audit", task, *trust, "--json", status=status).stdout)

    monkeypatch.setenv("FEDTRAIL_IPFS", kubo_node.url)
    monkeypatch.setenv("FEDTRAIL_IPFS_TOKEN", kubo_node.token)
    (tmp_path / "toys.toml").write_text(TERMS)
    assert (
        "'largest' is not installed" in run("issuer", "task", "open", "toys.toml", status=2).stderr
    )
    roles = [
        ("issuer", "issuer"),
        ("global-server", "global-server"),
        ("north/server", "area-server"),
    ]
    for number, times in (1, 1), (2, 10):
        (tmp_path / f"{number}.txt").write_text(str(number))
        roles += [(f"north/{number}", "participant", "--data", f"{number}.txt", "--times", times)]

    def serve(name, role, *options):
        if role != "issuer":
            assert "'largest': 1" in run(name, "task", "join", 2, "--yes").stdout
        run(name, "run", role, "--task", 2, *options)

    with monkeypatch.context() as installed, ThreadPoolExecutor(len(roles)) as threads:
        installed.setenv("PYTHONPATH", str(install(tmp_path / "site")), prepend=os.pathsep)
        run("issuer", "task", "open", "toys.toml")
        list(threads.map(lambda role: serve(*role), roles))
        run("issuer", "task", "result", 2, "--out", "toy.safetensors")
        assert load_file(tmp_path / "toy.safetensors")["w"].tolist() == [40]  # A mean gives 21.
        assert (audit(2)["verdict"], audit(2)["fusions_recomputed"]) == ("pass", 4)
    assert [gap["rule"] for gap in audit(2, status=3)["unchecked"]] == ["unknown_rules"]
    assert audit(1)["verdict"] == "pass"


def test_a_broken_plugin_does_not_stop_a_built_in_command(members, cli, tmp_path, monkeypatch):
    site = install(tmp_path / "site")
    (site / "toys.py").write_text("raise RuntimeError('broken')")
    (site / "toys-1.dist-info/entry_points.txt").write_text("[fedtrail.commands]\ntoys = toys:app")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    assert "auditor" in cli("member", "list", home=members.home("auditor")).stdout
    assert "toys:app cannot be loaded (RuntimeError('broken'))" in cli("--help", status=1).stderr
