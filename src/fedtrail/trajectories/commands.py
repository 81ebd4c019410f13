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
def inspect(
    file: TrackFile,
    as_json: AsJson = False,
    save_options: Annotated[
        Path | None, typer.Option(help="Write the options of this reading, for --read-options.")
    ] = None,
    *,
    options: list[ReadOptions],
) -> None:
    """Show how a trajectory file is read, and which rows are dropped."""
    from fedtrail import trajectories
    from fedtrail.support.files import write_file
    from fedtrail.trajectories.export import check_output
    from fedtrail.trajectories.saved_options import as_toml

    if save_options:
        check_output(save_options, file)
    found = trajectories.inspect(file, options[0])
    if save_options:
        write_file(save_options, as_toml(found.options).encode())
    for warning in found.warnings:
        note(warning)
    if as_json:
        show_json(found.summary())
    else:
        show(*(f"{fact:<10}{value}" for fact, value in found.facts().items()))
