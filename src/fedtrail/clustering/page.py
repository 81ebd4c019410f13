"""The page of clusters: all of them on one plot, then each by itself."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from markupsafe import Markup

from fedtrail.clustering.results import Clustering
from fedtrail.console.charts import COLOURS
from fedtrail.console.page import counted, figures, render, write_page
from fedtrail.trajectories.arrays import Floats
from fedtrail.trajectories.drawing import LANE, Layer, path_plot, thinned, view_of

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


def write_clusters_page(path: Path, clustering: Clustering) -> None:
    """Write the page that draws a clustering."""
    lead = "Tracks grouped by the way they go, with a typical track for each group."
    section = clusters_section(clustering, title="")
    write_page(path, "Common routes", section, lead=lead, private=True)


def clusters_section(clustering: Clustering, *, title: str = "Clusters") -> Markup:
    """The indices, one plot of every cluster, and a plot each for the largest."""
    tracks, label_of, typical = clustering.tracks, clustering.labels, clustering.representatives
    found, sizes = np.unique(label_of, return_counts=True)
    largest = np.argsort(-sizes, kind="stable")
    order = np.random.default_rng(0).permutation(len(tracks))

    def paths(chosen: Iterable[int], most_points: int = _MOST_POINTS) -> list[Floats]:
        return [thinned(tracks.xy[tracks.span(track)], most_points) for track in chosen]

    def lead(cluster: int, label: str = "") -> Layer:
        return Layer(paths([typical[cluster]], 4 * _MOST_POINTS), "lead", cluster, label)

    sample = order[:MOST_TRACKS]
    shown = found[largest[:MOST_CLUSTERS]].tolist()
    # A city's few trips to the airport must not shrink the rest to a dot.
    trim = 1.5 if tracks.origin and len(tracks) > 200 else 0.05
    unit = "m" if tracks.origin or tracks.time is not None else None
    view = view_of(np.concatenate(paths(sample)), least=LANE if unit else 0, trim=trim)
    members = [
        Layer(paths(sample[label_of[sample] == cluster]), "member", cluster)
        for cluster in np.unique(label_of[sample]).tolist()
    ]
    overview = members + [lead(cluster, str(cluster)) for cluster in shown]
    context = Layer(paths(order[:_CONTEXT_TRACKS], _MOST_POINTS // 2), "context")
    cards = []
    for cluster, size in zip(shown, sizes[largest].tolist(), strict=False):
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
                "typical": tracks.ids[typical[cluster]],
                "plot": path_plot(near, layers, description=f"Cluster {cluster}", unit=unit),
            }
        )
    totals = {"Tracks": f"{len(tracks):,}", "Clusters": f"{len(found):,}"}
    totals |= {_INDEX_NAMES[name]: _figure(value) for name, value in clustering.indices.items()}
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
