"""Version 2's vectors hold for fedtrail, and for a reader that knows only the docs."""

import ast
import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import safetensors.numpy
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedtrail.audit import audit
from fedtrail.audit.evidence import bundle_evidence
from fedtrail.chain import contracts
from fedtrail.fl.rounds.fusion import sample_cap
from fedtrail.fl.rules import fusion_v2
from fedtrail.fl.rules.screening_v2 import screen_model
from fedtrail.fl.rules.stages import Accepted
from fedtrail.protocol import tensors
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.records import fold
from fedtrail.protocol.terms import Policy
from fedtrail.protocol.v2 import content, wire
from tests.audit import second_reader as second

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-2"
BUNDLE, TRUST, KEY = (FOLDER / name for name in ("run.car", "checkpoint.txt", "auditor.key"))
VECTORS = json.loads((FOLDER / "vectors.json").read_text())
SECRET = bytes.fromhex(VECTORS["key"]["secret"])
*PLACE, DEPLOYMENT = VECTORS["domain"].values()
DOMAIN = Domain(PLACE[0], *map(bytes.fromhex, PLACE[1:]), version=2)


@pytest.fixture(scope="module")
def bundle():
    return second.Bundle(BUNDLE.read_bytes(), SECRET)


def test_fedtrail_passes_the_bundle():
    outcome = audit(BUNDLE, trust=TRUST, keys=[KEY])
    assert (outcome.verdict, outcome.fusions_recomputed) == ("pass", 12)
    notes = {note.rule for note in outcome.notes}
    assert notes >= {"rejected", "bounded", "capped", "recalled", "unchecked_note"}


