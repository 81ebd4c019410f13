"""Writing a model's bundle, provenance statement or ML-BOM. No export replaces a file."""

import json
import logging
from pathlib import Path

from fedtrail.audit.bundle import write_bundle
from fedtrail.audit.evidence import Evidence
from fedtrail.audit.exports.bom import bill_of_materials
from fedtrail.audit.exports.materials import Material, materials_of
from fedtrail.audit.exports.provenance import envelope, public_pem, statement
from fedtrail.audit.questions import Keys, audit_at, own_keys, traced
from fedtrail.audit.sources import Place
from fedtrail.audit.tracing.lineage import Lineage
from fedtrail.audit.verifier.scope import subject_of
from fedtrail.errors import FedtrailError
from fedtrail.files import atomic_file, write_file
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Record

log = logging.getLogger(__name__)


def export_bundle(place: Place, out: Path) -> tuple[Evidence, list[Record]]:
    """Write the bundle. Returns what it was made from, and the records whose content is gone."""
    with place.evidence(own_keys) as evidence:
        ledger = evidence.ledger
        if not (subjects := [subject_of(ledger, record) for record in evidence.subjects]):
            raise FedtrailError(f"These records hold nothing to export ({evidence.broken[0]}).")
        return evidence, write_bundle(out, ledger, subjects, evidence.fetch)


def export_provenance(
    place: Place, out: Path, signer: Key, trust: str | None, keys: Keys
) -> Lineage:
    """Audit the model, then write the signed statement, and its public key beside it."""
    lineage = traced(audit_at(place, trust, keys))
    signed = envelope(statement(lineage, _materials(place, lineage)), signer)
    with atomic_file(out, overwrite=False) as file:
        file.write(json.dumps(signed).encode() + b"\n")
        write_file(public_key_file(out), public_pem(signer), overwrite=False)
    return lineage


def export_bom(place: Place, out: Path, trust: str | None, keys: Keys) -> Lineage:
    """Audit the model, then write its ML-BOM."""
    lineage = traced(audit_at(place, trust, keys))
    content = json.dumps(bill_of_materials(lineage, _materials(place, lineage)), indent=2)
    write_file(out, content.encode() + b"\n", overwrite=False)
    return lineage


def public_key_file(out: Path) -> Path:
    """Where a statement's Ed25519 key is written."""
    return out.with_name(f"{out.name}.pub")


def _materials(place: Place, lineage: Lineage) -> list[Material]:
    materials = materials_of(lineage, place.model_file)
    if lineage.model.kind is Kind.GLOBAL_MODEL and "sha256" not in materials[0].digests:
        log.warning("It states no file's SHA-256, which other tools match by. Name a model file.")
    return materials
