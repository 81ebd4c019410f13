"""A member can sign any name and any digest. Neither may change what is said of another's model."""

import shutil

import pytest

from fedtrail.protocol.kinds import Kind
from tests.audit.readers import read_everything
from tests.member.members import sha256


def tamper(file):
    file.write_bytes(file.read_bytes()[:-1] + b"\x7f")


def test_a_release_cannot_stand_in_for_a_file(members):
    members.run("north/1", "publish", "task:1", "--name", "model.safetensors")
    tamper(members.file)
    assert "No model, update or release" in members.audit("model.safetensors", status=2)
    for command in ["lineage"], ["impact"], ["export", "--out", "x.car"], ["explore"]:
        members.run("auditor", *command, "model.safetensors", status=2)
    members.file.unlink()
    assert "There is no file model.safetensors" in members.audit("model.safetensors", status=2)
    members.run("issuer", "task", "open", "terms.toml", "--from", "model.safetensors", status=2)
    assert members.audit("model.safetensors@1")["releases"] == ["model.safetensors@1"]


def test_a_release_cannot_stand_in_for_a_folder_or_a_digest(members):
    (folder := members.homes.folder / "tuned").mkdir()
    shutil.copy(members.file, folder)
    (folder / "code.py").write_text("honest")
    members.run("issuer", "publish", "tuned", "--name", "tuned")
    assert members.audit("tuned")["releases"] == ["tuned@1"]
    (folder / "code.py").write_text("altered")
    assert "No model, update or release" in members.audit("tuned", status=2)
    digest = members.simulation.task.model.digest.hex()
    for spelling in digest.upper(), f"0x{digest}":
        members.run("mallory", "publish", "terms.toml", "--name", spelling)
        assert members.audit(spelling)["model"] == digest


def test_a_path_named_like_a_task_or_a_member_is_refused(members):
    for name in "1", "task:1":
        members.homes.write(name, "not the task")
        assert f"give ./{name}" in members.audit(name, status=2)
    members.homes.write("mallory", "not the member")
    assert "both a member" in members.run("auditor", "impact", "mallory", status=2).stderr


@pytest.mark.parametrize("by", ["mallory", "north/1", "issuer"])
def test_junk_that_claims_a_models_digest_does_not_spoil_its_files_audit(members, by):
    model = members.simulation.task.model
    members.junk("a", model.digest, by, copy_of=model)
    members.junk("b", sha256(members.file), by, copy_of=model)
    members.junk("c", sha256(members.file), by)
    members.claim_in_a_task(model.digest, Kind.SIGN_OFF)
    outcome = members.audit("model.safetensors")
    assert (outcome["model"], outcome["releases"]) == (model.digest.hex(), [])
    assert [task["task"] for task in outcome["tasks"]] == [1]
    assert members.audit("b", status=1)["findings"][0]["author"] == by


def test_a_file_goes_to_the_first_release_that_really_holds_it(members):
    file = members.homes.folder / members.homes.write("notes.bin", "notes")
    members.junk("before", sha256(file))
    members.run("north/1", "publish", file, "--name", "notes")
    members.junk("after", sha256(file))
    assert members.audit(file)["releases"] == ["notes@1"]
    assert members.run("auditor", "lineage", file, "--json").json()["releases"] == ["notes@1"]


@pytest.mark.parametrize("closing", [Kind.DISPUTE, Kind.SIGN_OFF])
@pytest.mark.parametrize("start", ["task:1", "model.safetensors"])
def test_a_matching_digest_makes_nobody_an_ancestor(members, closing, start):
    members.claim_in_a_task(members.simulation.task.model.digest, closing)
    members.run("issuer", "publish", "model.safetensors", "--name", "first")
    members.run("issuer", "task", "open", "terms.toml", "--from", start)
    members.play(3)
    members.run("issuer", "publish", "task:3", "--name", "second")
    for name, tasks in ("first", [1]), ("second", [1, 3]):
        assert [task["task"] for task in members.audit(name)["tasks"]] == tasks
    members.run("operator", "recall", "--reached-by", "mallory", "--reason", "lies")
    for name in "first", "second":
        assert "Verified" in members.pull(name)


def test_an_outsider_names_a_files_task_itself(members):
    done = members.run("mallory", "publish", "model.safetensors", "--name", "unnamed")
    assert f"--parent record:{members.simulation.task.model.index}" in done.stderr
    members.run("mallory", "publish", "model.safetensors", "--name", "named", "--parent", "task:1")
    labels = [members.ledger.releases.find(name).label for name in ("unnamed", "named")]
    assert [label.same_as_parent for label in labels] == [False, True]


def test_fields_that_no_contract_checks_say_nothing_about_a_task(members):
    members.junk("junk", bytes(32), task=1, round=1)
    members.junk("lost", bytes(32), task=99, round=7)
    (finding,) = members.audit("junk", status=1)["findings"]
    assert (finding["task"], finding["round"]) == (None, None)
    read_everything(members.ledger)
