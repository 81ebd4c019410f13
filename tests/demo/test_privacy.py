"""Search everything that a run put on the chain or in IPFS for what must never be there."""

from contextlib import contextmanager

import httpx
import numpy as np
import pytest

from fedtrail.clustering import job as clustering
from fedtrail.detection import job as detection
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.terms import Policy
from fedtrail.simulation import runs
from fedtrail.simulation.deployment import throwaway_consortium
from fedtrail.trajectories.simulation import RunSetup
from fedtrail.trajectories.traffic import demo_areas


def exposed(consortium):
    """Every transaction, every log and every block in the node."""
    rpc, node = consortium.chain.rpc, consortium.node
    blocks = (
        rpc.call("eth_getBlockByNumber", hex(n), True)
        for n in range(rpc.number("eth_blockNumber") + 1)
    )
    found = [bytes.fromhex(t["input"][2:]) for block in blocks for t in block["transactions"]]
    found += [
        bytes.fromhex(log["data"][2:]) for log in rpc.call("eth_getLogs", {"fromBlock": "0x0"})
    ]
    with httpx.Client(
        base_url=f"{node.url}/api/v0",
        headers={"Authorization": f"Bearer {node.token}"},
        trust_env=False,
    ) as kubo:
        cids = [line.split('"')[3] for line in kubo.post("refs/local").text.splitlines()]
        found += [kubo.post("block/get", params={"arg": cid}).content for cid in cids]
    return b"".join(found)


def leaks(job, monkeypatch, tmp_path):
    tracks = next(iter(demo_areas().values()))
    secrets, public, started = {}, [], []

    @contextmanager
    def watched():
        with throwaway_consortium() as consortium:
            yield consortium
            public.append(exposed(consortium))
            reader = started[0].auditor.reader
            for record in reader.ledger.records.values():
                if record.cid and record.kind is not Kind.CHANNEL:
                    largest = max(reader.tensors(record).values(), key=lambda t: len(np.unique(t)))
                    secrets[f"{record.kind.label} {record.index}"] = largest.tobytes()[-24:]

    start = runs.start_simulation
    monkeypatch.setattr(runs, "throwaway_consortium", watched)
    monkeypatch.setattr(
        runs, "start_simulation", lambda *arguments: started.append(start(*arguments)) or started[0]
    )
    setup = RunSetup(participants=2, rounds=1, policy=Policy(k=4))
    assert job.simulate({"area": tracks}, setup, tmp_path / "run").verdict == "pass"
    assert len(secrets) >= 5
    for point in tracks.xy[:: len(tracks.xy) // 200]:
        spellings = [
            point.tobytes(),
            point.astype(np.float32).tobytes(),
            f"{point[0]:.6f}"[:9].encode(),
        ]
        secrets |= {f"position {spelling}": spelling for spelling in spellings}
    return {name.rpartition(" ")[0] for name, secret in secrets.items() if secret in public[0]}


@pytest.mark.parametrize("job", [detection, clustering], ids=["detection", "clustering"])
def test_no_position_weight_mean_or_medoid_reaches_the_chain_or_ipfs(job, monkeypatch, tmp_path):
    assert leaks(job, monkeypatch, tmp_path) == set()


def test_the_search_does_find_content_that_is_not_sealed(monkeypatch, tmp_path):
    class NoCipher:
        def __init__(self, key): ...

        def encrypt(self, nonce, data, associated):
            return bytes(data) + bytes(16)

        def decrypt(self, nonce, data, associated):
            return bytes(data[:-16])

        def decrypt_into(self, nonce, data, associated, out):
            out[:] = data[:-16]

    monkeypatch.setattr("fedtrail.protocol.v2.content.AESGCM", NoCipher)
    found = leaks(clustering, monkeypatch, tmp_path)
    assert found == {
        "first model",
        "update",
        "area model",
        "global model",
        "group means",
        "clustering",
    }
