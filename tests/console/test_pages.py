import base64
import hashlib
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.clustering import Clustering
from fedtrail.clustering import page as clusters
from fedtrail.console import charts, page
from fedtrail.trajectories import Tracks, drawing

NASTY = '"><script>x</script><img src=y>'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, wanted):
        return [attributes for tag, attributes in self.elements if tag == wanted]


def tracks_of(xy, ids=None, origin=None):
    count, points, _ = xy.shape
    ids = ids or tuple(map(str, range(count)))
    time = np.tile(np.arange(points, dtype=float), count)
    return Tracks(ids, ids, np.arange(count + 1) * points, xy.reshape(-1, 2), time, origin=origin)


def vertices(data):
    return np.array(re.findall(r"-?\d+", data), dtype=int).reshape(-1, 2).cumsum(axis=0)


def assert_sealed(html):
    """No script, nothing to fetch, a policy that allows only its own stylesheet, and the notice."""
    parsed = Parsed(html)
    assert not {"script", "img", "link", "iframe"} & {tag for tag, _ in parsed.elements}
    assert not {"src", "href", "style"} & {name for _, own in parsed.elements for name in own}
    style = re.search("<style>(.*)</style>", html, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert parsed.all("meta")[1]["content"].startswith(
        f"default-src 'none'; style-src 'sha256-{digest}';"
    )
    assert "Private. This page draws its owner's tracks" in parsed.text
    assert not re.search(r"\b(nan|inf)\b", html)
    return parsed


def test_every_block_keeps_text_as_text():
    blocks = [
        page.render("section.html", title=NASTY),
        page.figures({NASTY: NASTY}),
        charts.line_chart([1], {NASTY: [np.nan], "b": [2]}, x_label=NASTY, y_label=NASTY),
        charts.stacked_bars([NASTY], {NASTY: [1]}, x_label=NASTY, y_label=NASTY),
    ]
    html = page.page(NASTY, *blocks, lead=NASTY, private=True)
    assert NASTY in assert_sealed(html).text


def test_marks_stand_where_their_values_are():
    line = Parsed(charts.line_chart([1, 2, 3], {"a": [0, 8, 10]}, x_label="x", y_label="y"))
    assert vertices(line.all("path")[0]["d"]).tolist() == [[0, 1000], [500, 200], [1000, 0]]
    bars = Parsed(charts.stacked_bars([1], {"a": [0.25], "b": [0.75]}, x_label="x", y_label="y"))
    assert [(r["y"], r["height"]) for r in bars.all("rect")] == [
        ("75.0%", "25.0%"),
        ("0.0%", "75.0%"),
    ]


@given(st.lists(st.floats(-1e9, 1e9), max_size=5))
def test_axis_covers_its_values_with_few_ticks(values):
    axis = charts.axis(values, widen=True)
    assert 2 <= len(axis.ticks) <= 8
    assert all(-1e-3 <= share <= 1.001 for share in axis.share(values))


def test_map_keeps_north_up_and_a_strip_is_turned_and_stretched():
    square = drawing.view_of(np.array([[0.0, 0], [100, 0], [100, 80]]))
    start, east, north = square.place(np.array([[0.0, 0], [10, 0], [0, 10]]))
    assert east - start == pytest.approx([10 * square.scale, 0])
    assert north - start == pytest.approx([0, -10 * square.scale])
    road = np.column_stack([np.sin(np.arange(50)), -10.0 * np.arange(50)])
    strip = drawing.view_of(road)
    assert strip.stretch > 20
    assert strip.place(road)[[0, -1], 0] == pytest.approx([70, 930], abs=1)


def test_clusters_page_stays_small_for_a_city(tmp_path):
    rng = np.random.default_rng(0)
    xy = rng.normal(0, 5_000, (20_000, 1, 2)) + rng.normal(0, 300, (20_000, 40, 2)).cumsum(axis=1)
    tracks, path = tracks_of(xy, origin=(121.0, 31.0)), tmp_path / "page.html"
    indices = {"silhouette": 0.256, "davies_bouldin": float("nan")}
    clusters.write_clusters_page(
        path, Clustering(tracks, np.arange(20_000) % 50, np.arange(50), indices)
    )
    parsed = assert_sealed(path.read_text())
    assert path.stat().st_size < 1_200_000
    assert "a random 1,500 of the 20,000 tracks" in parsed.text
    assert "the 48 largest of the 50 clusters" in parsed.text
    assert "Silhouette (higher is better)0.26" in parsed.text


def test_single_point_and_empty_cluster_can_be_drawn():
    tracks = tracks_of(np.zeros((1, 1, 2)), ids=(NASTY,))
    section = clusters.clusters_section(Clustering(tracks, np.array([1]), np.array([-1, 0]), {}))
    assert f"1 track, such as {NASTY}" in assert_sealed(page.page("", section, private=True)).text


def test_a_straight_route_on_a_map_keeps_its_direction_and_its_width():
    x = np.linspace(900, 0, 30)
    west, north = np.column_stack([x, np.sin(x) / 10]), np.column_stack([0 * x, 900 - x])
    tracks = tracks_of(np.array([west, north]), origin=(11.0, 48.0))
    section = clusters.clusters_section(Clustering(tracks, np.arange(2), np.arange(2), {}))
    assert "stretched" not in section
    assert [abs(int(a)) for a in re.findall(r"rotate\((-?\d+)\)", section)] == [180, 90] * 2
