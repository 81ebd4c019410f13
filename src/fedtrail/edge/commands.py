"""`fedtrail onnx`."""

from pathlib import Path
from typing import Annotated

import typer

from fedtrail.cli.options import AllowRecalled
from fedtrail.cli.terminal import show
from fedtrail.errors import InputError

app = typer.Typer()


@app.command(rich_help_panel="Exchange models")
def onnx(
    model: Annotated[
        Path, typer.Argument(help="The model.safetensors of a detection or clustering run.")
    ],
    out: Annotated[Path, typer.Option(help="The new ONNX file.")],
    name: Annotated[
        str | None,
        typer.Option("--publish", metavar="NAME", help="Also publish it, as derived from MODEL."),
    ] = None,
    version: Annotated[str | None, typer.Option(help="By default, the next number.")] = None,
    readers: Annotated[
        list[str] | None,
        typer.Option(
            "--to", metavar="MEMBER", help="Who can read it; by default, today's members."
        ),
    ] = None,
    allow_recalled: AllowRecalled = False,
) -> None:
    """Export a detector or a trajectory encoder for an edge device."""
    if not model.is_file():
        raise InputError(f"{model} is not a file. Give a run's model.safetensors.")
    if name is None:
        if version or readers:
            raise InputError("--version and --to go with --publish NAME.")
        from fedtrail.edge.export import export_onnx

        export_onnx(model, out)
        show(str(out))
        return
    from fedtrail.edge.releasing import publish_onnx
    from fedtrail.exchange.publishing import Listing
    from fedtrail.member.home import Home
    from fedtrail.member.peers import in_swarm

    with in_swarm(Home.default()) as actor:
        found = list(map(actor.ledger.members.find, readers)) if readers else None
        listing = Listing(name=name, version=version, readers=found, allow_recalled=allow_recalled)
        release = publish_onnx(actor, model, out, listing)
    show(f"{release.ref}, signed by {actor.ledger.signer(release.record)}")
