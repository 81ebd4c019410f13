"""A recall stops the model by every way of taking it, and nobody can turn it on another's."""

import pytest
import safetensors.numpy

from fedtrail.roles.issuer import open_task
from tests.member.members import sha256

OPEN = "task", "open", "terms.toml", "--from"


def recall(members, by, *what):
    return members.run(by, "recall", *what, "--reason", "poisoned")


@pytest.fixture
def recalled(members):
    members.run("north/2", "publish", "task:1", "--name", "detector")
    recall(members, "operator", "--reached-by", "north/1")
    return members


def test_a_recalled_model_is_taken_only_with_the_option(recalled):
    for name, *command in (
        ("north/2", "task", "result", 1, "--out", "taken.safetensors"),
        ("issuer", "publish", "task:1", "--name", "renamed"),
        ("mallory", "publish", "model.safetensors", "--name", "stolen"),
        ("issuer", "publish", "terms.toml", "--name", "child", "--parent", "task:1"),
        ("issuer", *OPEN, "task:1"),
        ("issuer", *OPEN, "model.safetensors"),
        ("issuer", *OPEN, "detector"),
        ("north/2", "share", "detector", "--to", "mallory"),
    ):
        before = len(recalled.ledger.entries)
        refusal = recalled.run(name, *command, status=1).stderr
        assert "recalled by operator: poisoned. It was reached by the member north/1" in refusal
        assert all(r.kind.label == "announce" for r in [*recalled.ledger.records.values()][before:])
        assert "RECALLED" in recalled.run(name, *command, "--allow-recalled").stderr
    for ref in "detector", "renamed", "stolen", "child":
        assert "poisoned" in recalled.pull(ref, status=1)
        assert "Verified" not in recalled.pull(ref, "--allow-recalled")
    listed = {row["ref"]: row["status"] for row in recalled.run("issuer", "list", "--json").json()}
    assert listed["renamed@1"] == "recalled with detector@1: poisoned"


def test_audit_and_lineage_of_the_model_show_its_recall(recalled):
    assert recalled.audit("task:1")["notes"][0]["rule"] == "recalled"
    assert "RECALLED" in recalled.run("issuer", "lineage", "model.safetensors").stdout


def test_saving_it_again_or_putting_it_in_a_folder_does_not_hide_it(members):
    (folder := members.homes.folder / "packed").mkdir()
    again = folder / "weights.safetensors"
    safetensors.numpy.save_file(safetensors.numpy.load_file(members.file), again, {"new": "yes"})
    for name, path in ("saved", again), ("folder", folder):
        members.run("mallory", "publish", path, "--name", name)
    members.run("issuer", "publish", "task:1", "--name", "detector")
    recall(members, "operator", "detector")
    for ref in "saved", "folder":
        assert "is the same model as detector@1" in members.pull(ref, status=1)


def test_join_shows_where_a_task_starts_and_refuses_a_recalled_start(members):
    members.run("issuer", *OPEN, "task:1")
    issuer, first = members.actors["issuer"], safetensors.numpy.load_file(members.file)
    open_task(issuer, members.simulation.task.terms, first)  # It names no parent.
    shown = members.run("north/1", "task", "join", 2, "--yes").stdout
    assert "It starts from the global model of task 1, round 1 (issuer's)." in shown
    members.run("issuer", "publish", "task:1", "--name", "detector")
    recall(members, "issuer", "detector")
    for number in 2, 3:
        refusal = members.run("north/2", "task", "join", number, "--yes", status=1).stderr
        assert "recalled by issuer: poisoned" in refusal
    members.run("north/2", "task", "join", 3, "--yes", "--allow-recalled")


def test_a_recall_stops_descendants_unless_it_is_only_of_this_release(members):
    members.run("issuer", "publish", "task:1", "--name", "detector")
    members.run("issuer", "publish", "task:1", "--name", "twin")
    members.run("issuer", *OPEN, "task:1")
    members.play(2)
    recall(members, "issuer", "twin", "--only-this")
    assert "Verified" in members.pull("detector")
    assert "also stops the global model of task 2" in recall(members, "issuer", "detector").stderr
    refusal = members.run("north/1", "task", "result", 2, "--out", "x", status=1).stderr
    assert "comes from the same model as detector@1" in refusal


def test_nobody_stops_a_model_by_copying_it_and_recalling_the_copy(members):
    members.run("issuer", "publish", "task:1", "--name", "detector")
    members.run("north/1", "publish", "task:1", "--name", "mine")
    members.run("north/1", "publish", "task:1", "--name", "also-mine")
    recall(members, "north/1", "mine")
    assert "Verified" in members.pull("detector")
    members.run("north/2", "task", "result", 1, "--out", "taken.safetensors")
    assert "poisoned" in members.pull("also-mine", status=1)  # Its own publisher said so.


def test_the_operators_recall_of_a_true_copy_stops_the_original(members):
    members.run("north/1", "publish", "task:1", "--name", "copy")
    recall(members, "operator", "copy")
    members.run("north/2", "task", "result", 1, "--out", "taken.safetensors", status=1)


@pytest.mark.parametrize("what", [["junk"], ["--reached-by", "junk"], ["--reached-by", "mallory"]])
@pytest.mark.parametrize("is_copy", [True, False])
def test_the_operators_recall_of_junk_spares_the_model_that_it_claims(members, what, is_copy):
    model = members.simulation.task.model
    members.junk("junk", sha256(members.file), copy_of=model if is_copy else None)
    members.run("issuer", "publish", "task:1", "--name", "detector")
    assert recall(members, "operator", *what).stdout == "junk@1 is recalled.\n"
    assert "Verified" in members.pull("detector")


def test_recalling_all_that_a_member_reached_spares_what_it_only_copied(members):
    members.run("issuer", "publish", "task:1", "--name", "detector")
    members.run("mallory", "publish", "model.safetensors", "--name", "copy", "--parent", "task:1")
    recall(members, "operator", "--reached-by", "mallory")
    assert "Verified" in members.pull("detector")


def test_a_later_claim_to_a_bad_file_does_not_lead_its_recall_to_a_task(members):
    bad = members.homes.folder / members.homes.write("bad.bin", "poison")
    members.run("issuer", "publish", "task:1", "--name", "detector")
    members.run("mallory", "publish", bad, "--name", "bad")
    members.junk("bait", sha256(bad), "north/1", copy_of=members.simulation.task.model)
    recall(members, "operator", "--reached-by", bad)
    assert "Verified" in members.pull("detector")
    members.pull("bad", status=1)


def test_a_model_that_no_recall_can_stop_is_named(members):
    done = recall(members, "operator", "--reached-by", "north/1")
    assert "Not stopped: the global model of task 1" in done.stderr
