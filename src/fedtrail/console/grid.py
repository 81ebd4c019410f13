"""A task's lineage graph: a column for each round, a row for each member, the models on top.

Every node has a place of its own, so the graph stays readable however many there are. Positions
across are in percent, and those down in pixels, as explorer.css lays out the rows beside them.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from markupsafe import Markup

from fedtrail.console.charts import COLOURS
from fedtrail.console.page import render
from fedtrail.lineage.ancestors import Contribution
from fedtrail.lineage.steps import Step, Steps
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.records import Record
from fedtrail.protocol.round_types import INPUTS
from fedtrail.protocol.tasks import Round, Task
from fedtrail.protocol.terms import TARGET
from fedtrail.protocol.verdicts import Reason

_HEAD, _TRUNK, _ASIDE, _GAP, _FOOT = 84, 52, 20, 10, 18
_MOST_SPREAD_ROUNDS = 12  # Past this, a round's nodes stand in one line.
_MOST_ROOMY_ROWS = 36
_ACROSS = 10_000  # Paths are drawn in these parts of the width.
_FAN = 150


@dataclass(frozen=True)
class Marks:
    """What the page knows of the steps, beyond the record."""

    steps: Steps
    weights: Mapping[int, float]  # Of the traced model's ancestors.
    flagged: Collection[int | None]  # Records with a finding or a doubt.
    members: Mapping[int, Contribution]


@dataclass(frozen=True)
class _Layout:
    task: Task
    spread: bool
    row: int
    ys: dict[tuple[int, int | None], float]  # By area and participant; None is the area's server.
    height: int

    @property
    def margin(self) -> float:
        """The first model's share of a column."""
        return 0.3 if self.spread else 1.2

    def x(self, number: int, within: float) -> float:
        columns = len(self.task.rounds) + self.margin
        return round(100 * (self.margin + number - 1 + within) / columns, 2)

    def place(self, record: Record) -> tuple[float, float]:
        if record.kind is Kind.FIRST_MODEL:
            return self.x(1, -self.margin / 2), _TRUNK
        if record.kind in INPUTS:
            within, y = 0.16, self.ys[record.area, record.author]
        elif record.kind is Kind.AREA_MODEL:
            within, y = 0.48, self.ys[record.area, None]
        else:
            kept = self.task.rounds[record.round - 1].signed_off
            within, y = 0.8, _TRUNK + (0 if kept else _ASIDE)
        return self.x(record.round, within if self.spread else 0.5), y


def task_graph(task: Task, marks: Marks) -> Markup:
    """The graph of a task that has at least one round."""
    layout, name = _layout(task), task.members.name
    records = [task.rounds[0].base]
    for round_ in task.rounds:
        records += [record for listed in round_.inputs for record in listed.values()]
        records += round_.fusions
    steps = [marks.steps[record.index] for record in records]
    inputs = (s for s in steps if s.record.kind is Kind.UPDATE)
    heaviest = max((marks.weights.get(s.record.index, 0) for s in inputs), default=0) or 1.0
    totals = [marks.members.get(member) for member in chain(*task.roster.listed)]
    largest = max((total.share for total in totals if total), default=0) or 1.0
    last = layout.place(task.result or records[0])[0]
    return render(
        "graph.html",
        dense=layout.row < 20,
        spread=layout.spread,
        width=round((len(task.rounds) + layout.margin) * (76 if layout.spread else 15)),
        height=layout.height,
        across=_ACROSS,
        trunk=(layout.place(records[0])[0], last, _TRUNK),
        global_server=(task.terms.global_server, name(task.terms.global_server)),
        areas=[
            {
                "colour": number % COLOURS,
                "name": task.terms.area_name(number),
                "server": area.server,
                "is_target": task.terms.policy.has_target and number == TARGET,
                "top": layout.ys[number, None] - layout.row / 2,
                "members": [(m, name(m), marks.members.get(m)) for m in task.roster.listed[number]],
            }
            for number, area in enumerate(task.terms.areas)
        ],
        largest=largest,
        columns=[_column(layout, round_, marks) for round_ in task.rounds],
        edges=[edge for step in steps for edge in _edges(layout, step, marks)],
        nodes=[_node(layout, step, marks, heaviest) for step in steps],
    )


