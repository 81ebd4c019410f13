"""Whole tasks, with every role a process that has a home of its own."""

import csv
import re
from collections import defaultdict

import numpy as np
import pytest
from safetensors.numpy import load_file

from fedtrail.devnet import persistent
from fedtrail.protocol.kinds import Kind
from tests.devnet.calls import gone
from tests.harness.homes import until
from tests.harness.kills import experiment
from tests.harness.organisations import CODE, organise
from tests.member.calls import ledger_of, open_pair, pair_terms, start_pair

MOODY = """import os, sys, time
from examples.numpy_job import Regression

class Moody(Regression):
    def work(self, data, settings, device):
        if "stuck" in settings:
            print(f"stuck in process {os.getpid()}", file=sys.stderr, flush=True)
            time.sleep(1000)
        if "broken" in settings:
            raise RuntimeError("out of luck")
        return super().work(data, settings, device)

job = Moody()
"""
CLUSTERS_ITS_NUMBERS = """
import numpy as np
from examples.numpy_job import Regression

class Numbers(Regression):
    clusters = True

    def work(self, data, settings, device):
        self.numbers = np.array(data.read_text().split(), np.int16)[:, None]
        return self

    def train(self, base, seed):
        return {"w": base["w"] + 1}, 1

    def summarise(self, model, secret, min_group):
        return {"means": self.numbers, "sizes": np.full(len(self.numbers), min_group)}

    def label(self, model, secret, medoids):
        return np.abs(self.numbers - medoids.T).argmin(axis=1)

job = Numbers()
"""


@pytest.mark.parametrize("chain", ["anvil", "ganache"])
def test_three_areas_of_two_train_over_two_nodes_and_the_evidence_outlives_them(
    homes, anvil, chain
):
    members = organise(homes, (2, 2, 2), anvil.url if chain == "anvil" else None)
    task = members.open("rounds = 2")
    waiting = homes.run("north", "task", "status", task, "--json").json()["waiting"]
    assert [wait["members"] for wait in waiting] == list(members.areas.values())

    logs = "".join(role.stderr for role in members.play(task))
    assert logs.count("sent its update") == 12
    status = homes.run("east-2", "task", "status", task, "--json").json()
    first, second = (past["score"] for past in status["history"])
    assert status["status"] == "exhausted"
    assert 0.4 < first < second < 1
    homes.run("south-1", "task", "result", task, "--out", "model")
    learnt = 1 - 0.98**40  # Each of 40 steps goes 2% of the way to the true weights.
    assert load_file(homes.folder / "model")["w"] == pytest.approx(learnt * np.r_[1:9], abs=0.7)

    # The auditor's own node is the only one left, and half of the authors never used it.
    homes.run("operator", "down")
    if chain == "ganache":
        persistent.start_chain(homes["operator"].services)
    audit = homes.run("auditor", "audit", task, "--json").json()
    assert (audit["verdict"], audit["fusions_recomputed"]) == ("pass", 8)


def test_kills_change_no_bit_and_lose_and_repeat_no_record(tmp_path):
    outcome = experiment(tmp_path, kills=6, seed=1, sizes=(1, 1), rounds=3)
    assert outcome.unharmed, outcome
    assert outcome.kills["Ganache"] + outcome.kills["Kubo"] and outcome.kills["role"]


def test_a_stuck_or_broken_task_holds_up_no_other_and_mended_code_is_taken_up(operator):
    code = operator.write("moody.py", MOODY)
    role = operator.start("harbour", "run", "participant", "--code", code, "--data", "harbour.data")
    role.says("runs as")
    stuck, broken = (open_pair(operator, settings=f"{mood} = true") for mood in ("stuck", "broken"))
    role.says("task 2: moody.py, line 10: RuntimeError: out of luck")
    operator.write(code, MOODY.replace('"broken"', '"all mended"'))
    served = ("issuer", "global-server", "area-server")
    operator.run_all(("operator", "run", name, "--task", broken) for name in served)
    ledger = ledger_of(operator)
    assert ledger.task(broken).round.signed_off and ledger.task(stuck).round.inputs == [{}]

    role.says("task 2: ended, exhausted").says("stuck in process")
    (worker,) = re.findall(r"stuck in process (\d+)", role.stderr)
    role.kill()
    until(lambda: gone(int(worker)))


