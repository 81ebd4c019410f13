import base64
import json
import re
from contextlib import contextmanager
from itertools import pairwise

import pytest

from fedtrail.audit import audit
from fedtrail.console.explorer import write_explorer
from fedtrail.lineage.impact import impact_of
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.verdicts import Reason
from tests.audit.scribe import HOSTILE, Scribe, worked_case
from tests.toy import audited, played

pytestmark = pytest.mark.xdist_group("browser")

WIDE, NARROW = 1280, 380
BOXES = "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page()
    page.set_default_timeout(300_000)
    return page


@pytest.fixture
def explored(tab, tmp_path):
    """Opens an audit's page, which must log nothing and ask for nothing but itself."""

    @contextmanager
    def explore(outcome):
        write_explorer(path := tmp_path / "explorer.html", outcome)
        seen = []
        listeners = {
            "request": lambda request: seen.append(request.url),
            "console": lambda message: seen.append(message.text),
            "pageerror": lambda error: seen.append(str(error)),
        }
        for event, listener in listeners.items():
            tab.on(event, listener)
        tab.set_viewport_size({"width": WIDE, "height": 800})
        tab.goto(path.as_uri())
        yield tab
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
        assert seen == [path.as_uri()]

    return explore


def node(page, record):
    return page.locator(f'.plot [data-step="{record.index}"]')


def reached(page):
    return set(page.locator(".node.reached").evaluate_all("all => all.map(n => +n.dataset.step)"))


