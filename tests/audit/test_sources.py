"""What an audit is of, and which checkpoint and content it uses, when a user leaves that to it."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from fedtrail import connect
from fedtrail.audit import audit
from fedtrail.audit.bundle import write_bundle
from fedtrail.audit.verifier import replay
from fedtrail.errors import FedtrailError, InputError, Unavailable
from fedtrail.ipfs.kubo import Kubo
from fedtrail.member import live
from fedtrail.member.home import Home
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.ledger import Ledger
from fedtrail.support.files import write_file
from tests.audit.scribe import Scribe
from tests.audit.story import told
from tests.audit.tampering import blamed

pytestmark = pytest.mark.xdist_group("sources")


@pytest.fixture(scope="module")
def story(anvil, kubo_node, tmp_path_factory):
    with told(anvil, kubo_node, tmp_path_factory.mktemp("story")) as story:
        yield story


@pytest.fixture
def ledger(story):
    return story.simulation.auditor.ledger


@pytest.fixture
def proof(story, ledger):
    return {"trust": ledger.checkpoint, "keys": story.simulation.auditor.keys}


@pytest.fixture
def run(story, ledger, tmp_path):
    folder, simulation = tmp_path / "run", story.simulation
    write_bundle(
        folder / "run.car", ledger, [simulation.task.opening], simulation.auditor.reader.fetch
    )
    shutil.copy(story.folder / "model.safetensors", folder)
    return folder


@pytest.fixture
def joined(story, home):
    shutil.copytree(story.home, home, ignore=shutil.ignore_patterns("keys"))
    return Home(home)


def test_a_run_folder_passes_only_with_its_own_model(story, run, proof):
    model = run / "model.safetensors"
    assert audit(run, **proof).model == story.simulation.task.model
    assert audit(run, **proof).verdict == audit(model, **proof).verdict == "pass"
    model.write_bytes(model.read_bytes()[:-1] + b"\1")
    assert blamed(audit(run, **proof)) == [("other_model", None, None)]
    with pytest.raises(InputError, match="No model"):
        audit(model, **proof)


def test_a_verdict_on_a_rejected_update_says_that_it_is_no_result(story, run, proof):
    update = story.simulation.task.inputs_of(story.simulation.task.rounds[0], 1)[-1]
    note = audit(f"record:{update.index}", bundle=run, **proof).notes[0]
    assert (note.rule, note.author, note.round) == ("not_signed_off", "south/2", 1)


def test_a_release_whose_content_the_bundle_lacks_is_incomplete(run, proof):
    outcome = audit("tuned", bundle=run, **proof)
    assert (outcome.verdict, outcome.fusions_recomputed) == ("incomplete", 6)


def test_a_file_cannot_stand_in_for_a_spelled_checkpoint(run, ledger, monkeypatch):
    monkeypatch.chdir(run)
    true = str(replace(ledger.checkpoint, head=bytes(32)))
    Path(true).write_text(str(ledger.checkpoint))
    assert blamed(audit("run.car", trust=true)) == [("forked_history", None, None)]


def test_slips_are_input_errors_that_name_the_thing(story, run, ledger):
    slips = {
        "no file .*absent.car": {"source": run / "absent.car"},
        "no file absent.txt": {"source": run, "trust": "absent.txt"},
        "run.car is a bundle, not a checkpoint": {"source": run, "trust": run / "run.car"},
        "no key file absent.key": {"source": run, "keys": ["absent.key"]},
        "is not a bundle or a run folder": {"source": story.folder},
    }
    for message, arguments in slips.items():
        with pytest.raises(InputError, match=message):
            audit(**arguments)
    one_key = str(story.folder / "auditor.key")
    assert audit(run, trust=ledger.checkpoint, keys=one_key).verdict == "pass"


def test_a_bundle_older_than_the_saved_checkpoint_is_checked_through_the_chain(
    story, ledger, joined, tmp_path
):
    simulation, old = story.simulation, tmp_path / "old.car"
    earlier, _ = replay(Ledger(ledger.domain), ledger.entries[: simulation.task.last_index + 1])
    write_bundle(old, earlier, [simulation.task.opening], simulation.auditor.reader.fetch)
    joined.save_checkpoint(ledger.domain, ledger.checkpoint)
    assert audit(old, keys=simulation.auditor.keys).verdict == "pass"
    *kept, last = earlier.entries
    retimed = replace(last, raw=(int.from_bytes(last.raw[:8]) + 1).to_bytes(8) + last.raw[8:])
    forged, _ = replay(Ledger(ledger.domain), [*kept, retimed])
    write_bundle(
        tmp_path / "forged.car", forged, [simulation.task.opening], simulation.auditor.reader.fetch
    )
    assert blamed(audit(tmp_path / "forged.car")) == [("forked_history", None, None)]
    joined.deployment_file.unlink()
    assert [gap.rule for gap in audit(old, keys=simulation.auditor.keys).unchecked] == [
        "no_checkpoint"
    ]


def test_a_chain_without_the_head_that_this_home_saw_gives_no_checkpoint(ledger, joined, proof):
    seen = Checkpoint(ledger.domain.id, 20, bytes(32), 2)
    write_file(joined.log_cache(ledger.domain).with_suffix(".txt"), str(seen).encode())
    assert joined.seen_checkpoint(ledger.domain) == seen
    assert blamed(audit("task:1", **proof)) == [("rewritten_chain", None, None)]
    with pytest.raises(FedtrailError, match="no longer shows the history"):
        connect().history()


def test_a_live_export_takes_small_files_together(run, joined, tmp_path, monkeypatch):
    monkeypatch.delattr(Kubo, "stream")
    monkeypatch.setattr(live, "_SHORT_IDLE_TIMEOUT", 300)
    connect().export_bundle("task:1", tmp_path / "live.car")
    assert (tmp_path / "live.car").read_bytes() == (run / "run.car").read_bytes()


def test_lost_content_spares_the_rest_and_is_waited_for_once(story, joined, monkeypatch):
    first = story.simulation.task.first_model
    lost = Scribe().publish("lost")
    stored = b"".join(story.simulation.auditor.reader.fetch(first))
    asked, stream = [], Kubo.stream

    def impatient(kubo, cid, size):
        asked.append(cid)
        return stream(kubo, cid, size, 0.2 if cid == lost.cid else 300)

    monkeypatch.setattr(Kubo, "stream", impatient)
    monkeypatch.setattr(live, "_SHORT_IDLE_TIMEOUT", 0.2)
    node = joined.node()
    content = live.LiveContent(Kubo(node.url, node.token), [lost, first])
    assert b"".join(content.fetch(first)) == stored
    for _ in range(2):
        with pytest.raises(Unavailable):
            b"".join(content.fetch(lost))
    assert asked == [first.cid, lost.cid]
