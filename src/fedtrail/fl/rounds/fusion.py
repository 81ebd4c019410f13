"""A fusion round: participants train, and servers fuse within areas and then across them."""

from functools import partial

from fedtrail.errors import InputError
from fedtrail.fl.rounds.inputs import Decision, Inputs
from fedtrail.fl.rules.registry import Rules
from fedtrail.fl.rules.stages import Accepted
from fedtrail.fl.training.trainer import Trainer
from fedtrail.protocol.bodies import Input
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import TARGET, Policy, quorum
from fedtrail.protocol.verdicts import Reason, Verdict


def contribute(
    trainer: Trainer, policy: Policy, base: Tensors, seed: int, secret: bytes
) -> tuple[Tensors, int]:
    """Train. The count of samples is public, so it is given only where the terms use it."""
    model, samples = trainer.train(base, seed)
    if policy.within_areas != "samples":
        return model, 0
    if samples is None:
        raise InputError("The terms weigh by samples, so train must return their number.")
    return model, samples


def decide(task: Task, area: int | None, base: Tensors, inputs: Inputs, rules: Rules) -> Decision:
    """Screen an area's updates or, with no area, the area models; fuse them if enough pass."""
    policy, steps = task.terms.policy, inputs.screen(rules.screening.models(base))
    if area is None:
        has_target = any(record.area == TARGET for record in steps)
        enough = has_target and len(steps) >= quorum(policy.global_quorum, len(task.terms.areas))
    else:
        enough = len(steps) >= task.terms.area_quorum(area)
    if not enough:
        return inputs.decision({}, None)
    accepted = [
        Accepted(step, r.body.samples if isinstance(r.body, Input) else 0, partial(inputs.read, r))
        for r, step in steps.items()
    ]
    fuse = rules.fusion.across_areas if area is None else rules.fusion.within_areas
    fused = fuse(base, accepted, policy)
    used = {
        record: Verdict(record.index, Reason.BOUNDED if bounded else Reason.ACCEPTED, weight)
        for record, bounded, weight in zip(steps, fused.bounded, fused.weights, strict=True)
    }
    return inputs.decision(used, fused.model)
