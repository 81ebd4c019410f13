import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from fedtrail.audit import audit
from fedtrail.audit.bundle import write_bundle
from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange import progress
from fedtrail.exchange.publishing import Listing, publish_model, publish_path, recall, share
from fedtrail.exchange.pulling import pull
from fedtrail.member.keystore import save_key
from fedtrail.protocol import tensors
from fedtrail.protocol.bodies import Notice
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.reader import Reader
from fedtrail.roles import operator
from tests.audit.tampering import alter_statement, blamed
from tests.toy import played

CONTENT = b"weights that only members may see " * 10


@pytest.fixture
def ann(consortium):
    return consortium.admit("ann", Role.PARTICIPANT)


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.bin").write_bytes(CONTENT)
    return tmp_path / "model.bin"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "pulled").mkdir()
    return tmp_path / "pulled" / "model"


def address(actor):
    return address_text(actor.keys[0].public.address)


def audit_of(actor, release, path):
    write_bundle(path, actor.ledger, [release.record], actor.reader.fetch)
    return audit(path, trust=actor.ledger.checkpoint, keys=actor.keys)


def refused(reader, release, signer, out, cause):
    with pytest.raises(FedtrailError, match=cause):
        pull(reader.reader, release, signer, out)
    assert not list(out.parent.iterdir())


def test_release_is_sealed_to_todays_members_until_it_is_shared(consortium, ann, model, out):
    release = publish_path(ann, model, Listing(name="model"))
    assert CONTENT[:20] not in b"".join(ann.reader.fetch(release.record))
    with pytest.raises(FedtrailError, match="begin with `fedtrail member request`"):
        pull(Reader(ann.ledger, [Key.generate()], ann.reader.fetch), release, address(ann), out)
    later = consortium.admit("later", Role.PARTICIPANT)
    refused(later, release, address(ann), out, "Ask ann to run `fedtrail share`")
    share(ann, release, [later.member])
    pull(later.reader, release, address(ann).lower(), out)
    assert out.read_bytes() == CONTENT


def test_named_readers_shut_out_other_members_and_public_lets_in_anyone(
    consortium, ann, model, out
):
    release = publish_path(ann, model, Listing(name="own", readers=[]))
    refused(consortium.operator, release, address(ann), out, "not shared")
    release = publish_path(ann, model, Listing(name="open", public=True))
    assert b"".join(ann.reader.fetch(release.record)) == CONTENT


def test_versions_count_up_and_are_never_overwritten(consortium, ann, model):
    refs = [publish_path(ann, model, Listing(name="m", version=v)).ref for v in (None, "1.5", None)]
    assert refs == ["m@1", "m@1.5", "m@2"]
    assert ann.ledger.releases.find("m").ref == "m@2"
    with pytest.raises(FedtrailError, match="never be overwritten"):
        publish_path(ann, model, Listing(name="m", version="1"))
    with pytest.raises(FedtrailError, match="belongs to ann"):
        publish_path(consortium.operator, model, Listing(name="m"))


@pytest.mark.parametrize("name", ["", "12", "task1", "a@b", "a b", "../up", "x" * 101])
def test_name_that_could_mean_something_else_is_refused(ann, model, name):
    with pytest.raises(InputError, match="cannot be a release's name"):
        publish_path(ann, model, Listing(name=name))


def test_pull_refuses_another_signer_a_recall_and_an_existing_file(consortium, ann, model, out):
    release = publish_path(ann, model, Listing(name="model"))
    refused(ann, release, address(consortium.operator), out, "not by 0x")
    with pytest.raises(InputError, match="already exists"):
        pull(ann.reader, release, address(ann), model)
    recall(consortium.operator, release, Notice(reason="It leaks."))
    refused(ann, release, address(ann), out, "recalled by operator: It leaks")


def test_old_key_vouches_for_later_releases_but_a_new_key_not_for_earlier(ann, model, out):
    before, old, new = publish_path(ann, model, Listing(name="m")), address(ann), Key.generate()
    operator.rotate(ann, new)
    ann.keys.insert(0, new)
    refused(ann, before, address(ann), out, "not by 0x")
    pull(ann.reader, publish_path(ann, model, Listing(name="m")), old, out)
    assert out.read_bytes() == CONTENT


@pytest.mark.parametrize("public", [False, True])
def test_content_that_is_not_what_was_signed_is_not_written_and_fails_the_audit(
    ann, model, out, tmp_path, public
):
    alter_statement(ann, Kind.PUBLISH, lambda s: replace(s, digest=bytes(32)), 0)
    release = publish_path(ann, model, Listing(name="model", public=public))
    refused(ann, release, address(ann), out, "not the content that was signed")
    assert blamed(audit_of(ann, release, tmp_path / "a.car")) == [("bad_content", "ann", None)]