def test_a_running_role_goes_on_with_its_members_new_key(operator):
    task = open_pair(operator)
    served = ("issuer", "global-server", "area-server")
    roles = [operator.start("operator", "run", name, "--task", task) for name in served]
    for role in roles:
        role.says("serving it")
    address = operator.run("operator", "key", "rotate", "--yes").stdout.strip()
    own = ("--task", task, "--code", CODE, "--data", "harbour.data")
    operator.run("harbour", "run", "participant", *own)
    for role in roles:
        role.finish()
    ledger = ledger_of(operator)
    assert ledger.task(task).round.signed_off
    assert ledger.signer(ledger.task(task).round.result) == address


def test_an_idle_chain_does_not_keep_a_deserted_task_open(homes, ganache, kubo_node):
    homes.lend_node("operator", kubo_node)
    homes.run("operator", "deploy", ganache.url)
    homes.lend_node("harbour", kubo_node)
    deployment = homes["operator"].deployment_file
    homes.run("harbour", "member", "request", "harbour", "--join", deployment)
    homes.run("operator", "member", "admit", "--yes", "request.json")
    task = open_pair(homes, deadlines="update = 1, area_model = 1, global_model = 1")
    assert "called time" in homes.run("operator", "run", "issuer", "--task", task).stderr
    assert "task 1: no_model" in homes.run("harbour", "task", "watch", task, status=1).stdout
    refusal = homes.run("harbour", "task", "result", task, "--out", "model", status=1)
    assert "has no model" in refusal.stderr


def test_a_participant_labels_its_own_items_with_its_own_code(operator):
    code = operator.write("numbers.py", CLUSTERS_ITS_NUMBERS)
    operator.write("harbour.data", "1 900 3 905 2 910")
    terms = operator.folder / pair_terms(operator)
    terms.write_text("k = 2" + terms.read_text())
    operator.run("operator", "task", "open", terms, "--code", code)
    operator.run_all((name, "task", "join", "--yes", 1) for name in ("operator", "harbour"))
    for role in start_pair(operator, "--task", 1, code=code):
        role.finish()
    result, data = ("task", "result", 1, "--code", code, "--out"), ("--data", "harbour.data")
    operator.run("harbour", *result, "labels.csv", *data)
    with (operator.folder / "labels.csv").open() as file:
        rows = [(int(row["item"]), int(row["cluster"])) for row in csv.DictReader(file)]
    low = rows[0][1]
    assert rows == [(item, low ^ item % 2) for item in range(6)]

    assert "add --data" in operator.run("harbour", *result, "forgot.csv", status=2).stderr
    assert "a CSV" in operator.run("harbour", *result, "m.safetensors", *data, status=2).stderr
    assert "participants" in operator.run("operator", *result, "x.csv", *data, status=2).stderr


def test_a_participant_labels_its_own_tracks_from_a_clustering_task(operator):
    random = np.random.default_rng(0)
    with (operator.folder / "tracks.csv").open("w") as file:
        file.write("id,t,x,y\n")
        for track in range(40):  # Even tracks go east, and odd ones north.
            for second in range(20):
                along, across = 15.0 * second, random.normal(0, 0.3)
                x, y = (across, along) if track % 2 else (along, across)
                file.write(f"{track},{second},{x:.2f},{y:.2f}\n")
    terms = 'job = "clustering"\nk = 2\nrounds = 1\nglobal_server = 1\nauditors = [1]\n'
    operator.write("terms.toml", terms + "areas.city = { server = 2, participants = [2] }")
    data = ("--data", "tracks.csv")
    operator.run("operator", "task", "open", "terms.toml", *data)
    operator.run_all((name, "task", "join", "--yes", 1) for name in ("operator", "harbour"))
    operator.run_all(
        [
            (("operator", "run", role, "--task", 1))
            for role in ("issuer", "global-server", "auditor")
        ]
        + [("harbour", "run", "area-server", "--task", 1)]
        + [("harbour", "run", "participant", "--task", 1, *data)]
    )
    operator.run("harbour", "task", "result", 1, *data, "--out", "labels.csv")

    routes = defaultdict(set)
    with (operator.folder / "labels.csv").open() as file:
        for row in csv.DictReader(file):
            routes[row["cluster"]].add(int(row["track_id"]))
    assert sorted(map(sorted, routes.values())) == [list(range(0, 40, 2)), list(range(1, 40, 2))]
    assert ledger_of(operator).task(1).result.kind is Kind.CLUSTERING
    assert operator.run("operator", "audit", 1, "--json").json()["verdict"] == "pass"
