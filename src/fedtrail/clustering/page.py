"""The page of routes: the tracks that fit none, all routes on one map, then each by itself."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from markupsafe import Markup

from fedtrail.clustering.arrays import Floats, Integers
from fedtrail.clustering.colours import route_colours
from fedtrail.clustering.maps import Line, draw, frame_around, position
from fedtrail.clustering.names import route_names
from fedtrail.clustering.paths import trace
from fedtrail.clustering.results import Clustering
from fedtrail.console.page import counted, figures, render, write_page
from fedtrail.trajectories.tracks import Tracks

# With these limits, the page stays near 1 MB.
MOST_CLUSTERS = 48
MOST_TRACKS = 1_500  # on the large map
MOST_STRAYS = 200  # on their own map and in their table

_STRAYS_AMONG_ROUTES = 40
_MOST_MEMBERS = 25  # on a cluster's own map
_POINTS, _ROUTE_POINTS, _SMALL_POINTS = 24, 128, 12
_OTHERS = ("gray", "")  # the colours of the clusters beyond the largest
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
    """The totals, the strays, one map of every cluster, and a card each for the largest."""
    tracks, labels, stray = clustering.tracks, clustering.labels, clustering.stray
    sizes = clustering.sizes().sort("tracks", descending=True, maintain_order=True)
    shown = sizes.head(MOST_CLUSTERS).filter(sizes["tracks"][:MOST_CLUSTERS] > 0)
    typical = tracks.take(clustering.representatives[shown["cluster"].to_numpy()])
    names, routes = _routes(typical, shown["cluster"].to_list())

    order = np.random.default_rng(0).permutation(len(tracks))
    on_routes = order[~stray[order]]
    members = [
        Line(_path(tracks, track, _POINTS), "member", route.colours if route else _OTHERS)
        for track in on_routes[:MOST_TRACKS]
        for route in [routes.get(labels[track])]
    ]
    # A city's few trips to the airport must not shrink the rest to a dot.
    trim = 1.5 if tracks.origin and len(tracks) > 200 and sizes["tracks"].sum() > MOST_TRACKS else 0
    points = [line.points for line in (*members, *routes.values())] or [tracks.xy]
    frame = frame_around(np.concatenate(points), tracks.origin, trim)
    strays = [_stray_line(tracks, track) for track in order[stray[order]][:_STRAYS_AMONG_ROUTES]]

    context = [Line(_path(typical, i, _SMALL_POINTS), "context") for i in range(len(typical))]
    cards = []
    for i, row in enumerate(shown.iter_rows(named=True)):
        route = replace(routes[row["cluster"]], label="")
        chosen = on_routes[labels[on_routes] == row["cluster"]][:_MOST_MEMBERS]
        own = [Line(_path(tracks, t, _SMALL_POINTS), "member", route.colours) for t in chosen]
        cards.append(
            {
                "cluster": row["cluster"],
                "name": names[i],
                "tracks": counted(row["tracks"], "track"),
                "vehicles": counted(row["vehicles"], "vehicle"),
                "typical": typical.ids[i],
                "start": position(route.points[0], tracks.origin),
                "end": position(route.points[-1], tracks.origin),
                "map": draw(frame, [*context[:20], *own, route], route.title, small=True),
            }
        )
    totals = {
        "Tracks": len(tracks),
        "Vehicles": len(set(tracks.vehicles)),
        "Clusters": len(sizes),
        "Tracks that fit no route": int(stray.sum()),
    }
    indices = {_INDEX_NAMES[name]: _figure(value) for name, value in clustering.indices.items()}
    return render(
        "fedtrail.clustering:clusters.html",
        title=title,
        figures=figures({name: f"{count:,}" for name, count in totals.items()}),
        strays=_strays(clustering, list(routes.values())) if stray.any() else None,
        overview=draw(frame, [*members, *strays, *routes.values()], "All clusters"),
        drawn=len(members),
        total=len(on_routes),
        clusters=int((sizes["tracks"] > 0).sum()),
        members=_MOST_MEMBERS,
        cards=cards,
        indices=figures(indices) if indices else None,
    )


def _routes(typical: Tracks, clusters: list[int]) -> tuple[list[str], dict[int, Line]]:
    """The name of each cluster, and its bold line by its number."""
    if not clusters:
        return [], {}
    names, colours = route_names(typical), route_colours(trace(typical).waypoints)
    return names, {
        cluster: Line(
            _path(typical, i, _ROUTE_POINTS),
            "route",
            colours[i],
            label=str(cluster),
            title=f"Cluster {cluster}: {names[i]}",
        )
        for i, cluster in enumerate(clusters)
    }


def _strays(clustering: Clustering, routes: list[Line]) -> dict[str, object]:
    """The longest strays, as a table and on a map that is wide enough for them."""
    tracks, every = clustering.tracks, np.flatnonzero(clustering.stray)
    longest: Integers = every[np.argsort(-trace(tracks.take(every)).length, kind="stable")]
    longest = longest[:MOST_STRAYS]
    lines = [_stray_line(tracks, track) for track in longest]
    rows = [
        (
            tracks.ids[track],
            tracks.vehicles[track],
            *(position(end, tracks.origin) for end in line.points[[0, -1]]),
            clustering.labels[track],
        )
        for track, line in zip(longest, lines, strict=True)
    ]
    lines = routes + lines
    frame = frame_around(np.concatenate([line.points for line in lines]), tracks.origin)
    return {
        "count": len(every),
        "heading": f"{counted(len(every), 'track')} fit{'s' if len(every) == 1 else ''} no route",
        "map": draw(frame, lines, "The tracks that fit no route"),
        "rows": rows,
    }


def _stray_line(tracks: Tracks, track: int) -> Line:
    return Line(_path(tracks, track, _POINTS), "stray", title=f"Track {tracks.ids[track]}")


def _path(tracks: Tracks, track: int, most: int) -> Floats:
    """At most `most` of a track's points, its ends among them."""
    points = tracks.xy[tracks.span(track)]
    return points[np.linspace(0, len(points) - 1, min(most, len(points))).round().astype(np.int64)]


def _figure(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"
