"""Tracing a model with only the chain's URL and the registry's address."""

import hashlib
import re
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import fedtrail
from fedtrail.devnet import programs
from fedtrail.exchange import publishing
from fedtrail.protocol import tensors
from fedtrail.protocol.bodies import Notice, Publication, ReleaseLabel
from fedtrail.protocol.cids import RAW, cid_of, cid_text
from fedtrail.protocol.eip712 import address_text, word
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.releases import PUBLIC
from fedtrail.simulation.deployment import consortium_on
from tests.harness.homes import homes_in
from tests.harness.public import contracts_at
from tests.harness.version_1 import old_consortium
from tests.toy import played

PAGE = Path(__file__).parents[2] / "docs" / "on-chain.md"
SHORTENED = re.compile(r"(?:0x)?(\w+)…")

pytestmark = pytest.mark.xdist_group("public")


@pytest.fixture(scope="module")
def story(anvil, kubo_node, tmp_path_factory):
    """Task 1 had two rounds. Its model is in model.safetensors, and is published as `detector`."""
    folder = tmp_path_factory.mktemp("public")
    with consortium_on(anvil.url, kubo_node) as consortium, homes_in(folder) as homes:
        simulation = played(consortium, sizes=(2,), rounds=2)
        issuer, task = simulation.issuer.actor, simulation.task
        (folder / "model.safetensors").write_bytes(tensors.dump(issuer.reader.tensors(task.model)))
        listing = publishing.Listing(name="detector")
        release = publishing.publish_path(issuer, folder / "model.safetensors", listing).record
        homes["outsider"].create()
        pointer = "--rpc", anvil.url, "--registry", consortium.chain.deployment.registry
        yield SimpleNamespace(
            consortium=consortium,
            homes=homes,
            issuer=issuer,
            task=task,
            release=release,
            pointer=pointer,
            keys=[signer(participant.actor) for participant in simulation.participants],
            chain=contracts_at(anvil.url, outsider(homes, "abi", *pointer).json()),
        )


def signer(actor):
    return address_text(actor.key.public.address)


def outsider(homes, *arguments, status=0):
    """Run a command in an empty home, which must stay so."""
    done = homes.run("outsider", *arguments, status=status)
    assert list(homes["outsider"].folder.glob("*")) == []
    return done


def claim(actor, name, *parents, digest=bytes(32)):
    """Publish a digest, with no content."""
    ids = tuple(parent.struct_hash for parent in parents)
    body = Publication(10, PUBLIC, name.encode(), b"1", ReleaseLabel(), ids)
    return actor.send(actor.statement(Kind.PUBLISH, cid=cid_of(b"", RAW), digest=digest, body=body))


def recall(actor, model, *, descendants):
    notice = Notice(reason="Faulty", descendants=descendants)
    actor.send(actor.statement(Kind.RECALL, context=model.struct_hash, body=notice))


def facts(chain, model):
    return chain.ModelIndex.functions.facts(model.struct_hash).call()


def test_published_file_is_traced_to_its_signers(story):
    found = outsider(story.homes, "lineage", "model.safetensors", *story.pointer, "--json").json()
    assert (found["model"]["ref"], found["model"]["signer"]) == ("detector@1", signer(story.issuer))
    assert [s["signer"] for s in found["steps"] if s["kind"] == "update"] == story.keys * 2


def test_tasks_unpublished_model_is_traced_to_its_signers(story):
    first = story.issuer.reader.tensors(story.task.rounds[0].result)
    (story.homes.folder / "first.safetensors").write_bytes(tensors.dump(first))
    shown = outsider(story.homes, "lineage", "first.safetensors", *story.pointer).stdout
    assert shown.startswith("lineage of the global model of task 1, round 1")
    assert all(key[:10] in shown for key in story.keys)


def test_lineage_and_views_run_across_an_upgrade(story, anvil):
    homes = story.homes
    digests = [hashlib.sha256(name).digest() for name in (b"old", b"new")]
    with old_consortium(anvil.url) as old:
        parent = old.publish("harbour", b"base", digest=digests[0])
        then = address_text(old.keys["harbour"].public.address)
        old.rotate("harbour")
        old.give_homes(homes, "operator")
    homes.lend_node("operator", story.consortium.node)
    fedtrail.connect(homes["operator"].folder).upgrade()
    with homes["operator"].actor() as operator:
        claim(operator, "tuned", parent, digest=digests[1])
    pointer = "--rpc", anvil.url, "--registry", operator.chain.deployment.registry
    found = outsider(homes, "lineage", homes.write("new.bin", "new"), *pointer, "--json").json()
    assert [(step["ref"], step["signer"]) for step in found["steps"]] == [
        ("base@1", then),
        ("tuned@1", signer(operator)),
    ]
    chain = contracts_at(anvil.url, homes.run("operator", "abi").json())
    base, tuned = (chain.ModelIndex.functions.find(digest).call()[0].model for digest in digests)
    assert (base.signer, tuned.parents) == (then, [base.id])

    earlier = "--rpc", anvil.url, "--registry", old.chain.deployment.registry
    assert "fedtrail upgrade" in outsider(homes, "lineage", "new.bin", *earlier, status=2).stderr


def test_wrong_pointer_is_explained(story, kubo_node):
    def refusal(*options, file="model.safetensors", status=2):
        return outsider(story.homes, "lineage", file, *options, status=status).stderr

    node, registry = story.pointer[:2], story.pointer[2:]
    for address in story.keys[0], story.chain.ModelIndex.address:
        assert f"no registry of version 2 at {address}" in refusal(*node, "--registry", address)
    assert "is not an address" in refusal(*node, "--registry", "0x12")
    assert "together" in refusal(*node)
    assert "matches other" in refusal(*story.pointer, file=story.homes.write("other", "bytes"))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert f"{url} does not answer" in refusal("--rpc", url, *registry, status=1)