def test_second_reader_imports_nothing_of_ours():
    nodes = list(ast.walk(ast.parse(Path(second.__file__).read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert "eth_abi" in modules
    assert [name for name in modules if name.startswith(("fedtrail", "tests"))] == []


def test_page_lists_every_kind_as_the_contracts_take_it():
    def in_abi(field):
        parts = field.get("components")
        shape = field["type"].removeprefix("tuple")
        return ([in_abi(part) for part in parts], shape) if parts else shape, field["name"]

    def on_page(type_, name):
        if (struct := type_.removesuffix("[]")) not in second.STRUCTS:
            return type_, name
        return ([on_page(*field) for field in second.fields_of(struct)], type_[len(struct) :]), name

    assert {code: row[0] for code, row in second.KINDS.items()} == dict(enumerate(wire.KINDS))
    for _, body, call in second.KINDS.values():
        contract, function = call.split(".")
        abi = contracts.compiled()[contract]["abi"]
        ((*given, _signature),) = (
            entry["inputs"] for entry in abi if entry.get("name") == function
        )
        fields = given[0]["components"] if body in second.STRUCTS else given
        assert [on_page(*field) for field in second.fields_of(body)] == list(map(in_abi, fields))


def test_key_and_domain():
    key, stated = Key(SECRET), VECTORS["key"]
    assert address_text(key.public.address) == stated["address"]
    public = second.encryption_key(SECRET).public_key().public_bytes_raw()
    assert key.public.encryption == public == bytes.fromhex(stated["encryption_key"])
    assert DOMAIN.id == second.deployment_id(*PLACE) == bytes.fromhex(DEPLOYMENT)


@pytest.mark.parametrize("kind", VECTORS["records"])
def test_record(kind):
    stated = VECTORS["records"][kind]
    raw, hashed, before, head = (
        bytes.fromhex(stated[name]) for name in ("record", "struct_hash", "head_before", "head")
    )
    ours, theirs = wire.parse_record(raw, stated["index"], DOMAIN), second.parse_record(raw)
    assert ours.kind == theirs.kind == kind
    assert ours.struct_hash == wire.struct_hash(ours) == theirs.id == hashed
    assert fold(before, raw) == second.fold(before, raw) == head
    assert second.signer_of(DOMAIN.id, hashed, theirs.signature) == stated["signer"].lower()


def test_digests():
    stated = VECTORS["model"]["tensors"]
    model = {name: np.array(t["values"], second.NUMPY[t["dtype"]]) for name, t in stated.items()}
    for name, tensor in model.items():
        digest = bytes.fromhex(stated[name]["digest"])
        assert tensors.tensor_digest(tensor) == second.tensor_digest(tensor) == digest
    digest = bytes.fromhex(VECTORS["model"]["digest"])
    assert tensors.digest(model) == second.model_digest(model) == digest


@pytest.mark.parametrize(
    ("kind", "on_base", "held", "pointed_to"),
    [
        ("first model", False, ["count", "frozen", "half", "running_var", "weight"], {}),
        ("update", True, ["count", "weight"], {}),
        ("global model", False, ["count", "half", "running_var", "weight"], {"frozen": 0}),
    ],
)
def test_envelope(bundle, kind, on_base, held, pointed_to):
    stated = VECTORS["envelopes"][kind]
    envelope, key, bound_to, digest = (
        bytes.fromhex(stated[name]) for name in ("envelope", "channel_key", "binding", "digest")
    )
    key, record = X25519PrivateKey.from_private_bytes(key), bundle.records[stated["index"]]
    assert (bundle.stored(record), record.cid.decode()) == (envelope, stated["cid"])
    flag, entries = second.read_index(envelope, key, bound_to, stated["round"])
    assert (flag, [name for name, entry in entries.items() if not entry.digest]) == (on_base, held)
    assert {name: entry.place[0] for name, entry in entries.items() if entry.digest} == pointed_to
    with bundle_evidence(BUNDLE) as evidence:
        reader = Reader(evidence.ledger, [Key(SECRET)], evidence.fetch)
        ours = reader.tensors(evidence.ledger.records[stated["index"]])
    assert tensors.digest(ours) == second.model_digest(bundle.model(record)) == digest


def test_second_reader_reaches_the_checkpoint(bundle):
    assert bundle.checkpoint == TRUST.read_text().strip()


def test_second_reader_recomputes_every_fusion(bundle):
    fusions = bundle.find("area model") + bundle.find("global model")
    assert len(fusions) == 12
    for fusion in fusions:
        verdicts, result = bundle.decide(fusion)
        assert verdicts == second.verdicts_in(fusion)
        assert second.model_digest(result) == second.model_digest(bundle.model(fusion))


def test_second_reader_follows_a_release_to_its_tasks(bundle):
    (release,), (_, opening) = bundle.find("publish"), bundle.find("open")
    plain, (*_, earlier, last) = bundle.release(release), bundle.find("global model")
    assert hashlib.sha256(plain).digest() == release.digest
    assert second.model_digest(safetensors.numpy.load(plain)) == last.digest
    assert (release.parents, opening.parents) == ([last.id], [earlier.id])


def test_worked_fusion_is_the_bundles_first_round(bundle):
    base = bundle.model(bundle.find("first model")[0])

    def model_with(changes):
        values = {name: np.array(text.split(), base[name].dtype) for name, text in changes.items()}
        return base | {name: flat.reshape(base[name].shape) for name, flat in values.items()}

    for stated in VECTORS["round_1"]["fusions"]:
        verdicts, result = bundle.decide(bundle.records[stated["index"]])
        assert verdicts == [tuple(each["verdict"]) for each in stated["inputs"]]
        assert second.model_digest(result) == second.model_digest(model_with(stated["result"]))
        for each in stated["inputs"]:
            digest = bundle.records[each["verdict"][0]].digest
            assert second.model_digest(model_with(each["changes"])) == digest


def test_worked_fusion_is_the_pages_example():
    north, south, east, across = VECTORS["round_1"]["fusions"]
    with bundle_evidence(BUNDLE) as evidence:
        task = evidence.ledger.tasks[1]
    assert sample_cap(task, task.rounds[0]) == VECTORS["round_1"]["cap"] == 40
    verdicts = [each["verdict"][1:] for each in north["inputs"]]
    assert verdicts == [[0, 0, 0, 0.25], [0, 0, 0, 0.25], [1, 1, 0, 0.1]]
    assert north["result"] == {"count": "12", "weight": "3.75 6.25"}
    assert south["result"] == {"count": "14", "weight": "4.75 0.75"}
    assert [each["verdict"][1] for each in east["inputs"]] == [12, 10, 9, 0]
    assert [each["verdict"][1] for each in across["inputs"]] == [0, 0, 1]


def test_readers_agree_on_a_tensor_of_many_segments_and_lanes():
    model = {"large": np.random.default_rng(0).normal(size=300_000), "none": np.zeros((0, 3))}
    base, key = {name: np.zeros_like(t) for name, t in model.items()}, Key(SECRET)
    envelope = b"".join(content.seal(content.hashed(model), key.public.encryption, b"")[0]())
    _, entries = second.read_index(envelope, key.decryption, b"", 0)
    opened = {name: second.read_tensor(envelope, entry) for name, entry in entries.items()}
    assert second.model_digest(opened) == tensors.digest(model)
    assert second.step_length(base, opened) == screen_model(None, model, base).length


@pytest.mark.parametrize("across_areas", ["participants", "mean", "distance"])
def test_readers_agree_on_areas_that_are_cut_or_copy_the_target(across_areas):
    rng, policy = np.random.default_rng(0), Policy(across_areas=across_areas)
    base, keys = (
        {"n": np.zeros(4, np.int32), "w": np.ones(5, np.float32)},
        msgspec.to_builtins(policy),
    )
    for _ in range(50):
        steps = (rng.normal(size=5) * 10 ** rng.uniform(-2, 2) for _ in range(rng.integers(1, 5)))
        models = [
            {"n": rng.integers(-3, 4, 4, np.int32), "w": (1 + step).astype(np.float32)}
            for step in steps
        ]
        ours, theirs = [], []
        for model in [*models, models[0]]:
            size = int(rng.integers(1, 5))
            counts = {"samples": 1, "participants": size, "cut": int(rng.integers(size + 1))}
            ours.append(Accepted(screen_model(None, model, base), read=model.copy, **counts))
            theirs.append(SimpleNamespace(model=model, **counts))
        fused = fusion_v2.across_areas(base, ours, policy)
        scales = second.scales_of(base, theirs, policy.bound)
        weights = np.multiply(second.shares_of(base, theirs, scales, keys, True), scales).tolist()
        assert fused.weights == weights
        result = second.result_of(base, theirs, weights, keys)
        assert tensors.digest(fused.model) == second.model_digest(result)
