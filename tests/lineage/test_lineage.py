import csv
import hashlib
import json
import math
import re
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedtrail import connect
from fedtrail.audit.bundle import write_bundle
from fedtrail.audit.references import find_parent
from fedtrail.errors import FedtrailError, InputError
from fedtrail.lineage.ancestors import lineage_of
from fedtrail.lineage.mermaid import flowchart
from fedtrail.lineage.text import lineage_tree
from fedtrail.protocol import tensors
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.records import RawRecord
from fedtrail.protocol.verdicts import Reason
from fedtrail.support.text import printable
from tests.audit.scribe import HOSTILE, Scribe, no_content, worked_case
from tests.audit.story import told
from tests.toy import audited, played

pytestmark = pytest.mark.xdist_group("lineage")


@pytest.fixture(scope="module")
def story(anvil, kubo_node, tmp_path_factory):
    with told(anvil, kubo_node, tmp_path_factory.mktemp("story")) as story:
        yield story


def column(lineage, name):
    return {member.name: getattr(member, name) for member in lineage.contributions}


def test_total_weights_match_the_case_worked_by_hand():
    scribe = Scribe()
    lineage = scribe.lineage(worked_case(scribe).model)
    #        round 1      round 2   round 3
    # ann    1/2 × 3/4    void      1/2 × 1/2    = 10/16
    # bob    1/4 × 3/4    void      1/2 × 1/2    =  7/16
    # cat    1/2 × 1/4    void      1   × 1/2    = 10/16
    # dan    1/2 × 1/4    void      rejected     =  2/16
    sixteenths = {"ann": 10, "bob": 7, "cat": 10, "dan": 2}
    assert column(lineage, "weight") == {name: n / 16 for name, n in sixteenths.items()}
    assert column(lineage, "share") == pytest.approx({m: n / 29 for m, n in sixteenths.items()})
    counts = {m.name: (m.used, m.bounded, m.rejected, m.lost) for m in lineage.contributions}
    assert counts == {
        "ann": (2, 0, 0, 1),
        "bob": (2, 1, 0, 1),
        "cat": (2, 0, 0, 1),
        "dan": (1, 0, 1, 1),
    }


def test_weights_rebuild_the_real_model_from_its_updates(story):
    simulation = story.simulation
    lineage, read = (
        lineage_of(audited(simulation), simulation.task.model),
        simulation.auditor.reader.tensors,
    )
    total = read(simulation.task.first_model)["w"].astype(np.float64)
    for index, weight in lineage.weights.items():
        step = lineage.steps[index]
        if step.record.kind is Kind.UPDATE:
            total += weight * (read(step.record)["w"] - read(lineage.steps[step.base].record)["w"])
    np.testing.assert_allclose(total, read(simulation.task.model)["w"], atol=1e-6)
    assert column(lineage, "bounded")["north/3"] == 2
    assert column(lineage, "rejected")["south/2"] == 2
    assert sum(column(lineage, "weight").values()) < 1.9  # The bound left the rest with the base.


def test_an_earlier_model_owes_nothing_to_later_rounds():
    scribe = Scribe()
    task = worked_case(scribe)
    first = scribe.lineage(task.rounds[0].result)
    assert column(first, "weight") == {"ann": 6 / 16, "bob": 3 / 16, "cat": 2 / 16, "dan": 2 / 16}
    area = scribe.lineage(task.rounds[2].area_models[1])
    assert column(area, "weight") == column(first, "weight") | {"cat": 1 + 2 / 16}


def test_updates_of_an_area_without_a_quorum_are_lost():
    scribe = Scribe()
    task = scribe.task({"north": ["ann"], "south": ["cat"]}, rounds=1)
    scribe.round(task, {"north": 1.0, "south": Reason.EMPTY, "cat": 0.0})
    lineage = scribe.lineage(task.model)
    assert column(lineage, "weight") == {"ann": 1, "cat": 0}
    assert column(lineage, "lost") == {"ann": 0, "cat": 1}
    assert any("no area model of south" in line for line in lineage_tree(lineage))


