"""`fedtrail audit` and `fedtrail checkpoint`."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedtrail.cli import parts
from fedtrail.cli.options import AsJson, Scheduler
from fedtrail.cli.terminal import note, show, show_json
from fedtrail.errors import InputError

if TYPE_CHECKING:
    from fedtrail.audit import Audit

app = typer.Typer()

EXIT_STATUS = {"pass": 0, "fail": 1, "incomplete": 3}
_SHOWN_OF_A_KIND = 3
_REMEDIES = {
    "no_checkpoint": "Give a checkpoint that you got separately with --trust.",
    "past_checkpoint": "Give a later checkpoint with --trust.",
    "no_key": "Give the key of a task's auditor, or of a release's reader, with --key.",
    "missing_content": "Ask a member that still has the content to `fedtrail export` a bundle.",
    "unknown_rules": "Upgrade fedtrail, or install the package that has the rule.",
    "other_deployment": "Make sure that the checkpoint is meant for these records.",
    "missing_records": "Ask for a bundle that was written after the checkpoint was taken.",
}
_MAY_BE_FORGED = (
    "A finding 'in the name of' a member is no proof against it: whoever supplied the records "
    "could have arranged it."
)

Source = Annotated[
    str,
    typer.Argument(
        help="A bundle, a run folder, a model file, NAME[@VERSION], task:N, record:N or a CID."
    ),
]
Bundle = Annotated[
    Path | None, typer.Option(help="A bundle or a run folder to read, in place of the live chain.")
]
Trust = Annotated[
    str | None,
    typer.Option(metavar="CHECKPOINT", help="A checkpoint that you got separately, or its file."),
]
Keys = Annotated[
    list[Path] | None,
    typer.Option("--key", metavar="KEYFILE", help="An auditor's key; by default, this home's."),
]


@app.command(rich_help_panel="Audit")
def audit(
    source: Source,
    bundle: Bundle = None,
    trust: Trust = None,
    keys: Keys = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
) -> None:
    """Replay the record and recompute every fusion. Exits 0 (pass), 1 (fail) or 3 (incomplete)."""
    from fedtrail.support.executors import cluster_executor

    with cluster_executor(scheduler) as executor:
        outcome = parts.Auditing().audit(
            source, bundle=bundle, trust=trust, keys=keys or (), executor=executor
        )
    if as_json:
        show_json(outcome.as_json())
    else:
        show_audit(outcome)
    raise typer.Exit(EXIT_STATUS[outcome.verdict])


@app.command(rich_help_panel="Audit")
def checkpoint(
    given: Annotated[
        list[str] | None, typer.Argument(metavar="[A [B]]", help="Checkpoints, or their files.")
    ] = None,
    bundle: Bundle = None,
    as_json: AsJson = False,
) -> None:
    """Print the current checkpoint, or say whether one extends another or history forked."""
    if not given:
        text = str(parts.Auditing().history(bundle).checkpoint)
        show_json({"checkpoint": text}) if as_json else show(text)
        if bundle:
            note("This is the bundle's own claim. Compare it with one that you got separately.")
        return
    if len(given) > 2:
        raise InputError("Give at most two checkpoints.")
    relation = parts.Auditing().compare(*given, bundle=bundle)
    if as_json:
        show_json({"relation": relation.name, "message": relation.message})
    else:
        show(relation.message)
    raise typer.Exit(relation.exit_status)


def show_audit(outcome: "Audit") -> None:
    """Print an audit for a person: every finding, and the first few of the rest."""
    from fedtrail.lineage.steps import title_of

    show(f"audit: {outcome.verdict}")
    subjects = [f"task {task.id} ({task.phase.label})" for task in outcome.scope.tasks]
    subjects += [release.ref for release in outcome.scope.releases]
    rows = {"of": ", ".join(subjects)}
    if (model := outcome.model) and model.cid:
        rows["model"] = f"{title_of(outcome.ledger, model)}, digest {model.digest.hex()[:16]}…"
    for name, counts in (("recomputed", outcome.recomputed), ("attested", outcome.attested)):
        rows[name] = ", ".join(f"{kind} {count:,}" for kind, count in counts.items() if count)
    for name, text in rows.items():
        if text:
            show(f"  {name:<11}{text}")
    for finding in outcome.findings:
        show(f"  {'BROKEN':<11}{finding}")
    for name, items in (("unchecked", outcome.unchecked), ("note", outcome.notes)):
        seen: Counter[str] = Counter()
        for item in items:
            seen[item.rule] += 1
            if seen[item.rule] <= _SHOWN_OF_A_KIND:
                show(f"  {name:<11}{item}")
        for rule, count in seen.items():
            if count > _SHOWN_OF_A_KIND:
                show(f"  {name:<11}{rule}: {count - _SHOWN_OF_A_KIND} more, which --json lists")
    for line in advice(outcome):
        show(line)


def advice(outcome: "Audit", ignoring: Collection[str] = ()) -> list[str]:
    """What to do about each rule that has a way out, and how far a finding's name holds."""
    rules = dict.fromkeys(item.rule for item in (*outcome.findings, *outcome.unchecked))
    lines = [_REMEDIES[rule] for rule in rules if rule in _REMEDIES and rule not in ignoring]
    forged = any(finding.author and finding.may_be_forged for finding in outcome.findings)
    return [_MAY_BE_FORGED, *lines] if forged else lines
