"""The parts of a page that say what an audit found."""

from collections import Counter
from collections.abc import Collection, Sequence

from markupsafe import Markup

from fedtrail.audit.verifier.findings import Audit, Finding
from fedtrail.console.page import counted, render
from fedtrail.protocol.round_types import ROUND_TYPES
from fedtrail.protocol.tasks import Task
from fedtrail.support.text import listed

_MOST_OF_A_RULE = 20  # For what is not a broken rule; each also shows on its own node.
_GAPS = {
    "no_checkpoint": "no checkpoint was given",
    "past_checkpoint": "the checkpoint is too old",
    "no_key": "no key opened the content",
    "missing_content": "some content is gone",
    "unknown_rules": "the rules are of another version",
}


def verdict_section(
    audit: Audit, doubts: Sequence[Finding], task: Task | None, drawn: Collection[int]
) -> Markup:
    """The verdict, the headline figures and every broken rule. `drawn` steps can be linked to."""
    counts = audit.recomputed
    figures = {
        "fusions recomputed": f"{counts['fusions']:,}",
        "verdicts recomputed": f"{counts['verdicts']:,}",
        "signatures checked": f"{counts['records']:,}",
    }
    if task:
        areas = counted(len(task.terms.areas), "area")
        figures[f"participants in {areas}"] = f"{len(task.terms.participants):,}"
        if task.model and (score := task.rounds[task.model.round - 1].score) is not None:
            figures["the issuer's score"] = f"{score:.3f}" if abs(score) < 1e3 else f"{score:.3g}"
    return render(
        "verdict.html",
        verdict=audit.verdict,
        summary=_summary(audit, doubts),
        figures=figures if audit.ledger.entries else {},
        problems=[*audit.findings, *doubts],
        drawn=drawn,
    )


def checks_section(audit: Audit, drawn: Collection[int]) -> Markup:
    """What was recomputed, attested and left unchecked, the notes, and how to repeat it all."""
    seen: Counter[str] = Counter()
    shown = []
    for finding in (*audit.unchecked, *audit.notes):
        seen[finding.rule] += 1
        if seen[finding.rule] <= _MOST_OF_A_RULE:
            shown.append(finding)
    return render(
        "checks.html",
        claims={
            ("Recomputed", "Worked out again from the signed inputs."): +audit.recomputed,
            ("Attested", "On the record, but nobody else can check it."): +audit.attested,
            ("Unchecked", "This audit lacked what it takes, or stopped short."): Counter(
                finding.rule.replace("_", " ") for finding in audit.unchecked
            ),
        },
        problems=shown,
        more=seen.total() - len(shown),
        drawn=drawn,
        checkpoint=audit.ledger.checkpoint,
        trust=audit.trust,
    )


def _summary(audit: Audit, doubts: Sequence[Finding]) -> str:
    if audit.findings:
        proven = [f for f in audit.findings if f.author and not f.may_be_forged]
        if not proven:
            text = f"{counted(len(audit.findings), 'finding')}. Do not rely on this history."
            if any(finding.author for finding in audit.findings):
                text += " It may be forged, so it proves nothing against a member."
            return text
        faults = [f"{f.author} in round {f.round}" if f.round else f"{f.author}" for f in proven]
        return f"A rule was broken by {listed(list(dict.fromkeys(faults)), 3)}."
    if audit.unchecked:
        gaps = ", and ".join(dict.fromkeys(_GAPS.get(f.rule, f.rule) for f in audit.unchecked))
        start = (
            "Somebody broke a rule, but the audit cannot say who" if doubts else "Not all is proven"
        )
        return f"{start}: {gaps}."
    redone = [kind.name for kind in ROUND_TYPES if audit.recomputed[f"{kind.name}s"]]
    proof = f"Every {' and '.join(redone)} was recomputed, bit for bit. " if redone else ""
    return f"{proof}All signatures hold, and the history matches the checkpoint."