def test_copies_carry_weight_and_declared_parents_do_not():
    scribe = Scribe()
    one, two = (scribe.task({"a": [name]}, rounds=1) for name in ("ann", "bob"))
    scribe.round(one), scribe.round(two)
    copy = scribe.publish("copy", [one.model], copy=True)
    three = scribe.task({"a": ["cat"]}, rounds=1, parents=[copy], first=one.model.digest)
    scribe.round(three)
    scribe.publish("aside", [one.model])
    final = scribe.publish("final", [three.model, two.model], copy=True)
    lineage = scribe.lineage(final)
    assert column(lineage, "weight") == {"ann": 1, "bob": 0, "cat": 1}
    assert column(lineage, "declared_weight") == {"ann": 0, "bob": 1, "cat": 0}
    answer = lineage.as_json()
    assert answer["releases"] == ["final@1", "copy@1"]
    assert [task["task"] for task in answer["tasks"]] == [3, 2, 1]


def test_a_task_descends_only_from_the_model_that_it_names():
    scribe = Scribe()
    scribe.round(one := scribe.task({"a": ["ann"]}, rounds=1))
    for parents, ann in ([one.model], 1.5), ([], 0.5):
        two = scribe.task({"a": ["ann", "bob"]}, rounds=1, first=one.model.digest, parents=parents)
        scribe.round(two)
        assert column(scribe.lineage(two.model), "weight") == {"ann": ann, "bob": 0.5}


def test_a_clustering_comes_from_the_group_means_and_the_encoder(consortium):
    simulation = played(consortium, sizes=(1, 1), rounds=1, clustering=True)
    lineage = lineage_of(audited(simulation), simulation.task.result)
    assert column(lineage, "clustering_weight") == {"north/1": 0.5, "south/1": 0.5}
    assert column(lineage, "weight") == {"north/1": 0.5, "south/1": 0.5}
    assert simulation.task.model.index in lineage.weights


