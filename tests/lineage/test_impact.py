import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedtrail.errors import InputError
from fedtrail.lineage.impact import impact_of
from fedtrail.lineage.text import impact_lines
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.verdicts import Reason
from tests.audit.scribe import HOSTILE, Scribe, worked_case
from tests.audit.story import told
from tests.harness.statements import publication

AREAS = {"north": ["ann", "bob"], "south": ["cat"]}


def rounds_reached(scribe, source):
    return [(model.task, model.round) for model in impact_of(scribe.ledger, source).models]


def refs(scribe, source):
    return [release.ref for release in impact_of(scribe.ledger, source).releases]


def update(scribe, round_, name):
    return next(area[scribe.id(name)] for area in round_.inputs if scribe.id(name) in area)


def test_an_update_reaches_later_rounds_through_their_bases():
    scribe = Scribe()
    task = scribe.task(AREAS, rounds=3)
    for bob in Reason.NON_FINITE, 0.5, Reason.NON_FINITE:
        scribe.round(task, {"bob": bob})
    assert rounds_reached(scribe, "bob") == [(1, 2), (1, 3)]
    reached = impact_of(scribe.ledger, "bob").reached
    assert reached[update(scribe, task.rounds[2], "cat").index] == (
        task.rounds[1].result.index,
        "base",
    )
    assert update(scribe, task.rounds[1], "cat").index not in reached


def test_an_accepted_update_counts_at_weight_zero():
    scribe = Scribe()
    scribe.round(scribe.task(AREAS, rounds=1), {"north": 1.0, "south": 0.0})
    assert rounds_reached(scribe, "cat") == [(1, 1)]


@pytest.mark.parametrize(
    "given", [{"cat": Reason.UNCHANGED}, {"south": Reason.EMPTY}, {"south": Reason.UNAVAILABLE}]
)
def test_what_was_left_out_reaches_nothing(given):
    scribe = Scribe()
    round_ = scribe.round(task := scribe.task(AREAS, rounds=1), given)
    scribe.publish("model", [task.model], copy=True)
    scribe.round(scribe.task({"west": ["eve"]}, rounds=1, first=task.first_model.digest))
    for source in "cat", cid_text(update(scribe, round_, "cat").cid):
        impact = impact_of(scribe.ledger, source)
        assert (impact.models, impact.releases) == ([], [])
        assert list(impact_lines(impact))[-1] == "It reached no global model and no release."


def test_a_void_round_reaches_no_release():
    scribe = Scribe()
    task = worked_case(scribe)
    scribe.publish("good", [task.model], copy=True)
    source = f"record:{update(scribe, task.rounds[1], 'ann').index}"
    assert rounds_reached(scribe, source) == [(1, 2)]
    assert impact_of(scribe.ledger, source).cause == "the update of ann in task 1, round 2"
    assert refs(scribe, source) == []


def test_nothing_is_ruled_out_by_verdicts_that_are_wrong_or_disputed():
    scribe = Scribe()
    task = scribe.task(AREAS, rounds=3)
    first = scribe.round(task, {"south": Reason.NON_FINITE}, close=Kind.DISPUTE)
    scribe.round(task, {"bob": Reason.OVERSIZED})  # Anyone can see that it is not.
    scribe.round(task, swap={"ann": update(scribe, first, "ann")})
    assert rounds_reached(scribe, f"record:{update(scribe, first, 'cat').index}") == [(1, 1)]
    assert (1, 2) in rounds_reached(scribe, "bob")
    assert rounds_reached(scribe, f"record:{update(scribe, first, 'ann').index}") == [
        (1, 1),
        (1, 3),
    ]


