"""A finished clustering, and the tables that it is written as."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fedtrail.clustering.arrays import Flags, Integers
from fedtrail.clustering.indices import QualityIndices, score
from fedtrail.clustering.paths import Paths, trace
from fedtrail.trajectories.export import times_as_read, write_geojson, write_table
from fedtrail.trajectories.tracks import Tracks


@dataclass(frozen=True, eq=False)
class Clustering:
    """What `cluster` found.

    Attributes:
        tracks: The tracks that were clustered. They are trips if the source was split.
        labels: The nearest cluster of each track.
        representatives: The position of each cluster's most typical track; -1 if it is empty.
        indices: `silhouette`, `davies_bouldin` and `calinski_harabasz`, each None where it is
            undefined. They are measured on the tracks' waypoints whatever the method, so that
            methods can be compared.
        stray: Whether each track fits no route. By default none is a stray.
    """

    tracks: Tracks
    labels: Integers
    representatives: Integers
    indices: QualityIndices
    stray: Flags = field(default_factory=lambda: np.zeros(0, np.bool_))

    def __post_init__(self) -> None:
        if len(self.stray) == 0:
            object.__setattr__(self, "stray", np.zeros(len(self.labels), np.bool_))

    @property
    def k(self) -> int:
        """The number of clusters that hold a track."""
        return int((self.representatives >= 0).sum())

    def sizes(self) -> pl.DataFrame:
        """`cluster,tracks,vehicles,strays`, a row for each cluster that holds a track.

        `tracks` and their distinct `vehicles` leave out the cluster's strays.
        """
        vehicles = pl.Series(self.tracks.vehicles, dtype=pl.String)
        rows = pl.DataFrame({"cluster": self.labels, "vehicle": vehicles, "stray": self.stray})
        stray = pl.col("stray")
        return (
            rows.group_by("cluster")
            .agg(
                tracks=(~stray).sum(),
                vehicles=pl.col("vehicle").filter(~stray).n_unique(),
                strays=stray.sum(),
            )
            .sort("cluster")
        )

    def table(self) -> pl.DataFrame:
        """A row a track; see `labels_table`."""
        return labels_table(self.tracks, self.labels, self.stray)

    def write(self, path: str | Path) -> None:
        """Write the rows of `table`.

        Args:
            path: Ending in .geojson or .json, it gets GeoJSON with each track's path. Otherwise it
                gets CSV. A file that is there is replaced.

        Raises:
            InputError: The name promises another format, such as .xlsx.
        """
        lines = (self.tracks.xy[self.tracks.span(track)] for track in range(len(self.tracks)))
        write_table(
            Path(path), self.table(), lines, self.tracks.origin, in_pixels=self.tracks.in_pixels
        )

    def write_routes(self, path: str | Path) -> None:
        """Write each cluster's representative track as GeoJSON, with the cluster's `sizes`.

        Args:
            path: A file that is there is replaced.
        """
        chosen = self.representatives[self.representatives >= 0]
        table = self.sizes().with_columns(track_id=pl.Series([self.tracks.ids[i] for i in chosen]))
        lines = [self.tracks.xy[self.tracks.span(track)] for track in chosen]
        write_geojson(Path(path), table, lines, self.tracks.origin, in_pixels=self.tracks.in_pixels)


def assess(
    tracks: Tracks,
    labels: ArrayLike,
    paths: Paths | None = None,
    *,
    stray: Flags | None = None,
    fragment: Flags | None = None,
) -> Clustering:
    """The representatives and indices of any labels from 0 up, such as a federated task's.

    A fragment or a stray represents a cluster only if nothing better can.
    """
    stray = np.zeros(len(tracks), np.bool_) if stray is None else stray
    rank = np.where(stray, 2, 0 if fragment is None else fragment)
    clusters, paths = np.asarray(labels, np.int64), paths or trace(tracks)
    points, representatives = paths.flat, np.full(clusters.max() + 1, -1)
    for cluster in np.unique(clusters):
        members = np.flatnonzero(clusters == cluster)
        members = members[rank[members] == rank[members].min()]
        gaps = np.linalg.norm(points[members] - np.median(points[members], axis=0), axis=1)
        # Where tracks run all ways, the most central one is a vehicle that hardly moved.
        short = paths.length[members] < 0.8 * np.median(paths.length[members])
        representatives[cluster] = members[np.where(short, np.inf, gaps).argmin()]
    return Clustering(tracks, clusters, representatives, score(points, [clusters])[0], stray)


def labels_table(tracks: Tracks, labels: ArrayLike, stray: ArrayLike = False) -> pl.DataFrame:
    """`track_id,cluster,stray`, a row a track.

    Where an id is not the vehicle's own, as for a taxi's trips, `vehicle` follows, and the
    track's `start` and `end` as the input wrote its times; these lead back to the input's rows.
    """
    columns = {
        "track_id": pl.Series(tracks.ids, dtype=pl.String),
        "cluster": pl.Series(np.asarray(labels, np.int64)),
        "stray": pl.Series(np.full(len(tracks), stray, np.bool_)),
    }
    if tracks.ids != tracks.vehicles:
        columns["vehicle"] = pl.Series(tracks.vehicles, dtype=pl.String)
        if tracks.time is not None:
            columns["start"] = times_as_read(tracks, tracks.time[tracks.offsets[:-1]])
            columns["end"] = times_as_read(tracks, tracks.time[tracks.offsets[1:] - 1])
    return pl.DataFrame(columns)
