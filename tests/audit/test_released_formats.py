"""What a released version stored must open in every later one. Never regenerate these files."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from fedtrail.audit import audit
from fedtrail.audit.evidence import bundle_evidence
from fedtrail.exchange.pulling import pull
from fedtrail.ipfs.unixfs import blocks_of
from fedtrail.protocol import envelopes, tensors
from fedtrail.protocol.cids import RAW, cid_of, cid_text
from fedtrail.protocol.eip712 import Domain, address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.records import fold
from fedtrail.protocol.v1.content import digest
from fedtrail.protocol.v1.wire import binding, parse_record

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
BUNDLE, TRUST, KEY = (FORMAT_1 / name for name in ("run.car", "checkpoint.txt", "auditor.key"))


def test_bundle_of_format_1_verifies():
    outcome = audit(BUNDLE, trust=TRUST, keys=[KEY])
    assert outcome.verdict == "pass"
    assert repr(outcome) == "Audit(verdict='pass', fusions_recomputed=8, findings=0, unchecked=0)"
    counts = {"records": 78, "verdicts": 28, "fusions": 8, "clusterings": 1, "releases": 2}
    assert outcome.recomputed == counts
    assert outcome.scope.tasks[0].model.digest.hex().startswith("1b10f451e4648163b229f60eb2ce0b3a")
    assert {note.rule for note in outcome.notes} == {"rejected", "bounded", "recalled"}


def test_bundle_with_an_ancestor_that_only_a_digest_matched_still_passes():
    folder = FORMAT_1.with_name("format-1-matched-digest")
    proof = {"trust": folder / "checkpoint.txt", "keys": folder / "auditor.key"}
    outcome = audit(folder / "run.car", **proof)
    assert (outcome.verdict, [task.id for task in outcome.scope.tasks]) == ("pass", [3])
    for ancestor in "task:1", "task:2":  # Their content is still there to be audited.
        assert audit(ancestor, bundle=folder / "run.car", **proof).verdict == "pass"


def test_folder_of_format_1_pulls(tmp_path):
    with bundle_evidence(BUNDLE) as evidence:
        ledger, release = evidence.ledger, evidence.ledger.releases.find("packaged")
        pull(
            Reader(ledger, [], evidence.fetch),
            release,
            ledger.signer(release.record),
            tmp_path / "out",
        )
    assert (tmp_path / "out" / "sub" / "weights.bin").read_bytes() == b"\1\2\3"


def test_vectors_hold():
    vectors = json.loads((FORMAT_1 / "vectors.json").read_text())
    key, given = Key(bytes.fromhex(vectors["key"]["secret"])), vectors["domain"]
    domain = Domain(
        given["chain_id"], bytes.fromhex(given["registry"]), bytes.fromhex(given["nonce"]), 1
    )
    assert domain.id.hex() == given["deployment"]
    assert address_text(key.public.address) == vectors["key"]["address"]
    assert key.public.encryption.hex() == vectors["key"]["encryption_key"]
    assert key.certified(domain).hex() == vectors["key"]["certified"]
    update = vectors["update"]
    raw, envelope = bytes.fromhex(update["record"]), bytes.fromhex(update["envelope"])
    record = parse_record(raw, 0, domain)
    assert domain.sign(record.struct_hash, key.signing) == record.signature
    assert (record.struct_hash.hex(), fold(domain.id, raw).hex()) == (
        update["struct_hash"],
        update["head_if_first"],
    )
    assert cid_text(record.cid) == cid_text(cid_of(envelope, RAW)) == update["cid"]
    bound_to = binding(domain, record)
    assert bound_to.hex() == update["binding"]
    opened = tensors.parse(b"".join(envelopes.unseal([envelope], key.decryption, bound_to)))
    stated = {
        n: np.array(t["value"], tensors.dtype_of(t["dtype"])) for n, t in vectors["tensors"].items()
    }
    assert digest(opened) == digest(stated) == bytes.fromhex(vectors["tensor_digest"])
    *_, root = blocks_of([bytes(1_048_577)])
    assert cid_text(root.cid) == vectors["cid_of_1048577_zero_bytes"]


def test_command_gives_the_fixed_json_and_exit_statuses(cli, tmp_path):
    facts = json.loads(
        cli("audit", BUNDLE, "--trust", TRUST.read_text(), "--key", KEY, "--json").stdout
    )
    assert (facts["verdict"], facts["fusions_recomputed"], facts["findings"]) == ("pass", 8, [])
    assert "--trust" in cli("audit", BUNDLE, "--key", KEY, status=3).stdout
    (tmp_path / "cut.car").write_bytes(BUNDLE.read_bytes()[:-1])
    (finding,) = json.loads(cli("audit", tmp_path / "cut.car", "--json", status=1).stdout)[
        "findings"
    ]
    assert finding.keys() >= {"rule", "round", "author", "message"}
    for arguments in (
        [TRUST],
        [tmp_path / "absent.car"],
        [BUNDLE, "--key", TRUST],
        [BUNDLE, "--trust", KEY],
    ):
        assert len(cli("audit", *arguments, status=2).stderr.splitlines()) == 1
    assert "same checkpoint" in cli("checkpoint", TRUST, "--bundle", BUNDLE).stdout


def test_audit_loads_neither_torch_nor_eth_account():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "fedtrail",
        "audit",
        BUNDLE,
        "--trust",
        TRUST,
        "--key",
        KEY,
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "eth_account", "sklearn", "polars"}
