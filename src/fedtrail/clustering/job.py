"""The clustering job: a federated VAE, then k-medoids on the participants' sealed group means."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from markupsafe import Markup
from msgspec import structs

from fedtrail.audit import Audit
from fedtrail.clustering import federated, labels_table
from fedtrail.clustering.arrays import Integers
from fedtrail.clustering.page import clusters_section
from fedtrail.clustering.privacy import MIN_GROUP
from fedtrail.clustering.results import assess
from fedtrail.fl.training.job import Job
from fedtrail.fl.training.torch_trainer import TorchTrainer
from fedtrail.simulation import folders
from fedtrail.support.tables import write_csv
from fedtrail.trajectories import ReadOptions, Tracks, read
from fedtrail.trajectories.export import check_output
from fedtrail.trajectories.projection import reproject
from fedtrail.trajectories.simulation import RunSetup, errors_about

log = logging.getLogger(__name__)

_TRIP = re.compile(r"#\d+\Z")  # What a trip adds to the id of its track.


def job(options: ReadOptions | None = None, min_group: int = MIN_GROUP) -> Job:
    """The job for terms with this `min_group`, reading files with these options."""
    return Job(
        build=federated.build,
        plan=lambda path, settings: federated.plan(read(path, options), min_group) | settings,
        load=lambda path, settings: federated.prepare(read(path, options), settings, min_group),
        train=federated.train,
        evaluate=federated.evaluate,
        summarise=federated.summarise,
        label=federated.label,
    )


def simulate(areas: Mapping[str, Tracks], setup: RunSetup, out: Path) -> Audit:
    """Cluster these areas' tracks into a run folder."""
    min_group = setup.policy.min_group
    settings = federated.plan(next(iter(areas.values())), min_group)
    settings["timed"] = all(tracks.time is not None for tracks in areas.values())
    policy = structs.replace(setup.policy, settings=settings, across_areas="mean")
    setup = replace(setup, policy=policy)
    data = {}
    for name, tracks in areas.items():
        with errors_about(f"Area {name}"):
            parts = setup.split(tracks)
            data[name] = [federated.prepare(part, settings, min_group) for part in parts]
    owners = [(name, item) for name, items in data.items() for item in items]
    with setup.run(job(), data, owners[0][1], out) as run:
        labels = [role.labels(run.simulation.task) for role in run.simulation.participants]
        if policy.k and (found := len(np.unique(np.concatenate(labels)))) < policy.k:
            log.warning(
                "Only %d of the %d clusters hold a track: a participant shows a route only if %d "
                "of its vehicles take it. `fedtrail cluster` has no such limit.",
                *(found, policy.k, min_group),
            )
        write_csv(run.folder / folders.CLUSTERS, _table(areas, owners, labels))
        run.sections = [_section(owners, np.concatenate(labels))]
    return run.audit


def write_labels(trainer: TorchTrainer, labels: Integers, out: Path, data: Path) -> None:
    """Write the cluster of each of a participant's tracks, and whether it is a stray."""
    check_output(out, data)
    write_csv(out, _labels_table(trainer.data, labels))


def _labels_table(data: federated.PreparedTracks, labels: Integers) -> pl.DataFrame:
    return labels_table(data.tracks, labels, data.completed.stray)


def _table(
    areas: Mapping[str, Tracks],
    owners: Sequence[tuple[str, federated.PreparedTracks]],
    labels: Sequence[Integers],
) -> pl.DataFrame:
    """Every participant's labels, in the order of the files."""
    parts = [
        _labels_table(item, own).with_columns(area=pl.lit(name))
        for (name, item), own in zip(owners, labels, strict=True)
    ]
    table = pl.concat(parts, how="diagonal_relaxed")
    # A trip stands where its track did.
    sources = ((name, _TRIP.sub("", track)) for name in areas for track in areas[name].ids)
    order = {source: position for position, source in enumerate(dict.fromkeys(sources))}
    rows = table.select("area", "track_id").iter_rows()
    positions = [order.get((name, _TRIP.sub("", track)), -1) for name, track in rows]
    table = table[np.argsort(positions, kind="stable")]
    shared = pl.col("area").n_unique().over("track_id") > 1
    qualified = pl.when(shared).then(pl.format("{}/{}", "area", "track_id")).otherwise("track_id")
    table = table.with_columns(track_id=qualified)
    return table if len(areas) > 1 else table.drop("area")


def _section(owners: Sequence[tuple[str, federated.PreparedTracks]], labels: Integers) -> Markup:
    """The clusters of all the participants' tracks, on one map."""
    data = [item for _, item in owners]
    parts = [reproject(item.tracks, data[0].tracks.origin) for item in data]
    # Two areas may each have a vehicle 17.
    prefixes = [f"{name}/" if owners[0][0] != owners[-1][0] else "" for name, _ in owners]
    times = [part.time for part in parts if part.time is not None]
    drawn = Tracks(
        ids=tuple(a + name for a, part in zip(prefixes, parts, strict=True) for name in part.ids),
        vehicles=tuple(
            a + v for a, part in zip(prefixes, parts, strict=True) for v in part.vehicles
        ),
        offsets=np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]).cumsum(),
        xy=np.concatenate([part.xy for part in parts]),
        time=np.concatenate(times) if len(times) == len(parts) else None,
        origin=parts[0].origin,
    )
    stray = np.concatenate([item.completed.stray for item in data])
    fragment = np.concatenate([item.completed.fragment for item in data])
    return clusters_section(assess(drawn, labels, stray=stray, fragment=fragment))
