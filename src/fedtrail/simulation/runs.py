"""Simulating a plan into a run folder."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fedtrail.audit import Audit
from fedtrail.audit.bundle import write_bundle
from fedtrail.chain.client import Chain
from fedtrail.console.explorer import write_run_report
from fedtrail.errors import FedtrailError, InputError
from fedtrail.lineage.steps import Steps, area_weights, steps_of
from fedtrail.member.auditing import audit
from fedtrail.member.keystore import save_key
from fedtrail.protocol import tensors
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.roles.actor import Actor
from fedtrail.roles.issuer import cancel_task
from fedtrail.simulation import folders
from fedtrail.simulation.deployment import LocalConsortium, throwaway_consortium
from fedtrail.simulation.disk_space import require_disk_space
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import Plan, Simulation, start_simulation
from fedtrail.simulation.processes import run_in_processes
from fedtrail.simulation.progress import describe
from fedtrail.support.files import write_file

log = logging.getLogger(__name__)


@dataclass
class WrittenRun:
    """A finished task whose services still run, and whose report is not written yet."""

    folder: Path
    simulation: Simulation
    model: Tensors
    audit: Audit
    sections: list[Markup] = field(default_factory=list)  # For the report; they draw tracks.
    lead: str = ""


@dataclass(frozen=True)
class FinishedRun:
    """A simulation that has ended, and its run folder."""

    folder: Path
    task: Task = field(repr=False)

    @property
    def status(self) -> str:
        """`reached` or `exhausted`."""
        return self.task.phase.label

    @property
    def scores(self) -> list[float | None]:
        """One a round; None without `evaluate`, or if the round was void."""
        return [round_.score for round_ in self.task.rounds]

    def audit(self, executor: Executor | None = None) -> Audit:
        """Recompute the run from the bundle in its folder, with no chain or Kubo."""
        return audit_run(self.folder, executor)


@contextmanager
def run_plan(
    plan: Plan,
    out: str | os.PathLike[str],
    *,
    processes: bool = False,
    executor: Executor | None = None,
    alter_roles: Callable[[Simulation], None] = lambda simulation: None,
) -> Iterator[WrittenRun]:
    """Run the plan into `out`, and let the block add to the run.

    Once a round is signed off, an error or Ctrl-C still leaves the run so far in `out`.
    """
    if processes and executor:
        raise InputError("Give either processes=True or an executor, not both.")
    with folders.reserved(Path(out).expanduser()) as folder, ExitStack() as stack:
        require_disk_space(plan, folder)
        consortium = stack.enter_context(throwaway_consortium())
        simulation = start_simulation(consortium, plan)
        alter_roles(simulation)
        writer = _Writer(folder, simulation)
        try:
            if processes:
                run_in_processes(consortium, simulation)
            else:
                run_in_this_process(simulation, executor)
            _require_result(simulation.task)
            run = writer.write(simulation.auditor, executor)
            yield run
            writer.write_report(run)
        except BaseException as error:
            _keep_signed_off_rounds(writer, consortium, error)
            raise


def audit_run(folder: Path, executor: Executor | None = None) -> Audit:
    """Audit a run folder's bundle with its own checkpoint and key."""
    trust, key = folder / folders.CHECKPOINT, folder / folders.AUDITOR_KEY
    return audit(folder / folders.BUNDLE, trust=trust, keys=[key], executor=executor)


def _require_result(task: Task) -> None:
    clustering = task.terms.clustering
    too_few = f"Each participant needs {task.terms.policy.min_group} vehicles or more."
    if task.terms.round_types[-1] not in task.results:
        raise FedtrailError(
            f"The task ended with no result. Its last round: {describe(task, task.round)}. "
            + (too_few if clustering else "Training must change the model and keep it finite.")
        )


@dataclass
class _Writer:
    """Writes a run's files, the model first. A second try adds those that are still lacking."""

    out: Path
    simulation: Simulation
    folder: Path | None = None

    def write(self, auditor: Actor, executor: Executor | None = None) -> WrittenRun:
        """Write all but the report, from the auditor's view of the chain."""
        ledger, reader = auditor.ledger, auditor.reader
        task = ledger.task(self.simulation.task.id)
        assert task.model is not None
        # The issuer holds an unfinished round's base in memory, which outlasts the Kubo node.
        held = task.round.base == task.model
        model = self.simulation.issuer.actor.base(task) if held else reader.tensors(task.model)
        folder = self.folder = self.folder or folders.claim(self.out)
        if not (path := folder / folders.MODEL).exists():
            write_file(path, tensors.dump(model), overwrite=False)
        if not (path := folder / folders.AUDITOR_KEY).exists():
            save_key(path, auditor.key, password="")
        if not (path := folder / folders.CHECKPOINT).exists():
            write_file(path, f"{ledger.checkpoint}\n".encode(), overwrite=False)
        if not (path := folder / folders.BUNDLE).exists():
            write_bundle(path, ledger, [task.opening], reader.fetch)
        outcome = audit_run(folder, executor)
        if not (path := folder / folders.SUMMARY).exists():
            write_file(path, json.dumps(summary(task, outcome), indent=2).encode(), overwrite=False)
        return WrittenRun(folder, self.simulation, model, outcome)

    def write_report(self, run: WrittenRun) -> None:
        if not (path := run.folder / folders.REPORT).exists():
            write_run_report(path, run.audit, run.sections, lead=run.lead)


def _keep_signed_off_rounds(
    writer: _Writer, consortium: LocalConsortium, error: BaseException
) -> None:
    """Cancel the task if it still runs, write what can be written, and say where it is."""
    simulation, auditor = writer.simulation, writer.simulation.auditor
    # Ctrl-C may have left the roles' ledger halfway through a record, so it is read again.
    with closing(Chain(consortium.chain.deployment)) as chain:
        with suppress(Exception):  # The chain's node may be what failed.
            task = chain.sync().task(simulation.task.id)
            auditor = Actor(chain, consortium.kubo, auditor.keys)
            if task.model and not task.ended:
                cancel_task(Actor(chain, consortium.kubo, simulation.issuer.actor.keys), task)
        if (model := auditor.ledger.task(simulation.task.id).model) is None:
            return
        with suppress(OSError):  # The terminal may have closed.
            log.warning("Saving the rounds that were signed off. Ctrl-C gives them up.")
        try:
            writer.write_report(writer.write(auditor))
        except Exception as second:  # The first error is the one to raise.
            log.warning("Not all of the run's files could be written: %s", second)
    if writer.folder and (writer.folder / folders.MODEL).exists():
        kept = f"The run up to round {model.round} is kept in {writer.folder}."
        error.add_note(kept)
        log.warning("%s", kept)


def summary(task: Task, outcome: Audit) -> dict[str, Any]:
    """The content of summary.json."""
    steps = steps_of(outcome.ledger)
    return {
        "format": 1,
        "job": task.terms.policy.job,
        "status": task.phase.label,
        "model": task.base_digest.hex(),
        "checkpoint": str(outcome.ledger.checkpoint),
        "audit": outcome.verdict,
        "areas": list(task.terms.policy.area_names),
        "rounds": [_round_summary(steps, task, round_) for round_ in task.rounds],
    }


def _round_summary(steps: Steps, task: Task, round_: Round) -> dict[str, Any]:
    weights = dict(
        zip(task.terms.policy.area_names, area_weights(steps, task, round_), strict=True)
    )
    return {
        "round": round_.number,
        "outcome": round_.outcome,
        "score": round_.score,
        "weights": weights,
        "seconds": (round_.closed_by or round_.opened_by).time - round_.opened_by.time,
    }
