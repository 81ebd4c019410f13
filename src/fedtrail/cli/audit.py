"""`fedtrail audit` and `fedtrail checkpoint`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedtrail.cli.options import AsJson, Scheduler
from fedtrail.cli.terminal import show, show_json, show_line

if TYPE_CHECKING:
    from fedtrail.audit import Audit

app = typer.Typer()

EXIT_STATUS = {"pass": 0, "fail": 1, "incomplete": 3}
_SHOWN_OF_A_KIND = 5
_REMEDIES = {
    "no_checkpoint": "Give a checkpoint that you got separately with --trust.",
    "past_checkpoint": "Give a later checkpoint with --trust.",
    "no_key": "Give the key of one of the task's auditors with --key.",
}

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
    source: Annotated[str, typer.Argument(help="A bundle, or a task or model on the live chain.")],
    trust: Trust = None,
    keys: Keys = None,
    as_json: AsJson = False,
    scheduler: Scheduler = None,
) -> None:
    """Replay the record and recompute every fusion. Exits 0 (pass), 1 (fail) or 3 (incomplete)."""
    from fedtrail.audit import audit
    from fedtrail.executors import cluster_executor

    with cluster_executor(scheduler) as executor:
        outcome = audit(source, trust=trust, keys=keys or (), executor=executor)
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
    bundle: Annotated[
        Path | None, typer.Option(help="Use its records, not the live chain's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the current checkpoint, or say whether one extends another or history forked."""
    from fedtrail.audit.checkpoints import compare, history
    from fedtrail.audit.evidence import read_checkpoint
    from fedtrail.errors import InputError

    if len(checkpoints := list(map(read_checkpoint, given or []))) > 2:
        raise InputError("Give at most two checkpoints.")
    if len(checkpoints) < 2:
        checkpoints.append((ledger := history(bundle)).checkpoint)
    if len(checkpoints) == 1:
        show_json({"checkpoint": str(ledger.checkpoint)}) if as_json else show(
            str(ledger.checkpoint)
        )
        return
    relation = compare(
        checkpoints[0], checkpoints[1], lambda: history(bundle) if len(given or []) == 2 else ledger
    )
    show_json({"relation": relation.name, "message": relation.message}) if as_json else show(
        relation.message
    )
    raise typer.Exit(relation.exit_status)


def show_audit(outcome: "Audit") -> None:
    """Print an audit for a person: every finding, and the first few of the rest."""
    show(f"audit: {outcome.verdict}")
    subjects = [f"task {task.id} ({task.phase.label})" for task in outcome.scope.tasks]
    subjects += [release.ref for release in outcome.scope.releases]
    rows = {"of": ", ".join(subjects)}
    for name, counts in (("recomputed", outcome.recomputed), ("attested", outcome.attested)):
        rows[name] = ", ".join(f"{kind} {count:,}" for kind, count in counts.items() if count)
    for name, text in rows.items():
        if text:
            show_line(f"  {name:<11}{text}")
    for finding in outcome.findings:
        show_line(f"  {'BROKEN':<11}{finding}")
    for name, items in (("unchecked", outcome.unchecked), ("note", outcome.notes)):
        seen: Counter[str] = Counter()
        for item in items:
            seen[item.rule] += 1
            if seen[item.rule] <= _SHOWN_OF_A_KIND:
                show_line(f"  {name:<11}{item}")
        for rule, count in seen.items():
            if count > _SHOWN_OF_A_KIND:
                show(f"  {name:<11}{rule}: {count - _SHOWN_OF_A_KIND} more, which --json lists")
    if outcome.verdict == "incomplete":
        for rule in dict.fromkeys(item.rule for item in outcome.unchecked):
            if rule in _REMEDIES:
                show(_REMEDIES[rule])
