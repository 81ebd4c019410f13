"""A task under SIGKILLs of its roles, Kubo and Ganache, beside a calm run of the same task."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice

from fedtrail.chain.client import Chain
from fedtrail.devnet import persistent
from fedtrail.errors import TransientError
from fedtrail.ipfs.kubo import Kubo
from fedtrail.protocol.checkpoints import Checkpoint
from fedtrail.protocol.cids import cid_text
from tests.harness.homes import homes_in, until
from tests.harness.organisations import HOSTS, organise

_LONGEST_DELAY, _LONGEST_OUTAGE = 0.03, 0.5  # The terms' deadlines are ten minutes or more.
_TRAINING = "[settings]\npause = 0.05"


@dataclass
class Outcome:
    """What the kills did. Every list should be empty."""

    kills: Counter = field(default_factory=Counter)  # Those that came before the task's end.
    records: int = 0
    same_bits: bool = False
    verdict: str = ""
    void_rounds: list = field(default_factory=list)
    lost_records: list = field(default_factory=list)
    lost_content: list = field(default_factory=list)
    recorded_twice: list = field(default_factory=list)

    @property
    def unharmed(self):
        harm = self.void_rounds + self.lost_records + self.lost_content + self.recorded_twice
        return self.same_bits and self.verdict == "pass" and not harm


def experiment(folder, *, kills, seed, sizes=(2, 2, 2), rounds=12):
    """Play the same task twice, the second time with kills."""
    with homes_in(folder) as homes:
        members, outcome = organise(homes, sizes), Outcome()
        members.play(calm := members.open(f"rounds = {rounds}", _TRAINING))
        task = members.open(f"rounds = {rounds}", _TRAINING)
        a_round = sum(sizes) + len(sizes) + 2
        plan = _plan(random.Random(seed), kills, list(members.roles), (rounds - 1) * a_round)
        acknowledged = _disturb(members, task, plan, outcome)
        homes.run_all(("issuer", "task", "result", n, "--out", f"{n}.model") for n in (calm, task))
        outcome.same_bits = len({(folder / f"{n}.model").read_bytes() for n in (calm, task)}) == 1
        outcome.verdict = homes.run("auditor", "audit", task, "--json").json()["verdict"]
        with closing(Chain(homes["operator"].deployment())) as chain:
            _take_stock(homes, chain.sync(), task, acknowledged, outcome)
    return outcome


def _plan(chance, kills, roles, records):
    """For each kill: the record that it follows, its victim, its delay and its outage."""
    targets = [("role", roles), ("Kubo", HOSTS), ("Ganache", ["operator"]), ("role", roles)]
    victims = [(kind, chance.choice(among)) for kind, among in islice(cycle(targets), kills)]
    chance.shuffle(victims)
    moments = sorted(chance.randrange(records) for _ in victims)
    return [
        (moment, *victim, chance.random(), chance.random())
        for moment, victim in zip(moments, victims, strict=True)
    ]


def _disturb(members, task, plan, outcome):
    """Run the task through the kills. Returns every checkpoint that a member was seen to hold."""
    homes, acknowledged = members.homes, set()
    with closing(Chain(homes["operator"].deployment())) as chain:
        start = len(chain.sync().entries)
        running = {name: members.start(name, task) for name in members.roles}

        def reached(moment):
            with suppress(TransientError):
                chain.sync()
            return len(chain.ledger.entries) >= start + moment or chain.ledger.task(task).ended

        for moment, kind, name, delay, outage in plan:
            until(lambda moment=moment: reached(moment))
            time.sleep(delay * _LONGEST_DELAY)
            outcome.kills[kind] += not chain.sync().task(task).ended
            if kind == "role":
                running[name].kill()
            else:
                find = persistent.running_chain if kind == "Ganache" else persistent.running_kubo
                os.kill(find(homes[name].services).pid, signal.SIGKILL)
            time.sleep(outage * _LONGEST_OUTAGE)
            seen = homes.folder.glob("*/seen/*.txt")
            acknowledged |= {Checkpoint.parse(path.read_text()) for path in seen}
            if kind == "role":
                running[name] = members.start(name, task)
            else:
                homes.run(name, "up")
        for role in running.values():
            role.finish()
    return acknowledged


def _take_stock(homes, ledger, task, acknowledged, outcome):
    records = [record for record in ledger.records.values() if record.task == task]
    outcome.records = len(records)
    outcome.void_rounds = [r.number for r in ledger.task(task).rounds if not r.signed_off]
    outcome.lost_records = [str(seen) for seen in acknowledged if not ledger.extends(seen)]
    places = Counter((r.kind.label, r.author, r.round, r.area) for r in records)
    outcome.recorded_twice = [place for place, count in places.items() if count > 1]
    for record in (record for record in records if record.cid):
        node = homes.variables[ledger.members.name(record.author)]
        with closing(Kubo(node["FEDTRAIL_IPFS"], node["FEDTRAIL_IPFS_TOKEN"])) as kubo:
            try:  # Its author's own node must still have it pinned.
                kubo.call("pin/ls", arg=cid_text(record.cid), type="recursive")
            except TransientError:
                outcome.lost_content.append(record.index)
