import base64
import hashlib
import json
from dataclasses import replace

import httpx
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from eth_account import Account
from eth_account.messages import encode_defunct
from google.protobuf import json_format
from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
from in_toto_attestation.v1.statement import Statement
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from fedtrail import connect
from fedtrail.audit import audit
from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.errors import FedtrailError, InputError
from fedtrail.ipfs.car import CarReader
from fedtrail.lineage.ancestors import lineage_of
from fedtrail.lineage.exports.bom import bill_of_materials
from fedtrail.lineage.exports.materials import materials_of
from fedtrail.lineage.exports.provenance import statement
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.keys import Key
from tests.audit.scribe import HOSTILE, Scribe, worked_case
from tests.audit.story import told
from tests.toy import audited

pytestmark = pytest.mark.xdist_group("exports")


@pytest.fixture(scope="module")
def story(anvil, kubo_node, tmp_path_factory):
    with told(anvil, kubo_node, tmp_path_factory.mktemp("story")) as story:
        yield story


@pytest.fixture(scope="module")
def bundle(story, cli):
    done = cli("export", "tuned", "--out", story.folder / "tuned.car", home=story.home)
    assert (story.folder / "checkpoint.txt").read_text() in done.stderr
    return story.folder / "tuned.car"


def valid_statement(content):
    """Parsing is strict: a field that the formats do not define is an error."""
    parsed = json_format.ParseDict(content, statement_pb2.Statement())
    Statement.copy_from_pb(parsed).validate()
    provenance = json_format.ParseDict(content["predicate"], Provenance())
    definition, details = provenance.build_definition, provenance.run_details
    for descriptor in (*definition.resolved_dependencies, *details.byproducts):
        ResourceDescriptor.copy_from_pb(descriptor).validate()
        # The specification asks for this, and the library does not check it.
        assert descriptor.uri or descriptor.digest or descriptor.content
    for byproduct in details.byproducts:
        assert json.loads(byproduct.content) == json_format.MessageToDict(byproduct.annotations)
    return provenance


def valid_bom(text):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    bom = json.loads(text)
    refs = [
        component["bom-ref"] for component in (bom["metadata"]["component"], *bom["components"])
    ]
    needs = {entry["ref"]: entry.get("dependsOn", []) for entry in bom["dependencies"]}
    assert sorted(needs) == sorted(refs)
    assert {ref for listed in needs.values() for ref in listed} == set(refs[1:])
    return bom


def properties(component):
    return {p["name"].removeprefix("fedtrail:"): p["value"] for p in component["properties"]}


def test_an_exported_bundle_passes_its_audit_with_its_ancestors(story, bundle):
    outcome = audit(bundle, trust=story.proof[1], keys=[story.proof[3]])
    assert (outcome.verdict, outcome.fusions_recomputed) == ("pass", 6)
    assert [release.ref for release in outcome.scope.releases] == ["detector@1", "tuned@1"]


def test_an_empty_kubo_imports_the_bundle_and_pins_all_of_it(bundle):
    with bundle.open("rb") as file:
        car = CarReader(file, bundle.name)
        root, blocks = cid_text(car.root), set(map(cid_text, car.places))
    with throwaway_kubo() as node, httpx.Client(base_url=f"{node.url}/api/v0/", timeout=120) as rpc:
        rpc.headers["Authorization"] = f"Bearer {node.token}"
        imported = rpc.post("dag/import", files={"file": bundle.read_bytes()}).json()
        assert imported["Root"] == {"Cid": {"/": root}, "PinErrorMsg": ""}
        pins = rpc.post("pin/ls").json()["Keys"]
    assert pins[root]["Type"] == "recursive" and blocks <= pins.keys()


def test_a_bundle_that_lacks_content_says_so(cli, tmp_path):
    scribe = Scribe()
    source = scribe.bundle(tmp_path / "in.car", scribe.publish("model"))
    done = cli("export", source, "--out", tmp_path / "out.car", status=3)
    assert "its audit will be incomplete" in done.stderr


def test_provenance_verifies_with_the_formats_own_libraries(story, cli, tmp_path):
    out, model = tmp_path / "model.intoto.jsonl", story.folder / "model.safetensors"
    cli("export", model, "--out", out, *story.proof, home=story.home)
    raw, pem = json.loads(out.read_text()), (tmp_path / "model.intoto.jsonl.pub").read_bytes()
    by_address = dict(raw["signatures"][1])
    envelope = Envelope.from_dict(raw)
    key = SSlibKey.from_crypto(load_pem_public_key(pem), hashlib.sha256(pem).hexdigest())
    assert envelope.verify([key], 1) == {key.keyid: key}
    signer = Account.recover_message(
        encode_defunct(envelope.pae()), signature=base64.b64decode(by_address["sig"])
    )
    assert (
        signer
        == by_address["keyid"]
        == Account.from_key(story.simulation.auditor.key.secret).address
    )
    assert envelope.payload_type == "application/vnd.in-toto+json"
    content = json.loads(envelope.payload)
    provenance = valid_statement(content)
    (subject,) = content["subject"]
    assert subject["name"] == "detector@1"
    assert [name for name in subject["annotations"] if "transaction" in name] == [
        "unverified_transaction"
    ]
    assert subject["digest"] == {"sha256": hashlib.sha256(model.read_bytes()).hexdigest()}
    assert [d.name for d in provenance.build_definition.resolved_dependencies] == [
        "global model of task 1, round 2",
        "first model of task 1",
    ]
    assert provenance.run_details.byproducts[0].annotations["verdict"] == "pass"
    envelope.payload = envelope.payload.replace(b"north/1", b"north/9")
    with pytest.raises(VerificationError):
        envelope.verify([key], 1)


