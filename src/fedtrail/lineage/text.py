"""Lineage and impact as lines of text. Whoever prints them keeps each one a single line."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fedtrail.lineage.ancestors import Lineage
from fedtrail.lineage.impact import Impact
from fedtrail.lineage.steps import Step, descent_of, signing_of, title_of
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Record
from fedtrail.protocol.releases import Release
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.verdicts import Reason

_WIDEST = 56  # One long label must not push every line's columns out.
_HEADER = ("", "signed by", "address", "time", "unverified tx", "record")


@dataclass
class _Node:
    """A line of the tree. Rounds and ancestors are listed, not nested, so it is never deep."""

    text: str
    record: Record | None = None
    children: list["_Node"] = field(default_factory=list)


def lineage_tree(lineage: Lineage) -> list[str]:
    """Each release and task that the model came through, newest first."""
    ledger, rows = lineage.ledger, list[Sequence[str]]([_HEADER])
    flagged: dict[int | None, str] = {doubt.record: "IN DOUBT" for doubt in lineage.doubts}
    flagged |= {finding.record: f"BROKEN: {finding.rule}" for finding in lineage.audit.findings}

    def add(node: _Node, lead: str, indent: str) -> None:
        text = node.text
        if node.record and node.record.index in flagged:
            text += f" [{flagged[node.record.index]}]"
        rows.append([lead + text, *(_signing(ledger, node.record) if node.record else ())])
        for child in node.children:
            last = child is node.children[-1]
            add(child, indent + ("└─ " if last else "├─ "), indent + ("   " if last else "│  "))

    for origin in lineage.origins:
        node = _release(lineage, origin) if isinstance(origin, Release) else _task(lineage, origin)
        add(node, "", "")
    return _aligned(rows)


def impact_lines(impact: Impact) -> Iterator[str]:
    """The source's own steps, then the tasks and the releases that it reached."""
    ledger = impact.ledger
    yield f"impact of {impact.cause}, in the first {len(ledger.entries):,} records"
    own = Counter(
        (record.kind.label, verdict.label if verdict else "")
        for record in impact.sources
        if record.kind is not Kind.PUBLISH
        for verdict in [impact.steps[record.index].verdict]
    )
    for (kind, reason), count in own.items():
        yield f"  source   {count} × {kind}" + (f", {reason}" if reason else "")
    by_task: dict[int, list[Record]] = defaultdict(list)
    for record in impact.models:
        by_task[record.task].append(record)
    for number, models in by_task.items():
        task = ledger.tasks[number]
        parts = ["first model"] if models[0].kind is Kind.FIRST_MODEL else []
        if rounds := [record.round for record in models if record.kind is Kind.GLOBAL_MODEL]:
            plural = "s" if len(rounds) > 1 else ""
            parts.append(f"global model{plural} of round{plural} {_spans(rounds)}")
        if models[-1].kind not in (Kind.FIRST_MODEL, Kind.GLOBAL_MODEL):
            parts.append(models[-1].kind.label)
        fate = "reached" if task.result and task.result.index in impact.reached else "not reached"
        yield f"  task {number:<4}{'; '.join(parts)} (its result is {fate})"
    for release in impact.releases:
        way = impact.reached[release.record.index]
        through = f", through the {title_of(ledger, ledger.records[way[0]])}" if way else ""
        yield f"  release  {release.ref}{' (recalled)' if release.recall else ''}{through}"
    for record in impact.copies:
        yield f"  copy     {title_of(ledger, record)}: it has a reached model's digest"
    for release in impact.unknown:
        yield f"  unknown  {release.ref}: its parents cannot be read"
    if not impact.models and not impact.releases:
        yield "It reached no global model and no release."


def _release(lineage: Lineage, release: Release) -> _Node:
    children = _parents(lineage, lineage.steps[release.record.index])
    if release.recall and release.notice:
        children.insert(0, _Node(f"RECALLED: {release.notice.reason}", release.recall))
    return _Node(f"release {release.ref}", release.record, children)


def _task(lineage: Lineage, task: Task) -> _Node:
    policy, first = task.terms.policy, task.first_model
    assert first is not None
    about = ", ".join(filter(None, (policy.name or policy.job, task.phase.label)))
    children = [_round(lineage, task, round_) for round_ in reversed(lineage.rounds[task.id])]
    children.append(_Node("first model", first, _parents(lineage, lineage.steps[first.index])))
    return _Node(f"task {task.id} ({about})", task.opening, children)


def _parents(lineage: Lineage, step: Step) -> list[_Node]:
    return [_Node(descent_of(lineage.ledger, step, parent)) for parent in step.parents]


def _round(lineage: Lineage, task: Task, round_: Round) -> _Node:
    outcome = round_.outcome.replace("_", " ")
    text = outcome if round_.signed_off or not round_.closed_by else f"void ({outcome})"
    text += "" if round_.score is None else f", score {round_.score:.4g}"
    tops = [round_.result] if round_.result else task.inputs_of(round_, None)
    if (
        round_.type.has_area_models
    ):  # Updates whose server never answered hang from the round itself.
        silent = (area for area in range(len(round_.inputs)) if area not in round_.area_models)
        tops += [record for area in silent for record in task.inputs_of(round_, area)]
    children = [_step(lineage, task, lineage.steps[record.index]) for record in tops]
    return _Node(f"round {round_.number}: {text}", round_.closed_by, children)


def _step(lineage: Lineage, task: Task, step: Step) -> _Node:
    record, verdict = step.record, step.verdict
    text = record.kind.label
    if record.kind is Kind.AREA_MODEL:
        text += f" of {task.terms.area_name(record.area)}"
    if not record.cid:
        text = f"no {text}"
    elif verdict and not verdict.reason.accepted:
        text += f", rejected ({verdict.reason.label})"
    else:
        text += f" ×{step.weight:.4f}" if verdict else ""
        text += ", bounded" if verdict and verdict.reason is Reason.BOUNDED else ""
        text += "" if record.index in lineage.weights else ", not used"
    text += " ◀" if record.index == lineage.model.index else ""
    return _Node(text, record, [_step(lineage, task, lineage.steps[i]) for i in step.inputs])


def _signing(ledger: Ledger, record: Record) -> tuple[str, ...]:
    signing = signing_of(ledger, record)
    return (
        signing["author"],
        signing["signer"][:10] + "…",
        signing["time"] or "?",
        signing["transaction"][:10] + "…",
        str(record.index),
    )


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    columns = zip(*(row for row in rows if len(row) > 1), strict=True)
    widths = [min(_WIDEST, max(map(len, column))) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _spans(numbers: Sequence[int]) -> str:
    """`1–3, 5` for 1, 2, 3 and 5."""
    known = set(numbers)
    starts = [number for number in numbers if number - 1 not in known]
    ends = [number for number in numbers if number + 1 not in known]
    return ", ".join(str(a) if a == b else f"{a}–{b}" for a, b in zip(starts, ends, strict=True))
