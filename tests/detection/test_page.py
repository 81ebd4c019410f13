import re
from dataclasses import replace

import polars as pl
import pytest

from fedtrail.detection import Detection, detect
from fedtrail.detection.labels import NAMES
from fedtrail.detection.page import MOST_DRAWN, events_section, write_events_page
from fedtrail.trajectories.tracks import TimeNotation
from tests.detection.roads import EVENTS, FILES, TIME, path, ramp, tracks_of, traffic, wave

pytestmark = pytest.mark.xdist_group("detector")  # It is slow to train.

NASTY = '"><script>x</script><img src=y>'
WORST = dict(
    zip(NAMES[1:], ("faster", "long_stop", "frequent_shifting", "wider", NASTY), strict=True)
)


@pytest.fixture(scope="module")
def found():
    """Each kind, two of them with a milder event before the worst, and a wrong-way driver."""
    paths = {label: place for label, (place, _, _) in EVENTS.items()}
    paths |= {f"mild{n}": path(12, wave(10 + n, 4, 3)) for n in range(MOST_DRAWN)}
    paths["faster"] = path(12 + 24 * (ramp(30, 3) - ramp(36, 20)))
    paths["wider"] = path(12, 2 * wave(40, 4, 3))
    paths[NASTY] = path(12)[::-1]
    tracks = tracks_of({name: (TIME + 1, place) for name, place in paths.items()} | traffic())
    return detect(tracks, FILES / "detector-0.2.0.safetensors")


@pytest.fixture
def page(browser, found, tmp_path):
    """The alerts page on a laptop's screen. It must log nothing, and ask for nothing but itself."""
    write_events_page(file := tmp_path / "alerts.html", found)
    page, seen = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("request", lambda request: seen.append(request.url))
    page.on("console", lambda message: seen.append(message.text))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert seen == [file.as_uri()]


def on_screen(page, element):
    box = element.bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= page.viewport_size["height"]


def test_the_worst_of_each_kind_is_on_the_first_screen_and_drawn_one_click_away(page, found):
    for label, track in WORST.items():
        page.evaluate("scrollTo(0, 0)")
        (reason,) = found.events.filter(track_id=track, label=label)["reason"]
        line = page.locator("#worst li", has_text=label.replace("_", " "))
        assert on_screen(page, line)
        assert reason in line.inner_text() and f"Track {track}," in line.inner_text()

        line.get_by_role("link").click()
        card = page.locator(f"#{label} article").first
        assert on_screen(page, card)
        assert reason in card.inner_text() and f"Track {track} at" in card.inner_text()
        assert re.search(r"Starts at [\d.]+ s, lasts [\d.]+\ss", card.inner_text())


def test_the_table_and_the_map_hold_every_event(page, found):
    page.get_by_role("link", name="Table of all events").click()
    rows = page.locator("#all tbody tr")
    assert on_screen(page, rows.first)
    assert rows.count() == page.locator("#where a").count() == len(found.events)
    swings = rows.filter(has_text="Swerving").locator("td:nth-child(2)").all_inner_texts()
    assert len(swings) > MOST_DRAWN == page.locator("#swerving article").count()
    assert swings == sorted(swings, reverse=True) and swings[0] == "2.0 m"
    targets = page.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))")
    assert all(page.locator(target).count() == 1 for target in set(targets))


def test_a_wrong_way_driver_is_drawn_against_the_other_traffic(page):
    card = page.locator("#reverse_driving article").first

    def headings(arrows):
        turns = card.locator(arrows).evaluate_all(
            "all => all.map(a => a.getAttribute('transform'))"
        )
        return {abs(int(re.search(r"-?\d+", turn)[0])) for turn in turns}

    assert headings(".end:not(.grey) path") == {0}
    assert min(headings(".end.grey path")) > 90
    assert "−40" in card.locator(".chart").text_content()


def test_the_page_fits_a_phone_and_keeps_text_as_text(page):
    page.set_viewport_size({"width": 380, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert page.locator("script, img").count() == 0


def test_places_and_times_are_as_the_file_has_them(found):
    tracks = replace(found.tracks, origin=(11.0, 48.0), notation=TimeNotation(None, "UTC"))
    events = found.events.filter(track_id="long_stop").with_columns(start=pl.lit(1.0))
    section = events_section(Detection(events, ["Too <sparse>."], tracks), title="Some", most=3)
    assert "at 48.00000, 11.00002" in section and "Starts at 1970-01-01 00:00:01Z" in section
    assert "Too &lt;sparse&gt;." in section


def test_a_page_without_events_says_so(found, tmp_path):
    write_events_page(tmp_path / "page.html", replace(found, events=found.events.clear()))
    assert "No event was found in 29 tracks." in (tmp_path / "page.html").read_text()
