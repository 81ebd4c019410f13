"""The issuer: opens a task, and recomputes each global fusion before it signs it off."""

import logging
from dataclasses import dataclass, replace

import msgspec
from msgspec import structs

from fedtrail.errors import FedtrailError, InputError
from fedtrail.fl import review
from fedtrail.fl.training.seeding import seed_for
from fedtrail.fl.training.trainer import Trainer, lent
from fedtrail.protocol import tensors
from fedtrail.protocol.bodies import Input, Opening, Review
from fedtrail.protocol.kinds import Kind, Purpose
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Phase, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.terms import Terms, read_policy, score_units
from fedtrail.protocol.v2.content import hashed, require_storable
from fedtrail.protocol.verdicts import Rejected
from fedtrail.protocol.violations import Violation
from fedtrail.roles.actor import Actor
from fedtrail.roles.servers import FETCH_THREADS

_ISSUER_POSITION = 2**32 - 1
# What PyTorch's and Keras's normalisation layers call the variance that they keep.
_VARIANCES = ("running_var", "moving_variance")


def open_task(actor: Actor, terms: Terms, first_model: Tensors) -> Task:
    """Freeze the terms, and share the first model with the task's members.

    If the same call was cut short between the two, this finishes its task.
    """
    _require_roles(actor, terms)
    actor.chain.require_time(terms.deadlines)
    if not any(map(tensors.is_float, first_model.values())):
        raise InputError("The model has no floating-point tensor, so there is nothing to train.")
    require_storable(first_model)
    (terms := _completed(terms, first_model)).require_usable()
    model = hashed(first_model)
    task = _opened(actor, model.digest, terms)
    channel = actor.channel(task, Purpose.GLOBAL_MODELS)
    try:
        if not task.first_model:
            statement = actor.in_round(Kind.FIRST_MODEL, task, body=Input(0, 0))
            actor.send(actor.seal_tensors(statement, model, channel)[0])
    except Violation:
        if not task.first_model:  # Else the same command, run twice at once, has just sent it.
            raise
    return task


def _completed(terms: Terms, model: Tensors) -> Terms:
    """The terms, with what follows from them and from the model."""
    policy = terms.policy
    for name in policy.non_negative:
        if name not in model or (model[name] < 0).any():
            raise InputError(
                f"The terms list {name!r} as non_negative, and the first model has no such tensor, "
                "or one with a negative value."
            )
    variances = (n for n in model if n.endswith(_VARIANCES) and not (model[n] < 0).any())
    policy = structs.replace(policy, non_negative=tuple(sorted({*policy.non_negative, *variances})))
    return replace(terms, policy=policy, together=policy.caps_samples)


def _opened(actor: Actor, digest: bytes, terms: Terms) -> Task:
    parents = tuple(actor.ledger.records[index].struct_hash for index in terms.policy.parents)
    # As it will read back, with lists where the settings have tuples.
    terms = replace(terms, policy=read_policy(msgspec.json.encode(terms.policy))[0])
    body = Opening(terms, None, parents)
    while True:
        tasks, own = actor.chain.sync().tasks, (actor.member.id, digest, terms)
        for task in tasks.values():
            unfinished = not (task.ended or task.first_model) and actor.chain.now() < task.deadline
            if unfinished and (task.issuer, task.opening.digest, task.terms) == own:
                return task
        statement = actor.statement(Kind.OPEN, task=len(tasks) + 1, digest=digest, body=body)
        try:
            return tasks[actor.send(statement).task]
        except Violation as violation:
            if violation.rule != "wrong_task":  # Else another issuer took the number.
                raise
            if len(tasks) < statement.task:
                actor.chain.wait()


def cancel_task(actor: Actor, task: Task) -> None:
    """End a task, as its issuer or the operator. Safe to repeat."""
    if actor.member.id not in (task.issuer, task.members.operator):
        issuer = task.members.name(task.issuer)
        raise FedtrailError(
            f"Only its issuer, {issuer}, or the operator can cancel task {task.id}."
        )
    if task.phase is not Phase.CANCELLED:
        actor.send(actor.statement(Kind.CANCEL, task=task.id, context=task.opening.struct_hash))


@dataclass
class Issuer:
    """Reviews its own tasks, with a score if it has data."""

    actor: Actor
    trainer: Trainer | None = None

    def step(self, task: Task) -> bool:
        """Do the next thing owed to the task, if there is one."""
        actor = self.actor
        if task.ended or task.issuer != actor.member.id:
            return False
        if actor.refresh_channel(task, Purpose.GLOBAL_MODELS):
            return True
        if task.phase is not Phase.SIGNING_OFF or actor.chain.now() > task.deadline:
            return False
        result = task.round.result
        assert result is not None
        content = self._confirmed(task, result)
        if isinstance(content, str):
            record = actor.send(
                actor.in_round(Kind.DISPUTE, task, digest=result.digest, body=Review(None))
            )
            actor.report(record, f"disputed the {result.kind.label}: {content}", logging.WARNING)
            return True
        score = None
        if self.trainer and task.round.type.trains:
            seed = seed_for(task.terms.policy.seed, result.round, _ISSUER_POSITION)
            score = self.trainer.evaluate(lent(content, self.trainer), seed)
        body = Review(None if score is None else score_units(score))
        record = actor.send(actor.in_round(Kind.SIGN_OFF, task, digest=result.digest, body=body))
        if result.kind is Kind.GLOBAL_MODEL:
            actor.reader.hold(result, content)
        scored = "" if score is None else f", with a score of {score:.4f}"
        actor.report(record, f"recomputed the {result.kind.label} and signed it off{scored}")
        return True

    def _confirmed(self, task: Task, result: Record) -> Tensors | str:
        """The result's content if it is right, or else what is wrong with it."""
        actor = self.actor
        base = actor.base_to_judge_by(task)
        faults = review.public_faults(actor.ledger, result)
        if faults := faults or review.recompute(actor.reader, result, base, FETCH_THREADS)[0]:
            return faults[0].message
        try:
            return actor.reader.tensors(result, base)  # The participants will need this very copy.
        except Rejected as rejection:
            return str(rejection)


def _require_roles(actor: Actor, terms: Terms) -> None:
    members = actor.chain.sync().members
    needs = [(actor.member.id, Role.ISSUER), (terms.global_server, Role.GLOBAL_SERVER)]
    needs += [(area.server, Role.AREA_SERVER) for area in terms.areas]
    needs += [(member, Role.PARTICIPANT) for member in terms.participants]
    needs += [(member, Role.AUDITOR) for member in terms.policy.auditors]
    for number, role in needs:
        member = members.find(number)
        if role not in member.roles or members.is_revoked(number):
            raise InputError(
                f"The terms need {member.name} as {role.labels[0]}, but that member is revoked or "
                "lacks the role. `fedtrail member list` shows who can serve."
            )
