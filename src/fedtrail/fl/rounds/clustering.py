"""A clustering round: participants send means of groups, and the global server finds medoids."""

from collections import Counter

import numpy as np

from fedtrail.fl.rounds.inputs import Decision, Inputs
from fedtrail.fl.rules.registry import Rules
from fedtrail.fl.training.trainer import Trainer, lent
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Policy, quorum
from fedtrail.protocol.verdicts import Reason, Rejected, Verdict


def contribute(
    trainer: Trainer, policy: Policy, base: Tensors, seed: int, secret: bytes
) -> tuple[Tensors, int]:
    """Summarise the member's data with the trained model, under the participants' secret."""
    return trainer.summarise(lent(base, trainer), secret, policy.min_group), 0


def decide(
    task: Task, round_: Round, area: int | None, base: Tensors, inputs: Inputs, rules: Rules
) -> Decision:
    """Screen every participant's group means, and cluster them if enough pass."""
    policy, size = task.terms.policy, sum(round_.sizes)
    widths = inputs.screen(lambda r, means: rules.screening.means(r, means, policy.min_group, size))
    # The most common width wins, and of equally common ones the first in the terms.
    for common, _ in Counter(widths.values()).most_common(1):
        odd = (record for record, width in widths.items() if width != common)
        inputs.rejected |= {record: Rejected(Reason.WRONG_LAYOUT, record) for record in odd}
    contents = {record: inputs.read(record) for record in widths if record not in inputs.rejected}
    counts = {record: int(content["sizes"].sum()) for record, content in contents.items()}
    if len(contents) < quorum(policy.area_quorum, size) or not (total := sum(counts.values())):
        return inputs.decision({}, None, {})
    means, sizes = (np.concatenate([c[n] for c in contents.values()]) for n in ("means", "sizes"))
    used = {r: Verdict(r.index, Reason.ACCEPTED, count / total) for r, count in counts.items()}
    chosen = rules.medoids.choose(means, sizes, policy.k, policy.seed)
    return inputs.decision(used, {"medoids": means[chosen]}, {})
