"""The explorer: an audit and a lineage on one page. A run's report adds private sections."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.audit.verifier.scope import subject_of
from fedtrail.console.charts import line_chart, stacked_bars
from fedtrail.console.grid import Marks, task_graph
from fedtrail.console.page import page, render
from fedtrail.console.verdict import checks_section, verdict_section
from fedtrail.lineage.ancestors import lineage_of
from fedtrail.lineage.steps import (
    Step,
    Steps,
    area_weights,
    descent_of,
    facts_of,
    steps_of,
    title_of,
)
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import RESULTS
from fedtrail.protocol.tasks import Task
from fedtrail.support.files import write_file
from fedtrail.support.text import printable

_ROW = 44  # The height of a line of the descent, as in explorer.css.


def write_explorer(path: Path, audit: Audit) -> None:
    """Write the page about what was audited. It holds no content."""
    if (subject := audit.subject) is None:
        title = "Audit"
    elif subject.kind is Kind.OPEN:
        title = f"Audit of task {subject.task}"
    else:
        title = f"Audit of the {title_of(audit.ledger, subject)}"
    lead = "Made from signed records alone. It holds no data and no model."
    text = audit_page(title, audit, lead=lead)
    write_file(path, text.encode(errors="replace"), overwrite=False)


def write_run_report(
    path: Path, audit: Audit, sections: Sequence[Markup], *, lead: str = ""
) -> None:
    """Write the report of the audited task. `sections` draw the owner's tracks."""
    task = audit.scope.tasks[-1] if audit.scope.tasks else None
    job = task.terms.policy.job if task else ""
    title = f"Federated {job}" if job else "Federated run"
    text = audit_page(title, audit, lead=lead, private=sections)
    write_file(path, text.encode(errors="replace"))


def audit_page(title: str, audit: Audit, *, lead: str, private: Sequence[Markup] = ()) -> str:
    """The verdict, each task's rounds and graph, any `private` sections, and what was checked."""
    ledger, tasks, model = audit.ledger, audit.scope.tasks[::-1], audit.model
    lineage = lineage_of(audit, model) if model else None
    covered = {task.opening.index for task in tasks} | {
        r.record.index for r in audit.scope.releases
    }
    every = lineage.steps if lineage else steps_of(ledger)
    steps = {
        i: step for i, step in every.items() if subject_of(ledger, step.record).index in covered
    }
    doubts = lineage.doubts if lineage else []
    marks = Marks(
        steps,
        lineage.weights if lineage else {},
        {_step_of(audit, finding) for finding in (*audit.findings, *doubts)},
        {member.member: member for member in lineage.contributions} if lineage else {},
    )
    sections = [verdict_section(audit, doubts, next(iter(tasks), None), steps)]
    if steps:
        sections.append(
            render(
                "lineage.html",
                unsound=bool(audit.findings or doubts),
                descent=_descent(audit, marks),
                row=_ROW,
                tasks=[_task(task, marks) for task in tasks if task.rounds],
                data=_printable(_data(audit, doubts, marks, model)),
            )
        )
    sections += [*private, checks_section(audit, steps)] if ledger.entries else []
    return page(title, *sections, lead=lead, private=bool(private), assets="explorer")


def _step_of(audit: Audit, finding: Finding) -> int | None:
    """The node that a finding shows on: a review has none, and goes with what it reviewed."""
    record = None if finding.record is None else audit.ledger.records.get(finding.record)
    if record and record.kind in (Kind.SIGN_OFF, Kind.DISPUTE):
        result = audit.ledger.round_of(record).result
        return result.index if result else None
    return finding.record


