"""A model's lineage as an in-toto statement of SLSA provenance, signed in a DSSE envelope."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedtrail import __version__
from fedtrail.lineage.ancestors import Lineage
from fedtrail.lineage.exports.materials import Material
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.terms import SCORE_UNIT

BUILD_TYPE = "urn:fedtrail:provenance:1"
PAYLOAD_TYPE = "application/vnd.in-toto+json"


def statement(lineage: Lineage, materials: Sequence[Material]) -> dict[str, Any]:
    """The statement about the first of the materials."""
    ledger, audit, (model, *ancestors) = lineage.ledger, lineage.audit, materials
    times = {"startedOn": materials[-1].facts["time"], "finishedOn": model.facts["time"]}
    outcome = {
        "verdict": audit.verdict,
        "checkpoint": str(audit.checkpoint),
        "recomputed": dict(+audit.recomputed),
        "attested": dict(+audit.attested),
        "unchecked": sorted({finding.rule for finding in audit.unchecked}),
    }
    members = {"members": list(map(asdict, lineage.contributions))}
    tasks = [_terms(ledger, task) for task in lineage.origins if isinstance(task, Task)]
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [_descriptor(ledger, model)],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": BUILD_TYPE,
                "externalParameters": {"tasks": tasks},
                "resolvedDependencies": [_descriptor(ledger, material) for material in ancestors],
            },
            "runDetails": {
                "builder": {
                    "id": f"urn:fedtrail:deployment:{ledger.domain.id.hex()}",
                    "version": {"fedtrail": __version__},
                },
                "metadata": {"invocationId": f"record:{model.record.index}"}
                | {name: time for name, time in times.items() if time},
                "byproducts": [_byproduct("audit", outcome), _byproduct("contributions", members)],
            },
        },
    }


def envelope(content: dict[str, Any], key: Key) -> dict[str, Any]:
    """Sign twice: by the member's address (EIP-191), and by Ed25519, which DSSE tools can check."""
    from eth_account import Account  # Slow to import, and the other exports do without it.
    from eth_account.messages import encode_defunct

    payload = json.dumps(content, separators=(",", ":")).encode()
    signed = b"DSSEv1 %d %b %d %b" % (
        *(len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode()),
        *(len(payload), payload),
    )
    by_address = Account.sign_message(encode_defunct(signed), key.secret).signature
    signatures = {
        hashlib.sha256(public_pem(key)).hexdigest(): _ed25519(key).sign(signed),
        address_text(key.public.address): by_address,
    }
    return {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [
            {"keyid": keyid, "sig": base64.b64encode(signature).decode()}
            for keyid, signature in signatures.items()
        ],
    }


def public_pem(key: Key) -> bytes:
    """The public key of an envelope's Ed25519 signature. Its SHA-256 is that signature's keyid."""
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return _ed25519(key).public_key().public_bytes(serialization.Encoding.PEM, form)


def _ed25519(key: Key) -> Ed25519PrivateKey:
    derivation = HKDF(SHA256(), 32, salt=None, info=b"fedtrail attestation key 1")
    return Ed25519PrivateKey.from_private_bytes(derivation.derive(key.secret))


def _descriptor(ledger: Ledger, material: Material) -> dict[str, Any]:
    release = ledger.releases.by_index.get(material.record.index)
    return {
        "name": release.ref if release else material.name,
        "digest": material.digests,
        "annotations": material.facts | {"stored": material.uri},
    }


def _byproduct(name: str, facts: dict[str, Any]) -> dict[str, Any]:
    """in-toto requires a descriptor to have a `uri`, a `digest` or its `content`."""
    content = base64.b64encode(json.dumps(facts, separators=(",", ":")).encode()).decode()
    return {"name": name, "mediaType": "application/json", "content": content, "annotations": facts}


def _terms(ledger: Ledger, task: Task) -> dict[str, Any]:
    terms, name = task.terms, ledger.members.name
    policy = msgspec.structs.asdict(terms.policy)
    return {
        "task": task.id,
        "issuer": name(task.issuer),
        "global_server": name(terms.global_server),
        "areas": [
            {
                "name": terms.area_name(number),
                "server": name(area.server),
                "participants": list(map(name, area.participants)),
            }
            for number, area in enumerate(terms.areas)
        ],
        "rounds": terms.rounds,
        "theta": None if terms.theta is None else terms.theta / SCORE_UNIT,
        "policy": policy | {"seed": str(policy["seed"])},  # Readers hold numbers as doubles.
    }
