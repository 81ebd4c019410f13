"""Digits in three areas of three, some of whose participants attack.

Besides its weights, the network has the buffers that real ones have: a running variance, the
positions of its inputs, and a count of epochs.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits

from fedtrail.ipfs.kubo import KuboNode
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Policy
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Plan, start_simulation
from tests.toy import audited

WEIGHTS = ("hidden", "output")


def scaled(factor):
    return lambda base, own, _: own | {n: base[n] + factor * (own[n] - base[n]) for n in WEIGHTS}


def lowers_a_variance(base, own, random):
    """Spends an honest step's length on one value."""
    length = np.sqrt(sum(np.sum((own[n] - base[n]) ** 2) for n in WEIGHTS))
    return base | {"running_var": base["running_var"] - length * np.eye(64)[0]}


ATTACKS = {
    "NaN": scaled(np.nan),
    "step × 1,000": scaled(1000),
    "random weights": lambda _, own, r: own | {n: r.normal(size=own[n].shape) for n in WEIGHTS},
    "flipped step": scaled(-1),
    "unchanged": lambda base, own, _: base,
    "lowered variance": lowers_a_variance,
    "only counts epochs": lambda base, own, _: base | {"epochs": own["epochs"]},
    "−10⁹ in an integer": lambda _, own, r: own | {"position_ids": own["position_ids"] - 10**9},
    "step × 10⁻⁶": scaled(1e-6),
    "copies the target": lambda _, own, r: own,  # It trains on the target's data.
    "claims 2³² − 1 samples": lambda _, own, r: own,
}
PLACES = {"in the first area": {0}, "in another area": {3}, "a whole other area": {3, 4, 5}}
ROUNDS, SEEDS = 20, (0, 1, 2)


@dataclass(frozen=True)
class Learner:
    """A participant's digits, and its attack if it has one."""

    x: np.ndarray
    y: np.ndarray
    attack: str | None = None

    def train(self, base: Tensors, seed: int) -> tuple[Tensors, int]:
        random, x = np.random.default_rng(seed), self._inputs(base)
        hidden, output = base["hidden"].copy(), base["output"].copy()
        for _ in range(3):
            for batch in np.array_split(random.permutation(len(self.y)), 10):
                active = np.maximum(x[batch] @ hidden, 0)
                logits = active @ output
                error = np.exp(logits - logits.max(axis=1, keepdims=True))
                error = error / error.sum(axis=1, keepdims=True) - np.eye(10)[self.y[batch]]
                hidden -= 0.2 / len(batch) * x[batch].T @ (error @ output.T * (active > 0))
                output -= 0.2 / len(batch) * active.T @ error
        model = base | {"hidden": hidden, "output": output, "epochs": base["epochs"] + 3}
        model["running_var"] = 0.5 * base["running_var"] + 0.5 * self.x.var(axis=0)
        if self.attack:
            model = ATTACKS[self.attack](base, model, random)
        return model, 2**32 - 1 if self.attack == "claims 2³² − 1 samples" else len(self.y)

    def evaluate(self, model: Tensors, seed: int) -> float:
        logits = np.maximum(self._inputs(model) @ model["hidden"], 0) @ model["output"]
        right = (logits.argmax(axis=1) == self.y) & np.isfinite(logits).all(axis=1)
        return float(right.mean())

    def _inputs(self, model):
        # The first pixel is always 0, so a negative variance there makes every output NaN.
        scale = 1 + np.sqrt(model["running_var"])
        return (self.x / scale).take(model["position_ids"], axis=1, mode="clip")


class Outcome(NamedTuple):
    points: float  # The final accuracy.
    honest_rejected: int  # Updates.
    is_named: bool  # Whether the audit's notes name each attacker.


def trial(
    url: str,
    node: KuboNode,
    policy: Policy,
    attack: str | None,
    bad: set[int],
    rounds: int = ROUNDS,
) -> Outcome:
    x, y = load_digits(return_X_y=True)
    random = np.random.default_rng(policy.seed)
    test, *shares = np.split(random.permutation(len(y)), range(447, len(y), 150))
    learners = [Learner(x[share] / 16, y[share]) for share in shares]
    for i in bad:
        learners[i] = replace(
            learners[i % 3 if attack == "copies the target" else i], attack=attack
        )
    plan = Plan(
        first_model={
            "hidden": random.normal(0, 0.18, (64, 32)),
            "output": random.normal(0, 0.18, (32, 10)),
            "running_var": np.full(64, 0.1),
            "position_ids": np.arange(64),
            "epochs": np.array(0),
        },
        areas={name: learners[3 * a : 3 * a + 3] for a, name in enumerate(("a", "b", "c"))},
        scoring=Learner(x[test] / 16, y[test]),
        rounds=rounds,
        policy=policy,
    )
    with consortium_on(url, node) as consortium:
        run_in_this_process(simulation := start_simulation(consortium, plan))
        audit = audited(simulation)
    assert audit.verdict == "pass"
    names = [role.actor.member.name for role in simulation.participants]
    attackers = {names[i] for i in bad}
    rejected = [note.author for note in audit.notes if note.rule == "rejected"]
    named = {note.author for note in audit.notes}
    honest_rejected = sum(name in names and name not in attackers for name in rejected)
    score = simulation.task.rounds[simulation.task.model.round - 1].score
    return Outcome(100 * score, honest_rejected, attackers <= named)
