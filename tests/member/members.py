"""A finished toy task whose members have homes, and a member who signs whatever it likes."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from fedtrail.member.keystore import save_key
from fedtrail.protocol import tensors
from fedtrail.protocol.bodies import (
    Fusion,
    Input,
    Review,
)
from fedtrail.protocol.cids import RAW, cid_of
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.terms import Area, Terms
from fedtrail.protocol.verdicts import Reason, Verdict
from fedtrail.roles.consent import join_task
from fedtrail.roles.issuer import open_task
from fedtrail.simulation.deployment import LocalConsortium
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Simulation
from tests.audit.tampering import actors
from tests.harness.homes import Homes
from tests.harness.statements import publication
from tests.toy import played

TERMS = """
rounds = 1
global_server = "global-server"
auditors = ["auditor"]
areas.north = { server = "north/server", participants = ["north/1", "north/2"] }
"""


@dataclass
class Members:
    """Task 1 has ended, and its model is in model.safetensors. `mallory` had no part in it."""

    homes: Homes
    consortium: LocalConsortium
    simulation: Simulation
    actors: dict

    @staticmethod
    def of(homes, consortium):
        simulation = played(consortium, sizes=(2,), rounds=1)
        mallory = consortium.admit("mallory", Role(sum(Role)))
        everyone = actors(simulation) | {"operator": consortium.operator, "mallory": mallory}
        for name, actor in everyone.items():
            consortium.chain.deployment.save(homes[_home(name)].deployment_file)
            save_key(homes[_home(name)].folder / "keys/0001.key", actor.key, password="")
            homes.lend_node(_home(name), consortium.node)
        homes.write("terms.toml", TERMS)
        members = Members(homes, consortium, simulation, everyone)
        members.file.write_bytes(
            tensors.dump(simulation.auditor.reader.tensors(simulation.task.model))
        )
        return members

    @property
    def file(self):
        return self.homes.folder / "model.safetensors"

    @property
    def ledger(self):
        return self.consortium.chain.sync()

    def home(self, name):
        return self.homes[_home(name)].folder

    def run(self, name, *arguments, **options):
        return self.homes.run(_home(name), *arguments, **options)

    def audit(self, source, status=0):
        """The auditor's verdict, as JSON unless the source is refused."""
        trust = "--trust", self.ledger.checkpoint
        done = self.run("auditor", "audit", source, *trust, "--json", status=status)
        return done.stderr if status == 2 else done.json()

    def pull(self, ref, *options, status=0):
        signer = self.ledger.releases.find(ref).record.author
        address = address_text(self.ledger.members.by_id[signer].key.address)
        out = self.homes.folder / f"pulled-{len(self.homes.commands)}"
        trust = "--signed-by", address, "--out", out
        done = self.run("auditor", "pull", ref, *trust, *options, status=status)
        assert out.exists() == (status == 0)
        return done.stderr

    def play(self, number):
        """Have the simulation join and finish another task with the same members."""
        simulation = replace(self.simulation, task=self.ledger.task(number))
        for role in (simulation.global_server, *simulation.area_servers, *simulation.participants):
            join_task(role.actor, simulation.task)
        run_in_this_process(simulation)
        return simulation.task

    def junk(self, name, digest, by="mallory", *, copy_of=None, served=True, **fields):
        """Publish other bytes than those that the release claims."""
        actor, body = (
            self.actors[by],
            publication(name, "1", filter(None, [copy_of]), copy=bool(copy_of)),
        )
        self.consortium.chain.sync()
        statement = actor.statement(Kind.PUBLISH, digest=digest, body=body, **fields)
        statement = actor.store(statement, [b"junk"])
        return actor.send(statement if served else replace(statement, cid=cid_of(digest, RAW)))

    def claim_in_a_task(self, digest, closing):
        """In a task of its own, mallory signs a global model with this digest."""
        actor = self.actors["mallory"]
        me, first = actor.member.id, {"w": np.ones(16, np.float32)}
        task = open_task(actor, Terms(global_server=me, areas=(Area(me, (me,)),), rounds=1), first)
        join_task(actor, task)
        stored = task.first_model.size, task.fresh_channel(Purpose.GLOBAL_MODELS).index
        body = Input(*stored)
        for kind in Kind.UPDATE, Kind.AREA_MODEL, Kind.GLOBAL_MODEL:
            claim = {"cid": task.first_model.cid, "digest": digest, "body": body}
            record = actor.send(actor.in_round(kind, task, **claim))
            body = Fusion(*stored, (Verdict(record.index, Reason.ACCEPTED, 1.0),))
        actor.send(actor.in_round(closing, task, digest=digest, body=Review(None)))


def sha256(path):
    return hashlib.sha256(path.read_bytes()).digest()


def _home(name):
    return f"home-{name.replace('/', '-')}"