def fits(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_passing_run_opens_on_its_verdict_and_holds_no_content(consortium, explored, tmp_path):
    simulation = played(consortium, sizes=(2, 1), clustering=True)
    task, ledger = simulation.task, simulation.auditor.ledger
    with explored(audited(simulation)) as page:
        assert page.locator("h2").first.inner_text() == "Audit passed"
        assert page.locator(".verdict dd").all_inner_texts()[:2] == ["6", "13"]
        assert page.locator(".chart").count() == 2
        update = next(iter(task.rounds[1].inputs[0].values()))
        node(page, update).click()
        shown = page.locator("#detail").inner_text()
        transaction = ledger.entries[update.index].transaction.hex()
        for fact in ledger.signer(update), cid_text(update.cid), transaction, "accepted":
            assert fact in shown
        assert "transaction (unverified)" in shown.lower()
        assert "0.5000 in its fusion, 0.3333 in the model" in shown
        assert fits(page, NARROW)
        page.keyboard.press("Escape")
        assert page.locator("#detail").is_hidden()
    text, read = (tmp_path / "explorer.html").read_text(), simulation.auditor.reader.tensors
    assert "Private" not in text
    for tensor in read(task.model)["w"], read(update)["w"], read(task.result)["medoids"][0]:
        assert tensor.tobytes().hex()[:16] not in text
        assert base64.b64encode(tensor.tobytes()).decode()[:8] not in text
        assert not re.search(r"\W+".join(f"{str(v)[:4]}[0-9]*" for v in tensor[:3]), text)


def test_a_failing_run_names_the_author_and_marks_the_node(explored):
    scribe = Scribe()
    task = scribe.task({"north": ["ann", "bob"]}, rounds=2)
    scribe.round(task)
    wrong = scribe.round(task, {"bob": Reason.OVERSIZED}).area_models[0]
    with explored(scribe.audit(task.opening)) as page:
        assert page.locator("h2").first.inner_text() == "Audit failed"
        assert page.locator(".seal p").inner_text() == "A rule was broken by server 0 in round 2."
        assert page.locator(".unsound").is_visible()
        assert page.locator(".node.broken").get_attribute("data-step") == str(wrong.index)
        page.locator(".verdict button").click()
        assert "wrong_verdict: server 0" in page.locator("#detail").inner_text()
        assert fits(page, NARROW)


def test_a_forged_record_is_not_held_against_the_member_that_it_names(tmp_path):
    scribe = Scribe()
    task = scribe.task({"north": ["ann"]}, rounds=2)
    update = scribe.round(task).inputs[0][scribe.id("ann")]
    replayed = [*scribe.ledger.entries, scribe.ledger.entries[update.index]]
    bundle = scribe.bundle(tmp_path / "run.car", task.opening, replayed)
    write_explorer(tmp_path / "page.html", audit(bundle, trust=scribe.ledger.checkpoint))
    text = (tmp_path / "page.html").read_text()
    assert "in the name of ann" in text and "proves nothing against a member" in text
    assert "A rule was broken by" not in text


def test_a_member_highlights_exactly_its_impact(explored):
    scribe = Scribe()
    first = worked_case(scribe)
    copy = scribe.publish("copy", [first.model], copy=True)
    second = scribe.task({"west": ["eve", "fay"]}, rounds=2, parents=[copy])
    scribe.round(second, {"fay": Reason.NON_FINITE})
    scribe.round(second, close=Kind.DISPUTE)
    final = scribe.publish("final", [second.model, scribe.publish("other")])
    with explored(scribe.audit(final)) as page:
        assert page.locator(".descent button").count() == 5
        for name, fate in ("dan", "is reached"), ("fay", "is not reached"):
            page.locator(f'[data-member="{scribe.id(name)}"]').click()
            assert reached(page) == set(impact_of(scribe.ledger, name).reached)
            assert fate in page.locator("#detail").inner_text()
        assert page.locator(".seal p").inner_text().startswith("Somebody broke a rule")


def test_hostile_names_stay_text(explored):
    scribe = Scribe()
    task = scribe.task({HOSTILE[0]: HOSTILE[:2], HOSTILE[3]: HOSTILE[2:]}, rounds=1)
    round_ = scribe.round(task, {HOSTILE[0]: Reason.OVERSIZED})
    scribe.recall(release := scribe.publish(HOSTILE[3], [task.model], by=HOSTILE[0]), HOSTILE[0])
    with explored(scribe.audit(release)) as page:
        for name in HOSTILE[0], HOSTILE[1], HOSTILE[3]:
            page.locator(f'[data-member="{scribe.id(name)}"]').dispatch_event("click")
            assert page.locator("#detail bdi").text_content() == name
        node(page, round_.area_models[1]).dispatch_event("click")
        assert HOSTILE[3] in page.locator("#detail").text_content()
        assert HOSTILE[3] in page.locator("h1").text_content()
        assert page.evaluate("[window.hit, document.scripts.length, document.images.length]") == [
            None,
            2,
            0,
        ]


def test_fifty_rounds_of_a_hundred_members_stay_readable(explored):
    scribe = Scribe()
    areas = {f"area {a}": [f"fleet {a}/{m}" for m in range(20)] for a in range(5)}
    task = scribe.task(areas, rounds=50)
    while not task.ended:
        scribe.round(task)
    with explored(scribe.audit(task.opening)) as page:
        boxes = page.locator(".plot .node").evaluate_all(BOXES)
        assert len(boxes) == 1 + 50 * 106
        assert max(box["right"] for box in boxes) < WIDE  # No sideways scrolling.
        middles = {(round(b["x"] + b["width"] / 2), round(b["y"] + b["height"] / 2)) for b in boxes}
        assert len(middles) == len(boxes) and min(box["width"] for box in boxes) >= 8
        for places in map(sorted, map(set, zip(*middles, strict=True))):
            assert min(b - a for a, b in pairwise(places)) >= 14
        last = scribe.id("fleet 4/19")
        label = page.locator(f'[data-member="{last}"]').bounding_box()
        dot = node(page, task.round.inputs[4][last]).bounding_box()
        assert label["y"] + label["height"] / 2 == pytest.approx(
            dot["y"] + dot["height"] / 2, abs=1
        )


def test_a_task_without_a_model_is_still_drawn(tmp_path):
    scribe = Scribe()
    task = scribe.task({"north": ["ann"]}, rounds=2)
    scribe.round(task, close=Kind.DISPUTE)
    write_explorer(tmp_path / "page.html", scribe.audit(task.opening))
    text = (tmp_path / "page.html").read_text()
    data = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    assert data["model"] is None and data["steps"][-1]["outcome"] == "disputed"


def test_the_command_writes_a_failing_page_for_a_damaged_bundle(cli, tmp_path):
    scribe = Scribe()
    bundle = scribe.bundle(tmp_path / "run.car", worked_case(scribe).opening)
    bundle.write_bytes(bundle.read_bytes()[:-9])
    assert "audit: fail" in cli("explore", bundle, cwd=tmp_path, status=1).stdout
    text = (tmp_path / "explorer.html").read_text()
    assert "Audit failed" in text and "damaged_bundle" in text and 'id="lineage"' not in text


def test_a_page_that_recomputed_nothing_says_so_and_the_command_fails(cli, explored, tmp_path):
    scribe, other = Scribe(), Scribe()
    opening = worked_case(scribe).opening
    other.id("somebody else")
    wrong = other.ledger.checkpoint
    bundle = scribe.bundle(tmp_path / "run.car", opening)
    cli("explore", bundle, "--out", tmp_path / "incomplete.html", status=3)
    cli("explore", bundle, "--trust", wrong, "--out", tmp_path / "failed.html", status=1)
    with explored(audit(bundle, trust=wrong)) as page:
        card = page.locator("#checks article", has_text="Unchecked")
        assert card.locator(".claim").all_text_contents() == ["not recomputed 1"]


def test_escape_characters_and_direction_marks_are_spelled_out(explored):
    scribe, name = Scribe(), "ann\u202eexe\x1b[2J"
    scribe.round(task := scribe.task({name: [name]}, rounds=1), {name: Reason.OVERSIZED})
    scribe.recall(release := scribe.publish("model", [task.model]), name)
    with explored(scribe.audit(release)) as page:
        page.locator(f'[data-member="{scribe.id(name)}"]').dispatch_event("click")
        assert page.locator("#detail bdi").text_content() == r"ann\u202eexe\x1b[2J"
        assert not {"\u202e", "\x1b"} & set(page.content())
