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

from fedtrail.audit import Audit, audit
from fedtrail.audit.bundle import write_bundle
from fedtrail.audit.tracing.steps import Steps, area_weights, steps_of
from fedtrail.chain.client import Chain
from fedtrail.errors import FedtrailError, InputError
from fedtrail.files import write_file
from fedtrail.keystore import save_key
from fedtrail.protocol import tensors
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.report.run import write_run_report
from fedtrail.roles.actor import Actor
from fedtrail.roles.issuer import cancel_task
from fedtrail.simulation import folders
from fedtrail.simulation.cast import Cast, Plan, gather
from fedtrail.simulation.consortium import Consortium, throwaway_consortium
from fedtrail.simulation.play import play
from fedtrail.simulation.processes import play_apart
from fedtrail.simulation.progress import describe
from fedtrail.simulation.room import require_room

log = logging.getLogger(__name__)


@dataclass
class Draft:
    """A finished task whose services still run, and whose report is not written yet."""

    folder: Path
    cast: Cast
    model: Tensors
    audit: Audit
    sections: list[Markup] = field(default_factory=list)  # For the report; they draw tracks.
    lead: str = ""


@dataclass(frozen=True)
class Finished:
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
def simulated(
    plan: Plan,
    out: str | os.PathLike[str],
    *,
    processes: bool = False,
    executor: Executor | None = None,
    recast: Callable[[Cast], None] = lambda cast: None,
) -> Iterator[Draft]:
    """Play the plan into `out`, and let the block add to the run.

    Once a round is signed off, an error or Ctrl-C still leaves the run so far in `out`.
    """
    if processes and executor:
        raise InputError("Give either processes=True or an executor, not both.")
    with folders.reserved(Path(out).expanduser()) as folder, ExitStack() as stack:
        require_room(plan, folder)
        consortium = stack.enter_context(throwaway_consortium())
        cast = gather(consortium, plan)
        recast(cast)
        writer = _Writer(folder, cast)
        try:
            if processes:
                play_apart(consortium, cast)
            else:
                play(cast, executor)
            _require_result(cast.task)
            draft = writer.write(cast.auditor, executor)
            yield draft
            writer.write_report(draft)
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
    cast: Cast
    folder: Path | None = None

    def write(self, auditor: Actor, executor: Executor | None = None) -> Draft:
        """Write all but the report, from the auditor's view of the chain."""
        ledger, reader = auditor.ledger, auditor.reader
        task = ledger.task(self.cast.task.id)
        assert task.model is not None
        # The issuer holds an unfinished round's base in memory, which outlasts the Kubo node.
        held = task.round.base == task.model
        model = self.cast.issuer.actor.base(task) if held else reader.tensors(task.model)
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
        return Draft(folder, self.cast, model, outcome)

    def write_report(self, draft: Draft) -> None:
        if not (path := draft.folder / folders.REPORT).exists():
            write_run_report(path, draft.audit, draft.sections, lead=draft.lead)


def _keep_signed_off_rounds(writer: _Writer, consortium: Consortium, error: BaseException) -> None:
    """Cancel the task if it still runs, write what can be written, and say where it is."""
    cast, auditor = writer.cast, writer.cast.auditor
    # Ctrl-C may have left the roles' ledger halfway through a record, so it is read again.
    with closing(Chain(consortium.chain.deployment)) as chain:
        with suppress(Exception):  # The chain's node may be what failed.
            task = chain.sync().task(cast.task.id)
            auditor = Actor(chain, consortium.kubo, auditor.keys)
            if task.model and not task.ended:
                cancel_task(Actor(chain, consortium.kubo, cast.issuer.actor.keys), task)
        if (model := auditor.ledger.task(cast.task.id).model) is None:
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
