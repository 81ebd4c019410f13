"""Opening a task from a terms file, and taking its result."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from fedtrail.consortium.starting import starting_model
from fedtrail.consortium.terms_file import read_terms
from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange.recalled import RecallCheck
from fedtrail.files import write_file
from fedtrail.jobs.code import BUILT_IN, TorchCode, code_for
from fedtrail.protocol import tensors
from fedtrail.protocol.tasks import Task
from fedtrail.roles.actor import Actor
from fedtrail.roles.issuer import open_task
from fedtrail.roles.participant import Participant
from fedtrail.trajectories.options import ReadOptions

log = logging.getLogger(__name__)


def open_from_file(
    actor: Actor,
    path: Path,
    *,
    code: str | None = None,
    data: Path | None = None,
    start: str | None = None,
    options: ReadOptions | None = None,
    allow_recalled: bool = False,
) -> Task:
    """Open a task. Its first model is `start` (a file, `task:N` or a release), or a new one."""
    terms = read_terms(path, actor.ledger.members)
    policy = terms.policy
    first, parent = None, None
    if start is not None:
        recalls = RecallCheck(actor.ledger, actor.member.id, allow=allow_recalled)
        first, parent = starting_model(actor, start, recalls)
    if first is None or code or policy.job in BUILT_IN:
        own = code_for(policy, code, options)
        policy = structs.replace(policy, settings=own.plan(data, policy.settings))
        terms = replace(terms, clustering=own.clusters)
        if first is None:
            first = own.first_model(policy.settings, policy.seed)
        elif isinstance(own, TorchCode):
            own.require_fit(first, policy.settings)
    parents = (parent.index,) if parent else ()
    terms = replace(terms, policy=structs.replace(policy, parents=parents))
    opened = open_task(actor, terms, first)
    for task in actor.ledger.tasks.values():
        if task is not opened and not task.ended and task.terms == opened.terms:
            log.warning(
                "Task %d has the same terms. If one is enough, run `fedtrail task cancel %d`.",
                task.id,
                opened.id,
            )
    return opened


def write_model(actor: Actor, task: Task, out: Path, *, allow_recalled: bool = False) -> None:
    """Write the last global model that was signed off."""
    if out.suffix.lower() == ".csv":
        labels = ", or add --data to label your own tracks" if task.terms.clustering else ""
        raise InputError(f"A model is not a CSV file. Name a .safetensors file{labels}.")
    if task.model is None:
        raise FedtrailError(
            f"Task {task.id} has no model{'' if task.ended else ' yet'}: no round was signed off. "
            f"`fedtrail task status {task.id}` says why."
        )
    RecallCheck(actor.ledger, actor.member.id, allow=allow_recalled).model(task.model)
    write_file(out, tensors.dump(actor.reader.tensors(task.model)), overwrite=False)


def write_labels(
    actor: Actor,
    task: Task,
    data: Path,
    out: Path,
    code: str | None = None,
    options: ReadOptions | None = None,
    *,
    allow_recalled: bool = False,
) -> None:
    """Label a participant's own tracks, or its own code's items, with a task's medoids."""
    import polars as pl

    from fedtrail import clustering
    from fedtrail.trajectories.export import check_output, write_csv

    policy = task.terms.policy
    if not task.terms.clustering:
        raise InputError(f"Task {task.id} has no clustering, so no labels. Leave out --data.")
    if actor.member.id not in task.terms.participants:
        raise InputError(
            f"Only task {task.id}'s participants hold the secret that labelling needs."
        )
    if out.suffix.lower() == ".safetensors":
        raise InputError("Labels are a CSV file. Name one, or leave out --data for the model.")
    check_output(out, data)
    if task.result:
        RecallCheck(actor.ledger, actor.member.id, allow=allow_recalled).model(task.result)
    work: Any = code_for(policy, code, options).work(data, policy.settings, "cpu")
    labels = Participant(actor, work).labels(task)
    items = pl.DataFrame({"cluster": labels}).with_row_index("item")
    write_csv(out, items if code else clustering.labels_table(work.data.tracks, labels))
