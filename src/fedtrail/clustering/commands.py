"""`fedtrail cluster`: find the common routes in one owner's file."""

from pathlib import Path
from typing import Annotated

import typer

from fedtrail.cli.data_options import with_options
from fedtrail.cli.options import AsJson
from fedtrail.cli.terminal import show, show_json
from fedtrail.clustering.methods import Clusterer, Preset, Reducer
from fedtrail.trajectories.commands import Report, TrackFile
from fedtrail.trajectories.options import ReadOptions

app = typer.Typer()


@app.command(rich_help_panel="Work with tracks")
@with_options(ReadOptions)
def cluster(
    file: TrackFile,
    out: Annotated[
        Path,
        typer.Option(
            help="Each track's nearest cluster, and whether it fits no route: CSV, or GeoJSON if "
            "named .geojson."
        ),
    ],
    k: Annotated[
        int | None, typer.Option(help="The number of clusters. Otherwise chosen, from 2 to 29.")
    ] = None,
    routes: Annotated[
        Path | None,
        typer.Option(
            help="The GeoJSON file for each cluster's typical route. Otherwise beside --out, "
            "ending in .routes.geojson."
        ),
    ] = None,
    report: Report = None,
    trips: Annotated[
        bool | None,
        typer.Option(help="Split tracks into trips. Otherwise only if they look like whole days."),
    ] = None,
    preset: Annotated[Preset, typer.Option(help="'paper' is the IKV paper's setting.")] = "default",
    reducer: Annotated[
        Reducer | None,
        typer.Option(help="Replaces the preset's VAE. Only vae and ae complete fragments."),
    ] = None,
    clusterer: Annotated[
        Clusterer | None, typer.Option(help="Replaces the preset's k-medoids.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the training and the search.")] = 0,
    as_json: AsJson = False,
    *,
    options: list[ReadOptions],
) -> None:
    """Group a file's tracks into common routes, on this machine."""
    from fedtrail import clustering
    from fedtrail.trajectories.export import check_outputs

    routes = routes or out.parent / f"{out.stem}.routes.geojson"
    check_outputs(out, routes, report, source=file)
    found = clustering.cluster(
        file,
        k,
        preset=preset,
        reducer=reducer,
        clusterer=clusterer,
        trips=trips,
        seed=seed,
        options=options[0],
    )
    found.write(out)
    found.write_routes(routes)
    if report:
        from fedtrail.clustering.page import write_clusters_page

        write_clusters_page(report, found)
    counts = {"tracks": len(found.tracks), "clusters": found.k, "strays": int(found.stray.sum())}
    outputs = {"labels": out, "routes": routes, "report": report}
    files = {name: str(path) for name, path in outputs.items() if path}
    if as_json:
        show_json(counts | found.indices | files)
        return
    indices = {n: "undefined" if v is None else f"{v:.3f}" for n, v in found.indices.items()}
    show(*(f"{name:<19}{value}" for name, value in (counts | indices | files).items()))
