"""Digits in three areas of three, some of whose participants attack."""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits

from fedtrail.ipfs.kubo import KuboNode
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Policy
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Plan, start_simulation

ATTACKS = {
    "NaN": lambda base, own, random: own * np.nan,
    "step × 1,000": lambda base, own, random: base + 1000 * (own - base),
    "random weights": lambda base, own, random: random.normal(size=own.shape),
    "flipped step": lambda base, own, random: base - (own - base),
    "unchanged": lambda base, own, random: base,
}
PLACES = {"in the target area": {0}, "in another area": {3}, "a whole other area": {3, 4, 5}}
ROUNDS, SEEDS = 20, (0, 1, 2)


@dataclass(frozen=True)
class Learner:
    """A participant's digits, and its attack if it has one."""

    x: np.ndarray
    y: np.ndarray
    attack: str | None = None

    def train(self, base: Tensors, seed: int) -> tuple[Tensors, None]:
        random = np.random.default_rng(seed)
        hidden, output = base["hidden"].copy(), base["output"].copy()
        for _ in range(3):
            for batch in np.array_split(random.permutation(len(self.y)), 10):
                active = np.maximum(self.x[batch] @ hidden, 0)
                logits = active @ output
                error = np.exp(logits - logits.max(axis=1, keepdims=True))
                error = error / error.sum(axis=1, keepdims=True) - np.eye(10)[self.y[batch]]
                hidden -= 0.2 / len(batch) * self.x[batch].T @ (error @ output.T * (active > 0))
                output -= 0.2 / len(batch) * active.T @ error
        model = {"hidden": hidden, "output": output}
        if self.attack:
            model = {n: ATTACKS[self.attack](base[n], own, random) for n, own in model.items()}
        return model, None

    def evaluate(self, model: Tensors, seed: int) -> float:
        logits = np.maximum(self.x @ model["hidden"], 0) @ model["output"]
        return float((logits.argmax(axis=1) == self.y).mean())


def trial(
    url: str,
    node: KuboNode,
    policy: Policy,
    attack: str | None,
    bad: set[int],
    rounds: int = ROUNDS,
) -> tuple[float, int]:
    """The final accuracy in points, and how many updates of honest members were rejected."""
    x, y = load_digits(return_X_y=True)
    random = np.random.default_rng(policy.seed)
    test, *shares = np.split(random.permutation(len(y)), range(447, len(y), 150))
    learners = [
        Learner(x[s] / 16, y[s], attack if i in bad else None) for i, s in enumerate(shares)
    ]
    plan = Plan(
        first_model={
            "hidden": random.normal(0, 0.18, (64, 32)),
            "output": random.normal(0, 0.18, (32, 10)),
        },
        areas={name: learners[3 * a : 3 * a + 3] for a, name in enumerate(("a", "b", "c"))},
        scoring=Learner(x[test] / 16, y[test]),
        rounds=rounds,
        policy=policy,
    )
    with consortium_on(url, node) as consortium:
        run_in_this_process(simulation := start_simulation(consortium, plan))
    task = simulation.task
    honest = {member for i, member in enumerate(task.terms.participants) if i not in bad}
    verdicts = (v for r in task.rounds for fusion in r.fusions for v in fusion.verdicts)
    rejected = (
        consortium.chain.ledger.records[v.record] for v in verdicts if not v.reason.accepted
    )
    return 100 * task.round.score, sum(record.author in honest for record in rejected)
