"""Writing a model's provenance statement or ML-BOM. No export replaces a file."""

import json
import logging
from pathlib import Path
from typing import Literal

from fedtrail.lineage.ancestors import Lineage
from fedtrail.lineage.exports.bom import bill_of_materials
from fedtrail.lineage.exports.materials import Material, materials_of
from fedtrail.lineage.exports.provenance import envelope, public_pem, statement
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.support.files import atomic_file, write_file

Form = Literal["in-toto", "cyclonedx"]

log = logging.getLogger(__name__)


def write_provenance(out: Path, lineage: Lineage, model_file: Path | None, signer: Key) -> None:
    """Write the signed in-toto statement, and its Ed25519 key beside it."""
    signed = envelope(statement(lineage, _materials(lineage, model_file)), signer)
    key_file = out.with_name(f"{out.name}.pub")
    with atomic_file(out, overwrite=False) as file:
        file.write(json.dumps(signed).encode() + b"\n")
        write_file(key_file, public_pem(signer), overwrite=False)
    log.info("Signed by %s, and by the key in %s.", address_text(signer.public.address), key_file)


def write_bom(out: Path, lineage: Lineage, model_file: Path | None) -> None:
    """Write the CycloneDX ML-BOM."""
    content = json.dumps(bill_of_materials(lineage, _materials(lineage, model_file)), indent=2)
    write_file(out, content.encode() + b"\n", overwrite=False)


def _materials(lineage: Lineage, model_file: Path | None) -> list[Material]:
    materials = materials_of(lineage, model_file)
    if lineage.model.kind is Kind.GLOBAL_MODEL and "sha256" not in materials[0].digests:
        log.warning("It states no file's SHA-256, which other tools match by. Name a model file.")
    return materials