def test_the_bom_is_valid_and_names_whose_data_is_in_the_model(story, bundle, cli, tmp_path):
    cli("export", bundle, "--out", tmp_path / "bom", "--format", "cyclonedx")
    bom = valid_bom((tmp_path / "bom").read_text())
    model = bom["metadata"]["component"]
    assert (model["name"], model["version"]) == ("tuned", "1")
    assert model["hashes"] == [{"alg": "SHA-256", "content": hashlib.sha256(b"tuned").hexdigest()}]
    assert properties(bom["metadata"])["verdict"] == "incomplete"  # It had no key.
    data = {c["name"].removeprefix("data of ") for c in bom["components"] if c["type"] == "data"}
    assert data == {"north/1", "north/2", "north/3", "south/1"}


def test_a_files_hash_is_stated_only_if_it_holds_the_model(story, bundle, tmp_path):
    connect().export_bundle("task:1", tmp_path / "run.car", bundle=bundle)
    right = (story.folder / "model.safetensors").read_bytes()
    for number, content in enumerate([right, right[:-1] + b"\1"]):
        (tmp_path / "model.safetensors").write_bytes(content)
        connect().export_statement(tmp_path / "run.car", tmp_path / f"{number}.json", "cyclonedx")
    boms = [valid_bom((tmp_path / f"{number}.json").read_text()) for number in (0, 1)]
    assert [bom["metadata"]["component"].get("hashes") for bom in boms] == [
        [{"alg": "SHA-256", "content": hashlib.sha256(right).hexdigest()}],
        None,
    ]


def test_merges_recalls_and_hostile_names_export_validly():
    scribe = Scribe()
    scribe.round(task := scribe.task({HOSTILE[0]: HOSTILE}, rounds=1), score=0.25)
    scribe.recall(base := scribe.publish(HOSTILE[2]), "leaks")
    lineage = scribe.lineage(scribe.publish("merged", [task.model, base]))
    materials = materials_of(lineage)
    dependencies = valid_statement(statement(lineage, materials)).build_definition
    assert dependencies.resolved_dependencies[0].annotations["recalled"] == "leaks"
    recalled, trained, *_ = valid_bom(json.dumps(bill_of_materials(lineage, materials)))[
        "components"
    ]
    assert properties(recalled)["recalled"] == "leaks"
    assert trained["modelCard"]["quantitativeAnalysis"]["performanceMetrics"][0]["value"] == "0.25"
    assert len(trained["modelCard"]["modelParameters"]["datasets"]) == len(HOSTILE)


def test_nothing_is_signed_about_a_history_that_breaks_the_rules(story, bundle, tmp_path):
    scribe = Scribe()
    disputed = scribe.bundle(tmp_path / "run.car", worked_case(scribe).opening)
    forked = str(replace(story.simulation.auditor.ledger.checkpoint, head=bytes(32)))
    for source, trust, rule in (disputed, None, "disputed"), (bundle, forked, "forked_history"):
        with pytest.raises(FedtrailError, match=rule):
            connect().export_statement(
                str(source), tmp_path / "out", "in-toto", trust=trust, keys=Key.generate()
            )
    assert [path.name for path in tmp_path.iterdir()] == ["run.car"]


def test_a_pass_vouches_only_for_the_checkpoint_that_was_trusted(story, bundle, tmp_path):
    ledger, count = story.simulation.auditor.ledger, story.simulation.task.last_index + 1
    trust = str(ledger.checkpoint_at(count))
    connect().export_statement(
        "task:1",
        tmp_path / "bom",
        "cyclonedx",
        bundle=bundle,
        trust=trust,
        keys=story.simulation.auditor.keys,
    )
    stated = properties(valid_bom((tmp_path / "bom").read_text())["metadata"])
    assert stated == {"verdict": "pass", "checkpoint": trust}


def test_nothing_is_stated_about_an_input(story):
    update = story.simulation.task.inputs_of(story.simulation.task.rounds[0], 1)[
        -1
    ]  # It was rejected.
    with pytest.raises(InputError, match=r"update of south/2 .* is no signed-off result"):
        materials_of(lineage_of(audited(story.simulation), update))


def test_no_export_replaces_a_file(bundle, cli, tmp_path):
    before = bundle.read_bytes()
    assert "already exists" in cli("export", bundle, "--out", bundle, status=2).stderr
    assert bundle.read_bytes() == before
    (tmp_path / "out.pub").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        connect().export_statement(str(bundle), tmp_path / "out", "in-toto", keys=Key.generate())
    assert [path.name for path in tmp_path.iterdir()] == ["out.pub"]
