"""A fusion round: participants train, and servers fuse within areas and then across them.

Whatever the task's rules, this file holds two of the terms: no tensor that they list as
non-negative is ever negative, and no claim of samples counts for more than the cap.
"""

import math
from collections.abc import Collection
from functools import partial

import numpy as np

from fedtrail.errors import InputError
from fedtrail.fl.rounds.inputs import Decision, Inputs
from fedtrail.fl.rules.registry import Rules
from fedtrail.fl.rules.stages import Accepted, StepSize
from fedtrail.fl.training.trainer import Trainer, lent
from fedtrail.protocol.bodies import Input
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import SAMPLE_CAP, TARGET, Policy, quorum
from fedtrail.protocol.verdicts import Reason, Rejected, Verdict


def contribute(
    trainer: Trainer, policy: Policy, base: Tensors, seed: int, secret: bytes
) -> tuple[Tensors, int]:
    """Train. The count of samples is public, so it is given only where the terms use it."""
    model, samples = trainer.train(lent(base, trainer), seed)
    if policy.within_areas != "samples":
        return model, 0
    if samples is None:
        raise InputError("The terms weigh by samples, so train must return their number.")
    return model, samples


def decide(
    task: Task, round_: Round, area: int | None, base: Tensors, inputs: Inputs, rules: Rules
) -> Decision:
    """Screen an area's updates or, with no area, the area models; fuse them if enough pass."""
    policy, screen_model = task.terms.policy, rules.screening.models(base)
    signed = sorted(base.keys() & set(policy.non_negative))

    def screen(record: Record, model: Tensors) -> StepSize:
        step = screen_model(record, model)
        if negative := _first_negative(model, signed):
            raise Rejected(Reason.NEGATIVE, record, negative)
        return step

    steps = inputs.screen(screen)
    if area is None:
        lacks_target = policy.has_target and not any(record.area == TARGET for record in steps)
        needed = math.inf if lacks_target else quorum(policy.global_quorum, len(task.terms.areas))
    else:
        needed = quorum(policy.area_quorum, round_.sizes[area])
    if len(steps) < needed:
        return inputs.decision({}, None, base)
    cap = sample_cap(task, round_)
    names = sorted({name for step in steps.values() for name in step.names})
    accepted = [
        Accepted(
            StepSize(step.length, names),
            read=partial(inputs.read, record),
            **_standing(task, round_, record, cap),
        )
        for record, step in steps.items()
    ]
    fuse = rules.fusion.across_areas if area is None else rules.fusion.within_areas
    fused = fuse(base, accepted, policy)
    used = {
        record: Verdict(
            record.index,
            Reason.BOUNDED if bounded else Reason.ACCEPTED,
            weight,
            capped=isinstance(record.body, Input) and record.body.samples > cap,
        )
        for record, bounded, weight in zip(steps, fused.bounded, fused.weights, strict=True)
    }
    return inputs.decision(used, _without_negatives(fused.model, signed), base)


def sample_cap(task: Task, round_: Round) -> float:
    """The most samples that count for one update: a multiple of the round's lower median claim.

    It needs every area's claims, and so applies only where the terms say `together`.
    """
    if not (task.terms.together and task.terms.policy.caps_samples):
        return math.inf
    # A chain whose clock steps back can take an update after another area's model.
    end = min((model.index for model in round_.area_models.values()), default=math.inf)
    updates = (r for listed in round_.inputs for r in listed.values() if r.index < end)
    claims = sorted(max(1, update.body_as(Input).samples) for update in updates)
    return SAMPLE_CAP * claims[(len(claims) - 1) // 2] if claims else math.inf


def _standing(task: Task, round_: Round, record: Record, cap: float) -> dict[str, int]:
    """The participants and the samples behind an update or, by its verdicts, an area model."""
    if isinstance(record.body, Input):
        return {"samples": int(min(record.body.samples, cap))}
    judged = zip(task.inputs_of(round_, record.area), record.verdicts, strict=True)
    used = {update: verdict for update, verdict in judged if verdict.reason.accepted}
    return {
        "samples": sum(int(min(max(1, update.body_as(Input).samples), cap)) for update in used),
        "participants": max(1, len(used)),
        "cut": sum(verdict.reason is Reason.BOUNDED for verdict in used.values()),
    }


def _first_negative(model: Tensors, names: Collection[str]) -> str | None:
    return next((name for name in names if np.any(model[name] < 0)), None)


def _without_negatives(model: Tensors, names: Collection[str]) -> Tensors:
    """Rounding, or a rule that is no mean, can take a value below 0. It becomes 0."""
    mended = {
        name: np.where(model[name] < 0, np.zeros_like(model[name]), model[name])
        for name in names
        if np.any(model[name] < 0)
    }
    return {**model, **mended} if mended else model
