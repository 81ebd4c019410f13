"""`fedtrail detect`."""

from pathlib import Path
from typing import Annotated

import typer

from fedtrail.cli.reading import ReadOptions, with_read_options
from fedtrail.cli.terminal import note, show
from fedtrail.errors import InputError

app = typer.Typer()


@app.command(rich_help_panel="Work with tracks")
@with_read_options
def detect(
    file: Annotated[Path, typer.Argument(help="A trajectory file, or a folder of them.")],
    model: Annotated[Path, typer.Option(help="The model.safetensors of a detection run.")],
    out: Annotated[Path, typer.Option(help="The alerts: CSV, or GeoJSON if named .geojson.")],
    report: Annotated[
        Path | None, typer.Option(help="A page that plots each event's path and speed.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Find dangerous driving in a trajectory file."""
    from fedtrail.trajectories import export

    as_geojson = out.suffix.lower() in (".geojson", ".json")
    export.check_output(out, file, model)
    if report is not None:
        export.check_output(report, file, model)
        if report.resolve() == out.resolve():
            raise InputError(f"--out and --report both name {out}. Name two files.")

    from fedtrail.detection import alerts

    found = alerts.detect(file, model, reading)
    table = found.events.with_columns(
        export.times_as_read(found.tracks, found.events[end]).alias(end) for end in ("start", "end")
    )
    if as_geojson:
        export.write_geojson(out, table, found.paths(), found.tracks.origin)
    else:
        export.write_csv(out, table)
    if report is not None:
        from fedtrail.report.events import write_events_page

        write_events_page(report, found.tracks, found.events, found.notes)
    for line in found.notes:
        note(line)
    flagged = table["track_id"].n_unique()
    show(f"{len(table)} events in {flagged} of {len(found.tracks)} tracks: {out}")
    for label, count in sorted(table["label"].value_counts().rows()):
        show(f"  {label}: {count}")