def test_one_view_maps_a_digest_to_its_record(story):
    find, result = story.chain.ModelIndex.functions.find, story.task.model
    (found,) = find(result.digest).call()
    model, server = found.model, story.issuer.ledger.signer(result)
    assert (model.task, model.round, model.signer, model.cid) == (
        1,
        2,
        server,
        cid_text(result.cid),
    )
    assert model.parents == [story.task.rounds[0].result.struct_hash]
    file = (story.homes.folder / "model.safetensors").read_bytes()
    release = find(hashlib.sha256(file).digest()).call()[0].model
    assert (release.name, release.version, release.parents) == ("detector", "1", [model.id])
    assert release.signer == signer(story.issuer)
    assert find(word(12345)).call() == []


def test_one_query_lists_a_rounds_updates(story):
    event = story.chain.AreaFusion.events.UpdateSubmitted
    logs = event.get_logs(from_block=0, argument_filters={"task": 1, "round": 2})
    updates = story.task.rounds[1].inputs[0].values()
    assert [(log.args.author, log.args.cid, log.args.digest) for log in logs] == [
        (update.author, cid_text(update.cid), update.digest) for update in updates
    ]
    assert len(logs) == 2


def test_view_shows_direct_and_inherited_recalls(story):
    issuer = story.issuer
    narrow, wide = claim(issuer, "narrow"), claim(issuer, "wide", story.release)
    spared, child = claim(issuer, "spared", narrow), claim(issuer, "child", narrow, wide)
    recall(issuer, narrow, descendants=False)
    recall(issuer, wide, descendants=True)
    models = narrow, spared, wide, child, claim(issuer, "grandchild", child), story.release
    recalled = [facts(story.chain, model).recalled for model in models]
    assert recalled == [True, False, True, True, True, False]


def test_view_follows_a_recall_through_a_tasks_rounds(consortium, anvil):
    simulation = played(consortium, sizes=(1,), rounds=3)
    issuer, task = simulation.issuer.actor, simulation.task
    models = [task.first_model, *(round_.result for round_ in task.rounds)]
    models.append(claim(issuer, "last", task.model))
    recall(issuer, models[2], descendants=True)
    abi = fedtrail.connect().abi(rpc=anvil.url, registry=consortium.chain.deployment.registry)
    chain = contracts_at(anvil.url, abi)
    assert [facts(chain, model).recalled for model in models] == [False, False, True, True, True]


def test_view_says_when_an_ancestry_is_too_deep(story):
    line = [claim(story.issuer, "deep-0")]
    for depth in range(1, 97):
        line.append(claim(story.issuer, f"deep-{depth}", line[-1]))
    recall(story.issuer, line[0], descendants=True)
    parent, child = (facts(story.chain, model) for model in line[-2:])
    assert (child.recalled, child.ancestryChecked) == (False, False)
    assert (parent.recalled, parent.ancestryChecked) == (True, True)


def test_strangers_claim_neither_hides_nor_recalls_a_file(story):
    digest, file = hashlib.sha256(b"notes").digest(), story.homes.write("notes.txt", "notes")
    claim(story.issuer, "notes", digest=digest)
    mallory = story.consortium.admit("mallory", Role(0))
    recall(mallory, claim(mallory, "copy", digest=digest), descendants=True)
    found = story.chain.ModelIndex.functions.find(digest).call()
    assert [(one.model.signer, one.recalled) for one in found] == [
        (signer(story.issuer), False),
        (signer(mallory), True),
    ]
    traced = outsider(story.homes, "lineage", file, *story.pointer, "--json")
    assert (traced.json()["model"]["ref"], traced.json()["recalled"]) == ("notes@1", None)
    assert "mallory claims the same content" in traced.stderr


def page_steps():
    """Each of the page's commands, with the output that it shows."""
    for language, block in re.findall(r"```(sh|console)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "sh":
            yield block, ""
        else:
            yield from re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block)


def test_page_runs_with_cast_alone(story, tmp_path):
    """As a reader would, it copies each shortened value from the output that first shows it."""
    for program in programs.cast(), Path(shutil.which("sha256sum")):
        (tmp_path / program.name).symlink_to(program)
    variables = {"PATH": tmp_path, "HOME": tmp_path, "RPC": story.pointer[1]}
    variables["REGISTRY"] = story.pointer[3]
    script, values = ["set -euo pipefail"], {}
    for command, shown in page_steps():
        filled = re.sub(r"(?<=0x)(\w+)…", lambda match: values[match[1]], command)
        if not shown:
            script.append(filled)
            continue
        printed = subprocess.check_output(
            [shutil.which("bash"), "-c", "\n".join([*script, filled])],
            cwd=story.homes.folder,
            env=variables,
            text=True,
            timeout=120,
        )
        pattern = SHORTENED.sub(lambda _: r"(?:0x)?(\w+)", re.escape(shown))
        match = re.fullmatch(pattern, printed)
        assert match, f"{command}\n{printed}"
        for short, whole in zip(SHORTENED.findall(shown), match.groups(), strict=True):
            assert values.setdefault(short, whole) == whole
    updates = story.task.rounds[1].inputs[0].values()
    expected = {key[2:] for key in (signer(story.issuer), *story.keys)}
    expected |= {text for update in updates for text in (cid_text(update.cid), update.digest.hex())}
    assert expected <= set(values.values())
