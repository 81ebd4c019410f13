"""A real deployment with a task, three releases, and the operator's home."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from fedtrail.exchange.publishing import Listing, publish_model, publish_path
from fedtrail.member.home import Home
from fedtrail.member.keystore import save_key
from fedtrail.protocol import tensors
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Simulation, start_simulation
from tests.toy import Seeker, toy_plan


class Idler(Seeker):
    def train(self, base, seed):
        return base, 10


@dataclass
class Story:
    simulation: Simulation
    folder: Path  # Holds model.safetensors, checkpoint.txt and auditor.key.
    home: Path

    @property
    def proof(self):
        return "--trust", self.folder / "checkpoint.txt", "--key", self.folder / "auditor.key"


@contextmanager
def told(anvil, kubo_node, folder):
    """north/3 is always bounded and south/2 always rejected. tuned@1 comes from detector@1."""
    areas = {"north": [Seeker(1), Seeker(1.1), Seeker(9)], "south": [Seeker(1.5), Idler(0)]}
    with consortium_on(anvil.url, kubo_node) as consortium, pytest.MonkeyPatch.context() as patch:
        simulation = start_simulation(consortium, toy_plan(areas=areas))
        run_in_this_process(simulation)
        issuer, model = simulation.issuer.actor, simulation.task.model
        (folder / "model.safetensors").write_bytes(tensors.dump(issuer.reader.tensors(model)))
        detector = publish_model(issuer, model, Listing(name="detector"))
        for name, parents in ("tuned", [detector.record]), ("unrelated", []):
            (folder / f"{name}.bin").write_text(name)
            publish_path(issuer, folder / f"{name}.bin", Listing(name=name, parents=parents))
        (folder / "checkpoint.txt").write_text(str(issuer.ledger.checkpoint))
        save_key(folder / "auditor.key", simulation.auditor.key, password="")
        home = Home(folder / "home")
        consortium.chain.deployment.save(home.deployment_file)
        save_key(home.folder / "keys" / "0001.key", consortium.operator.key, password="")
        patch.setenv("FEDTRAIL_IPFS", kubo_node.url)
        patch.setenv("FEDTRAIL_IPFS_TOKEN", kubo_node.token)
        yield Story(simulation, folder, home.folder)