def test_folder_with_a_key_in_it_is_not_published(ann, tmp_path, model):
    save_key(tmp_path / "keys" / "auditor.key", Key.generate(), "")
    with pytest.raises(InputError, match="holds a key"):
        publish_path(ann, tmp_path, Listing(name="run"))


@pytest.mark.parametrize(
    "card", ["weights\0", "weights\ufffd", '{"kdfparams": 1}', "-----BEGIN EC PRIVATE KEY-----\n"]
)
def test_model_or_key_that_is_given_as_the_card_does_not_become_public(ann, model, card):
    records = len(ann.ledger.entries)
    with pytest.raises(InputError, match="a card is public"):
        publish_path(ann, model, Listing(name="model", card=card))
    assert len(ann.ledger.entries) == records


def test_release_at_every_limit_of_its_label_is_published(ann, model):
    listing = Listing(name="n" * 100, version="v" * 40, card=('a "line"\n' * 8000)[:64_000])
    assert publish_path(ann, model, listing).label.card == listing.card
    with pytest.raises(InputError, match="at most 64,000"):
        publish_path(ann, model, Listing(name="n", card=listing.card + "."))
    with model.open("wb") as file:
        file.truncate((512 << 30) + 1)
    with pytest.raises(InputError, match="over 512 GiB"):
        publish_path(ann, model, Listing(name="n"))
    model.unlink()


def test_whole_hugging_face_cache_is_refused_and_its_snapshot_named(ann, tmp_path):
    (snapshot := tmp_path / "models--a--b" / "snapshots" / "rev").mkdir(parents=True)
    with pytest.raises(InputError, match=f"such as {snapshot}"):
        publish_path(ann, snapshot.parents[1], Listing(name="model"))


def test_publisher_who_loses_the_race_for_a_number_takes_the_next(ann, model, monkeypatch):
    send = ann.send

    def overtaken(statement):
        if statement.kind is Kind.PUBLISH:
            monkeypatch.setattr(ann, "send", send)
            assert publish_path(ann, model, Listing(name="m")).ref == "m@1"
        return send(statement)

    monkeypatch.setattr(ann, "send", overtaken)
    assert publish_path(ann, model, Listing(name="m")).ref == "m@2"


def test_only_its_publisher_shares_a_release_and_not_after_a_recall(consortium, ann, model):
    release = publish_path(ann, model, Listing(name="m"))
    with pytest.raises(FedtrailError, match="Only ann, its publisher"):
        share(consortium.operator, release, [ann.member])
    recall(ann, release, Notice(reason="It leaks."))
    with pytest.raises(FedtrailError, match="m@1 was recalled"):
        share(ann, release, [ann.member])


def test_long_transfer_says_how_far_it_is(ann, model, out, monkeypatch, caplog):
    monkeypatch.setattr(progress, "_EVERY_SECONDS", 0)
    caplog.set_level("INFO", "fedtrail.exchange")
    pull(ann.reader, publish_path(ann, model, Listing(name="m", public=True)), address(ann), out)
    assert caplog.messages == [f"{verb} 340 bytes of 340 bytes" for verb in ("Stored", "Fetched")]


def test_audit_of_a_release_goes_back_through_its_parents_to_the_task(consortium, model, tmp_path):
    simulation = played(consortium)
    issuer, file = simulation.issuer.actor, tmp_path / "result.safetensors"
    file.write_bytes(tensors.dump(issuer.reader.tensors(simulation.task.model)))
    result = publish_path(issuer, file, Listing(name="result"))
    assert result.parents == (simulation.task.model.index,)
    tuned = publish_path(issuer, model, Listing(name="tuned", parents=[result.record]))
    outcome = audit_of(simulation.auditor, tuned, tmp_path / "a.car")
    assert (outcome.verdict, outcome.fusions_recomputed) == ("pass", 8)
    assert (outcome.recomputed["releases"], outcome.attested["parents"]) == (2, 1)


def test_release_that_falsely_claims_to_be_a_tasks_model_fails_the_audit(
    consortium, tmp_path, monkeypatch
):
    simulation = played(consortium)
    issuer = simulation.issuer.actor
    monkeypatch.setattr(issuer.reader, "tensors", lambda record: {"w": np.ones(3)})
    release = publish_model(issuer, simulation.task.model, Listing(name="result"))
    assert blamed(audit_of(simulation.auditor, release, tmp_path / "a.car")) == [
        ("wrong_parent", "issuer", None)
    ]


def test_memory_does_not_grow_with_a_files_size(ann, model, out):
    with model.open("wb") as file:
        file.truncate(96 << 20)
    tracemalloc.start()
    pull(ann.reader, publish_path(ann, model, Listing(name="large")), address(ann), out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.stat().st_size == 96 << 20
    assert peak < 32 << 20
