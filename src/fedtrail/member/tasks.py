"""The client's tasks: open, join, serve and cancel them, and take their results."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange.recalled import RecallCheck
from fedtrail.fl.training.job import Job
from fedtrail.jobs.code import code_for, explaining, planned_settings
from fedtrail.jobs.installed import installed_job
from fedtrail.member import peers
from fedtrail.member.agreement import agreement_lines
from fedtrail.member.home import Confirm, HomeClient, agreed
from fedtrail.member.starting import check_start, starting_model
from fedtrail.member.terms_file import read_terms
from fedtrail.protocol import tensors
from fedtrail.protocol.members import Role
from fedtrail.protocol.model_formats import digest_in
from fedtrail.protocol.recalls import content_of
from fedtrail.protocol.tasks import Task
from fedtrail.roles.actor import Actor
from fedtrail.roles.consent import join_task, positions_to_join
from fedtrail.roles.issuer import cancel_task, open_task
from fedtrail.roles.participant import Participant
from fedtrail.roles.positions import roles_of
from fedtrail.support.files import require_new_file, write_file

log = logging.getLogger(__name__)


class Tasks(HomeClient):
    """Tasks. `code` is FILE.py[:NAME], and `options` hold an installed job's options for `data`."""

    def open_task(
        self,
        terms: Path,
        *,
        code: str | None = None,
        data: Path | None = None,
        start: str | None = None,
        options: Sequence[object] = (),
        allow_recalled: bool = False,
    ) -> int:
        """As an issuer, freeze a task's terms and share its first model. Returns its number.

        Args:
            terms: The terms file.
            data: The issuer's own data, for a job that plans its settings from it.
            start: A safetensors file, `task:N` or a release. By default, a new model.
            allow_recalled: Start from a recalled model all the same.
        """
        with explaining(code), peers.in_swarm(self.home) as actor:
            task = open_from_file(actor, terms, code, data, start, options, allow_recalled)
        log.info("Its servers and participants now run `fedtrail task join %d`.", task.id)
        _log_commands(task, task.issuer)
        return task.id

    def join_task(
        self,
        number: int,
        *,
        small_groups: bool = False,
        allow_recalled: bool = False,
        show: Callable[[str], None] = log.info,
        confirm: Confirm = agreed,
    ) -> None:
        """Consent to a task's terms. `show` first gets them a line at a time, with the readers."""
        with peers.in_swarm(self.home) as actor:
            task = actor.ledger.task(number)
            for line in agreement_lines(actor.ledger, task, positions_to_join(actor, task)):
                show(line)
            check_start(actor, task, allow_recalled=allow_recalled)
            confirm("Join?")
            actor.chain.sync()
            join_task(actor, task, small_groups=small_groups)
        _log_commands(task, actor.member.id)

    def cancel_task(self, number: int, *, confirm: Confirm = agreed) -> None:
        """As its issuer or the operator, end a task for good."""
        with self.home.actor() as actor:
            if not (task := actor.ledger.task(number)).ended:
                confirm(f"Cancel task {number} for good?")
            cancel_task(actor, task)

    def result(
        self,
        number: int,
        out: Path,
        *,
        data: Path | None = None,
        code: str | None = None,
        options: Sequence[object] = (),
        allow_recalled: bool = False,
    ) -> None:
        """Write a task's last signed-off model or, given `data`, a participant's cluster labels."""
        with explaining(code), self.home.actor(only_reads=True) as actor:
            task = actor.ledger.task(number)
            peers.connect(self.home, actor.ledger)
            if taken := task.result if data else task.model:
                RecallCheck(actor.ledger, actor.member.id, allow=allow_recalled).model(taken)
            if data:
                _write_labels(actor, task, data, out, code, options)
            else:
                _write_model(actor, task, out)
        if not task.ended:
            log.info("Task %d is still running; this is its model so far.", number)

    def run(
        self,
        role: str,
        *,
        task: int | None = None,
        code: str | None = None,
        data: Path | None = None,
        device: str | None = None,
        options: Sequence[object] = (),
        start_log: Callable[[], None] = logging.basicConfig,
    ) -> None:
        """Serve every task that this member has joined in a role, or one `task` until it ends.

        Without `task`, each has a process of its own, which calls `start_log` first.
        """
        from fedtrail.member.serving import Service  # It brings the local services with it.

        Service(self.home, Role.parse([role]), start_log, code, data, device, options).run(task)