def test_a_deep_history_with_many_paths_needs_no_recursion(request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(1000)  # Python's own; importing eth_account raises it.
    scribe = Scribe()
    releases = [scribe.publish("m@0")]
    for version in range(1, 1100):
        releases.append(scribe.publish(f"m@{version}", releases[-2:]))
    lineage = scribe.lineage(releases[-1])
    assert len(lineage.origins) == len(releases)
    assert len(lineage_tree(lineage)) == 1 + len(releases) + 2 * len(releases) - 3


@settings(max_examples=20)
@given(st.lists(st.tuples(st.booleans(), st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=4))
def test_a_total_weight_is_the_sum_over_signed_off_rounds(rounds):
    scribe = Scribe()
    task = scribe.task({"north": ["ann"], "south": ["cat"]}, rounds=len(rounds) + 1)
    scribe.round(task)
    for kept, own, area in rounds:
        scribe.round(
            task, {"ann": own, "north": area}, close=Kind.SIGN_OFF if kept else Kind.DISPUTE
        )
    expected = 0.5 + sum(own * area for kept, own, area in rounds if kept)
    assert column(scribe.lineage(task.model), "weight")["ann"] == pytest.approx(expected)


def test_the_tree_shows_who_signed_each_step_when_and_where():
    scribe = Scribe()
    task = worked_case(scribe)
    lines = [" ".join(line.split()) for line in lineage_tree(scribe.lineage(task.model))]
    update = task.rounds[0].inputs[0][scribe.id("bob")]
    address = scribe.ledger.signer(update)[:10]
    transaction = scribe.ledger.entries[update.index].transaction.hex()[:8]
    assert (
        f"│ │ └─ update ×0.2500, bounded bob {address}… 2023-11-14T22:13:20Z "
        f"0x{transaction}… {update.index}"
    ) in lines
    assert sum("update, rejected (unchanged) dan" in line for line in lines) == 1
    assert sum("round 2: void (disputed) [IN DOUBT] issuer" in line for line in lines) == 1
    assert sum("not used" in line for line in lines) == 7


@pytest.mark.parametrize("weight", [math.nan, math.inf, -0.5, 7.0])
def test_an_impossible_weight_is_said_and_counts_for_nothing(weight):
    scribe = Scribe()
    scribe.round(task := scribe.task({"north": ["ann", "bob"]}, rounds=1), {"bob": weight})
    answer = json.loads(json.dumps(scribe.lineage(task.model).as_json(), allow_nan=False))
    assert [(f["rule"], f["author"]) for f in answer["findings"]] == [("wrong_weight", "server 0")]
    assert [member["weight"] for member in answer["members"]] == [0.5, 0]


def test_a_broken_history_is_said_in_every_format(cli, tmp_path):
    scribe = Scribe()
    task = scribe.task({"north": ["ann", "bob"]}, rounds=1)
    scribe.round(task, swap={"bob": task.first_model})
    bundle = scribe.bundle(tmp_path / "run.car", task.opening)
    tree = cli("lineage", bundle, "--trust", scribe.ledger.checkpoint, status=1)
    assert tree.stdout.splitlines()[2].startswith("BROKEN  wrong_inputs: server 0, task 1, round 1")
    assert "[BROKEN: wrong_inputs]" in tree.stdout and "breaks the rules" in tree.stderr
    lineage = connect().lineage(str(bundle))
    assert lineage.as_json()["verdict"] == "fail"
    assert f"r{task.round.area_models[0].index}" in re.findall(
        r"(\w+)\[.*broken", flowchart(lineage)
    )


def test_a_forged_or_damaged_bundle_is_blamed_for_what_it_lost(tmp_path):
    scribe = Scribe()
    scribe.round(task := scribe.task({"north": ["ann"]}, rounds=1))
    *entries, last = scribe.ledger.entries
    forged = RawRecord(last.raw[:-2] + b"\1" + last.raw[-1:], last.transaction)
    bundle = scribe.bundle(tmp_path / "run.car", task.opening, [*entries, forged])
    with pytest.raises(FedtrailError, match="breaks the rules") as caught:
        connect().lineage(str(bundle))
    assert caught.value.exit_status == 1
    bundle.write_bytes(bundle.read_bytes()[:-9])
    with pytest.raises(FedtrailError, match="damaged_bundle"):
        connect().lineage(str(bundle))


def test_a_checkpoint_of_another_history_is_a_finding(tmp_path):
    scribe, other = Scribe(), Scribe()
    scribe.round(task := scribe.task({"north": ["ann"]}, rounds=1))
    other.id("somebody else")
    bundle = scribe.bundle(tmp_path / "run.car", task.opening)
    findings = connect().lineage(bundle, trust=str(other.ledger.checkpoint)).audit.findings
    assert [finding.rule for finding in findings] == ["forked_history"]


def test_hostile_names_stay_text_in_the_terminal_mermaid_and_csv(cli, tmp_path):
    scribe = Scribe()
    scribe.round(task := scribe.task({HOSTILE[2]: HOSTILE}, rounds=1))
    release = scribe.publish(HOSTILE[2], [task.model])
    bundle = scribe.bundle(tmp_path / "run.car", release)
    text = cli("lineage", bundle, "--csv", tmp_path / "members.csv").stdout
    assert "\x1b" not in text and HOSTILE[0] in text
    assert text.count('click r1 "x"\\n\\x1b[2J') == text.count("click r1") == 5
    with (tmp_path / "members.csv").open(newline="") as file:
        names = [row["name"] for row in csv.DictReader(file)]
    assert names == [HOSTILE[0], "'=cmd()", printable(HOSTILE[2]), HOSTILE[3]]
    chart = flowchart(scribe.lineage(release)).splitlines()
    label = r"(?:[A-Za-z0-9 ,/:-]|#[0-9]+;|<br>)+"
    line = rf'  r\d+\["{label}"\]|  r\d+ -\.?->\|[a-z0-9.]+\| r\d+'
    assert [text for text in chart[3:] if not re.fullmatch(line, text)] == []
    decoded = re.sub(r"#(\d+);", lambda match: chr(int(match[1])), "\n".join(chart))
    assert all(printable(name) in decoded for name in HOSTILE)


def test_no_name_reads_as_a_mermaid_statement():
    scribe = Scribe()
    scribe.round(task := scribe.task({"north": ["direction TB", "style1:é"]}, rounds=1))
    for line in flowchart(scribe.lineage(task.model)).splitlines():
        assert not re.search(r"direction\s+TB|style.*:\S*#.*;", line)


def test_a_transaction_hash_is_never_shown_as_verified():
    scribe = Scribe()
    scribe.round(task := scribe.task({"north": ["ann"]}, rounds=1))
    lineage = scribe.lineage(task.model)
    assert "unverified tx" in lineage_tree(lineage)[0]
    chart = flowchart(lineage)
    assert chart.count("unverified tx 0x") == chart.count("0x") == 4
    assert lineage.as_json()["unverified"] == ("transaction",)


def test_the_command_says_when_a_checkpoint_or_a_key_falls_short(story, cli):
    early = (ledger := story.simulation.auditor.ledger).checkpoint_at(5)
    done = cli("lineage", "task:1", "--trust", early, home=story.home)
    assert "the checkpoint covers 5 records" in done.stderr
    not_a_reader = story.home / "keys" / "0001.key"
    proof = "--trust", ledger.checkpoint, "--key", not_a_reader
    assert "--key" in cli("lineage", "task:1", *proof, home=story.home, status=3).stderr


def test_a_large_chart_stays_within_what_mermaid_draws():
    scribe = Scribe()
    task = scribe.task({"north": [f"m{n}" for n in range(60)]}, rounds=10)
    while not task.ended:
        scribe.round(task)
    chart = flowchart(scribe.lineage(task.model))
    assert chart.count("->") == 20 and chart.count("60 of 60 inputs used") == 10


def test_a_model_is_found_on_the_live_chain_by_any_of_its_names(story, monkeypatch):
    monkeypatch.setenv("FEDTRAIL_HOME", str(story.home))
    model = story.simulation.task.model
    for source in "task:1", cid_text(model.cid), model.digest.hex(), f"record:{model.index}":
        assert connect().lineage(source).model == model
    for source in "detector", "detector@1", str(story.folder / "model.safetensors"):
        lineage = connect().lineage(source)
        assert lineage.steps[lineage.model.index].copy_of == model.index
    for source in "nothing", "record:0", "task:9", "":
        with pytest.raises(InputError):
            connect().lineage(source)


def test_a_file_leads_to_the_signed_off_model_and_not_to_a_parentless_release(tmp_path):
    scribe, model = Scribe(), {"w": np.ones(2, np.float32)}
    (file := tmp_path / "model.safetensors").write_bytes(tensors.dump(model))
    task = scribe.task({"north": ["ann"]}, rounds=2)
    for close in Kind.DISPUTE, Kind.SIGN_OFF:
        scribe.round(task, close=close, digest=tensors.digest(model))
    scribe.publish("mine", digest=hashlib.sha256(file.read_bytes()).digest())
    assert find_parent(Reader(scribe.ledger, [], no_content), file) == task.rounds[1].result


def test_the_command_reads_the_chain_without_eth_account_or_torch(story, monkeypatch):
    monkeypatch.setenv("FEDTRAIL_HOME", str(story.home))
    command = [sys.executable, "-X", "importtime", "-m", "fedtrail", "lineage", "tuned", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "urllib3" in imported and not imported & {"eth_account", "torch", "polars"}
    answer = json.loads(done.stdout)
    assert answer["releases"] == ["tuned@1", "detector@1"]
    entries = story.simulation.auditor.ledger.entries
    assert all(
        s["transaction"][2:] == entries[s["record"]].transaction.hex() for s in answer["steps"]
    )


def test_a_run_folder_its_bundle_and_its_model_need_no_chain(story, tmp_path):
    simulation, run = story.simulation, tmp_path / "run"
    write_bundle(
        run / "run.car",
        simulation.auditor.ledger,
        [simulation.task.opening],
        simulation.auditor.reader.fetch,
    )
    shutil.copy(story.folder / "model.safetensors", run)
    moved = shutil.copy(story.folder / "model.safetensors", tmp_path / "mine.safetensors")
    sources = [str(path) for path in (run, run / "run.car", run / "model.safetensors")]
    for source, bundle in (*((s, None) for s in sources), (moved, run / "run.car"), (moved, run)):
        assert connect().lineage(source, bundle=bundle).model == simulation.task.model
    with pytest.raises(InputError, match="--bundle"):
        connect().lineage(str(moved))
    proof = {"trust": str(story.folder / "checkpoint.txt"), "keys": [story.folder / "auditor.key"]}
    for source in sources:
        proven = connect().lineage(source, **proof)
        assert proven.audit.verdict == "pass"