def _task(task: Task, marks: Marks) -> dict[str, object]:
    rounds = [round_ for round_ in task.rounds if round_.type.trains]
    numbers, charts = [round_.number for round_ in rounds], []
    scores = [math.nan if round_.score is None else round_.score for round_ in rounds]
    if known := [score for score in scores if not math.isnan(score)]:
        unit = (0.0, 1.0) if min(known) >= 0 and max(known) <= 1 else None
        label = "Score on the issuer's data"
        charts.append(
            line_chart(numbers, {"score": scores}, x_label="round", y_label=label, y_range=unit)
        )
    names = [task.terms.area_name(area) for area in range(len(task.terms.areas))]
    uses = Counter(names)
    weights = [area_weights(marks.steps, task, r) if r.signed_off else None for r in rounds]
    series = {
        name if uses[name] == 1 else f"{name} ({area + 1})": [w[area] if w else 0 for w in weights]
        for area, name in enumerate(names)
    }
    charts.append(stacked_bars(numbers, series, x_label="round", y_label="Fusion weights"))
    return {"name": _name(task), "charts": charts, "graph": task_graph(task, marks)}


def _name(task: Task) -> str:
    about = task.terms.policy.name or task.terms.policy.job
    return f"task {task.id}" + (f" ({about})" if about else "")


def _descent(audit: Audit, marks: Marks) -> list[dict[str, object]]:
    """The releases and tasks, newest first, each with the lines of its parents."""
    ledger, steps = audit.ledger, marks.steps
    origins = [s for s in reversed(steps.values()) if s.base is None]
    lines = {subject_of(ledger, step.record): line for line, step in enumerate(origins)}
    rows: list[dict[str, object]] = []
    for step in origins:
        record = step.record
        release = ledger.releases.by_index.get(record.index)
        parents = [(index, ledger.records[index]) for index in step.parents]
        ways = [descent_of(ledger, step, index) for index in step.parents]
        rows.append(
            {
                "step": record.index,
                "name": release.ref if release else _name(ledger.tasks[record.task]),
                "recalled": bool(audit.recalls.of(record)),
                "broken": record.index in marks.flagged,
                "about": "; ".join([f"by {ledger.members.name(record.author)}", *ways]),
                "arcs": [(lines[subject_of(ledger, r)], i == step.copy_of) for i, r in parents],
            }
        )
    return rows if len(rows) > 1 or audit.scope.releases else []


def _data(
    audit: Audit, doubts: Sequence[Finding], marks: Marks, model: Record | None
) -> dict[str, Any]:
    """What explorer.js shows on a click. It follows `from` just as `fedtrail impact` does."""
    ledger, remarks = audit.ledger, defaultdict(list)
    for finding in (*audit.findings, *doubts, *audit.unchecked, *audit.notes):
        remarks[_step_of(audit, finding)].append(str(finding))
    members = {}
    for number in {member for task in audit.scope.tasks for member in task.terms.roster}:
        facts = {"name": ledger.members.name(number)}
        if member := ledger.members.by_id.get(number):
            facts["address"] = address_text(member.key.address)
        members[number] = facts | (vars(marks.members[number]) if number in marks.members else {})
    return {
        "model": model.index if model else None,
        "members": members,
        "steps": [
            facts_of(ledger, step)
            | {
                "in_model": marks.weights.get(index),
                "outcome": _outcome(audit, step),
                "links": list(_links(step, marks.steps)),
                "from": [source for source, _ in step.influences],
                "makers": step.makers if step.record.cid else (),
                "remarks": remarks.get(index, ()),
            }
            for index, step in marks.steps.items()
        ],
    }


def _printable(value: object) -> object:
    """JSON data whose text the script can show as it is."""
    if isinstance(value, dict):
        return {key: _printable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value


def _outcome(audit: Audit, step: Step) -> str | None:
    record = step.record
    if record.kind not in RESULTS:
        return None
    round_ = audit.ledger.round_of(record)
    score = "" if round_.score is None else f", with a score of {round_.score:.4g}"
    return round_.outcome.replace("_", " ") + score


def _links(step: Step, steps: Steps) -> Iterator[int]:
    return (index for index in (step.base, *step.parents, *step.inputs) if index in steps)
