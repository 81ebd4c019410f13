"""`fedtrail inspect`: show how a trajectory file is read."""

from pathlib import Path
from typing import Annotated

import typer

from fedtrail.cli.data_options import with_options
from fedtrail.cli.options import AsJson
from fedtrail.cli.terminal import note, show, show_json
from fedtrail.trajectories.options import ReadOptions

app = typer.Typer()

TrackFile = Annotated[Path, typer.Argument(help="A trajectory file, an archive or a folder.")]
Report = Annotated[Path | None, typer.Option(help="An HTML page that draws the results.")]


@app.command(rich_help_panel="Work with tracks")
@with_options(ReadOptions)
def inspect(file: TrackFile, as_json: AsJson = False, *, options: list[ReadOptions]) -> None:
    """Show how a trajectory file is read, and which rows are dropped."""
    from fedtrail import trajectories

    found = trajectories.inspect(file, options[0])
    for warning in found.warnings:
        note(warning)
    if as_json:
        show_json(found.summary())
    else:
        show(*(f"{fact:<10}{value}" for fact, value in found.facts().items()))
