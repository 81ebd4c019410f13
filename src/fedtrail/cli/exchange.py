"""`fedtrail publish`, `list`, `share`, `pull` and `recall`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fedtrail.cli import parts
from fedtrail.cli.options import AllowRecalled, AsJson, Readers, Version
from fedtrail.cli.terminal import note, show, show_json, show_rows
from fedtrail.errors import FedtrailError
from fedtrail.support.files import read_small

app = typer.Typer()
_PANEL = "Exchange models"

Ref = Annotated[str, typer.Argument(metavar="REF", help="NAME@VERSION, or NAME for the newest.")]


@app.command(rich_help_panel=_PANEL)
def publish(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="A file, a folder, or task:N for its model.")
    ],
    name: Annotated[str, typer.Option(help="The name; it stays with its first publisher.")],
    version: Version = None,
    parents: Annotated[
        list[str] | None,
        typer.Option("--parent", metavar="REF", help="A release or task:N that it came from."),
    ] = None,
    card: Annotated[
        Path | None, typer.Option(help="A model card. It is public, like the name.")
    ] = None,
    readers: Readers = None,
    public: Annotated[
        bool, typer.Option("--public", help="Store it unsealed, for anyone.")
    ] = False,
    allow_recalled: AllowRecalled = False,
    as_json: AsJson = False,
) -> None:
    """Publish a model under a name and a version, which can never be overwritten."""
    release = parts.Releases().publish(
        path,
        name,
        version=version,
        parents=parents or (),
        card=read_small(card) if card else "",
        to=readers or (),
        public=public,
        allow_recalled=allow_recalled,
    )
    show_json(asdict(release)) if as_json else show(f"{release.ref}, signed by {release.signer}")


@app.command("list", rich_help_panel=_PANEL)
def list_(
    ref: Annotated[
        str | None, typer.Argument(metavar="[REF]", help="Show this one, with its card.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the releases."""
    rows = list(map(asdict, parts.Queries().releases(ref)))
    show_rows(rows, ("ref", "publisher", "signer", "stored_bytes", "status"), as_json)
    if ref and not as_json and rows[0]["card"]:
        # Indented, so that no line of a card can pass for a row of the table.
        show("", *(f"  {line.expandtabs()}" for line in rows[0]["card"].splitlines()))


@app.command(rich_help_panel=_PANEL)
def share(
    ref: Ref,
    readers: Annotated[list[str], typer.Option("--to", metavar="MEMBER", help="A new reader.")],
    allow_recalled: AllowRecalled = False,
) -> None:
    """Let more members read a release of yours."""
    shared, names = parts.Releases().share(ref, readers, allow_recalled=allow_recalled)
    show(f"{shared} is shared with {', '.join(names)}.")


@app.command(rich_help_panel=_PANEL)
def pull(
    ref: Ref,
    signed_by: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The publisher that you trust.")
    ],
    out: Annotated[Path, typer.Option(help="The new file or folder.")],
    allow_recalled: AllowRecalled = False,
) -> None:
    """Fetch a release, and write it only if its signer and every byte are right."""
    parts.Releases().pull(ref, signed_by=signed_by, out=out, allow_recalled=allow_recalled)
    show(str(out))


@app.command(rich_help_panel=_PANEL)
def recall(
    reason: Annotated[str, typer.Option(help="Why; `pull` shows it.")],
    ref: Annotated[str | None, typer.Argument(metavar="[REF]", help="The release.")] = None,
    reached_by: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="Recall all that `impact SOURCE` lists, in place of REF."
        ),
    ] = None,
    only_this: Annotated[
        bool, typer.Option("--only-this", help="Stop no copy and no descendant.")
    ] = False,
) -> None:
    """As its publisher or the operator, stop a release, its copies and its descendants."""
    done = parts.Releases().recall(ref, reason=reason, reached_by=reached_by, only_this=only_this)
    for recalled in done.recalled:
        show(f"{recalled} is recalled.")
    for model in done.also_stopped:
        note(f"That also stops the {model}.")
    for model in done.not_stopped:
        note(f"Not stopped: the {model}. A recall of its release would do that.")
    if done.refused:
        refs = ", ".join(done.refused)
        raise FedtrailError(f"Only their publishers or the operator can recall {refs}.")
    if not done.recalled:
        show("There is no release to recall.")