def open_from_file(
    actor: Actor,
    path: Path,
    code: str | None = None,
    data: Path | None = None,
    start: str | None = None,
    options: Sequence[object] = (),
    allow_recalled: bool = False,
) -> Task:
    """`Tasks.open_task`, for a member who is already at work."""
    terms = read_terms(path, actor.ledger.members)
    policy = terms.policy
    first, parent = None, None
    if start is not None:
        recalls = RecallCheck(actor.ledger, actor.member.id, allow=allow_recalled)
        first, parent = starting_model(actor, start, recalls)
    if first is None or code or installed_job(policy.job):
        own = code_for(policy, code, options)
        policy = structs.replace(policy, settings=planned_settings(own, data, policy.settings))
        terms = replace(terms, clustering=own.clusters)
        if first is None:
            first = own.first_model(policy.settings, policy.seed)
        elif isinstance(own, Job):
            layouts = map(tensors.layout_of, (first, own.first_model(policy.settings, 0)))
            if difference := tensors.first_difference(*layouts):
                raise InputError(
                    "The --from model does not fit the job: {} is {} in it, and {} in the job's. "
                    "Check the model, the code and the settings.".format(*difference)
                )
    parents = (parent.index,) if parent else ()
    source = parent and content_of(actor.ledger, parent)
    is_same = bool(source and source.digest == digest_in(source.domain, first))
    terms = replace(terms, policy=structs.replace(policy, parents=parents, same_as_parent=is_same))
    opened = open_task(actor, terms, first)
    for task in actor.ledger.tasks.values():
        if task is not opened and not task.ended and task.terms == opened.terms:
            log.warning(
                "Task %d has the same terms. If one is enough, run `fedtrail task cancel %d`.",
                task.id,
                opened.id,
            )
    return opened


def _write_model(actor: Actor, task: Task, out: Path) -> None:
    """Write the last global model that was signed off."""
    if out.suffix.lower() == ".csv":
        labels = ", or add --data to label your own tracks" if task.terms.clustering else ""
        raise InputError(f"A model is not a CSV file. Name a .safetensors file{labels}.")
    if task.model is None:
        raise FedtrailError(
            f"Task {task.id} has no model{'' if task.ended else ' yet'}: no round was signed off. "
            f"`fedtrail task status {task.id}` says why."
        )
    write_file(out, tensors.dump(actor.reader.tensors(task.model)), overwrite=False)


def _write_labels(
    actor: Actor, task: Task, data: Path, out: Path, code: str | None, options: Sequence[object]
) -> None:
    """Label a participant's own items with a task's medoids."""
    import polars as pl

    from fedtrail.support.tables import write_csv

    policy = task.terms.policy
    if not task.terms.clustering:
        raise InputError(f"Task {task.id} has no clustering, so no labels. Leave out --data.")
    if actor.member.id not in task.terms.participants:
        raise InputError(
            f"Only task {task.id}'s participants hold the secret that labelling needs."
        )
    if out.suffix.lower() == ".safetensors":
        raise InputError("Labels are a CSV file. Name one, or leave out --data for the model.")
    plugin = None if code else installed_job(policy.job)
    trainer = code_for(policy, code, options).work(data, policy.settings, "cpu")
    labels = Participant(actor, trainer).labels(task)
    if plugin and plugin.write_labels:
        plugin.write_labels(trainer, labels, out, data)
    else:
        require_new_file(out)
        write_csv(out, pl.DataFrame({"cluster": labels}).with_row_index("item"))


def _log_commands(task: Task, member: int) -> None:
    own = ("" if installed_job(task.terms.policy.job) else "--code FILE.py ") + "--data PATH"
    options = {Role.PARTICIPANT: f" {own}", Role.ISSUER: f" [{own}]"}
    auditor = Role.AUDITOR if member in task.terms.policy.auditors else Role(0)
    log.info("Keep these running until the task ends:")
    for role in roles_of(task, member, joined=True) | auditor:
        log.info("  fedtrail run %s --task %d%s", role.labels[0], task.id, options.get(role, ""))
