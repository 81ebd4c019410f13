"""`fedtrail detect`: find dangerous driving in one owner's file."""

from pathlib import Path
from typing import Annotated

import typer

from fedtrail.cli.data_options import with_options
from fedtrail.cli.terminal import note, show
from fedtrail.trajectories.commands import Report, TrackFile
from fedtrail.trajectories.options import ReadOptions

app = typer.Typer()


@app.command(rich_help_panel="Work with tracks")
@with_options(ReadOptions)
def detect(
    file: TrackFile,
    model: Annotated[
        Path, typer.Option(help="A run folder of `fedtrail simulate`, or its model.safetensors.")
    ],
    out: Annotated[Path, typer.Option(help="The alerts: CSV, or GeoJSON if named .geojson.")],
    report: Report = None,
    *,
    options: list[ReadOptions],
) -> None:
    """Find dangerous driving in a trajectory file."""
    from fedtrail.trajectories.export import check_outputs

    check_outputs(out, report, source=file)
    from fedtrail import detection

    found = detection.detect(file, model, options[0])
    for line in found.notes:
        note(line)
    found.write(out)
    if report:
        from fedtrail.detection.page import write_events_page

        write_events_page(report, found)
    flagged = found.events["track_id"].n_unique()
    show(f"Events in {flagged:,} of {len(found.tracks):,} tracks: {out}")
    for label, count in sorted(found.events["label"].value_counts().rows()):
        show(f"  {label}: {count:,}")
