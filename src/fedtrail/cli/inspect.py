"""`fedtrail inspect`: show how a trajectory file is read."""

import typer

from fedtrail.cli.options import AsJson
from fedtrail.cli.reading import ReadOptions, TrackFile, with_read_options
from fedtrail.cli.terminal import note, show, show_json

app = typer.Typer()


@app.command(rich_help_panel="Work with tracks")
@with_read_options
def inspect(file: TrackFile, as_json: AsJson = False, *, reading: ReadOptions) -> None:
    """Show how a trajectory file is read, and which rows are dropped."""
    from fedtrail import trajectories

    found = trajectories.inspect(file, reading)
    for warning in found.warnings:
        note(warning)
    if as_json:
        show_json(found.summary())
    else:
        show(*(f"{fact:<10}{value}" for fact, value in found.facts().items()))
