"""`fedtrail lineage`, `impact`, `export`, `explore` and `abi`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedtrail.cli import parts
from fedtrail.cli.audit import EXIT_STATUS, Bundle, Keys, Source, Trust, advice, show_audit
from fedtrail.cli.options import AsJson, Registry, Rpc
from fedtrail.cli.terminal import note, show, show_json, show_table
from fedtrail.errors import InputError
from fedtrail.support.files import require_new_file

if TYPE_CHECKING:
    from fedtrail.audit import Audit, Finding
    from fedtrail.lineage.ancestors import Lineage

app = typer.Typer()
_PANEL = "Audit"
_NEED_CONTENT = ("no_key", "missing_content", "not_recomputed")

Format = Literal["bundle", "in-toto", "cyclonedx"]
_ENDINGS: dict[str, Format] = {
    ".car": "bundle",
    ".intoto.jsonl": "in-toto",
    ".intoto.json": "in-toto",
    ".cdx.json": "cyclonedx",
}


@app.command(rich_help_panel=_PANEL)
def lineage(
    source: Source,
    bundle: Bundle = None,
    trust: Trust = None,
    keys: Annotated[
        list[Path] | None,
        typer.Option("--key", metavar="KEYFILE", help="An auditor's key, to recompute as well."),
    ] = None,
    as_json: AsJson = False,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid chart.")] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the members' weights here.")
    ] = None,
    rpc: Rpc = None,
    registry: Registry = None,
) -> None:
    """Trace a model back to its sources, with each member's weight. Exits 1 if a rule is broken."""
    from fedtrail.lineage.mermaid import flowchart

    if as_json and mermaid:
        raise InputError("Give either --json or --mermaid, not both.")
    if csv:
        require_new_file(csv)
    found = parts.Auditing().lineage(
        source, bundle=bundle, trust=trust, keys=keys or (), rpc=rpc, registry=registry
    )
    if csv:
        _write_members(csv, found)
    if as_json:
        show_json(found.as_json())
    elif mermaid:
        show(*flowchart(found).splitlines())
    else:
        _show_lineage(found)
    _finish(found.audit, found.doubts, recomputed=bool(keys))


@app.command(rich_help_panel=_PANEL)
def impact(
    source: Annotated[
        str,
        typer.Argument(help="A member, a model file, NAME[@VERSION], task:N, record:N or a CID."),
    ],
    bundle: Bundle = None,
    trust: Trust = None,
    as_json: AsJson = False,
) -> None:
    """List every model and release that a member, an update or a model reached."""
    from fedtrail.lineage.text import impact_lines

    found, audit = parts.Auditing().impact(source, bundle=bundle, trust=trust)
    if as_json:
        show_json(found.as_json() | {"findings": list(map(asdict, audit.findings))})
    else:
        _show_problems(audit.findings, ())
        for line in impact_lines(found):
            show(line)
    _finish(audit, (), recomputed=False)


@app.command(rich_help_panel=_PANEL)
def export(
    source: Source,
    out: Annotated[Path, typer.Option(help="The new file: .car, .intoto.jsonl or .cdx.json.")],
    form: Annotated[
        Format | None, typer.Option("--format", help="By default, what the file's name ends in.")
    ] = None,
    bundle: Bundle = None,
    trust: Trust = None,
    keys: Keys = None,
) -> None:
    """Write a model's audit bundle, signed in-toto provenance or CycloneDX ML-BOM."""
    form = form or next((f for end, f in _ENDINGS.items() if out.name.lower().endswith(end)), None)
    if form is None:
        raise InputError(f"{out.name} ends in none of {', '.join(_ENDINGS)}. Give --format.")
    if form == "bundle":
        if trust or keys:
            raise InputError("A bundle takes no --trust or --key. Give them to `fedtrail audit`.")
        evidence, gone = parts.Auditing().export_bundle(source, out, bundle=bundle)
        show(str(out))
        note(f"Its checkpoint, to hand over separately: {evidence.ledger.checkpoint}")
        if evidence.broken:
            note(f"Its history breaks the rules: {evidence.broken[0]}")
        if gone:
            note(f"It lacks the content of {len(gone)} records, so its audit will be incomplete.")
        raise typer.Exit(1 if evidence.broken else 3 if gone else 0)
    stated = parts.Auditing().export_statement(
        source, out, form, bundle=bundle, trust=trust, keys=keys or ()
    )
    if recalled := stated.recall_note:
        note(f"RECALLED: {recalled.message}.")
    note(" ".join([f"The audit that it states: {stated.verdict}.", *advice(stated)]))
    show(str(out))


