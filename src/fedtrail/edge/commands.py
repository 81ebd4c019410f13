"""`fedtrail onnx`."""

from pathlib import Path
from typing import Annotated

import typer

from fedtrail.cli.options import AllowRecalled, Readers, Version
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
    version: Version = None,
    readers: Readers = None,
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
    from fedtrail.edge.releasing import publish_from_home

    release = publish_from_home(model, out, name, version, readers or (), allow_recalled)
    show(f"{release.ref}, signed by {release.signer}")
