"""The page of routes, as an analyst sees it in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pytest

from fedtrail.clustering import cluster
from fedtrail.clustering.colours import route_colours
from fedtrail.clustering.page import clusters_section, write_clusters_page
from fedtrail.clustering.results import assess
from fedtrail.trajectories.projection import to_degrees
from tests.harness.route_scenes import drive, with_strays

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = "<img src=x>"
ORIGIN = (13.0, 52.0)


@pytest.fixture(scope="module")
def found():
    """Two routes, driven by five buses each, and three strays."""
    routes = [[(0, 0), (900, 0), (900, 700)], [(400, 800), (400, -300)]]
    tracks, truth = drive(routes, [35, 25], seed=41, speed=10, step=2, wander=2, jitter=1)
    tracks = replace(tracks, vehicles=tuple(f"bus {r}-{i % 5}" for i, r in enumerate(truth)))
    tracks, _ = with_strays(tracks, truth, 41, "corner")
    return cluster(replace(tracks, ids=(*tracks.ids[:-1], HOSTILE), origin=ORIGIN), 2)


@pytest.fixture(scope="module")
def tab(browser, found, tmp_path_factory):
    write_clusters_page(path := tmp_path_factory.mktemp("page") / "routes.html", found)
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    complaints, requests = [], []
    page.set_default_timeout(300_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    yield page
    assert (complaints, requests) == ([], [path.as_uri()])


def test_the_tracks_that_fit_no_route_are_one_click_from_the_first_screen(tab):
    summary = tab.get_by_text("3 tracks fit no route")
    assert summary.bounding_box()["y"] < 700
    assert not tab.locator("details table").is_visible()
    summary.click()
    names = tab.locator("details td:first-child").all_inner_texts()
    assert sorted(names) == [HOSTILE, "stray 0", "stray 1"]
    assert [line.is_visible() for line in tab.locator("details .stray").all()] == [True] * 3


def test_each_route_has_a_colour_a_number_a_name_and_its_vehicles(tab):
    lines = tab.locator(".overview .route").all()
    colours = {line.evaluate("line => getComputedStyle(line).stroke") for line in lines}
    assert len(colours - {"none"}) == 2
    assert tab.locator(".overview .number text").all_text_contents() == ["0", "1"]
    first, second = tab.locator("article").all_inner_texts()
    assert re.search(r"5 vehicles\s+Heads east, then north · 1\.\d km .*35 tracks", first, re.S)
    assert re.search(r"5 vehicles\s+Heads south .*25 tracks", second, re.S)


def test_the_map_s_coordinates_are_where_the_tracks_are(tab, found):
    ticks = {
        float(label.text_content().removesuffix("° E")): float(label.get_attribute("x"))
        for label in tab.locator(".overview .coordinate", has_text="° E").all()
    }
    x = float(tab.locator(".overview .route").nth(1).get_attribute("points").split()[0])
    start = found.tracks.xy[found.tracks.offsets[found.representatives[1]]]
    shown = np.interp(x, list(ticks.values()), list(ticks))
    assert shown == pytest.approx(to_degrees(start, ORIGIN)[0], abs=1e-4)


def test_no_two_of_48_routes_share_a_colour():
    places = np.random.default_rng(0).normal(size=(48, 16, 2))
    assert len({colour for colour, _ in route_colours(places)}) == 48


def test_a_page_of_nothing_but_strays_can_be_drawn(found):
    every = np.ones(len(found.tracks), np.bool_)
    assert "63 tracks fit no route" in clusters_section(
        assess(found.tracks, found.labels, stray=every)
    )
