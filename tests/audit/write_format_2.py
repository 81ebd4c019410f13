"""`python -m tests.audit.write_format_2` rewrites tests/fixtures/format-2, on a real chain.

Keys and envelopes are random, so every run gives other bytes. Delete this file once version 2 is
released: its fixtures must then never change.
"""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from fedtrail.audit.bundle import write_bundle
from fedtrail.exchange.publishing import Listing, publish_model, recall
from fedtrail.fl.rounds.fusion import sample_cap
from fedtrail.member.keystore import save_key
from fedtrail.protocol import tensors
from fedtrail.protocol.bodies import Input, Note, Notice
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.terms import Policy, weighting
from fedtrail.protocol.versions import binding
from fedtrail.roles.consent import join_task
from fedtrail.roles.issuer import open_task
from fedtrail.simulation.deployment import throwaway_consortium
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Plan, start_simulation

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-2"
FIRST_MODEL = {
    "count": np.array(10, np.int64),
    "frozen": np.arange(20, dtype=np.float32).reshape(4, 5),  # Large enough to be pointed to.
    "half": np.array([0.5, -2], np.float16),
    "running_var": np.ones(1, np.float64),
    "weight": np.zeros(2, np.float32),
}


@dataclass(frozen=True)
class Step:
    """Takes a fixed step from the first model. From any other, it adds seeded noise too."""

    weight: tuple[float, float]
    count: int
    samples: int
    running_var: float = 0

    def train(self, base, seed):
        model = dict(base)
        for name in "weight", "count", "running_var":
            model[name] = np.asarray(base[name] + getattr(self, name), base[name].dtype)
        if base["weight"].any() and any(self.weight):
            for name in "half", "weight":
                noise = np.random.default_rng(seed).normal(0, 0.1, 2)
                model[name] = (model[name] + noise).astype(base[name].dtype)
        return model, self.samples

    def evaluate(self, model, seed):
        return float(model["weight"].sum())


PLAN = Plan(
    first_model=FIRST_MODEL,
    areas={
        "north": [Step((3, 4), 1, 20), Step((0, 5), 2, 20), Step((30, 40), 3, 1_000_000)],
        "south": [Step((4, 3), 4, 10), Step((5, 0), -(10**9) - 10, 30)],
        "east": [
            Step((1, 1), 1, 10, running_var=-2),
            Step((0, 0), 1, 10),
            Step((np.inf, 0), 1, 10),
            Step((-24, 32), 1, 10, running_var=0.5),
        ],
    },
    scoring=Step((0, 0), 0, 0),
    rounds=2,
    policy=Policy(within_areas="samples", area_quorum=0.25),
)


def play(consortium):
    """A task by FedAvg, then one from its model with a target, then a release and its recall."""
    simulation = start_simulation(consortium, PLAN)
    run_in_this_process(simulation)
    issuer, first = simulation.issuer.actor, simulation.task
    policy = structs.replace(
        first.terms.policy, within_areas="mean", parents=(first.model.index,), **weighting(True)
    )
    terms = replace(first.terms, rounds=1, policy=policy)
    second = open_task(issuer, terms, issuer.reader.tensors(first.model))
    for role in simulation.global_server, *simulation.area_servers, *simulation.participants:
        join_task(role.actor, second)
    run_in_this_process(replace(simulation, task=second))
    auditor = simulation.auditor
    release = publish_model(issuer, second.model, Listing(name="model", readers=[auditor.member]))
    issuer.send(issuer.statement(Kind.NOTE, task=1, body=Note(0, b"example", b"any bytes")))
    recall(issuer, release, Notice(reason="an example"))
    return auditor, release


def vectors_of(auditor):
    ledger, key, task = auditor.ledger, auditor.key, auditor.ledger.tasks[1]
    domain, round_, firsts = ledger.domain, task.rounds[0], {}
    for record in ledger.records.values():
        firsts.setdefault(record.kind, record)
    shown = task.first_model, task.inputs_of(round_, 0)[0], task.rounds[1].result
    return {
        "key": {
            "secret": key.secret.hex(),
            "address": address_text(key.public.address),
            "encryption_key": key.public.encryption.hex(),
        },
        "domain": {
            "chain_id": domain.chain_id,
            "registry": domain.registry.hex(),
            "nonce": domain.nonce.hex(),
            "deployment": domain.id.hex(),
        },
        "records": {kind.label: _record(ledger, record) for kind, record in firsts.items()},
        "model": {
            "tensors": {name: _tensor(tensor) for name, tensor in FIRST_MODEL.items()},
            "digest": tensors.digest(FIRST_MODEL).hex(),
        },
        "envelopes": {record.kind.label: _envelope(auditor, record) for record in shown},
        "round_1": {
            "cap": sample_cap(task, round_),
            "fusions": [_fusion(auditor, fusion) for fusion in round_.fusions],
        },
    }


def _record(ledger, record):
    return {
        "index": record.index,
        "record": ledger.entries[record.index].raw.hex(),
        "signer": ledger.signer(record),
        "struct_hash": record.struct_hash.hex(),
        "head_before": ledger.heads[record.index].hex(),
        "head": ledger.heads[record.index + 1].hex(),
    }


def _tensor(tensor):
    dtype, digest = tensors.dtype_name(tensor.dtype), tensors.tensor_digest(tensor).hex()
    return {"dtype": dtype, "values": tensor.tolist(), "digest": digest}


def _envelope(auditor, record):
    channel = auditor.ledger.records[record.channel]
    return {
        "index": record.index,
        "round": record.round,
        "channel_key": auditor.reader.channel_key(channel).private_bytes_raw().hex(),
        "binding": binding(record.domain, record).hex(),
        "envelope": b"".join(auditor.reader.fetch(record)).hex(),
        "cid": cid_text(record.cid),
        "digest": record.digest.hex(),
    }


def _fusion(auditor, fusion):
    def changes(record):
        """The tensors that differ from the base's. JSON has no infinity, so values are text."""
        model = auditor.reader.tensors(record)
        differing = (n for n in sorted(model) if not tensors.is_same(model[n], FIRST_MODEL[n]))
        return {name: " ".join(map(str, model[name].ravel().tolist())) for name in differing}

    inputs = []
    for verdict in fusion.verdicts:
        record = auditor.ledger.records[verdict.record]
        claim = {"samples": record.body.samples} if isinstance(record.body, Input) else {}
        row = [verdict.record, verdict.reason, int(verdict.capped), verdict.tensor, verdict.weight]
        author = auditor.ledger.members.name(record.author)
        inputs.append({"author": author, "changes": changes(record), **claim, "verdict": row})
    return {"index": fusion.index, "inputs": inputs, "result": changes(fusion)}


def main():
    with throwaway_consortium() as consortium:
        auditor, release = play(consortium)
        vectors = json.dumps(vectors_of(auditor), indent=2)
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir()
        write_bundle(FOLDER / "run.car", auditor.ledger, [release.record], auditor.reader.fetch)
        save_key(FOLDER / "auditor.key", auditor.key, password="")
        (FOLDER / "checkpoint.txt").write_text(f"{auditor.ledger.checkpoint}\n")
        (FOLDER / "vectors.json").write_text(vectors + "\n")


if __name__ == "__main__":
    main()
