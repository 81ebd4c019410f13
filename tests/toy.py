"""A tiny task without torch, for tests of the platform."""

from dataclasses import dataclass

import numpy as np

from fedtrail.audit.evidence import Evidence
from fedtrail.protocol.terms import Policy
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Plan, start_simulation


@dataclass(frozen=True)
class Seeker:
    """Moves the model halfway to its own goal. Its groups lie around that goal."""

    goal: float

    def train(self, base, seed):
        noise = np.random.default_rng(seed).normal(0, 0.01, base["w"].shape)
        w = base["w"] + (self.goal - base["w"]) / 2 + noise
        return {"w": w.astype(np.float32), "steps": base["steps"] + 1}, 10

    def evaluate(self, model, seed):
        return -float(np.abs(model["w"] - self.goal).mean())

    def summarise(self, model, secret, min_group):
        means = 1000 * self.goal + np.arange(12).reshape(3, 4)
        return {"means": means.astype(np.int16), "sizes": np.full(3, min_group)}

    def label(self, model, secret, medoids):
        return np.abs(medoids[:, 0] - 1000 * self.goal).argmin(keepdims=True)


def toy_plan(sizes=(2, 2, 2), rounds=2, parameters=16, policy=None, **terms):
    """Areas north, south, east… whose participants have goals from 1 to 1.9."""
    names = ["north", "south", "east", "west", *map("area{}".format, range(4, len(sizes)))]
    areas = {
        names[a]: [Seeker(1 + a % 4 / 4 + p % 4 / 20) for p in range(size)]
        for a, size in enumerate(sizes)
    }
    first = {"w": np.zeros(parameters, np.float32), "steps": np.array(0)}
    fields = {"first_model": first, "areas": areas, "scoring": Seeker(1.0), "rounds": rounds}
    return Plan(**fields | terms, policy=policy or Policy())


def played(consortium, **options):
    """The simulation of a toy task that has ended."""
    simulation = start_simulation(consortium, toy_plan(**options))
    run_in_this_process(simulation)
    return simulation


def audited(simulation):
    """The audit of a simulation's task on its live ledger, with the auditor's key."""
    auditor = simulation.auditor
    evidence = Evidence(auditor.chain.sync(), auditor.reader.fetch, [simulation.task.opening])
    return evidence.audit(auditor.ledger.checkpoint, auditor.keys)