def _layout(task: Task) -> _Layout:
    row = 22 if len(task.terms.roster) <= _MOST_ROOMY_ROWS else 15
    ys, top = dict[tuple[int, int | None], float](), _HEAD
    for number, participants in enumerate(task.roster.listed):
        top += _GAP
        for member in (None, *participants):
            ys[number, member] = top + row / 2
            top += row
    return _Layout(task, len(task.rounds) <= _MOST_SPREAD_ROUNDS, row, ys, top + _FOOT)


def _column(layout: _Layout, round_: Round, marks: Marks) -> dict[str, object]:
    number, void = round_.number, round_.closed_by is not None and not round_.signed_off
    records = [*round_.fusions, *filter(None, [round_.closed_by])]
    broken = any(record.index in marks.flagged for record in records)
    if layout.spread:
        title = f"round {number}" if round_.type.trains else round_.type.name
        score = "" if round_.score is None else f"score {round_.score:.3g}"
        caption = score if round_.signed_off else round_.outcome.replace("_", " ")
    else:
        title, caption = "" if number % 5 and number > 1 else str(number), ""
    return {
        "left": layout.x(number, 0),
        "middle": layout.x(number, 0.5),
        "width": round(layout.x(number, 1) - layout.x(number, 0), 2),
        "state": "broken" if broken else "void" if void else "odd" if number % 2 else "even",
        "title": title,
        "caption": caption,
    }


def _edges(layout: _Layout, fusion: Step, marks: Marks) -> Iterator[dict[str, object]]:
    """A curve from each accepted input, as thick as its weight; in one line, just a thread."""
    if not fusion.inputs or not fusion.record.cid:
        return
    inputs = [marks.steps[index] for index in fusion.inputs]
    used = [step for step in inputs if step.verdict and step.verdict.reason.accepted]
    x, y = layout.place(fusion.record)
    if not layout.spread:
        used = used[-1:] if fusion.record.kind is Kind.AREA_MODEL else []
    for order, step in enumerate(used):
        left, bottom = layout.place(step.record)
        start, end = (round(value * _ACROSS / 100) for value in (left, x))
        heavy = step.record.kind is Kind.AREA_MODEL
        if heavy:  # The areas arrive side by side, so that none hides another.
            end += round(_FAN * ((order + 0.5) / len(used) - 0.5))
            bend = f"{end} {bottom} {end} {bottom}"
        else:
            bend = f"{(start + end) // 2} {bottom} {(start + end) // 2} {y}"
        yield {
            "step": step.record.index,
            "to": fusion.record.index,
            "colour": step.record.area % COLOURS,
            "data": f"M{start} {bottom}C{bend} {end} {y}",
            "width": round(0.8 + step.weight * (7 if heavy else 2), 1),
            "unused": step.record.index not in marks.weights,
        }


def _node(layout: _Layout, step: Step, marks: Marks, heaviest: float) -> dict[str, object]:
    record, verdict = step.record, step.verdict
    states = []
    if not record.cid or (verdict and not verdict.reason.accepted):
        states.append("rejected")
    elif record.index not in marks.weights:
        states.append("unused")
    if verdict and verdict.reason is Reason.BOUNDED:
        states.append("bounded")
    if record.index in marks.flagged:
        states.append("broken")
    roomy = layout.spread and layout.row >= 20
    if record.kind is Kind.AREA_MODEL:
        shape, radius = "area", 6.5 if roomy else 5.0
    elif record.kind in INPUTS:
        fill = math.sqrt(min(1, marks.weights.get(record.index, heaviest / 2) / heaviest))
        shape, radius = "input", round(2.2 + fill * (3.6 if roomy else 2.8), 1)
    else:
        shape, radius = "model", 9.0 if layout.spread else 5.5
    x, y = layout.place(record)
    colour = [] if shape == "model" else [f"c{record.area % COLOURS}"]
    classes = " ".join([shape, *colour, *states])
    return {"step": record.index, "shape": shape, "classes": classes, "x": x, "y": y, "r": radius}
