"""`fedtrail lineage`, `impact`, `export` and `explore`."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedtrail.cli.audit import EXIT_STATUS, Bundle, Keys, Source, Trust, advice, show_audit
from fedtrail.cli.options import AsJson
from fedtrail.cli.terminal import note, show, show_json, show_table
from fedtrail.errors import InputError

if TYPE_CHECKING:
    from fedtrail.audit import Audit, Finding
    from fedtrail.audit.tracing.lineage import Lineage

app = typer.Typer()
_PANEL = "Audit"
_NEED_CONTENT = ("no_key", "missing_content", "not_recomputed")


class Format(StrEnum):
    BUNDLE = "bundle"
    IN_TOTO = "in-toto"
    CYCLONEDX = "cyclonedx"


_ENDINGS = {
    ".car": Format.BUNDLE,
    ".intoto.jsonl": Format.IN_TOTO,
    ".intoto.json": Format.IN_TOTO,
    ".cdx.json": Format.CYCLONEDX,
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
) -> None:
    """Trace a model back to its sources, with each member's weight. Exits 1 if a rule is broken."""
    from fedtrail.audit.questions import trace
    from fedtrail.audit.sources import locate
    from fedtrail.audit.tracing.mermaid import flowchart

    if as_json and mermaid:
        raise InputError("Give either --json or --mermaid, not both.")
    _require_new(csv)
    found = trace(locate(source, bundle), trust, keys or ())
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
    from fedtrail.audit.questions import follow
    from fedtrail.audit.sources import locate
    from fedtrail.audit.tracing.text import impact_lines

    found, audit = follow(locate(source, bundle), trust)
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
    from fedtrail.audit import exports
    from fedtrail.audit.questions import load_keys
    from fedtrail.audit.sources import locate
    from fedtrail.home import Home
    from fedtrail.protocol.eip712 import address_text

    form = form or next((f for end, f in _ENDINGS.items() if out.name.lower().endswith(end)), None)
    if form is None:
        raise InputError(f"{out.name} ends in none of {', '.join(_ENDINGS)}. Give --format.")
    _require_new(out)
    place = locate(source, bundle)
    if form is Format.BUNDLE:
        if trust or keys:
            raise InputError("A bundle takes no --trust or --key. Give them to `fedtrail audit`.")
        evidence, gone = exports.export_bundle(place, out)
        show(str(out))
        note(f"Its checkpoint, to hand over separately: {evidence.ledger.checkpoint}")
        if evidence.broken:
            note(f"Its history breaks the rules: {evidence.broken[0]}")
        if gone:
            note(f"It lacks the content of {len(gone)} records, so its audit will be incomplete.")
        raise typer.Exit(1 if evidence.broken else 3 if gone else 0)
    if form is Format.CYCLONEDX:
        stated = exports.export_bom(place, out, trust, keys or ())
    else:
        home = Home.default()
        if not keys and not home.key_files():
            raise InputError(f"{home.folder} holds no key to sign with. Give one with --key.")
        loaded = load_keys(keys) if keys else home.keys()
        stated = exports.export_provenance(place, out, loaded[0], trust, loaded)
        signer = address_text(loaded[0].public.address)
        note(f"Signed by {signer}, and by the key in {exports.public_key_file(out)}.")
    if recalled := stated.audit.recall_note:
        note(f"RECALLED: {recalled.message}.")
    note(" ".join([f"The audit that it states: {stated.audit.verdict}.", *advice(stated.audit)]))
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
    from fedtrail.audit import audit
    from fedtrail.report.explorer import write_explorer

    _require_new(out)
    outcome = audit(source, bundle=bundle, trust=trust, keys=keys or ())
    write_explorer(out, outcome)
    show_audit(outcome)
    show(str(out))
    raise typer.Exit(EXIT_STATUS[outcome.verdict])


def _show_lineage(found: "Lineage") -> None:
    from fedtrail.audit.tracing.steps import title_of
    from fedtrail.audit.tracing.text import lineage_tree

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

    from fedtrail.audit.tracing.lineage import Contribution
    from fedtrail.trajectories.export import write_csv

    rows = list(map(asdict, found.contributions))
    write_csv(path, pl.DataFrame(rows, schema=list(Contribution.__dataclass_fields__)))


def _require_new(path: Path | None) -> None:
    if path and os.path.lexists(path):
        raise InputError(f"{path} already exists. Name another file.")
