"""A model's lineage as a CycloneDX 1.6 machine-learning bill of materials."""

import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from fedtrail import __version__
from fedtrail.lineage.ancestors import Contribution, Lineage
from fedtrail.lineage.exports.materials import Material
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.round_types import INPUTS

_LIMITATION = (
    "The record shows which updates were fused and how. "
    "It does not show what data a participant trained on."
)


def bill_of_materials(lineage: Lineage, materials: Sequence[Material]) -> dict[str, Any]:
    """The BOM of the first of the materials. Each participant's data is a component of its own."""
    ledger = lineage.ledger
    first_rounds: dict[int, dict[int, int]] = defaultdict(dict)  # task, member: first round used
    for record in (lineage.steps[index].record for index in lineage.weights):
        if record.kind in INPUTS:
            first_rounds[record.task][record.author] = record.round
    models, dependencies = [], []
    for material in materials:
        record = material.record
        trainers = first_rounds[record.task] if record.kind is not Kind.PUBLISH else {}
        data = [f"data:{m}" for m, since in sorted(trainers.items()) if since <= record.round]
        models.append(_model(ledger, material, data))
        sources = [f"record:{index}" for index in material.sources]
        dependencies.append({"ref": f"record:{record.index}", "dependsOn": sources + data})
    datasets = [_dataset(member) for member in lineage.contributions if member.used]
    facts = {"verdict": lineage.audit.verdict, "checkpoint": lineage.audit.checkpoint}
    tool = {"type": "application", "name": "fedtrail", "version": __version__}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [tool]},
            "component": models[0],
            "properties": _properties(facts),
        },
        "components": models[1:] + datasets,
        "dependencies": dependencies + [{"ref": dataset["bom-ref"]} for dataset in datasets],
    }


def _model(ledger: Ledger, material: Material, data: list[str]) -> dict[str, Any]:
    record, digests = material.record, dict(material.digests)
    component: dict[str, Any] = {
        "type": "machine-learning-model",
        "bom-ref": f"record:{record.index}",
        "name": material.name,
        "supplier": {"name": ledger.members.name(record.author)},
        "externalReferences": [{"type": "distribution", "url": material.uri}],
    }
    if "sha256" in digests:
        component["hashes"] = [{"alg": "SHA-256", "content": digests.pop("sha256")}]
    facts = material.facts | digests
    if release := ledger.releases.by_index.get(record.index):
        component |= {"name": release.name, "version": release.version}
    elif record.round:
        task = ledger.tasks[record.task]
        component["modelCard"] = {
            "modelParameters": {
                "task": task.terms.policy.job or "unstated",
                "datasets": [{"ref": ref} for ref in data],
            },
            "considerations": {"technicalLimitations": [_LIMITATION]},
        }
        round_ = task.rounds[record.round - 1]
        if record == round_.result and round_.score is not None:
            metric = {"type": "score attested by the issuer", "value": str(round_.score)}
            component["modelCard"]["quantitativeAnalysis"] = {"performanceMetrics": [metric]}
    return component | {"properties": _properties(facts)}


def _dataset(member: Contribution) -> dict[str, Any]:
    name = f"data of {member.name}"
    owners = [{"organization": {"name": member.name}}]
    facts = {key: value for key, value in asdict(member).items() if key != "name"}
    return {
        "type": "data",
        "bom-ref": f"data:{member.member}",
        "name": name,
        "data": [{"type": "dataset", "name": name, "governance": {"owners": owners}}],
        "properties": _properties(facts),
    }


def _properties(facts: Mapping[str, object]) -> list[dict[str, str]]:
    return [{"name": f"fedtrail:{name}", "value": str(value)} for name, value in facts.items()]
