"""The page of clusters: all of them on one plot, then each by itself."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from fedtrail.console.charts import COLOURS, Floats
from fedtrail.console.page import counted, figures, render, write_page
from fedtrail.trajectories.drawing import LANE, Layer, path_plot, thinned, view_of
from fedtrail.trajectories.tracks import Tracks

MOST_CLUSTERS = 48
MOST_TRACKS = 1_500  # On the large plot. With the limit on points, the page stays below 1 MB.

_MOST_POINTS = 32
_MOST_MEMBERS = 40  # On a cluster's own plot.
_CONTEXT_TRACKS = 60
_INDEX_NAMES = {
    "silhouette": "Silhouette (higher is better)",
    "davies_bouldin": "Davies–Bouldin (lower is better)",
    "calinski_harabasz": "Calinski–Harabasz (higher is better)",
}


def write_clusters_page(
    path: Path,
    tracks: Tracks,
    labels: ArrayLike,
    representatives: ArrayLike,
    indices: Mapping[str, float | None],
) -> None:
    """Write the page for `labels`, one a track, and `representatives`, a track for each cluster."""
    write_page(
        path,
        "Common routes",
        clusters_section(tracks, labels, representatives, indices, title=""),
        lead="Tracks grouped by the way they go, with a typical track for each group.",
        private=True,
    )


def clusters_section(
    tracks: Tracks,
    labels: ArrayLike,
    representatives: ArrayLike,
    indices: Mapping[str, float | None],
    *,
    title: str = "Clusters",
    most: int = MOST_CLUSTERS,
) -> Markup:
    """The indices, one plot of every cluster, and a plot each for the `most` largest.

    A label below zero is a track in no cluster, and a representative below zero is none.
    """
    label_of = np.asarray(labels, dtype=np.int64)
    leads = dict(enumerate(np.asarray(representatives, dtype=np.int64).tolist()))
    found, sizes = np.unique(label_of[label_of >= 0], return_counts=True)
    largest = np.argsort(-sizes, kind="stable")
    order = np.random.default_rng(0).permutation(len(tracks))

    def paths(chosen: ArrayLike, most_points: int = _MOST_POINTS) -> list[Floats]:
        picked = np.asarray(chosen, dtype=np.int64)
        return [
            thinned(tracks.xy[tracks.span(track)], most_points) for track in picked[picked >= 0]
        ]

    def lead(cluster: int, label: str = "") -> Layer:
        return Layer(paths([leads.get(cluster, -1)], 4 * _MOST_POINTS), "lead", cluster, label)

    sample = order[:MOST_TRACKS]
    shown = found[largest[:MOST_CLUSTERS]].tolist()
    # A city's few trips to the airport must not shrink the rest to a dot.
    trim = 1.5 if tracks.origin and len(tracks) > 200 else 0.05
    unit = "m" if tracks.origin or tracks.time is not None else None
    view = view_of(np.concatenate(paths(sample)), least=LANE if unit else 0, trim=trim)
    members = [
        Layer(
            paths(sample[label_of[sample] == cluster]), "member", cluster if cluster >= 0 else None
        )
        for cluster in np.unique(label_of[sample]).tolist()
    ]
    overview = members + [lead(cluster, str(cluster)) for cluster in shown]
    context = Layer(paths(order[:_CONTEXT_TRACKS], _MOST_POINTS // 2), "context")
    cards = []
    for cluster, size in zip(shown[:most], sizes[largest].tolist(), strict=False):
        own = Layer(paths(order[label_of[order] == cluster][:_MOST_MEMBERS]), "member", cluster)
        layers = [context, own, lead(cluster)]
        # On a junction the place tells clusters apart; in a city each would be a speck on it.
        near = view
        if tracks.origin and view.stretch == 1:
            near = view_of(np.concatenate(own.paths), aspect=0.8, least=LANE, trim=2, upright=True)
        cards.append(
            {
                "cluster": cluster,
                "colour": cluster % COLOURS,
                "tracks": counted(size, "track"),
                "share": size / len(tracks),
                "typical": tracks.ids[leads[cluster]] if leads.get(cluster, -1) >= 0 else None,
                "plot": path_plot(near, layers, description=f"Cluster {cluster}", unit=unit),
            }
        )
    totals = {"Tracks": f"{len(tracks):,}", "Clusters": f"{len(found):,}"}
    totals |= {_INDEX_NAMES.get(name, name): _figure(value) for name, value in indices.items()}
    return render(
        "fedtrail.clustering:clusters.html",
        title=title,
        figures=figures(totals),
        overview=path_plot(view, overview, description="All clusters", unit=unit),
        drawn=len(sample),
        total=len(tracks),
        clusters=len(found),
        members=_MOST_MEMBERS,
        cards=cards,
    )


def _figure(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"