def test_impact_crosses_tasks_merges_and_undeclared_copies():
    scribe = Scribe()
    scribe.round(one := scribe.task(AREAS, rounds=1))
    clean = scribe.publish("clean")
    copy = scribe.publish("copy", [one.model], copy=True, by="issuer")
    merged = scribe.publish("merged", [clean, copy])
    scribe.publish("renamed", digest=merged.digest, by="stranger")
    scribe.round(two := scribe.task({"west": ["eve"]}, rounds=1, parents=[merged]))
    scribe.round(scribe.task({"west": ["eve"]}, rounds=1, first=one.model.digest))
    scribe.round(scribe.task({"west": ["eve"]}, rounds=1, parents=[clean]))
    scribe.publish("last", [two.model], copy=True)
    for source in "ann", "server 1", "global", "task:1", "copy":
        assert refs(scribe, source) == ["copy@1", "merged@1", "last@1"]
    assert rounds_reached(scribe, "ann") == [(1, 1), (2, 0), (2, 1), (3, 0), (3, 1)]
    assert rounds_reached(scribe, "copy") == rounds_reached(scribe, "ann")
    assert refs(scribe, "eve") == ["last@1"]
    assert refs(scribe, "clean") == ["clean@1", "merged@1", "last@1"]
    assert [copy["ref"] for copy in impact_of(scribe.ledger, "ann").as_json()["copies"]] == [
        "renamed@1"
    ]


def test_a_release_whose_parents_cannot_be_read_is_not_passed_over():
    scribe = Scribe()
    scribe.round(scribe.task(AREAS, rounds=1))
    scribe.sign(Kind.PUBLISH, 1, **scribe.content(), body=publication("x", label="{"))
    assert impact_of(scribe.ledger, "ann").as_json()["unknown"] == ["x@1"]


def test_a_member_cannot_stand_in_for_a_release():
    scribe = Scribe()
    scribe.publish("detector")
    scribe.publish("other", by="detector")
    with pytest.raises(InputError, match="both a member and a model"):
        refs(scribe, "detector")
    assert refs(scribe, "member:detector") == ["other@1"]
    assert refs(scribe, "detector@1") == ["detector@1"]
    assert refs(scribe, "0x" + scribe.keys[scribe.id("detector")].public.address.hex()) == [
        "other@1"
    ]
    with pytest.raises(InputError, match=r"Nor is it a member \(operator, publisher, detector\)"):
        refs(scribe, "nobody")


@settings(max_examples=20)
@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=3))
def test_an_update_reaches_exactly_the_models_whose_lineage_holds_it(rounds):
    scribe = Scribe()
    task = scribe.task(AREAS, rounds=len(rounds))
    for bob, south, kept in rounds:
        given = {"bob": 0.5 if bob else Reason.NON_FINITE, "south": 0.5 if south else Reason.EMPTY}
        scribe.round(task, given, close=Kind.SIGN_OFF if kept else Kind.DISPUTE)
    ancestors = {r.result: scribe.lineage(r.result).weights for r in task.rounds}
    for record in (update(scribe, r, name) for r in task.rounds for name in ("bob", "cat")):
        expected = [model for model, weights in ancestors.items() if record.index in weights]
        assert impact_of(scribe.ledger, f"record:{record.index}").models == expected


def test_the_command_lists_rounds_and_releases_as_text(cli, tmp_path):
    scribe = Scribe()
    task = scribe.task({"north": ["ann", HOSTILE[2]]}, rounds=4)
    scribe.round(task, {HOSTILE[2]: Reason.UNCHANGED})
    while not task.ended:
        scribe.round(task)
    scribe.recall(release := scribe.publish("detector", [task.model], copy=True), "bad")
    done = cli("impact", HOSTILE[2], "--bundle", scribe.bundle(tmp_path / "run.car", release))
    assert "\x1b" not in done.stdout
    assert done.stdout.splitlines()[1:] == [
        "  source   1 × update, unchanged",
        "  source   3 × update, accepted",
        "  task 1   global models of rounds 2–4 (its result is reached)",
        "  release  detector@1 (recalled), through the global model of task 1, round 4",
    ]


def test_recall_covers_all_that_a_member_reached_and_pull_names_it(cli, anvil, kubo_node, tmp_path):
    with told(anvil, kubo_node, tmp_path) as story:
        answer = json.loads(cli("impact", "north/2", "--json", home=story.home).stdout)
        assert [release["ref"] for release in answer["releases"]] == ["detector@1", "tuned@1"]
        cli("recall", "--reached-by", "north/2", "--reason", "poisoned data", home=story.home)
        pull = "--signed-by", answer["releases"][0]["signer"], "--out", tmp_path / "pulled"
        refusal = cli("pull", "tuned", *pull, home=story.home, status=1).stderr
        assert "poisoned data. It was reached by the member north/2." in refusal
        assert not (tmp_path / "pulled").exists()
        cli("pull", "unrelated", *pull, home=story.home)
        assert (tmp_path / "pulled").read_text() == "unrelated"