@app.command(rich_help_panel=_PANEL)
def explore(
    source: Source,
    out: Annotated[Path, typer.Option(help="The new HTML file.")] = Path("explorer.html"),
    bundle: Bundle = None,
    trust: Trust = None,
    keys: Keys = None,
) -> None:
    """Audit, and write one page that is safe to hand to an outsider. Exits as `audit` does."""
    outcome = parts.Auditing().explore(source, out, bundle=bundle, trust=trust, keys=keys or ())
    show_audit(outcome)
    show(str(out))
    raise typer.Exit(EXIT_STATUS[outcome.verdict])


@app.command(rich_help_panel=_PANEL)
def abi(rpc: Rpc = None, registry: Registry = None) -> None:
    """Print each contract's address and ABI, to read the chain with other tools."""
    show_json(parts.Queries().abi(rpc=rpc, registry=registry))


def _show_lineage(found: "Lineage") -> None:
    from fedtrail.lineage.steps import title_of
    from fedtrail.lineage.text import lineage_tree

    show(f"lineage of the {title_of(found.ledger, found.model)}")
    show(f"digest {found.model.digest.hex()}")
    _show_problems(found.audit.findings, found.doubts)
    if recalled := found.audit.recall_note:
        show(f"RECALLED  {recalled.message}")
    show("", *lineage_tree(found), "")
    members = found.contributions
    columns: dict[str, list[object]] = {
        "member": [member.name for member in members],
        "weight": [f"{member.weight:.4f}" for member in members],
        "share": [f"{member.share:.1%}" for member in members],
    }
    for name in ("declared_weight", "clustering_weight", "used", "bounded", "rejected", "lost"):
        values = [getattr(member, name) for member in members]
        if any(values):
            columns[name] = [f"{v:.4f}" if isinstance(v, float) else v for v in values]
    if members:
        show_table(list(columns), zip(*columns.values(), strict=True))


def _show_problems(findings: Sequence["Finding"], doubts: Sequence["Finding"]) -> None:
    for heading, problems in (("BROKEN", findings), ("IN DOUBT", doubts)):
        for problem in problems:
            show(f"{heading}  {problem}")


def _finish(audit: "Audit", doubts: Sequence["Finding"], *, recomputed: bool) -> None:
    """Say last how far the answer holds, where a long one cannot scroll that away."""
    if audit.findings:
        note("This history breaks the rules. What is shown is only what its authors signed.")
    elif doubts:
        note("Somebody in this history broke a rule. An auditor's key (--key) shows who.")
    elif recomputed:
        note("The audit passes." if audit.verdict == "pass" else "The audit is incomplete.")
    else:
        note("Signatures and order are checked. `fedtrail audit` says if the verdicts are right.")
    for gap in audit.unchecked:
        if gap.rule not in _NEED_CONTENT:
            note(f"Unchecked: {gap.message}.")
    for line in advice(audit, ignoring=() if recomputed else _NEED_CONTENT):
        note(line)
    if audit.findings or doubts:
        raise typer.Exit(1)
    raise typer.Exit(EXIT_STATUS[audit.verdict] if recomputed else 0)


def _write_members(path: Path, found: "Lineage") -> None:
    import polars as pl

    from fedtrail.lineage.ancestors import Contribution
    from fedtrail.support.tables import write_csv

    rows = list(map(asdict, found.contributions))
    write_csv(path, pl.DataFrame(rows, schema=list(Contribution.__dataclass_fields__)))
