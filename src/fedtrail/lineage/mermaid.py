"""Lineage as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from fedtrail.lineage.ancestors import Lineage
from fedtrail.lineage.steps import Step, signing_of, title_of
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.round_types import INPUTS, RESULTS
from fedtrail.support.text import printable

# Mermaid's defaults refuse a chart with more edges or characters than these.
_MOST_EDGES = 500
_MOST_CHARACTERS = 50_000
_INPUTS = frozenset(INPUTS)
_FOLDINGS = (frozenset[Kind](), _INPUTS, _INPUTS | {Kind.AREA_MODEL})
_MOST_FINDINGS = 10
# Even inside quotes, Mermaid takes `style…:…#…;` and `direction TB` for statements.
_UNSAFE = re.compile(r"[^A-Za-z0-9 ,/-]|(?<=direction) ")


def flowchart(lineage: Lineage) -> str:
    """The chart. In a large one, updates and then area models are counted and not drawn."""
    for folded in _FOLDINGS:
        text = "\n".join(_lines(lineage, folded))
        if len(text) <= _MOST_CHARACTERS and text.count("->") <= _MOST_EDGES:
            break
    return text


def _lines(lineage: Lineage, folded: frozenset[Kind]) -> Iterator[str]:
    yield "flowchart TD"
    yield "  classDef unused stroke-dasharray:4 3,opacity:0.6"
    yield "  classDef broken stroke:#c22f3a,stroke-width:3px"
    problems = [*lineage.audit.findings, *lineage.doubts]
    if problems:
        heading = "BROKEN" if lineage.audit.findings else "IN DOUBT"
        texts = [f"{heading} ({len(problems)})", *map(str, problems[:_MOST_FINDINGS])]
        yield f'  findings["{_label(*texts)}"]:::broken'
    flagged = {problem.record for problem in problems}
    drawn = {step.record.index: step for step in lineage.shown if step.record.kind not in folded}
    drawn[lineage.model.index] = lineage.steps[lineage.model.index]
    for index, step in drawn.items():
        style = "broken" if index in flagged else "" if index in lineage.weights else "unused"
        label = _label(*_describe(lineage, step, counting=any(i not in drawn for i in step.inputs)))
        yield f'  r{index}["{label}"]' + (f":::{style}" if style else "")
        for parent in step.parents:
            arrow = "-->|copy|" if parent == step.copy_of else "-.->|declared|"
            yield f"  r{parent} {arrow} r{index}"
        if step.base is not None and (step.verdict is None or index == lineage.model.index):
            yield f"  r{step.base} -->|base| r{index}"
        for source in (drawn[i] for i in step.inputs if i in drawn):
            verdict = source.verdict
            assert verdict is not None
            arrow = f"-->|{source.weight:.4f}|"
            arrow = arrow if verdict.reason.accepted else f"-.->|{_label(verdict.reason.label)}|"
            yield f"  r{source.record.index} {arrow} r{index}"


def _describe(lineage: Lineage, step: Step, *, counting: bool) -> Iterator[str]:
    ledger, record = lineage.ledger, step.record
    signing = signing_of(ledger, record)
    yield title_of(ledger, record)
    yield f"{signing['author']}, {signing['time']}"
    yield f"record {record.index}, unverified tx {signing['transaction'][:10]}"
    if counting:
        yield f"{sum(i in lineage.weights for i in step.inputs)} of {len(step.inputs)} inputs used"
    if record.kind is Kind.PUBLISH and ledger.releases.by_index[record.index].recall:
        yield "RECALLED"
    elif record.kind in RESULTS:
        yield ledger.round_of(record).outcome.replace("_", " ")


def _label(*lines: str) -> str:
    """Mermaid reads HTML, Markdown and its own syntax in a label, so nearly all goes as a code."""
    return "<br>".join(
        _UNSAFE.sub(lambda match: f"#{ord(match[0])};", printable(line)) for line in lines
    )
