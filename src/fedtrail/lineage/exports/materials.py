"""What the provenance statement and the ML-BOM both say: the models behind a model."""

from dataclasses import dataclass
from pathlib import Path

from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange.digests import release_digest, tensor_digests
from fedtrail.lineage.ancestors import Lineage
from fedtrail.lineage.steps import signing_of, title_of
from fedtrail.protocol.ancestry import is_adopted
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.recalls import Recall
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import RESULTS


@dataclass(frozen=True)
class Material:
    """The traced model, a release, a task's first model, or a model that those name as parent."""

    record: Record
    name: str
    uri: str
    digests: dict[str, str]  # By algorithm. `sha256` is always that of a file's bytes.
    sources: list[int]  # The materials that it came from, by record index.
    facts: dict[str, object]  # Who signed it and when, and why it was recalled if it was.


def materials_of(lineage: Lineage, file: Path | None = None) -> list[Material]:
    """The traced model first. If `file` holds that model, its SHA-256 is among its digests.

    A history that breaks the rules is refused: tools that read these formats look for no verdict.
    """
    ledger, steps = lineage.ledger, lineage.steps
    if problems := [*lineage.audit.findings, *lineage.doubts]:
        raise FedtrailError(
            f"This history breaks the rules ({problems[0]}), so nothing is stated about it. "
            "Its bundle and `fedtrail explore` hold the evidence."
        )
    if not is_adopted(ledger, lineage.model):
        raise InputError(
            f"The {title_of(ledger, lineage.model)} is no signed-off result, so nothing is stated "
            "about it. Name a task or a release."
        )
    named = {lineage.model.index, *(i for index in lineage.weights for i in steps[index].parents)}
    materials = []
    for index in lineage.weights:
        record, sources = steps[index].record, list(steps[index].parents)
        if index in named or record.kind is Kind.FIRST_MODEL:
            if record.kind in RESULTS and (first := ledger.tasks[record.task].first_model):
                sources = [first.index]
            digests = _digests(lineage, record, file if record == lineage.model else None)
            uri = f"ipfs://{cid_text(record.cid)}"
            name = title_of(ledger, record)
            facts = _facts(ledger, record, lineage.audit.recalls.of(record))
            materials.append(Material(record, name, uri, digests, sources, facts))
    return materials


def _facts(ledger: Ledger, record: Record, recall: Recall | None) -> dict[str, object]:
    facts = signing_of(ledger, record)
    facts["unverified_transaction"] = facts.pop("transaction")
    if recall:
        facts["recalled"] = recall.notice.reason
    return facts


def _digests(lineage: Lineage, record: Record, file: Path | None) -> dict[str, str]:
    if record.kind is Kind.PUBLISH:
        label = lineage.ledger.releases.by_index[record.index].label
        return {"fedtrailFolder1" if label and label.folder else "sha256": record.digest.hex()}
    digests = {f"fedtrailTensors{record.domain.version}": record.digest.hex()}
    if file and record.digest in tensor_digests(file, lineage.ledger):
        digests["sha256"] = release_digest(file).hex()
    return digests
